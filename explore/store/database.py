"""Opens a database, brings it to this version's schema, and finds its studies."""

import unicodedata
import uuid
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from engines.agent_spec import AgentSpec
from engines.agents import AGENTS, assigned
from engines.command.program import Program, ProgramNeeds
from engines.events import RunJob, TrialJob
from engines.games.spec import GameSpec
from engines.protocol import Budget, Evaluation
from engines.settings import Value, Values, pick
from engines.tables import Table
from explore.errors import InputError, SweepError, suggestion
from explore.extras import needing
from explore.space.space import AN_AXIS, Space
from explore.space.strategies import GRID
from explore.store import schema
from explore.store.backend import BUSY_SECONDS, Backend, unusable
from explore.store.columns import column_of
from explore.store.location import Location, locate
from explore.store.sqlite import SqliteFile
from reports.words import show

T = TypeVar("T")
_MIGRATIONS = Path(__file__).with_name("migrations")


@dataclass(frozen=True)
class Study:
    """A row of the studies table."""

    id: int
    name: str
    uid: str
    fingerprint: dict[str, Any]
    space: dict[str, Any]
    tables: Mapping[str, Table] = field(default_factory=dict)  # all the database's, by label

    def section(self, name: str) -> dict[str, Any]:
        """The fingerprint's entries under a dotted key, such as `evaluate.rules`."""
        prefix, entries = f"{name}.", self.fingerprint.items()
        return {key.removeprefix(prefix): value for key, value in entries if key.startswith(prefix)}

    @property
    def is_imported(self) -> bool:
        return "imported" in self.space

    @property
    def strategy(self) -> str | None:
        """The one that last trained in it, unless that was the grid."""
        name: str = self.space.get("strategy", GRID)
        return None if name == GRID else name

    @property
    def is_playable(self) -> bool:
        return not self.is_imported and self.agent.can_play

    @property
    def game(self) -> str:
        """Its name, or its passport."""
        name: str = self.fingerprint["game"]
        return self.tables.get(name, name)

    @property
    def program(self) -> Program | None:
        if "command" not in self.fingerprint:
            return None
        words, needs = tuple(self.fingerprint["command"]), ProgramNeeds(**self.section("needs"))
        return Program(words, needs, self.fingerprint["grace"])

    @property
    def axes(self) -> dict[str, list[Value]]:
        """By their columns in its frames."""
        return self.by_column(self.space["axes"])

    @property
    def fixed(self) -> dict[str, Value]:
        """Likewise."""
        values = self.parameters({}).items()
        return self.by_column({k: value for k, value in values if k not in self.space["axes"]})

    def by_column(self, values: Mapping[str, T]) -> dict[str, T]:
        """An imported parameter displaces our column instead."""
        return {k if self.is_imported else column_of(k): value for k, value in values.items()}

    @property
    def spec(self) -> GameSpec:
        """Its game's. An imported study has none."""
        return self.agent.rules_of(self.game)

    @property
    def agent(self) -> AgentSpec:
        """An imported study has none."""
        return AGENTS[self.fingerprint["agent"]].given(self.program)

    @property
    def learns(self) -> bool:
        """Whether any of its designs may."""
        values = {name: [value] for name, value in self.parameters({}).items()} | self.space["axes"]
        return self.agent.may_learn(lambda name: values.get(name, []))

    @property
    def evaluation(self) -> Evaluation:
        stored = self.section("evaluate")
        lists: dict[str, Any] = {
            "opponents": tuple(stored["opponents"]),
            "rules": self._with_rows(self.section("evaluate.rules")),
        }
        return replace(pick(Evaluation, stored), **lists)

    def parameters(self, design: Values) -> Values:
        """A design's values with the fixed ones. Axes that do not apply to it are left out."""
        stored = self.section("parameters").items()
        return self._with_rows({**design, **{k: value for k, value in stored if value != AN_AXIS}})

    def _with_rows(self, values: Mapping[str, Any]) -> Values:
        """Only a file's label is stored among other values."""
        return {name: self.tables.get(value, value) for name, value in values.items()}

    def job(self, design: Values) -> RunJob:
        """What a trial of this design was given, but for its seed."""
        agent, seed = self.fingerprint["agent"], self.fingerprint["seed"]
        budget = Budget(self.fingerprint["budget.time"], self.fingerprint["budget.iterations"])
        job = TrialJob(self.game, agent, self.parameters(design), 0, budget, self.evaluation, seed)
        return assigned(job.as_command(self.program) if self.program else job)

    def explores(self, space: Space) -> bool:
        """Whether it has the space's game and agent, and any command."""
        theirs = (
            self.fingerprint["game"],
            self.fingerprint["agent"],
            self.program and self.program.words,
        )
        return theirs == (space.game, space.agent, space.program and space.program.words)

    def conflict(self, space: Space) -> str | None:
        """Why the space's trials cannot join the study, if they cannot."""
        if self.is_imported:
            return f"Study '{self.name}' was imported, so it cannot be run; use --study NAME."
        differences = [
            f"  {key}: {show(stored)} in the study, {show(wanted)} now"
            for key, stored, wanted in space.differences(self.fingerprint)
        ]
        head = f"Study '{self.name}' was run on other terms, so it cannot be resumed:"
        tail = "Start a new study with --study NAME, or undo the change."
        return "\n".join([head, *differences, tail]) if differences else None


def new_identity(name: str) -> dict[str, Any]:
    """The columns of a new study's row that never change."""
    return {"name": name, "uid": uuid.uuid4().hex[:12], "created": datetime.now(UTC)}


class Database:
    """Its `str` names it in messages."""

    def __init__(self, location: Location, *, create: bool = False) -> None:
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
                raise unusable(self.backend, flaw)
            wanted = schema.metadata.tables if _revision(connection) == schema.REVISION else {}
            if lacking := set(wanted) - set(sa.inspect(connection).get_table_names()):
                raise unusable(self.backend, f"it is damaged (it has no table {min(lacking)})")

    def studies(self) -> dict[str, Study]:
        if not self._has_tables:
            return {}
        columns = schema.studies.c["id", "name", "uid", "fingerprint", "space"]
        with self.transaction() as connection:
            tables = {row.label: Table(*row) for row in connection.execute(schema.tables.select())}
            rows = connection.execute(sa.select(*columns).order_by(schema.studies.c.id))
            return {row.name: Study(**row._asdict(), tables=tables) for row in rows}

    def keep(self, tables: Iterable[Table]) -> None:
        """Before any of their labels is stored. A passport's content changes if its game moves."""
        for table in tables:
            with self.backend.exclusive_transaction() as connection:
                connection.execute(schema.tables.delete().filter_by(label=str(table)))
                row = {"label": str(table), "content": table.content}
                connection.execute(schema.tables.insert(), row)

    def study(self, name: str | None) -> Study:
        """The study of this name. With no name, the only one."""
        studies, name = self.studies(), name and unicodedata.normalize("NFC", name.strip())
        if not studies:
            raise InputError(f"{self}: it holds no study; make one with `explore run SPACE`")
        if name is None and len(studies) > 1:
            raise InputError(f"{self}: choose a study with --study: {', '.join(studies)}")
        if name is not None and name not in studies:
            raise InputError(f"{self}: there is no study '{name}'; {suggestion(name, studies)}")
        return studies[name or next(iter(studies))]

    def playable_study(self, name: str | None) -> Study:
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


def _backend(location: Location, *, create: bool) -> Backend:
    if isinstance(found := locate(location), Path):
        return SqliteFile(found, create=create)
    with needing("postgres", "A PostgreSQL database"):
        from explore.store.postgres import PostgresServer
    return PostgresServer(found)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    versions = sa.table(schema.VERSION_TABLE, sa.column("version_num"))
    revision: str | None = connection.scalar(sa.select(versions))
    return revision
