"""What each of a study's attempts and probes did and took, for the cost model."""

from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from engines.events import BUDGETED_PHASES, Phase
from engines.player_specs import RANDOM
from explore.space.space import Run
from explore.store import schema
from explore.store.costs import RetainedCosts
from explore.store.database import Database
from explore.store.study import RecordedStudy
from measure.meter import COMPONENTS
from measure.results import SELECTION

_KEYS = ["trial", "attempt", "meter_id", "phase"]
_AMOUNTS = ["work", "wall_seconds", "node_seconds", "cpu_seconds"]
_AMOUNTS += [f"{component}_j" for component in COMPONENTS]


class PhaseUsage(NamedTuple):
    work: int
    node_seconds: float
    cpu_seconds: float
    joules: float | None  # before PUE


class AttemptUsage(NamedTuple):
    run: Run
    meter_id: int
    is_complete: bool
    phases: dict[str, PhaseUsage]
    iterations: int  # that it completed
    iteration_work: dict[str, int | None]  # the work in those, by phase
    games: int  # at its trial's mean checkpoint, against each opponent; 0 if it has none


class ProbeUsage(NamedTuple):
    terms: dict[str, Any]
    meter_id: int
    phases: dict[str, PhaseUsage]


def stored_usage(
    database: Database, study: RecordedStudy
) -> tuple[list[AttemptUsage], list[ProbeUsage]]:
    with database.transaction() as connection:
        entries: list[Any] = [*connection.execute(_ledger_sums(study))]
        iteration_work = {
            (row.trial, row.attempt): row for row in connection.execute(_iteration_sums(study))
        }
        games = _mean_games(connection, study)
        joined, are_parts = _joined(connection, study)
        trials, probes = (
            connection.execute(
                table.select().filter_by(study_id=study.id).order_by(*table.primary_key)
            ).all()
            for table in (schema.trials, schema.probes)
        )
    are_joined = {entry.trial for entry in joined}
    entries = [entry for entry in entries if entry.trial not in are_joined] + joined
    phases: dict[tuple[int, int, int], dict[str, PhaseUsage]] = defaultdict(dict)
    for entry in entries:
        if entry.trial is not None and entry.phase != Phase.STALLED:
            work = 1 if entry.phase == Phase.SETUP else entry.work
            key = entry.trial, entry.attempt, entry.meter_id
            phases[key][entry.phase] = _used(work, entry)

    attempts, by_number = [], {row.trial: row for row in trials}
    for (trial, attempt, meter_id), used in phases.items():
        row, sums = by_number[trial], iteration_work.get((trial, attempt))
        attempts.append(
            AttemptUsage(
                run=Run(row.design, row.repeat),
                meter_id=meter_id,
                is_complete=(row.state, row.attempt) == (schema.COMPLETE, attempt)
                and trial not in are_parts,
                phases=used,
                iterations=sums.iterations if sums else 0,
                iteration_work={phase: getattr(sums, phase, None) for phase in BUDGETED_PHASES},
                games=games.get(trial, 0),
            )
        )

    probing = {entry.meter_id: entry for entry in entries if entry.phase == Phase.PROBE}
    timed = (row for row in probes if row.meter_id in probing)
    return attempts, [_probe(row, probing[row.meter_id]) for row in timed]


def _joined(connection: sa.Connection, study: RecordedStudy) -> tuple[list[Any], set[int]]:
    """Ledger sums for the complete trials that took several attempts, as if the last did it all.

    It also returns those that must stay in parts, since unlike hardware did them.
    """
    made, ledger, meters = schema.attempts.c, schema.ledger, schema.meters
    resumed = sa.select(made.trial).filter_by(study_id=study.id, state=schema.COMPLETE)
    resumed = resumed.where(made.from_iterations > 0)
    hardware = sa.cast(meters.c.hardware, sa.Text).label("hardware")
    query = sa.select(ledger, hardware).join(meters).where(ledger.c.study_id == study.id)
    if (entries := pd.read_sql(query.where(ledger.c.trial.in_(resumed)), connection)).empty:
        return [], set()
    attempts = pd.read_sql(schema.attempts.select().filter_by(study_id=study.id), connection)
    heirs = attempts.groupby("trial").attempt.max()
    shares = RetainedCosts(attempts).shares(entries, heirs)
    entries = entries.assign(**entries[_AMOUNTS].astype(float).mul(shares, axis=0))[shares > 0]
    is_mixed = entries.groupby("trial").hardware.transform("nunique") > 1
    entries["meter_id"] = entries.groupby("trial").meter_id.transform("max")
    entries["attempt"] = entries.trial.map(heirs)
    sums = entries[~is_mixed].groupby(_KEYS)[_AMOUNTS].sum(min_count=1).reset_index()
    sums = sums.astype({"work": int}).astype(object).where(sums.notna(), None)
    return list(sums.itertuples()), set(entries.trial[is_mixed])


def _mean_games(connection: sa.Connection, study: RecordedStudy) -> dict[int, int]:
    """By trial, in its latest attempt that has any, since that takes over the earlier ones'."""
    match = schema.matches.c
    games = sa.func.sum(match.wins + match.draws + match.losses)
    query = sa.select(match.trial, match.attempt, games, sa.func.count(match.checkpoint.distinct()))
    query = query.filter_by(study_id=study.id, purpose=SELECTION, opponent=RANDOM)
    rows = connection.execute(query.group_by(match.trial, match.attempt).order_by(match.attempt))
    return {trial: round(total / tests) for trial, _, total, tests in rows}


def _probe(row: Any, entry: Any) -> ProbeUsage:
    """A lap costs its share of what all its meter's probes did."""
    phases = {
        phase: _used(work, entry, share=seconds / entry.wall_seconds)
        for phase, (seconds, work) in row.laps.items()
    }
    return ProbeUsage(row.terms, row.meter_id, phases)


def _used(work: int, entry: Any, share: float = 1) -> PhaseUsage:
    parts = [getattr(entry, f"{component}_j") for component in COMPONENTS]
    joules = share * sum(filter(None, parts)) if any(part is not None for part in parts) else None
    return PhaseUsage(work, share * entry.node_seconds, share * entry.cpu_seconds, joules)


def _sum(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """PostgreSQL would make a decimal of large integers."""
    return sa.cast(sa.func.sum(column), column.type)


def _ledger_sums(study: RecordedStudy) -> sa.Select[Any]:
    entry = schema.ledger.c
    keys = [entry[name] for name in _KEYS]
    sums = (_sum(entry[name]).label(name) for name in _AMOUNTS)
    return sa.select(*keys, *sums).filter_by(study_id=study.id).group_by(*keys).order_by(*keys)


def _iteration_sums(study: RecordedStudy) -> sa.Select[Any]:
    row = schema.iterations.c
    sums = (_sum(row[f"{phase}_work"]).label(phase.value) for phase in BUDGETED_PHASES)
    query = sa.select(row.trial, row.attempt, sa.func.count().label("iterations"), *sums)
    query = query.filter_by(study_id=study.id).group_by(row.trial, row.attempt)
    return query.having(sa.func.min(row.iteration) == 1)  # else a later attempt has the first ones
