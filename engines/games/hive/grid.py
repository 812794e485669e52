r"""The hexagonal grid: axial coordinates (q, r) on a 32 × 32 torus.

A hive is at most 22 cells across, so it can wander for ever and never meet itself.

      4   5        direction  0 east   1 south-east   2 south-west
       \ /                    3 west   4 north-west   5 north-east
    3 - . - 0
       / \         q grows eastward, r south-eastward
      2   1

A cell packs both coordinates, with a spare bit to catch q's carry. One addition and one mask then
make a step, wrapping included:

    r r r r r 0 q q q q q
"""

import numpy as np

from engines.compiled import helper

SIDE = 32
WRAP = SIDE - 1
ROW_SHIFT = 6
CELL_MASK = WRAP << ROW_SHIFT | WRAP
CELLS = CELL_MASK + 1
ORIGIN = 0
DIRECTIONS = 6
ALL_DIRECTIONS = (1 << DIRECTIONS) - 1
SYMMETRIES = 12


@helper
def cell_at(q: int, r: int) -> int:
    return (r & WRAP) << ROW_SHIFT | (q & WRAP)


@helper
def coordinates(cell: int) -> tuple[int, int]:
    return cell & WRAP, cell >> ROW_SHIFT


_STEPS = np.array([cell_at(q, r) for q, r in [(1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1)]])


@helper
def step(cell: int, direction: int) -> int:
    offset: int = _STEPS[direction]
    return (cell + offset) & CELL_MASK


_IS_STEP = np.isin(np.arange(CELLS), _STEPS)


@helper
def are_adjacent(cell: int, other: int) -> bool:
    is_step: bool = _IS_STEP[((cell | SIDE) - other) & CELL_MASK]  # the spare bit lends to q
    return is_step


@helper
def opposite(direction: int) -> int:
    return (direction + 3) % DIRECTIONS


@helper
def mapped(cell: int, symmetry: int) -> int:
    """Symmetries 0 to 5 turn clockwise about the origin in steps of 60°; 6 to 11 mirror first."""
    q, r = coordinates(cell)
    if symmetry >= DIRECTIONS:
        q, r = r, q
    for _ in range(symmetry % DIRECTIONS):
        q, r = -r, q + r
    return cell_at(q, r)


# A ring is the set of a cell's occupied neighbours, a bit for each direction. The tables below are
# indexed by it.
_RINGS = np.arange(ALL_DIRECTIONS + 1)
_BEFORE = (_RINGS << 1 | _RINGS >> 5) & ALL_DIRECTIONS
_AFTER = (_RINGS >> 1 | _RINGS << 5) & ALL_DIRECTIONS

# The directions in which a piece can slide: to an empty cell, with just one of the two cells that
# flank the way occupied. Two make a gate, and with none it would lose contact with the hive.
SLIDES = ~_RINGS & (_BEFORE ^ _AFTER)

# Whether the neighbours form one unbroken arc, and so hold together without the centre.
ONE_ARC = np.bitwise_count(_RINGS & ~_BEFORE) <= 1
