"""Random playouts: games played to their end with uniformly random moves."""

import numpy as np

from engines.arrays import Floats, Moves, States
from engines.compiled import kernel
from engines.dice import Dice, below, seeded
from engines.games import kernels
from engines.games.game import Game
from engines.games.kernels import Kernels

MAX_PLAYOUT_PLIES = 1000  # then it is a draw; some rules have no limit of their own


def play_out(game: Game, states: States, rng: np.random.Generator) -> tuple[Floats, int]:
    """Each playout's outcome for its first side to move, and the number of moves made in all."""
    values, moves = np.empty(len(states), np.float32), np.empty(game.max_moves, np.int64)
    return values, _play_out(game.kernels, states.copy(), moves, seeded(rng), values)


@kernel
def _play_out(game: Kernels, states: States, moves: Moves, dice: Dice, values: Floats) -> int:
    total = 0
    for row in range(len(states)):
        state = states[row]
        sign, outcome = kernels.sign(game, state), kernels.outcome(game, state)
        plies = 0
        while np.isnan(outcome) and plies < MAX_PLAYOUT_PLIES:
            count = kernels.legal_moves(game, state, moves)
            kernels.play(game, state, moves[below(dice, count)])
            outcome = kernels.outcome(game, state)
            plies += 1
        values[row] = 0.0 if np.isnan(outcome) else sign * outcome
        total += plies
    return total
