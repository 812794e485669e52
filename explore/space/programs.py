"""Reads the trainer of a space whose agent is `command`, and declares its parameters.

Our agents declare their own parameters. A command's are declared by the way that their values are
written.
"""

import ast
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from engines.command import BUILT_IN_PLACEHOLDERS, Program, ProgramNeeds
from engines.settings import Setting, Value
from explore.errors import InputError, suggestion
from explore.space import document, models
from explore.space.document import ErrorCollector, YamlNode
from explore.units import parse_number, parse_setting
from measure.objective import Objective

_EXAMPLE_COMMAND = 'command: [python, train.py, --lr, "{learning_rate}"]'
# YAML turns the line break after a backslash into a space. Quotes and other escapes are skipped.
_CONTINUATION = re.compile(
    r"""(?P<end>(?<!\S)\\(?=\s)|\\\n|\\(?= --\w))|'[^']*'|"(\\.|[^"\\])*"|\\.""", re.DOTALL
)
_DECIDED_BY_COMMAND = {*models.EvaluateSection.model_fields, "iterations"} - {"checkpoints"}
_MAX_SOURCE_BYTES = 2**20


def infer_declarations(
    parameters: YamlNode, errors: ErrorCollector
) -> tuple[YamlNode, dict[str, Setting], models.Parsers]:
    """Returns a command's `parameters`, their declarations, and the parsers of their values.

    In the returned tree, a value that is null or a list has become its JSON text.
    """
    nodes, declarations, parsers = {}, {}, {}
    for name, node in parameters.entries.items():
        if name in BUILT_IN_PLACEHOLDERS:
            errors.add(node.location, f"{name}: {{{name}}} is filled in for you; use another name")
        elif not re.fullmatch(r"\w[\w.]*", name):
            errors.add(node.location, f"{name}: name it with letters, digits, _ and . alone")
        if node.entries and "choices" not in node.entries:
            declarations[name] = _infer_range(node.entries)
        else:
            choices, json_choices = _with_json_text(node.entries.get("choices", node))
            declaration, parse = _infer_choices(choices, is_text=bool(json_choices))
            declarations[name] = replace(declaration, json_choices=json_choices)
            parsers[name] = lambda location, text, parse=parse: parse(text)
            node = (
                replace(node, value=node.entries | {"choices": choices})
                if node.entries
                else choices
            )
        nodes[name] = _with_null_conditions(node)
    return replace(parameters, value=nodes) if nodes else parameters, declarations, parsers


def _with_json_text(node: YamlNode) -> tuple[YamlNode, tuple[str, ...]]:
    """Returns the values in `node`, and those that are now JSON: all but text, if any is no scalar.

    So the numbers beside a null or a list stay numbers for a function.
    """
    items = node.value if isinstance(node.value, list) else [node]
    if not any(isinstance(item.value, list) or _is_null(item) for item in items):
        return node, ()
    texts, json_texts = [], []
    for item in items:
        if not (item.entries or isinstance(value := _plain_value(item), str)):
            json_texts.append(json.dumps(value, separators=(",", ":"), ensure_ascii=False))
            item = YamlNode(item.location, json_texts[-1])
        texts.append(item)
    return replace(node, value=texts) if items is node.value else texts[0], tuple(json_texts)


def _with_null_conditions(node: YamlNode) -> YamlNode:
    """Returns an axis whose `when` names null and lists as `_with_json_text` has made them."""
    if not (when := node.child("when")).entries:
        return node
    conditions = {name: _with_json_text(values)[0] for name, values in when.entries.items()}
    return replace(node, value=node.entries | {"when": replace(when, value=conditions)})


def _is_null(node: YamlNode) -> bool:
    return node.value == "" and not node.is_quoted


def _is_flag(node: YamlNode) -> bool:
    return str(node.value).lower() in ("true", "false") and not node.is_quoted


def _plain_value(node: YamlNode) -> Any:
    """Returns the value of `node`, with its scalars typed as YAML would type them."""
    if isinstance(node.value, list):
        return list(map(_plain_value, node.value))
    if isinstance(node.value, dict):
        return {key: _plain_value(child) for key, child in node.value.items()}
    if _is_null(node):
        return None
    if _is_flag(node):
        return node.value.lower() == "true"
    return node.value if (number := _unquoted_number(node)) is None else number


def _infer_range(keys: Mapping[str, YamlNode]) -> Setting:
    """Declares a range, which is whole if its numbers are, unless it goes from 0 to 1."""
    numbers = [_unquoted_number(keys[key]) for key in ("low", "high", "step") if key in keys]
    low, high = (*(number or 0 for number in numbers), 0, 0)[:2]
    is_fraction = (low, high) == (0, 1) and "step" not in keys
    is_whole = all(isinstance(number, int) for number in numbers) and not is_fraction
    return Setting(low if is_whole else float(low))


def _infer_choices(node: YamlNode, *, is_text: bool) -> tuple[Setting, Callable[[str], Value]]:
    """Declares numbers, flags or text. The first value stands in where the axis does not apply."""
    items = node.items or [YamlNode(node.location, "")]
    parse: Callable[[str], Value] = _parse_word
    if not is_text and all(_unquoted_number(item) is not None for item in items):
        parse = _parse_number_as_written
    elif not is_text and all(map(_is_flag, items)):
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
    objective: Objective,
    errors: ErrorCollector,
    stored: Program | None,
) -> Program:
    """Returns the program of a space whose agent is `command`. It runs in the folder of `path`.

    `root` is the tree of `file`. Settings that are up to the program are among the `errors`. The
    file of a function is not read if its program is `stored`.
    """
    command, function = root.child("command"), root.entries.get("function")
    guard = _guarded_files(root.entries.get("guard"), errors)
    if function is None:
        words = tuple(_command_words(command, errors))
    else:
        if command.value:
            errors.add(function.location, "function: give a function or a command, not both")
        read = partial(_function_words, path.resolve().parent)
        words = stored.words if stored else errors.parse(function, "function", read) or ()
        guard = words[:1] if guard is None else guard
    program = Program(
        words=words,
        needs=ProgramNeeds(**dict(file.needs)),
        grace_seconds=file.grace,
        cwd=str(path.resolve().parent),
        parameters=declarations,
        guard=guard,
        is_function=function is not None,
        metric=objective.metric if objective.direction else None,
        opponent=objective.opponent if "opponent" in root.child("objective").entries else None,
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


def _function_words(folder: Path, text: str) -> tuple[str, ...]:
    """Returns the file and function in `text`, and a placeholder for each keyword that it takes.

    The file, which is found from `folder`, is parsed and not run.
    """
    file, _, name = (part.strip() for part in text.rpartition(":"))
    if not file.lower().endswith(".py"):
        raise ValueError("write a Python file and a function in it, like train.py:train")
    try:
        tree = ast.parse(document.read_bytes(folder / file, _MAX_SOURCE_BYTES))
    except InputError as error:
        raise ValueError(str(error)) from None
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{file} is not valid Python: {error}") from None
    functions = {node.name: node.args for node in tree.body if isinstance(node, ast.FunctionDef)}
    if name not in functions:
        raise ValueError(f"{file} has no def {name}; {suggestion(name, functions, 'add it')}")
    arguments = functions[name]
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    required = positional[2 : len(positional) - len(arguments.defaults)]
    keyword_only = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    required += [each.arg for each, default in keyword_only if default is None]
    if len(positional) < 2 or not set(required) <= set(BUILT_IN_PLACEHOLDERS):
        others = ", ".join(BUILT_IN_PLACEHOLDERS)
        raise ValueError(f"{name} must take (parameters, report), and then any of: {others}")
    taken = {*positional[2:], *(each.arg for each in arguments.kwonlyargs)}
    return file, name, *(f"{{{each}}}" for each in BUILT_IN_PLACEHOLDERS if each in taken)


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
