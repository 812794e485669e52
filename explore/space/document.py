"""YAML as a tree of text with line numbers. A value's declaration gives it a type later."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from engines.settings import Setting, Value
from engines.words import identifier
from explore.errors import InputError, suggestion
from explore.values import parse_setting

MAX_BYTES = 128 * 1024
MAX_ALIASES = 100
MAX_VALUES = 50_000  # with every alias expanded
MAX_DEPTH = 20
MAX_VALUE_LENGTH = 500

T = TypeVar("T")


class Place(NamedTuple):
    source: str
    line: int = 0  # 0 if the source has no lines

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


Reader: TypeAlias = Callable[[Place, str], Value]  # raises ValueError with what is wrong


@dataclass(frozen=True)
class Node:
    place: Place  # for a mapping's value, that of its key
    value: "str | list[Node] | dict[str, Node]"
    size: int = 1  # of the tree below, with aliases expanded
    is_quoted: bool = False


class Checker:
    """Reads nodes as what they should be, and collects every mistake on the way."""

    def __init__(self) -> None:
        self._mistakes: list[tuple[Place, str]] = []
        self.homes: dict[str, str] = {}  # where a key belongs, for when it turns up elsewhere
        self.readers: dict[str, Reader] = {}  # for settings whose text has a meaning of its own

    def __len__(self) -> int:
        return len(self._mistakes)

    def note(self, place: Place, message: str) -> None:
        self._mistakes.append((place, message))

    def error(self) -> InputError:
        ordered = sorted(dict.fromkeys(self._mistakes), key=lambda mistake: mistake[0])
        lines = (f"{place}: {message}" if place.source else message for place, message in ordered)
        return InputError("\n".join(lines))

    def finish(self) -> None:
        if self._mistakes:
            raise self.error()

    def mapping(self, node: Node | None, what: str, known: Iterable[str]) -> dict[str, Node]:
        """The node's entries that have known keys. An absent or empty node has none."""
        known = list(known)
        if node is None or node.value == "":
            return {}
        if not isinstance(node.value, dict):
            like = next(iter(known), "name")
            self.note(node.place, f"{what} must be 'key: value' pairs, with keys like '{like}'")
            return {}
        for key, child in node.value.items():
            if key not in known:
                self.note(child.place, f"unknown key '{key}' in {what}; {self._fix(key, known)}")
        return {key: child for key, child in node.value.items() if key in known}

    def parsed(self, node: Node, name: str, parse: Callable[[str], T]) -> T | None:
        """The single value in the node, or None after a mistake."""
        try:
            if not isinstance(node.value, str):
                raise ValueError("expected a single value; remove the brackets or nesting")
            if not node.value.strip():
                raise ValueError("the value is missing; give one or remove the key")
            if len(node.value) > MAX_VALUE_LENGTH:
                raise ValueError(f"longer than the limit of {MAX_VALUE_LENGTH} characters")
            return parse(node.value)
        except ValueError as error:
            self.note(node.place, f"{name}: {error}")
            return None

    def optional(self, nodes: dict[str, Node], key: str, parse: Callable[[str], T]) -> T | None:
        return self.parsed(nodes[key], key, parse) if key in nodes else None

    def setting(self, node: Node, name: str, declaration: Setting) -> Value | None:
        if name in self.readers:
            return self.parsed(node, name, partial(self.readers[name], node.place))
        return self.parsed(node, name, lambda text: parse_setting(text, declaration))

    def settings(
        self, nodes: dict[str, Node], declarations: Mapping[str, Setting]
    ) -> dict[str, Any]:
        """A value for each declaration: the node's if there is a good one, else the default."""
        values = {}
        for name, declaration in declarations.items():
            value = self.setting(nodes[name], name, declaration) if name in nodes else None
            values[name] = declaration.default if value is None else value
        return values

    def _fix(self, key: str, known: list[str]) -> str:
        if key in self.homes:
            return f"it belongs {self.homes[key]}"
        if ":" in key or "=" in key:
            return "write a colon and a space between a key and its value"
        if key[:1].isdigit():
            return (
                "a comma separates entries, so write numbers without one, and lists in [brackets]"
            )
        return suggestion(key, known)


def entries(node: Node | None) -> dict[str, Node]:
    """A mapping's, unchecked."""
    return node.value if node and isinstance(node.value, dict) else {}


def items(node: Node) -> list[Node]:
    """A list's items. A lone value stands for a list of one."""
    if isinstance(node.value, list):
        return node.value
    return [node] if node.value else []


def located(path: Path, place: Place) -> Path:
    """Beside the file that names it, or else from the working folder."""
    try:
        beside = Path(place.source).parent / path.expanduser()
        return beside if (place.line and beside.exists()) else path.expanduser()
    except (OSError, RuntimeError):  # too long a name, or nobody's home
        return path


def parse_document(text: str, path: Path, checker: Checker, kind: str, example: str) -> Node:
    """The tree of a file that should be a mapping."""
    root = parse(text, str(path), checker)
    if not isinstance(root.value, dict):
        checker.note(root.place, f"this is not {kind}; start it with a line like '{example}'")
        raise checker.error()
    return root


def parse(text: str, source: str, checker: Checker, *, numbered: bool = True) -> Node:
    """Notes tabs and repeated keys. Raises at broken syntax or a limit, as no tree can be had."""
    return _Parser(source, checker, numbered).parse(text)


class _Parser:
    def __init__(self, source: str, checker: Checker, numbered: bool) -> None:
        self._source, self._checker, self._numbered = source, checker, numbered
        self._anchors: dict[str, Node] = {}
        self._aliases = 0
        self._events: Iterator[Any] = iter(())

    def parse(self, text: str) -> Node:
        text = "\n".join(self._without_tabs(text))
        self._events = iter(YAML(typ="safe", pure=True).parse(text))
        documents = []
        try:
            for event in self._events:
                if isinstance(event, events.NodeEvent):
                    documents.append(self._node(event, depth=0))
        except MarkedYAMLError as error:
            marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
            lines = [mark.line for mark in marks] or [0]
            opened = f" (in what starts on line {lines[0] + 1})" if lines[0] != lines[-1] else ""
            fix = "check the indentation, brackets, quotes and the space after each colon"
            raise self._fatal(
                lines[-1], f"not valid YAML: {error.problem}{opened}; {fix}"
            ) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position)
            raise self._fatal(
                line, "this is not plain text; remove the control character"
            ) from None
        except AssertionError:  # how ruamel.yaml refuses a version
            raise self._fatal(0, "unknown YAML version; remove the %YAML line") from None
        documents = [document for document in documents if document.value != ""]
        for extra in documents[1:]:
            self._checker.note(extra.place, "a second document starts here; remove the '---'")
        return documents[0] if documents else Node(self._place(0), "")

    def _without_tabs(self, text: str) -> Iterator[str]:
        """Spaces take their place, so that the other mistakes are found in the same pass."""
        for index, line in enumerate(text.split("\n")):
            if "\t" in re.split(r"(?:^|\s)#", line)[0].rstrip():
                self._checker.note(self._place(index), "a tab is not allowed here; use spaces")
            yield line.replace("\t", "  ")

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, line)
        if depth > MAX_DEPTH:
            raise self._fatal(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, events.ScalarEvent):
            is_null = event.style is None and event.value.lower() in ("~", "null")
            node = Node(self._place(line), "" if is_null else event.value, 1, bool(event.style))
        else:
            children = []
            while not isinstance(child := next(self._events), events.CollectionEndEvent):
                children.append(self._node(child, depth + 1))
            size = 1 + sum(child.size for child in children)
            if size > MAX_VALUES:
                raise self._fatal(
                    line, f"more than the limit of {MAX_VALUES:,} values, aliases included"
                )
            is_list = isinstance(event, events.SequenceStartEvent)
            node = Node(self._place(line), children if is_list else self._entries(children), size)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int) -> Node:
        self._aliases += 1
        if self._aliases > MAX_ALIASES:
            raise self._fatal(line, f"more than the limit of {MAX_ALIASES} aliases")
        if name not in self._anchors:
            raise self._fatal(line, f"the alias *{name} has no complete anchor &{name} above it")
        return self._anchors[name]

    def _entries(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                self._checker.note(key.place, "a key must be a word; remove the extra brackets")
            elif key.value == "<<" and all(isinstance(v.value, dict) for v in items(value)):
                for base in items(value):
                    assert isinstance(base.value, dict)
                    merged = base.value | merged
            elif (name := identifier(key.value)) in own:
                first = f" on line {own[name].place.line}" if self._numbered else ""
                self._checker.note(key.place, f"'{name}' is already set{first}; keep only one")
            else:
                own[name] = replace(value, place=key.place)
        return merged | own

    def _place(self, index: int) -> Place:
        return Place(self._source, index + 1 if self._numbered else 0)

    def _fatal(self, index: int, message: str) -> InputError:
        self._checker.note(self._place(index), message)
        return self._checker.error()
