"""The steps that a strategy may take, and what it has learned from those that it has paid for."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engines.settings import Values
from explore.space.space import Run
from explore.store.schema import PAUSED
from explore.strategies.domain import Domain
from measure.regression import Vector


class Step(NamedTuple):
    """Trains a run on to a stage, with a first look at each on the way, or looks at it again."""

    run: Run
    stage: int
    look: int = 0  # with a later one, there is no training


class Result(NamedTuple):
    points: float
    games: int
    halves: int  # draws that scored
    looks: int

    @property
    def rate(self) -> float:
        return self.points / self.games


@dataclass(eq=False)
class Entry:
    """A run that has been started."""

    run: Run
    design: int  # its number in the history
    state: str = PAUSED
    results: Mapping[int, Result] = field(default_factory=dict)  # by stage; some may be skipped
    training: float = 0.0  # the cost, up to its latest stage
    testing: float = 0.0  # of all its games
    step: Step | None = None  # that is being taken

    @property
    def stage(self) -> int:
        return max(self.results, default=0)

    @property
    def can_train(self) -> bool:
        return self.state == PAUSED and not self.step


class History:
    def __init__(self, domain: Domain) -> None:
        self.domain, self.last_stage = domain, len(domain.marks)
        self.entries: list[Entry] = []  # in the order of starting
        self.room = math.inf  # the runs that may still be started
        self.designs: list[Values] = []  # by number, started or not
        self._numbers: dict[tuple[object, ...], int] = {}
        self._points: list[list[float]] = []
        self._entries: dict[tuple[int, int], Entry] = {}
        self.started = Counter[int]()  # seeds, by design

    def number(self, design: Values) -> int:
        key = tuple(map(design.get, self.domain.axes))
        if key not in self._numbers:
            self._numbers[key] = len(self.designs)
            self.designs.append(design)
            self._points.append(self.domain.point_of(design))
        return self._numbers[key]

    def points(self, designs: Vector) -> Vector:
        """[designs, axes]."""
        rows = [self._points[number] for number in designs]
        return np.array(rows, float).reshape(len(rows), len(self.domain.axes))

    def can_start(self, design: int) -> bool:
        return self.room > 0 and self.started[design] < self.domain.seeds(self.designs[design])

    def next_run(self, design: int) -> Run:
        repeats = range(self.started[design] + 1)
        return Run(
            self.designs[design], min(r for r in repeats if (design, r) not in self._entries)
        )

    def entry(self, run: Run) -> Entry:
        """It counts as started from then on."""
        key = design, _ = self.number(run.design), run.repeat
        if key not in self._entries:
            self.entries.append(self._entries.setdefault(key, Entry(run, design)))
            self.started[design] += 1
            self.room -= 1
        return self._entries[key]
