"""The Voronoi game's kernels. Any free point may be played, but only a grid's points are listed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, Kernels, link
from engines.games.voronoi import VoronoiRules
from engines.games.voronoi.notation import VoronoiNotation
from engines.games.voronoi.state import (
    GAME_LENGTH,
    GRID,
    KOMI,
    MOVER,
    ONE_ROUND,
    RED,
    SCALE,
    SITE_COUNT,
    SITE_SIZE,
    SITES,
    SYMMETRIES,
    WIDTH,
    add_site,
    grid_points,
    is_occupied,
    move_site,
    pack,
    point_of,
    score,
    tile_of,
    total_sites,
    transform_point,
)
from engines.jit import helper, kernel
from engines.settings import Values, settings_from

DRAW_MARGIN = 1e-8  # a lead that is no greater is a draw: rounding a grid's points can give as much


def build_game(values: Values) -> Game:
    """Compiles the Voronoi game under the rule settings in `values`."""
    settings = settings_from(VoronoiRules, values)

    def player_view(game: Game, player_settings: Values) -> Game:
        width = player_settings.get("discretisation")
        return build_game({**values, "discretisation": width}) if width else game

    return Game(
        _link(_rules_array(settings), _outcome),
        endless_rules=_rules_array(replace(settings, one_round=False)),  # perft counts sites
        notation=VoronoiNotation(),
        state_size=SITES + SITE_SIZE * settings.game_length,
        max_moves=settings.discretisation**2,
        symmetries=SYMMETRIES,
        player_view=player_view,
        can_extend_openings=False,
    )


def with_graded_outcome(game: Game) -> Game:
    """Returns `game` with an outcome that is proportional to the final margin."""
    return replace(game, kernels=_link(game.kernels.rules, _graded_outcome))


def _link(rules: Rules, outcome: Callable[[Rules, State], float]) -> Kernels:
    return link(
        rules,
        reset=_reset,
        legal_moves=_legal_moves,
        play=_play,
        side_to_move=_side_to_move,
        outcome=outcome,
        heuristic=_heuristic,
        transform=_transform,
    )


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
    state[MOVER] = (
        state[SITE_COUNT] >= total_sites(rules, RED) if rules[ONE_ROUND] else state[SITE_COUNT] & 1
    )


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
