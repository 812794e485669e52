"""UCT (Kocsis and Szepesvári, 2006): the classic tree search, which needs no network."""

import numpy as np

from engines.arrays import Array
from engines.compiled import helper, kernel
from engines.games.game import Game, Positions
from engines.games.kernels import Kernels
from engines.search.forest import Forest, Leaves, child_statistics, descend
from engines.search.playouts import play_out
from engines.search.search import Evaluator, Opinion, Search, Searched, most_visited
from engines.stopwatch import Pulse


class Uct(Search):
    """Tries each of a node's moves once, in the order of their priors, and then follows UCB1."""

    def __init__(self, game: Game, *, trees: int, simulations: int, exploration: float) -> None:
        super().__init__(game, trees=trees, simulations=simulations)
        self._exploration = float(exploration)

    def _search(
        self,
        roots: Positions,
        opinion: Opinion,
        evaluate: Evaluator,
        rng: np.random.Generator | None,
    ) -> Searched:
        found = self._grow(roots, opinion, evaluate, _descend, self._exploration)
        return most_visited(roots, *found, priors=opinion[0])


def playout_evaluator(game: Game, rng: np.random.Generator, pulse: Pulse) -> Evaluator:
    """Values a position by one random playout, and puts its moves in a random order."""

    def evaluate(positions: Positions) -> Opinion:
        values, _ = play_out(game, positions.states, rng)
        pulse(0)
        return rng.random(len(positions.moves), np.float32), values

    return evaluate


@kernel
def _descend(game: Kernels, forest: Forest, trees: int, leaves: Leaves, exploration: float) -> int:
    return descend(game, forest, trees, leaves, _best_edge, exploration)


@helper
def _best_edge(nodes: Array, edges: Array, tree: int, index: int, exploration: float) -> int:
    """Maximises Q + c √(ln N / n). The priors break ties, which few playouts make common."""
    node = nodes[index]
    reach = exploration * np.sqrt(np.log(node["visits"]))
    best: int = node["first_edge"]
    best_score = (-np.inf, 0.0)
    for candidate in range(node["first_edge"], node["end_edge"]):
        visits, value = child_statistics(nodes, node, edges[candidate], 0.0)
        bound = value + reach / np.sqrt(visits) if visits else np.inf
        score = (bound, np.float64(edges[candidate]["prior"]))
        if score > best_score:
            best, best_score = candidate, score
    return best
