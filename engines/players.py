"""Players. Each chooses a move in every game of a batch."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from engines import ragged
from engines.arrays import Floats, Moves, States
from engines.games.game import Game, Positions
from engines.search.search import Evaluator, Search

Player: TypeAlias = Callable[[States], Moves]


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


def search_player(search: Search, evaluate: Evaluator) -> Player:
    """Plays the search's best move."""

    def choose(states: States) -> Moves:
        batches = (states[at : at + search.trees] for at in range(0, len(states), search.trees))
        return np.concatenate([search.search(batch, evaluate).moves for batch in batches])

    return choose
