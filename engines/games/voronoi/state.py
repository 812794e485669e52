"""Where things lie in a Voronoi state, in a move, and in the rules.

A coordinate is a whole number of billionths of the square's side, so that decimals are exact, and
so is the step between two sites however close they are. A move is a point: any point, whatever
grid the players choose from.

    state   COUNT  MOVER  x y side  x y side  ...     the sites, in the order of play
    rules   KOMI  GAME_LENGTH  ONE_ROUND  WIDTH  the grid's points, as the bits of their moves
"""

from typing import Any

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.compiled import helper
from engines.games.voronoi.settings import MAX_SITES

SCALE = 10**9
RED, BLUE = 0, 1
SYMMETRIES = 8

COUNT, MOVER, SITES = range(3)
X, Y, SIDE, SITE_SIZE = range(4)
MAX_STATE_SIZE = SITES + SITE_SIZE * MAX_SITES
KOMI, GAME_LENGTH, ONE_ROUND, WIDTH, GRID = range(5)


@helper
def pack(x: Any, y: Any) -> Any:
    return np.int64(x) << 32 | np.int64(y)


@helper
def unpack(point: int) -> tuple[int, int]:
    return point >> 32, point & 0xFFFFFFFF


@helper
def point_of(state: State, site: int) -> int:
    at = SITES + SITE_SIZE * site
    return int(pack(state[at + X], state[at + Y]))


@helper
def side_of(state: State, site: int) -> int:
    return int(state[SITES + SITE_SIZE * site + SIDE])


@helper
def move_site(state: State, site: int, point: int) -> None:
    at = SITES + SITE_SIZE * site
    state[at + X], state[at + Y] = unpack(point)


@helper
def add_site(state: State, point: int, side: int) -> None:
    move_site(state, state[COUNT], point)
    state[SITES + SITE_SIZE * state[COUNT] + SIDE] = side
    state[COUNT] += 1


@helper
def sites_due(rules: Rules, side: int) -> int:
    """In the whole game. An odd one is Red's."""
    return int(rules[GAME_LENGTH] + 1 - side) // 2


@helper
def is_occupied(state: State, point: int) -> bool:
    found = False
    for site in range(state[COUNT]):
        found |= point_of(state, site) == point
    return found


@helper
def distance(point: int, other: int) -> float:
    """As a share of the square's side."""
    (x, y), (other_x, other_y) = unpack(point), unpack(other)
    return float(np.sqrt((x - other_x) ** 2 + (y - other_y) ** 2) * (1 / SCALE))


@helper
def reflected(point: int, symmetry: int) -> int:
    x, y = unpack(point)
    x, y = SCALE - x if symmetry & 1 else x, SCALE - y if symmetry & 2 else y
    return int(pack(y, x) if symmetry & 4 else pack(x, y))


def grid_points(width: int) -> Moves:
    """The centres of width × width equal tiles, row by row."""
    along = np.rint((np.arange(width) + 0.5) * SCALE / width).astype(np.int64)
    points: Moves = pack(along[None, :], along[:, None]).ravel()
    return points


@helper
def tile_of(point: int, width: int) -> int:
    """The number of the grid's point that is nearest."""
    x, y = unpack(point)
    return y * width // (SCALE + 1) * width + x * width // (SCALE + 1)
