"""Reads YAML as a tree of text with line numbers, and collects the mistakes that are found in it.

Scalars stay text until a declaration gives them a type. So `[1,000]` is not read as 1 and 0, and
`no` can be a flag in one place and Norway in another.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import Reader, ReaderError

from engines.tables import identifier
from explore.errors import InputError, suggestion

MAX_BYTES = 128 * 1024
MAX_ALIASES = 100
MAX_VALUES = 50_000  # with every alias expanded
MAX_DEPTH = 20
MAX_VALUE_LENGTH = 500
WORD_START = r"(?<![^\s\[{,=])"  # a `start` for `typeset_mistake`
AT_TOP_LEVEL = "at the top level, with no indentation"  # for `expected_sections`

T = TypeVar("T")

_CONTROL_CHARACTER = "this is not plain text; remove the control character"
# What word processors put in place of a quote, a dash or a space. YAML takes these for ordinary
# text, so where they stand for punctuation they are refused, and not misread.
_TYPESET_PUNCTUATION = "[\u201c\u201d\u201e\u2018\u2019]|[\u2013\u2212](?![\\d.])"
_TYPESET_SPACE = "[\u00a0\u2007\u2009\u202f\u3000\ufeff\u200b\u2060]"


class SourceLocation(NamedTuple):
    """Where a value was written: a file and its line, or a flag, whose line is 0."""

    source: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass(frozen=True)
class YamlNode:
    """A scalar's text (empty for null), a list or a mapping, and where it was written."""

    location: SourceLocation  # where it starts; a mapping's value has its key's location
    value: "str | list[YamlNode] | dict[str, YamlNode]"  # keys are identifiers
    size: int = 1  # the number of nodes in this tree, with aliases expanded
    is_quoted: bool = False  # a scalar in quotes, or a block of text

    @property
    def entries(self) -> dict[str, "YamlNode"]:
        """A mapping's entries. Any other node has none."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["YamlNode"]:
        """A list's items. A lone value stands for a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [self] if self.value else []

    def child(self, *keys: str) -> "YamlNode":
        """Returns the node under these keys, or an empty one where the nearest above it is."""
        node = self
        for key in keys:
            node = node.entries.get(key) or YamlNode(node.location, "")
        return node

    def text(self) -> str:
        """Returns a scalar's text. Raises ValueError if it is empty, too long or no scalar."""
        if not isinstance(self.value, str):
            raise ValueError("expected a single value; remove the brackets or nesting")
        if not self.value.strip():
            raise ValueError("the value is missing; give one or remove the key")
        if len(self.value) > MAX_VALUE_LENGTH:
            raise ValueError(f"longer than the limit of {MAX_VALUE_LENGTH} characters")
        return self.value


class ErrorCollector:
    """Collects the mistakes in an input, so that all of them are reported at once."""

    def __init__(self) -> None:
        self._mistakes: list[tuple[SourceLocation, str]] = []
        self.expected_sections: dict[str, str] = {}  # where a misplaced key belongs, in words

    def __len__(self) -> int:
        return len(self._mistakes)

    def add(self, location: SourceLocation, message: str) -> None:
        """Records a mistake at `location`. The `message` says what is wrong and the likely fix."""
        self._mistakes.append((location, message))

    def raise_if_any(self) -> None:
        """Raises InputError with a line for each mistake, in the order of the file."""
        if self._mistakes:
            raise self._error()

    def abort(self, location: SourceLocation, message: str) -> NoReturn:
        """Records a mistake after which nothing more can be read, and raises InputError."""
        self.add(location, message)
        raise self._error() from None

    def parse(self, node: YamlNode, name: str, parse: Callable[[str], T]) -> T | None:
        """Returns a scalar as `parse` reads it, or records a mistake in `name` and returns None."""
        try:
            return parse(node.text())
        except ValueError as error:
            self.add(node.location, f"{name}: {error}")
            return None

    def known_entries(self, node: YamlNode, label: str, keys: Iterable[str]) -> dict[str, YamlNode]:
        """Returns a mapping's entries that have one of `keys`, and records any other as a mistake.

        `label` is what messages call the mapping. An empty node has no entries.
        """
        known = list(keys)
        if node.value != "" and not isinstance(node.value, dict):
            like = next(iter(known), "name")
            self.add(node.location, f"{label} must be 'key: value' pairs, with keys like '{like}'")
        for key, child in node.entries.items():
            if key not in known:
                self.add(child.location, f"unknown key '{key}' in {label}; {self._fix(key, known)}")
        return {key: child for key, child in node.entries.items() if key in known}

    def _error(self) -> InputError:
        ordered = sorted(dict.fromkeys(self._mistakes), key=lambda mistake: mistake[0])
        lines = (f"{at}: {message}" if at.source else message for at, message in ordered)
        return InputError("\n".join(lines))

    def _fix(self, key: str, known: list[str]) -> str:
        if key in self.expected_sections:
            return f"it belongs {self.expected_sections[key]}"
        if ":" in key or "=" in key:
            return "write a colon and a space between a key and its value"
        if key[:1].isdigit():
            fix = "write numbers without one, and lists in [brackets]"
            return f"a comma separates entries, so {fix}"
        return suggestion(key, known)


def resolve_path(path: Path, location: SourceLocation) -> Path:
    """Returns `path` beside the file that names it if it is there, else from the working folder."""
    try:
        beside = Path(location.source).parent / path.expanduser()
        return beside if (location.line and beside.exists()) else path.expanduser()
    except (OSError, RuntimeError):  # too long a name, or an unknown user's home
        return path


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Returns the file at `path`. Raises InputError if it is unreadable or over `max_bytes`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: the file is larger than the limit of {max_bytes // 1024:,} KiB")
    return data


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Returns the text of the file at `path`, with line feeds, as ruamel.yaml decodes it.

    That is UTF-8, or UTF-16 with a byte order mark. Raises InputError for anything else, and as
    `read_bytes` does.
    """
    data, reader = read_bytes(path, max_bytes), Reader(None)
    try:
        reader.stream = data
    except ReaderError as error:
        encoding = str(reader.encoding)
        if error.encoding == "unicode":  # it was decoded, and the position counts characters
            before, cause = data.decode(encoding)[: error.position], _CONTROL_CHARACTER
        else:
            before, cause = data[: error.position].decode(encoding), "this is not a text file"
            cause += " in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8"
        if error.character == 0:
            cause += ", or if this is UTF-32, or UTF-16 with no byte order mark, save it as UTF-8"
        line = len(re.split("\r\n?|\n", before))
        raise InputError(f"{path}:{line}: {cause}") from None
    return re.sub("\r\n?", "\n", reader.buffer.removeprefix("\ufeff").removesuffix("\0"))


def typeset_mistake(text: str, start: str = "^") -> str | None:
    """Returns a message if `text` has a typeset space, or a typeset quote or dash after `start`.

    `start` is a regular expression. By default, only the first character is taken for punctuation,
    so an apostrophe inside a name is no mistake.
    """
    if not (match := re.search(f"{start}(?:{_TYPESET_PUNCTUATION})|{_TYPESET_SPACE}", text)):
        return None
    name = unicodedata.name(match[0]).lower()
    plain = "dash" if match[0] in "\u2013\u2212" else "space"
    if "quot" in name:
        plain = "quote"
    return (
        f"the {name} (U+{ord(match[0]):04X}) is not a plain {plain}; type a plain one, or if it "
        "is part of a value, put that value in straight quotes"
    )


def parse_document(
    text: str, path: Path, errors: ErrorCollector, kind: str, example: str
) -> YamlNode:
    """Parses a file that must be a mapping: `kind` of file, with a line like `example`."""
    root = parse_yaml(text, str(path), errors)
    if not isinstance(root.value, dict):
        errors.abort(root.location, f"this is not {kind}; start it with a line like '{example}'")
    return root


def parse_yaml(text: str, source: str, errors: ErrorCollector, *, is_file: bool = True) -> YamlNode:
    """Returns the tree of one YAML document, which came from the file or the flag `source`.

    Only a file has lines, and is checked for typeset punctuation. `errors` gets the tabs, repeated
    keys and further documents. Raises InputError if the syntax is broken or a limit is passed.
    """
    return _TreeBuilder(source, errors, is_file).build(text)


class _TreeBuilder(Composer):
    """Makes ruamel.yaml compose our nodes, and turns its exceptions into messages.

    The limits are checked as each node is read. An alias shares its anchor's node, so it is never
    expanded.
    """

    def __init__(self, source: str, errors: ErrorCollector, is_file: bool) -> None:
        super().__init__(YAML(typ="safe", pure=True))
        self.warn_double_anchors = False
        self._source, self._errors, self._is_file = source, errors, is_file
        self._num_aliases = 0
        self._is_typeset = False

    def build(self, text: str) -> YamlNode:
        lines = text.split("\n")
        for index, line in enumerate(lines):
            if "\t" in _without_comment(line).rstrip():
                self._errors.add(self._at(index), "a tab is not allowed here; use spaces")
        text = text.replace("\t", "  ")  # so that the other mistakes are found in the same pass
        documents: list[YamlNode] = []
        try:
            self.loader.get_constructor_parser(text)  # points the parser at the text
            while self.check_node():
                documents.append(self.get_node())
        except MarkedYAMLError as error:
            self._abort_at_syntax_error(error, lines)
        except ReaderError as error:
            self._errors.abort(self._at(text.count("\n", 0, error.position)), _CONTROL_CHARACTER)
        except AssertionError:  # how ruamel.yaml refuses a version
            self._errors.abort(self._at(0), "unknown YAML version; remove the %YAML line")
        if self._is_typeset:  # the tree is not what was meant, so further messages would mislead
            self._errors.raise_if_any()
        documents = [document for document in documents if document.value != ""]
        for extra in documents[1:]:
            self._errors.add(extra.location, "a second document starts here; remove the '---'")
        return documents[0] if documents else YamlNode(self._at(0), "")

    def compose_node(self, parent: Any, index: Any) -> YamlNode:
        event = self.parser.peek_event()
        location = self._at(event.start_mark.line)
        if isinstance(event, events.AliasEvent):
            return self._alias(self.parser.get_event().anchor, location)
        if self.depth > MAX_DEPTH:
            self._errors.abort(location, f"nested deeper than the limit of {MAX_DEPTH} levels")
        composed = super().compose_node(parent, index)  # whose children are ours already
        if isinstance(composed, nodes.ScalarNode):
            is_quoted = bool(composed.style)
            if not is_quoted:
                self._check_typeset(composed.value, event.start_mark.line)
            is_null = not is_quoted and composed.value.lower() in ("~", "null")
            node = YamlNode(
                location, "" if is_null else self._text(composed.value, location), 1, is_quoted
            )
        elif isinstance(composed, nodes.SequenceNode):
            node = YamlNode(location, composed.value, 1 + sum(item.size for item in composed.value))
        else:
            size = 1 + sum(key.size + value.size for key, value in composed.value)
            node = YamlNode(location, self._entries(composed.value), size)
        if node.size > MAX_VALUES:
            message = f"more than the limit of {MAX_VALUES:,} values, aliases included"
            self._errors.abort(location, message)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _text(self, scalar: str, location: SourceLocation) -> str:
        """Returns `scalar` with its surrogate pairs joined, as JSON writes an emoji."""
        try:
            return scalar.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            self._errors.abort(location, f"{scalar!a} has half of a character; remove that escape")

    def _alias(self, name: str, location: SourceLocation) -> YamlNode:
        self._num_aliases += 1
        if self._num_aliases > MAX_ALIASES:
            self._errors.abort(location, f"more than the limit of {MAX_ALIASES} aliases")
        if not isinstance(node := self.anchors.get(name), YamlNode):
            message = f"the alias *{name} has no complete anchor &{name} above it"
            self._errors.abort(location, message)
        return node

    def _abort_at_syntax_error(self, error: MarkedYAMLError, lines: list[str]) -> NoReturn:
        marked = [mark.line for mark in (error.context_mark, error.problem_mark) if mark] or [0]
        first, last = marked[0], marked[-1]
        for index, line in enumerate(lines[: last + 1]):  # the cause may be well above the error
            self._check_typeset(_without_comment(without_quoted(line)), index, WORD_START)
        opened = f" (in what starts on line {first + 1})" if first != last else ""
        fix = "check the indentation, brackets, quotes and the space after each colon"
        self._errors.abort(self._at(last), f"not valid YAML: {error.problem}{opened}; {fix}")

    def _check_typeset(self, text: str, index: int, start: str = "^") -> None:
        if self._is_file and (mistake := typeset_mistake(text, start)):
            self._errors.add(self._at(index), mistake)
            self._is_typeset = True

    def _entries(self, pairs: list[tuple[YamlNode, YamlNode]]) -> dict[str, YamlNode]:
        """Returns a mapping's entries. Its own keys win over those of `<<`."""
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        for key, value in pairs:
            if not isinstance(key.value, str):
                self._errors.add(key.location, "a key must be a word; remove the extra brackets")
            elif key.value == "<<" and all(isinstance(base.value, dict) for base in value.items):
                for base in value.items:
                    merged = base.entries | merged
            elif (name := identifier(key.value)) in own:
                first = f" on line {own[name].location.line}" if self._is_file else ""
                self._errors.add(key.location, f"'{name}' is already set{first}; keep only one")
            else:
                own[name] = replace(value, location=key.location)
        return merged | own

    def _at(self, index: int) -> SourceLocation:
        return SourceLocation(self._source, index + 1 if self._is_file else 0)


def without_quoted(line: str) -> str:
    """Returns `line` with nothing between its pairs of straight quotes."""
    return re.sub(r"""(['"]).*?\1""", r"\1\1", line)


def _without_comment(line: str) -> str:
    return re.split(r"(?:^|[ \t])#", line)[0]
