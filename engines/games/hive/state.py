r"""Hive's grid, and how a position and a move are laid out.

    state[piece]   IN_HAND, or its location: level << 11 | cell, where level 0 is the ground
    state[PLY]     the number of plies played
    move           piece << 11 | destination cell, or PASS

White's pieces are 0 to 10 and Black's 11 to 21, each in the order of NAMES.

The grid has axial coordinates (q, r) on a 32 × 32 torus. A hive is at most 22 cells across, so it
can wander for ever and never meet itself.

      4   5        direction  0 east   1 south-east   2 south-west
       \ /                    3 west   4 north-west   5 north-east
    3 - . - 0
       / \         q grows eastward, r south-eastward
      2   1

A cell packs both coordinates, with a spare bit to catch q's carry. One addition and one mask then
make a step, wrapping included:

    r r r r r 0 q q q q q
"""

from typing import NamedTuple

import numpy as np

from engines.arrays import Bytes, State
from engines.games.hive import PIECES, PIECES_PER_SIDE
from engines.jit import helper

GRID_WIDTH = 32
WRAP = GRID_WIDTH - 1
ROW_SHIFT = 6
CELL_MASK = WRAP << ROW_SHIFT | WRAP
CELLS = CELL_MASK + 1
ORIGIN = 0
DIRECTIONS = 6
ALL_DIRECTIONS = (1 << DIRECTIONS) - 1
SYMMETRIES = 12


@helper
def cell_at(q: int, r: int) -> int:
    """Returns the cell at axial coordinates (q, r)."""
    return (r & WRAP) << ROW_SHIFT | (q & WRAP)


@helper
def coordinates(cell: int) -> tuple[int, int]:
    """Returns a cell's axial coordinates (q, r)."""
    return cell & WRAP, cell >> ROW_SHIFT


_STEPS = np.array([cell_at(q, r) for q, r in [(1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1)]])


@helper
def step(cell: int, direction: int) -> int:
    """Returns the cell next to `cell` in this direction."""
    offset: int = _STEPS[direction]
    return (cell + offset) & CELL_MASK


_IS_STEP = np.isin(np.arange(CELLS), _STEPS)


@helper
def are_adjacent(cell: int, other: int) -> bool:
    """Returns whether two cells are neighbours."""
    is_step: bool = _IS_STEP[((cell | GRID_WIDTH) - other) & CELL_MASK]  # the spare bit lends to q
    return is_step


@helper
def opposite(direction: int) -> int:
    """Returns the opposite direction."""
    return (direction + 3) % DIRECTIONS


@helper
def transform_cell(cell: int, symmetry: int) -> int:
    """Returns the image of `cell` under a symmetry.

    Symmetries 0 to 5 turn clockwise about the origin in steps of 60°, and 6 to 11 mirror first.
    """
    q, r = coordinates(cell)
    if symmetry >= DIRECTIONS:
        q, r = r, q
    for _ in range(symmetry % DIRECTIONS):
        q, r = -r, q + r
    return cell_at(q, r)


# A neighbour mask has a bit for each direction in which a cell has an occupied neighbour. The
# tables below are indexed by it.
_MASKS = np.arange(ALL_DIRECTIONS + 1)
_BEFORE = (_MASKS << 1 | _MASKS >> 5) & ALL_DIRECTIONS
_AFTER = (_MASKS >> 1 | _MASKS << 5) & ALL_DIRECTIONS

# The directions in which a piece can slide: to an empty cell, with just one of the two cells that
# flank the way occupied. Two make a gate, and with none it would lose contact with the hive.
SLIDES = ~_MASKS & (_BEFORE ^ _AFTER)

# Whether the neighbours form one unbroken arc, and so hold together without the centre.
IS_ONE_ARC = np.bitwise_count(_MASKS & ~_BEFORE) <= 1


# The layout of a state and a move.

NAMES = ("Q", "S1", "S2", "B1", "B2", "G1", "G2", "G3", "A1", "A2", "A3")
ANT, GRASSHOPPER, BEETLE, SPIDER, QUEEN = range(5)
KINDS = 5
KIND = np.array(["AGBSQ".index(name[0]) for name in NAMES] * 2)

PLY = PIECES
STATE_SIZE = PIECES + 1
IN_HAND = -1
PASS = -1
CELL_BITS = CELL_MASK.bit_length()
NO_PIECE = -1
MAX_BORDER = 2 * PIECES + 4  # the empty cells around a hive that is one straight line


@helper
def pack(upper: int, cell: int) -> int:
    """Packs a level and a cell into a location, or a piece and a destination into a move."""
    return upper << CELL_BITS | cell


@helper
def cell_of(packed: int) -> int:
    """Returns the cell of a location, or the destination of a move."""
    return packed & CELL_MASK


@helper
def level_of(location: int) -> int:
    """Returns the number of pieces below a location."""
    return location >> CELL_BITS


@helper
def piece_of(move: int) -> int:
    """Returns the piece that a move places or moves."""
    return move >> CELL_BITS


@helper
def mover(state: State) -> int:
    """Returns the side to move."""
    ply: int = state[PLY]
    return ply & 1


@helper
def owner(piece: int) -> int:
    """Returns the side that a piece belongs to."""
    return 1 if piece >= PIECES_PER_SIDE else 0


@helper
def queen_of(side: int) -> int:
    """Returns a side's queen, which is also its first piece."""
    return side * PIECES_PER_SIDE


@helper
def piece_at(state: State, cell: int, level: int) -> int:
    """Returns the piece at this level of a cell, or NO_PIECE."""
    for piece in range(PIECES):
        if state[piece] == pack(level, cell):
            return piece
    return NO_PIECE


class Board(NamedTuple):
    """A position indexed by cell. It lives on the stack, so that states can stay small."""

    height: Bytes  # [CELLS]: the number of pieces
    top: Bytes  # [CELLS]: the uppermost piece, where height > 0
    neighbour_mask: Bytes  # [CELLS]: a bit for each direction with an occupied neighbour


@helper
def fill_board(state: State, board: Board) -> None:
    """Writes the position in `state` to an empty `board`."""
    for piece in range(PIECES):
        if state[piece] == IN_HAND:
            continue
        cell, level = cell_of(state[piece]), level_of(state[piece])
        if level >= board.height[cell]:
            board.height[cell] = level + 1
            board.top[cell] = piece
        if level == 0:
            toggle_neighbours(board, cell)


@helper
def is_on_top(state: State, board: Board, piece: int) -> bool:
    """Returns whether a piece is on the board with nothing above it."""
    return bool(state[piece] != IN_HAND and board.top[cell_of(state[piece])] == piece)


@helper
def toggle_neighbours(board: Board, cell: int) -> None:
    """Updates the masks of a cell's neighbours after the cell is filled or emptied."""
    for direction in range(DIRECTIONS):
        board.neighbour_mask[step(cell, direction)] ^= 1 << opposite(direction)
