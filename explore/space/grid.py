"""The designs of a space: counted and put in order, but never listed."""

import functools
import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engines.settings import Values
from explore.space.axes import Axis
from explore.space.constraints import Constraint

MAX_EXACT_COMBINATIONS = 20_000_000  # of axes that conditions and constraints tie together
_SAMPLE_SIZE = 1_000_000


class Count(NamedTuple):
    designs: int
    is_exact: bool


@dataclass(frozen=True)
class Grid:
    """A design has a value for each axis that applies to it.

    Inside, it is an index along every axis, with 0 along those that do not apply. The private
    methods take such indices singly or as arrays.
    """

    axes: Mapping[str, Axis]
    fixed: Values
    constraints: Sequence[Constraint] = ()

    def __iter__(self) -> Iterator[Values]:
        """Every design once, so ordered that any prefix covers each axis evenly."""
        names = sorted(self.axes, key=lambda name: -self._size(name))
        sizes = [self._size(name) for name in names]
        for position in range(math.prod(sizes)):
            indices = dict(zip(names, balanced_indices(position, sizes), strict=True))
            if self._allowed(indices, self.constraints):
                yield self._design(indices)

    def __contains__(self, design: Values) -> bool:
        indices = dict.fromkeys(self.axes, 0)
        for name, value in design.items():
            if name not in self.axes or value not in self.axes[name].values:
                return False
            indices[name] = self.axes[name].values.index(value)
        return bool(self._allowed(indices, self.constraints)) and self._design(indices) == design

    @functools.cached_property
    def count(self) -> Count:
        """The product over independent groups of axes. A group too large to check is sampled."""
        groups = [self._count_group(group) for group in self._groups()]
        if not self._allowed({}, [c for c in self.constraints if not c.names & set(self.axes)]):
            return Count(0, is_exact=True)
        return Count(math.prod(g.designs for g in groups), all(g.is_exact for g in groups))

    def _groups(self) -> list[set[str]]:
        ties = [{name, *axis.when} for name, axis in self.axes.items()]
        ties += [constraint.names for constraint in self.constraints]
        groups: list[set[str]] = []
        for tie in filter(None, (tie & set(self.axes) for tie in ties)):
            joined = tie.union(*(group for group in groups if group & tie))
            groups = [*(group for group in groups if not group & tie), joined]
        return groups

    def _count_group(self, group: set[str]) -> Count:
        """Only axes that something reads are enumerated. Each of the others is a multiplier."""
        constraints = [constraint for constraint in self.constraints if constraint.names & group]
        readers = [c.names for c in constraints] + [set(self.axes[name].when) for name in group]
        read = sorted(group & set().union(*readers))
        sizes = [self._size(name) for name in read]
        combinations = math.prod(sizes)
        is_exact = combinations <= MAX_EXACT_COMBINATIONS
        if is_exact:
            shape, columns = sizes, list(np.indices(sizes, sparse=True))
        else:
            rng = np.random.default_rng(0)
            shape, columns = [_SAMPLE_SIZE], [rng.integers(n, size=_SAMPLE_SIZE) for n in sizes]
        indices = dict(zip(read, columns, strict=True))
        allowed = np.broadcast_to(self._allowed(indices, constraints), shape)
        multiplier = np.ones((), object)  # Python's integers, which do not overflow
        for name in group - set(read):
            factor = np.where(self._applies(name, indices), self._size(name), 1)
            multiplier = np.asarray(multiplier * factor.astype(object), object)
        uniform = tuple(at for at, n in enumerate(multiplier.shape or [1] * len(shape)) if n == 1)
        designs = int(np.sum(np.sum(allowed, uniform, keepdims=True).astype(object) * multiplier))
        return Count(designs * combinations // math.prod(shape), is_exact)

    def _allowed(self, indices: Mapping[str, Any], constraints: Iterable[Constraint]) -> Any:
        allowed = np.True_
        for name, index in indices.items():
            if self.axes[name].when:
                allowed = allowed & (self._applies(name, indices) | (index == 0))
        for constraint in constraints:
            holds = constraint.holds(
                {name: self._value(name, indices) for name in constraint.names}
            )
            for name in constraint.names:  # it is silent about a parameter that does not apply
                holds = holds | ~self._applies(name, indices)
            allowed = allowed & holds
        return allowed

    def _applies(self, name: str, indices: Mapping[str, Any]) -> Any:
        applies = np.True_
        for parent, wanted in self.axes[name].when.items() if name in self.axes else ():
            is_wanted = np.isin(self._value(parent, indices), wanted)
            applies = applies & is_wanted & self._applies(parent, indices)
        return applies

    def _value(self, name: str, indices: Mapping[str, Any]) -> Any:
        if name in self.fixed:
            return self.fixed[name]
        return np.asarray(self.axes[name].values)[indices[name]]

    def _design(self, indices: Mapping[str, int]) -> Values:
        return {
            name: axis.values[indices[name]]
            for name, axis in self.axes.items()
            if self._applies(name, indices)
        }

    def _size(self, name: str) -> int:
        return len(self.axes[name].values)


def balanced_indices(position: int, sizes: Sequence[int]) -> list[int]:
    """The grid point at this position of a walk along the grid's diagonals.

    Every axis steps at every position, so in any prefix its values' counts differ by at most one.
    When an axis comes back into step with those before it, it slips by one, which starts a new
    diagonal:

        position   0 1 2 3 4 5 6 7
        size 4     0 1 2 3 0 1 2 3
        size 2     0 1 0 1 1 0 1 0

    Two axes of one size would move in lockstep for long stretches, and their effects could not be
    told apart. So where whole rounds of an axis fit the period of those before, each round starts
    at a pseudo-random value.
    """
    indices, period = [], 1
    for size in sizes:
        at = position % (period * size)  # the axes so far repeat after this many
        index = at + at // math.lcm(period, size)
        if period % size == 0:
            index += random.Random(period + at % period // size).randrange(size)
        indices.append(index % size)
        period *= size
    return indices
