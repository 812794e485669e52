"""A grid's designs for summing over: all that differ in the axes that matter, or a fair sample."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from engines.settings import Value, Values
from explore.space.axes import Axis

ABSENT = -1  # the index along an axis that does not apply


class Tally(NamedTuple):
    """A group's designs, by their indices along some of its axes."""

    indices: Mapping[str, Any]  # an array for each axis
    designs: Any  # how many each row stands for
    is_exact: bool

    def where(self, axis: str, index: int) -> "Tally":
        """Without the designs that have another value on this axis."""
        kept = np.isin(self.indices[axis], [index, ABSENT])
        indices = {name: column[kept] for name, column in self.indices.items()}
        return Tally(indices, self.designs[kept], self.is_exact)


@dataclass(frozen=True)
class Census:
    axes: Mapping[str, Axis]
    indices: Mapping[str, Any]
    weights: Any  # the designs that each row stands for
    is_exact: bool

    def __iter__(self) -> Iterator[Values]:
        columns = [(name, self.axes[name].values, c.tolist()) for name, c in self.indices.items()]
        for row in range(len(self.weights)):
            yield {name: values[c[row]] for name, values, c in columns if c[row] != ABSENT}

    def moved(self, axis: str, index: int) -> "Census":
        """The same designs with this value wherever the axis applies, be they allowed or not."""
        column = np.where(self.indices[axis] == ABSENT, ABSENT, index)
        return replace(self, indices={**self.indices, axis: column})

    def column(self, axis: str, default: Value) -> Any:
        return np.array([*self.axes[axis].values, default])[self.indices[axis]]


def cross(axes: Mapping[str, Axis], tallies: Sequence[Tally], limit: int) -> Census:
    """Every combination of the groups' rows, or if there are more than `limit`, that many.

    A sample is a Latin hypercube, and a group's part in it does not depend on the other groups. So
    two grids that differ in one group are compared on the same designs of the rest.
    """
    sizes = [len(tally.designs) for tally in tallies]
    if is_whole := math.prod(sizes) <= limit:
        places = np.arange(math.prod(sizes))
        strides = np.cumprod([1, *sizes[:-1]]).clip(1)
        rows = [
            places // stride % max(1, size) for stride, size in zip(strides, sizes, strict=True)
        ]
        weights = math.prod(tally.designs[own] for tally, own in zip(tallies, rows, strict=True))
    else:
        rows = [_sample(tally, limit, seed) for seed, tally in enumerate(tallies)]
        weights = np.full(limit, math.prod(tally.designs.sum() for tally in tallies) / limit)
    indices = {
        name: column[own]
        for tally, own in zip(tallies, rows, strict=True)
        for name, column in tally.indices.items()
    }
    return Census(axes, indices, weights, is_whole and all(tally.is_exact for tally in tallies))


def _sample(tally: Tally, count: int, seed: int) -> Any:
    rng, ends = np.random.default_rng(seed), np.cumsum(tally.designs)
    return np.searchsorted(ends, (rng.permutation(count) + rng.random(count)) / count * ends[-1])
