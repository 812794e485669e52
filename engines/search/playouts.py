"""Random playouts: games played to their end with uniformly random moves."""

import numpy as np

from engines.arrays import Array, Floats, Moves, States
from engines.compiled import helper, kernel
from engines.games import kernels
from engines.games.game import Game
from engines.games.kernels import Kernels

MAX_PLAYOUT_PLIES = 1000  # then it is a draw; some rules have no limit of their own

# Knuth's 64-bit linear congruential generator. Only its high bits, the good ones, are used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_HALF = np.uint64(32)


def play_out(game: Game, states: States, rng: np.random.Generator) -> tuple[Floats, int]:
    """Each playout's outcome for its first side to move, and the number of moves made in all."""
    values, moves = np.empty(len(states), np.float32), np.empty(game.max_moves, np.int64)
    seed = rng.integers(2**64, size=1, dtype=np.uint64)
    return values, _play_out(game.kernels, states.copy(), moves, seed, values)


@kernel
def _play_out(game: Kernels, states: States, moves: Moves, seed: Array, values: Floats) -> int:
    total = 0
    for row in range(len(states)):
        state = states[row]
        sign, outcome = kernels.sign(game, state), kernels.outcome(game, state)
        plies = 0
        while np.isnan(outcome) and plies < MAX_PLAYOUT_PLIES:
            count = kernels.legal_moves(game, state, moves)
            kernels.play(game, state, moves[_random_below(seed, count)])
            outcome = kernels.outcome(game, state)
            plies += 1
        values[row] = 0.0 if np.isnan(outcome) else sign * outcome
        total += plies
    return total


@helper
def _random_below(seed: Array, count: int) -> int:
    seed[0] = seed[0] * _MULTIPLIER + _INCREMENT
    return int(np.int64((seed[0] >> _HALF) * np.uint64(count) >> _HALF))
