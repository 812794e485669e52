"""What the players know: to attack a cell, and to plan a defensive or an aggressive diagram.

A plan is the points that a side has still to play, in an array with their number.
"""

import functools

import numpy as np

from engines.arrays import Array, Moves, Rules, State
from engines.compiled import helper, kernel, scratch
from engines.dice import Dice, below, seeded, uniform
from engines.games.kernels import copy_state
from engines.games.voronoi.diagram import cell
from engines.games.voronoi.rules import EVEN, free_points, lead
from engines.games.voronoi.state import (
    BLUE,
    COUNT,
    MAX_STATE_SIZE,
    RED,
    SCALE,
    SYMMETRIES,
    add_site,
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

_BESIDE = 1e-6  # where a site goes if its point is taken
_ON_PLAN = 1e-4
# For Lloyd's algorithm: random starts, the most rounds of each, and a step small enough to stop at.
_IN_ADVANCE, _IN_PLAY = (32, 2000, 1e-8), (8, 30, 1e-3)


@helper
def strayed(point: int, by: float, dice: Dice) -> int:
    """Up to so far in x and in y, and still in the square."""
    x, y = unpack(point)
    to_x, to_y = (2 * uniform(dice) - 1) * by * SCALE, (2 * uniform(dice) - 1) * by * SCALE
    return int(pack(min(max(x + to_x, 0), SCALE), min(max(y + to_y, 0), SCALE)))


@helper
def vacant(state: State, point: int, dice: Dice) -> int:
    """That point, or if it is taken, one right beside it."""
    while is_occupied(state, point):
        point = strayed(point, _BESIDE, dice)
    return point


@helper
def biggest_cell_attack(state: State, side: int, dice: Dice) -> int:
    """The centroid of the other side's biggest cell. If it has none, the square's."""
    largest, point = 0.0, pack(SCALE // 2, SCALE // 2)
    for site in range(state[COUNT]):
        if side_of(state, site) != side:
            area, centroid = cell(state, site)
            if area > largest:
                largest, point = area, centroid
    return vacant(state, point, dice)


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
    best = found[_balance_all(found, sites, seeded(np.random.default_rng(0)))]
    points = [point_of(best, site) for site in range(sites)]
    return np.array([[reflected(each, way) for each in points] for way in range(SYMMETRIES)])


@kernel
def _balance_all(diagrams: Array, sites: int, dice: Dice) -> int:
    best, least = 0, np.inf
    for number in range(len(diagrams)):
        diagram, biggest = diagrams[number], 0.0
        _lloyd(diagram, sites, _IN_ADVANCE[1], _IN_ADVANCE[2], dice)
        for site in range(sites):
            biggest = max(biggest, cell(diagram, site).area)
        if biggest < least:
            best, least = number, biggest
    return best


@helper
def _lloyd(diagram: State, sites: int, rounds: int, tolerance: float, dice: Dice) -> None:
    """Adds random sites up to so many, and moves each in turn to its centroid. Old ones stay."""
    fixed = diagram[COUNT]
    while diagram[COUNT] < sites:
        add_site(diagram, vacant(diagram, pack(below(dice, SCALE), below(dice, SCALE)), dice), RED)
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
def defend(rules: Rules, state: State, side: int, keys: Array, dice: Dice, plan: Moves) -> int:
    """Plans the most balanced diagram of one side's sites, of which those played are fixed."""
    diagram, due = scratch(MAX_STATE_SIZE, np.int32), sites_due(rules, side)
    keep_sites(state, side, diagram)
    fixed, first = diagram[COUNT], below(dice, SYMMETRIES)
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
        _lloyd(diagram, due, _IN_PLAY[1], _IN_PLAY[2], dice)
        unbalance = _unbalance(diagram)
        if unbalance < least:
            least = unbalance
            _read_plan(diagram, fixed, plan)
    return int(due - fixed)


@kernel
def attack(
    rules: Rules, state: State, side: int, left: int, dice: Dice, moves: Moves, plan: Moves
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
            add_site(finished, biggest_cell_attack(finished, side, dice), side)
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
