"""AlphaZero's search, for many games at once: each step takes one leaf from every tree."""

import copy
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from engines import ragged
from engines.arrays import Array, Floats, States
from engines.compiled import helper, kernel
from engines.games import kernels
from engines.games.game import Game, Positions
from engines.games.kernels import Kernels
from engines.search.forest import (
    EDGE,
    NO_NODE,
    ROOT,
    Forest,
    Leaves,
    add_node,
    allocate,
    back_up,
    expand,
    plant,
    read_roots,
)

# Gives a prior for each legal move, and a value in [-1, 1] for each state's side to move.
Evaluator: TypeAlias = Callable[[Positions], tuple[Floats, Floats]]

MAX_TREES = 256  # bounds the memory of a batch
_MAX_FOREST_BYTES = 2**31  # reserved for the worst case, and mostly never touched


class RootNoise(NamedTuple):
    """Dirichlet noise, mixed into the root's priors so that self-play tries new moves."""

    fraction: float
    alpha: float
    rng: np.random.Generator

    def mixed_into(self, priors: Floats, offsets: Array) -> Floats:
        draws = self.rng.standard_gamma(self.alpha, len(priors)) + np.finfo(float).tiny
        mixed = (1 - self.fraction) * priors + self.fraction * ragged.normalised(draws, offsets)
        return mixed.astype(np.float32)


class Searched(NamedTuple):
    """What a search found. `visits` and `values` line up with `roots.moves`."""

    roots: Positions
    visits: Floats
    values: Floats  # for the side that makes the move; 0 if it was not visited


class Puct:
    """Searches up to `trees` unfinished games at a time, reusing its memory."""

    def __init__(self, game: Game, *, trees: int, simulations: int, c_puct: float) -> None:
        self.game = game
        tree_bytes = (simulations + 1) * game.max_moves * EDGE.itemsize
        self.trees = min(trees, MAX_TREES, max(1, _MAX_FOREST_BYTES // tree_bytes))
        self._simulations = simulations
        self._c_puct = float(c_puct)
        self._forest, self._leaves = allocate(game, self.trees, simulations + 1)

    def search(
        self, states: States, evaluate: Evaluator, noise: RootNoise | None = None
    ) -> Searched:
        """Evaluates the roots, then runs the simulations, each of which visits one root move."""
        if len(states) > self.trees:
            raise ValueError(f"{len(states)} games do not fit in {self.trees} trees")
        game, forest, leaves = self.game.kernels, self._forest, self._leaves
        if plant(game, forest, states, leaves) < len(states):
            raise ValueError("a finished game cannot be searched")
        roots = copy.deepcopy(leaves.first(len(states)))  # the simulations reuse its memory
        priors, values = evaluate(roots)
        expand(forest, leaves, noise.mixed_into(priors, roots.offsets) if noise else priors, values)
        for _ in range(self._simulations):
            if count := _descend(game, forest, len(states), self._c_puct, leaves):
                expand(forest, leaves, *evaluate(leaves.first(count)))
        found = Searched(roots, *np.zeros((2, len(roots.moves)), np.float32))
        read_roots(forest, roots.offsets, found.visits, found.values)
        return found


@kernel
def _descend(game: Kernels, forest: Forest, trees: int, c_puct: float, leaves: Leaves) -> int:
    """Walks down each tree to a new node or a finished game, and returns the number of leaves."""
    count = 0
    for tree in range(trees):
        nodes, edges, states = forest.nodes[tree], forest.edges[tree], forest.states[tree]
        index = ROOT
        while np.isnan(nodes[index]["outcome"]):
            edge = edges[_best_edge(nodes, edges, index, c_puct)]
            if edge["child"] == NO_NODE:
                edge["child"] = forest.sizes[tree]
                kernels.copy_state(states[index], states[edge["child"]])
                kernels.play(game, states[edge["child"]], edge["move"])
                count = add_node(game, forest, tree, index, leaves, count)
                break
            index = edge["child"]
        else:
            back_up(nodes, index, nodes[index]["outcome"])
    return count


@helper
def _best_edge(nodes: Array, edges: Array, index: int, c_puct: float) -> int:
    """Maximises Q + c P √N / (1 + n). An untried move's Q is the mean value of its parent."""
    node = nodes[index]
    exploration = c_puct * np.sqrt(node["visits"])
    untried_value = node["sign"] * node["value_sum"] / node["visits"]
    best: int = node["first_edge"]
    best_score = -np.inf
    for candidate in range(node["first_edge"], node["end_edge"]):
        edge = edges[candidate]
        value, visits = untried_value, 0
        if edge["child"] != NO_NODE:
            visits = nodes[edge["child"]]["visits"]
            value = node["sign"] * nodes[edge["child"]]["value_sum"] / visits
        score = value + exploration * edge["prior"] / (1 + visits)
        if score > best_score:
            best, best_score = candidate, score
    return best
