"""What a strategy may choose from, and all that it knows before it has paid for anything."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from engines.settings import Values
from explore.space.axes import Axis
from measure.regression import Vector


class Price(NamedTuple):
    """In the unit of the allowance. Each is a number, or an array by design."""

    training: Vector  # for a whole budget
    game: Vector  # against each opponent


class Domain(ABC):
    """A design is also a point, with a place from 0 to 1 along each axis that applies to it."""

    axes: Mapping[str, Axis]
    marks: Sequence[float]  # the share of training at each stage from 1; stage 0 is untrained
    looks: Sequence[int]  # the games played at a stage after each look
    size: float  # its designs; infinite if an axis is a continuous range
    can_resume = True  # if not, training on to a stage is paid for from the start

    @abstractmethod
    def __iter__(self) -> Iterator[Values]:
        """Its listed designs."""

    @abstractmethod
    def design_at(self, point: Vector) -> Values | None:
        """From a place along every axis. None if that is ruled out."""

    @abstractmethod
    def seeds(self, design: Values) -> int: ...

    @abstractmethod
    def guess(self, design: Values) -> Price: ...

    def point_of(self, design: Values) -> list[float]:
        axes = self.axes.items()
        return [axis.place_of(design[name]) if name in design else math.nan for name, axis in axes]

    def draws(self, rng: np.random.Generator, tries: int) -> Iterator[Values]:
        designs = (self.design_at(rng.random(len(self.axes))) for _ in range(tries))
        return (design for design in designs if design is not None)
