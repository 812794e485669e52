"""UCT (Kocsis and Szepesvári, 2006), RAVE (Gelly and Silver, 2007) and random playouts.

With no network to wait for, a search gains nothing from a batch. So one tree grows at a time, in
compiled code, and stays in the processor's cache. A position gets a node only on its second visit,
and nodes hold no states: each simulation replays its moves from the root.

A game can bring its own tree policy or playout policy: see `simulate`.
"""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Floats, Indices, Moves, Records, State, States
from engines.games import kernels
from engines.games.game import Game
from engines.games.kernels import Kernels
from engines.jit import helper, kernel
from engines.rng import RngState, new_rng_state, random_below
from engines.search.tree import NO_NODE, ROOT, RootStatistics
from engines.stopwatch import ProgressFn

NO_EDGE = -1
MAX_PLAYOUT_PLIES = 1000  # a longer playout is a draw; some rules have no limit of their own
_MAX_EDGES = 2**24  # then the tree stops growing, and the simulations go on
_PLIES_PER_CALL = 20_000  # of compiled code, which is a few milliseconds

# `tried` counts the node's edges that have been visited.
_NODE = np.dtype([(name, np.int64) for name in ("visits", "first_edge", "end_edge", "tried")])
_EDGE = np.dtype(  # values are in [-1, 1], for the side that makes the move
    [
        ("move", np.int64),
        ("value", np.float32),  # the mean result, or RAVE's blend
        ("inverse_sqrt_visits", np.float32),
        ("visits", np.int32),
        ("total", np.float32),  # the sum of its results
        ("child", np.int32),
        ("amaf_visits", np.int32),  # "all moves as first": its side made the move, now or later
        ("amaf_total", np.float32),
        ("amaf_stamp", np.int32),  # the node's last visit that counted toward those two
    ]
)
_STEP = np.dtype([(name, np.int64) for name in ("move", "sign", "node", "edge")])


class UctTree(NamedTuple):
    """The tree of one search, with its settings and working memory."""

    nodes: Records  # _NODE [simulations]
    edges: Records  # _EDGE; a node's edges lie side by side, in random order
    size: Indices  # [1]: the number of nodes in use
    path: Records  # _STEP: the moves of the current simulation, in the tree and beyond it
    state: State  # the position that the current simulation has reached
    moves: Moves  # [max_moves]: working memory for one position's legal moves
    rng_state: RngState
    exploration: float  # the c of UCB1
    rave_k: float  # 0 is plain UCT


class UctSearch:
    """An AnalysingPlayer that searches by UCT, or by RAVE if `rave_k` is above 0.

    It tries each of a node's moves once, then follows Q + c √(ln N / n), and plays on at random
    beyond the tree. RAVE's Q is β × a move's own mean + (1 − β) × its mean over the simulations in
    which its side made it at any time, with β = √(n / (K + n)).
    """

    def __init__(
        self,
        game: Game,
        rng: np.random.Generator,
        on_progress: ProgressFn,
        *,
        simulations: int,
        exploration: float,
        rave_k: float = 0,
    ) -> None:
        self.game, self._simulations, self._on_progress = game, simulations, on_progress
        edges = min(simulations * game.max_moves, _MAX_EDGES)  # unused pages are never mapped
        self.tree = UctTree(
            np.empty(simulations, _NODE),
            np.empty(edges, _EDGE),
            np.zeros(1, np.int64),
            np.empty(simulations + MAX_PLAYOUT_PLIES, _STEP),
            np.empty(game.state_size, np.int32),
            np.empty(game.max_moves, np.int64),
            new_rng_state(rng),
            float(exploration),
            float(rave_k),
        )

    def __call__(self, states: States) -> Moves:
        return np.fromiter(map(self.best_move, states), np.int64, len(states))

    def best_move(self, state: State) -> int:
        """Searches `state`, and returns the move to play."""
        return self.analyse(state).best

    def analyse(self, state: State, deadline: float = math.inf) -> RootStatistics:
        """Searches `state`. The best move is the most visited; value, then chance, breaks ties."""
        remaining, self.tree.size[0] = self._simulations, 0
        while remaining:
            remaining -= self._simulate(state, remaining)
            self._on_progress(0)
            if time.monotonic() >= deadline:
                break
        edges = self.tree.edges[: self.tree.nodes["end_edge"][ROOT]]
        moves, visits, values = edges["move"], edges["visits"], edges["value"]
        best = int(moves[np.argmax(visits + values / np.float64(4))])
        return RootStatistics(best, moves, visits, values)

    def _simulate(self, root: State, limit: int) -> int:
        """Calls a kernel that wraps `simulate`. A subclass overrides this to change a policy."""
        return _simulate_uct(self.game.kernels, self.tree, root, limit)


@kernel
def _simulate_uct(game: Kernels, tree: UctTree, root: State, limit: int) -> int:
    return simulate(game, tree, root, limit, best_edge, random_move, 0)


@helper
def simulate(
    game: Kernels,
    tree: UctTree,
    root: State,
    limit: int,
    tree_policy: Callable[..., int],
    playout_policy: Callable[..., int],
    context: Any,
) -> int:
    """Runs a few milliseconds' worth of simulations, at most `limit`, and returns how many.

    `tree` is the tree of `root` so far, and may be empty. The policies are helpers:
    `tree_policy(game, tree, node_index, context)` returns the index of one of a node's edges, and
    `playout_policy(game, tree, plies_beyond_tree, context)` returns a move for `tree.state`.
    """
    done = plies = 0
    while done < limit and plies < _PLIES_PER_CALL:
        kernels.copy_state(root, tree.state)
        index = ROOT if tree.size[0] else _add_node(game, tree)
        depth, outcome = 0, np.nan
        while index != NO_NODE:
            step = tree.path[depth]
            step["node"], step["edge"] = index, tree_policy(game, tree, index, context)
            edge = tree.edges[step["edge"]]
            outcome = _play(game, tree, depth, edge["move"])
            if edge["visits"] and edge["child"] == NO_NODE and np.isnan(outcome):
                edge["child"] = _add_node(game, tree)
            index = edge["child"]
            depth += 1
        length = depth
        while np.isnan(outcome) and length - depth < MAX_PLAYOUT_PLIES:
            outcome = _play(game, tree, length, playout_policy(game, tree, length - depth, context))
            length += 1
        _back_up(tree, depth, length, 0.0 if np.isnan(outcome) else outcome)
        done += 1
        plies += length
    return done


@helper
def best_edge(game: Kernels, tree: UctTree, index: int, context: Any) -> int:
    """The usual tree policy: untried moves first, which RAVE orders by value, and then UCB1."""
    node = tree.nodes[index]
    best: int = node["first_edge"] + node["tried"]
    if best == node["end_edge"]:
        return best_tried_edge(tree, node)
    if tree.rave_k:
        edges, highest = tree.edges[node["first_edge"] : node["end_edge"]], np.float32(-np.inf)
        for number in range(len(edges)):
            if edges[number]["value"] > highest and not edges[number]["visits"]:
                best, highest = node["first_edge"] + number, edges[number]["value"]
    return best


@helper
def best_tried_edge(tree: UctTree, node: Any) -> int:
    """Returns the visited edge of `node` with the highest upper bound. There must be one."""
    edges = tree.edges[node["first_edge"] : node["end_edge"]]
    weight = np.float32(exploration_weight(tree, node))
    best, highest = 0, np.float32(-np.inf)
    for number in range(len(edges)):
        bound = edges[number]["value"] + weight * edges[number]["inverse_sqrt_visits"]
        if bound > highest and edges[number]["visits"]:
            best, highest = number, bound
    return int(node["first_edge"] + best)


@helper
def exploration_weight(tree: UctTree, node: Any) -> float:
    """Returns c √(ln N). An edge's upper bound is its value + this × `inverse_sqrt_visits`."""
    return float(tree.exploration * np.sqrt(np.log(node["visits"])))


@helper
def find_edge(tree: UctTree, node: Any, move: int) -> int:
    """Returns the index of the edge of `node` that makes `move`, or NO_EDGE."""
    edges = tree.edges[node["first_edge"] : node["end_edge"]]
    for number in range(len(edges)):
        if edges[number]["move"] == move:
            return int(node["first_edge"] + number)
    return NO_EDGE


@helper
def random_move(game: Kernels, tree: UctTree, ply: int, context: Any) -> int:
    """The usual playout policy: a uniformly random legal move."""
    count = kernels.legal_moves(game, tree.state, tree.moves)
    return int(tree.moves[random_below(tree.rng_state, count)])


@helper
def _play(game: Kernels, tree: UctTree, ply: int, move: int) -> float:
    """Makes `move` in `tree.state`, records it in the path, and returns the outcome or NaN."""
    step = tree.path[ply]
    step["move"], step["sign"] = move, kernels.sign(game, tree.state)
    kernels.play(game, tree.state, move)
    return kernels.outcome(game, tree.state)


@helper
def _add_node(game: Kernels, tree: UctTree) -> int:
    """Adds a node for `tree.state`, and returns its index, or NO_NODE if the tree is full."""
    index: int = tree.size[0]
    first = tree.nodes[index - 1]["end_edge"] if index else 0
    if first + len(tree.moves) > len(tree.edges):
        return NO_NODE
    count = kernels.legal_moves(game, tree.state, tree.moves)
    for number in range(count):  # a Fisher-Yates shuffle
        drawn = number + random_below(tree.rng_state, count - number)
        edge = tree.edges[first + number]
        edge["move"], edge["child"] = tree.moves[drawn], NO_NODE
        tree.moves[drawn] = tree.moves[number]
        edge["value"] = edge["inverse_sqrt_visits"] = edge["total"] = edge["amaf_total"] = 0
        edge["visits"] = edge["amaf_visits"] = edge["amaf_stamp"] = 0
    node = tree.nodes[index]
    node["first_edge"], node["end_edge"], node["visits"], node["tried"] = first, first + count, 0, 0
    tree.size[0] += 1
    return index


@helper
def _back_up(tree: UctTree, depth: int, length: int, outcome: float) -> None:
    """Adds side 0's `outcome` along the path, whose first `depth` of `length` steps have nodes."""
    for level in range(depth):
        step = tree.path[level]
        node, edge = tree.nodes[step["node"]], tree.edges[step["edge"]]
        node["visits"] += 1
        node["tried"] += edge["visits"] == 0
        edge["visits"] += 1
        edge["total"] += step["sign"] * outcome
        edge["value"] = edge["total"] / edge["visits"]
        edge["inverse_sqrt_visits"] = 1 / np.sqrt(edge["visits"])
        if tree.rave_k:
            for later in range(level, length):
                if tree.path[later]["sign"] == step["sign"]:
                    _update_amaf(tree, node, tree.path[later]["move"], step["sign"] * outcome)


@helper
def _update_amaf(tree: UctTree, node: Any, move: int, result: float) -> None:
    """Counts `move` as if it had been made at `node`, at most once for each visit to the node."""
    index = find_edge(tree, node, move)
    if index == NO_EDGE or tree.edges[index]["amaf_stamp"] == node["visits"]:
        return
    edge = tree.edges[index]
    edge["amaf_stamp"] = node["visits"]
    edge["amaf_visits"] += 1
    edge["amaf_total"] += result
    beta = np.sqrt(edge["visits"] / (tree.rave_k + edge["visits"]))
    own_mean = edge["total"] / max(1, edge["visits"])
    edge["value"] = beta * own_mean + (1 - beta) * edge["amaf_total"] / edge["amaf_visits"]


def play_out(game: Game, states: States, rng: np.random.Generator) -> tuple[Floats, int]:
    """Plays each of `states` to its end with uniformly random moves.

    Returns each game's outcome for the side that was first to move in it, and the total of plies.
    """
    values, moves = np.empty(len(states), np.float32), np.empty(game.max_moves, np.int64)
    return values, _play_out(game.kernels, states.copy(), moves, new_rng_state(rng), values)


@kernel
def _play_out(
    game: Kernels, states: States, moves: Moves, rng_state: RngState, values: Floats
) -> int:
    total = 0
    for row in range(len(states)):
        state = states[row]
        sign, outcome = kernels.sign(game, state), kernels.outcome(game, state)
        plies = 0
        while np.isnan(outcome) and plies < MAX_PLAYOUT_PLIES:
            count = kernels.legal_moves(game, state, moves)
            kernels.play(game, state, moves[random_below(rng_state, count)])
            outcome = kernels.outcome(game, state)
            plies += 1
        values[row] = 0.0 if np.isnan(outcome) else sign * outcome
        total += plies
    return total
