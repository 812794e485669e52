"""The columns that exports have beside the parameters, whose names are therefore taken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from engines.agents import AGENTS, AgentSpec, resolve_job
from engines.command.program import Program, ProgramNeeds
from engines.games.spec import GameSpec
from engines.jobs import Budget, Evaluation, RunJob, TrialJob
from engines.settings import Value, Values, settings_from
from engines.tables import RecordTable
from explore.space.space import AXIS_MARKER, Space
from explore.strategies import GRID
from measure.text import format_value

_PLACES = "trial checkpoint state repeat attempt seed failure weights"
_RESULTS = "wins draws losses games win_rate win_rate_low win_rate_high score objective"
_WORK = "iterations train_steps train_seconds think_seconds_per_move games_per_second"
_COSTS = "node_hours train_node_hours energy_mwh energy_method joules_per_game cpu_share starved"
RESERVED_COLUMNS = frozenset(f"{_PLACES} {_RESULTS} {_WORK} {_COSTS}".split())


def column_of(parameter: str) -> str:
    return f"{parameter}_parameter" if parameter in RESERVED_COLUMNS else parameter


T = TypeVar("T")


@dataclass(frozen=True)
class RecordedStudy:
    """A row of the studies table."""

    id: int
    name: str
    uid: str
    fingerprint: dict[str, Any]
    space: dict[str, Any]
    tables: Mapping[str, RecordTable] = field(default_factory=dict)  # all the database's, by label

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
        return self.agent.game_spec_of(self.game)

    @property
    def agent(self) -> AgentSpec:
        """An imported study has none."""
        return AGENTS[self.fingerprint["agent"]].with_program(self.program)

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
        return replace(settings_from(Evaluation, stored), **lists)

    def parameters(self, design: Values) -> Values:
        """A design's values with the fixed ones. Axes that do not apply to it are left out."""
        stored = self.section("parameters").items()
        return self._with_rows(
            {**design, **{k: value for k, value in stored if value != AXIS_MARKER}}
        )

    def _with_rows(self, values: Mapping[str, Any]) -> Values:
        """Only a file's label is stored among other values."""
        return {name: self.tables.get(value, value) for name, value in values.items()}

    def job(self, design: Values) -> RunJob:
        """What a trial of this design was given, but for its seed."""
        agent, seed = self.fingerprint["agent"], self.fingerprint["seed"]
        budget = Budget(self.fingerprint["budget.time"], self.fingerprint["budget.iterations"])
        job = TrialJob(self.game, agent, self.parameters(design), 0, budget, self.evaluation, seed)
        return resolve_job(job.as_command(self.program) if self.program else job)

    def has_same_game_and_agent(self, space: Space) -> bool:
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
            f"  {key}: {format_value(stored)} in the study, {format_value(wanted)} now"
            for key, stored, wanted in space.differences(self.fingerprint)
        ]
        head = f"Study '{self.name}' was run on other terms, so it cannot be resumed:"
        tail = "Start a new study with --study NAME, or undo the change."
        return "\n".join([head, *differences, tail]) if differences else None
