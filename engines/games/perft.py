"""Counts the sequences of turns of a given length: the standard check of a move generator.

A turn is all the moves that a side makes in a row, such as the hops of a multi-jump.
"""

import numpy as np

from engines.arrays import Array, State, States
from engines.compiled import kernel
from engines.games import kernels
from engines.games.game import Game
from engines.games.kernels import Kernels

# Compiled code cannot be interrupted, so Python walks the top of a deep tree.
_COMPILED_DEPTH = 4
_FRAME = np.dtype([("untried", np.int64), ("turns_left", np.int64)])


def perft(game: Game, state: State, depth: int) -> int:
    """The number of ways to take `depth` turns from `state`."""
    if depth == 0:
        return 1
    if depth > _COMPILED_DEPTH:
        moves = game.positions(state[None]).moves
        children = game.play(np.tile(state, (len(moves), 1)), moves)
        depths = depth - (game.status(children)[0] != game.status(state[None])[0])
        return sum(perft(game, *pair) for pair in zip(children, depths.tolist(), strict=True))
    levels = depth * game.longest_turn + 1
    frames, move_lists = np.zeros(levels, _FRAME), np.empty((levels, game.max_moves), np.int64)
    frames["turns_left"][0] = depth
    path = np.tile(state, (levels, 1))
    return _count(game.kernels, path, move_lists, frames, game.longest_turn == 1)


@kernel
def _count(game: Kernels, path: States, move_lists: Array, frames: Array, alternates: bool) -> int:
    """A depth-first walk. If the sides alternate, it counts the last moves without playing them."""
    total = level = 0
    while True:
        if frames[level]["turns_left"] == 0:
            total += 1
        elif np.isnan(kernels.outcome(game, path[level])):
            count = kernels.legal_moves(game, path[level], move_lists[level])
            if alternates and frames[level]["turns_left"] == 1:
                total += count
            else:
                frames[level]["untried"] = count
        while frames[level]["untried"] == 0:
            if level == 0:
                return total
            level -= 1
        frame, state, child = frames[level], path[level], path[level + 1]
        frame["untried"] -= 1
        kernels.copy_state(state, child)
        kernels.play(game, child, move_lists[level, frame["untried"]])
        ends_turn = kernels.side_to_move(game, child) != kernels.side_to_move(game, state)
        level += 1
        frames[level]["turns_left"] = frame["turns_left"] - ends_turn
