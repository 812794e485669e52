"""Opens a database, creates or migrates its tables, and finds and adds its studies."""

import json
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from engines.tables import Manifest, RecordTable
from explore.errors import InputError, SweepError, requires_extra, suggestion
from explore.store import schema
from explore.store.backends import BUSY_SECONDS, DatabaseBackend, SqliteBackend
from explore.store.location import StrPath, locate
from explore.store.study import ImportedStudy, RecordedStudy, StoredStudy

_Row: TypeAlias = Mapping[str, Any]  # by column
_MIGRATIONS = Path(__file__).with_name("migrations")
_STUDY_LOCK_SECONDS = 1  # to wait for a study's lock; longer than `is_locked` holds it


class ImportedRow(NamedTuple):
    """A trial or a checkpoint from an imported file. Unknown values are left out."""

    design: dict[str, Any]  # by parameter
    facts: dict[str, Any]  # by the keys of `schema.IMPORTED_FACTS`


class Database:
    """An open study database, at the path or URL `db`. Its `str` names it in messages.

    With `create`, the file and our tables are made if they are missing.
    """

    def __init__(self, db: StrPath, *, create: bool = False) -> None:
        self.backend: DatabaseBackend
        if isinstance(location := locate(db), Path):
            self.backend = SqliteBackend(location, create=create)
        else:
            with requires_extra("postgres", "A PostgreSQL database"):
                from explore.store.postgres import PostgresBackend
            self.backend = PostgresBackend(location)
        with self.transaction() as connection:
            revision = _revision(connection)
        self._has_tables = create or revision is not None
        if self._has_tables and revision != schema.REVISION:
            self._migrate()

    def __str__(self) -> str:
        return str(self.backend)

    def transaction(self, *, write: bool = False) -> AbstractContextManager[sa.Connection]:
        """Opens a transaction, which may change data only if `write` is set."""
        return self.backend.transaction(write=write)

    def read(self, query: sa.Executable) -> Sequence[Any]:
        """Runs `query` in a transaction of its own, and returns all its rows."""
        with self.transaction() as connection:
            return connection.execute(query).all()

    def write(self, statement: sa.Executable, rows: _Row | Sequence[_Row] | None = None) -> None:
        """Runs a `statement` that changes data, with any `rows`, in a transaction of its own."""
        with self.transaction(write=True) as connection:
            connection.execute(statement, rows)

    def setup_lock(self) -> AbstractContextManager[None]:
        """Locks the whole database, for a moment's work that no transaction covers."""
        error = SweepError(f"{self}: another process has been setting it up for a minute")
        return self.backend.lock(None, BUSY_SECONDS, error)

    def verify(self) -> None:
        """Raises if the database is damaged, since writing to it could spread the harm."""
        with self.transaction() as connection:
            self.backend.check_integrity(connection)
            expected = schema.metadata.tables if _revision(connection) == schema.REVISION else {}
            if missing := set(expected) - set(sa.inspect(connection).get_table_names()):
                raise self.backend.unusable_error(f"it is damaged (it has no table {min(missing)})")

    def studies(self) -> dict[str, StoredStudy]:
        """Returns all studies by name, oldest first."""
        if not self._has_tables:
            return {}
        columns = schema.studies.c["id", "name", "uid", "fingerprint", "space"]
        with self.transaction() as connection:
            records = connection.execute(schema.tables.select()).all()
            rows = connection.execute(sa.select(*columns).order_by(schema.studies.c.id)).all()
        tables = {record.label: RecordTable(*record) for record in records}
        studies: dict[str, StoredStudy] = {}
        for row in rows:
            kind = ImportedStudy if "imported" in row.space else RecordedStudy
            manifests = row.space.get("manifests", {}).items()
            own = {label: Manifest(label, json.dumps(content)) for label, content in manifests}
            studies[row.name] = kind(**row._asdict(), tables=tables | own)
        return studies

    def recorded_studies(self) -> dict[str, RecordedStudy]:
        """Returns the studies that were not imported, by name, oldest first."""
        studies = self.studies().values()
        return {study.name: study for study in studies if isinstance(study, RecordedStudy)}

    def study(self, name: str | None) -> StoredStudy:
        """Returns the study called `name`, or the only study if `name` is None."""
        studies, name = self.studies(), name and unicodedata.normalize("NFC", name.strip())
        if not studies:
            with self.transaction() as connection:
                is_optunas = sa.inspect(connection).has_table(schema.OPTUNA_VERSION_TABLE)
            fix = "make one with `explore run SPACE`"
            if is_optunas and self.backend.folder:
                fix = f"to read Optuna's, use `explore import {self}`"
            raise InputError(f"{self}: it holds no study; {fix}")
        if name is None and len(studies) > 1:
            raise InputError(f"{self}: choose a study with --study: {', '.join(studies)}")
        if name is not None and name not in studies:
            raise InputError(f"{self}: there is no study '{name}'; {suggestion(name, studies)}")
        return studies[name or next(iter(studies))]

    def playable_study(self, name: str | None) -> RecordedStudy:
        """Returns `study(name)`, or raises if that study's checkpoints cannot be played."""
        study = self.study(name)
        if not isinstance(study, RecordedStudy):
            raise InputError(
                f"study '{study.name}' was imported, so it has no weights to play with"
            )
        if not study.agent.can_play:
            raise InputError(f"study '{study.name}' ran a command, whose trials only it can play")
        return study

    def save_tables(self, tables: Iterable[RecordTable]) -> None:
        """Stores record `tables`, which must come before any row that holds one's label.

        Manifests are left out, since each study stores its own.
        """
        for table in (each for each in tables if not isinstance(each, Manifest)):
            with self.backend.exclusive_transaction() as connection:
                connection.execute(schema.tables.delete().filter_by(label=str(table)))
                row = {"label": str(table), "content": table.content}
                connection.execute(schema.tables.insert(), row)

    def add_study(self, name: str, columns: _Row, imported: Sequence[ImportedRow] = ()) -> None:
        """Adds the study `name` in one transaction. The caller holds its `study_lock`.

        `columns` has its `fingerprint` and `space`, as `schema.studies` describes them. Any
        `imported` rows are in order of trial and checkpoint.
        """
        identity = {"name": name, "uid": uuid.uuid4().hex[:12], "created": datetime.now(UTC)}
        with self.backend.exclusive_transaction() as connection:
            if connection.execute(schema.studies.select().filter_by(name=name)).first():
                raise InputError(f"{self}: it has a study '{name}'; choose another --study")
            insert = schema.studies.insert().returning(schema.studies.c.id)
            study_id = connection.scalar(insert, {**identity, **columns})
            rows = [{"place": i, **row._asdict()} for i, row in enumerate(imported)]
            if rows:
                connection.execute(schema.imported.insert().values(study_id=study_id), rows)

    def _migrate(self) -> None:
        from alembic import command, config, util  # slow to import, and seldom needed

        self.verify()
        settings = config.Config()
        settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        try:
            with self.backend.exclusive_transaction() as connection:
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")
        except util.CommandError:  # no script has the database's revision
            raise InputError(f"{self}: written by a newer az-explore; upgrade to open it") from None


@contextmanager
def study_lock(database: Database, name: str) -> Iterator[None]:
    """Verifies `database`, and makes this process the only writer of the study called `name`."""
    database.verify()
    error = InputError(
        f"study '{name}' is being run by another process; wait for it, or use --study NAME"
    )
    with database.backend.lock(name, _STUDY_LOCK_SECONDS, error):
        yield


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    versions = sa.table(schema.VERSION_TABLE, sa.column("version_num"))
    revision: str | None = connection.scalar(sa.select(versions))
    return revision
