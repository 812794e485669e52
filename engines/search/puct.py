"""AlphaZero's search."""

import numpy as np

from engines import ragged
from engines.arrays import Array, Floats, Indices
from engines.games.game import Game, Positions
from engines.games.kernels import Kernels
from engines.jit import helper, kernel
from engines.search.settings import SearchSettings
from engines.search.tree import (
    Evaluator,
    Leaves,
    NetworkOutput,
    Search,
    SearchResult,
    Trees,
    child_statistics,
    descend,
    most_visited,
)


class PuctSearch(Search):
    """Explores by noise in the root's priors, and by drawing its move from the visits."""

    def __init__(self, game: Game, settings: SearchSettings, *, trees: int) -> None:
        super().__init__(game, trees=trees, simulations=settings.simulations)
        self._settings = settings

    def _search(
        self,
        roots: Positions,
        opinion: NetworkOutput,
        evaluate: Evaluator,
        rng: np.random.Generator | None,
    ) -> SearchResult:
        (priors, estimates), settings = opinion, self._settings
        if rng:
            priors = with_noise(priors, roots.offsets, settings, rng)
        c_puct = float(settings.c_puct)
        visits, values = self._grow(roots, (priors, estimates), evaluate, _descend, c_puct)
        if not rng:
            return most_visited(roots, visits, values, priors)
        policies = _tempered(visits, roots.offsets, settings.temperature)
        choices = ragged.sample(policies, roots.offsets, rng)
        return SearchResult(roots, visits, values, policies, choices)


def with_noise(
    priors: Floats, offsets: Indices, settings: SearchSettings, rng: np.random.Generator
) -> Floats:
    """Mixes in Dirichlet noise."""
    draws = rng.standard_gamma(settings.noise_alpha, len(priors)) + np.finfo(float).tiny
    noise, share = ragged.normalised(draws, offsets), settings.noise_fraction
    return ((1 - share) * priors + share * noise).astype(np.float32)


def _tempered(visits: Floats, offsets: Indices, temperature: float) -> Floats:
    """π ∝ N^(1/τ). Dividing by the largest count first keeps the power finite."""
    exponent = 1 / temperature if temperature else np.inf
    weights = (visits / ragged.row_maxima(visits, offsets)).astype(float) ** exponent
    return ragged.normalised(weights, offsets).astype(np.float32)


@kernel
def _descend(game: Kernels, forest: Trees, trees: int, leaves: Leaves, c_puct: float) -> int:
    return descend(game, forest, trees, leaves, _best_edge, c_puct)


@helper
def _best_edge(nodes: Array, edges: Array, tree: int, index: int, c_puct: float) -> int:
    """Maximises Q + c P √N / (1 + n). An untried move's Q is the mean value of its parent."""
    node = nodes[index]
    exploration = c_puct * np.sqrt(node["visits"])
    untried_value = node["sign"] * node["value_sum"] / node["visits"]
    best: int = node["first_edge"]
    best_score = -np.inf
    for candidate in range(node["first_edge"], node["end_edge"]):
        visits, value = child_statistics(nodes, node, edges[candidate], untried_value)
        score = value + exploration * edges[candidate]["prior"] / (1 + visits)
        if score > best_score:
            best, best_score = candidate, score
    return best
