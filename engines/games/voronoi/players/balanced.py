"""B-UCT and its kin: UCT whose playouts follow plans that are made at the root."""

from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Array, Rules, State
from engines.compiled import helper, kernel, scratch
from engines.dice import below, uniform
from engines.games.game import Game
from engines.games.kernels import Kernels, copy_state
from engines.games.voronoi.players import plans
from engines.games.voronoi.settings import MAX_SITES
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
from engines.search.uct import NO_EDGE, Tree, Uct, best_edge, best_tried, edge_of, simulate
from engines.stopwatch import Pulse

_DEFENSIVE, _AGGRESSIVE = 0, 1


class _Playbook(NamedTuple):
    plans: Array  # [styles, side, point]
    sizes: Array  # [side]
    following: Array  # [side, point]: what is left of the plans in this playout
    left: Array  # [side]
    noise: float
    guides_tree: bool
    attack_chances: Array  # by the number of moves left


class PlannedUct(Uct):
    def __init__(
        self,
        game: Game,
        rng: np.random.Generator,
        pulse: Pulse,
        *,
        noise: float,
        plans_in_tree: bool,
        attack_base: float | None = None,
        is_aggressive: bool = False,
        **terms: Any,
    ) -> None:
        super().__init__(game, rng, pulse, **terms)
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
        return _simulate(self.game.kernels, self.tree, root, most, self._playbook)


@kernel
def _make_plans(rules: Rules, root: State, keys: Array, tree: Tree, book: _Playbook) -> None:
    """An aggressive plan attacks the diagram that the other side's defensive plan would finish."""
    defences, target = book.plans[_DEFENSIVE], scratch(MAX_STATE_SIZE, np.int32)
    for side in range(2):
        book.sizes[side] = plans.defend(rules, root, side, keys, tree.dice, defences[side])
    if len(book.plans) > _AGGRESSIVE:
        for side in range(2):
            copy_state(root, target)
            for number in range(book.sizes[1 - side]):
                add_site(
                    target, plans.vacant(target, defences[1 - side, number], tree.dice), 1 - side
                )
            plan = book.plans[_AGGRESSIVE, side]
            plans.attack(rules, target, side, book.sizes[side], tree.dice, tree.moves, plan)


@kernel
def _simulate(game: Kernels, tree: Tree, root: State, most: int, book: _Playbook) -> int:
    return simulate(game, tree, root, most, _planned_edge, _planned_move, book)


@helper
def _planned_edge(game: Kernels, tree: Tree, index: int, book: _Playbook) -> int:
    """The grid's point for what a playout would do here, if that is new. Else the best so far."""
    node = tree.nodes[index]
    if not book.guides_tree:
        return best_edge(game, tree, index, book)
    tile = tile_of(_planned_move(game, tree, 0, book), int(game.rules[WIDTH]))
    edge = edge_of(tree, node, game.rules[GRID:].view(np.int64)[tile])
    if edge != NO_EDGE and not tree.edges[edge]["visits"]:
        return edge
    return best_tried(tree, node) if node["visits"] else int(node["first_edge"])


@helper
def _planned_move(game: Kernels, tree: Tree, ply: int, book: _Playbook) -> int:
    state, dice, length = tree.state, tree.dice, int(game.rules[GAME_LENGTH])
    if ply == 0:
        _take_up_plans(tree, length - book.sizes[0] - book.sizes[1], book)
    side = state[MOVER]
    if uniform(dice) < book.attack_chances[length - state[COUNT]]:
        return plans.biggest_cell_attack(state, side, dice)
    plan, drawn = book.following[side], below(dice, book.left[side])
    book.left[side] -= 1
    point, plan[drawn] = plan[drawn], plan[book.left[side]]
    return plans.vacant(state, plans.strayed(point, book.noise, dice), dice)


@helper
def _take_up_plans(tree: Tree, sites_at_root: int, book: _Playbook) -> None:
    """Each side draws a style. A move that it made in the tree stands for its nearest point."""
    for side in range(2):
        plan = book.plans[below(tree.dice, len(book.plans)), side]
        book.left[side] = book.sizes[side]
        for number in range(book.sizes[side]):
            book.following[side, number] = plan[number]
    for site in range(sites_at_root, tree.state[COUNT]):
        side = side_of(tree.state, site)
        plans.cross_off(book.following[side], book.left[side], point_of(tree.state, site))
        book.left[side] -= 1
