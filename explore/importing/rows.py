"""Turns a sheet's rows into trials and checkpoints, and names all their mistakes at once."""

import itertools
import json
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple

from engines.settings import Values
from explore.errors import InputError
from explore.importing.cells import decimal_mark, parser_for
from explore.importing.columns import CsvColumn
from explore.importing.sheet import CsvRow, CsvSheet
from explore.store.imported import ImportedRow
from explore.store.schema import COMPLETE
from measure.results import COUNT_COLUMNS, RATE_COLUMNS
from measure.text import MAX_LISTED, pluralize
from measure.units import SECONDS_PER_HOUR


class _Entry(NamedTuple):
    line: CsvRow
    design: dict[str, Any]
    facts: dict[str, Any]


def read_rows(sheet: CsvSheet, columns: dict[int, CsvColumn]) -> list[ImportedRow]:
    """In order of trial and checkpoint."""
    mistakes: list[tuple[CsvRow, str]] = []
    entries = _entries(sheet, columns, mistakes)
    _refuse(sheet, mistakes)
    names = {column.name for column in columns.values()}
    for entry in entries:
        try:
            _complete(entry.facts, names)
        except ValueError as error:
            mistakes.append((entry.line, str(error)))
    _refuse(sheet, mistakes)
    trials = _trials(entries, mistakes)
    _refuse(sheet, mistakes)
    return [ImportedRow(entry.design, entry.facts) for trial in trials for entry in trial]


def _refuse(sheet: CsvSheet, mistakes: list[tuple[CsvRow, str]]) -> None:
    if mistakes:
        mistakes.sort(key=lambda mistake: mistake[0].number)
        lines = [f"{sheet.place(line)}: {text}" for line, text in mistakes[:MAX_LISTED]]
        rest = len(mistakes) - len(lines)
        lines += [f"And {pluralize(rest, 'more mistake')}."] if rest else []
        raise InputError("\n".join([*lines, "Nothing was imported."]))


def _entries(
    sheet: CsvSheet, columns: dict[int, CsvColumn], mistakes: list[tuple[CsvRow, str]]
) -> list[_Entry]:
    entries = [_Entry(line, {}, {}) for line in sheet.rows]
    mark = decimal_mark(line.cells[position] for position in columns for line in sheet.rows)
    for position, column in columns.items():
        cells = [line.cells[position] for line in sheet.rows]
        parse = parser_for(column, cells, mark, sheet.delimiter)
        for entry, cell in zip(entries, cells, strict=True):
            try:
                if (value := parse(cell)) is not None:
                    (entry.facts if column.is_fact else entry.design)[column.name] = value
            except ValueError as error:
                mistakes.append((entry.line, f"{column.heading}: {error}"))
    return entries


def _complete(facts: dict[str, Any], columns: set[str]) -> None:
    """Fills in what follows from the rest, and checks that the rest agrees."""
    if "node_hours" not in columns and "train_seconds" in facts:
        facts["node_hours"] = facts["train_seconds"] / SECONDS_PER_HOUR
    rates = {name: facts.pop(name) for name in RATE_COLUMNS if name in facts}
    if not rates and not any(facts.get(count) for count in COUNT_COLUMNS):
        for name in (*COUNT_COLUMNS, "games"):  # a run with no result
            facts.pop(name, None)
        return
    if "draws" not in columns and "games" not in facts and "losses" in facts:
        facts["draws"] = 0
    missing, total = (
        [c for c in COUNT_COLUMNS if c not in facts],
        sum(facts.get(c, 0) for c in COUNT_COLUMNS),
    )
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
        if _rounds_to(Decimal(wins) / games, rate):
            facts["wins"] = wins
            del rates["win_rate"]
        elif "wins" in facts:
            raise ValueError(f"{wins} wins in {games} games is not a win rate of {rate}")
    facts |= {name: float(rate) for name, rate in rates.items()}


def _rounds_to(exact: Decimal, written: Decimal) -> bool:
    places = min(12, max(2, -int(written.as_tuple().exponent)))
    return abs(exact - written) <= Decimal(10) ** -places / 2


def _trials(entries: list[_Entry], mistakes: list[tuple[CsvRow, str]]) -> list[list[_Entry]]:
    """Rows are one trial's if they share its number, or else a design and a repeat or seed."""
    groups: dict[object, list[_Entry]] = {}
    is_numbered = all("trial" in entry.facts for entry in entries)
    for entry in entries:
        facts, key = entry.facts, object()
        if "checkpoint" in facts:
            key = (_key(entry.design), facts.get("repeat"), facts.get("seed"))
        groups.setdefault(facts["trial"] if is_numbered else key, []).append(entry)

    repeats, trials = Counter[str](), []
    for number, (label, trial) in enumerate(groups.items()):
        trial.sort(key=lambda entry: entry.facts.get("checkpoint", -1))
        for earlier, entry in itertools.pairwise(trial):
            if clash := _clash(earlier, entry):
                mistakes.append(
                    (entry.line, f"it is of the same trial as row {earlier.line.number}, {clash}")
                )
        last, design = trial[-1].facts, _key(trial[-1].design)
        shared = {"trial": label if is_numbered else number, "state": last.get("state", COMPLETE)}
        for entry in trial:
            entry.facts.update(shared, repeat=last.get("repeat", repeats[design]))
        repeats[design] += 1
        trials.append(trial)
    return sorted(trials, key=lambda trial: trial[0].facts["trial"])


def _clash(earlier: _Entry, later: _Entry) -> str | None:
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


def _key(design: Values) -> str:
    return json.dumps(design, sort_keys=True)
