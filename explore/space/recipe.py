"""Writes one design of a space as a space file of its own, which is ready to train."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from engines.alphazero import INIT_FROM
from engines.settings import Value, Values
from explore.space.document import ErrorCollector, YamlNode, parse_yaml
from explore.space.games import split_file_and_call
from explore.space.reader import overridden_document
from explore.space.space import Run, Space

RECIPE_FILE = "best.yaml"
_DROPPED_KEYS = ("name", "seed", "repeats", "strategy", "constraints", "multiplier", "cost")
_PLAIN = re.compile(r"[\w.+/-]*\w[\w.%+/-]*", re.ASCII)  # text that needs no quotes


def recipe_text(space: Space, design: Values, folder: Path) -> str:
    """Returns the space file of `design` alone, with a seed that `space` has not used.

    Its budget is that at which the designs were ranked. The files that it names are found from
    `folder`, where it is to be saved.
    """
    if space.horizon > 1:
        longer = space.with_longer_budget(space.horizon)
        space = space.with_budget(longer.budget, space.evaluation.checkpoints)
    root = overridden_document(space.text, Path(space.path), space.overrides, ErrorCollector())
    source = Path(space.path).parent
    paths = {}  # by the text that names each file, that text with its path from `folder`
    for text in space.tables:
        file, call = (text, "") if (source / text).is_file() else split_file_and_call(text)
        if (source / file).is_file():
            paths[text] = f"{os.path.relpath(source / file, folder)}:{call}".removesuffix(":")
    # A design has a roster's or a network's label, where a file has the text that named it.
    labels = {str(table): text for text, table in space.tables.items()}

    def node_of(value: Value) -> YamlNode:
        text = labels.get(value, value) if isinstance(value, str) else json.dumps(value)
        return YamlNode(
            root.location, text, is_quoted=isinstance(value, str) and bool(space.program)
        )

    parameters = dict(root.child("parameters").entries)
    for name in space.axes:
        value = design.get(name, space.defaults[name])
        if value in space.declarations[name].json_choices:  # a lone list would be an axis
            text = f"[{value}]" if str(value).startswith("[") else str(value)
            parameters[name] = parse_yaml(text, name, ErrorCollector(), is_file=False)
        elif name in design or space.program:  # a command needs a value for every placeholder
            parameters[name] = node_of(value)
        else:
            del parameters[name]
    if (ref := space.checkpoint_ref(Run(design, 0))) and not ref.study:
        parameters[INIT_FROM] = node_of(f"{space.name}/{ref}")
    entries = {"name": node_of(f"{space.name}-design")}
    entries |= {key: node for key, node in root.entries.items() if key not in _DROPPED_KEYS}
    entries |= {"parameters": YamlNode(root.location, parameters), "seed": node_of(space.seed + 1)}
    if (objective := entries.pop("objective", None)) and (
        kept := {key: node for key, node in objective.entries.items() if key != "at"}
    ):
        entries["objective"] = YamlNode(root.location, kept)
    lines = [
        "# The design that the study recommends. Raise its budget, and `explore run` this file."
    ]
    if space.program:
        lines.append("# Its command runs in this file's folder, so first copy it beside your own.")
    return "\n".join([*lines, "", *_block(entries, paths), ""])


def _block(entries: dict[str, YamlNode], paths: dict[str, str], indent: str = "") -> Iterator[str]:
    for key, node in entries.items():
        if node.entries:
            yield f"{indent}{_scalar(key)}:"
            yield from _block(node.entries, paths, f"{indent}  ")
        else:
            yield f"{indent}{_scalar(key)}: {_inline(node, paths)}".rstrip()


def _inline(node: YamlNode, paths: dict[str, str]) -> str:
    if isinstance(node.value, str):
        return _scalar(paths.get(node.value, node.value), is_quoted=node.is_quoted) or "null"
    if isinstance(node.value, list):
        return f"[{', '.join(_inline(item, paths) for item in node.value)}]"
    pairs = (f"{_scalar(key)}: {_inline(item, paths)}" for key, item in node.value.items())
    return f"{{{', '.join(pairs)}}}"


def _scalar(text: str, *, is_quoted: bool = False) -> str:
    is_plain = not text or _PLAIN.fullmatch(text)
    return text if is_plain and not is_quoted else json.dumps(text, ensure_ascii=False)
