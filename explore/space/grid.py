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
        return set(design) <= set(self.axes) and all(g.holds(design) for g in self._groups)

    def design_with(self, values: Values) -> Values:
        """Of a value for every parameter, those of the axes that apply."""

        def applies(name: str) -> bool:
            when = self.axes[name].when if name in self.axes else {}
            return all(values[other] in wanted and applies(other) for other, wanted in when.items())

        return {
            name: _listed(axis, values[name]) for name, axis in self.axes.items() if applies(name)
        }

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
