"""What the players know: to attack a cell, and to plan a defensive or an aggressive diagram.

A plan is the points that a side has still to play, in an array with their number.
"""

import functools
from collections.abc import Sequence

import numpy as np

from engines.arrays import Array, Moves, Rules, State, States
from engines.games.game import Game
from engines.games.kernels import copy_state
from engines.games.voronoi import MAX_SITES
from engines.games.voronoi.rules import EVEN, free_points, graded, lead
from engines.games.voronoi.state import (
    BLUE,
    COUNT,
    GAME_LENGTH,
    MAX_STATE_SIZE,
    MOVER,
    RED,
    SCALE,
    SYMMETRIES,
    add_site,
    cell,
    distance,
    is_occupied,
    move_site,
    pack,
    point_of,
    reflected,
    side_of,
    sites_due,
    unpack,
)
from engines.jit import helper, kernel, scratch
from engines.players import Player
from engines.rng import RngState, new_rng_state, random_below, random_uniform
from engines.search.minimax import minimax
from engines.stopwatch import ProgressFn

_BESIDE = 1e-6  # where a site goes if its point is taken
_ON_PLAN = 1e-4
# For Lloyd's algorithm: random starts, the most rounds of each, and a step small enough to stop at.
_IN_ADVANCE, _IN_PLAY = (32, 2000, 1e-8), (8, 30, 1e-3)


@helper
def strayed(point: int, by: float, rng_state: RngState) -> int:
    """Up to so far in x and in y, and still in the square."""
    x, y = unpack(point)
    to_x, to_y = (
        (2 * random_uniform(rng_state) - 1) * by * SCALE,
        (2 * random_uniform(rng_state) - 1) * by * SCALE,
    )
    return int(pack(min(max(x + to_x, 0), SCALE), min(max(y + to_y, 0), SCALE)))


@helper
def vacant(state: State, point: int, rng_state: RngState) -> int:
    """That point, or if it is taken, one right beside it."""
    while is_occupied(state, point):
        point = strayed(point, _BESIDE, rng_state)
    return point


@helper
def biggest_cell_attack(state: State, side: int, rng_state: RngState) -> int:
    """The centroid of the other side's biggest cell. If it has none, the square's."""
    largest, point = 0.0, pack(SCALE // 2, SCALE // 2)
    for site in range(state[COUNT]):
        if side_of(state, site) != side:
            area, centroid = cell(state, site)
            if area > largest:
                largest, point = area, centroid
    return vacant(state, point, rng_state)


@helper
def cross_off(plan: Moves, left: int, point: int) -> float:
    """Drops the plan's point that is nearest to this one, and returns how near it was."""
    nearest, least = 0, np.inf
    for number in range(left):
        if distance(plan[number], point) < least:
            nearest, least = number, distance(plan[number], point)
    plan[nearest] = plan[left - 1]
    return least


def key_points(rules: Rules) -> Array:
    """[side, symmetry, site]: a balanced diagram for each side, in all its images."""
    sizes = [sites_due(rules, side) for side in (RED, BLUE)]
    return np.array([np.pad(_balanced(size), [(0, 0), (0, sizes[RED] - size)]) for size in sizes])


@functools.cache
def _balanced(sites: int) -> Array:
    """Of those that Lloyd's algorithm finds, the one whose biggest cell is the smallest."""
    found = np.zeros((_IN_ADVANCE[0], MAX_STATE_SIZE), np.int32)
    best = found[_balance_all(found, sites, new_rng_state(np.random.default_rng(0)))]
    points = [point_of(best, site) for site in range(sites)]
    return np.array([[reflected(each, way) for each in points] for way in range(SYMMETRIES)])


@kernel
def _balance_all(diagrams: Array, sites: int, rng_state: RngState) -> int:
    best, least = 0, np.inf
    for number in range(len(diagrams)):
        diagram, biggest = diagrams[number], 0.0
        _lloyd(diagram, sites, _IN_ADVANCE[1], _IN_ADVANCE[2], rng_state)
        for site in range(sites):
            biggest = max(biggest, cell(diagram, site).area)
        if biggest < least:
            best, least = number, biggest
    return best


@helper
def _lloyd(diagram: State, sites: int, rounds: int, tolerance: float, rng_state: RngState) -> None:
    """Adds random sites up to so many, and moves each in turn to its centroid. Old ones stay."""
    fixed = diagram[COUNT]
    while diagram[COUNT] < sites:
        add_site(
            diagram,
            vacant(
                diagram,
                pack(random_below(rng_state, SCALE), random_below(rng_state, SCALE)),
                rng_state,
            ),
            RED,
        )
    for _ in range(rounds):
        moved = 0.0
        for site in range(fixed, sites):
            centroid = cell(diagram, site).centroid
            moved = max(moved, distance(point_of(diagram, site), centroid))
            move_site(diagram, site, centroid)
        if moved <= tolerance:
            return


@helper
def _unbalance(diagram: State) -> float:
    worst = 0.0
    for site in range(diagram[COUNT]):
        worst = max(worst, distance(point_of(diagram, site), cell(diagram, site).centroid))
    return worst


@helper
def keep_sites(state: State, side: int, diagram: State) -> None:
    """Adds one side's sites to a diagram."""
    for site in range(state[COUNT]):
        if side_of(state, site) == side:
            add_site(diagram, point_of(state, site), side)


@kernel
def defend(
    rules: Rules, state: State, side: int, keys: Array, rng_state: RngState, plan: Moves
) -> int:
    """Plans the most balanced diagram of one side's sites, of which those played are fixed."""
    diagram, due = scratch(MAX_STATE_SIZE, np.int32), sites_due(rules, side)
    keep_sites(state, side, diagram)
    fixed, first = diagram[COUNT], random_below(rng_state, SYMMETRIES)
    for turn in range(SYMMETRIES):
        for number in range(due):
            plan[number] = keys[side, (first + turn) % SYMMETRIES, number]
        miss = 0.0
        for site in range(fixed):
            miss = max(miss, cross_off(plan, due - site, point_of(diagram, site)))
        if miss <= _ON_PLAN or fixed == due:
            return int(due - fixed)
    least = np.inf
    for _ in range(_IN_PLAY[0]):
        diagram[COUNT] = fixed
        _lloyd(diagram, due, _IN_PLAY[1], _IN_PLAY[2], rng_state)
        unbalance = _unbalance(diagram)
        if unbalance < least:
            least = unbalance
            _read_plan(diagram, fixed, plan)
    return int(due - fixed)


@kernel
def attack(
    rules: Rules, state: State, side: int, left: int, rng_state: RngState, moves: Moves, plan: Moves
) -> None:
    """Plans so many sites against a side that adds no more: the one-round strategy.

    The first few come from depth-one searches and the others from attacks on the biggest cell,
    with as few searches as will win. If none will, the plan is the one that comes closest.
    """
    searched, finished = scratch(MAX_STATE_SIZE, np.int32), scratch(MAX_STATE_SIZE, np.int32)
    copy_state(state, searched)
    best, end = -np.inf, state[COUNT] + left
    while True:
        copy_state(searched, finished)
        while finished[COUNT] < end:
            add_site(finished, biggest_cell_attack(finished, side, rng_state), side)
        margin = (1 - 2 * side) * lead(rules, finished)
        if margin > best:
            best = margin
            _read_plan(finished, state[COUNT], plan)
        if best > EVEN or searched[COUNT] == end:
            return
        add_site(searched, _greediest(rules, searched, side, moves), side)


@helper
def _greediest(rules: Rules, diagram: State, side: int, moves: Moves) -> int:
    best, highest = 0, -np.inf
    for number in range(free_points(rules, diagram, moves)):
        add_site(diagram, moves[number], side)
        margin = (1 - 2 * side) * lead(rules, diagram)
        diagram[COUNT] -= 1
        if margin > highest:
            best, highest = moves[number], margin
    return best


@helper
def _read_plan(diagram: State, first: int, plan: Moves) -> None:
    for site in range(first, diagram[COUNT]):
        plan[site - first] = point_of(diagram, site)


# The players that grow no tree, and the full searches with which any may end a game.

_AT_A_TIME = 32  # games


def with_endings(
    game: Game,
    usual: Player,
    depths: Sequence[int],
    rng: np.random.Generator,
    on_progress: ProgressFn,
) -> Player:
    """Plays by minimax on the final score when the number of moves left is one of `depths`."""
    scored = graded(game)

    def choose(states: States) -> Moves:
        left = game.kernels.rules[GAME_LENGTH] - states[:, COUNT]
        moves, is_usual = np.empty(len(states), np.int64), ~np.isin(left, depths)
        moves[is_usual] = usual(states[is_usual])
        for depth in depths:
            moves[left == depth] = minimax(scored, states[left == depth], depth, rng, on_progress)
        return moves

    return choose


def attacker(rng: np.random.Generator) -> Player:
    rng_state = new_rng_state(rng)

    def choose(states: States) -> Moves:
        moves = np.empty(len(states), np.int64)
        _attack_all(states, rng_state, moves)
        return moves

    return choose


def defender(
    game: Game, rng: np.random.Generator, on_progress: ProgressFn, *, attacks: bool = False
) -> Player:
    """Follows a balanced diagram. One that `attacks` does so only until it has a target."""
    rules, rng_state, room = (
        game.kernels.rules,
        new_rng_state(rng),
        np.empty(game.max_moves, np.int64),
    )
    keys = key_points(rules)

    def choose(states: States) -> Moves:
        moves = np.empty(len(states), np.int64)
        for first in range(0, len(states), _AT_A_TIME):
            some = slice(first, first + _AT_A_TIME)
            _plan_all(rules, states[some], keys, attacks, rng_state, room, moves[some])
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
    keys: Array,
    attacks: bool,
    rng_state: RngState,
    room: Moves,
    moves: Moves,
) -> None:
    plan = scratch(MAX_SITES, np.int64)
    for row in range(len(states)):
        state: State = states[row]
        side, own = int(state[MOVER]), 0
        for site in range(state[COUNT]):
            own += side_of(state, site) == side
        if attacks and own < state[COUNT]:
            attack(rules, state, side, sites_due(rules, side) - own, rng_state, room, plan)
            moves[row] = plan[0]
        else:
            left = defend(rules, state, side, keys, rng_state, plan)
            moves[row] = vacant(state, plan[random_below(rng_state, left)], rng_state)
