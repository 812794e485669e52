"""The designs of a space: counted and put in order, but never listed."""

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engines.settings import Setting, Value, Values
from explore.space.axes import Axis
from explore.space.census import ABSENT, Census, cross
from explore.space.expressions import Constraint
from explore.space.group import Group
from explore.space.walk import walk


class Count(NamedTuple):
    designs: int
    is_exact: bool


@dataclass(frozen=True)
class Grid:
    """A product of independent groups of axes. A design has a value for each axis that applies."""

    axes: Mapping[str, Axis]
    fixed: Values
    constraints: Sequence[Constraint] = ()

    @property
    def count(self) -> Count:
        groups = self._groups
        return Count(math.prod(g.designs for g in groups), all(g.is_exact for g in groups))

    def __iter__(self) -> Iterator[Values]:
        """Every design once, so ordered that any prefix covers each group evenly."""
        for slots in walk([group.slots for group in self._groups]):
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
    def spans(self) -> list[str]:
        """The axes that are continuous ranges."""
        return [name for name, axis in self.axes.items() if axis.span]

    @property
    def stand_ins(self) -> list[str]:
        """What to tell a reader of any count or price."""
        counts = ((name, len(self.axes[name].values)) for name in self.spans)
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

    def census(
        self, names: Collection[str], limit: int, only: tuple[str, int] | None = None
    ) -> Census:
        """For a sum of something that depends on these axes alone, in at most `limit` rows.

        With `only`, that axis is cut down to its value of that index.
        """
        tallies = [group.tally({*names, only[0]} if only else names) for group in self._groups]
        if only:
            tallies = [t.where(*only) if only[0] in t.indices else t for t in tallies]
        return cross(self.axes, tallies, limit)

    def allowed(self, axis: str) -> list[int]:
        """The indices of the values that some design has."""
        (group,) = (group for group in self._groups if axis in group)
        return [i for i in np.unique(group.tally([axis]).indices[axis]).tolist() if i != ABSENT]

    @functools.cached_property
    def _groups(self) -> list[Group]:
        ties = [{name, *axis.when} for name, axis in self.axes.items()]
        ties += [constraint.names for constraint in self.constraints]
        tied: list[set[str]] = []
        for tie in filter(None, (tie & set(self.axes) for tie in ties)):
            joined = tie.union(*(names for names in tied if names & tie))
            tied = [*(names for names in tied if not names & tie), joined]
        groups = [
            Group(
                [axis for name, axis in self.axes.items() if name in names],
                self.fixed,
                [constraint for constraint in self.constraints if constraint.names & names],
            )
            for names in tied
        ]
        on_fixed_values = [c for c in self.constraints if c.names.isdisjoint(self.axes)]
        return [*groups, Group([], self.fixed, on_fixed_values)]


def _listed(axis: Axis, value: Value) -> Value:
    """The axis's own, if it has an equal one: a file's label then has its rows."""
    return next((each for each in axis.values if each == value), value)
