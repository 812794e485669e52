"""A database in an SQLite file, with lock files beside it."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa

from explore.errors import InputError, SweepError
from explore.store.backend import BUSY_SECONDS, unusable_error
from explore.store.filesystem import disk_full_error, make_folder, network_file_system, write_error
from explore.store.schema import OPTUNAS_TABLE, VERSION_TABLE

_LEAST_BYTES = 512  # one page. SQLite would take a shorter file for empty, and write over it.
# SQLite calls only ENOSPC full. A quota, a size limit, or a file that it maps gives the others.
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN")


class SqliteBackend:
    """A Backend. Outside a sweep no connection stays open, so there is nothing to close."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path
        if create:
            make_folder(path.parent)
        elif not path.exists():
            raise InputError(f"{path}: no such database; make one with `explore run SPACE`")
        if path.exists() and 0 < path.stat().st_size < _LEAST_BYTES:
            raise unusable_error(self, "file is not a database")
        self.folder: Path | None = path.resolve().parent
        self.url = sa.URL.create("sqlite", database=str(path.absolute()))
        self.engine_options: dict[str, Any] = {
            "poolclass": sa.NullPool,
            "connect_args": {"timeout": BUSY_SECONDS},
        }
        self._engine = sa.create_engine(self.url, **self.engine_options)
        self._kept: sa.Connection | None = None

    def __str__(self) -> str:
        return str(self._path)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        with (
            self.explaining(),
            nullcontext(self._kept) if self._kept else self._engine.connect() as connection,
            connection.begin(),
        ):
            # Python's SQLite driver would begin only at the first change of data.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def exclusive_transaction(self) -> AbstractContextManager[sa.Connection]:
        return self.transaction(write=True)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, sqlite3.Error):
                cause = cause.__cause__
            name, text = getattr(cause, "sqlite_errorname", ""), str(cause)
            if name in _NO_ROOM:
                raise disk_full_error(self, text) from None
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or text.startswith("no such "):
                raise unusable_error(self, text) from None
            if name.startswith("SQLITE_BUSY"):
                raise SweepError(
                    f"{self}: another program keeps it locked; close that one"
                ) from None
            if isinstance(cause, sqlite3.OperationalError):
                raise SweepError(f"{self}: {text}") from None
            raise  # a fault of ours

    def flaw(self, connection: sa.Connection) -> str | None:
        finding = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
        if finding != "ok":
            return f"it is damaged ({' '.join(finding.split())})"
        tables = set(sa.inspect(connection).get_table_names())
        is_anothers = tables and not tables & {VERSION_TABLE, OPTUNAS_TABLE}
        return "it is another program's" if is_anothers else None

    @contextmanager
    def locking(self, study: str | None, seconds: float, refusal: Exception) -> Iterator[None]:
        lock = filelock.FileLock(path := self._lock_path(study))
        try:
            lock.acquire(timeout=seconds)
        except filelock.Timeout:
            raise refusal from None
        except OSError as error:
            raise write_error(path, error) from None
        try:
            yield
        finally:
            lock.release()

    def is_locked(self, study: str) -> bool:
        if not (path := self._lock_path(study)).exists():
            return False
        try:
            with filelock.FileLock(path, blocking=False):
                return False
        except (filelock.Timeout, OSError):
            return True

    @contextmanager
    def sweep_mode(self, notify: Callable[[str], None]) -> Iterator[None]:
        """With a write-ahead log, no reader holds up a writer. Afterwards it is one file again.

        That log relies on shared memory, so it is safe only on a local disk.
        """
        if kind := network_file_system(self._path):
            notify(
                f"{self} is on a network file system ({kind}). It is safe there only if locks work "
                "across hosts, so use it from one host at a time. A reader that holds it for a "
                "minute stops the sweep."
            )
        with self.explaining():
            self._switch("DELETE" if kind else "WAL", BUSY_SECONDS)
        try:
            # Unless somebody has the log open, each transaction would end by merging it.
            with self.explaining(), self._engine.connect() as self._kept:
                yield
        finally:
            self._kept = None
            with suppress(sqlite3.Error):  # others are using it, and the last will merge it
                self._switch("DELETE", 0)

    def _switch(self, journal: str, seconds: float) -> None:
        """For this, SQLite does not itself wait for another writer."""
        deadline = time.monotonic() + seconds
        with closing(sqlite3.connect(self._path, timeout=seconds)) as connection:
            while True:
                try:
                    connection.execute(f"PRAGMA journal_mode = {journal}").fetchall()
                    return
                except sqlite3.OperationalError as error:
                    is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                    if not is_busy or time.monotonic() > deadline:
                        raise
                time.sleep(0.05)

    def _lock_path(self, study: str | None) -> Path:
        part = "" if study is None else f".{hashlib.sha256(study.encode()).hexdigest()[:8]}"
        return Path(f"{self._path.resolve()}{part}.lock")
