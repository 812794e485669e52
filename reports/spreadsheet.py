"""CSV that a spreadsheet cannot mistake for formulas. It imports nothing slow."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from reports.words import show

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """None is unknown, and is left empty."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def unescaped(cell: str) -> str:
    """The text that a written cell stands for."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _cell(value: object) -> str:
    if type(value) in (int, float):  # most are
        return repr(value)
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, list):
        return " ".join(map(show, value))
    return "" if value is None else show(value)
