"""The Voronoi game's kernels. Any free point may be played, and a grid's are listed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, Kernels, link
from engines.games.voronoi import VoronoiRules
from engines.games.voronoi.notation import VoronoiNotation
from engines.games.voronoi.state import (
    COUNT,
    GAME_LENGTH,
    GRID,
    KOMI,
    MOVER,
    ONE_ROUND,
    RED,
    SCALE,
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
    reflected,
    score,
    sites_due,
    tile_of,
)
from engines.jit import helper, kernel
from engines.settings import Values, settings_from

EVEN = 1e-8  # a lead that is no greater is a draw: rounding a grid's points can give as much


def build_game(values: Values) -> Game:
    chosen = settings_from(VoronoiRules, values)

    def relisted(game: Game, settings: Values) -> Game:
        width = settings.get("discretisation")
        return build_game({**values, "discretisation": width}) if width else game

    return Game(
        _linked(_rules(chosen), _outcome),
        endless_rules=_rules(replace(chosen, one_round=False)),  # so that perft counts sites
        notation=VoronoiNotation(),
        state_size=SITES + SITE_SIZE * chosen.game_length,
        max_moves=chosen.discretisation**2,
        symmetries=SYMMETRIES,
        relisted=relisted,
        can_extend_openings=False,
    )


def graded(game: Game) -> Game:
    """The same game, but a wider win is worth more, and so is a narrower loss."""
    return replace(game, kernels=_linked(game.kernels.rules, _graded_outcome))


def _linked(rules: Rules, outcome: Callable[[Rules, State], float]) -> Kernels:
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


def _rules(chosen: VoronoiRules) -> Rules:
    settings = [chosen.komi, chosen.game_length, chosen.one_round, chosen.discretisation]
    return np.concatenate([settings, grid_points(chosen.discretisation).view(np.float64)])


@helper
def lead(rules: Rules, state: State) -> float:
    """Red's, after komi."""
    return float(score(state) - rules[KOMI])


@helper
def free_points(rules: Rules, state: State, moves: Moves) -> int:
    """Lists the grid's points that hold no site, and returns their number."""
    grid, width = rules[GRID:].view(np.int64), int(rules[WIDTH])
    count = len(grid)
    for tile in range(count):
        moves[tile] = grid[tile]
    for site in range(state[COUNT]):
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
    state[MOVER] = state[COUNT] >= sites_due(rules, RED) if rules[ONE_ROUND] else state[COUNT] & 1


@kernel
def _side_to_move(state: State) -> int:
    return np.int64(state[MOVER])  # type: ignore[return-value]


@kernel
def _outcome(rules: Rules, state: State) -> float:
    if state[COUNT] < rules[GAME_LENGTH]:
        return UNFINISHED
    margin = lead(rules, state)
    return float(np.sign(margin)) if abs(margin) > EVEN else 0.0


@kernel
def _graded_outcome(rules: Rules, state: State) -> float:
    return UNFINISHED if state[COUNT] < rules[GAME_LENGTH] else _heuristic(rules, state)


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    return lead(rules, state) / 3


@kernel
def _transform(state: State, moves: Moves, symmetry: int) -> None:
    for site in range(state[COUNT]):
        move_site(state, site, reflected(point_of(state, site), symmetry))
    for index in range(len(moves)):
        moves[index] = reflected(moves[index], symmetry)
