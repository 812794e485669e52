"""Formats values and lists for messages, and writes CSV that is safe to open in a spreadsheet.

`--help` and `plan` import this module, so it imports nothing slow.
"""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

MAX_LISTED = 8  # a message abridges a longer list
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def format_value(value: object) -> str:
    """Returns `value` as a space file would spell it, and None as "not set"."""
    if value is None:
        return "not set"
    return str(value).lower() if isinstance(value, bool) else escape_controls(str(value))


def escape_controls(text: str, keep: str = "") -> str:
    """Spells out what a terminal would obey or XML would refuse in `text`, except for `keep`."""
    return _CONTROLS.sub(lambda each: each[0] if each[0] in keep else ascii(each[0])[1:-1], text)


def format_list(values: Sequence[object]) -> str:
    """Returns `values` separated by commas, or the ends and the length of a long list."""
    if len(values) <= MAX_LISTED:
        return ", ".join(map(format_value, values))
    first = ", ".join(map(format_value, values[:3]))
    return f"{first}, ..., {format_value(values[-1])} ({len(values):,} in all)"


def format_params(values: Mapping[str, object]) -> str:
    """Returns `values` in the form "depth=4 symmetry=true"."""
    return " ".join(f"{name}={format_value(value)}" for name, value in values.items())


def pluralize(number: int, noun: str, plural: str | None = None) -> str:
    """Returns `number` and `noun`, as in "1 trial" or "2 trials". `plural` is an irregular form."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def join_words(parts: Sequence[str], conjunction: str = "and") -> str:
    """Returns `parts` in the form "a, b and c", with `conjunction` before the last."""
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Writes `header` and `rows` to `file` as CSV, with None as an empty cell.

    Text that a spreadsheet would run as a formula is escaped with a leading apostrophe.
    """
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_format_cell, header))
    writer.writerows(map(_format_cell, row) for row in rows)


def unescape_cell(cell: str) -> str:
    """Returns `cell` without the apostrophe that `write_csv` puts before a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _format_cell(value: object) -> str:
    if type(value) in (int, float):  # first, since most cells are numbers
        return repr(value)
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, list):
        return " ".join(map(format_value, value))
    return "" if value is None else format_value(value)
