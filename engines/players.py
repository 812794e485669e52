"""Players. Each chooses a move in every game of a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from engines import ragged
from engines.arrays import Array, Floats, Moves, State, States
from engines.games.game import Game, Positions
from engines.search.search import Evaluator, Search

Player: TypeAlias = Callable[[States], Moves]


class Weighing(NamedTuple):
    """What a search made of one position's moves."""

    best: int
    moves: Moves
    visits: Array
    values: Array  # for the side to move


@runtime_checkable
class Weigher(Protocol):
    """A player that can say why."""

    def weigh(self, state: State) -> Weighing: ...


def random_player(game: Game, rng: np.random.Generator) -> Player:
    """Picks uniformly among the legal moves."""

    def choose(states: States) -> Moves:
        _, moves, offsets = game.positions(states)
        return moves[rng.integers(offsets[:-1], offsets[1:])]

    return choose


def greedy_player(
    game: Game, spoils: Callable[[Positions], Floats], rng: np.random.Generator
) -> Player:
    """Picks uniformly among the moves that capture the most."""

    def choose(states: States) -> Moves:
        positions = game.positions(states)
        return positions.moves[ragged.any_argmax(spoils(positions), positions.offsets, rng)]

    return choose


@dataclass(frozen=True)
class SearchPlayer:
    """Plays the search's best move."""

    search: Search
    evaluate: Evaluator

    def __call__(self, states: States) -> Moves:
        search, evaluate = self.search, self.evaluate
        batches = (states[at : at + search.trees] for at in range(0, len(states), search.trees))
        return np.concatenate([search.search(batch, evaluate).moves for batch in batches])

    def weigh(self, state: State) -> Weighing:
        found = self.search.search(state[None], self.evaluate)
        return Weighing(int(found.moves[0]), found.roots.moves, found.visits, found.values)
