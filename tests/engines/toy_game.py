"""A solved game, for testing search. Take one or two sticks; whoever takes the last one wins.

With `again`, taking two earns another turn, so sides do not alternate.
"""

import numba
import numpy as np

from engines.games.game import Game
from engines.games.kernels import UNFINISHED, link

STICKS, SIDE, LAST_MOVER = range(3)


@numba.njit
def reset(rules, state, seed):
    state[STICKS], state[SIDE], state[LAST_MOVER] = 7, 0, 0


@numba.njit
def legal_moves(rules, state, moves):
    moves[0], moves[1] = 1, 2
    return min(2, state[STICKS])


@numba.njit
def play(rules, state, move):
    state[STICKS] -= move
    state[LAST_MOVER] = state[SIDE]
    if not (rules[0] and move == 2):
        state[SIDE] ^= 1


@numba.njit
def side_to_move(state):
    return state[SIDE] + 0


@numba.njit
def outcome(rules, state):
    return UNFINISHED if state[STICKS] else 1.0 - 2 * state[LAST_MOVER]


@numba.njit
def heuristic(rules, state):
    """Nonsense, but a different nonsense for every position."""
    return np.sin(3.0 * state[STICKS] + state[SIDE]) / 2


@numba.njit
def transform(state, moves, symmetry):
    pass


def sticks(*, again):
    rules = np.array([float(again)])
    kernels = (reset, legal_moves, play, side_to_move, outcome, heuristic, transform)
    return Game(link(rules, **{k.__name__: k for k in kernels}), rules, None, 3, 2, 1)


def piles(*counts, side=0):
    return np.array([[count, side, 0] for count in counts], np.int32)


def know_nothing(positions):
    """An evaluator with uniform priors, and a value of 0 everywhere."""
    counts = np.diff(positions.offsets)
    return np.repeat(1 / counts, counts).astype(np.float32), np.zeros(len(counts), np.float32)
