"""Reads how far a study has got, without pandas or Optuna, so that `plan` stays quick."""

from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sa

from engines.events import BUDGETED_PHASES, GameCounts, Phase
from explore.space.space import Run
from explore.store import schema
from explore.store.database import Database
from explore.store.study import RecordedStudy
from measure.results import SELECTION


class CheckpointKey(NamedTuple):
    """The checkpoint that a trial starts from."""

    study: str
    trial: int
    attempt: int
    checkpoint: int


MAX_LOST_ATTEMPTS = 5  # of the processes that try one piece of work, in a row and with no progress


class StoredTrial(NamedTuple):
    number: int
    optuna_number: int
    run: Run
    attempt: int
    state: str

    @property
    def is_finished(self) -> bool:
        return self.state in (schema.COMPLETE, schema.FAILED)


def stored_trials(database: Database, study: RecordedStudy) -> list[StoredTrial]:
    with database.transaction() as connection:
        rows = connection.execute(
            schema.trials.select().filter_by(study_id=study.id).order_by("trial")
        )
        return [
            StoredTrial(
                row.trial, row.optuna_number, Run(row.design, row.repeat), row.attempt, row.state
            )
            for row in rows
        ]


def trial_durations(database: Database, study: RecordedStudy) -> list[tuple[Run, float]]:
    """The wall seconds of each attempt that did all of a trial."""
    trials, ledger = schema.trials, schema.ledger
    whole = sa.select(*schema.attempts.c["trial", "attempt"]).filter_by(
        study_id=study.id, state=schema.COMPLETE, from_iterations=0
    )
    is_same = sa.and_(*(trials.c[key] == ledger.c[key] for key in ("study_id", "trial")))
    query = (
        sa.select(trials.c.design, trials.c.repeat, sa.func.sum(ledger.c.wall_seconds))
        .join_from(trials, ledger, is_same)
        .where(trials.c.study_id == study.id, ledger.c.phase != Phase.STALLED)
        .where(sa.tuple_(ledger.c.trial, ledger.c.attempt).in_(whole))
        .group_by(trials.c.study_id, trials.c.trial)
        .order_by(trials.c.trial)
    )
    with database.transaction() as connection:
        rows = connection.execute(query)
        return [(Run(design, repeat), seconds) for design, repeat, seconds in rows]


# Where a study's trials stand: their results so far, and what those cost.


class CheckpointScore(NamedTuple):
    """At one checkpoint."""

    checkpoint: int
    train_seconds: float
    tally: GameCounts  # against the objective's opponent


def checkpoint_scores(
    database: Database, study: RecordedStudy, trial: int | None = None
) -> dict[int, list[CheckpointScore]]:
    """By trial, for one or all. A paused one has only those that its snapshot has behind it."""
    trials, marks, games = schema.trials, schema.checkpoints, schema.matches
    place, opponent = ("study_id", "trial"), study.section("objective")["opponent"]

    def same(this: sa.Table, that: sa.Table, *keys: str) -> sa.ColumnElement[bool]:
        return sa.and_(*(this.c[key] == that.c[key] for key in (*place, *keys)))

    counts = (sa.func.sum(games.c[count]) for count in GameCounts._fields)
    keys = marks.c["trial", "checkpoint", "train_seconds"]
    query = (
        sa.select(*keys, *counts)
        .join_from(trials, marks, same(trials, marks, "attempt"))
        .join(games, same(marks, games, "attempt", "checkpoint"))
        .outerjoin(schema.snapshots, same(trials, schema.snapshots))
        .where(
            trials.c.study_id == study.id, sa.true() if trial is None else trials.c.trial == trial
        )
        .where(games.c.purpose == SELECTION, games.c.opponent == opponent)
        .where(
            trials.c.state.not_in([schema.PAUSED, schema.RUNNING])
            | (marks.c.checkpoint < schema.snapshots.c.checkpoint)
        )
        .group_by(*keys)
        .order_by(*keys)
    )
    found = defaultdict[int, list[CheckpointScore]](list)
    with database.transaction() as connection:
        for number, checkpoint, seconds, *tally in connection.execute(query):
            found[number].append(CheckpointScore(checkpoint, seconds, GameCounts(*tally)))
    return found


def unbudgeted_seconds(database: Database, study: RecordedStudy) -> dict[int, float]:
    """By trial: all that it took outside its budget."""
    entry = schema.ledger.c
    query = (
        sa.select(entry.trial, sa.func.sum(entry.wall_seconds).label("seconds"))
        .where(entry.study_id == study.id, entry.phase.not_in([*BUDGETED_PHASES, Phase.STALLED]))
        .group_by(entry.trial)
    )
    with database.transaction() as connection:
        return {row.trial: row.seconds for row in connection.execute(query)}
