"""Finds the table in a CSV file, whatever its delimiter, and whatever stands around it."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from explore.errors import InputError
from explore.importing.columns import Headings
from explore.text import read_verbatim
from reports.spreadsheet import unescaped

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 64 * 2**20, 200_000, 200
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 100
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\xa0\ufffe\uffff]+")
_END = "\x1a"  # among the unseen, so no text has it
_UNSEEN = re.compile("[\ufeff\u200b\u2060\x1a]")


class Line(NamedTuple):
    number: int  # as a spreadsheet counts rows
    cells: list[str]


class Sheet(NamedTuple):
    path: Path
    delimiter: str
    header: Line
    rows: list[Line]  # each as long as the header
    skipped: list[Line]  # notes and sums below the header

    def place(self, line: Line) -> str:
        return f"{self.path}: row {line.number}"


def read_sheet(path: Path, headings: Headings) -> Sheet:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this is a spreadsheet's own format; save it as CSV")
    text = _UNSEEN.sub("", read_verbatim(path, MAX_BYTES))
    if text.count("\n") > 2 * MAX_ROWS:
        raise InputError(f"{path}: the file has more than the limit of {MAX_ROWS:,} rows")
    delimiter, header = _find_header(path, text, headings)
    while not header.cells[-1]:
        header.cells.pop()
    sheet, width = Sheet(path, delimiter, header, [], []), len(header.cells)
    if width > MAX_COLUMNS:
        raise InputError(f"{sheet.place(header)}: more than the limit of {MAX_COLUMNS} columns")
    for line in _lines(path, text, delimiter):
        filled = [cell for cell in line.cells if cell]
        if line.number <= header.number or not filled or line.cells[:width] == header.cells:
            continue
        if _is_remark(line.cells, filled):
            sheet.skipped.append(line)
        elif len(line.cells) < width or any(line.cells[width:]):
            raise InputError(
                f"{sheet.place(line)}: it has {len(line.cells)} cells, and the header {width}; "
                f"give each column a cell, and put quotes around any that holds {delimiter!r}"
            )
        else:
            sheet.rows.append(Line(line.number, line.cells[:width]))
    if len(sheet.rows) > MAX_ROWS:
        raise InputError(f"{path}: the file has more than the limit of {MAX_ROWS:,} rows")
    if not sheet.rows:
        raise InputError(f"{sheet.place(header)}: there is no run below this header")
    return sheet


def _is_remark(cells: list[str], filled: list[str]) -> bool:
    """A comment, or a lone sentence."""
    is_alone = filled == cells[:1] and (" " in cells[0] or cells[0].startswith(("#", "```")))
    return is_alone or cells[0].startswith("# ")


def _find_header(path: Path, text: str, headings: Headings) -> tuple[str, Line]:
    """The widest of the rows near the top that name a result."""
    found = []
    for delimiter in _DELIMITERS:
        with contextlib.suppress(InputError):  # with the wrong delimiter, quotes seem wrong too
            for line in itertools.islice(_lines(path, text, delimiter), _ROWS_ABOVE_HEADER):
                if headings.is_header(line.cells):
                    found.append((delimiter, line))
    if not found:
        raise InputError(
            f"{path}: no row names a result. The header needs wins, draws and losses, or win_rate "
            "and games; map other names like this: --column Won=wins"
        )
    return max(found, key=lambda each: sum(map(bool, each[1].cells)))


def _lines(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    """A line is added at the end, which an open quote would swallow."""
    rows = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    for number in itertools.count(1):
        try:
            cells = next(rows)
        except csv.Error:  # the cell is longer than the reader allows
            cells = [f"\n{_END}"]
        if cells == [_END]:
            return
        if cells and cells[-1].endswith(_END):
            raise InputError(f"{path}: row {number}: a quote opens here, and is never closed")
        yield Line(number, [unescaped(_CONTROLS.sub(" ", cell).strip()) for cell in cells])
