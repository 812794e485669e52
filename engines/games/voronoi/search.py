"""Light Gaussian processes: UCT that guesses at an untried point from the tried ones around it.

    tried x_i     its value + the usual bonus
    untried x     Σ value_i e^(−a d_i²) / Σ e^(−a d_i²)  +  G Π (1 − e^(−b d_i²))

A node keeps both sums and the product for every point of the grid, and corrects them when a value
has changed. A visit thus costs a pass over the grid, however many points have been tried.
"""

from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Array, Rules, State
from engines.games.game import Game
from engines.games.kernels import Kernels, copy_state
from engines.games.voronoi import MAX_SITES, plans
from engines.games.voronoi.state import (
    COUNT,
    GAME_LENGTH,
    GRID,
    MAX_STATE_SIZE,
    MOVER,
    WIDTH,
    add_site,
    point_of,
    side_of,
    tile_of,
)
from engines.jit import helper, kernel, scratch
from engines.rng import random_below, random_uniform
from engines.search.uct import (
    NO_EDGE,
    UctSearch,
    UctTree,
    best_edge,
    best_tried_edge,
    exploration_weight,
    find_edge,
    random_move,
    simulate,
)
from engines.stopwatch import ProgressFn

_VALUES, _WEIGHTS, _NOVELTY = range(3)
_LEAST_EXPONENT = -600  # so that no weight is 0
_NOTE = np.dtype([("tile", np.int32), ("counted", np.float32)])  # its value in the sums, or NaN


class _Process(NamedTuple):
    """The two tables are laid out so that a tile's entries for a whole row lie side by side."""

    fields: Array  # [node, 3, tile]
    notes: Array  # _NOTE [edge]
    weights: Array  # [rows apart, columns apart + width − 1]
    novelties: Array  # the same
    bonus: float


class LightGaussianProcess(UctSearch):
    def __init__(
        self,
        game: Game,
        rng: np.random.Generator,
        on_progress: ProgressFn,
        *,
        g: float,
        a: float,
        b: float,
        **terms: Any,
    ) -> None:
        super().__init__(game, rng, on_progress, **terms)
        width = int(game.kernels.rules[WIDTH])
        squares = (np.arange(width)[:, None] ** 2 + np.arange(1 - width, width) ** 2) / width**2
        fewest_edges = max(1, width**2 - game.state_size)  # of a node
        nodes = min(len(self.tree.nodes), len(self.tree.edges) // fewest_edges)
        self._process = _Process(
            np.empty((nodes, 3, width**2)),
            np.empty(len(self.tree.edges), _NOTE),
            np.exp(np.maximum(-a * squares, _LEAST_EXPONENT)),
            -np.expm1(-b * squares),
            2.0 * g,  # values run from -1 to 1
        )

    def _simulate(self, root: State, most: int) -> int:
        return _simulate_lgp(self.game.kernels, self.tree, root, most, self._process)


@kernel
def _simulate_lgp(game: Kernels, tree: UctTree, root: State, most: int, process: _Process) -> int:
    return simulate(game, tree, root, most, _best_edge, random_move, process)


@helper
def _best_edge(game: Kernels, tree: UctTree, index: int, process: _Process) -> int:
    node, field = tree.nodes[index], process.fields[index]
    first: int = node["first_edge"]
    edges, notes = tree.edges[first : node["end_edge"]], process.notes[first : node["end_edge"]]
    if node["visits"] == 0:
        _clear(field, edges, notes, len(process.weights))
        return first
    best, highest, reach = 0, -np.inf, exploration_weight(tree, node)
    for number in range(len(edges)):
        edge, note = edges[number], notes[number]
        if edge["visits"]:
            if edge["value"] != note["counted"]:
                _count(process, field, note, edge["value"])
            if edge["value"] + reach * edge["spread"] > highest:
                best, highest = number, edge["value"] + reach * edge["spread"]
    values, weights, novelty = field[_VALUES], field[_WEIGHTS], field[_NOVELTY]
    for number in range(len(edges)):
        tile = np.uint32(notes[number]["tile"])
        bonus = process.bonus * novelty[tile]
        if values[tile] > (highest - bonus) * weights[tile] and not edges[number]["visits"]:
            best, highest = number, values[tile] / weights[tile] + bonus
    return first + best


@helper
def _clear(field: Array, edges: Array, notes: Array, width: int) -> None:
    for tile in range(width * width):
        field[_VALUES, tile], field[_WEIGHTS, tile], field[_NOVELTY, tile] = 0, 0, 1
    for number in range(len(edges)):
        notes[number]["tile"], notes[number]["counted"] = (
            tile_of(edges[number]["move"], width),
            np.nan,
        )


@helper
def _count(process: _Process, field: Array, note: Any, value: float) -> None:
    """Brings the sums up to date with a tried point's value."""
    width, is_new = len(process.weights), np.isnan(note["counted"])
    change = np.float64(value) - (0.0 if is_new else note["counted"])
    note["counted"] = value
    y, x = divmod(note["tile"], width)
    for row in range(width):
        weights = process.weights[abs(row - y), width - 1 - x :]
        values = field[_VALUES, row * width :]
        for column in range(width):
            values[column] += change * weights[column]
        if is_new:
            novelties = process.novelties[abs(row - y), width - 1 - x :]
            sums, products = field[_WEIGHTS, row * width :], field[_NOVELTY, row * width :]
            for column in range(width):
                sums[column] += weights[column]
                products[column] *= novelties[column]


# B-UCT and its kin: UCT whose playouts follow plans that are made at the root.

_DEFENSIVE, _AGGRESSIVE = 0, 1


class _Playbook(NamedTuple):
    plans: Array  # [styles, side, point]
    sizes: Array  # [side]
    following: Array  # [side, point]: what is left of the plans in this playout
    left: Array  # [side]
    noise: float
    guides_tree: bool
    attack_chances: Array  # by the number of moves left


class PlannedUct(UctSearch):
    def __init__(
        self,
        game: Game,
        rng: np.random.Generator,
        on_progress: ProgressFn,
        *,
        noise: float,
        plans_in_tree: bool,
        attack_base: float | None = None,
        is_aggressive: bool = False,
        **terms: Any,
    ) -> None:
        super().__init__(game, rng, on_progress, **terms)
        self._keys = plans.key_points(game.kernels.rules)
        exponents = 1.0 - np.arange(MAX_SITES + 1)
        self._playbook = _Playbook(
            np.empty((1 + is_aggressive, 2, MAX_SITES), np.int64),
            np.empty(2, np.int64),
            np.empty((2, MAX_SITES), np.int64),
            np.empty(2, np.int64),
            float(noise),
            plans_in_tree,
            attack_base**exponents if attack_base else np.zeros_like(exponents),
        )

    def best_move(self, state: State) -> int:
        _make_plans(self.game.kernels.rules, state, self._keys, self.tree, self._playbook)
        return super().best_move(state)

    def _simulate(self, root: State, most: int) -> int:
        return _simulate_balanced(self.game.kernels, self.tree, root, most, self._playbook)


@kernel
def _make_plans(rules: Rules, root: State, keys: Array, tree: UctTree, book: _Playbook) -> None:
    """An aggressive plan attacks the diagram that the other side's defensive plan would finish."""
    defences, target = book.plans[_DEFENSIVE], scratch(MAX_STATE_SIZE, np.int32)
    for side in range(2):
        book.sizes[side] = plans.defend(rules, root, side, keys, tree.rng_state, defences[side])
    if len(book.plans) > _AGGRESSIVE:
        for side in range(2):
            copy_state(root, target)
            for number in range(book.sizes[1 - side]):
                add_site(
                    target,
                    plans.vacant(target, defences[1 - side, number], tree.rng_state),
                    1 - side,
                )
            plan = book.plans[_AGGRESSIVE, side]
            plans.attack(rules, target, side, book.sizes[side], tree.rng_state, tree.moves, plan)


@kernel
def _simulate_balanced(
    game: Kernels, tree: UctTree, root: State, most: int, book: _Playbook
) -> int:
    return simulate(game, tree, root, most, _planned_edge, _planned_move, book)


@helper
def _planned_edge(game: Kernels, tree: UctTree, index: int, book: _Playbook) -> int:
    """The grid's point for what a playout would do here, if that is new. Else the best so far."""
    node = tree.nodes[index]
    if not book.guides_tree:
        return best_edge(game, tree, index, book)
    tile = tile_of(_planned_move(game, tree, 0, book), int(game.rules[WIDTH]))
    edge = find_edge(tree, node, game.rules[GRID:].view(np.int64)[tile])
    if edge != NO_EDGE and not tree.edges[edge]["visits"]:
        return edge
    return best_tried_edge(tree, node) if node["visits"] else int(node["first_edge"])


@helper
def _planned_move(game: Kernels, tree: UctTree, ply: int, book: _Playbook) -> int:
    state, rng_state, length = tree.state, tree.rng_state, int(game.rules[GAME_LENGTH])
    if ply == 0:
        _take_up_plans(tree, length - book.sizes[0] - book.sizes[1], book)
    side = state[MOVER]
    if random_uniform(rng_state) < book.attack_chances[length - state[COUNT]]:
        return plans.biggest_cell_attack(state, side, rng_state)
    plan, drawn = book.following[side], random_below(rng_state, book.left[side])
    book.left[side] -= 1
    point, plan[drawn] = plan[drawn], plan[book.left[side]]
    return plans.vacant(state, plans.strayed(point, book.noise, rng_state), rng_state)


@helper
def _take_up_plans(tree: UctTree, sites_at_root: int, book: _Playbook) -> None:
    """Each side draws a style. A move that it made in the tree stands for its nearest point."""
    for side in range(2):
        plan = book.plans[random_below(tree.rng_state, len(book.plans)), side]
        book.left[side] = book.sizes[side]
        for number in range(book.sizes[side]):
            book.following[side, number] = plan[number]
    for site in range(sites_at_root, tree.state[COUNT]):
        side = side_of(tree.state, site)
        plans.cross_off(book.following[side], book.left[side], point_of(tree.state, site))
        book.left[side] -= 1
