"""Lock files beside the database. The system frees a lock when its process dies."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from explore.errors import InputError, SweepError
from explore.store.database import Database
from explore.store.location import unwritable
from explore.store.sqlite import BUSY_SECONDS

_GLANCE_SECONDS = 1  # longer than `is_driven` holds a lock


@contextmanager
def locked(database: Database, name: str) -> Iterator[None]:
    """Makes this process the only writer of the study of that name, in a file that is sound."""
    database.verify()
    refusal = InputError(
        f"study '{name}' is being run by another process; wait for it, or use --study NAME"
    )
    with _holding(_path_for(database, name), _GLANCE_SECONDS, refusal):
        yield


@contextmanager
def alone(database: Database) -> Iterator[None]:
    """For a moment's work on the whole file, which no transaction covers."""
    refusal = SweepError(f"{database.path}: another process has been setting it up for a minute")
    with _holding(Path(f"{database.path.resolve()}.lock"), BUSY_SECONDS, refusal):
        yield


def is_driven(database: Database, name: str) -> bool:
    """Whether any process may be writing the study."""
    if not (path := _path_for(database, name)).exists():
        return False
    try:
        with filelock.FileLock(path, blocking=False):
            return False
    except (filelock.Timeout, OSError):
        return True


def _path_for(database: Database, name: str) -> Path:
    return Path(f"{database.path.resolve()}.{hashlib.sha256(name.encode()).hexdigest()[:8]}.lock")


@contextmanager
def _holding(path: Path, seconds: float, refusal: Exception) -> Iterator[None]:
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=seconds)
    except filelock.Timeout:
        raise refusal from None
    except OSError as error:
        raise unwritable(path, error) from None
    try:
        yield
    finally:
        lock.release()
