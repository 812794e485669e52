"""Search trees for a batch of games, in flat arrays.

Node 0 is the root. A node's edges lie side by side, one for each legal move. Values are always
side 0's, so they back up unchanged, and a game may let one side move twice running.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from engines import ragged
from engines.arrays import Array, Floats, Indices, Moves, States
from engines.games import kernels
from engines.games.game import Game, Positions
from engines.games.kernels import Kernels
from engines.jit import helper, kernel


class RootStatistics(NamedTuple):
    """What a search made of one position's moves."""

    best: int
    moves: Moves
    visits: Array
    values: Array  # for the side to move


ROOT = 0
NO_NODE = -1

NODE = np.dtype(
    [
        ("value_sum", np.float64),
        ("outcome", np.float64),  # NaN while the game goes on
        ("estimate", np.float64),  # the evaluator's
        ("visits", np.int64),
        ("parent", np.int64),
        ("first_edge", np.int64),
        ("end_edge", np.int64),
        ("sign", np.int64),  # 1 with side 0 to move, else -1
    ]
)
EDGE = np.dtype([("move", np.int64), ("prior", np.float32), ("child", np.int32)])


class Trees(NamedTuple):
    nodes: Array  # NODE [trees, capacity]
    states: Array  # int32 [trees, capacity, state_size]
    edges: Array  # EDGE [trees, capacity * max_moves]; pages that stay unused are never mapped
    sizes: Indices  # [trees]: nodes in use


class Leaves(NamedTuple):
    """The nodes that wait for the evaluator: at most one a tree, and always its newest."""

    trees: Indices
    positions: Positions

    def first(self, count: int) -> Positions:
        states, moves, offsets = self.positions
        return Positions(states[:count], moves[: offsets[count]], offsets[: count + 1])


def allocate(game: Game, trees: int, capacity: int) -> tuple[Trees, Leaves]:
    forest = Trees(
        np.empty((trees, capacity), NODE),
        np.empty((trees, capacity, game.state_size), np.int32),
        np.empty((trees, capacity * game.max_moves), EDGE),
        np.zeros(trees, np.int64),
    )
    positions = Positions(
        np.empty((trees, game.state_size), np.int32),
        np.empty(trees * game.max_moves, np.int64),
        np.zeros(trees + 1, np.int64),
    )
    return forest, Leaves(np.empty(trees, np.int64), positions)


@helper
def add_node(game: Kernels, forest: Trees, tree: int, parent: int, leaves: Leaves, n: int) -> int:
    """Adds the node whose state has just been written to the tree's next slot.

    A finished game is backed up at once. Any other joins the `n` leaves; their number is returned.
    """
    index = forest.sizes[tree]
    forest.sizes[tree] += 1
    node, state = forest.nodes[tree, index], forest.states[tree, index]
    node["value_sum"], node["visits"], node["parent"] = 0.0, 0, parent
    node["outcome"] = kernels.outcome(game, state)
    node["sign"] = kernels.sign(game, state)
    node["first_edge"] = 0 if index == ROOT else forest.nodes[tree, index - 1]["end_edge"]
    node["end_edge"] = node["first_edge"]
    if not np.isnan(node["outcome"]):
        back_up(forest.nodes[tree], index, node["outcome"])
        return n
    states, moves, offsets = leaves.positions
    move_count = kernels.legal_moves(game, state, moves[offsets[n] :])
    node["end_edge"] += move_count
    offsets[n + 1] = offsets[n] + move_count
    kernels.copy_state(state, states[n])
    leaves.trees[n] = tree
    return n + 1


@helper
def back_up(nodes: Array, index: int, value: float) -> None:
    while index != NO_NODE:
        nodes[index]["visits"] += 1
        nodes[index]["value_sum"] += value
        index = nodes[index]["parent"]


@helper
def child_statistics(nodes: Array, node: Any, edge: Any, untried_value: float) -> tuple[int, float]:
    """An edge's visits, and its mean value for the side to move at `node`."""
    if edge["child"] == NO_NODE:
        return 0, untried_value
    child = nodes[edge["child"]]
    return child["visits"], node["sign"] * child["value_sum"] / child["visits"]


@helper
def descend(
    game: Kernels,
    forest: Trees,
    trees: int,
    leaves: Leaves,
    choose: Callable[..., int],
    terms: Any,
) -> int:
    """Walks down each tree to a new node or a finished game, and returns the number of leaves.

    `choose(nodes, edges, tree, node's index, terms)` is a helper that picks one of a node's edges.
    """
    count = 0
    for tree in range(trees):
        nodes, edges, states = forest.nodes[tree], forest.edges[tree], forest.states[tree]
        index = ROOT
        while np.isnan(nodes[index]["outcome"]):
            edge = edges[choose(nodes, edges, tree, index, terms)]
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


@kernel
def reset(game: Kernels, forest: Trees, roots: States, leaves: Leaves) -> int:
    """Starts a tree at each root, and returns the number of leaves."""
    count = 0
    for tree in range(len(roots)):
        forest.sizes[tree] = 0
        kernels.copy_state(roots[tree], forest.states[tree, ROOT])
        count = add_node(game, forest, tree, NO_NODE, leaves, count)
    return count


@kernel
def expand(forest: Trees, leaves: Leaves, priors: Floats, values: Floats) -> None:
    """Gives each leaf its edges, and backs up its value, which is its side to move's."""
    _, moves, offsets = leaves.positions
    for leaf in range(len(values)):
        tree = leaves.trees[leaf]
        index = forest.sizes[tree] - 1
        node = forest.nodes[tree, index]
        for move in range(offsets[leaf], offsets[leaf + 1]):
            edge = forest.edges[tree, node["first_edge"] + move - offsets[leaf]]
            edge["move"], edge["prior"], edge["child"] = moves[move], priors[move], NO_NODE
        node["estimate"] = node["sign"] * values[leaf]
        back_up(forest.nodes[tree], index, node["estimate"])


@kernel
def read_roots(forest: Trees, offsets: Indices, visits: Floats, values: Floats) -> None:
    """Writes each root move's visits, and its mean value for the side that makes it, or 0."""
    for tree in range(len(offsets) - 1):
        nodes, edges = forest.nodes[tree], forest.edges[tree]
        for edge in range(nodes[ROOT]["end_edge"]):
            at = offsets[tree] + edge
            visits[at], values[at] = child_statistics(nodes, nodes[ROOT], edges[edge], 0.0)


@kernel
def read_children(
    forest: Trees, root_edges: Indices, counts: Indices, priors: Floats, values: Floats
) -> int:
    """Writes what `expand` was given for one child of each root. Returns the number of priors."""
    written = 0
    for tree in range(len(root_edges)):
        edges = forest.edges[tree]
        child = forest.nodes[tree, edges[root_edges[tree]]["child"]]
        counts[tree] = child["end_edge"] - child["first_edge"]
        values[tree] = child["sign"] * child["estimate"] if counts[tree] else 0
        for edge in range(child["first_edge"], child["end_edge"]):
            priors[written] = edges[edge]["prior"]
            written += 1
    return written


# What all tree searches share. Each step takes one leaf from every tree, and scores them all.

# A prior for each legal move, and a value in [-1, 1] for each state's side to move.
NetworkOutput: TypeAlias = tuple[Floats, Floats]
Evaluator: TypeAlias = Callable[[Positions], NetworkOutput]

_MAX_FOREST_BYTES = 2**31  # reserved for the worst case, and mostly never touched
_VALUE_WEIGHT = np.float64(0.25)  # values lie in [-1, 1], so this never outweighs a visit
_PRIOR_WEIGHT = np.float64(1e-9)


class SearchResult(NamedTuple):
    """What a search found. The three arrays after `roots` line up with `roots.moves`."""

    roots: Positions
    visits: Floats
    values: Floats  # for the side that makes the move
    policies: Floats  # better than the priors, and so worth learning
    choices: Indices  # [roots]: the flat index of the move to play

    @property
    def moves(self) -> Moves:
        return self.roots.moves[self.choices]

    @property
    def root_values(self) -> Floats:
        """For each root's side to move, if it follows `policies`."""
        return ragged.row_sums(self.policies * self.values, self.roots.offsets)


class Search(ABC):
    """Searches up to `trees` unfinished games at a time, reusing its memory."""

    def __init__(self, game: Game, *, trees: int, simulations: int) -> None:
        self.game = game
        tree_bytes = (simulations + 1) * game.max_moves * EDGE.itemsize
        self.trees = min(trees, max(1, _MAX_FOREST_BYTES // tree_bytes))
        self._simulations = simulations
        self._forest, self._leaves = allocate(game, self.trees, simulations + 1)

    def search(
        self,
        states: States,
        evaluate: Evaluator,
        rng: np.random.Generator | None = None,
        opinion: NetworkOutput | None = None,
    ) -> SearchResult:
        """Evaluates the roots, unless given `opinion`. Then each simulation visits one root move.

        With `rng` it explores, as self-play must. Without, it plays its best.
        """
        roots = self._plant(states)
        return self._search(roots, opinion or evaluate(roots), evaluate, rng)

    def opinion_after(self, last: SearchResult) -> tuple[Indices, NetworkOutput]:
        """Where the last search's moves lead: the number of moves there, and the opinion it had.

        A chosen move has always been visited. A finished game has no moves, and no value to use.
        """
        counts, values = np.empty_like(last.choices), np.empty(len(last.choices), np.float32)
        priors = np.empty(len(counts) * self.game.max_moves, np.float32)
        edges = last.choices - last.roots.offsets[:-1]
        written = read_children(self._forest, edges, counts, priors, values)
        return counts, (priors[:written], values)

    @abstractmethod
    def _search(
        self,
        roots: Positions,
        opinion: NetworkOutput,
        evaluate: Evaluator,
        rng: np.random.Generator | None,
    ) -> SearchResult: ...

    def _plant(self, states: States) -> Positions:
        if len(states) > self.trees:
            raise ValueError(f"{len(states)} games do not fit in {self.trees} trees")
        if reset(self.game.kernels, self._forest, states, self._leaves) < len(states):
            raise ValueError("a finished game cannot be searched")
        _, moves, offsets = self._leaves.first(len(states))
        return Positions(states.copy(), moves.copy(), offsets.copy())  # the leaves are reused

    def _grow(
        self,
        roots: Positions,
        opinion: NetworkOutput,
        evaluate: Evaluator,
        descend: Callable[..., int],
        terms: object,
    ) -> tuple[Floats, Floats]:
        """Simulates from the roots' priors and values, and returns their moves' visits and values.

        `descend` is a kernel that calls `forest.descend` with its own rule and these terms.
        """
        game, forest, leaves = self.game.kernels, self._forest, self._leaves
        expand(forest, leaves, *opinion)
        for _ in range(self._simulations):
            if count := descend(game, forest, len(roots.states), leaves, terms):
                expand(forest, leaves, *evaluate(leaves.first(count)))
        visits, values = np.empty((2, len(roots.moves)), np.float32)
        read_roots(forest, roots.offsets, visits, values)
        return visits, values


def most_visited(roots: Positions, visits: Floats, values: Floats, priors: Floats) -> SearchResult:
    """Chooses the most visited move. Among equals the value decides, and then the prior."""
    scores = visits + _VALUE_WEIGHT * values + _PRIOR_WEIGHT * priors
    choices = ragged.argmax(scores, roots.offsets)
    return SearchResult(roots, visits, values, ragged.normalised(visits, roots.offsets), choices)
