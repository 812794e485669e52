"""What is peculiar to SQLite: its errors, and its journal."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from explore.errors import InputError, SweepError
from explore.store.location import no_room

BUSY_SECONDS = 60  # how long to wait for another process's lock on the file
_LEAST_BYTES = 512  # one page
# SQLite calls only ENOSPC full. A quota, a size limit, or a file that it maps gives the others.
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN")


def unusable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: cannot be used as a database: {cause}. Restore a copy, or name another with --db."
    )


def refuse_scraps(path: Path) -> None:
    """SQLite would take the shortest of files for empty, and write over it."""
    if path.exists() and 0 < path.stat().st_size < _LEAST_BYTES:
        raise unusable(path, "file is not a database")


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turns SQLite's errors about the file into ours, however a library has wrapped them."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, sqlite3.Error):
            cause = cause.__cause__
        name, text = getattr(cause, "sqlite_errorname", ""), str(cause)
        if name in _NO_ROOM:
            raise no_room(path, text) from None
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or text.startswith("no such "):
            raise unusable(path, text) from None
        if name.startswith("SQLITE_BUSY"):
            raise SweepError(f"{path}: another program keeps it locked; close that one") from None
        if isinstance(cause, sqlite3.OperationalError):
            raise SweepError(f"{path}: {text}") from None
        raise  # a fault of ours


@contextmanager
def journal_for_a_sweep(path: Path, *, is_local: bool) -> Iterator[None]:
    """With a write-ahead log, no reader holds up a writer. Afterwards the database is one file.

    That log relies on shared memory, so it is safe only on a local disk.
    """
    with explaining(path), closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as keeper:
        _switch(keeper, "WAL" if is_local else "DELETE")
        # Unless somebody has the log open, each transaction would end by merging it.
        keeper.execute("PRAGMA schema_version").fetchall()
        try:
            yield
        finally:
            with suppress(sqlite3.Error):  # others are using it, and the last will merge it
                keeper.execute("PRAGMA busy_timeout = 0")
                keeper.execute("PRAGMA journal_mode = DELETE")


def _switch(connection: sqlite3.Connection, journal: str) -> None:
    """For this, SQLite does not itself wait for another writer."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {journal}").fetchall()
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
        time.sleep(0.05)
