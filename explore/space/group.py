"""Axes that conditions or constraints tie together. A free axis is a group of one."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from engines.settings import Values
from explore.space.axes import Axis
from explore.space.census import ABSENT, Tally
from explore.space.expressions import Constraint

MAX_EXACT_COMBINATIONS = 10_000_000
_SAMPLE_SIZE = 1_000_000


class Group:
    """Numbers the group's designs, as slots from 0, without listing them.

    Only the axes that a condition or constraint reads are enumerated. Each combination of those
    owns a run of slots, one for each way to set the other axes that apply to it.

    With too many combinations, the designs are counted from a sample instead. Every point of the
    group is then a slot, and those that are ruled out are empty.

    Inside, a design is an index along every axis, with 0 along those that do not apply. The
    private methods take such indices singly or as arrays.
    """

    def __init__(
        self, axes: Sequence[Axis], fixed: Values, constraints: Sequence[Constraint]
    ) -> None:
        self._axes = {axis.name: axis for axis in axes}
        self._sizes = {axis.name: len(axis.values) for axis in axes}
        self._columns = {axis.name: np.asarray(axis.values) for axis in axes}
        self._fixed, self._constraints = fixed, constraints
        readers = [set(axis.when) for axis in axes] + [
            constraint.names for constraint in constraints
        ]
        self._read = [name for name in self._axes if any(name in names for names in readers)]
        self._unread = [name for name in self._axes if name not in self._read]

        self._tallies: dict[tuple[str, ...], Tally] = {}

        _, counts, self.is_exact = self._combinations(self._read)
        if self.is_exact:
            self._ends = np.cumsum(counts)
            self.slots = self.designs = int(self._ends[-1])
        else:
            points = math.prod(self._sizes[name] for name in self._read)
            self.designs = sum(counts.tolist()) * points // _SAMPLE_SIZE
            self.slots = math.prod(self._sizes.values())

    def __contains__(self, axis: str) -> bool:
        return axis in self._axes

    def tally(self, names: Collection[str]) -> Tally:
        """The designs by these axes, and by any that a condition or constraint reads."""
        read = tuple(name for name in self._axes if name in names or name in self._read)
        if read not in self._tallies:
            columns, counts, is_exact = self._combinations(read)
            (rows,), shape = np.nonzero(counts), np.broadcast_shapes(*map(np.shape, columns))
            indices = {
                name: np.broadcast_to(column, shape).flat[rows]
                for name, column in zip(read, columns, strict=True)
            }
            shown = {n: np.where(self._applies(n, indices), i, ABSENT) for n, i in indices.items()}
            designs = counts[rows].astype(float)
            scale = 1 if is_exact else self.designs / designs.sum()
            self._tallies[read] = Tally(shown, scale * designs, is_exact)
        return self._tallies[read]

    def design(self, slot: int) -> Values | None:
        """The values of the axes that apply, or None for an empty slot."""
        if not self.is_exact:
            indices = self._digits(slot, list(self._axes))
            return self._design(indices) if self._allows(indices) else None
        combination = int(np.searchsorted(self._ends, slot, side="right"))
        indices = self._digits(combination, self._read)
        applying = [name for name in self._unread if self._applies(name, indices)]
        first = int(self._ends[combination - 1]) if combination else 0
        return self._design(indices | self._digits(slot - first, applying))

    def _combinations(self, read: Sequence[str]) -> tuple[Sequence[Any], Any, bool]:
        """Indices along these axes, the designs that each has, and whether that is all of them."""
        shape = [self._sizes[name] for name in read]
        columns: Sequence[Any]
        if is_exact := math.prod(shape) <= MAX_EXACT_COMBINATIONS:
            columns = np.indices(shape, sparse=True)
        else:
            rng = np.random.default_rng(0)
            columns, shape = [rng.integers(n, size=_SAMPLE_SIZE) for n in shape], [_SAMPLE_SIZE]
        indices = dict(zip(read, columns, strict=True))
        kind = np.int64 if math.prod(self._sizes.values()) < 2**63 else object
        counts = np.broadcast_to(self._allows(indices), shape).ravel().astype(np.int64).astype(kind)
        for name in self._axes.keys() - read:
            applies = np.broadcast_to(self._applies(name, indices), shape).ravel()
            counts[applies] *= self._sizes[name]
        return columns, counts, is_exact

    def _digits(self, number: int, names: list[str]) -> dict[str, int]:
        indices = {}
        for name in reversed(names):
            number, indices[name] = divmod(number, self._sizes[name])
        return indices

    def _allows(self, indices: Mapping[str, Any]) -> Any:
        allowed = np.True_
        for name, index in indices.items():
            if self._axes[name].when:
                allowed = allowed & (self._applies(name, indices) | (index == 0))
        for constraint in self._constraints:
            holds = constraint.value(
                {name: self._value(name, indices) for name in constraint.names}
            )
            for name in constraint.names:  # it is silent about a parameter that does not apply
                holds = holds | ~self._applies(name, indices)
            allowed = allowed & holds
        return allowed

    def _applies(self, name: str, indices: Mapping[str, Any]) -> Any:
        applies = np.True_
        for parent, wanted in self._axes[name].when.items() if name in self._axes else ():
            is_wanted = np.isin(self._value(parent, indices), wanted)
            applies = applies & is_wanted & self._applies(parent, indices)
        return applies

    def _value(self, name: str, indices: Mapping[str, Any]) -> Any:
        return self._fixed[name] if name in self._fixed else self._columns[name][indices[name]]

    def _design(self, indices: Mapping[str, int]) -> Values:
        return {
            name: axis.values[indices[name]]
            for name, axis in self._axes.items()
            if self._applies(name, indices)
        }
