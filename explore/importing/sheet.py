"""Finds the table in a CSV file, whatever its delimiter, and whatever stands around it."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from explore.errors import InputError
from explore.importing.columns import CsvColumn, HeadingMap
from explore.space.document import read_verbatim
from measure.results import COUNT_COLUMNS
from measure.text import unescape_cell

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 64 * 2**20, 200_000, 200
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 100
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\xa0\ufffe\uffff]+")
_END = "\x1a"  # among the unseen, so no text has it
_UNSEEN = re.compile("[\ufeff\u200b\u2060\x1a]")


class CsvRow(NamedTuple):
    number: int  # as a spreadsheet counts rows
    cells: list[str]


class CsvSheet(NamedTuple):
    path: Path
    delimiter: str
    header: CsvRow
    rows: list[CsvRow]  # each as long as the header
    skipped: list[CsvRow]  # notes and sums below the header

    def place(self, line: CsvRow) -> str:
        return f"{self.path}: row {line.number}"


def read_sheet(path: Path, headings: HeadingMap) -> CsvSheet:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this is a spreadsheet's own format; save it as CSV")
    text = _UNSEEN.sub("", read_verbatim(path, MAX_BYTES))
    if text.count("\n") > 2 * MAX_ROWS:
        raise InputError(f"{path}: the file has more than the limit of {MAX_ROWS:,} rows")
    delimiter, header = _find_header(path, text, headings)
    while not header.cells[-1]:
        header.cells.pop()
    sheet, width = CsvSheet(path, delimiter, header, [], []), len(header.cells)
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
            sheet.rows.append(CsvRow(line.number, line.cells[:width]))
    if len(sheet.rows) > MAX_ROWS:
        raise InputError(f"{path}: the file has more than the limit of {MAX_ROWS:,} rows")
    if not sheet.rows:
        raise InputError(f"{sheet.place(header)}: there is no run below this header")
    return sheet


def _is_remark(cells: list[str], filled: list[str]) -> bool:
    """A comment, or a lone sentence."""
    is_alone = filled == cells[:1] and (" " in cells[0] or cells[0].startswith(("#", "```")))
    return is_alone or cells[0].startswith("# ")


def _find_header(path: Path, text: str, headings: HeadingMap) -> tuple[str, CsvRow]:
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


def _lines(path: Path, text: str, delimiter: str) -> Iterator[CsvRow]:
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
        yield CsvRow(number, [unescape_cell(_CONTROLS.sub(" ", cell).strip()) for cell in cells])


# Tells a spreadsheet's rows of totals from runs: `mean` and `sum` may be a parameter's values.

_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SUMMARY = re.compile(r"(sum|mean|average):?", re.IGNORECASE)


def without_totals(sheet: CsvSheet, columns: Mapping[int, CsvColumn]) -> CsvSheet:
    """They stand last, under a label of their own. Unless that is "total", no parameter is set."""
    parameters = [place for place, column in columns.items() if place and not column.is_fact]
    counts = [
        place for place, column in columns.items() if column.name in (*COUNT_COLUMNS, "games")
    ]

    def is_total(above: list[CsvRow], last: CsvRow) -> bool:
        label, is_bare = last.cells[0], not any(last.cells[place] for place in parameters)
        if any(label == line.cells[0] for line in above):
            return False
        is_summary = bool(parameters and _SUMMARY.fullmatch(label))
        return bool(_TOTAL.fullmatch(label)) or (
            is_bare and (is_summary or _adds_up(above, last, counts))
        )

    rows, skipped = list(sheet.rows), list(sheet.skipped)
    while len(rows) > 2 and is_total(rows[:-1], rows[-1]):
        skipped.append(rows.pop())
    return sheet._replace(rows=rows, skipped=sorted(skipped))


def _adds_up(above: list[CsvRow], last: CsvRow, counts: list[int]) -> bool:
    def count(line: CsvRow, place: int) -> int:
        return int(re.sub(r"[^0-9]", "", line.cells[place])[:20] or 0)

    sums = [sum(count(line, place) for line in above) for place in counts]
    is_labelled = not last.cells[0][:1].isdigit()
    return is_labelled and any(sums) and sums == [count(last, place) for place in counts]
