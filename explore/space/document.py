"""Reads a text file as people really save it."""

import codecs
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
from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.units import parse_setting

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
# What word processors and web pages put in place of plain characters.
_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\ufeff\u200b\u2060\x1a", "")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u2212\u2013", "-")
)


def read_text(path: Path, max_bytes: int) -> str:
    """For a file that is typed, where all punctuation is meant to be plain."""
    return read_verbatim(path, max_bytes).translate(_PLAIN)


def read_verbatim(path: Path, max_bytes: int) -> str:
    """The file's text, whatever its encoding, with line feeds."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: the file is larger than the limit of {max_bytes // 1024:,} KiB")
    try:
        text = _decode(data)
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not a text file; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if 0 in data[:2]:  # UTF-16 with no mark
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252")


# YAML as a tree of text with line numbers. A value's declaration gives it a type later.

MAX_BYTES = 128 * 1024
MAX_ALIASES = 100
MAX_VALUES = 50_000  # with every alias expanded
MAX_DEPTH = 20
MAX_VALUE_LENGTH = 500

T = TypeVar("T")


class SourceLocation(NamedTuple):
    source: str
    line: int = 0  # 0 if the source has no lines

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


Reader: TypeAlias = Callable[[SourceLocation, str], Value]  # raises ValueError with what is wrong


@dataclass(frozen=True)
class YamlNode:
    place: SourceLocation  # for a mapping's value, that of its key
    value: "str | list[YamlNode] | dict[str, YamlNode]"
    size: int = 1  # of the tree below, with aliases expanded
    is_quoted: bool = False


class ErrorCollector:
    """Reads nodes as what they should be, and collects every mistake on the way."""

    def __init__(self) -> None:
        self._mistakes: list[tuple[SourceLocation, str]] = []
        self.homes: dict[str, str] = {}  # where a key belongs, for when it turns up elsewhere
        self.readers: dict[str, Reader] = {}  # for settings whose text has a meaning of its own

    def __len__(self) -> int:
        return len(self._mistakes)

    def add(self, place: SourceLocation, message: str) -> None:
        self._mistakes.append((place, message))

    def error(self) -> InputError:
        ordered = sorted(dict.fromkeys(self._mistakes), key=lambda mistake: mistake[0])
        lines = (f"{place}: {message}" if place.source else message for place, message in ordered)
        return InputError("\n".join(lines))

    def raise_if_any(self) -> None:
        if self._mistakes:
            raise self.error()

    def mapping(
        self, node: YamlNode | None, what: str, known: Iterable[str]
    ) -> dict[str, YamlNode]:
        """The node's entries that have known keys. An absent or empty node has none."""
        known = list(known)
        if node is None or node.value == "":
            return {}
        if not isinstance(node.value, dict):
            like = next(iter(known), "name")
            self.add(node.place, f"{what} must be 'key: value' pairs, with keys like '{like}'")
            return {}
        for key, child in node.value.items():
            if key not in known:
                self.add(child.place, f"unknown key '{key}' in {what}; {self._fix(key, known)}")
        return {key: child for key, child in node.value.items() if key in known}

    def parsed(self, node: YamlNode, name: str, parse: Callable[[str], T]) -> T | None:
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
            self.add(node.place, f"{name}: {error}")
            return None

    def optional(self, nodes: dict[str, YamlNode], key: str, parse: Callable[[str], T]) -> T | None:
        return self.parsed(nodes[key], key, parse) if key in nodes else None

    def setting(self, node: YamlNode, name: str, declaration: Setting) -> Value | None:
        if name in self.readers:
            return self.parsed(node, name, partial(self.readers[name], node.place))
        return self.parsed(node, name, lambda text: parse_setting(text, declaration))

    def settings(
        self, nodes: dict[str, YamlNode], declarations: Mapping[str, Setting]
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


def entries(node: YamlNode | None) -> dict[str, YamlNode]:
    """A mapping's, unchecked."""
    return node.value if node and isinstance(node.value, dict) else {}


def items(node: YamlNode) -> list[YamlNode]:
    """A list's items. A lone value stands for a list of one."""
    if isinstance(node.value, list):
        return node.value
    return [node] if node.value else []


def resolve_path(path: Path, place: SourceLocation) -> Path:
    """Beside the file that names it, or else from the working folder."""
    try:
        beside = Path(place.source).parent / path.expanduser()
        return beside if (place.line and beside.exists()) else path.expanduser()
    except (OSError, RuntimeError):  # too long a name, or nobody's home
        return path


def parse_document(
    text: str, path: Path, errors: ErrorCollector, kind: str, example: str
) -> YamlNode:
    """The tree of a file that should be a mapping."""
    root = parse_yaml(text, str(path), errors)
    if not isinstance(root.value, dict):
        errors.add(root.place, f"this is not {kind}; start it with a line like '{example}'")
        raise errors.error()
    return root


def parse_yaml(
    text: str, source: str, errors: ErrorCollector, *, numbered: bool = True
) -> YamlNode:
    """Notes tabs and repeated keys. Raises at broken syntax or a limit, as no tree can be had."""
    return _Parser(source, errors, numbered).parse(text)


class _Parser:
    def __init__(self, source: str, errors: ErrorCollector, numbered: bool) -> None:
        self._source, self._checker, self._numbered = source, errors, numbered
        self._anchors: dict[str, YamlNode] = {}
        self._aliases = 0
        self._events: Iterator[Any] = iter(())

    def parse(self, text: str) -> YamlNode:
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
            self._checker.add(extra.place, "a second document starts here; remove the '---'")
        return documents[0] if documents else YamlNode(self._place(0), "")

    def _without_tabs(self, text: str) -> Iterator[str]:
        """Spaces take their place, so that the other mistakes are found in the same pass."""
        for index, line in enumerate(text.split("\n")):
            if "\t" in re.split(r"(?:^|\s)#", line)[0].rstrip():
                self._checker.add(self._place(index), "a tab is not allowed here; use spaces")
            yield line.replace("\t", "  ")

    def _node(self, event: Any, depth: int) -> YamlNode:
        line = event.start_mark.line
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, line)
        if depth > MAX_DEPTH:
            raise self._fatal(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, events.ScalarEvent):
            is_null = event.style is None and event.value.lower() in ("~", "null")
            node = YamlNode(self._place(line), "" if is_null else event.value, 1, bool(event.style))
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
            node = YamlNode(
                self._place(line), children if is_list else self._entries(children), size
            )
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int) -> YamlNode:
        self._aliases += 1
        if self._aliases > MAX_ALIASES:
            raise self._fatal(line, f"more than the limit of {MAX_ALIASES} aliases")
        if name not in self._anchors:
            raise self._fatal(line, f"the alias *{name} has no complete anchor &{name} above it")
        return self._anchors[name]

    def _entries(self, children: list[YamlNode]) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                self._checker.add(key.place, "a key must be a word; remove the extra brackets")
            elif key.value == "<<" and all(isinstance(v.value, dict) for v in items(value)):
                for base in items(value):
                    assert isinstance(base.value, dict)
                    merged = base.value | merged
            elif (name := identifier(key.value)) in own:
                first = f" on line {own[name].place.line}" if self._numbered else ""
                self._checker.add(key.place, f"'{name}' is already set{first}; keep only one")
            else:
                own[name] = replace(value, place=key.place)
        return merged | own

    def _place(self, index: int) -> SourceLocation:
        return SourceLocation(self._source, index + 1 if self._numbered else 0)

    def _fatal(self, index: int, message: str) -> InputError:
        self._checker.add(self._place(index), message)
        return self._checker.error()


def parse_argument(name: str, value: object, declaration: Setting) -> Any:
    errors = ErrorCollector()
    parsed = errors.setting(YamlNode(SourceLocation(""), str(value)), name, declaration)
    errors.raise_if_any()
    return parsed
