"""What a study needs to know of an agent before any of it is compiled or imported."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from engines.command.program import Program
from engines.events import Emit, EvaluationJob, ProbeJob, RunJob, TrialSpec
from engines.games import spec_of
from engines.games.spec import GameSpec
from engines.protocol import Budget, Evaluation
from engines.settings import Setting, Value, Values, declared
from engines.stopwatch import Pulse, Stopwatch
from engines.workload import Load

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import Player

# A stored checkpoint, which gives a player. One that has learned searches as the evaluation says.
Loaded: TypeAlias = Callable[["Game", Evaluation, "Generator", Pulse], "Player"]
ValuesOf: TypeAlias = Callable[[str], list[Value]]  # those that a space gives a parameter


@dataclass(frozen=True)
class AgentSpec:
    """An agent's declarations, and where its heavy half is."""

    module: str  # holds `run`
    probe_module: str | None  # holds another `run`, if it can be probed
    loader: str | None  # holds `load`, if it can be played
    groups: Callable[[GameSpec], tuple[Any, ...]]
    loads: Callable[[TrialSpec], list[Load]]
    free_parameters: frozenset[str]  # those that `loads` does not read
    devices: Callable[[ValuesOf], set[Value]]
    learns: bool  # if not, it has no budget and no weights, and its thinking is its design
    counts_games: bool = False  # whether the work of its thinking is simulated games
    cores: Callable[[Values], int] = lambda values: 1  # never fewer for a larger value
    # The parameters that two designs must share, for one to start from the other's weights.
    structure: Callable[[GameSpec], dict[str, Setting]] = lambda game: {}
    can_resume: bool = True  # if not, a promoted trial starts again
    overrun_seconds: float = 0  # that it may take beyond a time budget

    @property
    def can_play(self) -> bool:
        """If not, its results are its own word."""
        return self.loader is not None

    def given(self, program: Program | None) -> "AgentSpec":
        """As it is in a space that has this program."""
        return self

    def rules_of(self, game: str) -> GameSpec:
        return spec_of(game)

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        """Everything that a space may set for this agent in this game."""
        known = declared(*self.groups(game))
        suited = game.defaults.keys() & known.keys()
        return known | {name: replace(known[name], default=game.defaults[name]) for name in suited}

    def idle_parameters(self, game: GameSpec, values_of: ValuesOf) -> dict[str, str | None]:
        """Those that no design of a space reads, each with the one that may have been meant."""
        return {}

    def cast(self, values_of: ValuesOf) -> list["AgentSpec"]:
        """The agents that may do a space's work."""
        return [self]

    def assigned(self, job: RunJob) -> RunJob:
        """A space's job, in the terms of the agent that will do it."""
        return job if self.learns else replace(job, budget=Budget())

    def may_learn(self, values_of: ValuesOf) -> bool:
        return any(agent.learns for agent in self.cast(values_of))

    def run(self, job: TrialSpec, stopwatch: Stopwatch, emit: Emit) -> None:
        module = self.module
        if isinstance(job, EvaluationJob):
            module = "engines.examining"
        elif isinstance(job, ProbeJob) and self.probe_module:
            module = self.probe_module
        import_module(module).run(job, stopwatch, emit)

    def load(self, spec: GameSpec, values: Values, weights: bytes) -> "Loaded":
        """Raises ValueError if the weights do not fit."""
        assert self.loader
        loaded: Loaded = import_module(self.loader).load(spec, values, weights)
        return loaded
