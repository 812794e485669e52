"""A design space: what to try, and the terms that make its trials comparable."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from engines.agents import AGENTS, AgentSpec, resolve_job
from engines.alphazero.settings import INIT_FROM, NO_CHECKPOINT
from engines.command.program import Program
from engines.games import spec_of
from engines.games.spec import GameSpec, GridShape
from engines.jobs import Budget, Evaluation, RunJob, TrialJob, TrialSpec
from engines.player_specs import RANDOM
from engines.settings import Setting, Value, Values, declared_settings
from engines.smoke import smoke_job, warm_up_jobs
from engines.tables import RecordTable
from explore.space.expressions import DeclaredCost
from explore.space.grid import Grid
from explore.space.references import CheckpointRef, checkpoint_ref_in
from explore.strategies import GRID
from measure.text import format_value, join_words

AXIS_MARKER = "an axis"  # a fingerprint's value for a parameter that varies


class Run(NamedTuple):
    """One design under one seed."""

    design: Values  # the values of the axes
    repeat: int

    @property
    def key(self) -> str:
        return json.dumps([self.design, self.repeat], sort_keys=True)


@dataclass(frozen=True)
class Space:
    """A checked space file. Make one with `load_space`.

    Its public attributes are `name`, `axes`, `configurations` and `runs`.
    """

    name: str
    game: str
    agent: str
    grid: Grid
    budget: Budget
    evaluation: Evaluation
    objective: Mapping[str, str]  # metric and opponent
    strategy: str
    repeats: int
    seed: int
    multiplier: int
    cost: DeclaredCost | None
    path: str
    text: str  # of the file
    overrides: Mapping[str, str]
    tables: Mapping[str, RecordTable]  # the files that it names, by what was written
    program: Program | None = None
    is_smoke_test: bool = False

    @property
    def agent_spec(self) -> AgentSpec:
        return AGENTS[self.agent].with_program(self.program)

    @property
    def game_spec(self) -> GameSpec:
        return self.agent_spec.game_spec_of(self.game)

    @property
    def axes(self) -> dict[str, list[Value]]:
        return {name: list(axis.values) for name, axis in self.grid.axes.items()}

    @property
    def configurations(self) -> int:
        return self.grid.count.designs

    @property
    def runs(self) -> int:
        return self.configurations * self.repeats

    @property
    def declarations(self) -> dict[str, Setting]:
        return self.agent_spec.parameters(self.game_spec)

    @property
    def devices(self) -> set[Value]:
        """Where its trials may run."""
        agents_used = self.agent_spec.agents_used(self.values_of)
        return {device for agent in agents_used for device in agent.devices(self.values_of)}

    @property
    def cores(self) -> int:
        """The most that any of its trials needs."""
        largest = {name: max(each) for name in self.declarations if (each := self.values_of(name))}
        return max(agent.cores(largest) for agent in self.agent_spec.agents_used(self.values_of))

    @property
    def defaults(self) -> dict[str, Value]:
        return _defaults(self.declarations)

    @property
    def has_local_origins(self) -> bool:
        """Whether any of its trials may start from another of its own."""
        if self.program:
            return False
        known = self.declarations
        pointers = (
            checkpoint_ref_in({INIT_FROM: text}, known) for text in self.values_of(INIT_FROM)
        )
        return any(checkpoint_ref and not checkpoint_ref.study for checkpoint_ref in pointers)

    def __iter__(self) -> Iterator[Run]:
        """Every design gets its first seed before any gets a second.

        Of one seed, those that start from another of this space's trials come last.
        """
        has_followers = self.has_local_origins
        for repeat in range(self.repeats):
            for is_late in (False, True)[: 1 + has_followers]:
                runs = (Run(design, repeat) for design in self.grid)
                yield from (r for r in runs if not has_followers or self._follows(r) == is_late)

    def _follows(self, run: Run) -> bool:
        return bool((checkpoint_ref := self.checkpoint_ref(run)) and not checkpoint_ref.study)

    def checkpoint_ref(self, run: Run) -> CheckpointRef | None:
        """To the checkpoint that the run starts from."""
        values = {**self.grid.fixed, **run.design}
        if values.get(INIT_FROM, NO_CHECKPOINT) == NO_CHECKPOINT or self.program:
            return None
        if not AGENTS[self.job(run).agent].learns:
            return None
        return checkpoint_ref_in(values, self.declarations)

    def twin_values(self, run: Run) -> Values:
        """Every parameter of the twin that the run starts from."""
        changes = checkpoint_ref.changes if (checkpoint_ref := self.checkpoint_ref(run)) else {}
        return {
            **self.defaults,
            **self.grid.fixed,
            **run.design,
            **changes,
            INIT_FROM: NO_CHECKPOINT,
        }

    def twin(self, run: Run) -> Run:
        """That twin, by this space's axes. It need not be in the space."""
        return Run(self.grid.design_with(self.twin_values(run)), run.repeat)

    def __contains__(self, run: Run) -> bool:
        return run.repeat < self.repeats and run.design in self.grid

    def for_smoke_test(self) -> "Space":
        """One seed of each design, shrunk. Random judges it, as other opponents may be eased."""
        objective = {**self.objective, "opponent": RANDOM}
        return replace(self, is_smoke_test=True, repeats=1, objective=objective, strategy=GRID)

    def job(self, run: Run) -> RunJob:
        """The run's seed depends on what it is, and not on its place in the sweep."""
        digest = hashlib.sha256(f"{self.seed} {run.key}".encode()).digest()
        job: RunJob = TrialJob(
            game=self.game,
            agent=self.agent,
            parameters={**run.design, **self.grid.fixed},
            seed=int.from_bytes(digest[:6]),  # small enough for JSON and spreadsheets
            budget=self.budget,
            evaluation=self.evaluation,
            opening_seed=self.seed,
        )
        if self.program:
            job = job.as_command(self.program)
        return smoke_job(resolve_job(job)) if self.is_smoke_test else resolve_job(job)

    def values_of(self, parameter: str) -> list[Value]:
        return self.grid.values_of(parameter, self.declarations)

    def warm_up_jobs(self) -> list[RunJob]:
        if self.program:  # with no folder, it is not run
            return [self.job(next(iter(self)))]
        parameters = self.declarations
        choices = {name: self.values_of(name) for name, each in parameters.items() if each.choices}
        jobs = warm_up_jobs(self.game, self.agent, choices, self.evaluation)
        piped = replace(jobs[-1], parameters={**jobs[-1].parameters, "actors": 1})
        return jobs + [piped] * (self.cores > 1)

    def differences(self, stored: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
        """Each key on which a stored fingerprint differs from ours, with its value and ours.

        A setting that is newer than the stored fingerprint counts as having had its default.
        """
        plain = replace(
            self,
            grid=Grid({}, self.defaults),
            evaluation=Evaluation(rules=_defaults(declared_settings(self.game_spec.rule_settings))),
        )
        theirs, ours = plain.fingerprint() | dict(stored), self.fingerprint()
        return [(k, theirs[k], ours.get(k)) for k in theirs if theirs[k] != ours.get(k)]

    def terms(self, design: Values) -> dict[str, Any]:
        """The fingerprint of a space that has this design alone."""
        values = {**self.defaults, **self.grid.fixed, **design}
        return replace(self, grid=Grid({}, values)).fingerprint()

    def fingerprint(self) -> dict[str, Any]:
        """What all trials of a study must have in common, by the keys that `--set` takes."""
        evaluation = asdict(self.evaluation)
        evaluation["opponents"] = list(self.evaluation.opponents)  # as JSON gives it back
        sections: dict[str, Mapping[str, Any]] = {
            "budget": {"time": self.budget.seconds, "iterations": self.budget.iterations},
            "evaluate.rules": evaluation.pop("rules"),
            "evaluate": evaluation,
            "objective": self.objective,
            "parameters": {**dict.fromkeys(self.grid.axes, AXIS_MARKER), **self.grid.fixed},
        }
        return {
            "game": self.game,
            "rules_version": self.game_spec.rules_version,
            "agent": self.agent,
            "seed": self.seed,
            **(self.program.terms if self.program else {}),
        } | {
            f"{section}.{key}": value
            for section, values in sections.items()
            for key, value in values.items()
        }


def _defaults(declarations: Mapping[str, Setting]) -> dict[str, Value]:
    return {name: declaration.default for name, declaration in declarations.items()}


def weights_mismatch(source: TrialSpec, job: TrialSpec) -> str | None:
    """Why a job cannot start from the weights that another made, if it cannot."""
    if (source.game, source.agent) != (job.game, job.agent):
        return f"it is {source.agent} in {source.game}"
    differences = []
    for name, declaration in AGENTS[job.agent].architecture_parameters(spec_of(job.game)).items():
        theirs, ours = (each.parameters.get(name, declaration.default) for each in (source, job))
        differences += [f"its {name} is {format_value(theirs)}, not {format_value(ours)}"] * (
            theirs != ours
        )
    if not differences and job.parameters.get("heads") == "dense":  # whose size is the board's
        old, new = (spec_of(job.game).shape(each.parameters) for each in (source, job))
        if isinstance(new, GridShape) and old != new:
            differences.append("its dense heads are for a board of another size")
    return f"its network is another: {join_words(differences)}" if differences else None


MAX_CHECKED_DESIGNS = 1000  # designs
