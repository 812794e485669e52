"""`report --watch`: writes a study's report again as its sweep goes on."""

import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from explore.store import schema
from explore.store.database import Database
from explore.store.study import StoredStudy

REFRESH_SECONDS = 10  # between a browser's loads of the page, and at least between two reports
_POLL_SECONDS = 1
_IDLE_FACTOR = 20  # times a report's own time, before the next, so that trials keep their cores


def watch(
    database: Database, study: StoredStudy, write: Callable[[bool], dict[str, Any]]
) -> dict[str, Any]:
    """Calls `write` whenever `study` has new results, until its sweep ends or Ctrl-C is pressed.

    If no sweep is running but runs are left, it waits for one. `write` is told whether its page is
    to reload itself, which the last is not. Returns what that last call returns.
    """
    written, due, has_run = None, 0.0, False
    try:
        while True:
            is_running = database.backend.is_locked(study.name)
            finished, *_ = progress = _progress(database, study)
            has_run |= is_running
            if not is_running and (
                has_run or finished >= study.space["runs"] or "imported" in study.space
            ):
                break
            if progress != written and (started := time.monotonic()) >= due:
                write(True)
                waited = max(REFRESH_SECONDS, _IDLE_FACTOR * (time.monotonic() - started))
                written, due = progress, started + waited
            time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        pass
    return write(False)


def _progress(database: Database, study: StoredStudy) -> list[int]:
    """Returns the numbers of the study's finished trials, its checkpoints and its matches."""
    counts = [
        sa.select(sa.func.count()).where(table.c.study_id == study.id)
        for table in (schema.trials, schema.checkpoints, schema.matches)
    ]
    counts[0] = counts[0].where(schema.trials.c.state.in_([schema.COMPLETE, schema.FAILED]))
    return [database.read(query)[0][0] for query in counts]
