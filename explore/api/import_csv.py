"""`import`: makes a study of results that were produced elsewhere."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from engines.player_specs import RANDOM
from explore.importing.rows import read_rows
from explore.importing.sheet import AMBIGUOUS_COLUMNS, CsvSheet, read_sheet
from explore.space.space import AXIS_MARKER
from explore.store.database import Database, ImportedRow, study_lock
from explore.store.location import DEFAULT_DB, StrPath
from explore.units import parse_flag, parse_name
from measure.text import format_list, pluralize

_MANY_TRIALS = 6  # with fewer, it is no surprise that each has a value of its own


def import_csv(
    file: StrPath,
    *,
    study: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    db: StrPath = DEFAULT_DB,
) -> dict[str, Any]:
    """Stores the runs in a CSV file as a new study.

    An import is all or nothing, and never changes an existing study.

    Args:
        file: A CSV file with a row for each run, or for each checkpoint of each run.
        study: The new study's name. The default is the file's name without its extension.
        columns: Maps a heading in the file to our name for it, or to `""` to drop its column.
        encoding: The file's encoding, such as `"shift_jis"`. By default UTF-8, UTF-16 or
            Windows-1252 is detected.
        db: An SQLite file, which is created if need be, or a PostgreSQL URL.

    Returns:
        What `import --json` prints: the name of the `study`; the `encoding` that was read; the
        numbers of `rows`, `trials` and `designs`; the values of the `axes` and of the `fixed`
        parameters; the `metric` that ranks designs; which of `node_hours`, `energy_mwh` and
        `checkpoint` are `unknown`; and a list of `warnings`.
    """
    path, renames = Path(file).expanduser(), dict(columns or {})
    name = parse_flag("--study", path.stem if study is None else study, parse_name)
    sheet = read_sheet(path, renames, encoding)
    rows = read_rows(sheet)

    trials = list({row.facts["trial"]: row for row in rows}.values())  # the last row of each
    parameters = [column.name for column in sheet.columns.values() if not column.is_fact]
    values: dict[str, set[Any]] = {p: {row.design.get(p) for row in trials} for p in parameters}
    axes = {p: sorted(seen - {None}) for p, seen in values.items() if len(seen) > 1}
    fixed = {p: next(iter(seen)) for p, seen in values.items() if p not in axes}
    metric = _metric(rows)

    fingerprint = dict.fromkeys(["game", "agent", "rules_version"])
    fingerprint |= {"objective.metric": metric, "objective.opponent": RANDOM}
    fingerprint |= {f"parameters.{p}": fixed.get(p, AXIS_MARKER) for p in parameters}
    source = {"file": path.name, "columns": renames}
    if encoding is not None:
        source["encoding"] = sheet.encoding
    space = {"imported": source, "axes": axes, "runs": len(trials), "outside": []}
    stored_rows = [
        row._replace(design={p: value for p, value in row.design.items() if p in axes})
        for row in rows
    ]
    database = Database(db, create=True)
    with study_lock(database, name):
        database.add_study(name, {"fingerprint": fingerprint, "space": space}, stored_rows)

    known = {fact for row in rows for fact in row.facts}
    return {
        "study": name,
        "encoding": sheet.encoding,
        "rows": len(rows),
        "trials": len(trials),
        "designs": len({frozenset(row.design.items()) for row in trials}),
        "axes": axes,
        "fixed": fixed,
        "metric": metric,
        "unknown": [f for f in ("node_hours", "energy_mwh", "checkpoint") if f not in known],
        "warnings": _column_warnings(sheet, len(trials), axes) + _row_warnings(sheet, trials),
    }


def _metric(rows: Sequence[ImportedRow]) -> str:
    """Returns `score` if a row lacks a win rate, or if our own export ranked by score."""
    results = [row.facts for row in rows if "games" in row.facts]
    if not all("wins" in facts or "win_rate" in facts for facts in results):
        return "score"
    is_objective = all("score" in f and f["score"] == f.get("objective") for f in results)
    return "score" if is_objective and any(f.get("draws") for f in results) else "win_rate"


def _column_warnings(sheet: CsvSheet, num_trials: int, axes: Mapping[str, list[Any]]) -> list[str]:
    warnings = [
        f"Each trial has its own {column.heading}, so none repeats another. If that is no "
        f"parameter, import again with --column '{column.heading}=' to leave it out."
        for column in sheet.columns.values()
        if len(axes.get(column.name, ())) == num_trials >= _MANY_TRIALS
    ]
    is_our_export = "win_rate_low" in sheet.header.cells
    for column in sheet.columns.values():
        if column.name == "opponent":
            warnings.append(
                "The opponent is taken for a parameter, but a report calls every result one "
                "against random. Import each opponent's rows as a study."
            )
        elif column.is_fact and column.name in AMBIGUOUS_COLUMNS and not is_our_export:
            warnings.append(
                f"{column.heading} is taken for a record of each checkpoint. If it is a "
                f"parameter, import again with --column '{column.heading}=budget_{column.name}'."
            )
    return warnings


def _row_warnings(sheet: CsvSheet, trials: Sequence[ImportedRow]) -> list[str]:
    warnings = []
    if sheet.skipped:
        numbers = format_list([row.number for row in sheet.skipped])
        warnings.append(f"Rows that were taken for notes or sums, and left out: {numbers}.")
    if without_result := sum("games" not in trial.facts for trial in trials):
        warnings.append(f"There is no result for {pluralize(without_result, 'trial')}.")
    if any(column.name in ("repeat", "seed") for column in sheet.columns.values()):
        copies = Counter(tuple(row.cells) for row in sheet.rows)
        if duplicates := [row.number for row in sheet.rows if copies[tuple(row.cells)] > 1]:
            numbers = format_list(duplicates)
            warnings.append(f"Rows that are the same as another, and were all kept: {numbers}.")
    return warnings
