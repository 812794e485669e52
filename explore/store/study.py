"""A stored study: one that a sweep recorded, or one that was imported from a table.

Code that only reads results takes a `StoredStudy`, and need not ask which kind it has. Code that
trains, plays or times a design needs a game and an agent, and so takes a `RecordedStudy`.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from engines.agents import AGENTS, AgentSpec, edits_between, resolve_job
from engines.command import Program, ProgramNeeds
from engines.games import is_same_game
from engines.games.spec import GameSpec
from engines.jobs import LEARNER_SETTINGS, Budget, Evaluation, RunJob, TrialJob
from engines.nets import AUTO, INFERENCE, PYTORCH
from engines.settings import Value, Values, declared_settings, settings_from
from engines.tables import RecordTable
from explore.space.space import AXIS_MARKER, Space
from explore.store.schema import FAILED
from explore.strategies import GRID
from measure.objective import RATE_METRICS, Objective
from measure.text import format_value, join_words

if TYPE_CHECKING:
    from explore.store.queries import StoredTrial

T = TypeVar("T")

# The columns that exports have beside the parameters.
RESERVED_COLUMNS = frozenset(
    {"trial", "checkpoint", "state", "repeat", "attempt", "seed", "failure", "weights"}
    | {"wins", "draws", "losses", "games", "win_rate", "win_rate_low", "win_rate_high"}
    | {"score", "objective", "iterations", "train_steps", "train_seconds"}
    | {"think_seconds_per_move", "games_per_second", "joules_per_game", "cpu_share", "starved"}
    | {"duplicates", "finals_stage", "budget_multiple"}
    | {"node_hours", "train_node_hours", "energy_mwh", "energy_method"}
)
_REPORT_COLUMNS = {
    "expected",
    "seeds",
    "trials",
    "multiple",
    "money",
    "symptoms",
}  # beside a metric


class Reproduction(NamedTuple):
    """What it takes to make a study again."""

    commands: list[list[str]]  # the arguments of each `explore` command, without --study
    space_text: str | None  # the space file that the commands read, if any
    files: list[str]  # the user's own files that the space needs, as it names them


@dataclass(frozen=True)
class StoredStudy(ABC):
    """A row of `schema.studies`, which describes the fields.

    What only a sweep records, such as the game's sides, has a neutral default here.
    """

    id: int
    name: str
    uid: str
    fingerprint: dict[str, Any]
    space: dict[str, Any]
    # By label: all the database's record tables, and the study's own manifests.
    tables: Mapping[str, RecordTable] = field(default_factory=dict)

    def section(self, name: str) -> dict[str, Any]:
        """Returns the fingerprint's entries under the dotted key `name`, without that prefix."""
        prefix, entries = f"{name}.", self.fingerprint.items()
        return {key.removeprefix(prefix): value for key, value in entries if key.startswith(prefix)}

    def parameters(self, design: Values) -> Values:
        """Returns the axis values in `design` together with the study's fixed parameters."""
        stored = self.section("parameters").items()
        fixed = {name: value for name, value in stored if value != AXIS_MARKER}
        return self._resolve_labels({**design, **fixed})

    def column_name(self, parameter: str) -> str:
        """Returns the name of the column that holds `parameter` in the study's frames."""
        return parameter

    def metric_column(self, metric: str) -> str:
        """Returns the name of the column that holds the reported number `metric`."""
        if metric == self.objective.metric and self.objective.direction and metric in RATE_METRICS:
            return metric
        taken = RESERVED_COLUMNS | _REPORT_COLUMNS | self.section("parameters").keys()
        return f"{metric}_metric" if metric in taken else metric

    @property
    def objective(self) -> Objective:
        """What the designs are ranked by. Its opponent is the one that results are stored under."""
        stored = Objective(**self.section("objective"))
        return stored._replace(opponent=self.space.get("opponent") or stored.opponent)

    @property
    def objective_column(self) -> str:
        """The name of the column that holds the objective's metric."""
        metric, _, direction = self.objective
        return self.metric_column(metric) if direction else metric

    @property
    def named_opponent(self) -> str | None:
        """The objective's opponent, or None if the results came from elsewhere and name none."""
        return self.space.get("opponent") or None

    def by_column(self, values: Mapping[str, T]) -> dict[str, T]:
        """Returns `values` with each parameter's name replaced by the name of its column."""
        return {self.column_name(name): value for name, value in values.items()}

    @property
    def axes(self) -> dict[str, list[Value]]:
        """The values of each axis, by column name."""
        return self.by_column(self.space["axes"])

    @property
    def continuous_axes(self) -> list[str]:
        """The column names of the axes that are continuous ranges."""
        return [self.column_name(name) for name in self.space.get("spans", ())]

    @property
    def fixed(self) -> dict[str, Value]:
        """The parameters that are the same in all trials, by column name."""
        axes, values = self.space["axes"], self.parameters({})
        return self.by_column({name: value for name, value in values.items() if name not in axes})

    @property
    def playoff(self) -> list[str]:
        """The opponents of the play-off that ranks the designs, if there is one."""
        return list(self.space.get("playoff", ()))

    @property
    def horizon(self) -> float:
        """The multiple of the budget at which the designs are ranked."""
        return float(self.space.get("horizon", 1))

    @property
    def strategy_name(self) -> str | None:
        """The strategy that last trained a trial, or None if that is unknown."""
        return None

    @property
    def strategy(self) -> str | None:
        """The adaptive strategy that last trained a trial. None for a grid, or if unknown."""
        return None if self.strategy_name == GRID else self.strategy_name

    @property
    def is_self_reported(self) -> bool:
        """Whether an external program evaluated its own checkpoints."""
        return False

    @property
    def sides(self) -> tuple[str, str]:
        """The names of the game's two sides."""
        return "First", "Second"

    @property
    def transfer_setting(self) -> str | None:
        """The rule in which the game's transfer matches differ, if it has any."""
        return None

    @property
    def settings(self) -> dict[str, Any]:
        """The fingerprint's entries that a report shows: those in use, without the parameters."""
        unused, opponent = self._unused_settings(), {"objective.opponent": self.named_opponent}
        return {
            key: f"{value:g}s" if key in ("budget.time", "budget.reference_time") else value
            for key, value in (self.fingerprint | opponent).items()
            if value is not None and not key.startswith("parameters.") and key not in unused
        }

    def parse_space(self, space_file: str) -> Space | None:
        """Returns the space as last run, if there is one. Errors call its file `space_file`."""
        return None

    @abstractmethod
    def reproduction(self, space_file: str) -> Reproduction:
        """Returns how to make the study again, given its space saved as `space_file`."""

    @abstractmethod
    def conflict(
        self, space: Space, trials: Sequence["StoredTrial"], *, accept_edits: bool = False
    ) -> str | None:
        """Returns a message that says why `space` cannot be run in this study, or None if it can.

        A study's settings may change until it has `trials`. With `accept_edits`, so may the user's
        code that those ran, unless that makes another game.
        """

    def _unused_settings(self) -> list[str]:
        return []

    def _resolve_labels(self, values: Mapping[str, Any]) -> Values:
        """Replaces the label of each record table, which is all that is stored, with the table."""
        return {name: self.tables.get(value, value) for name, value in values.items()}


class ImportedStudy(StoredStudy):
    """A study whose trials ran elsewhere. It has a file's rows, and no game, agent or weights."""

    def reproduction(self, space_file: str) -> Reproduction:
        source = self.space["imported"]
        file = f"./{source['file']}" if source["file"].startswith("-") else source["file"]
        flags = [f"--column={theirs}={ours}" for theirs, ours in source["columns"].items()]
        if "encoding" in source:
            flags.append(f"--encoding={source['encoding']}")
        flags += [f"--{name}={value}" for name, value in source.get("options", {}).items()]
        return Reproduction([["import", file, *flags], ["report"]], None, [])

    def conflict(
        self, space: Space, trials: Sequence["StoredTrial"], *, accept_edits: bool = False
    ) -> str:
        return f"Study '{self.name}' was imported, so it cannot be run; use --study NAME."


class RecordedStudy(StoredStudy):
    """A study that `run` or `forecast --probe` made."""

    @property
    def game(self) -> str:
        """The name of a built-in game, or the manifest of a user's game."""
        name: str = self.fingerprint["game"]
        return self.tables.get(name, name)

    @property
    def spec(self) -> GameSpec:
        """The specification of the study's game."""
        return self.agent.game_spec_of(self.game)

    @property
    def agent(self) -> AgentSpec:
        """The specification of the study's agent."""
        return AGENTS[self.fingerprint["agent"]].with_program(self.program)

    @property
    def program(self) -> Program | None:
        """The external program that ran the trials, if the space gave a command."""
        function = self.fingerprint.get("function")
        if not (words := function or self.fingerprint.get("command")):
            return None
        needs, grace = ProgramNeeds(**self.section("needs")), self.fingerprint["grace"]
        return Program(tuple(words), needs, grace, is_function=bool(function))

    @property
    def named_opponent(self) -> str | None:
        return super().named_opponent if self.program else self.objective.opponent

    @property
    def learns(self) -> bool:
        """Whether any of the study's designs may learn."""
        values = {name: [value] for name, value in self.parameters({}).items()} | self.space["axes"]
        return self.agent.may_learn(lambda name: values.get(name, []))

    @property
    def evaluation(self) -> Evaluation:
        """The settings with which every checkpoint was evaluated."""
        stored = self.section("evaluate")
        return replace(
            settings_from(Evaluation, stored),
            opponents=tuple(stored["opponents"]),
            rules=self._resolve_labels(self.section("evaluate.rules")),
        )

    @property
    def budget(self) -> Budget:
        """The budget of each trial, as far as it has been extended."""
        return Budget(*map(self.section("budget").get, Budget().limits))

    def job(self, design: Values) -> RunJob:
        """Returns the job that a trial of `design` was given, but with the seed 0."""
        agent, seed = self.fingerprint["agent"], self.fingerprint["seed"]
        parameters = self.parameters(design)
        job = TrialJob(self.game, agent, parameters, 0, self.budget, self.evaluation, seed)
        return resolve_job(job.as_command(self.program) if self.program else job)

    def has_same_game_and_agent(self, space: Space) -> bool:
        """Returns whether `space` has the study's game and agent, and the same command if any."""
        ours = self.fingerprint["agent"], self.program and self.program.words
        theirs = space.agent, space.program and space.program.words
        return ours == theirs and is_same_game(self.game, space.game)

    def column_name(self, parameter: str) -> str:
        return f"{parameter}_parameter" if parameter in RESERVED_COLUMNS else parameter

    @property
    def strategy_name(self) -> str:
        name: str = self.space.get("strategy", GRID)
        return name

    @property
    def is_self_reported(self) -> bool:
        return self.program is not None

    @property
    def sides(self) -> tuple[str, str]:
        return self.spec.sides

    @property
    def transfer_setting(self) -> str | None:
        return self.spec.transfer_setting

    def parse_space(self, space_file: str) -> Space:
        from explore.space.reader import parse_space  # slow to import, and `status` has no need

        overrides = self.space["overrides"] | {"name": json.dumps(self.name, ensure_ascii=False)}
        tables = {path: self.tables[label] for path, label in self.space["tables"].items()}
        return parse_space(self.space["text"], Path(space_file), overrides, tables, self.program)

    def reproduction(self, space_file: str) -> Reproduction:
        command = ["run", space_file]
        for key, value in self.space["overrides"].items():
            if key != "name":
                command += ["--set", f"{key}={value}"]
        rules = declared_settings(self.spec.rule_settings).values()
        shipped = {rule.default for rule in rules if rule.table_schema}
        files = [path for path in self.space["tables"] if path not in shipped]
        if self.program:
            files.append("the program that its command runs")
        return Reproduction([command], self.space["text"], files)

    def continuation(self, space: Space) -> Space:
        """Returns `space` as it goes on in this study, if that has trials.

        A study that was begun on PyTorch stays on it, or its later trials would get more training.
        One whose budget has been extended keeps the new budget, though its file has the old.
        """
        if earlier := self.space.get("extended"):
            terms = [*earlier, [self.budget.limits, self.evaluation.checkpoints]]
            budgets, checkpoints = zip(*terms, strict=True)
            if space.budget.limits in budgets and space.evaluation.checkpoints in checkpoints:
                space = space.with_budget(self.budget, self.evaluation.checkpoints)
        if (self.fixed.get(INFERENCE), space.grid.fixed.get(INFERENCE)) != (PYTORCH, AUTO):
            return space
        grid = replace(space.grid, fixed={**space.grid.fixed, INFERENCE: PYTORCH})
        return replace(space, grid=grid, overrides={**space.overrides, INFERENCE: PYTORCH})

    def new_axes(self, space: Space) -> dict[str, Value]:
        """Returns the study's fixed parameters that are axes of `space`, with their values."""
        return {
            key.removeprefix("parameters."): stored
            for key, stored, wanted in space.differences(self.fingerprint)
            if wanted == AXIS_MARKER and key.startswith("parameters.")
        }

    def conflict(
        self, space: Space, trials: Sequence["StoredTrial"], *, accept_edits: bool = False
    ) -> str | None:
        widened = self.fingerprint | {f"parameters.{n}": AXIS_MARKER for n in self.new_axes(space)}
        if space.program and space.program.opponent:  # the results may have named it before
            widened["objective.opponent"] = self.objective.opponent
        differences = self.continuation(space).differences(widened)
        if not trials:
            return None
        if not differences:
            return None if accept_edits else self._edit_conflict(space, trials)
        lines = [f"Study '{self.name}' was run on other terms, so it cannot be resumed:"]
        lines += [
            f"  {key}: {format_value(stored)} in the study, {format_value(wanted)} now"
            for key, stored, wanted in differences
        ]
        if all(key.startswith("budget.") for key, _, _ in differences):
            lines.append("To give its trials more training, use `run --extend-budget`.")
        return "\n".join([*lines, "Start a new study with --study NAME, or undo the change."])

    def edits(self, space: Space, design: Values) -> list[str]:
        """Returns the parts of the user's code that `design` ran here, and `space` has changed."""
        if not space.manifests:
            return []
        then = self.job(design)
        now = replace(then, game=space.game, parameters=space.with_manifest(then.parameters))
        return edits_between(then, now)

    def _edit_conflict(self, space: Space, trials: Sequence["StoredTrial"]) -> str | None:
        """Returns a message if `space` has other code for a part that any of the `trials` ran.

        A trial that failed does not count, since the edit may be its cure.
        """
        designs = (trial.run.design for trial in trials if trial.state != FAILED)
        edits = dict.fromkeys(part for design in designs for part in self.edits(space, design))
        if not edits:
            return None
        return (
            f"Study '{self.name}' was run with another version of the {join_words(list(edits))}, "
            "so it cannot be resumed. Start a new study with --study NAME, or undo the edit. If "
            "the edit changes no result, give --accept-edits."
        )

    def _unused_settings(self) -> list[str]:
        if self.program:
            ignored = ("evaluate.", "values.")
            return ["rules_version", *(key for key in self.fingerprint if key.startswith(ignored))]
        return [] if self.learns else [f"evaluate.{key}" for key in LEARNER_SETTINGS]
