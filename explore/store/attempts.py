"""The rows that say how each attempt began and ended. All is in the caller's transaction."""

import itertools
from collections.abc import Mapping
from typing import TypeAlias

import sqlalchemy as sa

from engines.events import Bookmark
from explore.store import schema

Key: TypeAlias = Mapping[str, int]  # study_id, trial and attempt


def open_attempt(connection: sa.Connection, key: Key, start: Bookmark) -> None:
    row = {f"from_{name}": value for name, value in start._asdict().items()}
    connection.execute(schema.attempts.insert(), {**key, **row, "state": schema.RUNNING})
    if start.iterations:
        _take_over(connection, key, start)


def close_attempt(connection: sa.Connection, key: Key, state: str, reason: str | None) -> None:
    connection.execute(schema.attempts.update().filter_by(**key).values(state=state, reason=reason))


def futile_attempts(connection: sa.Connection, key: Key, saved: Bookmark) -> int:
    """Those in a row, back from this one, that started at `saved` and were lost."""
    table = schema.attempts
    query = table.select().filter_by(study_id=key["study_id"], trial=key["trial"])
    rows = connection.execute(query.order_by(table.c.attempt.desc())).all()
    are_futile = (r.state == schema.LOST and r.from_iterations == saved.iterations for r in rows)
    return sum(itertools.takewhile(bool, are_futile))


def _take_over(connection: sa.Connection, key: Key, start: Bookmark) -> None:
    """What the attempt before found after its snapshot stays its own, and will be found again."""
    earlier = {**key, "attempt": key["attempt"] - 1}
    kept = {
        table: table.c.checkpoint < start.checkpoint
        for table in (schema.checkpoints, schema.matches, schema.readings)
    } | {schema.iterations: schema.iterations.c.iteration <= start.iterations}
    for table, condition in kept.items():
        rows = table.update().filter_by(**earlier).where(condition)
        connection.execute(rows.values(attempt=key["attempt"]))
    # Copied, since other trials may have started from the earlier attempt's checkpoints.
    for origin in connection.execute(schema.origins.select().filter_by(**earlier)).all():
        connection.execute(schema.origins.insert(), {**origin._asdict(), **key})
