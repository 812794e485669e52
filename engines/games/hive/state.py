"""How a Hive position and a move are laid out.

    state[piece]   IN_HAND, or level << 11 | cell, where level 0 is the ground
    state[PLY]     the number of plies played
    move           piece << 11 | destination cell, or PASS

White's pieces are 0 to 10 and Black's 11 to 21, each in the order of NAMES.
"""

from typing import NamedTuple

import numpy as np

from engines.arrays import Array, State
from engines.compiled import helper
from engines.games.hive.grid import CELL_MASK, DIRECTIONS, opposite, step
from engines.games.hive.settings import PIECES, PIECES_PER_SIDE

NAMES = ("Q", "S1", "S2", "B1", "B2", "G1", "G2", "G3", "A1", "A2", "A3")
ANT, GRASSHOPPER, BEETLE, SPIDER, QUEEN = range(5)
KINDS = 5
KIND = np.array(["AGBSQ".index(name[0]) for name in NAMES] * 2)

PLY = PIECES
STATE_SIZE = PIECES + 1
IN_HAND = -1
PASS = -1
CELL_BITS = CELL_MASK.bit_length()
NOBODY = -1
MAX_BORDER = 2 * PIECES + 4  # the empty cells around a hive that is one straight line


@helper
def pack(upper: int, cell: int) -> int:
    """A piece's place from its level and cell, or a move from its piece and destination."""
    return upper << CELL_BITS | cell


@helper
def cell_of(packed: int) -> int:
    return packed & CELL_MASK


@helper
def level_of(place: int) -> int:
    return place >> CELL_BITS


@helper
def piece_of(move: int) -> int:
    return move >> CELL_BITS


@helper
def mover(state: State) -> int:
    ply: int = state[PLY]
    return ply & 1


@helper
def owner(piece: int) -> int:
    return 1 if piece >= PIECES_PER_SIDE else 0


@helper
def queen_of(side: int) -> int:
    """The side's queen, which is also its first piece."""
    return side * PIECES_PER_SIDE


@helper
def piece_at(state: State, cell: int, level: int) -> int:
    """The piece at this level of a cell, or NOBODY."""
    for piece in range(PIECES):
        if state[piece] == pack(level, cell):
            return piece
    return NOBODY


class Board(NamedTuple):
    """A position indexed by cell. It lives on the stack, so that states can stay small."""

    height: Array  # uint8 [CELLS]: the number of pieces
    top: Array  # uint8 [CELLS]: the uppermost piece, where height > 0
    ring: Array  # uint8 [CELLS]: a bit for each direction with an occupied neighbour


@helper
def lay_out(state: State, board: Board) -> None:
    """Fills an empty board."""
    for piece in range(PIECES):
        if state[piece] == IN_HAND:
            continue
        cell, level = cell_of(state[piece]), level_of(state[piece])
        if level >= board.height[cell]:
            board.height[cell] = level + 1
            board.top[cell] = piece
        if level == 0:
            toggle_rings(board, cell)


@helper
def is_on_top(state: State, board: Board, piece: int) -> bool:
    return bool(state[piece] != IN_HAND and board.top[cell_of(state[piece])] == piece)


@helper
def toggle_rings(board: Board, cell: int) -> None:
    """Tells a cell's neighbours that it has been filled or emptied."""
    for direction in range(DIRECTIONS):
        board.ring[step(cell, direction)] ^= 1 << opposite(direction)
