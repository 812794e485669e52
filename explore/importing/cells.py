"""Reads numbers with decimal points or commas. A file's clear cells settle its doubtful ones."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any

from engines.agents import AGENTS
from engines.games import GAMES
from engines.tables import identifier
from explore.errors import suggestion
from explore.importing.columns import ENERGY, CsvColumn
from explore.store.imported import FACTS
from explore.store.schema import COMPLETE, FAILED, STATES
from explore.units import BOOLEANS, JOULES_PER_UNIT, parse_name, reject_milli_prefix
from measure.meter import ESTIMATED, MEASURED, MIXED
from measure.results import RATE_COLUMNS
from measure.units import JOULES_PER_MWH

_SPACES = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")  # between thousands
_DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_BY_MARK = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d{{1,30}}|[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{1,9}})(?:[{mark}]\d{{0,40}})?"
        rf"|[{mark}]\d{{1,40}})(?:[eE][-+]?\d{{1,2}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def is_number(text: str) -> bool:
    return bool(_marks(_tidy(text)))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one that these cells show, if they agree."""
    shown = {marks for cell in set(cells) if len(marks := _marks(_tidy(cell.rstrip("% ")))) == 1}
    return shown.pop() if len(shown) == 1 else None


def mark_of_column(cells: Sequence[str], file_mark: str | None, delimiter: str) -> str | None:
    """Its own, or else the one that the rest of the file and its delimiter agree on."""
    usual, other = {",": (".", ","), ";": (",", ".")}.get(delimiter, (file_mark, None))
    is_settled = file_mark == usual or not (other and any(other in cell for cell in cells))
    return decimal_mark(cells) or (usual if is_settled else None)


def parse_number(text: str, mark: str | None) -> Decimal:
    """`mark` is the decimal mark, if known. It matters only for a number such as 1,234."""
    tidy = _tidy(text)
    if not (marks := _marks(tidy)):
        raise ValueError(f"{text!r} is not a number")
    if _DOUBTFUL.fullmatch(tidy) and mark is None:
        whole = re.sub("[.,]", "", tidy)
        clear = tidy.rstrip("0").rstrip(".,") if tidy.endswith("0") else f"{tidy}0"
        raise ValueError(f"{text} may be {whole} or a fraction; write {whole} or {clear}")
    used = mark if mark and mark in marks else marks[0]
    return Decimal(tidy.replace("," if used == "." else ".", "").replace(",", "."))


def _tidy(text: str) -> str:
    return _SPACES.sub("", unicodedata.normalize("NFKC", text).replace("\u2212", "-"))


def _marks(text: str) -> str:
    """The decimal marks under which it is a number."""
    return "".join(mark for mark, pattern in _BY_MARK.items() if pattern.fullmatch(text))


# Turns a column's cells into values. The whole column decides what a doubtful cell means.

Parser = Callable[[str], Any]  # raises ValueError with what is wrong

_MISSING = {"", "-", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null"}
_LABELS = ("trial", "repeat")  # they need not be numbers
_LARGEST = 2**53
_WORDS = {
    "state": {state: state for state in STATES}
    | dict.fromkeys(["completed", "done", "finished"], COMPLETE)
    | {"fail": FAILED},
    "energy_method": {method: method for method in (MEASURED, MIXED, ESTIMATED)},
}


def parser_for(
    column: CsvColumn, cells: Sequence[str], file_mark: str | None, delimiter: str
) -> Parser:
    """It gives None for a cell that says nothing. A rate keeps the digits that it was given."""
    given = [cell for cell in cells if cell.lower() not in _MISSING]
    mark = mark_of_column(given, file_mark, delimiter)
    parse: Parser
    if not column.is_fact:
        parse = _parameter(column.name, given, mark)
    elif column.name in _WORDS:
        parse = partial(_word, _WORDS[column.name])
    elif column.name in RATE_COLUMNS:
        parse = _rate(column, given)
    elif FACTS[column.name] is float:
        parse = partial(_amount, column, mark)
    elif column.name in _LABELS and not all(map(is_number, given)):
        parse = {label: number for number, label in enumerate(dict.fromkeys(given))}.get
    else:
        parse = str if FACTS[column.name] is object else partial(_count, mark)
    return cache(lambda cell: None if cell.lower() in _MISSING else parse(cell))


def _word(words: dict[str, str], cell: str) -> str:
    if (word := identifier(cell)) not in words:
        raise ValueError(f"{cell!r} is unknown; {suggestion(word, dict.fromkeys(words.values()))}")
    return words[word]


def _count(mark: str | None, cell: str) -> int:
    """A count has no fraction, so if the decimal mark is unknown, 1.250 is in thousands."""
    thousands = not mark and re.fullmatch(r"[1-9]\d{0,2}(,|\.(?!000))\d{3}", cell)
    number = parse_number(cell.replace(thousands[1], "") if thousands else cell, mark)
    if number != int(number) or not 0 <= number <= _LARGEST:
        raise ValueError(f"{cell} is not a whole number from 0 to {_LARGEST:.0e}")
    return int(number)


def _amount(column: CsvColumn, mark: str | None, cell: str) -> float:
    per_unit, unit = column.per_unit, re.fullmatch(r"(.*\d)\s*([a-zA-Z]+)", cell)
    if column.name == ENERGY and unit and unit[2].lower() in JOULES_PER_UNIT:
        reject_milli_prefix(cell)
        cell, per_unit = unit[1], JOULES_PER_MWH / JOULES_PER_UNIT[unit[2].lower()]
    if per_unit is None:
        raise ValueError(
            f"{cell} has no unit; say which, as in --column '{column.heading}=energy_kwh'"
        )
    if not 0 <= (number := parse_number(cell, mark)) <= _LARGEST:
        raise ValueError(f"{cell} is out of range; use 0 or more")
    return float(number) / per_unit


def _rate(column: CsvColumn, given: Sequence[str]) -> Parser:
    """Bare numbers are percentages if the heading says so, or if any is above 1."""

    def number(cell: str) -> Decimal:  # no rate has thousands
        text = cell.rstrip("% \u00a0\u202f")
        return parse_number(text, "," if "," in text else ".")

    bare = [number(cell) for cell in set(given) if is_number(cell)]
    is_percent = column.per_unit == 100 or any(value > 1 for value in bare)
    has_signs = any(cell.endswith("%") for cell in given)

    def parse(cell: str) -> Decimal:
        value, is_bare = number(cell), not cell.endswith("%") and column.per_unit != 100
        if is_bare and value > 1 and column.name == "score":
            raise ValueError(f"{cell} may be points or a percentage; give a share, or add a %")
        if is_bare and 0 < value <= 1 and is_percent:
            raise ValueError(
                f"{cell} may be a share or a percentage, as the column also has {max(bare)}; "
                f"correct it, or say --column '{column.heading}={column.name}_percent'"
            )
        if is_bare and value == 1 and has_signs:
            raise ValueError("1 may be 1% or 100%; write which")
        rate = value.scaleb(-2) if is_percent or not is_bare else value
        if not 0 <= rate <= 1:
            raise ValueError(f"{cell} is out of range; use 0 to 1, or 0% to 100%")
        return rate

    return parse


def _parameter(name: str, given: Sequence[str], mark: str | None) -> Parser:
    """Numbers, flags or text. Spellings that differ only in letter case are one value."""
    distinct = set(given)
    if all(is_number(cell) and not re.match(r"0\d", cell) for cell in distinct):

        def is_whole(cell: str) -> bool:
            text = re.sub(r"[\s'\u2019]", "", cell).replace(
                {".": ",", ",": "."}.get(mark or "", ""), ""
            )
            return bool(re.fullmatch(r"[-+\u2212]?\d{1,15}", text))

        kind = int if all(map(is_whole, distinct)) else float
        return lambda cell: kind(parse_number(cell, mark))
    if all(cell.lower() in BOOLEANS and len(cell) > 1 for cell in distinct):
        return lambda cell: BOOLEANS[cell.lower()]

    def key(cell: str) -> str:
        return unicodedata.normalize("NFC", cell).casefold()

    ours = _declared_choices().get(name, ())
    counts = sorted(Counter(given).items(), key=lambda entry: (entry[1], entry[0]))
    commonest = {key(cell): cell for cell, _ in counts}
    return lambda cell: (
        identifier(cell) if identifier(cell) in ours else parse_name(commonest[key(cell)])
    )


@cache
def _declared_choices() -> dict[str, list[str]]:
    """Games may give one name different choices."""
    choices: dict[str, list[str]] = {}
    for agent, game in itertools.product(AGENTS.values(), GAMES.values()):
        for name, declaration in agent.parameters(game).items():
            choices.setdefault(name, []).extend(declaration.choices)
    return choices
