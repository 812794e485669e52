"""Three heaps, and whoever takes the last stone wins. The state is the heaps, and the mover."""

import numpy as np
from numba import njit

HEAPS, MOST = (3, 4, 5), 5
ACTIONS, MAX_PLIES = len(HEAPS) * MOST, sum(HEAPS)


def start():
    return np.array([*HEAPS, 0], np.int32)


@njit
def legal_moves(state):
    return [heap * MOST + less for heap in range(3) for less in range(state[heap])]


@njit
def play(state, move):
    after = state.copy()
    after[move // MOST] -= move % MOST + 1
    after[3] = 1 - state[3]
    return after


@njit
def side_to_move(state):
    return state[3]


@njit
def outcome(state):
    return None if state[:3].any() else 2 * state[3] - 1


@njit
def observe(state):
    return state[:3].reshape(3, 1) > np.arange(MOST)
