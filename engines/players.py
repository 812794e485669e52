"""Players. Each chooses a move in every game of a batch."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from engines import ragged
from engines.arrays import Moves, States
from engines.games.game import Game
from engines.search.puct import Evaluator, Puct

Player: TypeAlias = Callable[[States], Moves]

_TIE_BREAK = 0.25  # values lie in [-1, 1], so this never outweighs a visit


def random_player(game: Game, rng: np.random.Generator) -> Player:
    """Picks uniformly among the legal moves."""

    def choose(states: States) -> Moves:
        _, moves, offsets = game.positions(states)
        return moves[rng.integers(offsets[:-1], offsets[1:])]

    return choose


def search_player(search: Puct, evaluate: Evaluator) -> Player:
    """Plays the most visited move, and among equals the best valued."""

    def choose_some(states: States) -> Moves:
        roots, visits, values = search.search(states, evaluate)
        return roots.moves[ragged.argmax(visits + _TIE_BREAK * values, roots.offsets)]

    def choose(states: States) -> Moves:
        starts = range(0, len(states), search.trees)
        return np.concatenate([choose_some(states[at : at + search.trees]) for at in starts])

    return choose


# Players that need no training, by the names in protocol.OPPONENTS.
FIXED_PLAYERS = {"random": random_player}
