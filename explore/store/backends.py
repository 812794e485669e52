"""What differs between database systems (transactions, locks and errors), and SQLite's version.

PostgreSQL's version is in `postgres`, since its driver is an optional extra.
"""

import hashlib
import os
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import sqlalchemy as sa

from explore.errors import InputError, SweepError
from explore.store.filesystem import disk_full_error, make_folder, network_file_system, write_error
from explore.store.schema import OPTUNA_VERSION_TABLE, VERSION_TABLE

BUSY_SECONDS = 60  # how long to wait for another process

_ErrorT = TypeVar("_ErrorT", bound=BaseException)
_LOCKED = "another program keeps it locked; close that one"
_MIN_FILE_BYTES = 512  # one page. SQLite would take a shorter file for empty, and write over it.
# SQLite calls only ENOSPC full. A quota, a size limit, or a file that it maps gives the others.
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN")


class DatabaseBackend(ABC):
    """A database system. Its `str` names the database in messages, and holds no password."""

    _begin_read: str  # the statement that starts a transaction with one consistent view
    _begin_write: str | None = None  # the one that starts a write transaction, if it needs any

    def __init__(self, url: sa.URL, engine_options: dict[str, Any], folder: Path | None) -> None:
        self.url, self.engine_options = url, engine_options  # for Optuna's engine too
        self.folder = folder  # that stored paths are relative to, or None if they are absolute
        self._engine = sa.create_engine(url, **engine_options)
        self._held_connection: sa.Connection | None = None  # if set, all transactions use it

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """Opens a transaction, which sees one consistent view unless `write` is set."""
        statement = self._begin_write if write else self._begin_read
        guard = self.writing() if write else nullcontext()
        with guard, self._connection() as connection, connection.begin():
            if statement:
                connection.exec_driver_sql(statement)
            yield connection

    def writing(self) -> AbstractContextManager[None]:
        """Surrounds every write, Optuna's too, and translates its errors."""
        return self.translate_errors()

    @abstractmethod
    def exclusive_transaction(self) -> AbstractContextManager[sa.Connection]:
        """Opens a write transaction that excludes all others of its kind, for shared rows."""

    @abstractmethod
    def translate_errors(self) -> AbstractContextManager[None]:
        """Turns the driver's errors into ours, however SQLAlchemy or Optuna has wrapped them."""

    @abstractmethod
    def check_integrity(self, connection: sa.Connection) -> None:
        """Raises if the database behind `connection` is damaged or is another program's."""

    @abstractmethod
    def lock(
        self, study: str | None, timeout_seconds: float, timeout_error: Exception
    ) -> AbstractContextManager[None]:
        """Holds the lock of the study named `study`, or if that is None, of the whole database.

        The lock is freed if this process dies. A wait of `timeout_seconds` raises `timeout_error`.
        """

    @abstractmethod
    def is_locked(self, study: str) -> bool:
        """Returns whether any process holds the lock of the study named `study`."""

    def name_from(self, folder: Path) -> str:
        """Returns a name for this database that holds good if it moves along with `folder`."""
        return str(self)

    def sweep_mode(self, notify: Callable[[str], None]) -> AbstractContextManager[None]:
        """Prepares for a sweep's stream of writes, passing any warning to `notify`."""
        return nullcontext()

    def unusable_error(self, cause: str) -> InputError:
        """Returns the error that refuses this database because of `cause`."""
        return InputError(
            f"{self}: cannot be used as a database: {cause}. Restore a copy, or name another with "
            "--db."
        )

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        with self.translate_errors():
            held = self._held_connection
            with nullcontext(held) if held else self._engine.connect() as connection:
                yield connection


def find_cause(error: BaseException | None, kind: type[_ErrorT]) -> _ErrorT | None:
    """Returns the first exception of type `kind` in the chain of causes that starts at `error`."""
    while error is not None and not isinstance(error, kind):
        error = error.__cause__
    return error


class SqliteBackend(DatabaseBackend):
    """An SQLite file, with lock files beside it. Outside a sweep no connection stays open."""

    # Python's SQLite driver would begin only at the first change of data.
    _begin_read = "BEGIN"
    _begin_write = "BEGIN IMMEDIATE"

    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path
        self._database_lock = filelock.FileLock(self._lock_path(None))  # shared, so it can nest
        if create:
            make_folder(path.parent)
        elif not path.exists():
            raise InputError(f"{path}: no such database; make one with `explore run SPACE`")
        if path.exists() and 0 < path.stat().st_size < _MIN_FILE_BYTES:
            raise self.unusable_error("file is not a database")
        super().__init__(
            sa.URL.create("sqlite", database=str(path.absolute())),
            {"poolclass": sa.NullPool, "connect_args": {"timeout": BUSY_SECONDS}},
            path.resolve().parent,
        )

    def __str__(self) -> str:
        return str(self._path)

    def name_from(self, folder: Path) -> str:
        return os.path.relpath(self._path.resolve(), folder.resolve())

    def exclusive_transaction(self) -> AbstractContextManager[sa.Connection]:
        return self.transaction(write=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lets only one process write at a time, until its commit has returned.

        SQLite merges its write-ahead log at the end of a commit, outside its own write lock. Up to
        3.51.2, another connection's commit just then can corrupt the file: the "WAL-reset bug" of
        sqlite.org/wal.html.
        """
        error = SweepError(f"{self}: {_LOCKED}")
        with self.lock(None, BUSY_SECONDS, error), self.translate_errors():
            yield

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = find_cause(error, sqlite3.Error)
            code, text = getattr(cause, "sqlite_errorname", ""), str(cause)
            if code in _DISK_FULL:
                raise disk_full_error(self, text) from None
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or text.startswith("no such "):
                raise self.unusable_error(text) from None
            if code.startswith("SQLITE_BUSY"):
                text = _LOCKED
            if isinstance(cause, sqlite3.OperationalError):
                raise SweepError(f"{self}: {text}") from None
            raise  # anything else is a bug of ours

    def check_integrity(self, connection: sa.Connection) -> None:
        finding = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
        if finding != "ok":
            raise self.unusable_error(f"it is damaged ({' '.join(finding.split())})")
        tables = set(sa.inspect(connection).get_table_names())
        if tables and not tables & {VERSION_TABLE, OPTUNA_VERSION_TABLE}:
            raise self.unusable_error("it is another program's")

    @contextmanager
    def lock(
        self, study: str | None, timeout_seconds: float, timeout_error: Exception
    ) -> Iterator[None]:
        path = self._lock_path(study)
        lock = self._database_lock if study is None else filelock.FileLock(path)
        try:
            acquired = lock.acquire(timeout=timeout_seconds, poll_interval=0.005)
        except filelock.Timeout:
            raise timeout_error from None
        except OSError as error:
            raise write_error(path, error) from None
        with acquired:
            yield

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
        """Switches to a write-ahead log, so that no reader holds up the writer.

        The log relies on shared memory, so a network file system keeps the rollback journal.
        Afterwards the database is a single file again.
        """
        if file_system := network_file_system(self._path):
            notify(
                f"{self} is on a network file system ({file_system}). It is safe there only if "
                "locks work across hosts, so use it from one host at a time. A reader that holds "
                "it for a minute stops the sweep."
            )
        with self.translate_errors():
            self._set_journal_mode("DELETE" if file_system else "WAL", BUSY_SECONDS)
        try:
            # Unless a connection keeps the log open, each transaction would end by merging it.
            with self.translate_errors(), self._engine.connect() as self._held_connection:
                yield
        finally:
            self._held_connection = None
            with suppress(sqlite3.Error):  # others are using the log, and the last will merge it
                self._set_journal_mode("DELETE", 0)

    def _set_journal_mode(self, mode: str, timeout_seconds: float) -> None:
        """Retries until the mode is set, since here SQLite does not wait for another writer."""
        deadline = time.monotonic() + timeout_seconds
        with closing(sqlite3.connect(self._path, timeout=timeout_seconds)) as connection:
            while True:
                try:
                    connection.execute(f"PRAGMA journal_mode = {mode}").fetchall()
                    return
                except sqlite3.OperationalError as error:
                    is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                    if not is_busy or time.monotonic() > deadline:
                        raise
                time.sleep(0.05)

    def _lock_path(self, study: str | None) -> Path:
        suffix = "" if study is None else f".{hashlib.sha256(study.encode()).hexdigest()[:8]}"
        return Path(f"{self._path.resolve()}{suffix}.lock")
