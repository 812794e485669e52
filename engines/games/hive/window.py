"""The square of cells that a network sees, centred on the hive.

Axial coordinates shear the hexagons onto a square grid. A cell's six neighbours are then the
3 × 3 block around it, less two corners:

    .  4  5
    3  x  0
    2  1  .
"""

from typing import NamedTuple

from engines.arrays import State
from engines.compiled import count_bits, helper, lowest_bit
from engines.games.hive.grid import WRAP, coordinates
from engines.games.hive.settings import PIECES
from engines.games.hive.state import IN_HAND, cell_of

OUTSIDE = -1


class Window(NamedTuple):
    size: int
    left: int
    upper: int


@helper
def centred_window(state: State, size: int) -> Window:
    columns = rows = 0
    for piece in range(PIECES):
        if state[piece] != IN_HAND:
            q, r = coordinates(cell_of(state[piece]))
            columns |= 1 << q
            rows |= 1 << r
    if columns == 0:
        columns = rows = 1  # the origin, where the first piece goes
    return Window(size, _first_line(columns, size), _first_line(rows, size))


@helper
def _first_line(occupied: int, size: int) -> int:
    """Where to start so as to centre `occupied`, a run of bits that may wrap round the torus."""
    follows_another = occupied << 1 | occupied >> WRAP
    return lowest_bit(occupied & ~follows_another) - (size - count_bits(occupied)) // 2


@helper
def locate(window: Window, cell: int) -> int:
    """The cell's index y * size + x in the window, or OUTSIDE."""
    q, r = coordinates(cell)
    x, y = (q - window.left) & WRAP, (r - window.upper) & WRAP
    return y * window.size + x if x < window.size and y < window.size else OUTSIDE
