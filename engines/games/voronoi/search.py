"""The Voronoi game's variants of UCT: light Gaussian processes (LGP) and balanced UCT (B-UCT)."""

from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Doubles, Indices, Moves, Records, Rules, State
from engines.games.game import Game
from engines.games.kernels import Kernels, copy_state
from engines.games.voronoi import MAX_SITES, plans
from engines.games.voronoi.rules import (
    GAME_LENGTH,
    GRID,
    MAX_STATE_SIZE,
    MOVER,
    SITE_COUNT,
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
_MIN_EXPONENT = -600  # so that no weight is 0
# An edge's tile, and the value that is counted for it in the sums, or NaN.
_EDGE_INFO = np.dtype([("tile", np.int32), ("counted", np.float32)])

_DEFENSIVE, _AGGRESSIVE = 0, 1


class _LgpTables(NamedTuple):
    """LGP's running sums, and its two kernels by the offset between tiles.

    A kernel is laid out so that a tile's entries for a whole row of the grid are contiguous.
    """

    sums: Doubles  # [node, 3, tile]: at _VALUES, _WEIGHTS and _NOVELTY
    infos: Records  # _EDGE_INFO [edge]
    weights: Doubles  # [rows apart, columns apart + width − 1]: e^(−a d²)
    novelties: Doubles  # the same shape: 1 − e^(−b d²)
    bonus: float  # G, on the scale of values


class LgpSearch(UctSearch):
    """UCT that estimates an untried point's value from the tried points around it.

        tried x_i     its value + the usual bonus
        untried x     Σ value_i e^(−a d_i²) / Σ e^(−a d_i²)  +  G Π (1 − e^(−b d_i²))

    A node keeps both sums and the product for every point of the grid, and corrects them when a
    value has changed. A visit thus costs one pass over the grid, however many points have been
    tried.
    """

    def __init__(
        self,
        game: Game,
        rng: np.random.Generator,
        on_progress: ProgressFn,
        *,
        g: float,
        a: float,
        b: float,
        **search_arguments: Any,
    ) -> None:
        super().__init__(game, rng, on_progress, **search_arguments)
        width = int(game.kernels.rules[WIDTH])
        squares = (np.arange(width)[:, None] ** 2 + np.arange(1 - width, width) ** 2) / width**2
        min_edges = max(1, width**2 - game.state_size)  # of a node
        nodes = min(len(self.tree.nodes), len(self.tree.edges) // min_edges)
        self._tables = _LgpTables(
            np.empty((nodes, 3, width**2)),
            np.empty(len(self.tree.edges), _EDGE_INFO),
            np.exp(np.maximum(-a * squares, _MIN_EXPONENT)),
            -np.expm1(-b * squares),
            2.0 * g,  # values run from -1 to 1
        )

    def _simulate(self, root: State, max_simulations: int) -> int:
        return _simulate_lgp(self.game.kernels, self.tree, root, max_simulations, self._tables)


@kernel
def _simulate_lgp(
    game: Kernels, tree: UctTree, root: State, max_simulations: int, tables: _LgpTables
) -> int:
    return simulate(game, tree, root, max_simulations, _best_lgp_edge, random_move, tables)


@helper
def _best_lgp_edge(game: Kernels, tree: UctTree, index: int, tables: _LgpTables) -> int:
    node, node_sums = tree.nodes[index], tables.sums[index]
    first: int = node["first_edge"]
    edges, infos = tree.edges[first : node["end_edge"]], tables.infos[first : node["end_edge"]]
    if node["visits"] == 0:
        _clear(node_sums, edges, infos, len(tables.weights))
        return first
    best, highest, weight = 0, -np.inf, exploration_weight(tree, node)
    for number in range(len(edges)):
        edge, info = edges[number], infos[number]
        if edge["visits"]:
            if edge["value"] != info["counted"]:
                _update_sums(tables, node_sums, info, edge["value"])
            bound = edge["value"] + weight * edge["inverse_sqrt_visits"]
            if bound > highest:
                best, highest = number, bound
    values, weights, novelty = node_sums[_VALUES], node_sums[_WEIGHTS], node_sums[_NOVELTY]
    for number in range(len(edges)):
        tile = np.uint32(infos[number]["tile"])
        bonus = tables.bonus * novelty[tile]
        if values[tile] > (highest - bonus) * weights[tile] and not edges[number]["visits"]:
            best, highest = number, values[tile] / weights[tile] + bonus
    return first + best


@helper
def _clear(node_sums: Doubles, edges: Records, infos: Records, width: int) -> None:
    for tile in range(width * width):
        node_sums[_VALUES, tile], node_sums[_WEIGHTS, tile], node_sums[_NOVELTY, tile] = 0, 0, 1
    for number in range(len(edges)):
        infos[number]["tile"] = tile_of(edges[number]["move"], width)
        infos[number]["counted"] = np.nan


@helper
def _update_sums(tables: _LgpTables, node_sums: Doubles, info: np.void, value: float) -> None:
    """Brings a node's sums up to date with a tried point's value."""
    width, is_new = len(tables.weights), np.isnan(info["counted"])
    change = np.float64(value) - (0.0 if is_new else info["counted"])
    info["counted"] = value
    y, x = divmod(info["tile"], width)
    for row in range(width):
        weights = tables.weights[abs(row - y), width - 1 - x :]
        values = node_sums[_VALUES, row * width :]
        for column in range(width):
            values[column] += change * weights[column]
        if is_new:
            novelties = tables.novelties[abs(row - y), width - 1 - x :]
            totals = node_sums[_WEIGHTS, row * width :]
            products = node_sums[_NOVELTY, row * width :]
            for column in range(width):
                totals[column] += weights[column]
                products[column] *= novelties[column]


class _PlayoutPlans(NamedTuple):
    """The plans that B-UCT makes at the root, and how far the current playout has used them."""

    plans: Moves  # [styles, side, point]
    sizes: Indices  # [side]: the points in a plan
    remaining: Moves  # [side, point]: what is left of the plans in this playout
    remaining_sizes: Indices  # [side]
    noise: float  # how far a site may lie from its plan
    guides_tree: bool  # whether the tree tries only planned points
    attack_chances: Doubles  # [MAX_SITES + 1]: by the number of moves left


class BalancedUctSearch(UctSearch):
    """UCT whose playouts follow plans that are made once a move, at the root.

    The slides do not say which moves the tree tries. With `plans_in_tree` it tries only the grid
    points that its playouts would, and otherwise every point once, as UCT does.
    """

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
        **search_arguments: Any,
    ) -> None:
        super().__init__(game, rng, on_progress, **search_arguments)
        self._keys = plans.key_points(game.kernels.rules)
        exponents = 1.0 - np.arange(MAX_SITES + 1)
        self._playout_plans = _PlayoutPlans(
            np.empty((2 if is_aggressive else 1, 2, MAX_SITES), np.int64),
            np.empty(2, np.int64),
            np.empty((2, MAX_SITES), np.int64),
            np.empty(2, np.int64),
            float(noise),
            plans_in_tree,
            attack_base**exponents if attack_base else np.zeros_like(exponents),
        )

    def best_move(self, state: State) -> int:
        _make_plans(self.game.kernels.rules, state, self._keys, self.tree, self._playout_plans)
        return super().best_move(state)

    def _simulate(self, root: State, max_simulations: int) -> int:
        return _simulate_balanced(
            self.game.kernels, self.tree, root, max_simulations, self._playout_plans
        )


@kernel
def _make_plans(
    rules: Rules, root: State, keys: Moves, tree: UctTree, playout: _PlayoutPlans
) -> None:
    """Makes each side's defensive plan, and its aggressive plan if there is room for one.

    An aggressive plan attacks the diagram that the other side's defensive plan would finish.
    """
    defences, sizes, rng_state = playout.plans[_DEFENSIVE], playout.sizes, tree.rng_state
    target = scratch(MAX_STATE_SIZE, np.int32)
    for side in range(2):
        sizes[side] = plans.plan_defence(rules, root, side, keys, rng_state, defences[side])
    if len(playout.plans) > _AGGRESSIVE:
        for side in range(2):
            copy_state(root, target)
            for number in range(sizes[1 - side]):
                point = plans.free_point_near(target, defences[1 - side, number], rng_state)
                add_site(target, point, 1 - side)
            plan = playout.plans[_AGGRESSIVE, side]
            plans.plan_attack(rules, target, side, sizes[side], rng_state, tree.moves, plan)


@kernel
def _simulate_balanced(
    game: Kernels, tree: UctTree, root: State, max_simulations: int, playout: _PlayoutPlans
) -> int:
    return simulate(game, tree, root, max_simulations, _planned_edge, _planned_move, playout)


@helper
def _planned_edge(game: Kernels, tree: UctTree, index: int, playout: _PlayoutPlans) -> int:
    """Returns the edge nearest to a playout's move here if it is untried, else the best tried."""
    node = tree.nodes[index]
    if not playout.guides_tree:
        return best_edge(game, tree, index, playout)
    tile = tile_of(_planned_move(game, tree, 0, playout), int(game.rules[WIDTH]))
    edge = find_edge(tree, node, game.rules[GRID:].view(np.int64)[tile])
    if edge != NO_EDGE and not tree.edges[edge]["visits"]:
        return edge
    return best_tried_edge(tree, node) if node["visits"] else int(node["first_edge"])


@helper
def _planned_move(game: Kernels, tree: UctTree, ply: int, playout: _PlayoutPlans) -> int:
    state, rng_state, length = tree.state, tree.rng_state, int(game.rules[GAME_LENGTH])
    if ply == 0:
        _start_playout(tree, length - playout.sizes[0] - playout.sizes[1], playout)
    side = state[MOVER]
    if random_uniform(rng_state) < playout.attack_chances[length - state[SITE_COUNT]]:
        return plans.biggest_cell_attack(state, side, rng_state)
    plan, drawn = playout.remaining[side], random_below(rng_state, playout.remaining_sizes[side])
    playout.remaining_sizes[side] -= 1
    point, plan[drawn] = plan[drawn], plan[playout.remaining_sizes[side]]
    return plans.free_point_near(state, plans.jittered(point, playout.noise, rng_state), rng_state)


@helper
def _start_playout(tree: UctTree, sites_at_root: int, playout: _PlayoutPlans) -> None:
    """Draws each side's plan. Each move made in the tree uses up the plan's nearest point."""
    for side in range(2):
        plan = playout.plans[random_below(tree.rng_state, len(playout.plans)), side]
        playout.remaining_sizes[side] = playout.sizes[side]
        for number in range(playout.sizes[side]):
            playout.remaining[side, number] = plan[number]
    for site in range(sites_at_root, tree.state[SITE_COUNT]):
        side = side_of(tree.state, site)
        played = point_of(tree.state, site)
        plans.remove_nearest(playout.remaining[side], playout.remaining_sizes[side], played)
        playout.remaining_sizes[side] -= 1
