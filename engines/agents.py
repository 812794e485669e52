"""The registry of agents: the kinds of thing that a study can explore."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias

from engines.events import Emit, Job
from engines.games.spec import GameSpec
from engines.nets.settings import NetworkSettings
from engines.protocol import Evaluation
from engines.rollouts import workload as rollout_workload
from engines.rollouts.settings import BackendSettings, RolloutSettings, rollout_devices
from engines.search.settings import SearchSettings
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


@dataclass(frozen=True)
class AgentSpec:
    """An agent's declarations, and where its heavy half is."""

    module: str  # holds `run` and `load`
    probe_module: str  # holds another `run`
    groups: Callable[[GameSpec], tuple[type, ...]]
    loads: Callable[[Job], list[Load]]
    free_parameters: frozenset[str]  # those that `loads` does not read
    devices: Callable[[Callable[[str], list[Value]]], set[Value]]  # given a parameter's values
    learns: bool  # if not, it has no budget and no weights, and its thinking is its design

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        """Everything that a space may set for this agent in this game."""
        return declared(*self.groups(game))

    def run(self, job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
        import_module(self.probe_module if job.probing else self.module).run(job, stopwatch, emit)

    def load(self, spec: GameSpec, values: Values, weights: bytes) -> "Loaded":
        """Raises ValueError if the weights do not fit."""
        loaded: Loaded = import_module(self.module).load(spec, values, weights)
        return loaded


AGENTS: dict[str, AgentSpec] = {
    "alphazero": AgentSpec(
        module="engines.training.trial",
        probe_module="engines.training.probe",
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
        module="engines.rollouts.trial",
        probe_module="engines.rollouts.probe",
        groups=lambda game: (RolloutSettings, *[BackendSettings] * game.has_tensor_rules),
        loads=rollout_workload.loads,
        free_parameters=frozenset(),
        devices=rollout_devices,
        learns=False,
    ),
}
