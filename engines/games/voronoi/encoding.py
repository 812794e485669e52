"""Draws a Voronoi position on the grid that the network plays on. A move's action is its tile.

The planes are:

    0, 1    the mover's sites, and the other side's; a site off the grid is shared among four points
    2, 3    1 if the mover is Blue; the moves made, in tens
    4       1 where the mover's site is the nearest, and -1 where the other's is, with a soft edge
    5, 6    how near the mover's nearest site is, and the other side's
"""

from engines.arrays import Floats, Moves, State
from engines.games.encoding import EncodedGrids, GridEncoding
from engines.games.game import Positions
from engines.games.voronoi import SITE_PLANES, shape
from engines.games.voronoi.rules import (
    MOVER,
    SCALE,
    SITE_COUNT,
    distance,
    grid_points,
    point_of,
    side_of,
    tile_of,
    unpack,
)
from engines.jit import clear, helper, kernel
from engines.settings import Values

_SITES, _COLOUR, _STAGE, _OWNER, _NEARNESS = 0, 2, 3, 4, 5
_FAR = 2.0  # for a side that has no site


def build_encoding(values: Values) -> GridEncoding:
    """Returns the encoding that the settings in `values` choose."""
    return GridEncoding(shape(values), _encode, grid_points(shape(values).width))


@kernel
def _encode(grid: Moves, positions: Positions, encoded: EncodedGrids) -> None:
    """Fills `encoded`. `grid` [width²] holds the points that the network plays on."""
    width = encoded.planes.shape[1]
    for row in range(len(positions.states)):
        state, planes = positions.states[row], encoded.planes[row]
        clear(planes)
        for site in range(state[SITE_COUNT]):
            plane = _SITES + (side_of(state, site) ^ state[MOVER])
            _draw_site(planes, point_of(state, site), plane)
        for y in range(width):
            for x in range(width):
                planes[y, x, _COLOUR], planes[y, x, _STAGE] = state[MOVER], state[SITE_COUNT] / 10
                if planes.shape[2] > SITE_PLANES:
                    _draw_territory(state, grid[y * width + x], width, planes[y, x])
        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            tile = tile_of(positions.moves[index], width)
            encoded.rows[index], encoded.action_planes[index] = row, 0
            encoded.actions[index] = encoded.cells[index] = tile


@helper
def _draw_site(planes: Floats, point: int, plane: int) -> None:
    x, y = unpack(point)
    (left, right_share), (low, high_share) = _between(x, len(planes)), _between(y, len(planes))
    planes[low, left, plane] += (1 - high_share) * (1 - right_share)
    planes[low, left + 1, plane] += (1 - high_share) * right_share
    planes[low + 1, left, plane] += high_share * (1 - right_share)
    planes[low + 1, left + 1, plane] += high_share * right_share


@helper
def _between(coordinate: int, width: int) -> tuple[int, float]:
    """Returns the grid line before a coordinate, and the fraction of the way to the next line."""
    place = min(max(coordinate * width / SCALE - 0.5, 0.0), width - 1.0)
    line = min(int(place), width - 2)
    return line, place - line


@helper
def _draw_territory(state: State, point: int, width: int, planes: Floats) -> None:
    own = other = _FAR
    for site in range(state[SITE_COUNT]):
        away = distance(point, point_of(state, site))
        if side_of(state, site) == state[MOVER]:
            own = min(own, away)
        else:
            other = min(other, away)
    planes[_OWNER] = min(max((other - own) * width, -1.0), 1.0)
    planes[_NEARNESS], planes[_NEARNESS + 1] = max(0.0, 1 - 2 * own), max(0.0, 1 - 2 * other)
