"""Reads the `parameters` of a space into a grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter

from engines.settings import Setting, Value
from explore.space import models
from explore.space.document import ErrorCollector, YamlNode
from explore.space.expressions import Constraint
from explore.space.grid import MAX_AXIS_VALUES, Axis, ContinuousRange, Grid, spaced_numbers
from explore.units import describe_range, parse_setting
from measure.text import format_value

_AXIS_KEYS = models.AxisSection.model_fields.keys()
_RANGE_KEYS = ("low", "high", "points", "step", "log")
_MAX_AXES, _MAX_COMBINATIONS = 200, 10**100


@dataclass(frozen=True)
class GridReader:
    """Reads fixed values and axes."""

    declarations: Mapping[str, Setting]  # every parameter that the space may set
    parsers: models.Parsers  # for the parameters whose text has a meaning of its own
    errors: ErrorCollector

    def read(self, parameters: YamlNode, constraints: Sequence[Constraint]) -> Grid:
        """Returns the grid of a `parameters` section. What it leaves out has its default."""
        nodes = self.errors.known_entries(parameters, "parameters", self.declarations)
        varied = {name: node for name, node in nodes.items() if not isinstance(node.value, str)}
        if len(varied) > _MAX_AXES:
            self.errors.abort(parameters.location, f"more than the limit of {_MAX_AXES} axes")
        axes = {name: self._axis(name, node) for name, node in varied.items()}
        if math.prod(len(axis.values) for axis in axes.values()) > _MAX_COMBINATIONS:
            message = f"the axes have more than the limit of {_MAX_COMBINATIONS:.0e} combinations"
            self.errors.abort(parameters.location, message)
        try:
            TopologicalSorter({name: axis.when for name, axis in axes.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1]
            message = f"the conditions go in a circle ({' -> '.join(cycle)}); remove one 'when'"
            self.errors.add(nodes[cycle[0]].location, message)
        fixed = {}
        for name, declaration in self.declarations.items():
            if name not in axes:
                value = self._value(name, nodes[name]) if name in nodes else None
                fixed[name] = declaration.default if value is None else value
        return Grid(axes, fixed, constraints)

    def _value(self, name: str, node: YamlNode) -> Value | None:
        parse = models.setting_parser(name, self.declarations[name], self.parsers, node.location)
        if node.value == "" and "" in self.declarations[name].choices:  # no argument, for a command
            return ""
        return self.errors.parse(node, name, parse)

    def _axis(self, name: str, node: YamlNode) -> Axis:
        if isinstance(node.value, list):
            return Axis(name, self._choices(name, node))
        section = models.AxisSection.read(node, name, self.errors)
        values: tuple[Value, ...] = ()
        continuous_range = None
        if section.choices:
            values = self._choices(name, section.choices)
            if extra := [key for key in _RANGE_KEYS if key in node.entries]:
                message = f"{name}: '{extra[0]}' does not go with 'choices'; keep one"
                self.errors.add(node.location, message)
        elif node.entries.keys() <= _AXIS_KEYS:  # else a key is misspelt
            try:
                values, continuous_range = self._range(name, node, section)
            except ValueError as error:
                self.errors.add(node.location, f"{name}: {error}")
        label = f"the 'when' of {name}"
        conditions = self.errors.known_entries(section.when, label, self.declarations)
        when = {key: self._choices(key, value) for key, value in conditions.items()}
        return Axis(name, values, when, continuous_range)

    def _choices(self, name: str, node: YamlNode) -> tuple[Value, ...]:
        if not node.items:
            example = format_value(self.declarations[name].default)
            message = f"{name}: the axis is empty; list its values, like [{example}]"
            self.errors.add(node.location, message)
        if len(node.items) > MAX_AXIS_VALUES:
            message = f"{name}: more than the limit of {MAX_AXIS_VALUES:,} values"
            self.errors.add(node.location, message)
        values: dict[Value, None] = {}
        for item in node.items:
            value = self._value(name, item)
            if value in values:
                message = f"{name}: {format_value(value)} is listed twice; use 'repeats' instead"
                self.errors.add(item.location, message)
            elif value is not None:
                values[value] = None
        return tuple(values)

    def _range(
        self, name: str, node: YamlNode, section: models.AxisSection
    ) -> tuple[tuple[Value, ...], ContinuousRange | None]:
        """Returns a range's values, and the range itself if it is continuous."""
        declaration, written = self.declarations[name], node.entries.keys()
        if type(declaration.default) not in (int, float):
            raise ValueError("list its values under 'choices'; only numbers have ranges")
        if declaration.numbers:
            raise ValueError(f"list its values, from {describe_range(declaration)}")
        if not (section.low and section.high):
            raise ValueError("an axis needs 'choices', or both 'low' and 'high'")
        is_whole = isinstance(declaration.default, int)
        low = self._number("low", section.low, declaration)
        high = self._number("high", section.high, declaration)
        step_declaration = Setting(declaration.default, low=1 if is_whole else 1e-12)
        step = self._number("step", section.step, step_declaration) if section.step else None
        if "points" in written and "step" in written:
            raise ValueError("a range takes either 'points' or 'step'; keep one")
        is_valid = section.model_fields_set == written and (step or not section.step)
        if low is None or high is None or not is_valid:
            return (), None
        numbers = spaced_numbers(low, high, section.points, step, section.log)
        values = tuple(round(x) if is_whole else float(f"{x:.12g}") for x in numbers)
        if not ("points" in written or "step" in written):
            continuous = ContinuousRange(low, high, section.log, is_whole) if low < high else None
            return tuple(dict.fromkeys(values)), continuous
        if (distinct := len(set(values))) < len(values):
            raise ValueError(f"the range has only {distinct} distinct values; use fewer points")
        return values, None

    def _number(self, key: str, node: YamlNode, declaration: Setting) -> float | None:
        value = self.errors.parse(node, key, partial(parse_setting, declaration=declaration))
        assert not isinstance(value, str)
        return value
