"""Works out from the ledger what trials, checkpoints and probes have cost.

The ledger is never rewritten, so it also holds work that was lost. A trial's cost includes that.
A checkpoint's cost and the cost model count only the retained cost: what went into the results.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa
from numpy.typing import NDArray

from engines.events import BUDGETED_PHASES, Phase, ResumePoint
from engines.player_specs import RANDOM
from explore.space.space import Run
from explore.store import schema
from explore.store.database import Database
from explore.store.queries import select_latest, select_rows
from explore.store.study import StoredStudy
from measure.meter import COMPONENTS, overall_method
from measure.power import MIXED
from measure.results import SELECTION
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

ATTEMPT_KEY = ["trial", "attempt"]
CHECKPOINT_KEY = [*ATTEMPT_KEY, "checkpoint"]
COST_COLUMNS = ["node_hours", "energy_mwh"]
AMOUNT_COLUMNS = ["wall_seconds", "cpu_seconds", "work", *COST_COLUMNS]

_USAGE_KEY = [*ATTEMPT_KEY, "meter_id", "phase"]
_JOULE_COLUMNS = [f"{component}_j" for component in COMPONENTS]
_USAGE_COLUMNS = ["work", "wall_seconds", "node_seconds", "cpu_seconds", *_JOULE_COLUMNS]


class RetainedCosts:
    """Finds the ledger entries that went into an attempt's results.

    Those are the attempt's own, and those of earlier attempts up to the snapshots that they
    handed on. An entry in which a snapshot fell is split by training time. Stalls never count.
    `attempts` has the study's rows of `schema.attempts`.
    """

    def __init__(self, attempts: pd.DataFrame) -> None:
        self._resume_points: dict[int, dict[int, ResumePoint]] = defaultdict(dict)  # trial, attempt
        columns = [*ATTEMPT_KEY, "from_checkpoint", "from_iterations", "from_train_seconds"]
        resumed = attempts[attempts.from_train_seconds > 0]
        for trial, attempt, *resume_point in resumed[columns].to_numpy():
            self._resume_points[trial][attempt] = ResumePoint(*resume_point)

    def shares(self, entries: pd.DataFrame, attempt_of: pd.Series) -> pd.Series:
        """Returns the share of each of `entries` that went into attempt `attempt_of[trial]`."""
        is_own = (entries.attempt == entries.trial.map(attempt_of)).fillna(False)
        shares, rows_of = is_own.to_numpy(float, copy=True), entries.groupby("trial").indices
        for trial in self._resume_points.keys() & rows_of.keys():
            rows = rows_of[trial]
            shares[rows] = self._trial_shares(entries.iloc[rows], trial, attempt_of[trial])
        return (entries.phase != Phase.STALLED) * shares

    def retain(
        self, entries: pd.DataFrame, attempt_of: pd.Series, amounts: list[str]
    ) -> pd.DataFrame:
        """Returns `entries` as if attempt `attempt_of[trial]` had done all that went into it.

        The columns `amounts` are scaled by `shares`, and entries with no share are left out.
        """
        shares = self.shares(entries, attempt_of)
        scaled = entries.assign(**entries[amounts].astype(float).mul(shares, axis=0))[shares > 0]
        return scaled.assign(attempt=scaled.trial.map(attempt_of).astype("Int64"))

    def _trial_shares(self, entries: pd.DataFrame, trial: int, attempt: int) -> NDArray[np.float64]:
        """Returns `shares` for one trial's entries, following its snapshots back from `attempt`."""
        resume_points = self._resume_points[trial]
        attempts, checkpoints, seconds = (
            entries[name].to_numpy(float) for name in ("attempt", "checkpoint", "wall_seconds")
        )
        train_seconds = seconds * entries.phase.isin(BUDGETED_PHASES).to_numpy()
        shares: NDArray[np.float64] = (attempts == attempt).astype(float)
        while snapshot := resume_points.get(attempt):
            attempt -= 1
            before = (attempts == attempt) & (checkpoints < snapshot.checkpoint)
            # The snapshot fell somewhere in these, and before their checkpoint's evaluation.
            around = (attempts == attempt) & (checkpoints == snapshot.checkpoint)
            around &= (entries.phase != Phase.EVALUATE).to_numpy()
            start = resume_points.get(attempt, ResumePoint())
            saved = snapshot.train_seconds - start.train_seconds - train_seconds[before].sum()
            shares[before] = 1
            if total := train_seconds[around].sum():
                shares[around] = np.clip(saved / total, 0, 1)
        return shares.round(9)  # so that rounding errors do not show as lost work


class CostLedger:
    """A study's ledger in node-hours and MWh, from which its frames take their costs.

    `stored` has the study's rows of each table, and `meters` is its exported table of meters.

    `entries` is the ledger with `host`, `node_hours`, `energy_mwh` after PUE, `energy_method`,
    `retained_share` for the trial's latest attempt, and the rest as `lost_node_hours`.
    """

    def __init__(self, stored: Mapping[sa.Table, pd.DataFrame], meters: pd.DataFrame) -> None:
        self._retained_costs = RetainedCosts(stored[schema.attempts])
        self._latest_attempt = stored[schema.trials].set_index("trial").attempt
        ledger, meters = stored[schema.ledger], meters.set_index("meter")
        # A GPU's counter says nothing about figures that hold none of its energy.
        has_gpu = (ledger.gpu_j > 0).groupby(ledger.meter_id).any()
        gpu_methods = meters.gpu_method.where(has_gpu.reindex(meters.index, fill_value=False))
        methods = zip(meters.cpu_method, meters.ram_method, gpu_methods, strict=True)
        method_of = dict(zip(meters.index, map(overall_method, methods), strict=True))
        shares = self._retained_costs.shares(ledger, self._latest_attempt)
        hours = ledger.node_seconds / SECONDS_PER_HOUR
        self.entries = ledger.assign(
            retained_share=shares,
            lost_node_hours=hours * (1 - shares) * ledger.trial.notna(),
            host=ledger.meter_id.map(meters.host),
            node_hours=hours,
            energy_mwh=total_mwh(ledger, "{}_j") * ledger.meter_id.map(meters.pue).astype(float),
            energy_method=ledger.meter_id.map(method_of),
        )

    @cached_property
    def retained(self) -> pd.DataFrame:
        """The part of `entries` that went into each trial's latest attempt, as if all its own."""
        return self._retained_costs.retain(self.entries, self._latest_attempt, AMOUNT_COLUMNS)

    def cost_of_checkpoint(self, trial: int, attempt: int, checkpoint: int) -> NDArray[np.float64]:
        """Returns the node-hours, MWh and training node-hours of any attempt's checkpoint."""
        entries = self.entries
        entries = entries[(entries.trial == trial) & (entries.checkpoint <= checkpoint)]
        entries = self._retained_costs.retain(entries, pd.Series({trial: attempt}), COST_COLUMNS)
        train_node_hours = entries.node_hours[entries.phase.isin(BUDGETED_PHASES)].sum()
        return np.array([*entries[COST_COLUMNS].sum(skipna=False), train_node_hours])


def sum_entries(
    entries: pd.DataFrame, keys: list[str], amounts: list[str], *, with_overhead: bool = False
) -> pd.DataFrame:
    """Sums the `amounts` of `CostLedger.entries` by `keys`, and gives each sum its energy method.

    A sum that has an unknown part is unknown. `with_overhead` keeps the entries of no trial.
    """
    groups = entries.groupby(keys, dropna=not with_overhead)
    totals, methods = groups[amounts].sum(skipna=False), groups.energy_method
    method = methods.first().astype(object).mask(methods.nunique() > 1, MIXED)
    return totals.assign(energy_method=method.where(totals.energy_mwh.notna())).reset_index()


def cumulative_costs(entries: pd.DataFrame) -> pd.DataFrame:
    """Returns what each attempt in `entries` had cost by each of its checkpoints."""
    costs = [*COST_COLUMNS, "train_node_hours"]
    training = entries.node_hours.where(entries.phase.isin(BUDGETED_PHASES), 0)
    totals = sum_entries(entries.assign(train_node_hours=training), CHECKPOINT_KEY, costs)
    totals[costs] = totals.groupby(ATTEMPT_KEY)[costs].cumsum(skipna=False)
    return totals


def total_mwh(frame: pd.DataFrame, template: str) -> pd.Series:
    """Sums in MWh the columns of joules in `frame` that `template` names for each component."""
    joules = frame[[template.format(component) for component in COMPONENTS]]
    return joules.sum(axis=1, min_count=1) / JOULES_PER_MWH


class PhaseUsage(NamedTuple):
    """The work that a phase did, and what that took."""

    work: int  # positions evaluated, samples trained on, or games simulated; 1 for a setup
    node_seconds: float
    cpu_seconds: float
    joules: float | None  # before PUE

    def plus(self, other: "PhaseUsage") -> "PhaseUsage":
        """Returns the sum of this and an `other` usage."""
        joules = None if self.joules is None or other.joules is None else self.joules + other.joules
        seconds = self.node_seconds + other.node_seconds, self.cpu_seconds + other.cpu_seconds
        return PhaseUsage(self.work + other.work, *seconds, joules)


class AttemptUsage(NamedTuple):
    """What an attempt did, on all its hosts. A complete trial that was resumed counts as one."""

    run: Run
    meter_id: int
    is_complete: bool  # whether `phases` holds all of the trial's work
    phases: dict[str, PhaseUsage]
    iterations: int  # that it completed
    iteration_work: dict[str, int | None]  # the work in those iterations, by phase
    games: int  # against each opponent, as a mean over its checkpoints; 0 if it has none


class ProbeUsage(NamedTuple):
    """What a probe timed."""

    fingerprint: dict[str, Any]  # with a value for every parameter
    meter_id: int
    phases: dict[str, PhaseUsage]


def stored_usage(
    database: Database, study: StoredStudy
) -> tuple[list[AttemptUsage], list[ProbeUsage]]:
    """Returns what the attempts and the probes of `study` did and took, for the cost model."""
    with database.transaction() as connection:
        trials = {row.trial: row for row in connection.execute(select_rows(schema.trials, study))}
        probes = connection.execute(select_rows(schema.probes, study)).all()
        sums: list[Any] = [*connection.execute(_select_ledger_sums(study))]
        iteration_rows = connection.execute(_select_iteration_sums(study))
        iteration_sums = {(row.trial, row.attempt): row for row in iteration_rows}
        games = _mean_games(connection, study)
        resumed_sums, mixed_trials = _resumed_sums(connection, study)
    resumed = {entry.trial for entry in resumed_sums}
    sums = [entry for entry in sums if entry.trial not in resumed] + resumed_sums

    phases: dict[tuple[int, int], dict[str, PhaseUsage]] = defaultdict(dict)
    meter_ids: dict[tuple[int, int], int] = {}  # one of each attempt's
    for entry in sums:
        if entry.trial is not None and entry.phase != Phase.STALLED:
            key, usage = (entry.trial, entry.attempt), _phase_usage(entry.work, entry)
            meter_ids[key] = entry.meter_id
            if earlier := phases[key].get(entry.phase):
                usage = earlier.plus(usage)
            phases[key][entry.phase] = (
                usage._replace(work=1) if entry.phase == Phase.SETUP else usage
            )
    attempts = []
    for (number, attempt), by_phase in phases.items():
        trial, iterations = trials[number], iteration_sums.get((number, attempt))
        is_complete = (trial.state, trial.attempt) == (schema.COMPLETE, attempt)
        record = AttemptUsage(
            run=Run(trial.design, trial.repeat),
            meter_id=meter_ids[number, attempt],
            is_complete=is_complete and number not in mixed_trials,
            phases=by_phase,
            iterations=iterations.iterations if iterations else 0,
            iteration_work={name: getattr(iterations, name, None) for name in BUDGETED_PHASES},
            games=games.get(number, 0),
        )
        attempts.append(record)
    return attempts, _probe_usage(probes, sums)


def _resumed_sums(connection: sa.Connection, study: StoredStudy) -> tuple[list[Any], set[int]]:
    """Returns the retained ledger sums of the complete trials that went on from a snapshot.

    Trials that ran on several kinds of hardware get no sums, and are returned as a set.
    """
    attempts, ledger, meters = schema.attempts, schema.ledger, schema.meters
    latest = select_latest(attempts, study).where(
        attempts.c.state == schema.COMPLETE,
        (attempts.c.from_iterations > 0) | (attempts.c.from_train_seconds > 0),
    )
    if not (attempt_of := {row.trial: row.attempt for row in connection.execute(latest)}):
        return [], set()
    trials = latest.with_only_columns(attempts.c.trial).order_by(None)
    hardware = sa.cast(meters.c.hardware, sa.Text).label("hardware")
    query = select_rows(ledger, study).join(meters).add_columns(hardware)
    if (entries := pd.read_sql(query.where(ledger.c.trial.in_(trials)), connection)).empty:
        return [], set()
    retained_costs = RetainedCosts(pd.read_sql(select_rows(attempts, study), connection))
    entries = retained_costs.retain(entries, pd.Series(attempt_of), _USAGE_COLUMNS)
    is_mixed = entries.groupby("trial").hardware.transform("nunique") > 1
    entries["meter_id"] = entries.groupby("trial").meter_id.transform("max")
    sums = entries[~is_mixed].groupby(_USAGE_KEY)[_USAGE_COLUMNS].sum(min_count=1).reset_index()
    sums = sums.astype({"work": int}).astype(object).where(sums.notna(), None)
    return list(sums.itertuples()), set(entries.trial[is_mixed])


def _mean_games(connection: sa.Connection, study: StoredStudy) -> dict[int, int]:
    """Returns each trial's mean games at a checkpoint, in the last attempt that played any."""
    match = schema.matches.c
    games = sa.func.sum(match.wins + match.draws + match.losses)
    query = sa.select(match.trial, games, sa.func.count(match.checkpoint.distinct()))
    query = query.filter_by(study_id=study.id, purpose=SELECTION, opponent=RANDOM)
    rows = connection.execute(query.group_by(match.trial, match.attempt).order_by(match.attempt))
    return {trial: round(total / checkpoints) for trial, total, checkpoints in rows}


def _probe_usage(probes: Sequence[Any], sums: Sequence[Any]) -> list[ProbeUsage]:
    """Shares out what all of a meter's probes cost among their phases, by wall time."""
    totals = {entry.meter_id: entry for entry in sums if entry.phase == Phase.PROBE}
    usages = []
    for probe in probes:
        if total := totals.get(probe.meter_id):
            phases = {
                phase: _phase_usage(work, total, share=seconds / total.wall_seconds)
                for phase, (seconds, work) in probe.laps.items()
            }
            usages.append(ProbeUsage(probe.terms, probe.meter_id, phases))
    return usages


def _phase_usage(work: int, entry: Any, share: float = 1) -> PhaseUsage:
    known = [joules for name in _JOULE_COLUMNS if (joules := getattr(entry, name)) is not None]
    total_joules = share * sum(known) if known else None
    return PhaseUsage(work, share * entry.node_seconds, share * entry.cpu_seconds, total_joules)


def _sum(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """Sums a column in its own type, where PostgreSQL would make a decimal of large integers."""
    return sa.cast(sa.func.sum(column), column.type)


def _select_ledger_sums(study: StoredStudy) -> sa.Select[Any]:
    keys = [schema.ledger.c[name] for name in _USAGE_KEY]
    sums = (_sum(schema.ledger.c[name]).label(name) for name in _USAGE_COLUMNS)
    return sa.select(*keys, *sums).filter_by(study_id=study.id).group_by(*keys).order_by(*keys)


def _select_iteration_sums(study: StoredStudy) -> sa.Select[Any]:
    row = schema.iterations.c
    sums = (_sum(row[f"{phase}_work"]).label(phase.value) for phase in BUDGETED_PHASES)
    query = sa.select(row.trial, row.attempt, sa.func.count().label("iterations"), *sums)
    query = query.filter_by(study_id=study.id).group_by(row.trial, row.attempt)
    return query.having(sa.func.min(row.iteration) == 1)  # else a later attempt took the first ones
