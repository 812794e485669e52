"""Values that stand for a file: a table of records, such as a roster, or a user's code."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from engines.settings import Setting, Values

NAME_COLUMN = "name"  # the column that every table has, and in which no two rows are alike


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The format of a file of records: a YAML list of mappings under one key."""

    key: str  # the top-level key that holds the list
    columns: Mapping[str, "Setting"]  # by name
    required: tuple[str, ...]  # the columns that every row must give
    row_errors: Callable[["Values"], Iterator[str]]  # checks a row whose values are each valid
    min_rows: int
    max_rows: int
    shipped: Path  # the file that the setting's default stands for


class RecordTable(str):
    """A table of records whose string value is a label, such as `standard#1f0c93ab`.

    The label ends with a hash of the rows, so the table is stored, compared and shown like any
    other value. The rows are pickled with it, and a worker needs no file.
    """

    content: str  # the rows as JSON

    def __new__(cls, label: str, content: str) -> Self:
        table = super().__new__(cls, label)
        table.content = content
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.content)

    @classmethod
    def of(cls, name: str, rows: Sequence["Values"]) -> Self:
        """Returns a table of `rows`, labelled with `name` and their hash."""
        content = json.dumps(rows, sort_keys=True, separators=(",", ":"))
        return cls(f"{name}#{hashlib.sha256(content.encode()).hexdigest()[:8]}", content)

    @cached_property
    def rows(self) -> list["Values"]:
        rows: list[Values] = json.loads(self.content)
        return rows


class Manifest(RecordTable):
    """What is known of a user's game or network without running it, as a JSON object.

    Files of one label may differ, so each study stores its own. The file's `text` is pickled with
    the manifest, so that workers get it. A study stores only the content, and so no code.
    """

    text: str | None

    def __new__(cls, label: str, content: str, text: str | None = None) -> Self:
        manifest = super().__new__(cls, label, content)
        manifest.text = text
        return manifest

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.content, self.text)


def identifier(text: str) -> str:
    """Returns a typed name's canonical spelling: `Binary Planes` becomes `binary_planes`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().lower())
