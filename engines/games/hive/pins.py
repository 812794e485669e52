"""The one-hive rule: a piece is pinned if its leaving would split the hive. Sets are bits."""

import numpy as np

from engines.arrays import Array, State
from engines.compiled import helper, lowest_bit, scratch
from engines.games.hive.grid import DIRECTIONS, ONE_ARC, step
from engines.games.hive.settings import PIECES
from engines.games.hive.state import Board, cell_of, is_on_top, level_of


@helper
def free_pieces(state: State, board: Board, among: int) -> int:
    """Those of these pieces that are on the board, and neither covered nor pinned."""
    touching = scratch(PIECES, np.int64)
    hive = _link_stacks(state, board, touching)
    free = unchecked = hive & among
    while unchecked:
        piece = lowest_bit(unchecked)
        unchecked &= unchecked - 1
        place = state[piece]
        may_split_hive = level_of(place) == 0 and not ONE_ARC[board.ring[cell_of(place)]]
        if may_split_hive and not _is_connected(hive & ~(1 << piece), touching):
            free ^= 1 << piece
    return free


@helper
def _link_stacks(state: State, board: Board, touching: Array) -> int:
    """Returns the set of top pieces, and fills in the set that each of them touches."""
    hive = 0
    for piece in range(PIECES):
        if not is_on_top(state, board, piece):
            continue
        hive |= 1 << piece
        cell = cell_of(state[piece])
        for direction in range(DIRECTIONS):
            is_occupied = board.ring[cell] >> direction & 1
            touching[piece] |= is_occupied << board.top[step(cell, direction)]
    return hive


@helper
def _is_connected(pieces: int, touching: Array) -> bool:
    frontier = pieces & -pieces
    unreached = pieces ^ frontier
    while frontier:
        found = touching[lowest_bit(frontier)] & unreached
        unreached ^= found
        frontier = frontier & (frontier - 1) | found
    return unreached == 0
