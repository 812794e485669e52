"""Reads a study's trials and checkpoints as small records, without pandas or Optuna.

A trial's results are those of its latest attempt, which `schema.trials` names. Every reader gets
them through `select_latest`.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from engines.events import BUDGETED_PHASES, METRIC, Checkpoint, GameCounts, Phase
from engines.settings import Values
from explore.space.space import Run, Space
from explore.store import schema
from explore.store.database import Database
from explore.store.study import RecordedStudy, StoredStudy
from measure.meter import COMPONENTS
from measure.objective import RATE_METRICS, Objective
from measure.results import SELECTION
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

MAX_LOST_ATTEMPTS = 5  # in a row and with no progress; then a trial or any other job fails


class StoredTrial(NamedTuple):
    """A row of `schema.trials`."""

    number: int
    optuna_number: int  # differs from `number` once any trial has been retried; -1 in the finals
    run: Run
    attempt: int  # the latest, from 1
    state: str  # one of `schema.STATES`
    seed: int
    doublings: int = 0  # of the study's budget, in a long seed of the finals

    @property
    def is_finished(self) -> bool:
        """Whether the trial is complete or has failed."""
        return self.state in (schema.COMPLETE, schema.FAILED)


class CheckpointKey(NamedTuple):
    """Identifies a checkpoint in a database. The fields name the columns of `schema.origins`."""

    study: str
    trial: int
    attempt: int
    checkpoint: int


class StoredCheckpoint(NamedTuple):
    """What it takes to load a checkpoint of a trial's latest attempt."""

    attempt: int
    design: Values
    weights: str  # as `artifacts.stored_path` gives it; empty if the agent does not learn
    digest: str | None  # of the weights


class CheckpointScore(NamedTuple):
    """A checkpoint's evaluation results."""

    checkpoint: int
    train_seconds: float
    counts: GameCounts | None  # against the objective's opponent, unless a command gave a number
    strength: float  # the objective's value


class TrialCost(NamedTuple):
    """What all of a trial's attempts had cost by some point. The fields are exported names."""

    node_hours: float
    energy_mwh: float | None


def rate_of(counts: GameCounts, metric: str) -> float:
    """Returns the rate `metric`, `win_rate` or `score`, that `counts` give."""
    return counts.score if metric == "score" else counts.wins / counts.games


def strength_of(checkpoint: Checkpoint, objective: Objective) -> float | None:
    """Returns the value of the `objective` at `checkpoint`, or None if that has no such result."""
    results = checkpoint.results.get(objective.opponent)
    if results and objective.metric in RATE_METRICS:
        return rate_of(GameCounts.of(*results), objective.metric)
    return checkpoint.metrics.get(objective.metric) if objective.direction else None


def select_rows(table: sa.Table, study: StoredStudy) -> sa.Select[Any]:
    """Returns a query for the rows of `study` in `table`, in order of primary key."""
    return table.select().filter_by(study_id=study.id).order_by(*table.primary_key)


def select_latest(table: sa.Table, study: StoredStudy) -> sa.Select[Any]:
    """Returns `select_rows`, joined to `schema.trials` to keep only each trial's latest attempt."""
    trials = schema.trials
    return select_rows(table, study).join(trials, _same_trial(table, trials, "attempt"))


def stored_trials(database: Database, study: StoredStudy) -> list[StoredTrial]:
    """Returns the trials of `study` in order. An imported study has none."""
    return [
        StoredTrial(
            row.trial,
            row.optuna_number,
            Run(row.design, row.repeat),
            row.attempt,
            row.state,
            row.seed,
            row.doublings,
        )
        for row in database.read(select_rows(schema.trials, study))
    ]


def scoring_versions(database: Database, study: StoredStudy) -> set[int]:
    """Returns the versions of scoring by which the matches of `study` were played."""
    query = sa.select(schema.matches.c.scoring_version).filter_by(study_id=study.id).distinct()
    return {version for (version,) in database.read(query)}


def stored_checkpoints(
    database: Database, study: StoredStudy, trial: int
) -> dict[int, StoredCheckpoint]:
    """Returns the checkpoints of the latest attempt of trial number `trial`, by their numbers."""
    query = select_latest(schema.checkpoints, study).where(schema.trials.c.trial == trial)
    rows = database.read(query.add_columns(schema.trials.c.design))
    return {
        row.checkpoint: StoredCheckpoint(row.attempt, row.design, row.weights, row.digest)
        for row in rows
    }


def checkpoint_scores(
    database: Database, study: StoredStudy, trial: int | None = None
) -> defaultdict[int, list[CheckpointScore]]:
    """Returns the scores of each trial's checkpoints in order, or only of trial number `trial`.

    A paused or running trial has only the checkpoints before its snapshot, since it would make
    the later ones again.
    """
    trials, checkpoints, matches = schema.trials, schema.checkpoints, schema.matches
    query = (
        select_latest(checkpoints, study)
        .with_only_columns(*checkpoints.c["trial", "checkpoint", "train_seconds"])
        .outerjoin(schema.snapshots, _same_trial(trials, schema.snapshots))
        .where(
            trials.c.state.not_in([schema.PAUSED, schema.RUNNING])
            | (checkpoints.c.checkpoint < schema.snapshots.c.checkpoint),
            sa.true() if trial is None else trials.c.trial == trial,
        )
    )
    if study.is_self_reported:  # a running sweep may have learned its opponent since it was read
        [(space,)] = database.read(sa.select(schema.studies.c.space).filter_by(id=study.id))
        study = replace(study, space=space)
    metric, opponent, direction = study.objective
    found: dict[tuple[int, ...], tuple[float, GameCounts | None, float]] = {}
    if direction:
        readings = schema.readings
        is_metric = (readings.c.kind == METRIC) & (readings.c.name == metric)
        numbers = query.join(readings, _same_trial(checkpoints, readings, "attempt", "checkpoint"))
        for *key, seconds, value in database.read(
            numbers.add_columns(readings.c.total).where(is_metric)
        ):
            found[tuple(key)] = seconds, None, value
    if metric in RATE_METRICS:
        sums = (
            query.add_columns(*(sa.func.sum(matches.c[name]) for name in GameCounts._fields))
            .join(matches, _same_trial(checkpoints, matches, "attempt", "checkpoint"))
            .where(matches.c.purpose == SELECTION, matches.c.opponent == opponent)
            .group_by(*checkpoints.primary_key)
        )
        for *key, seconds, wins, draws, losses in database.read(sums):
            counts = GameCounts(wins, draws, losses)
            found[tuple(key)] = seconds, counts, rate_of(counts, metric)
    scores = defaultdict[int, list[CheckpointScore]](list)
    for (number, checkpoint), fields in sorted(found.items()):
        scores[number].append(CheckpointScore(checkpoint, *fields))
    return scores


def trial_cost(
    database: Database, study: StoredStudy, trial: int, checkpoint: int | None = None
) -> TrialCost:
    """Returns the cost so far of trial number `trial`, or of its work up to a `checkpoint`."""
    entry, meters = schema.ledger.c, schema.meters
    amounts = entry["node_seconds", *(f"{component}_j" for component in COMPONENTS)]
    query = (
        sa.select(meters.c.profile, *amounts)
        .join_from(schema.ledger, meters)
        .where(entry.study_id == study.id, entry.trial == trial)
        .where(sa.true() if checkpoint is None else entry.checkpoint <= checkpoint)
    )
    seconds, joules = 0.0, list[float | None]()
    for profile, node_seconds, *parts in database.read(query):
        known = [part for part in parts if part is not None]
        seconds += node_seconds
        joules.append(profile.get("pue", 1) * sum(known) if known else None)
    mwh = None if None in joules else sum(filter(None, joules)) / JOULES_PER_MWH
    return TrialCost(seconds / SECONDS_PER_HOUR, mwh)


def trial_durations(database: Database, study: StoredStudy) -> list[tuple[Run, float]]:
    """Returns the run and wall seconds of each trial of `study` that one attempt did whole.

    Long seeds of the finals are left out.
    """
    trials, attempts, ledger = schema.trials, schema.attempts, schema.ledger
    whole_attempts = sa.select(attempts.c.trial, attempts.c.attempt).filter_by(
        study_id=study.id, state=schema.COMPLETE, from_iterations=0, from_train_seconds=0
    )
    query = (
        sa.select(trials.c.design, trials.c.repeat, sa.func.sum(ledger.c.wall_seconds))
        .join_from(trials, ledger, _same_trial(trials, ledger))
        .where(trials.c.study_id == study.id, ledger.c.phase != Phase.STALLED)
        .where(trials.c.doublings == 0)
        .where(sa.tuple_(ledger.c.trial, ledger.c.attempt).in_(whole_attempts))
        .group_by(trials.c.study_id, trials.c.trial)
        .order_by(trials.c.trial)
    )
    return [(Run(design, repeat), seconds) for design, repeat, seconds in database.read(query)]


def unbudgeted_seconds(database: Database, study: StoredStudy) -> dict[int, float]:
    """Returns the wall seconds that each trial of `study` took outside its budget, less stalls."""
    entry = schema.ledger.c
    query = (
        sa.select(entry.trial, sa.func.sum(entry.wall_seconds).label("seconds"))
        .where(entry.study_id == study.id, entry.phase.not_in([*BUDGETED_PHASES, Phase.STALLED]))
        .group_by(entry.trial)
    )
    return {row.trial: row.seconds for row in database.read(query)}


def _same_trial(left: sa.Table, right: sa.Table, *more_keys: str) -> sa.ColumnElement[bool]:
    return sa.and_(*(left.c[key] == right.c[key] for key in ("study_id", "trial", *more_keys)))


def continued_space(database: Database, space: Space) -> Space:
    """Returns `space` as it goes on in its study, if that has trials: see `continuation`."""
    study = database.recorded_studies().get(space.name)
    continued = study.continuation(space) if study else space
    return (
        continued if study and continued is not space and stored_trials(database, study) else space
    )


def trials_in(database: Database, study: RecordedStudy, space: Space) -> list[StoredTrial]:
    """Returns the trials of `study` as runs of `space`, in which a fixed parameter may be an axis.

    A trial has the value that it was run with, unless that is the default of an axis that does not
    apply to it.
    """
    trials, values = stored_trials(database, study), study.new_axes(space)
    if not values:
        return trials
    grid, defaults = space.grid, space.defaults

    def widened(design: Values) -> Values:
        applying = grid.design_with({**defaults, **grid.fixed, **design, **values})
        return {**design, **{n: v for n, v in values.items() if n in applying or v != defaults[n]}}

    return [each._replace(run=Run(widened(each.run.design), each.run.repeat)) for each in trials]
