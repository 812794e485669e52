"""A space's axes, and how they are written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from engines.settings import Setting, Value
from explore.space.document import ErrorCollector, YamlNode, items
from measure.text import format_value

MAX_AXIS_VALUES = 10_000
DEFAULT_POINTS = (
    5  # the points that stand for a continuous range, where a space is counted or priced
)

_RANGE_KEYS = ("low", "high", "points", "step", "log")
_POINTS = Setting(DEFAULT_POINTS, "", low=1, high=MAX_AXIS_VALUES)
_LOG = Setting(False, "")


class ContinuousRange(NamedTuple):
    """A continuous range."""

    low: float
    high: float
    log: bool
    is_whole: bool

    def at(self, place: float) -> float:
        """Rounded, to be readable, to a thousandth of the range or of the value."""
        value = _between(self.low, self.high, place, self.log)
        if self.is_whole:
            return round(value)
        digits = 3 - math.floor(
            math.log10(min(self.high - self.low, value if self.log else math.inf))
        )
        return min(max(round(value, digits), self.low), self.high)

    def position_of(self, value: float) -> float:
        low, high, at = (math.log(x) if self.log else x for x in (self.low, self.high, value))
        return (at - low) / (high - low)


@dataclass(frozen=True)
class Axis:
    name: str
    values: tuple[Value, ...]  # with a span, a few that stand for it
    # The axis applies only while each of these parameters applies and has one of these values.
    when: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    continuous_range: ContinuousRange | None = None

    @cached_property
    def is_ordered(self) -> bool:
        return not any(isinstance(value, bool | str) for value in self.values)

    def __contains__(self, value: Any) -> bool:
        return (
            self.continuous_range.low <= value <= self.continuous_range.high
            if self.continuous_range
            else value in self._places
        )

    def position_of(self, value: Any) -> float:
        """From 0 to 1. Listed values are evenly spaced, numbers in their order."""
        return (
            self.continuous_range.position_of(value)
            if self.continuous_range
            else self._places[value]
        )

    def at(self, place: float) -> Value:
        """Each listed value has an equal share of the places."""
        if self.continuous_range:
            return self.continuous_range.at(float(place))
        return self._in_order[min(int(place * len(self.values)), len(self.values) - 1)]

    @cached_property
    def _in_order(self) -> list[Value]:
        return sorted(self.values) if self.is_ordered else list(self.values)

    @cached_property
    def _places(self) -> dict[Value, float]:
        return {value: n / max(1, len(self.values) - 1) for n, value in enumerate(self._in_order)}


def read_axes(
    nodes: dict[str, YamlNode], known: dict[str, Setting], errors: ErrorCollector
) -> list[Axis]:
    axes = [_read_axis(name, node, known, errors) for name, node in nodes.items()]
    try:
        TopologicalSorter({axis.name: axis.when for axis in axes}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        errors.add(
            nodes[cycle[0]].place,
            f"the conditions go in a circle ({' -> '.join(cycle)}); remove one 'when'",
        )
    return axes


def _read_axis(
    name: str, node: YamlNode, known: dict[str, Setting], errors: ErrorCollector
) -> Axis:
    if isinstance(node.value, list):
        return Axis(name, _choices(name, node, known[name], errors))
    before = len(errors)
    keys = errors.mapping(node, name, ("choices", *_RANGE_KEYS, "when"))
    values: tuple[Value, ...] = ()
    continuous_range = None
    if "choices" in keys:
        values = _choices(name, keys["choices"], known[name], errors)
        if extra := [key for key in _RANGE_KEYS if key in keys]:
            errors.add(node.place, f"{name}: '{extra[0]}' does not go with 'choices'; keep one")
    elif len(errors) == before:  # else a misspelt key explains what is missing
        try:
            values, continuous_range = _range(name, keys, known[name], errors)
        except ValueError as error:
            errors.add(node.place, f"{name}: {error}")
    conditions = errors.mapping(keys.get("when"), f"the 'when' of {name}", known)
    when = {key: _choices(key, value, known[key], errors) for key, value in conditions.items()}
    return Axis(name, values, when, continuous_range)


def _choices(
    name: str, node: YamlNode, declaration: Setting, errors: ErrorCollector
) -> tuple[Value, ...]:
    if not items(node):
        example = format_value(declaration.default)
        errors.add(node.place, f"{name}: the axis is empty; list its values, like [{example}]")
    if len(items(node)) > MAX_AXIS_VALUES:
        errors.add(node.place, f"{name}: more than the limit of {MAX_AXIS_VALUES:,} values")
    values: dict[Value, None] = {}
    for item in items(node):
        value = errors.setting(item, name, declaration)
        if value in values:
            errors.add(
                item.place, f"{name}: {format_value(value)} is listed twice; use 'repeats' instead"
            )
        elif value is not None:
            values[value] = None
    return tuple(values)


def _range(
    name: str, keys: dict[str, YamlNode], declaration: Setting, errors: ErrorCollector
) -> tuple[tuple[Value, ...], ContinuousRange | None]:
    kind = type(declaration.default)
    if kind not in (int, float):
        raise ValueError("list its values under 'choices'; only numbers have ranges")
    if not ("low" in keys and "high" in keys):
        raise ValueError("an axis needs 'choices', or both 'low' and 'high'")
    before = len(errors)
    step_declaration = Setting(declaration.default, "", low=1 if kind is int else 1e-12)
    given = errors.settings(
        keys,
        {"low": declaration, "high": declaration, "step": step_declaration}
        | {"points": _POINTS, "log": _LOG},
    )
    if "points" in keys and "step" in keys:
        raise ValueError("a range takes either 'points' or 'step'; keep one")
    if len(errors) > before:
        return (), None
    step, points = given["step"] if "step" in keys else None, given["points"]
    spaced = _spaced(given["low"], given["high"], points, step, given["log"])
    values = tuple(round(number) if kind is int else float(f"{number:.12g}") for number in spaced)
    if not ("points" in keys or "step" in keys):
        continuous_range = ContinuousRange(given["low"], given["high"], given["log"], kind is int)
        return tuple(
            dict.fromkeys(values)
        ), continuous_range if continuous_range.low < continuous_range.high else None
    if len(set(values)) < len(values):
        raise ValueError(f"the range has only {len(set(values))} distinct values; use fewer points")
    return values, None


def _spaced(low: float, high: float, points: int, step: float | None, log: bool) -> list[float]:
    if low > high:
        raise ValueError(f"low ({low}) is above high ({high}); swap them")
    if log and (step is not None or low <= 0):
        raise ValueError("a log range needs a low above 0, and takes 'points' but no 'step'")
    if step is not None:
        steps = (high - low) / step + 1e-9  # so that 0.1 fits three times into 0.3
        if steps >= MAX_AXIS_VALUES:
            raise ValueError(
                f"more than the limit of {MAX_AXIS_VALUES:,} values; use a larger step"
            )
        return [low + step * index for index in range(math.floor(steps) + 1)]
    if points == 1 and low < high:
        raise ValueError("one point cannot span a range; give a single value, or more points")
    return [_between(low, high, index / max(1, points - 1), log) for index in range(points)]


def _between(low: float, high: float, place: float, log: bool) -> float:
    return float(low ** (1 - place) * high**place) if log else low + (high - low) * place
