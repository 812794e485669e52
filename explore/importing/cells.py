"""Parses a column's cells. The whole column, and then the file, decide what a doubtful cell means.

A number such as 1,250 is read by the decimal mark that the rest of its column shows. Failing that,
commas between cells suggest decimal points, and semicolons decimal commas. The other mark is then
taken to separate thousands only in a count, or if the rest of the file bears that out.
"""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any, TypeAlias

from engines.agents import AGENTS
from engines.games import GAMES
from engines.tables import identifier
from explore.errors import suggestion
from explore.importing.sheet import ENERGY, CsvColumn
from explore.store.schema import COMPLETE, FAILED, IMPORTED_FACTS, STATES
from explore.units import BOOLEANS, JOULES_PER_UNIT, parse_name, reject_milli_prefix
from measure.meter import ESTIMATED, MEASURED, MIXED
from measure.results import RATE_COLUMNS
from measure.units import JOULES_PER_MWH

CellParser: TypeAlias = Callable[[str], Any]  # raises ValueError with what is wrong

_MISSING = {"", "-", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null"}
_LABEL_COLUMNS = ("trial", "repeat")  # which need not be numbers
_MAX_NUMBER = 2**53
_KEYWORDS = {
    "state": {state: state for state in STATES}
    | dict.fromkeys(["completed", "done", "finished"], COMPLETE)
    | {"fail": FAILED},
    "energy_method": {method: method for method in (MEASURED, MIXED, ESTIMATED)},
}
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


def cell_parser(
    column: CsvColumn, cells: Sequence[str], file_mark: str | None, delimiter: str
) -> CellParser:
    """Returns a parser for a column's cells, which gives None for a missing value.

    Args:
        column: What the column holds. A rate becomes a Decimal, with the digits that it was given.
        cells: All of its cells.
        file_mark: The `decimal_mark` of the whole file.
        delimiter: The character between the file's cells.
    """
    present = [cell for cell in cells if cell.lower() not in _MISSING]
    mark = _column_mark(present, file_mark, delimiter)
    parse: CellParser
    if not column.is_fact:
        parse = _parameter_parser(column.name, present, mark)
    elif column.name in _KEYWORDS:
        parse = partial(_parse_keyword, _KEYWORDS[column.name])
    elif column.name in RATE_COLUMNS:
        parse = _rate_parser(column, present)
    elif IMPORTED_FACTS[column.name] is float:
        parse = partial(_parse_amount, column, mark)
    elif column.name in _LABEL_COLUMNS and not all(map(_is_number, present)):
        parse = {label: number for number, label in enumerate(dict.fromkeys(present))}.get
    else:
        parse = partial(_parse_count, mark) if IMPORTED_FACTS[column.name] is int else str
    return cache(lambda cell: None if cell.lower() in _MISSING else parse(cell))


def _parse_keyword(keywords: dict[str, str], cell: str) -> str:
    if (word := identifier(cell)) not in keywords:
        fix = suggestion(word, dict.fromkeys(keywords.values()))
        raise ValueError(f"{cell!r} is unknown; {fix}")
    return keywords[word]


def _parse_count(mark: str | None, cell: str) -> int:
    """Parses a whole number. It has no fraction, so with no known `mark`, 1.250 is 1250."""
    thousands = not mark and re.fullmatch(r"[1-9]\d{0,2}(,|\.(?!000))\d{3}", cell)
    number = _parse_number(cell.replace(thousands[1], "") if thousands else cell, mark)
    if number != int(number) or not 0 <= number <= _MAX_NUMBER:
        raise ValueError(f"{cell} is not a whole number from 0 to {_MAX_NUMBER:.0e}")
    return int(number)


def _parse_amount(column: CsvColumn, mark: str | None, cell: str) -> float:
    """Parses a time or a cost, in our unit. A cell of energy may name a unit of its own."""
    divisor, with_unit = column.divisor, re.fullmatch(r"(.*\d)\s*([a-zA-Z]+)", cell)
    if column.name == ENERGY and with_unit and with_unit[2].lower() in JOULES_PER_UNIT:
        reject_milli_prefix(cell)
        cell, divisor = with_unit[1], JOULES_PER_MWH / JOULES_PER_UNIT[with_unit[2].lower()]
    if divisor is None:
        raise ValueError(
            f"{cell} has no unit; say which, as in --column '{column.heading}=energy_kwh'"
        )
    if not 0 <= (number := _parse_number(cell, mark)) <= _MAX_NUMBER:
        raise ValueError(f"{cell} is out of range; use 0 or more")
    return float(number) / divisor


def _rate_parser(column: CsvColumn, cells: Sequence[str]) -> CellParser:
    """Returns a parser of rates. Bare numbers are percentages under a %, or if any is above 1."""

    def number(cell: str) -> Decimal:  # no rate has thousands
        text = cell.rstrip("% \u00a0\u202f")
        return _parse_number(text, "," if "," in text else ".")

    bare_numbers = [number(cell) for cell in set(cells) if _is_number(cell)]
    is_percent = column.divisor == 100 or any(value > 1 for value in bare_numbers)
    has_percent_signs = any(cell.endswith("%") for cell in cells)

    def parse(cell: str) -> Decimal:
        value, is_bare = number(cell), not cell.endswith("%") and column.divisor != 100
        if is_bare and value > 1 and column.name == "score":
            raise ValueError(f"{cell} may be points or a percentage; give a share, or add a %")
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


def _parameter_parser(name: str, cells: Sequence[str], mark: str | None) -> CellParser:
    """Returns a parser of numbers, flags or text, whichever fits all of the `cells`."""
    distinct = set(cells)
    if all(_is_number(cell) and not re.match(r"0\d", cell) for cell in distinct):  # 007 is text
        kind = int if all(_is_whole(cell, mark) for cell in distinct) else float
        return lambda cell: kind(_parse_number(cell, mark))
    if all(cell.lower() in BOOLEANS and len(cell) > 1 for cell in distinct):
        return lambda cell: BOOLEANS[cell.lower()]

    def folded(cell: str) -> str:
        return unicodedata.normalize("NFC", cell).casefold()

    # Spellings that differ only in letter case are one value: ours, or else the commonest.
    choices = _declared_choices().get(name, ())
    rarest_first = sorted((count, cell) for cell, count in Counter(cells).items())
    spellings = {folded(cell): cell for _, cell in rarest_first}
    return lambda cell: (
        identifier(cell) if identifier(cell) in choices else parse_name(spellings[folded(cell)])
    )


@cache
def _declared_choices() -> dict[str, list[str]]:
    """Returns the choices of each parameter, pooled over all agents and games."""
    choices: dict[str, list[str]] = {}
    for agent, game in itertools.product(AGENTS.values(), GAMES.values()):
        for name, declaration in agent.parameters(game).items():
            choices.setdefault(name, []).extend(declaration.choices)
    return choices


# Numbers with decimal points or commas


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Returns the decimal mark that `cells` show, or None if they show neither or both."""
    possible = (_possible_marks(_normalize(cell.rstrip("% "))) for cell in set(cells))
    certain = {marks for marks in possible if len(marks) == 1}
    return certain.pop() if len(certain) == 1 else None


def _column_mark(cells: Sequence[str], file_mark: str | None, delimiter: str) -> str | None:
    """Returns a column's own decimal mark, or else one that the file and its delimiter agree on."""
    if own := decimal_mark(cells):
        return own
    if (usual := _MARK_BY_DELIMITER.get(delimiter)) is None:
        return file_mark
    has_other_mark = any(_OTHER_MARK[usual] in cell for cell in cells)
    return usual if file_mark == usual or not has_other_mark else None


def _parse_number(text: str, mark: str | None) -> Decimal:
    """Parses a number. The decimal `mark`, if known, matters only for one such as 1,234."""
    plain = _normalize(text)
    if not (marks := _possible_marks(plain)):
        raise ValueError(f"{text!r} is not a number")
    if mark is None and _AMBIGUOUS_NUMBER.fullmatch(plain):
        whole = re.sub("[.,]", "", plain)
        fraction = plain.rstrip("0").rstrip(".,") if plain.endswith("0") else f"{plain}0"
        raise ValueError(f"{text} may be {whole} or a fraction; write {whole} or {fraction}")
    mark = mark if mark and mark in marks else marks[0]
    return Decimal(plain.replace(_OTHER_MARK[mark], "").replace(",", "."))


def _is_number(text: str) -> bool:
    return bool(_possible_marks(_normalize(text)))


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
