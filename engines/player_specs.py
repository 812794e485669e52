"""What can enter a match: a classic player, such as those declared here, or a trained model.

A classic player is written as its kind and settings, such as `uct:simulations=500`. Checking a
space needs these declarations, so compiled code is imported only when one plays.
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
    from engines.players import Player

MAX_SIMULATIONS = 100_000
MAX_MINIMAX_DEPTH = 32


class PlayerSpec(Protocol):
    """Its effort is how much it thinks about a move: simulations, or plies."""

    @property
    def effort(self) -> int: ...

    @property
    def counts_plies(self) -> bool: ...

    def with_effort(self, effort: int) -> Self: ...
    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player": ...


@dataclass(frozen=True)
class LoadedCheckpoint:
    """The PlayerSpec of a trial's checkpoint. Its effort is the evaluation's `simulations`."""

    factory: "PlayerFactory"
    evaluation: Evaluation
    counts_plies = False

    @property
    def effort(self) -> int:
        return self.evaluation.simulations

    def with_effort(self, effort: int) -> Self:
        return replace(self, evaluation=replace(self.evaluation, simulations=effort))

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        return self.factory(game, self.evaluation, rng, on_progress)


@dataclass(frozen=True)
class Baseline(ABC):
    """A contender that has learned nothing. Its fields are its settings."""

    kind: ClassVar[str]
    effort_setting: ClassVar[str | None] = None
    counts_plies: ClassVar[bool] = False

    @property
    def effort(self) -> int:
        return getattr(self, self.effort_setting) if self.effort_setting else 1

    def with_effort(self, effort: int) -> Self:
        return replace(self, **{self.effort_setting: effort}) if self.effort_setting else self

    @abstractmethod
    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player": ...

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        """Its cost, in random moves of a position that has so many to choose from."""
        return 1


@dataclass(frozen=True)
class RandomBaseline(Baseline):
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
    text = "The c of Q + c √(ln N / n), where Q lies in [-1, 1]."
    return setting(default, text, low=0, high=100)


@dataclass(frozen=True)
class UctBaseline(Baseline):
    kind, effort_setting = "uct", "simulations"
    simulations: int = setting(1000, "Playouts a move.", low=1, high=MAX_SIMULATIONS, smoke_limit=4)
    exploration: float = exploration_setting(1.4)

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.search import uct

        return uct.UctSearch(game, rng, on_progress, **self.search_arguments())

    def search_arguments(self) -> dict[str, Any]:
        """What the search itself takes."""
        return {"simulations": self.simulations, "exploration": self.exploration}

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        return self.simulations * plies_left


@dataclass(frozen=True)
class RaveBaseline(UctBaseline):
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
    kind, effort_setting, counts_plies = "minimax", "depth", True
    depth: int = setting(
        2, "Plies that it looks ahead.", low=1, high=MAX_MINIMAX_DEPTH, smoke_limit=2
    )

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.search.minimax import minimax

        return partial(minimax, game, depth=self.depth, rng=rng, on_progress=on_progress)

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        return float(moves ** (0.75 * self.depth)) / 10  # most are leaves, which list no moves


Baselines: TypeAlias = Mapping[str, type[Baseline]]  # by kind


def by_kind(*baselines: type[Baseline]) -> dict[str, type[Baseline]]:
    return {baseline.kind: baseline for baseline in baselines}


def baseline_name(baseline: Baseline) -> str:
    """The one way to write it: its effort, and any other setting that is not at its default."""
    shown = [
        f"{key}={getattr(baseline, key)}".lower()
        for key, declaration in declared_settings(baseline).items()
        if key == baseline.effort_setting or getattr(baseline, key) != declaration.default
    ]
    return f"{baseline.kind}:{','.join(shown)}".removesuffix(":")


def parse_baseline(name: str, baselines: Baselines) -> Baseline:
    """Undoes `name_of`."""
    kind, _, settings = name.partition(":")
    types: dict[str, Any] = {
        k: type(s.default) for k, s in declared_settings(baselines[kind]).items()
    }
    pairs = (pair.split("=") for pair in settings.split(",") if pair)
    return baselines[kind](
        **{key: text == "true" if types[key] is bool else types[key](text) for key, text in pairs}
    )


BASELINES = by_kind(
    RandomBaseline, GreedyBaseline, UctBaseline, RaveBaseline, MinimaxBaseline
)  # those that can play any game
RANDOM = baseline_name(RandomBaseline())
DEFAULT_OPPONENTS = (
    baseline_name(MinimaxBaseline(1)),
    baseline_name(MinimaxBaseline(2)),
    baseline_name(UctBaseline(10)),
)

# A stored checkpoint, which gives a player. One that has learned searches as the evaluation says.
PlayerFactory: TypeAlias = Callable[["Game", Evaluation, "Generator", ProgressFn], "Player"]
