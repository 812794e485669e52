"""A space's axes, and how they are written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from engines.settings import Setting, Value
from explore.space.document import Checker, Node, items
from reports.words import show

MAX_AXIS_VALUES = 10_000

_RANGE_KEYS = ("low", "high", "points", "step", "log")
_POINTS = Setting(2, "", low=1, high=MAX_AXIS_VALUES)
_LOG = Setting(False, "")


@dataclass(frozen=True)
class Axis:
    name: str
    values: tuple[Value, ...]
    # The axis applies only while each of these parameters applies and has one of these values.
    when: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)


def read_axes(nodes: dict[str, Node], known: dict[str, Setting], checker: Checker) -> list[Axis]:
    axes = [_read_axis(name, node, known, checker) for name, node in nodes.items()]
    try:
        TopologicalSorter({axis.name: axis.when for axis in axes}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        checker.note(
            nodes[cycle[0]].place,
            f"the conditions go in a circle ({' -> '.join(cycle)}); remove one 'when'",
        )
    return axes


def _read_axis(name: str, node: Node, known: dict[str, Setting], checker: Checker) -> Axis:
    if isinstance(node.value, list):
        return Axis(name, _choices(name, node, known[name], checker))
    before = len(checker)
    keys = checker.mapping(node, name, ("choices", *_RANGE_KEYS, "when"))
    values: tuple[Value, ...] = ()
    if "choices" in keys:
        values = _choices(name, keys["choices"], known[name], checker)
        if extra := [key for key in _RANGE_KEYS if key in keys]:
            checker.note(node.place, f"{name}: '{extra[0]}' does not go with 'choices'; keep one")
    elif len(checker) == before:  # else a misspelt key explains what is missing
        try:
            values = _range(name, keys, known[name], checker)
        except ValueError as error:
            checker.note(node.place, f"{name}: {error}")
    conditions = checker.mapping(keys.get("when"), f"the 'when' of {name}", known)
    when = {key: _choices(key, value, known[key], checker) for key, value in conditions.items()}
    return Axis(name, values, when)


def _choices(name: str, node: Node, declaration: Setting, checker: Checker) -> tuple[Value, ...]:
    if not items(node):
        example = show(declaration.default)
        checker.note(node.place, f"{name}: the axis is empty; list its values, like [{example}]")
    if len(items(node)) > MAX_AXIS_VALUES:
        checker.note(node.place, f"{name}: more than the limit of {MAX_AXIS_VALUES:,} values")
    values: dict[Value, None] = {}
    for item in items(node):
        value = checker.setting(item, name, declaration)
        if value in values:
            checker.note(
                item.place, f"{name}: {show(value)} is listed twice; use 'repeats' instead"
            )
        elif value is not None:
            values[value] = None
    return tuple(values)


def _range(
    name: str, keys: dict[str, Node], declaration: Setting, checker: Checker
) -> tuple[Value, ...]:
    kind = type(declaration.default)
    if kind not in (int, float):
        raise ValueError("list its values under 'choices'; only numbers have ranges")
    if not ("low" in keys and "high" in keys):
        raise ValueError("an axis needs 'choices', or both 'low' and 'high'")
    before = len(checker)
    step_declaration = Setting(declaration.default, "", low=1 if kind is int else 1e-12)
    given = checker.settings(
        keys,
        {"low": declaration, "high": declaration, "step": step_declaration}
        | {"points": _POINTS, "log": _LOG},
    )
    if ("points" in keys) == ("step" in keys):
        raise ValueError("a grid needs either 'points' or 'step', such as 'points: 3'")
    if len(checker) > before:
        return ()
    step = given["step"] if "step" in keys else None
    spaced = _spaced(given["low"], given["high"], given["points"], step, given["log"])
    values = tuple(round(number) if kind is int else float(f"{number:.12g}") for number in spaced)
    if len(set(values)) < len(values):
        raise ValueError(f"the range has only {len(set(values))} distinct values; use fewer points")
    return values


def _spaced(low: float, high: float, points: int, step: float | None, log: bool) -> list[float]:
    if low > high:
        raise ValueError(f"low ({low}) is above high ({high}); swap them")
    if log and (step is not None or low <= 0):
        raise ValueError("a log range needs 'points', and a low above 0")
    if step is not None:
        steps = (high - low) / step + 1e-9  # so that 0.1 fits three times into 0.3
        if steps >= MAX_AXIS_VALUES:
            raise ValueError(
                f"more than the limit of {MAX_AXIS_VALUES:,} values; use a larger step"
            )
        return [low + step * index for index in range(math.floor(steps) + 1)]
    if points == 1 and low < high:
        raise ValueError("one point cannot span a range; give a single value, or more points")
    shares = [index / max(1, points - 1) for index in range(points)]
    return [low ** (1 - at) * high**at if log else low + (high - low) * at for at in shares]
