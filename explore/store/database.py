"""Opens a database, brings it to this version's schema, and finds its studies."""

import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from engines.tables import RecordTable
from explore.errors import InputError, SweepError, requires_extra, suggestion
from explore.store import schema
from explore.store.backend import BUSY_SECONDS, DatabaseBackend, unusable_error
from explore.store.location import StrPath, locate
from explore.store.sqlite import SqliteBackend
from explore.store.study import RecordedStudy

_MIGRATIONS = Path(__file__).with_name("migrations")


def new_identity(name: str) -> dict[str, Any]:
    """The columns of a new study's row that never change."""
    return {"name": name, "uid": uuid.uuid4().hex[:12], "created": datetime.now(UTC)}


class Database:
    """Its `str` names it in messages."""

    def __init__(self, location: StrPath, *, create: bool = False) -> None:
        self.backend = _backend(location, create=create)
        with self.transaction() as connection:
            revision = _revision(connection)
        if revision != schema.REVISION and (create or revision):
            self._migrate()
        self._has_tables = create or revision is not None

    def __str__(self) -> str:
        return str(self.backend)

    def transaction(self, *, write: bool = False) -> AbstractContextManager[sa.Connection]:
        """All or nothing, and one consistent view."""
        return self.backend.transaction(write=write)

    def alone(self) -> AbstractContextManager[None]:
        """For a moment's work on the whole database, which no transaction covers."""
        refusal = SweepError(f"{self}: another process has been setting it up for a minute")
        return self.backend.locking(None, BUSY_SECONDS, refusal)

    def verify(self) -> None:
        """Raises if it is damaged, since writing to it could spread the harm."""
        with self.transaction() as connection:
            if flaw := self.backend.flaw(connection):
                raise unusable_error(self.backend, flaw)
            wanted = schema.metadata.tables if _revision(connection) == schema.REVISION else {}
            if lacking := set(wanted) - set(sa.inspect(connection).get_table_names()):
                raise unusable_error(
                    self.backend, f"it is damaged (it has no table {min(lacking)})"
                )

    def studies(self) -> dict[str, RecordedStudy]:
        if not self._has_tables:
            return {}
        columns = schema.studies.c["id", "name", "uid", "fingerprint", "space"]
        with self.transaction() as connection:
            tables = {
                row.label: RecordTable(*row) for row in connection.execute(schema.tables.select())
            }
            rows = connection.execute(sa.select(*columns).order_by(schema.studies.c.id))
            return {row.name: RecordedStudy(**row._asdict(), tables=tables) for row in rows}

    def keep(self, tables: Iterable[RecordTable]) -> None:
        """Before any of their labels is stored. A passport's content changes if its game moves."""
        for table in tables:
            with self.backend.exclusive_transaction() as connection:
                connection.execute(schema.tables.delete().filter_by(label=str(table)))
                row = {"label": str(table), "content": table.content}
                connection.execute(schema.tables.insert(), row)

    def study(self, name: str | None) -> RecordedStudy:
        """The study of this name. With no name, the only one."""
        studies, name = self.studies(), name and unicodedata.normalize("NFC", name.strip())
        if not studies:
            raise InputError(f"{self}: it holds no study; make one with `explore run SPACE`")
        if name is None and len(studies) > 1:
            raise InputError(f"{self}: choose a study with --study: {', '.join(studies)}")
        if name is not None and name not in studies:
            raise InputError(f"{self}: there is no study '{name}'; {suggestion(name, studies)}")
        return studies[name or next(iter(studies))]

    def playable_study(self, name: str | None) -> RecordedStudy:
        if (study := self.study(name)).is_imported:
            raise InputError(
                f"study '{study.name}' was imported, so it has no weights to play with"
            )
        if not study.agent.can_play:
            raise InputError(f"study '{study.name}' ran a command, whose trials only it can play")
        return study

    def _migrate(self) -> None:
        from alembic import command, config, util  # slow to import, and seldom needed

        self.verify()
        settings = config.Config()
        settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        try:
            with self.backend.exclusive_transaction() as connection:
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")
        except util.CommandError:  # it knows no such revision
            raise InputError(f"{self}: written by a newer az-explore; upgrade to open it") from None
        except SweepError as error:
            if "readonly" not in str(error):
                raise
            advice = "It needs bringing up to this version's format, so open a writable copy."
            raise SweepError(f"{error}. {advice}") from None


def _backend(location: StrPath, *, create: bool) -> DatabaseBackend:
    if isinstance(found := locate(location), Path):
        return SqliteBackend(found, create=create)
    with requires_extra("postgres", "A PostgreSQL database"):
        from explore.store.postgres import PostgresBackend
    return PostgresBackend(found)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    versions = sa.table(schema.VERSION_TABLE, sa.column("version_num"))
    revision: str | None = connection.scalar(sa.select(versions))
    return revision


# Keeps a study to one writer.

_GLANCE_SECONDS = 1  # longer than `is_locked` holds a lock


@contextmanager
def study_lock(database: Database, name: str) -> Iterator[None]:
    """Makes this process the only writer of the study of that name, in a database that is sound."""
    database.verify()
    refusal = InputError(
        f"study '{name}' is being run by another process; wait for it, or use --study NAME"
    )
    with database.backend.locking(name, _GLANCE_SECONDS, refusal):
        yield
