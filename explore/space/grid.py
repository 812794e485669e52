"""The axes of a space and its grid of designs, which are counted and ordered, but never listed.

Conditions and constraints tie axes into groups. The groups are independent, so a grid is their
product, and only one group's combinations are ever held in memory.
"""

import functools
import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from engines.settings import Setting, Value, Values
from explore.space.expressions import Constraint

MAX_AXIS_VALUES = 10_000
DEFAULT_POINTS = 5  # that stand for a continuous range, where a space is counted or priced


class ContinuousRange(NamedTuple):
    """A range in which a strategy may choose any number, from `low` to `high` inclusive."""

    low: float
    high: float
    log: bool  # positions are evenly spaced in the logarithm
    is_whole: bool  # the numbers are integers

    def at(self, position: float) -> float:
        """Returns the number at a `position` from 0 to 1.

        It is rounded, to be readable, to a thousandth of the range or of the number.
        """
        value = _interpolate(self.low, self.high, position, self.log)
        if self.is_whole:
            return round(value)
        scale = min(self.high - self.low, value if self.log else math.inf)
        digits = 3 - math.floor(math.log10(scale))
        return min(max(round(value, digits), self.low), self.high)

    def position_of(self, value: float) -> float:
        """Returns the position of `value`, from 0 at `low` to 1 at `high`."""
        low, high, at = (math.log(x) if self.log else x for x in (self.low, self.high, value))
        return (at - low) / (high - low)


@dataclass(frozen=True)
class Axis:
    """A parameter that a space varies.

    The axis applies only while each parameter in `when` applies, and has one of the values there.
    """

    name: str
    values: tuple[Value, ...]  # as they were listed, or a few that stand for a continuous range
    when: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    continuous_range: ContinuousRange | None = None  # if any number in it is allowed

    @cached_property
    def is_ordered(self) -> bool:
        """Whether the values are numbers."""
        return not any(isinstance(value, bool | str) for value in self.values)

    def __contains__(self, value: Any) -> bool:
        if self.continuous_range:
            return bool(self.continuous_range.low <= value <= self.continuous_range.high)
        return value in self._positions

    def position_of(self, value: Any) -> float:
        """Returns the position of `value`, from 0 to 1.

        Listed values are evenly spaced, and numbers are in ascending order.
        """
        if self.continuous_range:
            return self.continuous_range.position_of(value)
        return self._positions[value]

    def at(self, position: float) -> Value:
        """Returns the value at a `position` from 0 to 1. Each listed value has an equal share."""
        if self.continuous_range:
            return self.continuous_range.at(float(position))
        return self._in_order[min(int(position * len(self.values)), len(self.values) - 1)]

    @cached_property
    def _in_order(self) -> list[Value]:
        return sorted(self.values) if self.is_ordered else list(self.values)

    @cached_property
    def _positions(self) -> dict[Value, float]:
        return {value: n / max(1, len(self.values) - 1) for n, value in enumerate(self._in_order)}


def spaced_numbers(
    low: float, high: float, points: int, step: float | None, log: bool
) -> list[float]:
    """Returns numbers from `low` to `high`: `step` apart if that is given, else `points` of them.

    With `log` they are in equal ratios. Raises ValueError if the arguments do not go together.
    """
    if low > high:
        raise ValueError(f"low ({low}) is above high ({high}); swap them")
    if log and (step is not None or low <= 0):
        raise ValueError("a log range needs a low above 0, and takes 'points' but no 'step'")
    if step is not None:
        steps = (high - low) / step + 1e-9  # so that 0.1 fits three times into 0.3
        if steps >= MAX_AXIS_VALUES:
            limit = f"the limit of {MAX_AXIS_VALUES:,} values"
            raise ValueError(f"more than {limit}; use a larger step")
        return [low + step * index for index in range(math.floor(steps) + 1)]
    if points == 1 and low < high:
        raise ValueError("one point cannot span a range; give a single value, or more points")
    return [_interpolate(low, high, index / max(1, points - 1), log) for index in range(points)]


def _interpolate(low: float, high: float, position: float, log: bool) -> float:
    return float(low ** (1 - position) * high**position) if log else low + (high - low) * position


ABSENT = -1  # the index along an axis that does not apply
MAX_EXACT_COMBINATIONS = 10_000_000
_SAMPLE_SIZE = 1_000_000
_MAX_NARROWING_ROUNDS = 8

# The index of a value on each axis: of one design, or arrays of them that broadcast together.
Indices: TypeAlias = Mapping[str, int | NDArray[np.int64]]
Mask: TypeAlias = np.bool_ | NDArray[np.bool_]


class DesignCount(NamedTuple):
    """The number of designs, and whether it was counted or estimated from a sample."""

    designs: int
    is_exact: bool


@dataclass(frozen=True)
class WeightedDesigns:
    """Rows that stand for a grid's designs in a sum: all that differ in some axes, or a sample.

    Iterating gives each row's values on those of the axes that apply to it.
    """

    axes: Mapping[str, Axis]  # all of the grid's
    indices: Mapping[str, NDArray[np.int64]]  # [rows] on each axis that the rows vary, or `ABSENT`
    weights: NDArray[np.float64]  # [rows] the number of designs that each row stands for
    is_exact: bool  # no sampling was needed

    def __iter__(self) -> Iterator[Values]:
        columns = [(name, self.axes[name].values, c.tolist()) for name, c in self.indices.items()]
        for row in range(len(self.weights)):
            yield {name: values[c[row]] for name, values, c in columns if c[row] != ABSENT}

    def with_value(self, axis: str, index: int) -> "WeightedDesigns":
        """Returns the rows with the value of this `index` wherever `axis` applies.

        Constraints may rule the new rows out.
        """
        column = np.where(self.indices[axis] == ABSENT, ABSENT, index)
        return replace(self, indices={**self.indices, axis: column})

    def column(self, axis: str, default: Value) -> NDArray[Any]:
        """Returns the [rows] values of `axis`, with `default` where it does not apply."""
        return np.array([*self.axes[axis].values, default])[self.indices[axis]]

    def where(self, axis: str, index: int) -> "WeightedDesigns":
        """Returns the rows in which `axis` has the value of this `index`, or does not apply."""
        kept = np.isin(self.indices[axis], [index, ABSENT])
        indices = {name: column[kept] for name, column in self.indices.items()}
        return replace(self, indices=indices, weights=self.weights[kept])


@dataclass(frozen=True)
class Grid:
    """The designs of a space. A design has a value for each axis that applies to it.

    A constraint is ignored for a design to which one of its parameters does not apply.
    """

    axes: Mapping[str, Axis]  # the parameters that vary, in the order of the file
    fixed: Values  # the value of every other parameter
    constraints: Sequence[Constraint] = ()

    @property
    def count(self) -> DesignCount:
        """The number of designs."""
        groups = self._groups
        return DesignCount(math.prod(g.designs for g in groups), all(g.is_exact for g in groups))

    def __iter__(self) -> Iterator[Values]:
        """Yields every design once, so ordered that any prefix covers each group evenly."""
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
            and all(c.value(values) for c in self.constraints if c.names <= values.keys())
        )

    @property
    def continuous_axes(self) -> list[str]:
        """The names of the axes that are continuous ranges."""
        return [name for name, axis in self.axes.items() if axis.continuous_range]

    @property
    def range_caveats(self) -> list[str]:
        """A sentence for each continuous range, to go with any count or price of the grid."""
        counts = ((name, len(self.axes[name].values)) for name in self.continuous_axes)
        return [f"{name} is a continuous range, counted as {n} points." for name, n in counts]

    def design_with(self, values: Values) -> Values:
        """Returns the design that has `values`, which hold a value for every parameter."""
        design = {}
        for name, axis in self.axes.items():
            if self._applies(name, values):
                # The axis's own value is preferred to an equal label, since a table has its rows.
                design[name] = next((v for v in axis.values if v == values[name]), values[name])
        return design

    def values_of(self, parameter: str, declarations: Mapping[str, Setting]) -> list[Value]:
        """Returns every value that a design may have for `parameter`.

        That includes its default in `declarations`, if it is an axis that does not always apply.
        """
        axis = self.axes.get(parameter)
        if axis is None:
            return [self.fixed[parameter]] if parameter in self.fixed else []
        default = declarations[parameter].default
        return list(dict.fromkeys([*axis.values, *([default] if axis.when else [])]))

    def weighted_designs(
        self, names: Collection[str], limit: int, only: tuple[str, int] | None = None
    ) -> WeightedDesigns:
        """Returns rows that stand for all designs, in a sum of a function of the axes in `names`.

        If more than `limit` rows are needed to be exact, that many are sampled. `only` is an axis
        and the index of a value, and leaves out the designs with that axis's other values.
        """
        parts = [group.counts({*names, only[0]} if only else names) for group in self._groups]
        if only:
            parts = [part.where(*only) if only[0] in part.indices else part for part in parts]
        return _product(self.axes, parts, limit)

    def allowed_indices(self, axis: str) -> list[int]:
        """Returns the indices of the values of `axis` that some design has."""
        (group,) = (group for group in self._groups if axis in group.axes)
        return [i for i in np.unique(group.counts([axis]).indices[axis]).tolist() if i != ABSENT]

    def _applies(self, name: str, values: Values) -> bool:
        when = self.axes[name].when.items() if name in self.axes else ()
        return all(values.get(k) in wanted and self._applies(k, values) for k, wanted in when)

    @functools.cached_property
    def _groups(self) -> list["_AxisGroup"]:
        """The connected components of the axes, and a last group for constraints on no axis."""
        links = [{name, *axis.when} for name, axis in self.axes.items()]
        links += [constraint.names for constraint in self.constraints]
        components: list[set[str]] = []
        for link in filter(None, (link & set(self.axes) for link in links)):
            joined = link.union(*(names for names in components if names & link))
            components = [*(names for names in components if not names & link), joined]
        groups = []
        for names in components:
            axes = [axis for name, axis in self.axes.items() if name in names]
            constraints = [each for each in self.constraints if each.names & names]
            groups.append(_AxisGroup(axes, self.fixed, constraints))
        on_fixed_values = [c for c in self.constraints if c.names.isdisjoint(self.axes)]
        return [*groups, _AxisGroup([], self.fixed, on_fixed_values)]


class _AxisGroup:
    """Numbers the designs of axes that are tied together, as slots from 0, without listing them.

    Only the axes that a condition or constraint reads are enumerated. Each combination of those
    owns a run of slots, one for each way to set the other axes that apply to it.

    With too many combinations, the designs are counted from a sample instead. Every point of the
    group is then a slot, and those that are ruled out are empty.

    Inside, a design is an index among the feasible values of every axis, with 0 along those that do
    not apply.
    """

    def __init__(
        self, axes: Sequence[Axis], fixed: Values, constraints: Sequence[Constraint]
    ) -> None:
        self.axes = {axis.name: axis for axis in axes}
        self._kept = _feasible_indices(axes, fixed, constraints)
        self._sizes = {name: len(kept) for name, kept in self._kept.items()}
        self._columns = {axis.name: np.asarray(axis.values)[self._kept[axis.name]] for axis in axes}
        self._fixed, self._constraints = fixed, constraints
        read = set[str]().union(*(axis.when for axis in axes), *(c.names for c in constraints))
        self._read = [name for name in self.axes if name in read]
        self._unread = [name for name in self.axes if name not in read]
        self._counts: dict[tuple[str, ...], WeightedDesigns] = {}

        _, counts, self.is_exact = self._combinations(self._read)
        if self.is_exact:
            self._ends = np.cumsum(counts)
            self.slots = self.designs = int(self._ends[-1])
        else:
            points = math.prod(self._sizes[name] for name in self._read)
            self.designs = sum(counts.tolist()) * points // _SAMPLE_SIZE
            self.slots = math.prod(self._sizes.values())

    def counts(self, names: Collection[str]) -> WeightedDesigns:
        """Counts the designs by these axes, and by any that a condition or constraint reads."""
        varied = tuple(name for name in self.axes if name in names or name in self._read)
        if varied not in self._counts:
            columns, counts, is_exact = self._combinations(varied)
            (rows,), shape = np.nonzero(counts), np.broadcast_shapes(*map(np.shape, columns))
            indices = {
                name: np.broadcast_to(column, shape).flat[rows]
                for name, column in zip(varied, columns, strict=True)
            }
            shown = {
                name: np.where(self._applies(name, indices), self._kept[name][index], ABSENT)
                for name, index in indices.items()
            }
            weights = counts[rows].astype(float)
            scale = 1 if is_exact else self.designs / weights.sum()
            self._counts[varied] = WeightedDesigns(self.axes, shown, scale * weights, is_exact)
        return self._counts[varied]

    def design(self, slot: int) -> Values | None:
        """Returns the values of the axes that apply, or None for an empty slot."""
        if self.is_exact:
            combination = int(np.searchsorted(self._ends, slot, side="right"))
            indices = self._unravel(combination, self._read)
            applying = [name for name in self._unread if self._applies(name, indices)]
            first = int(self._ends[combination - 1]) if combination else 0
            indices |= self._unravel(slot - first, applying)
        else:
            indices = self._unravel(slot, list(self.axes))
            if not self._allows(indices):
                return None
        names = (name for name in self.axes if self._applies(name, indices))
        return {name: self.axes[name].values[self._kept[name][indices[name]]] for name in names}

    def _combinations(
        self, names: Sequence[str]
    ) -> tuple[Sequence[NDArray[np.int64]], NDArray[Any], bool]:
        """Enumerates the combinations of these axes, or samples them if they are too many.

        Returns the indices along each axis, which broadcast together; the [combinations] numbers of
        designs, as Python integers if they may pass 64 bits; and whether none was left out.
        """
        shape = [self._sizes[name] for name in names]
        columns: Sequence[NDArray[np.int64]]
        if is_exact := math.prod(shape) <= MAX_EXACT_COMBINATIONS:
            # An axis with one value takes no dimension, since NumPy allows only so many.
            sizes, shape = shape, [size for size in shape if size > 1]
            varying = iter(np.indices(shape, sparse=True))
            columns = [next(varying) if size > 1 else np.zeros((), np.int64) for size in sizes]
        else:
            rng = np.random.default_rng(0)
            columns, shape = [rng.integers(n, size=_SAMPLE_SIZE) for n in shape], [_SAMPLE_SIZE]
        indices = dict(zip(names, columns, strict=True))
        dtype = np.int64 if math.prod(self._sizes.values()) < 2**63 else object
        is_allowed = np.broadcast_to(self._allows(indices), shape).ravel()
        counts = is_allowed.astype(np.int64).astype(dtype)
        for name in self.axes.keys() - names:
            applies = np.broadcast_to(self._applies(name, indices), shape).ravel()
            counts[applies] *= self._sizes[name]
        return columns, counts, is_exact

    def _unravel(self, number: int, names: list[str]) -> dict[str, int]:
        """Does what `np.unravel_index` does, for numbers of any size."""
        indices = {}
        for name in reversed(names):
            number, indices[name] = divmod(number, self._sizes[name])
        return indices

    def _allows(self, indices: Indices) -> Mask:
        allowed: Mask = np.True_
        for name, index in indices.items():
            if self.axes[name].when:
                allowed = allowed & (self._applies(name, indices) | (index == 0))
        for constraint in self._constraints:
            values = {name: self._value(name, indices) for name in constraint.names}
            holds = constraint.value(values)
            for name in constraint.names:
                holds = holds | ~self._applies(name, indices)
            allowed = allowed & holds
        return allowed

    def _applies(self, name: str, indices: Indices) -> Mask:
        applies: Mask = np.True_
        for parent, wanted in self.axes[name].when.items() if name in self.axes else ():
            is_wanted = np.isin(self._value(parent, indices), np.asarray(wanted))
            applies = applies & is_wanted & self._applies(parent, indices)
        return applies

    def _value(self, name: str, indices: Indices) -> Value | NDArray[Any]:
        return self._fixed[name] if name in self._fixed else self._columns[name][indices[name]]


def _feasible_indices(
    axes: Sequence[Axis], fixed: Values, constraints: Sequence[Constraint]
) -> dict[str, NDArray[np.intp]]:
    """Returns the indices of each axis's values, without those that a constraint rules out.

    That is worked out, from the other axes' extremes, only if the combinations are too many to
    enumerate. It may leave few enough, where a sample would find none. One value is always kept.
    """
    kept = {axis.name: np.arange(len(axis.values)) for axis in axes}
    read = set[str]().union(*(axis.when for axis in axes), *(c.names for c in constraints))
    numbers = {axis.name: np.array(axis.values, float) for axis in axes if axis.is_ordered}
    known = {name: (float(v), float(v)) for name, v in fixed.items() if type(v) in (int, float)}
    conditional = {axis.name for axis in axes if axis.when}  # a constraint on one may not apply
    binding = [constraint for constraint in constraints if not constraint.names & conditional]
    for _ in range(_MAX_NARROWING_ROUNDS):
        sizes = [len(kept[name]) for name in kept if name in read]
        if math.prod(sizes) <= MAX_EXACT_COMBINATIONS:
            break
        for constraint in binding:
            for name in sorted(names := constraint.names & numbers.keys()):
                values = {each: numbers[each][kept[each]] for each in names}
                bounds = known | {each: (v.min(), v.max()) for each, v in values.items()}
                may_hold = constraint.may_hold(bounds | {name: (values[name], values[name])})
                is_kept = np.broadcast_to(may_hold, kept[name].shape)
                kept[name] = kept[name][is_kept] if is_kept.any() else kept[name][:1]
        if sizes == [len(kept[name]) for name in kept if name in read]:
            break
    return kept


def _product(
    axes: Mapping[str, Axis], parts: Sequence[WeightedDesigns], limit: int
) -> WeightedDesigns:
    """Returns every combination of the groups' rows, or a sample if there are more than `limit`.

    A sample is a Latin hypercube, and a group's part in it does not depend on the other groups. So
    two grids that differ in one group are compared on the same designs of the rest.
    """
    sizes = [len(part.weights) for part in parts]
    if is_complete := math.prod(sizes) <= limit:
        numbers = np.arange(math.prod(sizes))
        strides = np.cumprod([1, *sizes[:-1]]).clip(1)
        rows = [numbers // stride % max(1, n) for stride, n in zip(strides, sizes, strict=True)]
        factors = (part.weights[own] for part, own in zip(parts, rows, strict=True))
        weights = np.asarray(math.prod(factors))
    else:
        rows = [_stratified_rows(part.weights, limit, seed) for seed, part in enumerate(parts)]
        weights = np.full(limit, math.prod(part.weights.sum() for part in parts) / limit)
    indices = {
        name: column[own]
        for part, own in zip(parts, rows, strict=True)
        for name, column in part.indices.items()
    }
    is_exact = is_complete and all(part.is_exact for part in parts)
    return WeightedDesigns(axes, indices, weights, is_exact)


def _stratified_rows(weights: NDArray[np.float64], count: int, seed: int) -> NDArray[np.intp]:
    """Samples [count] rows in proportion to their weights, one from each of equal strata."""
    rng, ends = np.random.default_rng(seed), np.cumsum(weights)
    quantiles = (rng.permutation(count) + rng.random(count)) / count
    return np.asarray(np.searchsorted(ends, quantiles * ends[-1]))


def balanced_order(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Yields every point of a grid of these `sizes` once, as an index along each dimension.

    Any prefix is a fair sample: each dimension's indices have been used equally often, to within
    one, and a long dimension is visited in scattered order.
    """
    order = sorted(range(len(sizes)), key=lambda dimension: -sizes[dimension])
    descending, strides = [sizes[dimension] for dimension in order], [_stride(n) for n in sizes]
    for position in range(math.prod(sizes)):
        steps = dict(zip(order, _diagonal(position, descending), strict=True))
        yield [(size // 2 + steps[at] * strides[at]) % size for at, size in enumerate(sizes)]


def _diagonal(position: int, sizes: Sequence[int]) -> list[int]:
    """Returns the point at this position of a walk along the grid's diagonals.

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
    """Returns a step of about size / φ, which reaches every index and spreads them out."""
    stride = (math.isqrt(5 * size * size) - size + 1) // 2
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride
