"""The agents that a study can explore, and `execute_job`, through which a worker runs them.

An AgentSpec tells a study what it must know before anything runs: the agent's parameters, its
work, and what its trials can do. Checking a space needs neither PyTorch nor Numba, so the methods
that run an agent import their code when they are called.

To add an agent, subclass AgentSpec and add a line to AGENTS.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from engines import baselines
from engines.alphazero import TRAINING_SETTINGS, process_count, workload
from engines.baselines import ALPHAZERO, PLAYER, BackendSettings, RolloutSettings
from engines.command import BUDGET_SECONDS, WORK_PER_TRIAL, Program
from engines.events import Emit, Phase, Receive
from engines.games import spec_of
from engines.games.external import RULES
from engines.games.spec import GameSpec, GridShape
from engines.jobs import (
    ActorJob,
    Budget,
    CommandJob,
    EvaluationJob,
    Job,
    MatchJob,
    PhaseLoad,
    ProbeJob,
    RunJob,
    TrialJob,
    TrialSpec,
)
from engines.nets import INFERENCE, NETWORK, NetworkManifest, NetworkSettings
from engines.player_specs import PlayerFactory
from engines.search import SearchSettings
from engines.settings import NoSettings, Setting, Value, Values, declared_settings, settings_from
from engines.stopwatch import Stopwatch
from engines.tables import Manifest

ValuesOf: TypeAlias = Callable[[str], list[Value]]  # the values that a space gives a parameter


class AgentSpec(ABC):
    """A kind of agent. Other code asks what its trials can do, and never which kind it is."""

    learns = True  # if not, a trial has no budget and no weights, and only one checkpoint
    can_play = True  # whether it has `load`; if not, its results are self-reported
    can_probe = True  # whether it has `probe`
    can_resume = True  # if not, a promoted trial starts again
    counts_games = False  # whether the work of its THINK phase is counted in simulated games
    overrun_seconds: float = 0  # that a trial may run beyond a time budget
    cost_neutral_parameters: frozenset[str] = frozenset()  # the ones that `loads` ignores

    @abstractmethod
    def setting_groups(self, game: GameSpec) -> tuple[Any, ...]:
        """Returns the groups of settings that make up this agent's parameters in `game`."""

    @abstractmethod
    def loads(self, job: TrialSpec) -> list[PhaseLoad]:
        """Returns the work that each phase of `job` will take."""

    @abstractmethod
    def run_trial(self, job: RunJob, stopwatch: Stopwatch, emit: Emit) -> None:
        """Runs the trial that `job` describes, and passes its checkpoints to `emit`."""

    def probe(self, job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
        """Times a moment of each phase of `job`, and passes the PhaseTimings to `emit`."""
        raise NotImplementedError

    def load(self, game: GameSpec, parameters: Values, weights: bytes) -> PlayerFactory:
        """Loads the `weights` of a trial with these `parameters`, so that they can play `game`.

        The weights are empty if the agent does not learn. Raises ValueError if they are damaged, or
        do not fit the parameters.
        """
        raise NotImplementedError

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        """Returns everything that a space may set for this agent in `game`, by name."""
        settings = declared_settings(*self.setting_groups(game))
        for name in game.defaults.keys() & settings.keys():
            settings[name] = replace(settings[name], default=game.defaults[name])
        return settings

    def architecture_parameters(self, game: GameSpec) -> dict[str, Setting]:
        """Returns the parameters that two designs must share for one to load the other."""
        return {}

    def unused_parameters(self, game: GameSpec, values_of: ValuesOf) -> dict[str, str | None]:
        """Returns the parameters that no design of a space reads.

        Each maps to the parameter that the user may have meant, or to None.
        """
        return {}

    def devices(self, values_of: ValuesOf) -> set[Value]:
        """Returns the values of `device` that a space's trials run on."""
        return {"cpu"}

    def cores(self, parameters: Values) -> int:
        """Returns the cores that a trial reserves. A larger parameter never needs fewer."""
        return 1

    def min_memory_bytes(self, job: TrialSpec) -> int:
        """Returns a lower bound on the host's memory that `job` needs."""
        return 0

    def agents_used(self, values_of: ValuesOf) -> list["AgentSpec"]:
        """Returns the agents that may run a space's trials."""
        return [self]

    def may_learn(self, values_of: ValuesOf) -> bool:
        """Returns whether any of a space's trials may learn."""
        return any(agent.learns for agent in self.agents_used(values_of))

    def resolve_job(self, job: RunJob) -> RunJob:
        """Returns a space's `job` as the agent that will run it needs it."""
        return job

    def with_program(self, program: Program | None) -> "AgentSpec":
        """Returns this agent as it is in a space that has `program` for its command."""
        return self

    def game_spec_of(self, game: str) -> GameSpec:
        """Returns what this agent knows of the game named `game`."""
        return spec_of(game)


class AlphaZeroAgent(AgentSpec):
    """`agent: alphazero`, which trains a network by self-play."""

    cost_neutral_parameters = workload.COST_NEUTRAL_PARAMETERS

    def setting_groups(self, game: GameSpec) -> tuple[Any, ...]:
        encoding, rules = game.encoding_settings, game.rule_settings
        return encoding, NetworkSettings, SearchSettings, *TRAINING_SETTINGS, rules

    def architecture_parameters(self, game: GameSpec) -> dict[str, Setting]:
        settings = declared_settings(game.encoding_settings, NetworkSettings)
        others = "dropout", "device", INFERENCE
        return {name: settings[name] for name in settings if name not in others}

    def devices(self, values_of: ValuesOf) -> set[Value]:
        return set(values_of("device"))

    def cores(self, parameters: Values) -> int:
        return process_count(parameters)

    def min_memory_bytes(self, job: TrialSpec) -> int:
        network = settings_from(NetworkSettings, job.parameters)
        weights = network.size(spec_of(job.game).shape(job.parameters)).weights
        # Each is a float32, with a gradient and Adam's two moments, which a GPU keeps to itself.
        return 4 * weights * (4 if network.device == "cpu" else 1)

    def loads(self, job: TrialSpec) -> list[PhaseLoad]:
        return workload.alphazero_loads(job)

    def run_trial(self, job: RunJob, stopwatch: Stopwatch, emit: Emit) -> None:
        from engines.alphazero.trial import run_trial

        assert isinstance(job, TrialJob)
        run_trial(job, stopwatch, emit)

    def probe(self, job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
        from engines.alphazero.probe import run_probe

        run_probe(job, stopwatch, emit)

    def load(self, game: GameSpec, parameters: Values, weights: bytes) -> PlayerFactory:
        from engines.alphazero.trial import load_checkpoint

        return load_checkpoint(game, parameters, weights)


class BaselineAgent(AgentSpec):
    """An agent that learns nothing. A trial only plays its evaluation games, and times them."""

    learns = False

    def resolve_job(self, job: RunJob) -> RunJob:
        return replace(job, budget=Budget())

    def run_trial(self, job: RunJob, stopwatch: Stopwatch, emit: Emit) -> None:
        from engines.arena import run_evaluation_job

        assert isinstance(job, TrialJob)
        run_evaluation_job(job, stopwatch, emit)

    def probe(self, job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
        from engines.baselines.players import run_probe

        run_probe(job, self.load(spec_of(job.game), job.parameters, b""), stopwatch, emit)


class RolloutsAgent(BaselineAgent):
    """`agent: rollouts`, which picks each move by playing random games from where it leads."""

    counts_games = True

    def setting_groups(self, game: GameSpec) -> tuple[Any, ...]:
        return (RolloutSettings, BackendSettings) if game.has_tensor_rules else (RolloutSettings,)

    def devices(self, values_of: ValuesOf) -> set[Value]:
        backends = set(values_of("backend"))
        devices = set(values_of("device") if "tensor" in backends else [])
        # The compiled engine runs on the CPU, whatever `device` says.
        return devices if backends == {"tensor"} else devices | {"cpu"}

    def loads(self, job: TrialSpec) -> list[PhaseLoad]:
        return baselines.rollout_loads(job)

    def load(self, game: GameSpec, parameters: Values, weights: bytes) -> PlayerFactory:
        from engines.baselines.players import load_rollout_player

        return load_rollout_player(game, parameters)


class PlayersAgent(BaselineAgent):
    """`agent: players`, whose parameter `player` picks one of a game's baselines, or AlphaZero.

    A design with `player: alphazero` resolves to a plain AlphaZero job, so trained and untrained
    players can share a study. AlphaZero's parameters are among this agent's, with `az_` before
    any name that a baseline has too. Its rule settings are not: it trains on the evaluation's.
    """

    cost_neutral_parameters = AlphaZeroAgent.cost_neutral_parameters

    def setting_groups(self, game: GameSpec) -> tuple[Any, ...]:
        return (baselines.player_settings(game),)

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        alphazero = AGENTS[ALPHAZERO].parameters(game)
        aliased = {alias: alphazero[name] for name, alias in self._aliases(game).items()}
        return super().parameters(game) | aliased

    def unused_parameters(self, game: GameSpec, values_of: ValuesOf) -> dict[str, str | None]:
        players = values_of(PLAYER)
        groups = [baseline for kind, baseline in game.baselines.items() if kind in players]
        aliases = self._aliases(game) if ALPHAZERO in players else {}
        rules = game.rule_settings if aliases else NoSettings
        used = {PLAYER, *aliases.values(), *declared_settings(*groups, rules)}
        return {name: aliases.get(name) for name in self.parameters(game) if name not in used}

    def agents_used(self, values_of: ValuesOf) -> list[AgentSpec]:
        return [AGENTS[ALPHAZERO] if player == ALPHAZERO else self for player in values_of(PLAYER)]

    def resolve_job(self, job: RunJob) -> RunJob:
        design = job.parameters
        if design.get(PLAYER) != ALPHAZERO:
            return super().resolve_job(job)
        aliases = self._aliases(spec_of(job.game))
        parameters = {name: design[alias] for name, alias in aliases.items() if alias in design}
        # A player's setting with a rule's name, such as a grid's size, overrides it unless it is 0.
        rules = {name: design.get(name) or value for name, value in job.evaluation.rules.items()}
        return replace(job, agent=ALPHAZERO, parameters=parameters | rules)

    def loads(self, job: TrialSpec) -> list[PhaseLoad]:
        return baselines.player_loads(job)

    def load(self, game: GameSpec, parameters: Values, weights: bytes) -> PlayerFactory:
        from engines.baselines.players import load_baseline_player

        return load_baseline_player(game, parameters)

    def _aliases(self, game: GameSpec) -> dict[str, str]:
        """Returns the name that a space uses for each of AlphaZero's parameters."""
        taken, rules = super().parameters(game), declared_settings(game.rule_settings)
        names = (name for name in AGENTS[ALPHAZERO].parameters(game) if name not in rules)
        return {name: f"az_{name}" if name in taken else name for name in names}


_COMMAND_SETUP_SECONDS = 0.01
_COMMAND_SEEDS = 2**31  # any library accepts a seed below this
# An external program has its own rules, so its game is only a name.
_UNKNOWN_GAME = GameSpec(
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


class CommandAgent(AgentSpec):
    """`agent: command`, which runs the user's own trainer as an external program."""

    can_play = can_probe = False

    def __init__(self, program: Program) -> None:
        self._program = program
        self.can_resume, self.overrun_seconds = program.can_resume, program.grace_seconds

    def with_program(self, program: Program | None) -> AgentSpec:
        return CommandAgent(program) if program else self

    def game_spec_of(self, game: str) -> GameSpec:
        return _UNKNOWN_GAME

    def setting_groups(self, game: GameSpec) -> tuple[Any, ...]:
        return (dict(self._program.parameters),)

    def devices(self, values_of: ValuesOf) -> set[Value]:
        return {"cuda" if self._program.needs.gpu else "cpu"}

    def cores(self, parameters: Values) -> int:
        return self._program.needs.cores

    def resolve_job(self, job: RunJob) -> RunJob:
        # The program's whole run counts as one iteration, which may end before the time does.
        budget = replace(job.budget, iterations=1)
        return replace(job, seed=job.seed % _COMMAND_SEEDS, budget=budget)

    def loads(self, job: TrialSpec) -> list[PhaseLoad]:
        """Returns the budget as the work, with the parameters as traits to regress the time on."""
        assert isinstance(job, CommandJob) and job.budget.seconds
        seconds = job.budget.seconds
        if BUDGET_SECONDS not in job.program.placeholders:  # so it may run until it is stopped
            seconds += job.program.grace_seconds
        traits: dict[str, Value] = {}
        for name, value in job.parameters.items():
            # The cost model follows a number by its doublings from 1, so a smaller one is a choice.
            if isinstance(value, bool | str) or abs(value) < 1:
                traits[f"{name} is"] = str(value)
            else:
                traits[name] = value
        demands = {"program": job.program.needs.cores * seconds / WORK_PER_TRIAL}
        return [
            PhaseLoad(Phase.SETUP, "setup", 1, {"fixed": _COMMAND_SETUP_SECONDS}),
            PhaseLoad(Phase.TRAIN, "program", WORK_PER_TRIAL, demands, traits, is_budgeted=True),
        ]

    def run_trial(self, job: RunJob, stopwatch: Stopwatch, emit: Emit) -> None:
        from engines.command.trial import run_trial

        assert isinstance(job, CommandJob)
        if job.folder:  # else it is a worker's warm-up, which needs only the import above
            run_trial(job, stopwatch, emit)


AGENTS: dict[str, AgentSpec] = {
    ALPHAZERO: AlphaZeroAgent(),
    "rollouts": RolloutsAgent(),
    "players": PlayersAgent(),
    "command": CommandAgent(Program(words=())),  # until a space gives it one: see `with_program`
}


def agent_of(job: TrialSpec) -> AgentSpec:
    """Returns the agent that runs `job`."""
    return AGENTS[job.agent].with_program(job.program if isinstance(job, CommandJob) else None)


def resolve_job(job: RunJob) -> RunJob:
    """Returns a space's `job` as the agent that will run it needs it."""
    return agent_of(job).resolve_job(job)


def cores_for(job: TrialSpec) -> int:
    """Returns the number of cores that `job` reserves."""
    return agent_of(job).cores(job.parameters)


def edits_between(then: TrialSpec, now: TrialSpec) -> list[str]:
    """Returns the parts of the user's code, such as `board`, that differ between two jobs.

    Both are of one game, and only those parts count that the job `then` used.
    """
    if isinstance(then, CommandJob):  # its files have a guard of their own
        return []
    game, stored = spec_of(now.game), spec_of(then.game)
    tested_on = {k: v for k, v in then.evaluation.rules.items() if k in stored.own_rules}
    parts = game.edits_since(stored, {**then.parameters, **tested_on})
    if AGENTS[then.agent].learns:
        parts += game.edits_since(stored, then.parameters)
    else:
        parts = [RULES] if RULES in parts else []
    old, new = (job.parameters.get(NETWORK) for job in (then, now))
    if isinstance(old, Manifest) and isinstance(new, Manifest) and old == new:
        is_edited = NetworkManifest.read(old).digest != NetworkManifest.read(new).digest
        parts += [f"{NETWORK} {old}"] if is_edited else []
    return list(dict.fromkeys(parts))


def is_cpu_bound(job: TrialSpec) -> bool:
    """Returns whether `job`, if run on a CPU, is a fixed amount of work that never waits.

    Its CPU time is then what it would take on a core of its own.
    """
    return not (job.budget.seconds or isinstance(job, CommandJob)) and cores_for(job) == 1


def execute_job(job: Job, stopwatch: Stopwatch, emit: Emit, receive: Receive | None = None) -> None:
    """Does any `job` in this process. `stopwatch` emits its spans, and `emit` its other events.

    Only a trial that spans workers, and its actors, need to `receive` messages.

    Raises:
        DeadlineReached: The job paused with a snapshot, because its worker's time is nearly up.
        UnusableSnapshot: The job's snapshot cannot be restored.
        JobFailure: The job failed in a way that has its own message. Other exceptions pass too.
    """
    if isinstance(job, MatchJob):
        from engines.arena import run_match_job

        run_match_job(job, stopwatch, emit)
    elif isinstance(job, EvaluationJob):
        from engines.arena import run_evaluation_job

        run_evaluation_job(job, stopwatch, emit)
    elif isinstance(job, ProbeJob):
        AGENTS[job.agent].probe(job, stopwatch, emit)
    elif isinstance(job, ActorJob):
        from engines.alphazero.remote import run_actor

        assert receive
        run_actor(job, stopwatch, emit, receive)
    elif isinstance(job, TrialJob) and job.has_remote_actors:
        from engines.alphazero.trial import run_trial

        run_trial(job, stopwatch, emit, receive)
    else:
        AGENTS[job.agent].run_trial(job, stopwatch, emit)
