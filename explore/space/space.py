"""A design space: what to try, and the terms that make its trials comparable."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from engines.agent_spec import AgentSpec
from engines.agents import AGENTS, assigned
from engines.command.program import Program
from engines.contenders import RANDOM
from engines.events import RunJob, TrialJob
from engines.games.spec import GameSpec
from engines.protocol import Budget, Evaluation
from engines.rehearsal import rehearsal, warm_up_jobs
from engines.settings import Setting, Value, Values, declared
from engines.tables import Table
from engines.training.settings import INIT_FROM, NOTHING
from explore.space.declared import DeclaredCost
from explore.space.grid import Grid
from explore.space.pointers import Pointer, pointer_in
from explore.space.strategies import GRID

AN_AXIS = "an axis"  # a fingerprint's value for a parameter that varies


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
    tables: Mapping[str, Table]  # the files that it names, by what was written
    program: Program | None = None
    is_rehearsal: bool = False

    @property
    def agent_spec(self) -> AgentSpec:
        return AGENTS[self.agent].given(self.program)

    @property
    def game_spec(self) -> GameSpec:
        return self.agent_spec.rules_of(self.game)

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
        cast = self.agent_spec.cast(self.values_of)
        return {device for agent in cast for device in agent.devices(self.values_of)}

    @property
    def cores(self) -> int:
        """The most that any of its trials needs."""
        largest = {name: max(each) for name in self.declarations if (each := self.values_of(name))}
        return max(agent.cores(largest) for agent in self.agent_spec.cast(self.values_of))

    @property
    def defaults(self) -> dict[str, Value]:
        return _defaults(self.declarations)

    @property
    def has_local_origins(self) -> bool:
        """Whether any of its trials may start from another of its own."""
        if self.program:
            return False
        known = self.declarations
        pointers = (pointer_in({INIT_FROM: text}, known) for text in self.values_of(INIT_FROM))
        return any(pointer and not pointer.study for pointer in pointers)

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
        return bool((pointer := self.pointer(run)) and not pointer.study)

    def pointer(self, run: Run) -> Pointer | None:
        """To the checkpoint that the run starts from."""
        values = {**self.grid.fixed, **run.design}
        if values.get(INIT_FROM, NOTHING) == NOTHING or self.program:
            return None
        if not AGENTS[self.job(run).agent].learns:
            return None
        return pointer_in(values, self.declarations)

    def twin_values(self, run: Run) -> Values:
        """Every parameter of the twin that the run starts from."""
        changes = pointer.changes if (pointer := self.pointer(run)) else {}
        return {**self.defaults, **self.grid.fixed, **run.design, **changes, INIT_FROM: NOTHING}

    def twin(self, run: Run) -> Run:
        """That twin, by this space's axes. It need not be in the space."""
        return Run(self.grid.design_with(self.twin_values(run)), run.repeat)

    def __contains__(self, run: Run) -> bool:
        return run.repeat < self.repeats and run.design in self.grid

    def rehearsed(self) -> "Space":
        """One seed of each design, shrunk. Random judges it, as other opponents may be eased."""
        objective = {**self.objective, "opponent": RANDOM}
        return replace(self, is_rehearsal=True, repeats=1, objective=objective, strategy=GRID)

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
        return rehearsal(assigned(job)) if self.is_rehearsal else assigned(job)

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
            evaluation=Evaluation(rules=_defaults(declared(self.game_spec.rule_settings))),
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
            "parameters": {**dict.fromkeys(self.grid.axes, AN_AXIS), **self.grid.fixed},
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
