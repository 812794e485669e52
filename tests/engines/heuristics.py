"""Lets a test call a game's heuristic, which otherwise only compiled code does."""

import numba

from engines.games import kernels


@numba.njit
def heuristic(game, state):
    return kernels.heuristic(game, state)
