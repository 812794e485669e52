"""Finds the table in a CSV file or a workbook, whatever stands around it."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from explore.errors import InputError
from explore.importing.formats import OURS, format_of
from explore.space.document import read_bytes
from measure.text import unescape_cell

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 64 * 2**20, 200_000, 1000
MAX_HEADER_ROW = 100

HeaderTest: TypeAlias = Callable[[Sequence[str]], bool]

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DELIMITERS = ",;\t|"
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\xa0\ufffe\uffff]+")
_END_MARK = "\x1a"  # no text has it, since it is among the invisible characters that are removed
_INVISIBLE = re.compile(f"[\ufeff\u200b\u2060{_END_MARK}]")


class SheetRow(NamedTuple):
    """A row of the file."""

    number: int  # from 1, as a spreadsheet counts rows
    cells: list[str]


class Sheet(NamedTuple):
    """The table in a file, as text."""

    path: Path
    header: SheetRow
    rows: list[SheetRow]  # each as long as the header
    skipped: list[SheetRow]  # notes below the header
    delimiter: str = ","
    encoding: str | None = None  # of a text file
    is_verbatim: bool = False  # it is just as we wrote it, so every character of a cell is meant
    text_columns: frozenset[int] = frozenset()  # the positions of those that the file types as text
    directions: Mapping[str, str] = MappingProxyType({})  # of its objectives, by heading


def row_location(path: Path, number: int) -> str:
    """Returns the start of a message about row `number` of the file `path`."""
    return f"{path}: row {number}"


def too_many_rows(path: Path) -> InputError:
    """Returns the error for a file with more than MAX_ROWS."""
    return InputError(f"{path}: the file has more than the limit of {MAX_ROWS:,} rows")


def read_csv(path: Path, is_header: HeaderTest, encoding: str | None) -> Sheet:
    """Reads the table in the CSV file `path`, whose `encoding` is detected if it is None."""
    text, encoding = _read_text(path, encoding)
    first_line = text.partition("\n")[0].split(",")
    if format_of(first_line) is OURS and first_line == list(map(clean_cell, first_line)):
        rows = _parse_rows(path, text.replace(_END_MARK, ""), ",", is_verbatim=True)
        header = next(rows)
        return find_body(path, header, rows)._replace(encoding=encoding, is_verbatim=True)
    text = _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    candidates = []
    for delimiter in _DELIMITERS:
        with contextlib.suppress(InputError):  # with the wrong delimiter, quotes seem wrong too
            for row in itertools.islice(_parse_rows(path, text, delimiter), MAX_HEADER_ROW):
                if is_header(row.cells):
                    candidates.append((delimiter, row))
    if not candidates:
        raise no_header(path)
    delimiter, header = max(candidates, key=lambda pair: width(pair[1]))
    sheet = find_body(path, header, _parse_rows(path, text, delimiter), delimiter)
    return sheet._replace(encoding=encoding)


def no_header(path: Path) -> InputError:
    """Returns the error for a file in which no row is a header."""
    return InputError(
        f"{path}: no row names a result or a cost. The header needs wins, draws and losses, a "
        "metric such as loss, or seconds; say what other names mean like this: --column Mine=wins, "
        "or --metric Mine"
    )


def width(row: SheetRow) -> int:
    """Returns how many cells of `row` are not empty. Of several headers, the widest is taken."""
    return sum(map(bool, row.cells))


def clean_cell(cell: str) -> str:
    """Returns `cell` on one line, without padding."""
    return unescape_cell((cell if cell.isprintable() else _CONTROLS.sub(" ", cell)).strip())


def find_body(
    path: Path, header: SheetRow, rows: Iterable[SheetRow], delimiter: str = ","
) -> Sheet:
    """Returns the sheet of those `rows` that are data below `header`, and the notes among them."""
    while not header.cells[-1]:
        header.cells.pop()
    location, size = row_location(path, header.number), len(header.cells)
    if size > MAX_COLUMNS:
        raise InputError(f"{location}: more than the limit of {MAX_COLUMNS:,} columns")
    body, notes = list[SheetRow](), []
    for number, cells in rows:
        is_blank = not "".join(cells).strip("-–— ")  # or a rule, or a row of no units
        if number <= header.number or is_blank or cells[:size] == header.cells:
            continue
        if _is_note(cells):
            notes.append(SheetRow(number, cells))
        elif len(cells) < size or any(cells[size:]):
            raise InputError(
                f"{row_location(path, number)}: it has {len(cells)} cells, and the header "
                f"{size}; give each column a cell, and put quotes around any that holds "
                f"{delimiter!r}"
            )
        elif len(body) < MAX_ROWS:
            body.append(SheetRow(number, cells[:size]))
        else:
            raise too_many_rows(path)
    if not body:
        raise InputError(f"{location}: there is no run below this header")
    return Sheet(path, header, body, notes, delimiter)


def _read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """Returns the file's text, and the name of the encoding that was used."""
    import chardet  # slow to import

    data = read_bytes(path, MAX_BYTES)
    if encoding is None:
        detected = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)
        if (encoding := detected["encoding"]) is None:
            raise InputError(
                f"{path}: this is not a text file; save it as UTF-8, or use --encoding"
            )
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="").read()
    except LookupError:
        raise InputError(
            f"--encoding: '{encoding}' is unknown; use a name such as utf-8, cp1252 or shift_jis"
        ) from None
    except UnicodeError:
        raise InputError(
            f"{path}: this is not a text file in {encoding}; save it as UTF-8, or name its "
            "encoding with --encoding"
        ) from None
    if text.count("\n") > 2 * MAX_ROWS:  # refused before the slow part, but empty rows are allowed
        raise too_many_rows(path)
    return text, codecs.lookup(encoding).name


def _parse_rows(
    path: Path, text: str, delimiter: str, *, is_verbatim: bool = False
) -> Iterator[SheetRow]:
    """Yields every row. A marker is added as the last, which an unclosed quote would swallow."""
    lines = io.StringIO(f"{text}\n{_END_MARK}", newline="")
    clean = unescape_cell if is_verbatim else clean_cell
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=not is_verbatim)
    for number in itertools.count(1):
        try:
            cells = next(reader)
        except csv.Error:  # the cell is longer than the reader allows
            cells = [f"\n{_END_MARK}"]
        if cells == [_END_MARK]:
            return
        if cells and cells[-1].endswith(_END_MARK):
            location = row_location(path, number)
            raise InputError(f"{location}: a quote opens here, and is never closed")
        yield SheetRow(number, list(map(clean, cells)))


def _is_note(cells: list[str]) -> bool:
    """Returns whether a row is a comment, a lone sentence, or a Markdown fence."""
    first, is_alone = cells[0], not any(cells[1:])
    return first.startswith("# ") or (is_alone and (" " in first or first.startswith(("#", "```"))))
