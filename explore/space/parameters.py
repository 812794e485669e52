"""Reads the keys of a space whose agent is `command`. Its parameters declare themselves."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from engines.command.program import BUILT_IN_PLACEHOLDERS, GRACE_SECONDS, Program, ProgramNeeds
from engines.jobs import Evaluation
from engines.settings import Setting, Value, declared_settings
from explore.errors import suggestion
from explore.space.document import ErrorCollector, Reader, YamlNode, entries, items
from explore.space.grid import Grid
from explore.units import parse_duration, parse_setting

PROGRAM_KEYS = ("command", "needs", "grace")
_EXAMPLE = 'command: [python, train.py, --lr, "{learning_rate}"]'
_UP_TO_IT = {*declared_settings(Evaluation), "opponents", "rules", "opponent", "iterations"} - {
    "checkpoints"
}
_REAL = Setting(0.0, "")


def read_program(root: YamlNode, path: Path, errors: ErrorCollector) -> Program:
    """It also tells the checker how to read each parameter's values."""
    keys, known = entries(root), declared_settings(ProgramNeeds)
    needs = errors.settings(errors.mapping(keys.get("needs"), "needs", known), known)
    parameters, errors.readers = {}, {}
    for name, node in entries(keys.get("parameters")).items():
        if name in BUILT_IN_PLACEHOLDERS:
            errors.add(node.place, f"{name}: {{{name}}} is filled in for you; use another name")
        elif not re.fullmatch(r"\w+", name):
            errors.add(node.place, f"{name}: name it with letters, digits and _ alone")
        parameters[name], reader = _declaration(node)
        errors.readers |= {name: reader} if reader else {}
    program = Program(
        words=tuple(_words(keys.get("command", YamlNode(root.place, "")), errors)),
        needs=ProgramNeeds(**needs),
        grace_seconds=errors.optional(keys, "grace", parse_duration) or GRACE_SECONDS,
        cwd=str(path.resolve().parent),
        parameters=parameters,
    )
    for name in sorted(program.placeholders - {*parameters, *BUILT_IN_PLACEHOLDERS}):
        fix = suggestion(
            name, [*parameters, *BUILT_IN_PLACEHOLDERS], f"add it, or write {{{{{name}}}}} for text"
        )
        errors.add(keys["command"].place, f"command: {{{name}}} is no parameter; {fix}")
    return program


def refuse_unheard(
    program: Program, keys: dict[str, YamlNode], grid: Grid, errors: ErrorCollector
) -> None:
    """What the program would never hear of. Such an axis would repeat designs under false names."""
    conditions = (name for axis in grid.axes.values() for name in axis.when)
    read = {*program.placeholders, *conditions, *(n for c in grid.constraints for n in c.names)}
    for name, node in entries(keys.get("parameters")).items() if not len(errors) else ():
        if name not in read:
            errors.add(node.place, f'{name}: the command does not take it; add "{{{name}}}" to it')
    for section in ("evaluate", "objective", "budget"):
        for key, node in entries(keys.get(section)).items():
            if key in _UP_TO_IT:
                errors.add(node.place, f"{key}: that is up to the command; make it a parameter")


def _words(node: YamlNode, errors: ErrorCollector) -> Iterator[str]:
    """One string is split at its spaces and quotes. YAML reads a bare {name} as a mapping."""
    if not node.value:
        errors.add(node.place, f"the command is missing; add a line like '{_EXAMPLE}'")
    elif isinstance(node.value, str):
        try:
            yield from shlex.split(node.value)
        except ValueError as error:
            errors.add(node.place, f"command: {str(error).lower()}; write it like '{_EXAMPLE}'")
        return
    for item in items(node):
        if isinstance(item.value, str) and "\0" not in item.value:
            yield item.value
        elif len(inner := entries(item)) == 1 and not next(iter(inner.values())).value:
            yield f"{{{next(iter(inner))}}}"
        else:
            errors.add(item.place, "command: each word must be plain text; put it in quotes")


def _declaration(node: YamlNode) -> tuple[Setting, Reader | None]:
    """Its default, for where its axis does not apply, is its first value."""
    keys = entries(node)
    if keys and "choices" not in keys:
        ends = [_number(keys[key]) for key in ("low", "high", "step") if key in keys]
        low, high = (*(end or 0 for end in ends), 0, 0)[:2]
        is_share = (low, high) == (0, 1) and "step" not in keys
        is_whole = all(isinstance(end, int) for end in ends) and not is_share
        return Setting(low if is_whole else float(low), ""), None
    values = items(keys.get("choices", node)) or [YamlNode(node.place, "")]
    read: Callable[[str], Value] = _text
    if all(_number(value) is not None for value in values):
        read = _as_written
    elif all(str(v.value).lower() in ("true", "false") and not v.is_quoted for v in values):
        read = partial(parse_setting, declaration=Setting(False, ""))
    first = read(str(values[0].value).replace("\0", ""))
    choices = tuple(str(value.value) for value in values) if read is _text else ()
    return Setting(first, "", choices=choices, is_verbatim=True), lambda place, text: read(text)


def _number(node: YamlNode) -> int | float | None:
    with suppress(ValueError):
        if isinstance(node.value, str) and not node.is_quoted:
            return _as_written(node.value)
    return None


def _as_written(text: str) -> int | float:
    """`16` stays whole, and `16.0` does not. One with too many digits for a float is text."""
    number = float(parse_setting(text, _REAL))
    if not re.fullmatch(r"[-+]?[\d_]+", text.strip()):
        return number
    if abs(number) >= 2**53:
        raise ValueError(f"{text} has too many digits for a number; put it in quotes")
    return int(number)


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("no program can be given a null character")
    return text
