"""`import`: makes a study of results that were produced elsewhere."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from engines.result_names import opponent_name
from explore.importing.formats import OURS, Role
from explore.importing.headings import AMBIGUOUS_COLUMNS, STEP_HOURS, Column
from explore.importing.table import ImportedTable, ImportOptions, read_table
from explore.space.space import AXIS_MARKER
from explore.store.database import Database, ImportedRow, study_lock
from explore.store.location import DEFAULT_DB, StrPath
from explore.units import check_count, parse_direction, parse_flag, parse_name
from measure.objective import Objective
from measure.text import format_list, pluralize

_MAX_GAMES = 10**9
_MANY_TRIALS = 6  # with fewer, it is no surprise that each has a value of its own
_FACT_WORDS = {STEP_HOURS: "node_hours", "id": "run id", "is_done": "state", "parent": "run id"}


def import_csv(
    file: StrPath,
    *,
    study: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    source: str | None = None,
    metric: str | None = None,
    direction: str | None = None,
    opponent: str | None = None,
    games: int | None = None,
    node_cores: int | None = None,
    db: StrPath = DEFAULT_DB,
) -> dict[str, Any]:
    """Stores the runs in a table as a new study.

    An import is all or nothing, and never changes an existing study or its source.

    Args:
        file: A CSV file or an `.xlsx` workbook with a row for each run or checkpoint, an Optuna
            database in SQLite, or the folder of an experiment of Ray Tune's.
        study: The new study's name. The default is the file's name without its extension.
        columns: Maps a heading in the file to our name for it, to `parameter` or `metric`, or to
            `""` to drop its column.
        encoding: A CSV file's encoding, such as `"shift_jis"`. By default UTF-8, UTF-16 or
            Windows-1252 is detected.
        source: The worksheet or the Optuna study to read, if there are several.
        metric: The column that ranks the designs.
        direction: `maximize` or `minimize`, if the metric's name does not say.
        opponent: The opponent that the results are against. Of a table that has several, only its
            rows are read.
        games: The number of games behind each rate, where the table has none.
        node_cores: The cores of a node, by which a job in `sacct` is charged its CPUs' share.
        db: An SQLite file, which is created if need be, or a PostgreSQL URL.

    Returns:
        What `import --json` prints:

        - The name of the `study`, the table's `format`, and the `encoding` of a text file.
        - The numbers of `rows`, `trials` and `designs`, and the values of the `axes` and of the
          `fixed` parameters.
        - `columns`: each `heading`, with its `role` (`fact`, `parameter`, `metric` or `skipped`),
          our `name` for it, and any `reason`.
        - The `metric` that ranks the designs, or null, with any `direction` and `opponent`.
        - Which of `node_hours`, `energy_mwh` and `checkpoint` are `unknown`, and the `warnings`.
    """
    path = Path(os.fspath(file).removeprefix("sqlite:///")).expanduser()
    default_name = path.resolve().name if path.is_dir() else path.stem
    name = parse_flag("--study", default_name if study is None else study, parse_name)
    check_count("--games", games, _MAX_GAMES)
    check_count("--node-cores", node_cores)
    options = ImportOptions(
        dict(columns or {}),
        encoding,
        source,
        metric,
        parse_flag("--direction", direction, parse_direction),
        parse_flag("--opponent", opponent, lambda text: opponent_name(parse_name(text))),
        games,
        node_cores,
    )
    table = read_table(path, options, name)
    rows, objective = table.rows, table.objective

    trials = list({row.facts["trial"]: row for row in rows}.values())  # the last row of each
    parameters, metrics = (_names(table.columns, role) for role in (Role.PARAMETER, Role.METRIC))
    values: dict[str, set[Any]] = {p: {row.design.get(p) for row in trials} for p in parameters}
    axes = {p: sorted(seen - {None}) for p, seen in values.items() if len(seen) > 1}
    fixed = {p: next(iter(seen)) for p, seen in values.items() if p not in axes}

    fingerprint = dict.fromkeys(["game", "agent", "rules_version"])
    fingerprint |= {f"objective.{k}": v for k, v in (objective or Objective())._asdict().items()}
    fingerprint |= {f"parameters.{p}": fixed.get(p, AXIS_MARKER) for p in parameters}
    space = {"imported": _stored_source(path, options, table), "axes": axes, "runs": len(trials)}
    space |= {"outside": [], "metrics": metrics, "opponent": table.opponent or ""}
    if fixed:
        rows = [
            row._replace(design={p: v for p, v in row.design.items() if p in axes}) for row in rows
        ]
    database = Database(db, create=True)
    with study_lock(database, name):
        database.add_study(name, {"fingerprint": fingerprint, "space": space}, rows)

    known = set().union(*(row.facts for row in rows))
    return {
        "study": name,
        "format": table.tool.name,
        "encoding": table.sheet.encoding,
        "rows": len(rows),
        "trials": len(trials),
        "designs": len({tuple(row.design.items()) for row in trials}),
        "axes": axes,
        "fixed": fixed,
        "columns": [_column_json(column) for column in table.columns if column.heading],
        "metric": objective and objective.metric,
        "direction": objective and objective.direction,
        "opponent": table.opponent,
        "unknown": [f for f in ("node_hours", "energy_mwh", "checkpoint") if f not in known],
        "warnings": [
            *table.notes,
            *_column_warnings(table, len(trials), axes),
            *_row_warnings(table, trials),
        ],
    }


def _names(columns: Sequence[Column], role: Role) -> list[str]:
    return [column.name for column in columns if column.role == role]


def _stored_source(path: Path, options: ImportOptions, table: ImportedTable) -> dict[str, Any]:
    """Returns what a study stores of its import, so that its report can give the command."""
    given = {k.replace("_", "-"): v for k, v in options._asdict().items() if v is not None}
    source = {"file": path.name, "columns": given.pop("columns")}
    if given.pop("encoding", None) and table.sheet.encoding:
        source["encoding"] = table.sheet.encoding
    return source | {"options": given}


def _column_json(column: Column) -> dict[str, Any]:
    name = _FACT_WORDS.get(column.name, column.name) if column.role == Role.FACT else column.name
    return {
        "heading": column.heading,
        "role": column.role.value,
        "name": None if column.role == Role.SKIPPED else name,
        "reason": column.reason or None,
    }


def _column_warnings(
    table: ImportedTable, num_trials: int, axes: Mapping[str, list[Any]]
) -> Iterator[str]:
    for column in table.columns:
        is_guess = column.role == Role.PARAMETER and not (table.tool.prefixes or column.is_chosen)
        if is_guess and len(axes.get(column.name, ())) == num_trials >= _MANY_TRIALS:
            yield (
                f"Each trial has its own {column.heading}, so none repeats another. If that is no "
                f"parameter, import again with --column '{column.heading}=metric', or with "
                f"--column '{column.heading}=' to leave it out."
            )
        if column.role == Role.FACT and column.name in AMBIGUOUS_COLUMNS and table.tool is not OURS:
            yield (
                f"{column.heading} is taken for a record of each checkpoint. If it is a "
                f"parameter, import again with --column '{column.heading}=parameter'."
            )


def _row_warnings(table: ImportedTable, trials: Sequence[ImportedRow]) -> Iterator[str]:
    if objective := table.objective:
        ranked = {
            facts["trial"]
            for _, facts in table.rows
            if (
                objective.metric in facts.get("metrics", ())
                if objective.direction
                else "games" in facts
            )
        }
        if without_result := len(trials) - len(ranked):
            yield f"There is no result for {pluralize(without_result, 'trial')}."
    if 0 < (unpriced := sum("node_hours" not in facts for _, facts in trials)) < len(trials):
        yield f"There is no cost for {pluralize(unpriced, 'trial')}, so the total is a lower bound."
    if {"repeat", "seed"} & set(_names(table.columns, Role.FACT)):
        copies = Counter(tuple(row.cells) for row in table.sheet.rows)
        if len(copies) < len(table.sheet.rows):
            numbers = [row.number for row in table.sheet.rows if copies[tuple(row.cells)] > 1]
            yield f"Rows that are the same as another, and were all kept: {format_list(numbers)}."
