"""Descriptions of players: the baselines that can play any game, and loaded checkpoints.

A baseline is a player that needs no training. It is written as its kind and settings, such as
`uct:simulations=500`. Checking a space needs these declarations, so compiled code is imported only
when a player is built.

To add a baseline, subclass Baseline and list it in BASELINES, or in one game's `baselines`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias

from engines.jobs import Evaluation
from engines.settings import declared_settings, setting
from engines.stopwatch import ProgressFn

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import AnyPlayer, Player

MAX_SIMULATIONS = 100_000
MAX_MINIMAX_DEPTH = 32
MAX_TIMED_SIMULATIONS = 2_000_000  # of a search that the clock is to stop
COMMAND = "command"  # the setting of an outside program, which is written last and may be any text

# Builds the player of a loaded checkpoint. A network searches as the Evaluation says.
PlayerFactory: TypeAlias = Callable[["Game", Evaluation, "Generator", ProgressFn], "Player"]


class PlayerSpec(Protocol):
    """Anything that can enter a match: a Baseline or a LoadedCheckpoint."""

    @property
    def effort(self) -> int:
        """How hard the player searches each move, in simulations or in plies of depth."""

    @property
    def counts_plies(self) -> bool:
        """Whether `effort` is a depth in plies."""

    def with_effort(self, effort: int) -> Self:
        """Returns the same player with another `effort`, or unchanged if it does not search."""

    def open_ended(self) -> Self:
        """Returns the same player, with simulations that go on until a deadline stops them."""

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "AnyPlayer":
        """Builds a player of `game`, under that game's rules, which draws from `rng`.

        The player calls `on_progress` every few milliseconds while it thinks.
        """


@dataclass(frozen=True)
class LoadedCheckpoint:
    """The PlayerSpec of a trial's checkpoint. Its effort is the evaluation's `simulations`."""

    factory: PlayerFactory
    evaluation: Evaluation
    seconds: float = 0  # for each move, in place of those simulations
    # Returns the match's game as the trial's own file has it, if the match was given another file.
    trial_game: Callable[["Game"], "Game"] | None = None
    counts_plies = False

    @property
    def effort(self) -> int:
        return self.evaluation.simulations

    def with_effort(self, effort: int) -> Self:
        return replace(self, evaluation=replace(self.evaluation, simulations=effort), seconds=0)

    def open_ended(self) -> Self:
        # Sequential halving must know its simulations beforehand.
        evaluation = replace(self.evaluation, search="puct", simulations=MAX_TIMED_SIMULATIONS)
        return replace(self, evaluation=evaluation, seconds=0)

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "AnyPlayer":
        from engines.players import AnalysingPlayer, ReplayingPlayer, TimedPlayer

        if self.trial_game:
            own = self.trial_game(game)
            inner = replace(self, trial_game=None).player(own, rng, on_progress)
            assert callable(inner)
            return ReplayingPlayer(own, inner)
        if self.seconds:
            player = self.open_ended().player(game, rng, on_progress)
            assert isinstance(player, AnalysingPlayer)
            return TimedPlayer(player, self.seconds)
        return self.factory(game, self.evaluation, rng, on_progress)


@dataclass(frozen=True)
class Baseline(ABC):
    """The PlayerSpec of a player that needs no training. Its fields are its settings."""

    kind: ClassVar[str]  # the name that users write
    effort_setting: ClassVar[str | None] = None  # the field that holds its effort, if it searches
    counts_plies: ClassVar[bool] = False

    @property
    def effort(self) -> int:
        return getattr(self, self.effort_setting) if self.effort_setting else 1

    def with_effort(self, effort: int) -> Self:
        return replace(self, **{self.effort_setting: effort}) if self.effort_setting else self

    def open_ended(self) -> Self:
        return self.with_effort(MAX_TIMED_SIMULATIONS)

    @abstractmethod
    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "AnyPlayer":
        """Builds the player, as `PlayerSpec.player` describes."""

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        """Estimates the cost of one of its moves, as a multiple of the cost of a random move.

        A typical position has `moves` legal moves, and on average `plies_left` until the game ends.
        """
        return 1


Baselines: TypeAlias = Mapping[str, type[Baseline]]  # by kind


@dataclass(frozen=True)
class RandomBaseline(Baseline):
    """Picks uniformly among the legal moves."""

    kind = "random"

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.players import random_player

        return random_player(game, rng)


@dataclass(frozen=True)
class GreedyBaseline(Baseline):
    """Makes the best capture. In a game that ranks no captures, it looks one ply ahead."""

    kind = "greedy"

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.players import greedy_player

        if game.capture_values is None:
            return MinimaxBaseline(1).player(game, rng, on_progress)
        return greedy_player(game, game.capture_values, rng)


def exploration_setting(default: float) -> float:
    """Declares UCT's exploration constant, with this `default`."""
    return setting(default, "The c of Q + c √(ln N / n), where Q lies in [-1, 1].", low=0, high=100)


@dataclass(frozen=True)
class UctBaseline(Baseline):
    """Monte Carlo tree search with UCB1 and random playouts."""

    kind, effort_setting = "uct", "simulations"
    simulations: int = setting(1000, "Playouts a move.", low=1, high=MAX_SIMULATIONS, smoke_limit=4)
    exploration: float = exploration_setting(1.4)

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.search.uct import UctSearch

        return UctSearch(game, rng, on_progress, **self.search_arguments())

    def search_arguments(self) -> dict[str, Any]:
        """Returns the keyword arguments for the search's constructor."""
        return {"simulations": self.simulations, "exploration": self.exploration}

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        return self.simulations * plies_left


@dataclass(frozen=True)
class RaveBaseline(UctBaseline):
    """UCT with rapid action value estimation."""

    kind = "rave"
    rave_k: float = setting(
        400.0,
        "RAVE's K. A move's own mean has the weight √(n / (K + n)), and the rest goes to the "
        "playouts in which its side made it at any time.",
        low=0,
        high=1_000_000,
    )

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {"rave_k": self.rave_k}


@dataclass(frozen=True)
class MinimaxBaseline(Baseline):
    """Alpha-beta search to a fixed depth, over the game's heuristic."""

    kind, effort_setting, counts_plies = "minimax", "depth", True
    depth: int = setting(
        2, "Plies that it looks ahead.", low=1, high=MAX_MINIMAX_DEPTH, smoke_limit=2
    )

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.search.minimax import minimax

        return partial(minimax, game, depth=self.depth, rng=rng, on_progress=on_progress)

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        # Pruning leaves about moves^(3/4) branches a ply. Most nodes are leaves, which are cheap.
        return float(moves ** (0.75 * self.depth)) / 10


def by_kind(*baselines: type[Baseline]) -> dict[str, type[Baseline]]:
    """Returns `baselines` as a registry, keyed by their kinds."""
    return {baseline.kind: baseline for baseline in baselines}


def baseline_name(baseline: Baseline) -> str:
    """Returns the canonical name of `baseline`: its kind, effort and non-default settings."""
    pairs = [
        f"{key}={value}" if key == COMMAND else f"{key}={value}".lower()
        for key, declaration in declared_settings(baseline).items()
        if (value := getattr(baseline, key)) != declaration.default
        or key == baseline.effort_setting
    ]
    return f"{baseline.kind}:{','.join(pairs)}".removesuffix(":")


def parse_baseline(name: str, baselines: Baselines) -> Baseline:
    """Returns the one of `baselines` that `baseline_name` writes as `name`."""
    kind, _, pairs = name.partition(":")
    settings, values = declared_settings(baselines[kind]), dict[str, Any]()
    if COMMAND in settings:
        pairs, _, values[COMMAND] = pairs.partition(f"{COMMAND}=")
    for key, text in (pair.split("=") for pair in pairs.split(",") if pair):
        value_type = type(settings[key].default)
        values[key] = text == "true" if value_type is bool else value_type(text)
    return baselines[kind](**values)


BASELINES = by_kind(RandomBaseline, GreedyBaseline, UctBaseline, RaveBaseline, MinimaxBaseline)
RANDOM = baseline_name(RandomBaseline())
# The fixed opponents of a rating ladder, unless a game has its own.
DEFAULT_OPPONENTS = tuple(
    map(baseline_name, [MinimaxBaseline(1), MinimaxBaseline(2), UctBaseline(10)])
)
