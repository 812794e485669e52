"""The Voronoi players' knowledge: attacks on cells, and defensive and aggressive plans.

A plan is an array of the points that a side has still to play, passed with their number. The
players at the end of the module follow this knowledge directly, with no tree.

The slides leave these details open, so they are our reading: which of Lloyd's diagrams is the
balanced one, how a diagram is finished around fixed sites, where a site goes if its point is taken,
what to do with no site to attack, and that a one-round plan succeeds if it wins under the komi.
"""

import functools
from collections.abc import Sequence

import numpy as np

from engines.arrays import Moves, Rules, State, States
from engines.games.game import Game
from engines.games.kernels import copy_state
from engines.games.voronoi import MAX_SITES
from engines.games.voronoi.rules import (
    BLUE,
    DRAW_MARGIN,
    GAME_LENGTH,
    MAX_STATE_SIZE,
    MOVER,
    RED,
    SCALE,
    SITE_COUNT,
    SYMMETRIES,
    add_site,
    cell,
    distance,
    free_points,
    is_occupied,
    lead,
    move_site,
    pack,
    point_of,
    side_of,
    total_sites,
    transform_point,
    unpack,
    with_graded_outcome,
)
from engines.jit import helper, kernel, scratch
from engines.players import Player
from engines.rng import RngState, new_rng_state, random_below, random_uniform
from engines.search.minimax import minimax
from engines.stopwatch import ProgressFn

_NUDGE = 1e-6  # how far a site is moved if its point is taken
_PLAN_TOLERANCE = 1e-4  # a site this near to a key point counts as on it
# For Lloyd's algorithm: random starts, the most rounds of each, and a step small enough to stop at.
_KEY_STARTS, _KEY_ROUNDS, _KEY_TOLERANCE = 32, 2000, 1e-8  # for key points, which are cached
_PLAY_STARTS, _PLAY_ROUNDS, _PLAY_TOLERANCE = 8, 30, 1e-3  # for a plan during a game

_GAMES_PER_CALL = 32  # between reports of progress


@helper
def jittered(point: int, radius: float, rng_state: RngState) -> int:
    """Returns a random point in the square, within `radius` of `point` in x and in y."""
    x, y = unpack(point)
    to_x = (2 * random_uniform(rng_state) - 1) * radius * SCALE
    to_y = (2 * random_uniform(rng_state) - 1) * radius * SCALE
    return int(pack(min(max(x + to_x, 0), SCALE), min(max(y + to_y, 0), SCALE)))


@helper
def free_point_near(state: State, point: int, rng_state: RngState) -> int:
    """Returns `point`, or a point right beside it if it is taken."""
    while is_occupied(state, point):
        point = jittered(point, _NUDGE, rng_state)
    return point


@helper
def biggest_cell_attack(state: State, side: int, rng_state: RngState) -> int:
    """Returns the centroid of the opponent's biggest cell, or of the square if it has none."""
    largest, point = 0.0, pack(SCALE // 2, SCALE // 2)
    for site in range(state[SITE_COUNT]):
        if side_of(state, site) != side:
            area, centroid = cell(state, site)
            if area > largest:
                largest, point = area, centroid
    return free_point_near(state, point, rng_state)


@helper
def remove_nearest(plan: Moves, left: int, point: int) -> float:
    """Removes the point nearest to `point` from a plan of `left` points. Returns its distance."""
    nearest, least = 0, np.inf
    for number in range(left):
        if distance(plan[number], point) < least:
            nearest, least = number, distance(plan[number], point)
    plan[nearest] = plan[left - 1]
    return least


def key_points(rules: Rules) -> Moves:
    """Returns [side, symmetry, site]: a balanced diagram for each side, in all its images."""
    sizes = [total_sites(rules, side) for side in (RED, BLUE)]
    return np.array(
        [np.pad(_balanced_diagram(size), [(0, 0), (0, sizes[RED] - size)]) for size in sizes]
    )


@functools.cache
def _balanced_diagram(sites: int) -> Moves:
    """Returns [symmetry, site]: of Lloyd's diagrams, the one whose biggest cell is smallest.

    For five sites it is the five of a die.
    """
    found = np.zeros((_KEY_STARTS, MAX_STATE_SIZE), np.int32)
    best = found[_balance_all(found, sites, new_rng_state(np.random.default_rng(0)))]
    points = [point_of(best, site) for site in range(sites)]
    return np.array(
        [[transform_point(each, symmetry) for each in points] for symmetry in range(SYMMETRIES)]
    )


@kernel
def _balance_all(diagrams: States, sites: int, rng_state: RngState) -> int:
    """Runs Lloyd's algorithm in each of `diagrams`, and returns the index of the most balanced."""
    best, least = 0, np.inf
    for number in range(len(diagrams)):
        diagram, biggest = diagrams[number], 0.0
        _lloyd(diagram, sites, _KEY_ROUNDS, _KEY_TOLERANCE, rng_state)
        for site in range(sites):
            biggest = max(biggest, cell(diagram, site).area)
        if biggest < least:
            best, least = number, biggest
    return best


@helper
def _lloyd(diagram: State, sites: int, rounds: int, tolerance: float, rng_state: RngState) -> None:
    """Adds random sites until there are `sites`, and moves each new one in turn to its centroid."""
    fixed = diagram[SITE_COUNT]
    while diagram[SITE_COUNT] < sites:
        point = pack(random_below(rng_state, SCALE), random_below(rng_state, SCALE))
        add_site(diagram, free_point_near(diagram, point, rng_state), RED)
    for _ in range(rounds):
        moved = 0.0
        for site in range(fixed, sites):
            centroid = cell(diagram, site).centroid
            moved = max(moved, distance(point_of(diagram, site), centroid))
            move_site(diagram, site, centroid)
        if moved <= tolerance:
            return


@helper
def _imbalance(diagram: State) -> float:
    """Returns the greatest distance from a site to its cell's centroid."""
    worst = 0.0
    for site in range(diagram[SITE_COUNT]):
        worst = max(worst, distance(point_of(diagram, site), cell(diagram, site).centroid))
    return worst


@helper
def copy_sites(state: State, side: int, diagram: State) -> None:
    """Adds one side's sites to a diagram."""
    for site in range(state[SITE_COUNT]):
        if side_of(state, site) == side:
            add_site(diagram, point_of(state, site), side)


@kernel
def plan_defence(
    rules: Rules, state: State, side: int, keys: Moves, rng_state: RngState, plan: Moves
) -> int:
    """Writes to `plan` the rest of a side's most balanced diagram, and returns its length.

    The sites already played are fixed. If they lie on an image of the key points `keys`, the plan
    is the rest of that image. Otherwise Lloyd's algorithm places the rest from several random
    starts, and the least imbalanced result wins.
    """
    diagram, total = scratch(MAX_STATE_SIZE, np.int32), total_sites(rules, side)
    copy_sites(state, side, diagram)
    fixed, first = diagram[SITE_COUNT], random_below(rng_state, SYMMETRIES)
    for turn in range(SYMMETRIES):
        for number in range(total):
            plan[number] = keys[side, (first + turn) % SYMMETRIES, number]
        miss = 0.0
        for site in range(fixed):
            miss = max(miss, remove_nearest(plan, total - site, point_of(diagram, site)))
        if miss <= _PLAN_TOLERANCE or fixed == total:
            return int(total - fixed)
    least = np.inf
    for _ in range(_PLAY_STARTS):
        diagram[SITE_COUNT] = fixed
        _lloyd(diagram, total, _PLAY_ROUNDS, _PLAY_TOLERANCE, rng_state)
        imbalance = _imbalance(diagram)
        if imbalance < least:
            least = imbalance
            _copy_plan(diagram, fixed, plan)
    return int(total - fixed)


@kernel
def plan_attack(
    rules: Rules, state: State, side: int, left: int, rng_state: RngState, moves: Moves, plan: Moves
) -> None:
    """Plans `left` sites against a side that adds no more, which is the one-round strategy.

    The first few come from depth-one searches and the others from attacks on the biggest cell, with
    as few searches as will win. If none will, the plan is the one that comes closest.
    """
    searched, finished = scratch(MAX_STATE_SIZE, np.int32), scratch(MAX_STATE_SIZE, np.int32)
    copy_state(state, searched)
    best, end = -np.inf, state[SITE_COUNT] + left
    while True:
        copy_state(searched, finished)
        while finished[SITE_COUNT] < end:
            add_site(finished, biggest_cell_attack(finished, side, rng_state), side)
        margin = (1 - 2 * side) * lead(rules, finished)
        if margin > best:
            best = margin
            _copy_plan(finished, state[SITE_COUNT], plan)
        if best > DRAW_MARGIN or searched[SITE_COUNT] == end:
            return
        add_site(searched, _best_point(rules, searched, side, moves), side)


@helper
def _best_point(rules: Rules, diagram: State, side: int, moves: Moves) -> int:
    """Returns the free grid point that gives `side` the greatest lead at once."""
    best, highest = 0, -np.inf
    for number in range(free_points(rules, diagram, moves)):
        add_site(diagram, moves[number], side)
        margin = (1 - 2 * side) * lead(rules, diagram)
        diagram[SITE_COUNT] -= 1
        if margin > highest:
            best, highest = moves[number], margin
    return best


@helper
def _copy_plan(diagram: State, first: int, plan: Moves) -> None:
    for site in range(first, diagram[SITE_COUNT]):
        plan[site - first] = point_of(diagram, site)


def with_endgame_search(
    game: Game,
    main_player: Player,
    depths: Sequence[int],
    rng: np.random.Generator,
    on_progress: ProgressFn,
) -> Player:
    """Wraps `main_player`, to play by minimax when the number of moves left is in `depths`."""
    scored = with_graded_outcome(game)

    def choose(states: States) -> Moves:
        left = game.kernels.rules[GAME_LENGTH] - states[:, SITE_COUNT]
        moves, is_main = np.empty(len(states), np.int64), ~np.isin(left, depths)
        moves[is_main] = main_player(states[is_main])
        for depth in depths:
            moves[left == depth] = minimax(scored, states[left == depth], depth, rng, on_progress)
        return moves

    return choose


def biggest_cell_player(rng: np.random.Generator) -> Player:
    """Returns a player that always attacks the opponent's biggest cell."""
    rng_state = new_rng_state(rng)

    def choose(states: States) -> Moves:
        moves = np.empty(len(states), np.int64)
        _attack_all(states, rng_state, moves)
        return moves

    return choose


def balanced_player(
    game: Game, rng: np.random.Generator, on_progress: ProgressFn, *, attacks: bool = False
) -> Player:
    """Returns a player that follows a balanced diagram.

    With `attacks`, it turns to the one-round strategy once the opponent has a site.
    """
    rules, rng_state = game.kernels.rules, new_rng_state(rng)
    keys, buffer = key_points(rules), np.empty(game.max_moves, np.int64)

    def choose(states: States) -> Moves:
        moves = np.empty(len(states), np.int64)
        for first in range(0, len(states), _GAMES_PER_CALL):
            batch = slice(first, first + _GAMES_PER_CALL)
            _plan_all(rules, states[batch], keys, attacks, rng_state, buffer, moves[batch])
            on_progress(0)
        return moves

    return choose


@kernel
def _attack_all(states: States, rng_state: RngState, moves: Moves) -> None:
    for row in range(len(states)):
        moves[row] = biggest_cell_attack(states[row], states[row, MOVER], rng_state)


@kernel
def _plan_all(
    rules: Rules,
    states: States,
    keys: Moves,
    attacks: bool,
    rng_state: RngState,
    buffer: Moves,
    moves: Moves,
) -> None:
    plan = scratch(MAX_SITES, np.int64)
    for row in range(len(states)):
        state: State = states[row]
        side, own = int(state[MOVER]), 0
        for site in range(state[SITE_COUNT]):
            own += side_of(state, site) == side
        if attacks and own < state[SITE_COUNT]:
            plan_attack(rules, state, side, total_sites(rules, side) - own, rng_state, buffer, plan)
            moves[row] = plan[0]
        else:
            left = plan_defence(rules, state, side, keys, rng_state, plan)
            moves[row] = free_point_near(state, plan[random_below(rng_state, left)], rng_state)
