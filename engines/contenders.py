"""What can enter a match: the classic opponents declared here, or a trained model.

A classic opponent is written as its name and settings, such as `uct:simulations=500`. Checking a
space needs these declarations, so compiled code is imported only when one plays.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, Self

from engines.settings import declared, setting
from engines.stopwatch import Pulse

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import Player

MAX_SIMULATIONS = 100_000
MAX_MINIMAX_DEPTH = 32
_UCT_TREES = 32  # playouts gain nothing from a larger batch


class Contender(Protocol):
    """Its effort is how much it thinks about a move: simulations, or plies."""

    @property
    def effort(self) -> int: ...

    @property
    def counts_plies(self) -> bool: ...

    def with_effort(self, effort: int) -> Self: ...
    def player(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player": ...


@dataclass(frozen=True)
class Random:
    effort = 1
    counts_plies = False

    def with_effort(self, effort: int) -> Self:
        return self

    def player(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.players import random_player

        return random_player(game, rng)

    def steps_a_move(self, moves: int, plies_left: float) -> float:
        return 1


@dataclass(frozen=True)
class Greedy(Random):
    """Makes the best capture. In a game that ranks no captures, it looks one ply ahead."""

    def player(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.players import greedy_player

        if game.spoils is None:
            return Minimax(1).player(game, rng, pulse)
        return greedy_player(game, game.spoils, rng)


@dataclass(frozen=True)
class Uct:
    simulations: int = setting(
        1000, "Random playouts a move.", low=1, high=MAX_SIMULATIONS, rehearsal=4
    )
    exploration: float = setting(
        1.4, "The c of Q + c √(ln N / n), where Q lies in [-1, 1].", low=0, high=100
    )
    counts_plies = False

    @property
    def effort(self) -> int:
        return self.simulations

    def with_effort(self, effort: int) -> Self:
        return replace(self, simulations=effort)

    def player(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.players import search_player
        from engines.search import uct

        search = uct.Uct(
            game, trees=_UCT_TREES, simulations=self.simulations, exploration=self.exploration
        )
        return search_player(search, uct.playout_evaluator(game, rng, pulse))

    def steps_a_move(self, moves: int, plies_left: float) -> float:
        return self.simulations * plies_left


@dataclass(frozen=True)
class Minimax:
    depth: int = setting(
        2, "Plies that it looks ahead.", low=1, high=MAX_MINIMAX_DEPTH, rehearsal=2
    )
    counts_plies = True

    @property
    def effort(self) -> int:
        return self.depth

    def with_effort(self, effort: int) -> Self:
        return replace(self, depth=effort)

    def player(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.search.minimax import minimax

        return partial(minimax, game, depth=self.depth, rng=rng, pulse=pulse)

    def steps_a_move(self, moves: int, plies_left: float) -> float:
        return float(moves ** (0.75 * self.depth)) / 10  # most are leaves, which list no moves


Classic = Random | Greedy | Uct | Minimax
CLASSICS: dict[str, type[Classic]] = {
    "random": Random,
    "greedy": Greedy,
    "uct": Uct,
    "minimax": Minimax,
}


def name_of(classic: Classic) -> str:
    """The one way to write it: its first setting, and any other that is not at its default."""
    shown = [
        f"{key}={getattr(classic, key)}"
        for number, (key, declaration) in enumerate(declared(classic).items())
        if number == 0 or getattr(classic, key) != declaration.default
    ]
    return f"{type(classic).__name__.lower()}:{','.join(shown)}".removesuffix(":")


RANDOM = name_of(Random())
RUNGS = (name_of(Minimax(1)), name_of(Minimax(2)), name_of(Uct(10)))  # the fixed part of a ladder


def named(name: str) -> Classic:
    """Undoes `name_of`."""
    kind, _, settings = name.partition(":")
    known = declared(CLASSICS[kind])
    pairs = (pair.split("=") for pair in settings.split(",") if pair)
    return CLASSICS[kind](**{key: type(known[key].default)(value) for key, value in pairs})  # type: ignore[arg-type]
