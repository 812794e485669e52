"""Turns a sheet's rows into trials and checkpoints, and names all their mistakes at once.

The whole column, and then the file, decide what a doubtful cell means. A number such as 1,250 is
read by the decimal mark that the rest of its column shows. Failing that, commas between cells
suggest decimal points, and semicolons decimal commas. The other mark is then taken to separate
thousands only in a count, or if the rest of the file bears that out.
"""

import itertools
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

from engines.agents import AGENTS
from engines.games import GAMES
from engines.result_names import complete_counts
from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.importing.sheet import ENERGY, CsvColumn, CsvSheet, row_location
from explore.store.database import ImportedRow
from explore.store.schema import COMPLETE, FAILED, IMPORTED_FACTS, STATES
from explore.units import BOOLEANS, JOULES_PER_UNIT, parse_name, reject_milli_prefix
from measure.power import ESTIMATED, MEASURED, MIXED
from measure.results import COUNT_COLUMNS, RATE_COLUMNS
from measure.text import MAX_LISTED, pluralize
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

_CellParser: TypeAlias = Callable[[str], Any]  # raises ValueError with what is wrong
_Mistakes: TypeAlias = list[tuple[int, str]]  # a row's number, and what is wrong with it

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


class _ParsedRow(NamedTuple):
    number: int
    design: dict[str, Any]
    facts: dict[str, Any]


def read_rows(sheet: CsvSheet) -> list[ImportedRow]:
    """Returns the rows of `sheet` in order of trial and checkpoint, or raises for its mistakes."""
    mistakes: _Mistakes = []
    rows = _parse_cells(sheet, mistakes)
    _raise_if_any(sheet, mistakes)
    column_names = {column.name for column in sheet.columns.values()}
    for row in rows:
        try:
            _complete_facts(row.facts, column_names)
        except ValueError as error:
            mistakes.append((row.number, str(error)))
    _raise_if_any(sheet, mistakes)
    trials = _group_into_trials(rows, mistakes)
    _raise_if_any(sheet, mistakes)
    return [ImportedRow(row.design, row.facts) for trial in trials for row in trial]


def _raise_if_any(sheet: CsvSheet, mistakes: _Mistakes) -> None:
    if not mistakes:
        return
    listed = sorted(mistakes, key=lambda mistake: mistake[0])[:MAX_LISTED]
    lines = [f"{row_location(sheet.path, number)}: {text}" for number, text in listed]
    if unlisted := len(mistakes) - len(listed):
        lines.append(f"And {pluralize(unlisted, 'more mistake')}.")
    raise InputError("\n".join([*lines, "Nothing was imported."]))


def _parse_cells(sheet: CsvSheet, mistakes: _Mistakes) -> list[_ParsedRow]:
    rows = [_ParsedRow(row.number, {}, {}) for row in sheet.rows]
    file_mark = _decimal_mark(row.cells[i] for i in sheet.columns for row in sheet.rows)
    for position, column in sheet.columns.items():
        cells = [row.cells[position] for row in sheet.rows]
        parse = _cell_parser(column, cells, file_mark, sheet.delimiter)
        for row, cell in zip(rows, cells, strict=True):
            try:
                if (value := parse(cell)) is not None:
                    (row.facts if column.is_fact else row.design)[column.name] = value
            except ValueError as error:
                mistakes.append((row.number, f"{column.heading}: {error}"))
    return rows


def _complete_facts(facts: dict[str, Any], column_names: set[str]) -> None:
    """Fills in the facts that follow from the others, and raises ValueError if any disagree."""
    if "node_hours" not in column_names and "train_seconds" in facts:
        facts["node_hours"] = facts["train_seconds"] / SECONDS_PER_HOUR
    rates = {name: facts.pop(name) for name in RATE_COLUMNS if name in facts}
    has_lost_all = facts.get("wins") == 0 and facts.get("games")
    if not (rates or has_lost_all or any(facts.get(name) for name in COUNT_COLUMNS)):
        for name in (*COUNT_COLUMNS, "games"):  # a run with no result
            facts.pop(name, None)
        return
    counts = {name: facts[name] for name in (*COUNT_COLUMNS, "games") if name in facts}
    facts |= complete_counts(counts, has_draws="draws" in column_names)
    games = facts["games"]
    if "wins" not in facts and not rates:
        raise ValueError("the wins are missing")

    if (rate := rates.get("win_rate")) is not None:
        wins = facts.get("wins", round(rate * games))
        if _rounds_to(Decimal(wins) / games, rate):  # then the count is kept, which is exact
            facts["wins"] = wins
            del rates["win_rate"]
        elif "wins" in facts:
            raise ValueError(f"{wins} wins in {games} games is not a win rate of {rate}")
    facts |= {name: float(rate) for name, rate in rates.items()}


def _rounds_to(exact: Decimal, written: Decimal) -> bool:
    places = min(12, max(2, -int(written.as_tuple().exponent)))
    return abs(exact - written) <= Decimal(10) ** -places / 2


def _group_into_trials(rows: list[_ParsedRow], mistakes: _Mistakes) -> list[list[_ParsedRow]]:
    """Groups the rows by trial, and gives each row its trial's number, state and repeat.

    Without trial numbers, checkpoints are one trial's if they share a design, repeat and seed.
    """
    groups: dict[object, list[_ParsedRow]] = {}
    is_numbered = all("trial" in row.facts for row in rows)
    for row in rows:
        if is_numbered:
            key = row.facts["trial"]
        elif "checkpoint" in row.facts:
            key = _design_key(row), row.facts.get("repeat"), row.facts.get("seed")
        else:
            key = row.number
        groups.setdefault(key, []).append(row)

    repeats = Counter[str]()
    for index, (key, trial) in enumerate(groups.items()):
        trial.sort(key=lambda row: row.facts.get("checkpoint", -1))
        for earlier, row in itertools.pairwise(trial):
            if conflict := _conflict(earlier, row):
                text = f"it is of the same trial as row {earlier.number}, {conflict}"
                mistakes.append((row.number, text))
        last, design = trial[-1].facts, _design_key(trial[-1])
        shared = {
            "trial": key if is_numbered else index,
            "state": last.get("state", COMPLETE),
            "repeat": last.get("repeat", repeats[design]),
        }
        for row in trial:
            row.facts.update(shared)
        repeats[design] += 1
    return sorted(groups.values(), key=lambda trial: trial[0].facts["trial"])


def _conflict(earlier: _ParsedRow, later: _ParsedRow) -> str | None:
    """Returns why two rows cannot be consecutive checkpoints of a trial, or None if they can."""
    if earlier.design != later.design:
        return (
            "but has other parameters; if trials are numbered by design, add --column trial=repeat"
        )
    if earlier.facts.get("checkpoint") in (None, later.facts.get("checkpoint")):
        return "and not of another checkpoint; give each run its own trial or repeat"
    for cost in ("node_hours", "energy_mwh"):
        if later.facts.get(cost, float("inf")) < earlier.facts.get(cost, 0):
            return (
                "but later and cheaper; a checkpoint's cost is all that its trial had cost by then"
            )
    return None


def _design_key(row: _ParsedRow) -> str:
    return json.dumps(row.design, sort_keys=True)


# Cells


def _cell_parser(
    column: CsvColumn, cells: Sequence[str], file_mark: str | None, delimiter: str
) -> _CellParser:
    """Returns a parser for the `cells` of `column`, which gives None for a missing value.

    A rate becomes a Decimal, with the digits that it was given. `file_mark` is the decimal mark of
    the whole file.
    """
    present = [cell for cell in cells if cell.lower() not in _MISSING]
    mark = _column_mark(present, file_mark, delimiter)
    parse: _CellParser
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


def _rate_parser(column: CsvColumn, cells: Sequence[str]) -> _CellParser:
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


def _parameter_parser(name: str, cells: Sequence[str], mark: str | None) -> _CellParser:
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


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """Returns the decimal mark that `cells` show, or None if they show neither or both."""
    possible = (_possible_marks(_normalize(cell.rstrip("% "))) for cell in set(cells))
    certain = {marks for marks in possible if len(marks) == 1}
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
