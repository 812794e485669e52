"""The rules of the Voronoi game: the layout of a position, the diagram's cells, and the kernels.

A coordinate is a whole number of billionths of the square's side, so that decimals are exact, and
so is the step between two sites however close they are. A move is a point, x << 32 | y. It may be
any point, whatever grid the players choose from.

    state   SITE_COUNT  MOVER  x y side  x y side  ...     the sites, in the order of play
    rules   KOMI  GAME_LENGTH  ONE_ROUND  WIDTH  the grid's points, as the bits of their moves
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Doubles, Moves, Rules, State
from engines.games.display import Notation
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, Kernels, link
from engines.games.voronoi import MAX_SITES, VoronoiRules
from engines.jit import helper, kernel, scratch
from engines.settings import Values, settings_from

SCALE = 10**9
RED, BLUE = 0, 1
SYMMETRIES = 8

SITE_COUNT, MOVER, SITES = range(3)
X, Y, SIDE, SITE_SIZE = range(4)
MAX_STATE_SIZE = SITES + SITE_SIZE * MAX_SITES
KOMI, GAME_LENGTH, ONE_ROUND, WIDTH, GRID = range(5)


@helper
def pack(x: Any, y: Any) -> Any:
    """Packs coordinates, which may be scalars or arrays, into points."""
    return np.int64(x) << 32 | np.int64(y)


@helper
def unpack(point: int) -> tuple[int, int]:
    """Returns a point's coordinates (x, y)."""
    return point >> 32, point & 0xFFFFFFFF


@helper
def point_of(state: State, site: int) -> int:
    """Returns a site's point."""
    at = SITES + SITE_SIZE * site
    return int(pack(state[at + X], state[at + Y]))


@helper
def side_of(state: State, site: int) -> int:
    """Returns the side that placed a site."""
    return int(state[SITES + SITE_SIZE * site + SIDE])


@helper
def move_site(state: State, site: int, point: int) -> None:
    """Sets a site's point."""
    at = SITES + SITE_SIZE * site
    state[at + X], state[at + Y] = unpack(point)


@helper
def add_site(state: State, point: int, side: int) -> None:
    """Appends a site, without changing the side to move."""
    move_site(state, state[SITE_COUNT], point)
    state[SITES + SITE_SIZE * state[SITE_COUNT] + SIDE] = side
    state[SITE_COUNT] += 1


@helper
def total_sites(rules: Rules, side: int) -> int:
    """Returns how many sites a side places in the whole game. Red gets the odd one."""
    return int(rules[GAME_LENGTH] + 1 - side) // 2


@helper
def is_occupied(state: State, point: int) -> bool:
    """Returns whether a site lies exactly on `point`."""
    found = False
    for site in range(state[SITE_COUNT]):
        found |= point_of(state, site) == point
    return found


@helper
def distance(point: int, other: int) -> float:
    """Returns the distance between two points, as a fraction of the square's side."""
    (x, y), (other_x, other_y) = unpack(point), unpack(other)
    return float(np.sqrt((x - other_x) ** 2 + (y - other_y) ** 2) * (1 / SCALE))


@helper
def transform_point(point: int, symmetry: int) -> int:
    """Returns the image of `point` under a symmetry, whose bits flip x, flip y and transpose."""
    x, y = unpack(point)
    x, y = SCALE - x if symmetry & 1 else x, SCALE - y if symmetry & 2 else y
    return int(pack(y, x) if symmetry & 4 else pack(x, y))


def grid_points(width: int) -> Moves:
    """Returns [width²]: the centres of width × width equal tiles, row by row."""
    along = np.rint((np.arange(width) + 0.5) * SCALE / width).astype(np.int64)
    points: Moves = pack(along[None, :], along[:, None]).ravel()
    return points


@helper
def tile_of(point: int, width: int) -> int:
    """Returns the index of the grid point that is nearest to `point`."""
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
_MAX_CORNERS = 2 * MAX_SITES
_OUTLINES_SIZE = 2 * 2 * _MAX_CORNERS


class VoronoiCell(NamedTuple):
    """The region that is nearer to one site than to any other."""

    area: float  # as a share of the square
    centroid: int  # a point


@helper
def cell(state: State, site: int) -> VoronoiCell:
    """Returns the area and the centroid of a site's cell."""
    return _cell(state, site, scratch(_OUTLINES_SIZE, np.float64))


@helper
def score(state: State) -> float:
    """Returns Red's area less Blue's."""
    red, buffer = 0.0, scratch(_OUTLINES_SIZE, np.float64)
    for site in range(state[SITE_COUNT]):
        if side_of(state, site) == RED:
            red += _cell(state, site, buffer).area
    return 2 * red - 1 if state[SITE_COUNT] else 0.0


@kernel
def compute_score(state: State) -> float:
    """Returns `score(state)` to a caller in Python."""
    return score(state)


def corners_of(state: State, site: int) -> Doubles:
    """Returns [corners, 2]: the corners of a site's cell, in fractions of the square's side."""
    outline, corners = _trace(state, site, buffer := np.empty(_OUTLINES_SIZE))
    relative = buffer.reshape(-1, 2)[outline : outline + corners]
    return (relative + unpack(point_of(state, site))) / SCALE


@kernel
def _trace(state: State, site: int, buffer: Doubles) -> tuple[int, int]:
    return _clip(state, site, buffer)


@helper
def _clip(state: State, site: int, buffer: Doubles) -> tuple[int, int]:
    """Clips the square to a site's cell. Returns where its outline starts, and its corner count.

    `buffer` [_OUTLINES_SIZE] holds two outlines in turn. Corners are relative to the site.
    """
    x, y = unpack(point_of(state, site))
    outline, corners = 0, 4
    _put(buffer, 0, -x, -y)
    _put(buffer, 1, SCALE - x, -y)
    _put(buffer, 2, SCALE - x, SCALE - y)
    _put(buffer, 3, -x, SCALE - y)
    for other in range(state[SITE_COUNT]):
        if other != site:
            other_x, other_y = unpack(point_of(state, other))
            corners = _cut(buffer, outline, corners, float(other_x - x), float(other_y - y))
            outline = _MAX_CORNERS - outline
    return outline, corners


@helper
def _cell(state: State, site: int, buffer: Doubles) -> VoronoiCell:
    (x, y), (outline, corners) = unpack(point_of(state, site)), _clip(state, site, buffer)
    twice_area = moment_x = moment_y = 0.0
    from_x, from_y = _get(buffer, outline + corners - 1)
    for corner in range(corners):
        to_x, to_y = _get(buffer, outline + corner)
        cross = from_x * to_y - to_x * from_y
        twice_area += cross
        moment_x += cross * (from_x + to_x)
        moment_y += cross * (from_y + to_y)
        from_x, from_y = to_x, to_y
    per_moment = 1 / (3 * twice_area)
    centroid = pack(np.rint(x + moment_x * per_moment), np.rint(y + moment_y * per_moment))
    return VoronoiCell(twice_area * (0.5 / SCALE**2), centroid)


@helper
def _cut(buffer: Doubles, outline: int, corners: int, step_x: float, step_y: float) -> int:
    """Writes the buffer's other outline: this one, less what is nearer to the site a step away.

    Each point is written whether it stays or not, and only the count depends on that. Branches here
    would be mispredicted so often that they would double the time.
    """
    into, kept, limit = _MAX_CORNERS - outline, 0, (step_x * step_x + step_y * step_y) / 2
    from_x, from_y = _get(buffer, outline + corners - 1)
    was_past = from_x * step_x + from_y * step_y - limit
    for corner in range(corners):
        x, y = _get(buffer, outline + corner)
        past = x * step_x + y * step_y - limit
        share = was_past / (was_past - past)
        _put(buffer, into + kept, from_x + share * (x - from_x), from_y + share * (y - from_y))
        kept += (past > 0) != (was_past > 0)
        _put(buffer, into + kept, x, y)
        kept = min(kept + (past <= 0), _MAX_CORNERS - 2)
        from_x, from_y, was_past = x, y, past
    return kept


@helper
def _get(buffer: Doubles, corner: int) -> tuple[float, float]:
    return buffer[np.uint64(2 * corner)], buffer[np.uint64(2 * corner + 1)]  # unsigned is quicker


@helper
def _put(buffer: Doubles, corner: int, x: float, y: float) -> None:
    buffer[np.uint64(2 * corner)], buffer[np.uint64(2 * corner + 1)] = x, y


# The kernels. Any free point may be played, but only a grid's points are listed.

DRAW_MARGIN = 1e-8  # a lead that is no greater is a draw: rounding a grid's points can give as much


def build_game(values: Values, notation: Notation) -> Game:
    """Compiles the Voronoi game under the rule settings in `values`."""
    settings = settings_from(VoronoiRules, values)

    def player_view(game: Game, player_settings: Values) -> Game:
        width = player_settings.get("discretisation")
        return build_game({**values, "discretisation": width}, notation) if width else game

    return Game(
        _link(_rules_array(settings), _outcome),
        endless_rules=_rules_array(replace(settings, one_round=False)),  # perft counts sites
        notation=notation,
        state_size=SITES + SITE_SIZE * settings.game_length,
        max_moves=settings.discretisation**2,
        symmetries=SYMMETRIES,
        player_view=player_view,
    )


def with_graded_outcome(game: Game) -> Game:
    """Returns `game` with an outcome that is proportional to the final margin."""
    return replace(game, kernels=_link(game.kernels.rules, _graded_outcome))


def _link(rules: Rules, outcome: Callable[[Rules, State], float]) -> Kernels:
    return link(rules, _reset, _legal_moves, _play, _side_to_move, outcome, _heuristic, _transform)


def _rules_array(settings: VoronoiRules) -> Rules:
    header = [settings.komi, settings.game_length, settings.one_round, settings.discretisation]
    return np.concatenate([header, grid_points(settings.discretisation).view(np.float64)])


@helper
def lead(rules: Rules, state: State) -> float:
    """Returns Red's lead in area, after komi."""
    return float(score(state) - rules[KOMI])


@helper
def free_points(rules: Rules, state: State, moves: Moves) -> int:
    """Lists the grid's points that hold no site, and returns their number."""
    grid, width = rules[GRID:].view(np.int64), int(rules[WIDTH])
    count = len(grid)
    for tile in range(count):
        moves[tile] = grid[tile]
    for site in range(state[SITE_COUNT]):
        at = tile_of(point_of(state, site), width)
        if grid[at] == point_of(state, site):
            # The last point fills the gap, and leaves its new place behind in its old one.
            while at >= count:
                at = moves[at]
            count -= 1
            moves[at], moves[count] = moves[count], at
    if count == 0:  # a small grid in a long game
        moves[0], count = pack(SCALE // 2, SCALE // 2), 1
        while is_occupied(state, moves[0]):
            moves[0] += 1
    return count


@kernel
def _reset(rules: Rules, state: State, seed: int) -> None:
    for slot in range(len(state)):
        state[slot] = 0


@kernel
def _legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    return free_points(rules, state, moves)


@kernel
def _play(rules: Rules, state: State, move: int) -> None:
    add_site(state, move, state[MOVER])
    count = state[SITE_COUNT]
    state[MOVER] = count >= total_sites(rules, RED) if rules[ONE_ROUND] else count & 1


@kernel
def _side_to_move(state: State) -> int:
    return np.int64(state[MOVER])  # type: ignore[return-value]


@kernel
def _outcome(rules: Rules, state: State) -> float:
    if state[SITE_COUNT] < rules[GAME_LENGTH]:
        return UNFINISHED
    margin = lead(rules, state)
    return float(np.sign(margin)) if abs(margin) > DRAW_MARGIN else 0.0


@kernel
def _graded_outcome(rules: Rules, state: State) -> float:
    return UNFINISHED if state[SITE_COUNT] < rules[GAME_LENGTH] else _heuristic(rules, state)


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    return lead(rules, state) / 3


@kernel
def _transform(state: State, moves: Moves, symmetry: int) -> None:
    for site in range(state[SITE_COUNT]):
        move_site(state, site, transform_point(point_of(state, site), symmetry))
    for index in range(len(moves)):
        moves[index] = transform_point(moves[index], symmetry)
