"""The cells of a Voronoi diagram, by clipping the square.

A site's cell is what is left of the square when its bisector with each other site has cut off the
far side. The order of the cuts does not matter, so collinear and cocircular sites are no special
case.

       ┌───────╲──┐        The corners beyond the bisector go,
       │  site  ╲ │  ·     and the two points where it crosses
       │    ·    ╲│        the outline take their place.
       └──────────╲
"""

from typing import NamedTuple

import numpy as np

from engines.arrays import Array, State
from engines.compiled import helper, kernel, scratch
from engines.games.voronoi.settings import MAX_SITES
from engines.games.voronoi.state import COUNT, RED, SCALE, pack, point_of, side_of, unpack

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
