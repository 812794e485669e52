"""A database on a PostgreSQL server, which a team can share."""

import hashlib
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import errors

from explore.errors import InputError, SweepError
from explore.store.backend import BUSY_SECONDS, unusable_error
from explore.store.location import PostgresUrl
from explore.store.schema import OPTUNAS_TABLE, VERSION_TABLE

# Unless the URL gives its own. A peer that has gone silent is given up within about a minute.
_CONNECTION = {"connect_timeout": "5", "application_name": "az-explore"}
_CONNECTION |= {"keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "3"}
_CONNECTION |= {"tcp_user_timeout": "60000", "client_encoding": "utf8"}
# The server must find that out too, to free a lost driver's study.
_SETTINGS = {"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10"}
_SETTINGS |= {"tcp_keepalives_count": "3", "timezone": "UTC", "lock_timeout": f"{BUSY_SECONDS}s"}
_IS_HELD = sa.text(
    "SELECT count(*) > 0 FROM pg_locks JOIN pg_database ON database = pg_database.oid "
    "WHERE datname = current_database() AND locktype = 'advisory' AND granted "
    "AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = :key"
)


class PostgresBackend:
    """A Backend. While it holds a lock, its transactions use the lock's own connection.

    So a driver whose lock has gone with that connection can write nothing more.
    """

    folder: Path | None = None

    def __init__(self, server: PostgresUrl) -> None:
        self._server, self._has_connected = server, False
        self.url = sa.URL.create("postgresql+psycopg")  # so that no library sees the password
        self.engine_options: dict[str, Any] = {
            "creator": partial(_connect, server),
            "pool_pre_ping": True,
        }
        self._engine = sa.create_engine(self.url, **self.engine_options)
        weakref.finalize(self, self._engine.dispose)
        self._kept: sa.Connection | None = None

    def __str__(self) -> str:
        return str(self._server)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        with self._connection() as connection, connection.begin():
            if not write:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def exclusive_transaction(self) -> Iterator[sa.Connection]:
        with self.transaction(write=True) as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_key(None))))
            yield connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, psycopg.Error):
                cause = cause.__cause__
            text = self._server.hidden(" ".join(str(cause).partition("\nLINE ")[0].split()))
            if cause and not self._has_connected:
                raise InputError(f"{self}: cannot connect: {text}") from None
            if isinstance(cause, errors.UndefinedTable | errors.UndefinedColumn):
                raise unusable_error(self, text) from None
            if isinstance(cause, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
                raise InputError(f"{self}: {text}") from None
            if isinstance(cause, psycopg.OperationalError):
                raise self._broken(text) from None
            raise  # a fault of ours

    def flaw(self, connection: sa.Connection) -> str | None:
        """Other programs' tables are welcome, unless Optuna would take them for its own."""
        tables = set(sa.inspect(connection).get_table_names())
        clashes = tables & {"studies", "trials", "alembic_version"}
        is_anothers = clashes and not tables & {VERSION_TABLE, OPTUNAS_TABLE}
        return f"its table {min(clashes)} is another program's" if is_anothers else None

    @contextmanager
    def locking(self, study: str | None, seconds: float, refusal: Exception) -> Iterator[None]:
        key, outer = _key(study), self._kept
        with self._connection() as connection:
            try:
                with connection.begin():
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{seconds:g}s'")
                    connection.execute(sa.select(sa.func.pg_advisory_lock(key)))
            except sa.exc.OperationalError as error:
                if isinstance(error.orig, errors.LockNotAvailable):
                    raise refusal from None
                raise
            self._kept = connection
            try:
                yield
            finally:
                self._kept = outer
                with suppress(sa.exc.DBAPIError), connection.begin():
                    connection.execute(sa.select(sa.func.pg_advisory_unlock(key)))

    def is_locked(self, study: str) -> bool:
        with self.transaction(write=False) as connection:
            return bool(connection.scalar(_IS_HELD, {"key": _key(study).value}))

    def sweep_mode(self, notify: Callable[[str], None]) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        if self._kept and self._kept.invalidated:  # SQLAlchemy would connect again
            raise self._broken("the connection was lost")
        with (
            self.explaining(),
            nullcontext(self._kept) if self._kept else self._engine.connect() as connection,
        ):
            self._has_connected = True
            yield connection

    def _broken(self, cause: str) -> SweepError:
        return SweepError(
            f"{self}: {cause}. Nothing that was finished is lost: give the same command again."
        )


def _connect(server: PostgresUrl) -> psycopg.Connection[Any]:
    options: dict[str, Any] = _CONNECTION | psycopg.conninfo.conninfo_to_dict(server.url)
    connection = psycopg.connect(**options)
    with connection.transaction():
        for setting in _SETTINGS.items():
            connection.execute("SELECT set_config(%s, %s, false)", setting)
    return connection


def _key(study: str | None) -> sa.BindParameter[int]:
    digest = hashlib.sha256(f"az-explore {study!r}".encode()).digest()
    return sa.literal(int.from_bytes(digest[:7]), sa.BigInteger)
