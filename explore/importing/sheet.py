"""Finds the table in a CSV file, whatever stands around it, and works out what its columns mean."""

import codecs
import contextlib
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from engines.result_names import count_name
from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.space.document import read_bytes
from explore.store.schema import IMPORTED_FACTS
from explore.units import JOULES_PER_UNIT, parse_flag, reject_milli_prefix
from measure.results import COUNT_COLUMNS, RATE_COLUMNS
from measure.text import unescape_cell
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_HOUR

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 64 * 2**20, 200_000, 200
ENERGY = "energy_mwh"
# These are facts in our exports and in any table of checkpoints, and parameters elsewhere.
AMBIGUOUS_COLUMNS = ("iterations", "train_steps", "objective", "weights")

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DELIMITERS = ",;\t|"
_MAX_HEADER_ROW = 100
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\xa0\ufffe\uffff]+")
_END_MARK = "\x1a"  # no text has it, since it is among the invisible characters that are removed
_INVISIBLE = re.compile(f"[\ufeff\u200b\u2060{_END_MARK}]")
_TOTAL_LABEL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(r"(sum|mean|average):?", re.IGNORECASE)

_DERIVED_COLUMNS = ("win_rate_low", "win_rate_high", "starved", "symptoms")  # which are skipped
# The fact that each heading gives in another unit, and its `CsvColumn.divisor`.
_OTHER_UNITS: dict[str, tuple[str, float | None]] = {
    **dict.fromkeys(["seconds", "wall_seconds", "node_seconds"], ("node_hours", SECONDS_PER_HOUR)),
    "node_years": ("node_hours", 1 / HOURS_PER_YEAR),
    "energy": (ENERGY, None),
    **{f"energy_{unit}": (ENERGY, JOULES_PER_MWH / j) for unit, j in JOULES_PER_UNIT.items()},
    "joules": (ENERGY, JOULES_PER_MWH),
    **{f"{rate}_percent": (rate, 100) for rate in RATE_COLUMNS},
}
_NAME_BY_LETTERS = {
    name.replace("_", ""): name for name in (*IMPORTED_FACTS, *_OTHER_UNITS, *_DERIVED_COLUMNS)
}


class CsvRow(NamedTuple):
    """A row of the file."""

    number: int  # from 1, as a spreadsheet counts rows
    cells: list[str]


class CsvColumn(NamedTuple):
    """A column of the file, which holds either a fact (a result, cost or label) or a parameter."""

    heading: str  # as written
    name: str  # a key of IMPORTED_FACTS, or a parameter's name
    divisor: float | None  # converts its numbers to our unit; None if each cell must name a unit
    is_fact: bool


class CsvSheet(NamedTuple):
    """The table in a file."""

    path: Path
    encoding: str
    delimiter: str
    header: CsvRow
    columns: dict[int, CsvColumn]  # by position, without those that are skipped
    rows: list[CsvRow]  # each as long as the header
    skipped: list[CsvRow]  # notes and totals below the header


def read_sheet(path: Path, renames: Mapping[str, str], encoding: str | None) -> CsvSheet:
    """Reads the table in the CSV file `path`, whose `encoding` is detected if it is None.

    `renames` is `--column`: from a heading to our name for it, or to "" to skip its column.
    """
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this is a spreadsheet's own format; save it as CSV")
    text, encoding = _read_text(path, encoding)
    too_long = InputError(f"{path}: the file has more than the limit of {MAX_ROWS:,} rows")
    if text.count("\n") > 2 * MAX_ROWS:  # refused before the slow part, but empty rows are allowed
        raise too_long
    headings = _HeadingMap(renames)
    delimiter, header = _find_header(path, text, headings)
    header_location = row_location(path, header.number)
    if len(header.cells) > MAX_COLUMNS:
        raise InputError(f"{header_location}: more than the limit of {MAX_COLUMNS} columns")
    rows, skipped = _read_body(path, text, delimiter, header)
    if len(rows) > MAX_ROWS:
        raise too_long
    if not rows:
        raise InputError(f"{header_location}: there is no run below this header")
    columns = headings.columns(header.cells, header_location)
    while len(rows) > 2 and _is_total(rows[-1], rows[:-1], columns):
        skipped.append(rows.pop())
    _check_unnamed_columns(path, header, rows)
    return CsvSheet(path, encoding, delimiter, header, columns, rows, sorted(skipped))


def row_location(path: Path, number: int) -> str:
    """Returns the start of a message about row `number` of the file `path`."""
    return f"{path}: row {number}"


def _read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """Returns the file's text with line feeds, and the name of the encoding that was used."""
    import chardet  # slow to import

    data = read_bytes(path, MAX_BYTES)
    if encoding is None:
        detected = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)
        if (encoding := detected["encoding"]) is None:
            raise InputError(
                f"{path}: this is not a text file; save it as UTF-8, or use --encoding"
            )
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except LookupError:
        raise InputError(
            f"--encoding: '{encoding}' is unknown; use a name such as utf-8, cp1252 or shift_jis"
        ) from None
    except UnicodeError:
        raise InputError(
            f"{path}: this is not a text file in {encoding}; save it as UTF-8, or name its "
            "encoding with --encoding"
        ) from None
    return _INVISIBLE.sub("", text), codecs.lookup(encoding).name


def _parse_rows(path: Path, text: str, delimiter: str) -> Iterator[CsvRow]:
    """Yields every row. A marker is added as the last, which an unclosed quote would swallow."""
    lines = io.StringIO(f"{text}\n{_END_MARK}")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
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
        yield CsvRow(number, [unescape_cell(_CONTROLS.sub(" ", cell).strip()) for cell in cells])


def _find_header(path: Path, text: str, headings: "_HeadingMap") -> tuple[str, CsvRow]:
    """Returns the delimiter and the header: the widest row near the top that names a result."""
    candidates = []
    for delimiter in _DELIMITERS:
        with contextlib.suppress(InputError):  # with the wrong delimiter, quotes seem wrong too
            for row in itertools.islice(_parse_rows(path, text, delimiter), _MAX_HEADER_ROW):
                if headings.is_header(row.cells):
                    candidates.append((delimiter, row))
    if not candidates:
        raise InputError(
            f"{path}: no row names a result. The header needs wins, draws and losses, or win_rate "
            "and games; map other names like this: --column Mine=wins"
        )
    delimiter, header = max(candidates, key=lambda pair: sum(map(bool, pair[1].cells)))
    while not header.cells[-1]:
        header.cells.pop()
    return delimiter, header


def _read_body(
    path: Path, text: str, delimiter: str, header: CsvRow
) -> tuple[list[CsvRow], list[CsvRow]]:
    """Returns the rows of data below the header, and the notes among them."""
    rows, notes, width = [], [], len(header.cells)
    for row in _parse_rows(path, text, delimiter):
        is_blank = not "".join(row.cells).strip("-–—")  # or a rule, or a row of no units
        if row.number <= header.number or is_blank or row.cells[:width] == header.cells:
            continue
        if _is_note(row.cells):
            notes.append(row)
        elif len(row.cells) < width or any(row.cells[width:]):
            raise InputError(
                f"{row_location(path, row.number)}: it has {len(row.cells)} cells, and the header "
                f"{width}; give each column a cell, and put quotes around any that holds "
                f"{delimiter!r}"
            )
        else:
            rows.append(CsvRow(row.number, row.cells[:width]))
    return rows, notes


def _is_note(cells: list[str]) -> bool:
    """Returns whether a row is a comment, a lone sentence, or a Markdown fence."""
    first, is_alone = cells[0], not any(cells[1:])
    return first.startswith("# ") or (is_alone and (" " in first or first.startswith(("#", "```"))))


def _is_total(last: CsvRow, above: list[CsvRow], columns: Mapping[int, CsvColumn]) -> bool:
    """Returns whether the `last` row sums up those `above`, rather than being a run.

    Such a row has a label of its own in its first cell. But `mean` and `sum` may be a parameter's
    values, so unless the label is "total", the row must also set no other parameter.
    """
    label = last.cells[0]
    if any(label == row.cells[0] for row in above):
        return False
    if _TOTAL_LABEL.fullmatch(label):
        return True
    parameters = [i for i, column in columns.items() if i > 0 and not column.is_fact]
    if any(last.cells[i] for i in parameters):
        return False
    if parameters and _SUMMARY_LABEL.fullmatch(label):
        return True

    def count(cell: str) -> int:
        return int(re.sub(r"[^0-9]", "", cell)[:20] or 0)

    counts = [i for i, column in columns.items() if column.name in (*COUNT_COLUMNS, "games")]
    sums = [sum(count(row.cells[i]) for row in above) for i in counts]
    return not label[:1].isdigit() and any(sums) and sums == [count(last.cells[i]) for i in counts]


def _check_unnamed_columns(path: Path, header: CsvRow, rows: list[CsvRow]) -> None:
    """Raises for a value with no heading, except in a data frame's index in the first column."""
    for position in (i for i, heading in enumerate(header.cells) if not heading):
        for row in rows:
            cell = row.cells[position]
            if cell and not (position == 0 and cell.isdecimal()):
                location = row_location(path, row.number)
                raise InputError(f"{location}: column {position + 1} has a value, but no heading")


class _HeadingMap:
    """Maps a file's headings to our names, after the renames that `--column` gives."""

    def __init__(self, renames: Mapping[str, str]) -> None:
        self._renames = {_name(old.strip()): _name(new.strip()) for old, new in renames.items()}
        self._as_typed = {_name(old.strip()): old for old in renames}

    def is_header(self, cells: Sequence[str]) -> bool:
        """Returns whether `cells` hold several headings, one of which names a result."""
        facts = (_fact_and_divisor(name)[0] for name in self._names(cells))
        return sum(map(bool, cells)) > 1 and any(fact in ("wins", *RATE_COLUMNS) for fact in facts)

    def columns(self, headings: Sequence[str], location: str) -> dict[int, CsvColumn]:
        """Returns the columns to read, by position. Errors start with the header's `location`."""
        self._check_renames(headings)
        names = self._names(headings)
        if {"opponent", "side", "purpose"} <= set(names):
            raise InputError(
                f"{location}: this is a table of matches; import trials or checkpoints"
            )
        # An ambiguous column is a fact from this position on, and a parameter before it.
        facts_start = 0 if "checkpoint" in names else len(names)
        if "win_rate_low" in names:  # our export, which has its parameters first
            facts_start = names.index("win_rate_low")
        chosen: dict[str, tuple[int, CsvColumn]] = {}
        for position, (heading, name) in enumerate(zip(headings, names, strict=True)):
            if not name or name in _DERIVED_COLUMNS:
                continue
            if (earlier := names.index(name)) < position:
                raise InputError(
                    f"{location}: columns {earlier + 1} and {position + 1} are both '{name}'; "
                    "rename or remove one"
                )
            if name == _name(heading) and name.startswith("energy_"):
                parse_flag(location, heading, reject_milli_prefix)
            our_name, divisor = _fact_and_divisor(name)
            if name in RATE_COLUMNS and "%" in heading:  # a percentage that was renamed
                divisor = 100
            is_parameter = our_name in AMBIGUOUS_COLUMNS and position < facts_start
            is_fact = our_name in IMPORTED_FACTS and not is_parameter
            if our_name not in chosen or our_name == name:  # of two units, ours is taken
                chosen[our_name] = position, CsvColumn(heading, our_name, divisor, is_fact)
        return dict(sorted(chosen.values()))

    def _names(self, headings: Sequence[str]) -> list[str]:
        """Returns our name for each heading. A rename may be written the wrong way round."""
        names = list(map(_name, headings))
        backwards = {new: old for old, new in self._renames.items() if new and old not in names}
        ours = [self._renames.get(name, backwards.get(name, name)) for name in names]
        # A synonym such as `ties` is a count, unless it was renamed or the count has a column.
        return [
            count if name == old and (count := count_name(name)) and count not in ours else name
            for old, name in zip(names, ours, strict=True)
        ]

    def _check_renames(self, headings: Sequence[str]) -> None:
        names = list(map(_name, headings))
        for old, new in self._renames.items():
            if old not in names and not (new and new in names):
                fix = suggestion(old, filter(None, names))
                raise InputError(f"--column {self._as_typed[old]}: there is no such column; {fix}")


def _name(heading: str) -> str:
    """Returns a heading as a name: `Win Rate (%)` is `win_rate_percent`, but `f(x)` stays."""
    letters = re.sub(r"[\s_()\[\]-]", "", heading.lower().replace("%", "percent"))
    if letters in _NAME_BY_LETTERS:
        return _NAME_BY_LETTERS[letters]
    is_words = re.fullmatch(r"\w[\w\s-]*", heading)
    return identifier(heading) if is_words else unicodedata.normalize("NFC", heading)


def _fact_and_divisor(name: str) -> tuple[str, float | None]:
    return _OTHER_UNITS.get(name, (name, 1))
