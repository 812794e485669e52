"""What a study needs to know of an agent before any of it is compiled or imported."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeAlias

from engines.alphazero import workload
from engines.alphazero.settings import (
    GateSettings,
    LearningSettings,
    PipelineSettings,
    SelfPlaySettings,
    StartSettings,
    process_count,
)
from engines.baselines.workload import (
    ALPHAZERO,
    PLAYER,
    BackendSettings,
    RolloutSettings,
    players_loads,
    players_settings,
    rollout_devices,
    rollout_loads,
)
from engines.command.program import BUDGET_SECONDS, Program
from engines.events import Emit, Phase
from engines.games import spec_of
from engines.games.spec import GameSpec, GridShape
from engines.jobs import (
    Budget,
    CommandJob,
    EvaluationJob,
    Job,
    MatchJob,
    PhaseLoad,
    ProbeJob,
    RunJob,
    TrialSpec,
)
from engines.nets.settings import NetworkSettings
from engines.player_specs import PlayerFactory
from engines.search.settings import SearchSettings
from engines.settings import NoSettings, Setting, Value, Values, declared_settings
from engines.stopwatch import Stopwatch

ValuesOf: TypeAlias = Callable[[str], list[Value]]  # those that a space gives a parameter


@dataclass(frozen=True)
class AgentSpec:
    """An agent's declarations, and where its heavy half is."""

    module: str  # holds `run`
    probe_module: str | None  # holds another `run`, if it can be probed
    loader: str | None  # holds `load`, if it can be played
    setting_groups: Callable[[GameSpec], tuple[Any, ...]]
    loads: Callable[[TrialSpec], list[PhaseLoad]]
    cost_neutral_parameters: frozenset[str]  # those that `loads` does not read
    devices: Callable[[ValuesOf], set[Value]]
    learns: bool  # if not, it has no budget and no weights, and its thinking is its design
    counts_games: bool = False  # whether the work of its thinking is simulated games
    cores: Callable[[Values], int] = lambda values: 1  # never fewer for a larger value
    # The parameters that two designs must share, for one to start from the other's weights.
    architecture_parameters: Callable[[GameSpec], dict[str, Setting]] = lambda game: {}
    can_resume: bool = True  # if not, a promoted trial starts again
    overrun_seconds: float = 0  # that it may take beyond a time budget

    @property
    def can_play(self) -> bool:
        """If not, its results are its own word."""
        return self.loader is not None

    @property
    def can_probe(self) -> bool:
        return self.probe_module is not None

    def with_program(self, program: Program | None) -> "AgentSpec":
        """As it is in a space that has this program."""
        return self

    def game_spec_of(self, game: str) -> GameSpec:
        return spec_of(game)

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        """Everything that a space may set for this agent in this game."""
        known = declared_settings(*self.setting_groups(game))
        suited = game.defaults.keys() & known.keys()
        return known | {name: replace(known[name], default=game.defaults[name]) for name in suited}

    def unused_parameters(self, game: GameSpec, values_of: ValuesOf) -> dict[str, str | None]:
        """Those that no design of a space reads, each with the one that may have been meant."""
        return {}

    def agents_used(self, values_of: ValuesOf) -> list["AgentSpec"]:
        """The agents that may do a space's work."""
        return [self]

    def resolve_job(self, job: RunJob) -> RunJob:
        """A space's job, in the terms of the agent that will do it."""
        return job if self.learns else replace(job, budget=Budget())

    def may_learn(self, values_of: ValuesOf) -> bool:
        return any(agent.learns for agent in self.agents_used(values_of))

    def run(self, job: TrialSpec, stopwatch: Stopwatch, emit: Emit) -> None:
        module = self.module
        if isinstance(job, EvaluationJob):
            module = "engines.arena"
        elif isinstance(job, ProbeJob) and self.probe_module:
            module = self.probe_module
        import_module(module).run(job, stopwatch, emit)

    def load(self, spec: GameSpec, values: Values, weights: bytes) -> "PlayerFactory":
        """Raises ValueError if the weights do not fit."""
        assert self.loader
        loaded: PlayerFactory = import_module(self.loader).load(spec, values, weights)
        return loaded


# An agent whose `player` may name another agent, so that both kinds of design share a study.

_PREFIX = "az_"  # for a parameter of the guest's whose name is taken


@dataclass(frozen=True, kw_only=True)
class PlayersAgent(AgentSpec):
    """The guest's parameters are among its own, but for the rules, which are the evaluation's."""

    guest: AgentSpec

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        guests = self.guest.parameters(game)
        renamed = {ours: guests[theirs] for theirs, ours in self._names(game).items()}
        return super().parameters(game) | renamed

    def unused_parameters(self, game: GameSpec, values_of: ValuesOf) -> dict[str, str | None]:
        players = values_of(PLAYER)
        baselines = (baseline for kind, baseline in game.baselines.items() if kind in players)
        names = self._names(game) if ALPHAZERO in players else {}
        read = {
            PLAYER,
            *names.values(),
            *declared_settings(*baselines, game.rule_settings if names else {}),
        }
        return {name: names.get(name) for name in self.parameters(game) if name not in read}

    def agents_used(self, values_of: ValuesOf) -> list[AgentSpec]:
        return [self.guest if player == ALPHAZERO else self for player in values_of(PLAYER)]

    def resolve_job(self, job: RunJob) -> RunJob:
        given = job.parameters
        if given.get(PLAYER) != ALPHAZERO:
            return super().resolve_job(job)
        names = self._names(spec_of(job.game)).items()
        parameters = {theirs: given[ours] for theirs, ours in names if ours in given}
        # A rule that players have as a setting too, such as a grid's size, is theirs unless 0.
        rules = {name: given.get(name) or value for name, value in job.evaluation.rules.items()}
        return replace(job, agent=ALPHAZERO, parameters=parameters | rules)

    def _names(self, game: GameSpec) -> dict[str, str]:
        """What a space calls each of the guest's parameters."""
        own, rules = super().parameters(game), declared_settings(game.rule_settings)
        guests = (name for name in self.guest.parameters(game) if name not in rules)
        return {name: _PREFIX * (name in own) + name for name in guests}


# What a study knows of a program before it runs.

WHOLE = 1000  # a trial's work
_SETUP_SECONDS = 0.01
_SEEDS = 2**31  # which any library takes

# The program has the rules. All that is known here is their name.
_UNSEEN = GameSpec(
    package="",
    rules_version=0,
    sides=("First", "Second"),
    rule_settings=NoSettings,
    encoding_settings=NoSettings,
    shape=lambda values: GridShape(0, 0, 0, 0, 0),
    typical_plies=lambda values: 1,
    ply_range=lambda values: (1, 1),
    typical_moves=1,
    step_seconds=0,
)


def _loads(job: TrialSpec) -> list[PhaseLoad]:
    """Nothing can be counted, so the time is regressed on the parameters.

    The model follows a number by its doublings from 1, so a smaller one counts as a choice.
    """
    assert isinstance(job, CommandJob) and job.budget.seconds
    is_told = BUDGET_SECONDS in job.program.placeholders  # else it may run until it is stopped
    seconds = job.budget.seconds + (0 if is_told else job.program.grace_seconds)
    traits: dict[str, Value] = {}
    for name, value in job.parameters.items():
        if isinstance(value, bool | str) or abs(value) < 1:
            traits[f"{name} is"] = str(value)
        else:
            traits[name] = value
    demands = {"program": job.program.needs.cores * seconds / WHOLE}
    return [
        PhaseLoad(Phase.SETUP, "setup", 1, {"fixed": _SETUP_SECONDS}),
        PhaseLoad(Phase.TRAIN, "program", WHOLE, demands, traits, is_budgeted=True),
    ]


@dataclass(frozen=True)
class _Command(AgentSpec):
    def with_program(self, program: Program | None) -> AgentSpec:
        if program is None:
            return self
        return replace(
            self,
            setting_groups=lambda game: (dict(program.parameters),),
            devices=lambda values_of: {"cuda" if program.needs.gpu else "cpu"},
            cores=lambda values: program.needs.cores,
            can_resume=program.can_resume,
            overrun_seconds=program.grace_seconds,
        )

    def game_spec_of(self, game: str) -> GameSpec:
        return _UNSEEN

    def resolve_job(self, job: RunJob) -> RunJob:
        """Its one iteration is the program's run, which may end before the time does."""
        return replace(job, seed=job.seed % _SEEDS, budget=replace(job.budget, iterations=1))


COMMAND = _Command(
    module="engines.command.trial",
    probe_module=None,
    loader=None,
    setting_groups=lambda game: (),
    loads=_loads,
    cost_neutral_parameters=frozenset(),
    devices=lambda values_of: {"cpu"},
    learns=True,
)


# The registry of agents: the kinds of thing that a study can explore.

_ALPHAZERO = AgentSpec(
    module="engines.alphazero.trial",
    probe_module="engines.alphazero.probe",
    loader="engines.alphazero.trial",
    setting_groups=lambda game: (
        game.encoding_settings,
        NetworkSettings,
        SearchSettings,
        SelfPlaySettings,
        LearningSettings,
        GateSettings,
        PipelineSettings,
        StartSettings,
        game.rule_settings,
    ),
    loads=workload.loads,
    cost_neutral_parameters=workload.FREE_PARAMETERS,
    devices=lambda values_of: set(values_of("device")),
    learns=True,
    cores=process_count,
    architecture_parameters=lambda game: {
        name: declaration
        for name, declaration in declared_settings(game.encoding_settings, NetworkSettings).items()
        if name not in ("dropout", "device")
    },
)

AGENTS: dict[str, AgentSpec] = {
    "alphazero": _ALPHAZERO,
    "rollouts": AgentSpec(
        module="engines.arena",
        probe_module="engines.baselines.probe",
        loader="engines.baselines.players",
        setting_groups=lambda game: (RolloutSettings, *[BackendSettings] * game.has_tensor_rules),
        loads=rollout_loads,
        cost_neutral_parameters=frozenset(),
        devices=rollout_devices,
        learns=False,
        counts_games=True,
    ),
    "players": PlayersAgent(
        module="engines.arena",
        probe_module="engines.baselines.probe",
        loader="engines.baselines.workload",
        setting_groups=players_settings,
        loads=players_loads,
        cost_neutral_parameters=workload.FREE_PARAMETERS,
        devices=lambda values_of: {"cpu"},
        learns=False,
        guest=_ALPHAZERO,
    ),
    "command": COMMAND,
}


def agent_of(job: TrialSpec) -> AgentSpec:
    return AGENTS[job.agent].with_program(job.program if isinstance(job, CommandJob) else None)


def resolve_job(job: RunJob) -> RunJob:
    return agent_of(job).resolve_job(job)


def cores_for(job: TrialSpec) -> int:
    return agent_of(job).cores(job.parameters)


def execute_job(job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
    """Does a job of any kind, and passes its events to `emit`."""
    if isinstance(job, MatchJob):
        from engines.arena import run_match_job

        run_match_job(job, stopwatch, emit)
    else:
        AGENTS[job.agent].run(job, stopwatch, emit)
