"""Keeps a study to one writer."""

from collections.abc import Iterator
from contextlib import contextmanager

from explore.errors import InputError
from explore.store.database import Database

_GLANCE_SECONDS = 1  # longer than `is_locked` holds a lock


@contextmanager
def locked(database: Database, name: str) -> Iterator[None]:
    """Makes this process the only writer of the study of that name, in a database that is sound."""
    database.verify()
    refusal = InputError(
        f"study '{name}' is being run by another process; wait for it, or use --study NAME"
    )
    with database.backend.locking(name, _GLANCE_SECONDS, refusal):
        yield
