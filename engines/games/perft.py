"""Counts the move sequences of a given length: the standard check of a move generator."""

import numpy as np

from engines.arrays import Array, Indices, State, States
from engines.compiled import kernel
from engines.games import kernels
from engines.games.game import Game
from engines.games.kernels import Kernels

# Compiled code cannot be interrupted, so Python walks the top of a deep tree.
_COMPILED_DEPTH = 4


def perft(game: Game, state: State, depth: int) -> int:
    """The number of ways to make `depth` moves from `state`."""
    if depth == 0:
        return 1
    if depth > _COMPILED_DEPTH:
        moves = game.positions(state[None]).moves
        children = game.play(np.tile(state, (len(moves), 1)), moves)
        return sum(perft(game, child, depth - 1) for child in children)
    path = np.tile(state, (depth, 1))
    move_lists = np.empty((depth, game.max_moves), np.int64)
    return _count(game.kernels, path, move_lists, np.zeros(depth, np.int64))


@kernel
def _count(game: Kernels, path: States, move_lists: Array, untried: Indices) -> int:
    """A depth-first walk that counts the last level's moves without playing them."""
    total = level = 0
    while True:
        if np.isnan(kernels.outcome(game, path[level])):
            count = kernels.legal_moves(game, path[level], move_lists[level])
            if level == len(path) - 1:
                total += count
            else:
                untried[level] = count
        while untried[level] == 0:
            if level == 0:
                return total
            level -= 1
        untried[level] -= 1
        kernels.copy_state(path[level], path[level + 1])
        kernels.play(game, path[level + 1], move_lists[level, untried[level]])
        level += 1
