"""How values and lists are written for people. It imports nothing slow."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

MAX_LISTED = 8


def format_value(value: object) -> str:
    """A value as a space file would have it."""
    if value is None:
        return "not set"
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_list(values: Sequence[object]) -> str:
    if len(values) <= MAX_LISTED:
        return ", ".join(map(format_value, values))
    return f"{', '.join(map(format_value, values[:3]))}, ..., {format_value(values[-1])} ({len(values):,} in all)"


def format_params(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in values.items())


def pluralize(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def join_words(parts: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


# CSV that a spreadsheet cannot mistake for formulas. It imports nothing slow.

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """None is unknown, and is left empty."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def unescape_cell(cell: str) -> str:
    """The text that a written cell stands for."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _cell(value: object) -> str:
    if type(value) in (int, float):  # most are
        return repr(value)
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, list):
        return " ".join(map(format_value, value))
    return "" if value is None else format_value(value)
