"""Parses the cells of a column: counts, rates, costs, times, metrics and parameters' values.

The whole column, and then the file, decide what a doubtful cell means. A number such as 1,250 is
read by the decimal mark that the rest of its column shows. Failing that, commas between cells
suggest decimal points, and semicolons decimal commas. The other mark is then taken to separate
thousands only in a count, or if the rest of the file bears that out.
"""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, partial
from typing import Any, TypeAlias

from engines.agents import AGENTS
from engines.games import GAMES
from engines.result_names import opponent_name
from engines.tables import identifier
from explore.errors import suggestion
from explore.importing.formats import PLAIN, SACCT, STATES, Role, TableFormat
from explore.importing.headings import ENERGY, FACT_TYPES, TIME_FACTS, Column
from explore.importing.sheet import Sheet
from explore.units import BOOLEANS, JOULES_PER_UNIT, parse_duration, parse_name, reject_milli_prefix
from measure.objective import has_word
from measure.power import ESTIMATED, MEASURED, MIXED
from measure.results import RATE_COLUMNS
from measure.units import JOULES_PER_MWH, SECONDS_PER_DAY, SECONDS_PER_HOUR

CellParser: TypeAlias = Callable[[str], Any]  # raises ValueError with what is wrong

NOT_FINITE = {"nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
_MISSING = {"", "-", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "nat", "null"}
_NO_TIME = ("unknown", "none", "invalid")  # as sacct writes one
_FORMULA_ERROR = re.compile(
    r"#(div/0!|value!|ref!|name\?|num!|null!|spill!|calc!|error!)|err:\d{3}"
)
_LABEL_COLUMNS = ("trial", "repeat")  # which need not be numbers
_MAX_NUMBER = 2**53
_ENERGY_METHODS = {method: method for method in (MEASURED, MIXED, ESTIMATED)}
_SI_PREFIXES = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}  # of sacct's joules
# As pandas, Python and Slurm write a duration: "1 days 02:03:04.5", or "1-02:03:04".
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_UNIT_SUFFIX = re.compile(r"(?<=\d)(\s?[A-Za-z]{1,2})(?![A-Za-z\d])")  # 1m is not 1M
_VERSION_WORDS = ("version", "release", "tag", "rev", "revision", "build")
_PLAIN_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,40})?([eE][-+]?\d{1,2})?", re.ASCII)
_OTHER_MARK = {".": ",", ",": "."}
_MARK_BY_DELIMITER = {",": ".", ";": ","}
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_NUMBER_BY_MARK = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d{{1,30}}|[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{1,9}})(?:[{mark}]\d{{0,40}})?"
        rf"|[{mark}]\d{{1,40}})(?:[eE][-+]?\d{{1,2}})?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}


class CellReader:
    """Makes the parsers for the columns of a `sheet`, which has this `table_format`."""

    def __init__(self, sheet: Sheet, table_format: TableFormat, columns: Iterable[Column]) -> None:
        self._sheet, self._format = sheet, table_format
        self._missing = {""} if sheet.is_verbatim else _MISSING
        positions = [column.position for column in columns if column.role != Role.SKIPPED]
        self._file_mark = _decimal_mark({row.cells[i] for i in positions for row in sheet.rows})

    def is_missing(self, cell: str) -> bool:
        """Returns whether `cell` says that its value is unknown, or its formula has failed."""
        word = cell.lower()
        return word in self._missing or (word[0] in "#e" and self.is_error(word))

    def is_error(self, cell: str) -> bool:
        """Returns whether `cell` is a spreadsheet's error, such as #DIV/0!."""
        return not self._sheet.is_verbatim and bool(_FORMULA_ERROR.fullmatch(cell.lower()))

    def are_numbers(self, cells: Iterable[str]) -> bool:
        """Returns whether some of `cells` are known, and all of those can be a metric's values."""
        known = [cell for cell in set(cells) if not self.is_missing(cell)]
        return bool(known) and all(
            is_number(cell.rstrip("% ")) or cell.lower() in NOT_FINITE for cell in known
        )

    def parser(self, column: Column, cells: Sequence[str]) -> CellParser:
        """Returns a parser for the `cells` of `column`, which gives None for a missing value.

        A rate becomes a Decimal, with the digits that it was given.
        """
        present = [cell for cell in dict.fromkeys(cells) if not self.is_missing(cell)]
        mark = _column_mark(present, self._file_mark, self._sheet.delimiter)
        parse: CellParser
        if column.role == Role.FACT:
            parse = self._fact_parser(column, present, mark)
        elif column.role == Role.METRIC:
            parse = partial(_parse_metric, mark)
        else:
            parse = self._parameter_parser(column, cells, present, mark)
        known = set(present)
        return lambda cell: parse(cell) if cell in known else None

    def _fact_parser(self, column: Column, cells: Sequence[str], mark: str | None) -> CellParser:
        name, kind = column.name, FACT_TYPES[column.name]
        by_name: dict[str, CellParser] = {
            "state": parse_state,
            "energy_method": partial(_parse_keyword, _ENERGY_METHODS),
            "opponent": lambda cell: opponent_name(parse_name(cell)),
            "is_done": lambda cell: BOOLEANS.get(cell.lower()),
            ENERGY: partial(_parse_energy, column, mark),
            **dict.fromkeys(["start", "end"], _parse_moment),
            **dict.fromkeys(TIME_FACTS, partial(self._parse_time, column, mark)),
        }
        if name in by_name:
            return by_name[name]
        if name in RATE_COLUMNS:
            return _rate_parser(column, cells)
        if name in _LABEL_COLUMNS and not all(map(is_number, cells)):
            return {label: number for number, label in enumerate(cells)}.get
        if name == "objective":
            return partial(_parse_metric, mark)
        if kind is float:
            return partial(_parse_amount, mark)
        return partial(_parse_count, mark) if kind is int else str

    def _parse_time(self, column: Column, mark: str | None, cell: str) -> float | None:
        """Parses a cost in hours: a number in the column's unit, or a time that has its own."""
        if is_number(cell):
            if column.divisor is None:
                fix = f"say which, as in --column '{column.heading}=seconds'"
                raise ValueError(f"{cell} has no unit; {fix}, or =parameter if it is one")
            return _parse_amount(mark, cell) / column.divisor
        if clock := _CLOCK.fullmatch(cell):
            if not clock[2] and self._format is not SACCT:
                raise ValueError(f"{cell} may be hours and minutes, or less; write it like 1:30:00")
            days, hours, minutes, seconds = (float(n.replace(",", ".")) for n in clock.groups("0"))
            whole = days * SECONDS_PER_DAY + hours * SECONDS_PER_HOUR + 60 * minutes + seconds
            return whole / SECONDS_PER_HOUR
        if cell.lower() in _NO_TIME or re.fullmatch(r"0(\.0+)?\s*[a-z]+", cell):
            return 0.0 if cell.startswith("0") else None
        decimal_comma = r"(?<=\d),(?=\d)" if mark == "," else r"(?<=\d),(?=\d\d?(?!\d))"
        try:
            return parse_duration(re.sub(decimal_comma, ".", cell)) / SECONDS_PER_HOUR
        except ValueError:
            raise ValueError(f"{cell!r} is not a number, or a time like 1:30:00 or 90s") from None

    def _parameter_parser(
        self, column: Column, cells: Sequence[str], distinct: Sequence[str], mark: str | None
    ) -> CellParser:
        """Returns a parser of numbers, flags or text, whichever fits all `distinct` cells."""
        is_verbatim = self._sheet.is_verbatim
        if is_verbatim:
            for parse in (int, float, {"true": True, "false": False}.__getitem__):
                if all(_spelling(parse, cell) == cell for cell in distinct):
                    return parse
            return str
        are_numbers = all(is_number(cell) and not re.match(r"0\d", cell) for cell in distinct)
        if are_numbers and not self._are_versions(column, distinct):  # 007 is text too
            kind = int if all(_is_whole(cell, mark) for cell in distinct) else float
            return lambda cell: kind(_parse_number(cell, mark))
        if all(cell.lower() in BOOLEANS and len(cell) > 1 for cell in distinct):
            return lambda cell: BOOLEANS[cell.lower()]
        if self._format is not PLAIN:  # no person has typed these
            return partial(unicodedata.normalize, "NFC")

        # Spellings that differ only in letter case are one value: ours, or else the commonest.
        choices = declared_choices().get(column.name, ())
        rarest_first = sorted((count, cell) for cell, count in Counter(cells).items())
        spellings = {_folded(cell): cell for _, cell in rarest_first}
        return lambda cell: (
            identifier(cell)
            if identifier(cell) in choices
            else parse_name(spellings[_folded(cell)])
        )

    def _are_versions(self, column: Column, cells: Sequence[str]) -> bool:
        """Returns whether `cells` that look like numbers hold both of a pair such as 1.1 and 1.10.

        Below 1, as in 0.1 and 0.10, only the heading or the file's own type says that they are.
        """
        is_text = column.position in self._sheet.text_columns
        pattern = (
            r"\d+\.\d*[1-9]0*"
            if is_text or has_word(column.name, *_VERSION_WORDS)
            else r"[1-9]\d*\.[1-9]0?"
        )
        spellings = defaultdict(list)
        for cell in cells if any(cell.endswith("0") and "." in cell for cell in cells) else ():
            if re.fullmatch(pattern, cell):
                spellings[cell.rstrip("0")].append(cell)
        return any(len(same) > 1 for same in spellings.values())


def parse_state(cell: str) -> str:
    """Returns our state for a tool's word for one, or NOT_STARTED."""
    return _parse_keyword(STATES, re.sub(r"( by \S+|\+)$", "", cell))


def _parse_keyword(keywords: dict[str, str], cell: str) -> str:
    if (word := identifier(cell)) not in keywords:
        fix = suggestion(
            word, keywords, f"use one of: {', '.join(dict.fromkeys(keywords.values()))}"
        )
        raise ValueError(f"{cell!r} is unknown; {fix}")
    return keywords[word]


def _parse_count(mark: str | None, cell: str) -> int:
    """Parses a whole number. It has no fraction, so with no known `mark`, 1.250 is 1250."""
    thousands = not mark and re.fullmatch(r"[1-9]\d{0,2}(,|\.(?!000))\d{3}", cell)
    number = _parse_number(cell.replace(thousands[1], "") if thousands else cell, mark)
    if number != int(number) or not 0 <= number <= _MAX_NUMBER:
        raise ValueError(f"{cell} is not a whole number from 0 to {_MAX_NUMBER:.0e}")
    return int(number)


def _parse_amount(mark: str | None, cell: str) -> float:
    if not 0 <= (number := _parse_number(cell, mark)) <= _MAX_NUMBER:
        raise ValueError(f"{cell} is out of range; use 0 or more")
    return float(number)


def _parse_metric(mark: str | None, cell: str) -> float | None:
    if cell.lower() in NOT_FINITE:
        return None
    number = _parse_number(cell.rstrip("% "), mark)
    return float(number.scaleb(-2) if cell.endswith("%") else number)


def _parse_energy(column: Column, mark: str | None, cell: str) -> float:
    """Parses an energy in MWh. A cell may name a unit of its own."""
    divisor, with_unit = column.divisor, re.fullmatch(r"(.*\d)\s*([a-zA-Z]+)", cell)
    if with_unit and with_unit[2].lower() in JOULES_PER_UNIT:
        reject_milli_prefix(cell)
        cell, divisor = with_unit[1], JOULES_PER_MWH / JOULES_PER_UNIT[with_unit[2].lower()]
    elif with_unit and with_unit[2] in _SI_PREFIXES and divisor == JOULES_PER_MWH:
        cell, divisor = with_unit[1], JOULES_PER_MWH / _SI_PREFIXES[with_unit[2]]
    if divisor is None:
        raise ValueError(
            f"{cell} has no unit; say which, as in --column '{column.heading}=energy_kwh'"
        )
    return _parse_amount(mark, cell) / divisor


def _parse_moment(cell: str) -> float | None:
    """Parses a date and time as seconds since 1970. A number counts milliseconds, as in MLflow."""
    if cell.lower() in _NO_TIME:
        return None
    if _PLAIN_NUMBER.fullmatch(cell):
        return float(cell) / 1000
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        raise ValueError(f"{cell!r} is not a time like 2026-05-31 14:30:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _rate_parser(column: Column, cells: Sequence[str]) -> CellParser:
    """Returns a parser of rates. Bare numbers are percentages under a %, or if any is above 1."""

    def number(cell: str) -> Decimal:  # no rate has thousands
        text = cell.rstrip("% \u00a0\u202f")
        return _parse_number(text, "," if "," in text else ".")

    bare_numbers = [number(cell) for cell in set(cells) if is_number(cell)]
    is_percent = column.divisor == 100 or any(value > 1 for value in bare_numbers)
    has_percent_signs = any(cell.endswith("%") for cell in cells)

    def parse(cell: str) -> Decimal:
        value, is_bare = number(cell), not cell.endswith("%") and column.divisor != 100
        if is_bare and value > 1 and column.name == "score":
            raise ValueError(
                f"{cell} may be points or a percentage; give a share, add a %, or to rank by it as "
                f"it is, say --metric '{column.heading}' --direction maximize"
            )
        if is_bare and 0 < value <= 1 and is_percent:
            raise ValueError(
                f"{cell} may be a share or a percentage, as the column also has "
                f"{max(bare_numbers)}; correct it, or say "
                f"--column '{column.heading}={column.name}_percent'"
            )
        if is_bare and value == 1 and has_percent_signs:
            raise ValueError("1 may be 1% or 100%; write which")
        rate = value.scaleb(-2) if is_percent or not is_bare else value
        if not 0 <= rate <= 1:
            raise ValueError(f"{cell} is out of range; use 0 to 1, or 0% to 100%")
        return rate

    return parse


def _spelling(parse: CellParser, cell: str) -> str | None:
    """Returns how our export would write what `parse` makes of `cell`, if it makes anything."""
    try:
        return None if cell in NOT_FINITE else str(parse(cell)).lower()
    except (ValueError, KeyError):
        return None


def _folded(cell: str) -> str:
    """Returns `cell` in one letter case, but for a unit after a number."""
    parts = _UNIT_SUFFIX.split(unicodedata.normalize("NFC", cell))
    return "".join(part if place % 2 else part.casefold() for place, part in enumerate(parts))


@cache
def declared_choices() -> dict[str, list[str]]:
    """Returns the choices of each of our parameters, pooled over all agents and games."""
    choices: dict[str, list[str]] = {}
    for agent, game in itertools.product(AGENTS.values(), GAMES.values()):
        for name, declaration in agent.parameters(game).items():
            choices.setdefault(name, []).extend(declaration.choices)
    return choices


# Numbers with decimal points or commas


def _decimal_mark(cells: Collection[str]) -> str | None:
    """Returns the decimal mark that the distinct `cells` show, or None if neither or both."""
    certain = {
        mark
        for mark in _OTHER_MARK
        if any(
            _possible_marks(_normalize(cell.rstrip("% "))) == mark
            for cell in cells
            if mark in cell or cell.count(_OTHER_MARK[mark]) > 1
        )
    }
    return certain.pop() if len(certain) == 1 else None


def _column_mark(cells: Sequence[str], file_mark: str | None, delimiter: str) -> str | None:
    """Returns a column's own decimal mark, or else one that the file and its delimiter agree on."""
    if own := _decimal_mark(cells):
        return own
    if (usual := _MARK_BY_DELIMITER.get(delimiter)) is None:
        return file_mark
    has_other_mark = any(_OTHER_MARK[usual] in cell for cell in cells)
    return usual if file_mark == usual or not has_other_mark else None


def _parse_number(text: str, mark: str | None) -> Decimal:
    """Parses a number. The decimal `mark`, if known, matters only for one such as 1,234."""
    if (mark == "." or "." not in text) and _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text)
    plain = _normalize(text)
    if not (marks := _possible_marks(plain)):
        raise ValueError(f"{text!r} is not a number")
    if mark is None and _AMBIGUOUS_NUMBER.fullmatch(plain):
        whole = re.sub("[.,]", "", plain)
        fraction = plain.rstrip("0").rstrip(".,") if plain.endswith("0") else f"{plain}0"
        raise ValueError(f"{text} may be {whole} or a fraction; write {whole} or {fraction}")
    mark = mark if mark and mark in marks else marks[0]
    return Decimal(plain.replace(_OTHER_MARK[mark], "").replace(",", "."))


def is_number(text: str) -> bool:
    """Returns whether `text` is a number, with either decimal mark."""
    return bool(_PLAIN_NUMBER.fullmatch(text) or _possible_marks(_normalize(text)))


def _is_whole(cell: str, mark: str | None) -> bool:
    digits = re.sub(r"[\s'\u2019]", "", cell)
    if mark:
        digits = digits.replace(_OTHER_MARK[mark], "")
    return bool(re.fullmatch(r"[-+\u2212]?\d{1,15}", digits))


def _normalize(text: str) -> str:
    """Returns a number in ASCII, without spaces or apostrophes between its thousands."""
    return _THOUSANDS_SPACE.sub("", unicodedata.normalize("NFKC", text).replace("\u2212", "-"))


def _possible_marks(text: str) -> str:
    """Returns the decimal marks under which `text` is a number: none, one or both."""
    return "".join(mark for mark, pattern in _NUMBER_BY_MARK.items() if pattern.fullmatch(text))
