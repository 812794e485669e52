"""A design space: what to try, and the settings that make its trials comparable."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from engines.agents import AGENTS, AgentSpec, edits_between, resolve_job
from engines.alphazero import INIT_FROM, NO_CHECKPOINT
from engines.command import Program
from engines.games import is_same_game, spec_of
from engines.games.external import SYMMETRY
from engines.games.spec import GameSpec, GridShape
from engines.jobs import Budget, Evaluation, RunJob, TrialJob, TrialSpec
from engines.nets import BUILT_IN, INFERENCE, NETWORK, PYTORCH
from engines.player_specs import RANDOM
from engines.settings import Setting, Value, Values, declared_settings, default_values
from engines.smoke import smoke_job, warm_up_jobs
from engines.tables import Manifest, RecordTable
from explore.space.expressions import DeclaredCost
from explore.space.grid import Grid
from explore.space.references import CheckpointRef, parse_checkpoint_ref
from explore.strategies import GRID
from measure.objective import Objective
from measure.text import format_value, join_words
from measure.units import TrainingLength

AXIS_MARKER = "an axis"  # a fingerprint's value for a parameter that varies
MAX_CHECKED_DESIGNS = 1000  # whose rules and origins are checked before anything is spent


class Run(NamedTuple):
    """One design under one seed. A trial is a run that has been started."""

    design: Values  # the values of the axes that apply
    repeat: int  # which of the design's seeds it has, from 0, or in the finals down from -1

    @property
    def is_final(self) -> bool:
        """Whether it is a seed of the finals, and so none of the space's own runs."""
        return self.repeat < 0

    @property
    def key(self) -> str:
        """The text that identifies the run in a study. In it, 1 and 1.0 are one value."""
        whole = {n: int(v) for n, v in self.design.items() if type(v) is float and v.is_integer()}
        return json.dumps([{**self.design, **whole}, self.repeat], sort_keys=True)


@dataclass(frozen=True)
class Space:
    """A checked space file. Make one with `load_space`.

    Its public attributes are `name`, `axes`, `configurations` and `runs`.
    """

    name: str  # the study's
    game: str  # a built-in game's name, an external game's manifest, or a command's label
    agent: str  # a key of `AGENTS`
    grid: Grid
    budget: Budget  # of each trial; empty if no design learns
    evaluation: Evaluation
    objective: Objective
    strategy: str  # a key of `STRATEGIES`
    repeats: int  # the seeds for each design
    seed: int
    multiplier: int  # how many times a forecast counts each run
    cost: DeclaredCost | None  # what a run is said to cost, if the file says
    path: str  # of the file
    text: str  # of the file
    overrides: Mapping[str, str]  # the YAML text that `--set` gave each key
    tables: Mapping[str, RecordTable]  # rosters and manifests, by the text that names them
    program: Program | None = None  # what is run, if the agent is `command`
    ranked_at: TrainingLength | None = None  # `objective.at`, which may change in mid-study
    is_smoke_test: bool = False  # its jobs are shrunk to take seconds

    @property
    def agent_spec(self) -> AgentSpec:
        return AGENTS[self.agent].with_program(self.program)

    @property
    def game_spec(self) -> GameSpec:
        return self.agent_spec.game_spec_of(self.game)

    @property
    def manifests(self) -> dict[str, Manifest]:
        """Those of the user's game and networks, by label."""
        return {str(each): each for each in self.tables.values() if isinstance(each, Manifest)}

    @property
    def axes(self) -> dict[str, list[Value]]:
        """The values of each axis."""
        return {name: list(axis.values) for name, axis in self.grid.axes.items()}

    @property
    def configurations(self) -> int:
        """The number of designs."""
        return self.grid.count.designs

    @property
    def runs(self) -> int:
        """The number of designs, times the seeds for each."""
        return self.configurations * self.repeats

    @property
    def horizon(self) -> float:
        """The multiple of the budget at which the designs are ranked, which is at least 1."""
        multiple, seconds = self.ranked_at or (1, None)
        if seconds:
            multiple = seconds / (self.budget.seconds or self.budget.reference_seconds or seconds)
        return max(1, multiple or 1)

    @property
    def declarations(self) -> dict[str, Setting]:
        """Every parameter that the agent has in this game."""
        return self.agent_spec.parameters(self.game_spec)

    @property
    def defaults(self) -> dict[str, Value]:
        return default_values(self.declarations)

    @property
    def devices(self) -> set[Value]:
        """The devices that its trials may run on."""
        agents = self.agent_spec.agents_used(self.values_of)
        return {device for agent in agents for device in agent.devices(self.values_of)}

    @property
    def cores(self) -> int:
        """The most cores that any of its trials needs."""
        largest = {name: max(each) for name in self.declarations if (each := self.values_of(name))}
        return max(agent.cores(largest) for agent in self.agent_spec.agents_used(self.values_of))

    @property
    def can_span_hosts(self) -> bool:
        """Whether a cluster may put its trials' actors on other workers. A GPU's stay with it."""
        return self.cores > 1 and not self.program and self.devices == {"cpu"}

    def values_of(self, parameter: str) -> list[Value]:
        """Returns every value that a design may have for `parameter`."""
        return self.grid.values_of(parameter, self.declarations)

    def __iter__(self) -> Iterator[Run]:
        """Yields every run. Every design gets its first seed before any gets a second.

        Within a seed, the runs that start from another trial of this space come last.
        """
        has_local_origins = self.has_local_origins
        for repeat in range(self.repeats):
            if not has_local_origins:
                yield from (Run(design, repeat) for design in self.grid)
                continue
            for is_local in (False, True):
                runs = (Run(design, repeat) for design in self.grid)
                yield from (run for run in runs if self._has_local_origin(run) == is_local)

    def __contains__(self, run: Run) -> bool:
        return 0 <= run.repeat < self.repeats and run.design in self.grid

    def keeps(self, run: Run) -> bool:
        """Returns whether `run` is its own, or a seed of the finals of one of its designs."""
        return run.design in self.grid if run.is_final else run in self

    @property
    def has_finals(self) -> bool:
        """Whether new seeds can choose among its designs.

        A league ranks them in its own way, and a new seed of a twin would have no origin.
        """
        if self.configurations < 2 or self.evaluation.league_games or self.is_smoke_test:
            return False
        texts, declarations = () if self.program else self.values_of(INIT_FROM), self.declarations
        refs = (parse_checkpoint_ref(str(text), declarations) for text in texts)
        return not any(ref and ref.trial is None for ref in refs)

    def job(self, run: Run) -> RunJob:
        """Returns the job that does `run`. Its seed depends on the run, and not on its order."""
        digest = hashlib.sha256(f"{self.seed} {json.dumps(run, sort_keys=True)}".encode()).digest()
        seed = int.from_bytes(digest[:6])  # small enough for JSON and spreadsheets
        job: RunJob = TrialJob(
            game=self.game,
            agent=self.agent,
            parameters=self.with_manifest({**run.design, **self.grid.fixed}),
            seed=seed,
            budget=self.budget,
            evaluation=self.evaluation,
            opening_seed=seed if run.is_final else self.seed,  # or they would share their luck
        )
        if self.program:
            job = job.as_command(self.program)
        return smoke_job(resolve_job(job)) if self.is_smoke_test else resolve_job(job)

    def with_manifest(self, parameters: Values) -> Values:
        """Returns `parameters` with the manifest of a user's network in place of its label."""
        manifest = self.manifests.get(str(parameters.get(NETWORK)))
        return {**parameters, NETWORK: manifest} if manifest else parameters

    def warm_up_jobs(self, *, has_remote_actors: bool = False) -> list[RunJob]:
        """Returns tiny jobs that make a worker import and compile all that the space needs."""
        if self.program:  # with no folder, it is not run
            return [self.job(next(iter(self)))]
        parameters = self.declarations
        choices = {name: self.values_of(name) for name, each in parameters.items() if each.choices}
        game = self.game_spec
        for name in parameters.keys() & {*game.own_rules, *game.own_features}:
            tested_on = self.evaluation.rules.get(name, parameters[name].default)
            choices[name] = [*dict.fromkeys([*self.values_of(name), tested_on])]
        if networks := set(self.values_of(NETWORK)) - {BUILT_IN}:  # whose search is PyTorch's
            has_ours = networks != set(self.values_of(NETWORK))
            choices[INFERENCE] = [
                *dict.fromkeys([*(choices[INFERENCE] if has_ours else ()), PYTORCH])
            ]
        jobs = warm_up_jobs(self.game, self.agent, choices, self.evaluation)
        if self.cores > 1 and not has_remote_actors:  # some design starts child processes
            return [*jobs, replace(jobs[-1], parameters={**jobs[-1].parameters, "actors": 1})]
        return jobs

    def for_smoke_test(self) -> "Space":
        """Returns the space with one shrunken run of each design.

        Our own agents are ranked against random, since a smoke test may weaken the other opponents.
        """
        objective = self.objective if self.program else self.objective._replace(opponent=RANDOM)
        space = replace(self, objective=objective, ranked_at=None)
        return replace(space, is_smoke_test=True, repeats=1, strategy=GRID)

    @property
    def has_local_origins(self) -> bool:
        """Whether any of its trials may start from another of its own."""
        if self.program:
            return False
        declarations = self.declarations
        refs = (parse_checkpoint_ref(str(text), declarations) for text in self.values_of(INIT_FROM))
        return any(ref and not ref.study for ref in refs)

    def _has_local_origin(self, run: Run) -> bool:
        return bool((ref := self.checkpoint_ref(run)) and not ref.study)

    def checkpoint_ref(self, run: Run) -> CheckpointRef | None:
        """Returns the checkpoint that `run` starts from, or None if it starts from none."""
        text = {**self.grid.fixed, **run.design}.get(INIT_FROM, NO_CHECKPOINT)
        if text == NO_CHECKPOINT or self.program or not AGENTS[self.job(run).agent].learns:
            return None
        return parse_checkpoint_ref(str(text), self.declarations)

    def twin_values(self, run: Run) -> Values:
        """Returns every parameter of the twin that `run` starts from."""
        changes = ref.changes if (ref := self.checkpoint_ref(run)) else {}
        values = {**self.defaults, **self.grid.fixed, **run.design, **changes}
        return values | {INIT_FROM: NO_CHECKPOINT}

    def twin(self, run: Run) -> Run:
        """Returns the twin of `run`, by this space's axes. The space need not contain it."""
        return Run(self.grid.design_with(self.twin_values(run)), run.repeat)

    def with_budget(self, budget: Budget, checkpoints: int) -> "Space":
        """Returns the space with another `budget` and number of `checkpoints`, as `--set` would."""
        limits = {key: limit for key, limit in budget.limits.items() if limit}
        overrides = {
            key: text for key, text in self.overrides.items() if not key.startswith("budget")
        }
        overrides |= {"budget": json.dumps(limits), "evaluate.checkpoints": str(checkpoints)}
        evaluation = replace(self.evaluation, checkpoints=checkpoints)
        return replace(self, budget=budget, evaluation=evaluation, overrides=overrides)

    def with_longer_budget(self, ratio: float) -> "Space":
        """Returns the space with `ratio` times its budget, and a checkpoint for each doubling."""
        seconds, iterations, reference = (
            limit and round(limit * ratio, 6) for limit in self.budget.limits.values()
        )
        budget = Budget(seconds, round(iterations or 0) or None, reference)
        return self.with_budget(budget, self.evaluation.checkpoints + round(math.log2(ratio)))

    def fingerprint(self) -> dict[str, Any]:
        """Returns what all trials of a study must share, by the keys that `--set` takes."""
        evaluation = asdict(self.evaluation)
        evaluation["opponents"] = list(self.evaluation.opponents)  # as JSON gives it back
        sections: dict[str, Mapping[str, Any]] = {
            "budget": self.budget.limits,
            "evaluate.rules": evaluation.pop("rules"),
            "evaluate": evaluation,
            "objective": self.objective._asdict(),
            "parameters": {**dict.fromkeys(self.grid.axes, AXIS_MARKER), **self.grid.fixed},
        }
        return {
            "game": self.game,
            "rules_version": self.game_spec.rules_version,
            "agent": self.agent,
            "seed": self.seed,
            **(self.program.fingerprint() if self.program else {}),
        } | {
            f"{section}.{key}": value
            for section, values in sections.items()
            for key, value in values.items()
        }

    def design_fingerprint(self, design: Values) -> dict[str, Any]:
        """Returns the fingerprint of a space that has `design` alone."""
        values = {**self.defaults, **self.grid.fixed, **design}
        return replace(self, grid=Grid({}, values)).fingerprint()

    def differences(self, stored: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
        """Returns each key on which a `stored` fingerprint differs, with its value and ours.

        A setting that is newer than the stored fingerprint counts as having had its default.
        """
        rules = default_values(declared_settings(self.game_spec.rule_settings))
        grid, evaluation = Grid({}, self.defaults), Evaluation(rules=rules)
        by_default = replace(self, grid=grid, budget=Budget(), evaluation=evaluation)
        by_default = replace(by_default, objective=Objective())
        theirs, ours = by_default.fingerprint() | dict(stored), self.fingerprint()
        if is_same_game(theirs["game"], self.game):
            del theirs["game"]
        return [(k, theirs[k], ours.get(k)) for k in theirs if theirs[k] != ours.get(k)]


def weights_mismatch(source: TrialSpec, job: TrialSpec) -> str | None:
    """Returns why `job` cannot start from the weights that `source` made, or None if it can."""
    if source.agent != job.agent or not is_same_game(source.game, job.game):
        return f"it is {source.agent} in {source.game}"
    if edits := [part for part in edits_between(source, job) if part != SYMMETRY]:
        return f"it had another version of the {join_words(edits)}"
    game, differences = spec_of(job.game), []
    for name, declaration in AGENTS[job.agent].architecture_parameters(game).items():
        theirs, ours = (each.parameters.get(name, declaration.default) for each in (source, job))
        if theirs != ours:
            differences.append(f"its {name} is {format_value(theirs)}, not {format_value(ours)}")
    if not differences and job.parameters.get("heads") == "dense":  # whose size is the board's
        old, new = game.shape(source.parameters), game.shape(job.parameters)
        if isinstance(new, GridShape) and old != new:
            differences.append("its dense heads are for a board of another size")
    return f"its network is another: {join_words(differences)}" if differences else None
