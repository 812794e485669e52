"""The registry of agents: the kinds of thing that a study can explore."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from engines.events import Emit, Job
from engines.games import GAMES
from engines.games.spec import GameSpec
from engines.nets.settings import NetworkSettings
from engines.protocol import Budget, Evaluation
from engines.rollouts import workload as rollout_workload
from engines.rollouts.settings import BackendSettings, RolloutSettings, rollout_devices
from engines.search.settings import SearchSettings
from engines.searchers import classic
from engines.settings import Setting, Value, Values, declared
from engines.stopwatch import Pulse, Stopwatch
from engines.training import workload as training_workload
from engines.training.settings import GateSettings, LearningSettings, SelfPlaySettings
from engines.workload import Load

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import Player

# A stored checkpoint, which gives a player. One that has learned searches as the evaluation says.
Loaded: TypeAlias = Callable[["Game", Evaluation, "Generator", Pulse], "Player"]


ValuesOf: TypeAlias = Callable[[str], list[Value]]  # those that a space gives a parameter

_GUEST_PREFIX = "az_"


@dataclass(frozen=True)
class AgentSpec:
    """An agent's declarations, and where its heavy half is."""

    module: str  # holds `run`
    probe_module: str  # holds another `run`
    loader: str  # holds `load`
    groups: Callable[[GameSpec], tuple[Any, ...]]
    loads: Callable[[Job], list[Load]]
    free_parameters: frozenset[str]  # those that `loads` does not read
    devices: Callable[[ValuesOf], set[Value]]
    learns: bool  # if not, it has no budget and no weights, and its thinking is its design
    counts_games: bool = False  # whether the work of its thinking is simulated games
    guest: str | None = None  # an agent that its `player` may name, to which that design is handed

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        """Everything that a space may set for this agent in this game."""
        guests = AGENTS[self.guest].parameters(game) if self.guest else {}
        names = self.guest_names(game).items()
        return declared(*self.groups(game)) | {ours: guests[theirs] for theirs, ours in names}

    def guest_names(self, game: GameSpec) -> dict[str, str]:
        """What a space calls each of the guest's parameters. Its rules are the evaluation's."""
        guests = AGENTS[self.guest].parameters(game) if self.guest else {}
        own, rules = declared(*self.groups(game)), declared(game.rule_settings)
        return {name: _GUEST_PREFIX * (name in own) + name for name in guests if name not in rules}

    def cast(self, values_of: ValuesOf) -> list["AgentSpec"]:
        """The agents that may do a space's work: this one, its guest, or both."""
        names = {player == self.guest for player in values_of(classic.PLAYER)} or {False}
        return [AGENTS[str(self.guest)] if is_guest else self for is_guest in names]

    def idle_parameters(self, game: GameSpec, values_of: ValuesOf) -> dict[str, str | None]:
        """Those that none of a space's players reads, each with its guest's twin if that plays."""
        if not self.guest:
            return {}
        players = values_of(classic.PLAYER)
        read = {classic.PLAYER, *declared(*(c for k, c in game.classics.items() if k in players))}
        guests = self.guest_names(game) if self.guest in players else {}
        read.update(guests.values(), declared(game.rule_settings) if guests else ())
        return {name: guests.get(name) for name in self.parameters(game) if name not in read}

    def may_learn(self, values_of: ValuesOf) -> bool:
        return any(agent.learns for agent in self.cast(values_of))

    def run(self, job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
        import_module(self.probe_module if job.probing else self.module).run(job, stopwatch, emit)

    def load(self, spec: GameSpec, values: Values, weights: bytes) -> "Loaded":
        """Raises ValueError if the weights do not fit."""
        loaded: Loaded = import_module(self.loader).load(spec, values, weights)
        return loaded


AGENTS: dict[str, AgentSpec] = {
    "alphazero": AgentSpec(
        module="engines.training.trial",
        probe_module="engines.training.probe",
        loader="engines.training.trial",
        groups=lambda game: (
            game.encoding_settings,
            NetworkSettings,
            SearchSettings,
            SelfPlaySettings,
            LearningSettings,
            GateSettings,
            game.rule_settings,
        ),
        loads=training_workload.loads,
        free_parameters=training_workload.FREE_PARAMETERS,
        devices=lambda values_of: set(values_of("device")),
        learns=True,
    ),
    "rollouts": AgentSpec(
        module="engines.searchers.trial",
        probe_module="engines.searchers.probe",
        loader="engines.rollouts.loader",
        groups=lambda game: (RolloutSettings, *[BackendSettings] * game.has_tensor_rules),
        loads=rollout_workload.loads,
        free_parameters=frozenset(),
        devices=rollout_devices,
        learns=False,
        counts_games=True,
    ),
    "players": AgentSpec(
        module="engines.searchers.trial",
        probe_module="engines.searchers.probe",
        loader="engines.searchers.classic",
        groups=classic.groups,
        loads=classic.loads,
        free_parameters=training_workload.FREE_PARAMETERS,
        devices=lambda values_of: {"cpu"},
        learns=False,
        guest=classic.GUEST,
    ),
}


def assigned(job: Job) -> Job:
    """A space's job, in the terms of the agent that will do it."""
    agent, given = AGENTS[job.agent], job.parameters
    if not agent.guest or given.get(classic.PLAYER) != agent.guest:
        return job if agent.learns else replace(job, budget=Budget())
    names = agent.guest_names(GAMES[job.game]).items()
    # A rule that players have as a setting too, such as a grid's size, is theirs unless it is 0.
    rules = {name: given.get(name) or value for name, value in job.evaluation.rules.items()}
    parameters = {theirs: given[ours] for theirs, ours in names if ours in given}
    return replace(job, agent=agent.guest, parameters=parameters | rules)
