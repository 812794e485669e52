"""The backend for a PostgreSQL server, which a team can share."""

import hashlib
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import errors

from explore.errors import InputError, SweepError
from explore.store.backends import BUSY_SECONDS, DatabaseBackend, find_cause
from explore.store.location import PostgresUrl
from explore.store.schema import OPTUNA_VERSION_TABLE, VERSION_TABLE

# The URL may override these. The client gives up on a silent server within about a minute.
_CLIENT_DEFAULTS = {
    "application_name": "az-explore",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# The server gives up on a silent client as quickly, which frees a lost driver's study.
_SESSION_SETTINGS = {
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "timezone": "UTC",
    "lock_timeout": f"{BUSY_SECONDS}s",
}
_IS_LOCK_HELD = sa.text(
    "SELECT count(*) > 0 FROM pg_locks JOIN pg_database ON database = pg_database.oid "
    "WHERE datname = current_database() AND locktype = 'advisory' AND granted "
    "AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = :key"
)


class PostgresBackend(DatabaseBackend):
    """A PostgreSQL database, with advisory locks.

    While a lock is held, every transaction uses the lock's own connection. So a driver that loses
    its connection, and its lock with it, can write nothing more.
    """

    _begin_read = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"

    def __init__(self, url: PostgresUrl) -> None:
        self._url, self._has_connected = url, False
        # The engine gets an empty URL and a function that connects, so it never sees the password.
        options = {"creator": partial(_connect, url), "pool_pre_ping": True}
        super().__init__(sa.URL.create("postgresql+psycopg"), options, folder=None)
        weakref.finalize(self, self._engine.dispose)

    def __str__(self) -> str:
        return str(self._url)

    @contextmanager
    def exclusive_transaction(self) -> Iterator[sa.Connection]:
        with self.transaction(write=True) as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_lock_key(None))))
            yield connection

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = find_cause(error, psycopg.Error)
            text = self._url.redact(" ".join(str(cause).partition("\nLINE ")[0].split()))
            if cause and not self._has_connected:
                raise InputError(f"{self}: cannot connect: {text}") from None
            if isinstance(cause, errors.UndefinedTable | errors.UndefinedColumn):
                raise self.unusable_error(text) from None
            if isinstance(cause, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
                raise InputError(f"{self}: {text}") from None
            if isinstance(cause, psycopg.OperationalError):
                raise self._connection_error(text) from None
            raise  # anything else is a bug of ours

    def check_integrity(self, connection: sa.Connection) -> None:
        """Allows another program's tables, unless Optuna would take them for its own."""
        tables = set(sa.inspect(connection).get_table_names())
        clashes = tables & {"studies", "trials", "alembic_version"}
        if clashes and not tables & {VERSION_TABLE, OPTUNA_VERSION_TABLE}:
            raise self.unusable_error(f"its table {min(clashes)} is another program's")

    @contextmanager
    def lock(
        self, study: str | None, timeout_seconds: float, timeout_error: Exception
    ) -> Iterator[None]:
        key, outer_connection = _lock_key(study), self._held_connection
        with self._connection() as connection:
            try:
                with connection.begin():
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{timeout_seconds:g}s'")
                    connection.execute(sa.select(sa.func.pg_advisory_lock(key)))
            except sa.exc.OperationalError as error:
                if isinstance(error.orig, errors.LockNotAvailable):
                    raise timeout_error from None
                raise
            self._held_connection = connection
            try:
                yield
            finally:
                self._held_connection = outer_connection
                with suppress(sa.exc.DBAPIError), connection.begin():
                    connection.execute(sa.select(sa.func.pg_advisory_unlock(key)))

    def is_locked(self, study: str) -> bool:
        with self.transaction(write=False) as connection:
            return bool(connection.scalar(_IS_LOCK_HELD, {"key": _lock_key(study).value}))

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        if self._held_connection and self._held_connection.invalidated:
            raise self._connection_error("the connection was lost")  # SQLAlchemy would reconnect
        with super()._connection() as connection:
            self._has_connected = True
            yield connection

    def _connection_error(self, cause: str) -> SweepError:
        return SweepError(
            f"{self}: {cause}. Nothing that was finished is lost: give the same command again."
        )


def _connect(url: PostgresUrl) -> psycopg.Connection[Any]:
    options: dict[str, Any] = _CLIENT_DEFAULTS | psycopg.conninfo.conninfo_to_dict(url.url)
    connection = psycopg.connect(**options)
    with connection.transaction():
        for setting in _SESSION_SETTINGS.items():
            connection.execute("SELECT set_config(%s, %s, false)", setting)
    return connection


def _lock_key(study: str | None) -> sa.BindParameter[int]:
    digest = hashlib.sha256(f"az-explore {study!r}".encode()).digest()
    return sa.literal(int.from_bytes(digest[:7]), sa.BigInteger)
