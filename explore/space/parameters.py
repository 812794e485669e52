"""Reads the `parameters` of a space into a grid, and the command that may receive them.

Our agents declare their parameters. A command's are declared by the way that their values are
written.
"""

import math
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from engines.command import BUILT_IN_PLACEHOLDERS, Program, ProgramNeeds
from engines.settings import Setting, Value
from explore.errors import suggestion
from explore.space import document, models
from explore.space.document import ErrorCollector, YamlNode
from explore.space.expressions import Constraint
from explore.space.grid import MAX_AXIS_VALUES, Axis, ContinuousRange, Grid, spaced_numbers
from explore.units import describe_range, parse_number, parse_setting
from measure.text import format_value

_AXIS_KEYS = models.AxisSection.model_fields.keys()
_RANGE_KEYS = ("low", "high", "points", "step", "log")
_EXAMPLE_COMMAND = 'command: [python, train.py, --lr, "{learning_rate}"]'
# YAML turns the line break after a backslash into a space. Quotes and other escapes are skipped.
_CONTINUATION = re.compile(
    r"""(?P<end>(?<!\S)\\(?=\s)|\\\n|\\(?= --\w))|'[^']*'|"(\\.|[^"\\])*"|\\.""", re.DOTALL
)
_MAX_AXES, _MAX_COMBINATIONS = 200, 10**100
_EVALUATE_KEYS = models.EvaluateSection.model_fields.keys()
_DECIDED_BY_COMMAND = {*_EVALUATE_KEYS, "opponent", "iterations"} - {"checkpoints"}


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


def infer_declarations(
    parameters: YamlNode, errors: ErrorCollector
) -> tuple[dict[str, Setting], models.Parsers]:
    """Returns the declarations of a command's `parameters`, and the parsers of their values."""
    declarations, parsers = {}, {}
    for name, node in parameters.entries.items():
        if name in BUILT_IN_PLACEHOLDERS:
            errors.add(node.location, f"{name}: {{{name}}} is filled in for you; use another name")
        elif not re.fullmatch(r"\w+", name):
            errors.add(node.location, f"{name}: name it with letters, digits and _ alone")
        if node.entries and "choices" not in node.entries:
            declarations[name] = _infer_range(node.entries)
        else:
            declarations[name], parse = _infer_choices(node.entries.get("choices", node))
            parsers[name] = lambda location, text, parse=parse: parse(text)
    return declarations, parsers


def _infer_range(keys: Mapping[str, YamlNode]) -> Setting:
    """Declares a range, which is whole if its numbers are, unless it goes from 0 to 1."""
    numbers = [_unquoted_number(keys[key]) for key in ("low", "high", "step") if key in keys]
    low, high = (*(number or 0 for number in numbers), 0, 0)[:2]
    is_fraction = (low, high) == (0, 1) and "step" not in keys
    is_whole = all(isinstance(number, int) for number in numbers) and not is_fraction
    return Setting(low if is_whole else float(low))


def _infer_choices(node: YamlNode) -> tuple[Setting, Callable[[str], Value]]:
    """Declares numbers, flags or text. The first value stands in where the axis does not apply."""
    items = node.items or [YamlNode(node.location, "")]
    parse: Callable[[str], Value] = _parse_word
    if all(_unquoted_number(item) is not None for item in items):
        parse = _parse_number_as_written
    elif all(str(item.value).lower() in ("true", "false") and not item.is_quoted for item in items):
        parse = partial(parse_setting, declaration=Setting(False))
    first = parse(str(items[0].value).replace("\0", ""))
    choices = tuple(str(item.value) for item in items) if parse is _parse_word else ()
    return Setting(first, choices=choices, is_verbatim=True), parse


def _unquoted_number(node: YamlNode) -> int | float | None:
    with suppress(ValueError):
        if isinstance(node.value, str) and not node.is_quoted:
            return _parse_number_as_written(node.value)
    return None


def _parse_number_as_written(text: str) -> int | float:
    """Returns an int for `16` and a float for `16.0`."""
    number = parse_number(text)
    if re.search("[.eE]", text):
        return number
    if abs(number) >= 2**53:
        raise ValueError(f"{text} has too many digits for a number; put it in quotes")
    return int(number)


def _parse_word(text: str) -> str:
    if "\0" in text:
        raise ValueError("no program can be given a null character")
    return text


def read_program(
    file: models.CommandSpaceFile,
    root: YamlNode,
    path: Path,
    declarations: Mapping[str, Setting],
    errors: ErrorCollector,
) -> Program:
    """Returns the program of a space whose agent is `command`. It runs in the folder of `path`.

    `root` is the tree of `file`. Settings that are up to the program are among the `errors`.
    """
    command = root.child("command")
    program = Program(
        words=tuple(_command_words(command, errors)),
        needs=ProgramNeeds(**dict(file.needs)),
        grace_seconds=file.grace,
        cwd=str(path.resolve().parent),
        parameters=declarations,
        guard=_guarded_files(root.entries.get("guard"), errors),
    )
    known = [*declarations, *BUILT_IN_PLACEHOLDERS]
    for name in sorted(program.placeholders - set(known)):
        fix = suggestion(name, known, f"add it, or write {{{{{name}}}}} for text")
        errors.add(command.location, f"command: {{{name}}} is no parameter; {fix}")
    for section in ("evaluate", "objective", "budget"):
        for key, node in root.child(section).entries.items():
            if key in _DECIDED_BY_COMMAND:
                errors.add(node.location, f"{key}: that is up to the command; make it a parameter")
    return program


def run_together_values(parameters: YamlNode, program: Program | None) -> Iterator[tuple[str, str]]:
    """Yields each of a program's `parameters` that is a list with no brackets, and a message."""
    for name, node in parameters.entries.items() if program else ():
        if isinstance(node.value, str) and not node.is_quoted:
            parts = re.split(r"\s*[,;\s]\s*", node.value.strip(",; "))
            are_numbers = all(
                _unquoted_number(YamlNode(node.location, p)) is not None for p in parts
            )
            if len(parts) > 1 and (are_numbers or "," in node.value):
                fix = f"write [{', '.join(parts)}] for an axis, or put it in quotes for one text"
                yield name, f"{node.value!r} looks like several values; {fix}"


def _join_lines(match: re.Match[str]) -> str:
    return "" if match["end"] else match[0]


def _guarded_files(node: YamlNode | None, errors: ErrorCollector) -> tuple[str, ...] | None:
    """Returns the names that the key `guard` lists, or None if the space has no such key."""
    if node is None:
        return None
    names = tuple(
        item.value for item in node.items if isinstance(item.value, str) and "\0" not in item.value
    )
    if len(names) < len(node.items):
        errors.add(node.location, "guard: list the names of files, like [train.py, model.py]")
    return names


def _command_words(node: YamlNode, errors: ErrorCollector) -> Iterator[str]:
    """Yields a list's items, or the words of one string as a shell would split it."""
    if not node.value:
        errors.add(node.location, f"the command is missing; add a line like '{_EXAMPLE_COMMAND}'")
    elif isinstance(node.value, str):
        mistake = document.typeset_mistake(document.without_quoted(node.value), document.WORD_START)
        if mistake and node.location.line:  # a flag's text is taken as it is
            errors.add(node.location, f"command: {mistake}")
        try:
            yield from shlex.split(_CONTINUATION.sub(_join_lines, node.value))
        except ValueError as error:
            message = f"command: {str(error).lower()}; write it like '{_EXAMPLE_COMMAND}'"
            errors.add(node.location, message)
        return
    for item in node.items:
        if isinstance(item.value, str) and "\0" not in item.value:
            yield item.value
        elif len(item.entries) == 1 and not any(child.value for child in item.entries.values()):
            yield f"{{{next(iter(item.entries))}}}"  # YAML reads a bare {name} as a mapping
        else:
            errors.add(item.location, "command: each word must be plain text; put it in quotes")
