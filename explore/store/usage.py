"""What each of a study's attempts and probes did and took, for the cost model."""

from collections import defaultdict
from typing import Any, NamedTuple

import sqlalchemy as sa

from engines.events import BUDGETED, Phase
from explore.space.space import Run
from explore.store import schema
from explore.store.database import Database, Study
from measure.meter import COMPONENTS


class Used(NamedTuple):
    work: int
    node_seconds: float
    cpu_seconds: float
    joules: float | None  # before PUE


class Attempt(NamedTuple):
    run: Run
    meter_id: int
    is_complete: bool
    phases: dict[str, Used]
    iterations: int  # that it completed
    iterated: dict[str, int | None]  # the work in those, by phase


class Probe(NamedTuple):
    terms: dict[str, Any]
    meter_id: int
    phases: dict[str, Used]


def stored_usage(database: Database, study: Study) -> tuple[list[Attempt], list[Probe]]:
    with database.transaction() as connection:
        entries = connection.execute(_ledger_sums(study)).all()
        iterated = {
            (row.trial, row.attempt): row for row in connection.execute(_iteration_sums(study))
        }
        trials, probes = (
            connection.execute(table.select().filter_by(study_id=study.id)).all()
            for table in (schema.trials, schema.probes)
        )
    phases: dict[tuple[int, int, int], dict[str, Used]] = defaultdict(dict)
    for entry in entries:
        if entry.trial is not None:
            work = 1 if entry.phase == Phase.SETUP else entry.work
            key = entry.trial, entry.attempt, entry.meter_id
            phases[key][entry.phase] = _used(work, entry)

    attempts, by_number = [], {row.trial: row for row in trials}
    for (trial, attempt, meter_id), used in phases.items():
        row, sums = by_number[trial], iterated.get((trial, attempt))
        attempts.append(
            Attempt(
                run=Run(row.design, row.repeat),
                meter_id=meter_id,
                is_complete=(row.state, row.attempt) == (schema.COMPLETE, attempt),
                phases=used,
                iterations=sums.iterations if sums else 0,
                iterated={phase: getattr(sums, phase, None) for phase in BUDGETED},
            )
        )

    probing = {entry.meter_id: entry for entry in entries if entry.phase == Phase.PROBE}
    timed = (row for row in probes if row.meter_id in probing)
    return attempts, [_probe(row, probing[row.meter_id]) for row in timed]


def _probe(row: Any, entry: Any) -> Probe:
    """A lap costs its share of what all its meter's probes did."""
    phases = {
        phase: _used(work, entry, share=seconds / entry.wall_seconds)
        for phase, (seconds, work) in row.laps.items()
    }
    return Probe(row.terms, row.meter_id, phases)


def _used(work: int, entry: Any, share: float = 1) -> Used:
    parts = [getattr(entry, f"{component}_j") for component in COMPONENTS]
    joules = share * sum(filter(None, parts)) if any(part is not None for part in parts) else None
    return Used(work, share * entry.node_seconds, share * entry.cpu_seconds, joules)


def _ledger_sums(study: Study) -> sa.Select[Any]:
    entry = schema.ledger.c
    keys = entry.trial, entry.attempt, entry.meter_id, entry.phase
    amounts = ["work", "wall_seconds", "node_seconds", "cpu_seconds"]
    amounts += [f"{component}_j" for component in COMPONENTS]
    sums = (sa.func.sum(entry[name]).label(name) for name in amounts)
    return sa.select(*keys, *sums).filter_by(study_id=study.id).group_by(*keys).order_by(*keys)


def _iteration_sums(study: Study) -> sa.Select[Any]:
    row = schema.iterations.c
    sums = (sa.func.sum(row[f"{phase}_work"]).label(phase.value) for phase in BUDGETED)
    query = sa.select(row.trial, row.attempt, sa.func.count().label("iterations"), *sums)
    return query.filter_by(study_id=study.id).group_by(row.trial, row.attempt)
