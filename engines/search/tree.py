"""Search trees for a batch of games, in flat arrays, and the kernels that grow them.

Node 0 is the root. A node's edges lie side by side, one for each legal move. Values in the tree
are always side 0's, so they back up unchanged, and a game may let one side move twice in a row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Floats, Indices, Moves, Records, States
from engines.games import kernels
from engines.games.game import Game, Positions
from engines.games.kernels import Kernels
from engines.jit import helper, kernel

ROOT = 0
NO_NODE = -1
# A proven outcome shrinks with each move that leads up to it, so the quickest win is the best.
_PROOF_DISCOUNT = 1 - 1e-5
DECISIVE = 0.99  # an outcome this far from a draw is a win or a loss, however long its proof

NODE = np.dtype(
    [
        ("value_sum", np.float64),  # over all visits
        ("outcome", np.float64),  # NaN while the game goes on, and nothing is proven
        ("estimate", np.float64),  # the network's value
        ("visits", np.int64),  # counting the node's own evaluation
        ("parent", np.int64),
        ("first_edge", np.int64),
        ("end_edge", np.int64),  # one past its last edge
        ("sign", np.int64),  # 1 with side 0 to move, else -1
    ]
)
EDGE = np.dtype([("move", np.int64), ("prior", np.float32), ("child", np.int32)])


class RootStatistics(NamedTuple):
    """What any tree search found out about the moves of one position."""

    best: int  # the move to play
    moves: Moves  # [moves]
    visits: NDArray[np.number]  # [moves]
    values: Floats  # [moves], for the side to move


class Trees(NamedTuple):
    """One search tree for each game of a batch."""

    nodes: Records  # NODE [trees, capacity]
    states: States  # [trees, capacity, state_size]
    edges: Records  # EDGE [trees, edges]; unused pages are never mapped
    sizes: Indices  # [trees]: the number of nodes in use
    solves: bool  # whether proven outcomes are passed up the tree


class Leaves(NamedTuple):
    """The nodes that wait for the network: at most one from each tree, and always its newest."""

    size: Indices  # [1]: how many there are
    trees: Indices  # [trees]: the tree that each leaf is in
    positions: Positions  # with room for a leaf from every tree


@helper
def waiting(leaves: Leaves) -> Positions:
    """Returns views of the leaves' positions."""
    (states, moves, offsets), count = leaves.positions, leaves.size[0]
    return Positions(states[:count], moves[: offsets[count]], offsets[: count + 1])


def allocate(
    game: Game, batch_size: int, capacity: int, edges: int, *, solves: bool
) -> tuple[Trees, Leaves]:
    """Returns the memory for `batch_size` trees of up to `capacity` nodes and `edges` each."""
    trees = Trees(
        np.empty((batch_size, capacity), NODE),
        np.empty((batch_size, capacity, game.state_size), np.int32),
        np.empty((batch_size, edges), EDGE),
        np.zeros(batch_size, np.int64),
        solves,
    )
    positions = Positions(
        np.empty((batch_size, game.state_size), np.int32),
        np.empty(batch_size * game.max_moves, np.int64),
        np.zeros(batch_size + 1, np.int64),
    )
    return trees, Leaves(np.zeros(1, np.int64), np.empty(batch_size, np.int64), positions)


@kernel
def reset(game: Kernels, trees: Trees, roots: States, leaves: Leaves) -> None:
    """Starts a new tree at each of `roots`. Those that are unfinished games become the `leaves`."""
    leaves.size[0] = 0
    for tree in range(len(roots)):
        trees.sizes[tree] = 0
        kernels.copy_state(roots[tree], trees.states[tree, ROOT])
        _add_node(game, trees, tree, NO_NODE, leaves)


@helper
def select_leaves(
    game: Kernels,
    trees: Trees,
    batch_size: int,
    leaves: Leaves,
    select_edge: Callable[..., int],
    parameters: Any,
) -> None:
    """Walks down the first `batch_size` trees, to new `leaves`.

    A walk ends at a new node, or at a known outcome, which is backed up at once. The helper
    `select_edge(nodes, edges, tree, node_index, parameters)` returns the index of one of a node's
    edges.
    """
    leaves.size[0] = 0
    for tree in range(batch_size):
        nodes, edges, states = trees.nodes[tree], trees.edges[tree], trees.states[tree]
        index = ROOT
        while np.isnan(nodes[index]["outcome"]):
            edge = edges[select_edge(nodes, edges, tree, index, parameters)]
            if edge["child"] == NO_NODE:
                edge["child"] = trees.sizes[tree]
                kernels.copy_state(states[index], states[edge["child"]])
                kernels.play(game, states[edge["child"]], edge["move"])
                _add_node(game, trees, tree, index, leaves)
                break
            index = edge["child"]
        else:
            _back_up(nodes, index, nodes[index]["outcome"])


@kernel
def expand(trees: Trees, leaves: Leaves, priors: Floats, values: Floats) -> None:
    """Gives each leaf its edges, and backs up its value.

    `priors` lines up with the leaves' moves. `values` is [leaves], for each one's side to move.
    """
    _, moves, offsets = leaves.positions
    for leaf in range(len(values)):
        tree = leaves.trees[leaf]
        index = trees.sizes[tree] - 1
        node = trees.nodes[tree, index]
        for move in range(offsets[leaf], offsets[leaf + 1]):
            edge = trees.edges[tree, node["first_edge"] + move - offsets[leaf]]
            edge["move"], edge["prior"], edge["child"] = moves[move], priors[move], NO_NODE
        node["estimate"] = node["sign"] * values[leaf]
        _back_up(trees.nodes[tree], index, node["estimate"])


@helper
def child_statistics(
    nodes: Records, node: Any, edge: Any, untried_value: float
) -> tuple[int, float]:
    """Returns the visits of `edge`, and its mean value for the side to move at `node`."""
    if edge["child"] == NO_NODE:
        return 0, untried_value
    child = nodes[edge["child"]]
    return child["visits"], node["sign"] * child["value_sum"] / child["visits"]


@helper
def is_decided(nodes: Records, edge: Any, value: float) -> bool:
    """Returns whether `edge`, whose mean value is given, is proven to win or to lose."""
    if edge["child"] == NO_NODE or abs(value) < DECISIVE:
        return False
    return not np.isnan(nodes[edge["child"]]["outcome"])


@kernel
def read_roots(
    trees: Trees, offsets: Indices, visits: Floats, values: Floats, proofs: Floats
) -> None:
    """Writes each root move's visits, and its mean value for the side that makes it, or 0.

    `proofs` gets that value if the move is proven to win or lose, and else 0.
    """
    for tree in range(len(offsets) - 1):
        nodes, edges = trees.nodes[tree], trees.edges[tree]
        for edge in range(nodes[ROOT]["end_edge"]):
            at = offsets[tree] + edge
            visits[at], values[at] = child_statistics(nodes, nodes[ROOT], edges[edge], 0.0)
            proofs[at] = values[at] if is_decided(nodes, edges[edge], values[at]) else 0


@kernel
def read_children(
    trees: Trees, root_edges: Indices, move_counts: Indices, priors: Floats, values: Floats
) -> int:
    """Writes the network's output for one child of each root, and returns the number of priors."""
    written = 0
    for tree in range(len(root_edges)):
        edges = trees.edges[tree]
        child = trees.nodes[tree, edges[root_edges[tree]]["child"]]
        move_counts[tree] = child["end_edge"] - child["first_edge"]
        values[tree] = child["sign"] * child["estimate"] if move_counts[tree] else 0
        for edge in range(child["first_edge"], child["end_edge"]):
            priors[written] = edges[edge]["prior"]
            written += 1
    return written


@helper
def _add_node(game: Kernels, trees: Trees, tree: int, parent: int, leaves: Leaves) -> None:
    """Adds the node whose state has just been written to the tree's next slot.

    A finished game is backed up at once, and any other joins the `leaves`.
    """
    index = trees.sizes[tree]
    trees.sizes[tree] += 1
    node, state = trees.nodes[tree, index], trees.states[tree, index]
    node["value_sum"], node["visits"], node["parent"] = 0.0, 0, parent
    node["outcome"] = kernels.outcome(game, state)
    node["sign"] = kernels.sign(game, state)
    node["first_edge"] = 0 if index == ROOT else trees.nodes[tree, index - 1]["end_edge"]
    node["end_edge"] = node["first_edge"]
    if not np.isnan(node["outcome"]):
        _back_up(trees.nodes[tree], index, node["outcome"])
        if trees.solves:
            _prove(trees.nodes[tree], trees.edges[tree], parent)
        return
    (states, moves, offsets), count = leaves.positions, leaves.size[0]
    move_count = kernels.legal_moves(game, state, moves[offsets[count] :])
    node["end_edge"] += move_count
    offsets[count + 1] = offsets[count] + move_count
    kernels.copy_state(state, states[count])
    leaves.trees[count] = tree
    leaves.size[0] += 1


@helper
def _prove(nodes: Records, edges: Records, index: int) -> None:
    """Gives an outcome to node `index` and its ancestors, for as long as their children prove one.

    That takes a winning move, or an outcome for every move (Winands, Björnsson and Saito, 2008).
    The root gets none, since its search goes on.
    """
    while index > ROOT:
        node, best, is_open = nodes[index], -1.0, False
        for edge in edges[node["first_edge"] : node["end_edge"]]:
            if edge["child"] == NO_NODE or np.isnan(nodes[edge["child"]]["outcome"]):
                is_open = True
            else:
                best = max(best, node["sign"] * nodes[edge["child"]]["outcome"])
        if is_open and best < DECISIVE:
            return
        node["outcome"] = node["sign"] * best * _PROOF_DISCOUNT
        node["value_sum"] = node["outcome"] * node["visits"]
        index = node["parent"]


@helper
def _back_up(nodes: Records, index: int, value: float) -> None:
    while index != NO_NODE:
        nodes[index]["visits"] += 1
        nodes[index]["value_sum"] += value
        index = nodes[index]["parent"]
