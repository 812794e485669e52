"""Reads how far a study has got, without pandas or Optuna, so that `plan` stays quick."""

from typing import NamedTuple

import sqlalchemy as sa

from engines.events import Phase
from explore.space.space import Run
from explore.store import schema
from explore.store.database import Database, Study

MOST_LOSSES = 5  # of the processes that try one piece of work, in a row and with no progress


class Trial(NamedTuple):
    number: int
    optuna_number: int
    run: Run
    attempt: int
    state: str

    @property
    def is_finished(self) -> bool:
        return self.state in (schema.COMPLETE, schema.FAILED)


def stored_trials(database: Database, study: Study) -> list[Trial]:
    with database.transaction() as connection:
        rows = connection.execute(
            schema.trials.select().filter_by(study_id=study.id).order_by("trial")
        )
        return [
            Trial(row.trial, row.optuna_number, Run(row.design, row.repeat), row.attempt, row.state)
            for row in rows
        ]


def timings(database: Database, study: Study) -> list[tuple[Run, float]]:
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
