"""Where things lie in a Voronoi state, in a move, and in the rules.

A coordinate is a whole number of billionths of the square's side, so that decimals are exact, and
so is the step between two sites however close they are. A move is a point: any point, whatever
grid the players choose from.

    state   COUNT  MOVER  x y side  x y side  ...     the sites, in the order of play
    rules   KOMI  GAME_LENGTH  ONE_ROUND  WIDTH  the grid's points, as the bits of their moves
"""

from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Array, Moves, Rules, State
from engines.games.voronoi import MAX_SITES
from engines.jit import helper, kernel, scratch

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


# The cells of a Voronoi diagram, by clipping the square.
#
# A site's cell is what is left of the square when its bisector with each other site has cut off the
# far side. The order of the cuts does not matter, so collinear and cocircular sites are no special
# case.
#
#        ┌───────╲──┐        The corners beyond the bisector go,
#        │  site  ╲ │  ·     and the two points where it crosses
#        │    ·    ╲│        the outline take their place.
#        └──────────╲

# A cut adds one corner at most. Rounding can add more where many bisectors meet in a point.
_ROOM = 2 * MAX_SITES
_OUTLINES_SIZE = 2 * 2 * _ROOM


class Cell(NamedTuple):
    area: float  # as a share of the square
    centroid: int  # a point


@helper
def cell(state: State, site: int) -> Cell:
    return _cell(state, site, scratch(_OUTLINES_SIZE, np.float64))


@helper
def score(state: State) -> float:
    """Red's area less Blue's."""
    red, room = 0.0, scratch(_OUTLINES_SIZE, np.float64)
    for site in range(state[COUNT]):
        if side_of(state, site) == RED:
            red += _cell(state, site, room).area
    return 2 * red - 1 if state[COUNT] else 0.0


@kernel
def measured(state: State) -> float:
    """`score`, for Python."""
    return score(state)


def corners_of(state: State, site: int) -> Array:
    """Its cell's, as [corners, 2] shares of the square's side."""
    outline, corners = _trace(state, site, room := np.empty(_OUTLINES_SIZE))
    relative = room.reshape(-1, 2)[outline : outline + corners]
    return (relative + unpack(point_of(state, site))) / SCALE


@kernel
def _trace(state: State, site: int, room: Array) -> tuple[int, int]:
    return _clip(state, site, room)


@helper
def _clip(state: State, site: int, room: Array) -> tuple[int, int]:
    """Returns where in `room` the cell's outline starts, and how many corners it has.

    Two outlines take turns there. Corners are relative to the site.
    """
    x, y = unpack(point_of(state, site))
    outline, corners = 0, 4
    _put(room, 0, -x, -y)
    _put(room, 1, SCALE - x, -y)
    _put(room, 2, SCALE - x, SCALE - y)
    _put(room, 3, -x, SCALE - y)
    for other in range(state[COUNT]):
        if other != site:
            other_x, other_y = unpack(point_of(state, other))
            corners = _cut(room, outline, corners, float(other_x - x), float(other_y - y))
            outline = _ROOM - outline
    return outline, corners


@helper
def _cell(state: State, site: int, room: Array) -> Cell:
    (x, y), (outline, corners) = unpack(point_of(state, site)), _clip(state, site, room)
    twice_area = moment_x = moment_y = 0.0
    from_x, from_y = _get(room, outline + corners - 1)
    for corner in range(corners):
        to_x, to_y = _get(room, outline + corner)
        cross = from_x * to_y - to_x * from_y
        twice_area += cross
        moment_x += cross * (from_x + to_x)
        moment_y += cross * (from_y + to_y)
        from_x, from_y = to_x, to_y
    per_moment = 1 / (3 * twice_area)
    centroid = pack(np.rint(x + moment_x * per_moment), np.rint(y + moment_y * per_moment))
    return Cell(twice_area * (0.5 / SCALE**2), centroid)


@helper
def _cut(room: Array, outline: int, corners: int, step_x: float, step_y: float) -> int:
    """Writes the other outline: this one, less what is nearer to the site a step away.

    Each point is written whether it stays or not, and only the count depends on that. Branches
    here would be mispredicted so often that they would double the time.
    """
    into, kept, limit = _ROOM - outline, 0, (step_x * step_x + step_y * step_y) / 2
    from_x, from_y = _get(room, outline + corners - 1)
    was_past = from_x * step_x + from_y * step_y - limit
    for corner in range(corners):
        x, y = _get(room, outline + corner)
        past = x * step_x + y * step_y - limit
        share = was_past / (was_past - past)
        _put(room, into + kept, from_x + share * (x - from_x), from_y + share * (y - from_y))
        kept += (past > 0) != (was_past > 0)
        _put(room, into + kept, x, y)
        kept = min(kept + (past <= 0), _ROOM - 2)
        from_x, from_y, was_past = x, y, past
    return kept


@helper
def _get(room: Array, corner: int) -> tuple[float, float]:
    return room[np.uint64(2 * corner)], room[np.uint64(2 * corner + 1)]  # unsigned is quicker


@helper
def _put(room: Array, corner: int, x: float, y: float) -> None:
    room[np.uint64(2 * corner)], room[np.uint64(2 * corner + 1)] = x, y
