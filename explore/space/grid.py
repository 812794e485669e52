"""An order for a grid's points in which any prefix is a fair sample of the whole."""

import functools
import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from engines.settings import Setting, Value, Values
from explore.space.axes import Axis
from explore.space.expressions import Constraint


def balanced_order(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Every point once, as an index along each dimension."""
    order = sorted(range(len(sizes)), key=lambda dimension: -sizes[dimension])
    descending, strides = [sizes[dimension] for dimension in order], [_stride(n) for n in sizes]
    for position in range(math.prod(sizes)):
        steps = dict(zip(order, _diagonal(position, descending), strict=True))
        yield [(size // 2 + steps[at] * strides[at]) % size for at, size in enumerate(sizes)]


def _diagonal(position: int, sizes: Sequence[int]) -> list[int]:
    """The point at this position of a walk along the grid's diagonals.

    Every dimension steps at every position, so in any prefix its values' counts differ by at most
    one. When it comes back into step with those before it, it slips by one, to a new diagonal:

        position   0 1 2 3 4 5 6 7
        size 4     0 1 2 3 0 1 2 3
        size 2     0 1 0 1 1 0 1 0

    Two dimensions of one size would move in lockstep for long stretches, and their effects could
    not be told apart. So where whole rounds of one fit the period of those before it, each round
    starts at a pseudo-random value.
    """
    steps, period = [], 1
    for size in sizes:
        at = position % (period * size)  # the dimensions so far repeat after this many
        step = at + at // math.lcm(period, size)
        if period % size == 0:
            step += random.Random(period + at % period // size).randrange(size)
        steps.append(step % size)
        period *= size
    return steps


def _stride(size: int) -> int:
    """Steps of about size / φ reach every value, and spread out: no end of a range comes first."""
    stride = (math.isqrt(5 * size * size) - size + 1) // 2
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride


# A grid's designs for summing over: all that differ in the axes that matter, or a fair sample.

ABSENT = -1  # the index along an axis that does not apply


class GroupCounts(NamedTuple):
    """A group's designs, by their indices along some of its axes."""

    indices: Mapping[str, Any]  # an array for each axis
    designs: Any  # how many each row stands for
    is_exact: bool

    def where(self, axis: str, index: int) -> "GroupCounts":
        """Without the designs that have another value on this axis."""
        kept = np.isin(self.indices[axis], [index, ABSENT])
        indices = {name: column[kept] for name, column in self.indices.items()}
        return GroupCounts(indices, self.designs[kept], self.is_exact)


@dataclass(frozen=True)
class WeightedDesigns:
    axes: Mapping[str, Axis]
    indices: Mapping[str, Any]
    weights: Any  # the designs that each row stands for
    is_exact: bool

    def __iter__(self) -> Iterator[Values]:
        columns = [(name, self.axes[name].values, c.tolist()) for name, c in self.indices.items()]
        for row in range(len(self.weights)):
            yield {name: values[c[row]] for name, values, c in columns if c[row] != ABSENT}

    def with_value(self, axis: str, index: int) -> "WeightedDesigns":
        """The same designs with this value wherever the axis applies, be they allowed or not."""
        column = np.where(self.indices[axis] == ABSENT, ABSENT, index)
        return replace(self, indices={**self.indices, axis: column})

    def column(self, axis: str, default: Value) -> Any:
        return np.array([*self.axes[axis].values, default])[self.indices[axis]]


def cross(axes: Mapping[str, Axis], tallies: Sequence[GroupCounts], limit: int) -> WeightedDesigns:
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
    return WeightedDesigns(
        axes, indices, weights, is_whole and all(tally.is_exact for tally in tallies)
    )


def _sample(tally: GroupCounts, count: int, seed: int) -> Any:
    rng, ends = np.random.default_rng(seed), np.cumsum(tally.designs)
    return np.searchsorted(ends, (rng.permutation(count) + rng.random(count)) / count * ends[-1])


# Axes that conditions or constraints tie together. A free axis is a group of one.

MAX_EXACT_COMBINATIONS = 10_000_000
_SAMPLE_SIZE = 1_000_000


class AxisGroup:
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

        self._tallies: dict[tuple[str, ...], GroupCounts] = {}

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

    def tally(self, names: Collection[str]) -> GroupCounts:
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
            self._tallies[read] = GroupCounts(shown, scale * designs, is_exact)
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


# The designs of a space: counted and put in order, but never listed.


class DesignCount(NamedTuple):
    designs: int
    is_exact: bool


@dataclass(frozen=True)
class Grid:
    """A product of independent groups of axes. A design has a value for each axis that applies."""

    axes: Mapping[str, Axis]
    fixed: Values
    constraints: Sequence[Constraint] = ()

    @property
    def count(self) -> DesignCount:
        groups = self._groups
        return DesignCount(math.prod(g.designs for g in groups), all(g.is_exact for g in groups))

    def __iter__(self) -> Iterator[Values]:
        """Every design once, so ordered that any prefix covers each group evenly."""
        for slots in balanced_order([group.slots for group in self._groups]):
            parts = [group.design(slot) for group, slot in zip(self._groups, slots, strict=True)]
            if None not in parts:
                values = {name: value for part in parts if part for name, value in part.items()}
                yield {name: values[name] for name in self.axes if name in values}

    def __contains__(self, design: Values) -> bool:
        values = {**self.fixed, **design}
        return (
            design.keys() == {name for name in self.axes if self._applies(name, values)}
            and all(value in self.axes[name] for name, value in design.items())
            # A constraint is silent about a parameter that does not apply.
            and all(c.value(values) for c in self.constraints if c.names <= values.keys())
        )

    @property
    def continuous_axes(self) -> list[str]:
        """The axes that are continuous ranges."""
        return [name for name, axis in self.axes.items() if axis.continuous_range]

    @property
    def range_caveats(self) -> list[str]:
        """What to tell a reader of any count or price."""
        counts = ((name, len(self.axes[name].values)) for name in self.continuous_axes)
        return [f"{name} is a continuous range, counted as {n} points." for name, n in counts]

    def design_with(self, values: Values) -> Values:
        """Of a value for every parameter, those of the axes that apply."""
        axes = self.axes.items()
        return {name: _listed(a, values[name]) for name, a in axes if self._applies(name, values)}

    def _applies(self, name: str, values: Values) -> bool:
        when = self.axes[name].when.items() if name in self.axes else ()
        return all(values.get(k) in wanted and self._applies(k, values) for k, wanted in when)

    def values_of(self, parameter: str, declarations: Mapping[str, Setting]) -> list[Value]:
        """Every value that a design may have. An axis that does not apply leaves the default."""
        axis = self.axes.get(parameter)
        if axis is None:
            return [self.fixed[parameter]] if parameter in self.fixed else []
        default = declarations[parameter].default
        return list(dict.fromkeys([*axis.values, *([default] if axis.when else [])]))

    def weighted_designs(
        self, names: Collection[str], limit: int, only: tuple[str, int] | None = None
    ) -> WeightedDesigns:
        """For a sum of something that depends on these axes alone, in at most `limit` rows.

        With `only`, that axis is cut down to its value of that index.
        """
        tallies = [group.tally({*names, only[0]} if only else names) for group in self._groups]
        if only:
            tallies = [t.where(*only) if only[0] in t.indices else t for t in tallies]
        return cross(self.axes, tallies, limit)

    def allowed_indices(self, axis: str) -> list[int]:
        """The indices of the values that some design has."""
        (group,) = (group for group in self._groups if axis in group)
        return [i for i in np.unique(group.tally([axis]).indices[axis]).tolist() if i != ABSENT]

    @functools.cached_property
    def _groups(self) -> list[AxisGroup]:
        ties = [{name, *axis.when} for name, axis in self.axes.items()]
        ties += [constraint.names for constraint in self.constraints]
        tied: list[set[str]] = []
        for tie in filter(None, (tie & set(self.axes) for tie in ties)):
            joined = tie.union(*(names for names in tied if names & tie))
            tied = [*(names for names in tied if not names & tie), joined]
        groups = [
            AxisGroup(
                [axis for name, axis in self.axes.items() if name in names],
                self.fixed,
                [constraint for constraint in self.constraints if constraint.names & names],
            )
            for names in tied
        ]
        on_fixed_values = [c for c in self.constraints if c.names.isdisjoint(self.axes)]
        return [*groups, AxisGroup([], self.fixed, on_fixed_values)]


def _listed(axis: Axis, value: Value) -> Value:
    """The axis's own, if it has an equal one: a file's label then has its rows."""
    return next((each for each in axis.values if each == value), value)
