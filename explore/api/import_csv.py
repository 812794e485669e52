"""`import`: results made elsewhere become a study."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from engines.player_specs import RANDOM
from explore.errors import InputError
from explore.importing.columns import AMBIGUOUS, CsvColumn, HeadingMap
from explore.importing.rows import read_rows
from explore.importing.sheet import CsvSheet, read_sheet, without_totals
from explore.space.space import AXIS_MARKER
from explore.store.database import Database, study_lock
from explore.store.imported import ImportedRow, save_imported
from explore.store.location import DEFAULT_DB, StrPath
from explore.units import parse_flag, parse_name
from measure.text import format_list, pluralize

_MANY_TRIALS = 6  # with fewer, it is no surprise that each has a value of its own


def import_csv(
    file: StrPath,
    *,
    study: str | None = None,
    columns: Mapping[str, str] | None = None,
    db: StrPath = DEFAULT_DB,
) -> dict[str, Any]:
    """Stores the file's runs as a new study, and returns what `import --json` prints.

    `study` defaults to the file's stem. `columns` maps a heading to our name for it, or to "" to
    leave its column out.
    """
    path, headings = Path(file).expanduser(), HeadingMap(columns or {})
    name = parse_flag("--study", path.stem if study is None else study, parse_name)
    sheet = read_sheet(path, headings)
    found = headings.columns(sheet.header.cells, sheet.place(sheet.header))
    sheet = without_totals(sheet, found)
    _check_unnamed(sheet)
    rows = read_rows(sheet, found)

    last = list({row.facts["trial"]: row for row in rows}.values())
    parameters = [column.name for column in found.values() if not column.is_fact]
    values: dict[str, set[Any]] = {
        name: {row.design.get(name) for row in last} for name in parameters
    }
    axes = {name: sorted(seen - {None}) for name, seen in values.items() if len(seen) > 1}
    fixed = {name: next(iter(seen)) for name, seen in values.items() if name not in axes}
    metric = _metric(rows)
    fingerprint = dict.fromkeys(["game", "agent", "rules_version"])
    fingerprint |= {"objective.metric": metric, "objective.opponent": RANDOM}
    fingerprint |= {f"parameters.{name}": fixed.get(name, AXIS_MARKER) for name in parameters}
    source = {"file": path.name, "columns": dict(columns or {})}
    space = {"imported": source, "axes": axes, "runs": len(last), "outside": []}
    varied = [
        ImportedRow({k: v for k, v in row.design.items() if k in axes}, row.facts) for row in rows
    ]

    database = Database(db, create=True)
    with study_lock(database, name):
        save_imported(database, name, fingerprint, space, varied)
    known = {fact for row in rows for fact in row.facts}
    return {
        "study": name,
        "rows": len(rows),
        "trials": len(last),
        "designs": len({frozenset(row.design.items()) for row in last}),
        "axes": axes,
        "fixed": fixed,
        "metric": metric,
        "unknown": [f for f in ("node_hours", "energy_mwh", "checkpoint") if f not in known],
        "warnings": _warnings(sheet, list(found.values()), last, axes),
    }


def _check_unnamed(sheet: CsvSheet) -> None:
    """A first column with no heading is a data frame's index."""
    for position, heading in enumerate(sheet.header.cells):
        filled = (line for line in sheet.rows if line.cells[position])
        wrong = (line for line in filled if position or not line.cells[0].isdecimal())
        if not heading and (line := next(wrong, None)):
            raise InputError(
                f"{sheet.place(line)}: column {position + 1} has a value, but no heading"
            )


def _metric(rows: Sequence[ImportedRow]) -> str:
    """The score, if that is all there is, or if it is what our export says was the objective."""
    facts = [row.facts for row in rows if "games" in row.facts]
    has_rates = all("wins" in each or "win_rate" in each for each in facts)
    is_objective = all("score" in each and each["score"] == each.get("objective") for each in facts)
    return (
        "score"
        if not has_rates or (is_objective and any(f.get("draws") for f in facts))
        else "win_rate"
    )


def _warnings(
    sheet: CsvSheet,
    columns: Sequence[CsvColumn],
    trials: Sequence[ImportedRow],
    axes: Mapping[str, list[Any]],
) -> list[str]:
    found = [
        f"Each trial has its own {column.heading}, so none repeats another. If that is no "
        f"parameter, import again with --column '{column.heading}=' to leave it out."
        for column in columns
        if len(axes.get(column.name, ())) == len(trials) >= _MANY_TRIALS
    ]
    for column in columns:
        if column.name == "opponent":
            found.append(
                "The opponent is taken for a parameter, but a report calls every result one "
                "against random. Import each opponent's rows as a study."
            )
        elif (
            column.is_fact and column.name in AMBIGUOUS and "win_rate_low" not in sheet.header.cells
        ):
            found.append(
                f"{column.heading} is taken for a record of each checkpoint. If it is a "
                f"parameter, import again with --column '{column.heading}=budget_{column.name}'."
            )
    if sheet.skipped:
        numbers = format_list([line.number for line in sheet.skipped])
        found.append(f"Rows that were taken for notes or sums, and left out: {numbers}.")
    if blank := sum("games" not in row.facts for row in trials):
        found.append(f"There is no result for {pluralize(blank, 'trial')}.")
    copies = Counter(tuple(line.cells) for line in sheet.rows)
    has_labels = {"repeat", "seed"} & {column.name for column in columns}
    if has_labels and (
        twice := [line.number for line in sheet.rows if copies[tuple(line.cells)] > 1]
    ):
        found.append(f"Rows that are the same as another, and were all kept: {format_list(twice)}.")
    return found
