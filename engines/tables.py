"""A setting whose value is a file of records, such as a game's characters."""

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
    """What such a file holds: a list of mappings under one key."""

    key: str
    columns: Mapping[str, "Setting"]
    required: tuple[str, ...]
    row_errors: Callable[["Values"], Iterator[str]]  # of a row whose values are each good
    min_rows: int
    max_rows: int
    shipped: Path  # the file that the setting's default stands for


class RecordTable(str):
    """As text it is a label, `standard#1f0c93ab`, which changes whenever the rows do.

    So it is stored, compared and shown like any other value. The rows travel with it, and a worker
    needs no file.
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
        content = json.dumps(rows, sort_keys=True, separators=(",", ":"))
        return cls(f"{name}#{hashlib.sha256(content.encode()).hexdigest()[:8]}", content)

    @cached_property
    def rows(self) -> list["Values"]:
        rows: list[Values] = json.loads(self.content)
        return rows


# The one spelling of a word that people type.


def identifier(text: str) -> str:
    """`Binary Planes` and `binary-planes` are both `binary_planes`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().lower())
