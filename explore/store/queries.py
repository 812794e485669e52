"""Reads a study's trials and checkpoints as small records, without pandas or Optuna.

A trial's results are those of its latest attempt, which `schema.trials` names. Every reader gets
them through `select_latest`.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import sqlalchemy as sa

from engines.events import BUDGETED_PHASES, GameCounts, Phase
from engines.settings import Values
from explore.space.space import Run, Space
from explore.store import schema
from explore.store.database import Database
from explore.store.study import RecordedStudy, StoredStudy
from measure.results import SELECTION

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
    counts: GameCounts  # against the objective's opponent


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
    keys = checkpoints.c["trial", "checkpoint", "train_seconds"]
    query = (
        select_latest(checkpoints, study)
        .with_only_columns(*keys, *(sa.func.sum(matches.c[name]) for name in GameCounts._fields))
        .join(matches, _same_trial(checkpoints, matches, "attempt", "checkpoint"))
        .outerjoin(schema.snapshots, _same_trial(trials, schema.snapshots))
        .where(
            matches.c.purpose == SELECTION,
            matches.c.opponent == study.section("objective")["opponent"],
            trials.c.state.not_in([schema.PAUSED, schema.RUNNING])
            | (checkpoints.c.checkpoint < schema.snapshots.c.checkpoint),
        )
        .group_by(*checkpoints.primary_key)
    )
    if trial is not None:
        query = query.where(trials.c.trial == trial)
    scores = defaultdict[int, list[CheckpointScore]](list)
    for number, checkpoint, train_seconds, *counts in database.read(query):
        scores[number].append(CheckpointScore(checkpoint, train_seconds, GameCounts(*counts)))
    return scores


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
