"""Random playouts: games played to their end with uniformly random moves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Array, Floats, Moves, State, States
from engines.games import kernels
from engines.games.game import Game
from engines.games.kernels import Kernels
from engines.jit import helper, kernel
from engines.rng import RngState, new_rng_state, random_below
from engines.search.tree import RootStatistics
from engines.stopwatch import ProgressFn

MAX_PLAYOUT_PLIES = 1000  # then it is a draw; some rules have no limit of their own


def play_out(game: Game, states: States, rng: np.random.Generator) -> tuple[Floats, int]:
    """Each playout's outcome for its first side to move, and the number of moves made in all."""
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


# UCT (Kocsis and Szepesvári, 2006) and RAVE (Gelly and Silver, 2007), for any game.
#
# With no network to wait for, a search gains nothing from a batch. So one tree grows at a time, in
# compiled code, and stays in the cache. A position gets a node only on its second visit, and nodes
# hold no states: each simulation replays its moves from the root.
#
# A game can bring its own way to choose in the tree, or to play on beyond it: see `simulate`.

_ROOT = 0
_NO_NODE = NO_EDGE = -1
_MOST_EDGES = 2**24  # then the tree stops growing, and the simulations go on
_PLIES_AT_A_TIME = 20_000

_NODE = np.dtype([(name, np.int64) for name in ("visits", "first_edge", "end_edge", "tried")])
_EDGE = np.dtype(  # values are in [-1, 1], for the side that makes the move
    [
        ("move", np.int64),
        ("value", np.float32),  # the mean result, or RAVE's blend
        ("spread", np.float32),  # 1 / √visits
        ("visits", np.int32),
        ("total", np.float32),
        ("child", np.int32),
        ("amaf_visits", np.int32),  # "all moves as first": its side made the move, now or later
        ("amaf_total", np.float32),
        ("amaf_stamp", np.int32),  # the node's last visit that counted
    ]
)
_STEP = np.dtype([(name, np.int64) for name in ("move", "sign", "node", "edge")])


class UctTree(NamedTuple):
    nodes: Array  # _NODE
    edges: Array  # _EDGE: a node's lie side by side, in random order
    size: Array  # [1]: nodes in use
    trail: Array  # _STEP: the moves of one simulation
    state: State  # where that simulation has got to
    moves: Moves  # room for a position's
    rng_state: RngState
    exploration: float
    rave_k: float  # 0 is plain UCT


class UctSearch:
    """Tries each of a node's moves once, then follows UCB1, and plays on at random."""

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
        self.game, self._simulations, self._pulse = game, simulations, on_progress
        edges = min(simulations * game.max_moves, _MOST_EDGES)  # unused pages are never mapped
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
        return self.analyse(state).best

    def analyse(self, state: State) -> RootStatistics:
        """The best is the most visited. Among equals the value decides, and then chance."""
        left, self.tree.size[0] = self._simulations, 0
        while left:
            left -= self._simulate(state, left)
            self._pulse(0)
        edges = self.tree.edges[: self.tree.nodes["end_edge"][_ROOT]]
        moves, visits, values = edges["move"], edges["visits"], edges["value"]
        best = int(moves[np.argmax(visits + values / np.float64(4))])
        return RootStatistics(best, moves, visits, values)

    def _simulate(self, root: State, most: int) -> int:
        return _simulate_plainly(self.game.kernels, self.tree, root, most)


@kernel
def _simulate_plainly(game: Kernels, tree: UctTree, root: State, most: int) -> int:
    return simulate(game, tree, root, most, best_edge, random_move, 0)


@helper
def simulate(
    game: Kernels,
    tree: UctTree,
    root: State,
    most: int,
    choose: Callable[..., int],
    play_on: Callable[..., int],
    terms: Any,
) -> int:
    """Runs a few milliseconds' worth of simulations, and returns how many.

    The helper `choose(game, tree, node's index, terms)` picks one of a node's edges. Beyond the
    tree, `play_on(game, tree, plies since it was left, terms)` gives a move in `tree.state`.
    """
    done = plies = 0
    while done < most and plies < _PLIES_AT_A_TIME:
        kernels.copy_state(root, tree.state)
        index = _ROOT if tree.size[0] else _add_node(game, tree)
        depth, outcome = 0, np.nan
        while index != _NO_NODE:
            step = tree.trail[depth]
            step["node"], step["edge"] = index, choose(game, tree, index, terms)
            edge = tree.edges[step["edge"]]
            outcome = _play(game, tree, depth, edge["move"])
            if edge["visits"] and edge["child"] == _NO_NODE and np.isnan(outcome):
                edge["child"] = _add_node(game, tree)
            index = edge["child"]
            depth += 1
        length = depth
        while np.isnan(outcome) and length - depth < MAX_PLAYOUT_PLIES:
            outcome = _play(game, tree, length, play_on(game, tree, length - depth, terms))
            length += 1
        _back_up(tree, depth, length, 0.0 if np.isnan(outcome) else outcome)
        done += 1
        plies += length
    return done


@helper
def exploration_weight(tree: UctTree, node: Any) -> float:
    """An edge's bound is its value + this × its spread: Q + c √(ln N / n)."""
    return float(tree.exploration * np.sqrt(np.log(node["visits"])))


@helper
def best_edge(game: Kernels, tree: UctTree, index: int, terms: Any) -> int:
    """Untried moves come first: to RAVE, in the order of their values."""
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
    """Of a node that has been visited."""
    edges, reach = (
        tree.edges[node["first_edge"] : node["end_edge"]],
        np.float32(exploration_weight(tree, node)),
    )
    best, highest = 0, np.float32(-np.inf)
    for number in range(len(edges)):
        bound = edges[number]["value"] + reach * edges[number]["spread"]
        if bound > highest and edges[number]["visits"]:
            best, highest = number, bound
    return int(node["first_edge"] + best)


@helper
def find_edge(tree: UctTree, node: Any, move: int) -> int:
    edges = tree.edges[node["first_edge"] : node["end_edge"]]
    for number in range(len(edges)):
        if edges[number]["move"] == move:
            return int(node["first_edge"] + number)
    return NO_EDGE


@helper
def random_move(game: Kernels, tree: UctTree, ply: int, terms: Any) -> int:
    count = kernels.legal_moves(game, tree.state, tree.moves)
    return int(tree.moves[random_below(tree.rng_state, count)])


@helper
def _play(game: Kernels, tree: UctTree, ply: int, move: int) -> float:
    step = tree.trail[ply]
    step["move"], step["sign"] = move, kernels.sign(game, tree.state)
    kernels.play(game, tree.state, move)
    return kernels.outcome(game, tree.state)


@helper
def _add_node(game: Kernels, tree: UctTree) -> int:
    """For `tree.state`. Returns its index, or _NO_NODE if there is no room."""
    index: int = tree.size[0]
    first = tree.nodes[index - 1]["end_edge"] if index else 0
    if first + len(tree.moves) > len(tree.edges):
        return _NO_NODE
    count = kernels.legal_moves(game, tree.state, tree.moves)
    for number in range(count):
        edge, drawn = (
            tree.edges[first + number],
            number + random_below(tree.rng_state, count - number),
        )
        edge["move"], edge["child"] = tree.moves[drawn], _NO_NODE
        tree.moves[drawn] = tree.moves[number]
        edge["value"] = edge["spread"] = edge["total"] = edge["amaf_total"] = 0
        edge["visits"] = edge["amaf_visits"] = edge["amaf_stamp"] = 0
    node = tree.nodes[index]
    node["first_edge"], node["end_edge"], node["visits"], node["tried"] = first, first + count, 0, 0
    tree.size[0] += 1
    return index


@helper
def _back_up(tree: UctTree, depth: int, length: int, outcome: float) -> None:
    """The first `depth` of the trail's `length` steps were in the tree."""
    for level in range(depth):
        step = tree.trail[level]
        node, edge = tree.nodes[step["node"]], tree.edges[step["edge"]]
        node["visits"] += 1
        node["tried"] += edge["visits"] == 0
        edge["visits"] += 1
        edge["total"] += step["sign"] * outcome
        edge["value"], edge["spread"] = edge["total"] / edge["visits"], 1 / np.sqrt(edge["visits"])
        if tree.rave_k:
            for later in range(level, length):
                if tree.trail[later]["sign"] == step["sign"]:
                    _credit(tree, node, tree.trail[later]["move"], step["sign"] * outcome)


@helper
def _credit(tree: UctTree, node: Any, move: int, result: float) -> None:
    """Counts a move as if it had been made first, once a visit. β weights its own mean."""
    index = find_edge(tree, node, move)
    if index == NO_EDGE or tree.edges[index]["amaf_stamp"] == node["visits"]:
        return
    edge = tree.edges[index]
    edge["amaf_stamp"] = node["visits"]
    edge["amaf_visits"] += 1
    edge["amaf_total"] += result
    beta = np.sqrt(edge["visits"] / (tree.rave_k + edge["visits"]))
    own = edge["total"] / max(1, edge["visits"])
    edge["value"] = beta * own + (1 - beta) * edge["amaf_total"] / edge["amaf_visits"]
