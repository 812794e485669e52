"""Turns a sheet's rows into trials and checkpoints, and names all their mistakes at once."""

import itertools
import json
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from explore.errors import InputError
from explore.importing.cells import cell_parser, decimal_mark
from explore.importing.sheet import CsvSheet, row_location
from explore.store.database import ImportedRow
from explore.store.schema import COMPLETE
from measure.results import COUNT_COLUMNS, RATE_COLUMNS
from measure.text import MAX_LISTED, pluralize
from measure.units import SECONDS_PER_HOUR

_Mistakes: TypeAlias = list[tuple[int, str]]  # a row's number, and what is wrong with it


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
    file_mark = decimal_mark(row.cells[i] for i in sheet.columns for row in sheet.rows)
    for position, column in sheet.columns.items():
        cells = [row.cells[position] for row in sheet.rows]
        parse = cell_parser(column, cells, file_mark, sheet.delimiter)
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
    if not rates and not any(facts.get(name) for name in COUNT_COLUMNS):
        for name in (*COUNT_COLUMNS, "games"):  # a run with no result
            facts.pop(name, None)
        return
    if "draws" not in column_names and "games" not in facts and "losses" in facts:
        facts["draws"] = 0

    missing = [name for name in COUNT_COLUMNS if name not in facts]
    total = sum(facts.get(name, 0) for name in COUNT_COLUMNS)
    if missing and "games" not in facts:
        raise ValueError("the number of games is unknown; give games, or wins, draws and losses")
    games = facts.setdefault("games", total)
    if not games:
        raise ValueError("a result needs at least one game")
    if total > games or (total < games and not missing):
        raise ValueError(f"wins, draws and losses add up to {total}, but games is {games}")
    if len(missing) == 1:
        facts[missing[0]] = games - total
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
