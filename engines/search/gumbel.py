"""Gumbel search (Danihelka, Guez, Schrittwieser and Silver, ICLR 2022).

The root draws a few moves without replacement, and halves them until one is left. What is learned
is softmax(logits + σ(Q)), which improves on the prior however few the simulations are. Values are
completed and rescaled as in the authors' library, mctx.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from engines import ragged
from engines.arrays import Array, Floats, Indices
from engines.games.game import Game, Positions
from engines.games.kernels import Kernels
from engines.jit import helper, kernel
from engines.search.settings import SearchSettings
from engines.search.tree import (
    NO_NODE,
    ROOT,
    Evaluator,
    Leaves,
    NetworkOutput,
    Search,
    SearchResult,
    Trees,
    child_statistics,
    descend,
)

_C_VISIT = 50
_TINY_PRIOR = np.finfo(np.float32).tiny
_TINY_RANGE = 1e-8


class _Terms(NamedTuple):
    scores: Floats  # for each root move: its logit, plus Gumbel noise if exploring
    offsets: Indices  # where each tree's scores start
    schedules: Indices  # [considered moves, simulations]: see `halving_schedule`
    value_scale: float


class GumbelSearch(Search):
    def __init__(self, game: Game, settings: SearchSettings, *, trees: int) -> None:
        super().__init__(game, trees=trees, simulations=settings.simulations)
        counts = range(1, settings.considered_moves + 1)
        self._schedules = np.array([halving_schedule(n, settings.simulations) for n in counts])
        self._value_scale = float(settings.value_scale)

    def _search(
        self,
        roots: Positions,
        opinion: NetworkOutput,
        evaluate: Evaluator,
        rng: np.random.Generator | None,
    ) -> SearchResult:
        scores = logits = np.log(np.maximum(opinion[0], _TINY_PRIOR))
        if rng:
            scores = logits + rng.gumbel(size=len(logits)).astype(np.float32)
        terms = _Terms(scores, roots.offsets, self._schedules, self._value_scale)
        visits, values = self._grow(roots, opinion, evaluate, _descend, terms)
        bonuses = np.empty_like(values)
        _complete_roots(self._forest, terms, values, bonuses)
        is_finalist = visits == ragged.row_maxima(visits, roots.offsets)
        choices = ragged.argmax(np.where(is_finalist, scores + bonuses, -np.inf), roots.offsets)
        policies = ragged.softmax(logits + bonuses, roots.offsets)
        return SearchResult(roots, visits, values, policies, choices)


def halving_schedule(moves: int, simulations: int) -> list[int]:
    """For each simulation, how many visits the root move that it takes must have had so far.

    With 4 moves and 8 simulations it is 0 0 0 0 1 1 2 2: each gets a visit, and the best two go on.
    """
    if moves == 1:
        return list(range(simulations))
    phases = math.ceil(math.log2(moves))
    schedule: list[int] = []
    visits = 0
    while len(schedule) < simulations:
        for _ in range(max(1, simulations // (phases * moves))):
            schedule += [visits] * moves
            visits += 1
        moves = max(2, moves // 2)
    return schedule[:simulations]


class _Completion(NamedTuple):
    """A node's σ(Q) = slope × (Q − highest), where an untried move's Q is `untried_value`."""

    untried_value: float
    highest: float
    slope: float


@helper
def _completion(nodes: Array, edges: Array, node: Any, value_scale: float) -> _Completion:
    """An untried move is worth a mix of the node's own estimate and its tried moves' values."""
    lowest, highest = np.inf, -np.inf
    tried = most_visits = 0
    tried_prior = weighted_value = 0.0
    for candidate in range(node["first_edge"], node["end_edge"]):
        edge = edges[candidate]
        if edge["child"] != NO_NODE:
            visits, value = child_statistics(nodes, node, edge, 0.0)
            prior = float(max(edge["prior"], _TINY_PRIOR))
            tried, most_visits = tried + 1, max(most_visits, visits)
            lowest, highest = min(lowest, value), max(highest, value)
            tried_prior += prior
            weighted_value += prior * value
    mixed = node["sign"] * node["estimate"]
    if tried:
        mixed = (mixed + (node["visits"] - 1) * weighted_value / tried_prior) / node["visits"]
    if tried < node["end_edge"] - node["first_edge"]:
        lowest, highest = min(lowest, mixed), max(highest, mixed)
    slope = (_C_VISIT + most_visits) * value_scale / max(highest - lowest, _TINY_RANGE)
    return _Completion(mixed, highest, slope)


@helper
def _bonus(completion: _Completion, value: float) -> float:
    return completion.slope * (value - completion.highest)


@kernel
def _descend(game: Kernels, forest: Trees, trees: int, leaves: Leaves, terms: _Terms) -> int:
    return descend(game, forest, trees, leaves, _best_edge, terms)


@helper
def _best_edge(nodes: Array, edges: Array, tree: int, index: int, terms: _Terms) -> int:
    completion = _completion(nodes, edges, nodes[index], terms.value_scale)
    if index == ROOT:
        return _next_in_halving(nodes, edges, tree, completion, terms)
    return _most_overdue(nodes, edges, nodes[index], completion)


@helper
def _next_in_halving(
    nodes: Array, edges: Array, tree: int, completion: _Completion, terms: _Terms
) -> int:
    root = nodes[ROOT]
    considered = min(root["end_edge"], len(terms.schedules))
    wanted_visits = terms.schedules[considered - 1, root["visits"] - 1]
    best, best_score = 0, -np.inf
    for candidate in range(root["end_edge"]):
        visits, value = child_statistics(nodes, root, edges[candidate], completion.untried_value)
        score = terms.scores[terms.offsets[tree] + candidate] + _bonus(completion, value)
        if visits == wanted_visits and score > best_score:
            best, best_score = candidate, score
    return best


@helper
def _most_overdue(nodes: Array, edges: Array, node: Any, completion: _Completion) -> int:
    """The move whose share of the visits lies furthest below its share of the improved policy."""
    untried_factor = np.exp(_bonus(completion, completion.untried_value))
    total = 0.0
    for candidate in range(node["first_edge"], node["end_edge"]):
        total += _weight(nodes, node, edges[candidate], completion, untried_factor)[1]
    best: int = node["first_edge"]
    best_score = -np.inf
    for candidate in range(node["first_edge"], node["end_edge"]):
        visits, weight = _weight(nodes, node, edges[candidate], completion, untried_factor)
        score = weight * node["visits"] - visits * total  # the two shares, cross-multiplied
        if score > best_score:
            best, best_score = candidate, score
    return best


@helper
def _weight(
    nodes: Array, node: Any, edge: Any, completion: _Completion, untried_factor: float
) -> tuple[int, float]:
    """An edge's visits, and P exp(σ(Q)). Most edges are untried, and share one exponential."""
    visits, value = child_statistics(nodes, node, edge, 0.0)
    factor = np.exp(_bonus(completion, value)) if visits else untried_factor
    return visits, float(max(edge["prior"], _TINY_PRIOR)) * factor


@kernel
def _complete_roots(forest: Trees, terms: _Terms, values: Floats, bonuses: Floats) -> None:
    """Writes each root move's completed Q, and its σ(Q)."""
    for tree in range(len(terms.offsets) - 1):
        nodes, edges = forest.nodes[tree], forest.edges[tree]
        completion = _completion(nodes, edges, nodes[ROOT], terms.value_scale)
        for edge in range(nodes[ROOT]["end_edge"]):
            _, value = child_statistics(nodes, nodes[ROOT], edges[edge], completion.untried_value)
            values[terms.offsets[tree] + edge] = value
            bonuses[terms.offsets[tree] + edge] = _bonus(completion, value)
