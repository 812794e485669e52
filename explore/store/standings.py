"""Where a study's trials stand: their results so far, and what those cost."""

from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sa

from engines.events import BUDGETED, Phase, Tally
from explore.store import schema
from explore.store.database import Database, Study
from reports.study import SELECTION


class Standing(NamedTuple):
    """At one checkpoint."""

    checkpoint: int
    train_seconds: float
    tally: Tally  # against the objective's opponent


def standings(
    database: Database, study: Study, trial: int | None = None
) -> dict[int, list[Standing]]:
    """By trial, for one or all. A paused one has only those that its snapshot has behind it."""
    trials, marks, games = schema.trials, schema.checkpoints, schema.matches
    place, opponent = ("study_id", "trial"), study.section("objective")["opponent"]

    def same(this: sa.Table, that: sa.Table, *keys: str) -> sa.ColumnElement[bool]:
        return sa.and_(*(this.c[key] == that.c[key] for key in (*place, *keys)))

    counts = (sa.func.sum(games.c[count]) for count in Tally._fields)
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
    found = defaultdict[int, list[Standing]](list)
    with database.transaction() as connection:
        for number, checkpoint, seconds, *tally in connection.execute(query):
            found[number].append(Standing(checkpoint, seconds, Tally(*tally)))
    return found


def testing_seconds(database: Database, study: Study) -> dict[int, float]:
    """By trial: all that it took outside its budget."""
    entry = schema.ledger.c
    query = (
        sa.select(entry.trial, sa.func.sum(entry.wall_seconds).label("seconds"))
        .where(entry.study_id == study.id, entry.phase.not_in([*BUDGETED, Phase.STALLED]))
        .group_by(entry.trial)
    )
    with database.transaction() as connection:
        return {row.trial: row.seconds for row in connection.execute(query)}
