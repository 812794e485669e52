"""The searches that a network guides: AlphaZero's PUCT, and Gumbel search.

A search advances a whole batch of games. Each simulation takes one leaf from every tree, and one
forward pass evaluates them all. With a compiled network, no Python runs between simulations. Only
the chosen child's evaluation is kept for the next move: of the rest of Hive's self-play, 2% to 8%
repeats a position, which is too little to pay for a cache. The two searches differ in the rule that
selects an edge, and in what they make of the root.

To add a search, subclass GuidedSearch, and name it in `_SEARCHES` here and in `SEARCHES`.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from engines import ragged
from engines.arrays import Floats, Indices, Moves, Records, States
from engines.games.game import Game, Positions
from engines.games.kernels import Kernels
from engines.jit import address_for, call, helper, kernel
from engines.search import SearchSettings
from engines.search.evaluators import (
    CompiledEvaluator,
    Evaluator,
    LinkedNetwork,
    NetworkOutput,
    evaluate_linked,
)
from engines.search.tree import (
    EDGE,
    NO_NODE,
    ROOT,
    Leaves,
    Trees,
    allocate,
    child_statistics,
    expand,
    is_decided,
    read_children,
    read_roots,
    reset,
    select_leaves,
    waiting,
)

_MAX_EDGES = 2**31 // EDGE.itemsize  # of all trees; reserved for the worst case, and seldom touched
# PUCT breaks ties in visits by value, and then by prior. Neither can outweigh one visit.
_VALUE_WEIGHT, _PRIOR_WEIGHT = np.float64(0.25), np.float64(1e-9)
_DECIDED_WEIGHT = 1e6  # puts a proven win above all other moves, and a proven loss below
_TIMED_STEPS = 32  # between looks at the clock
_C_VISIT = 50  # the Gumbel paper's c_visit
_MIN_PRIOR = np.finfo(np.float32).tiny


class SearchResult(NamedTuple):
    """What a search found. The arrays of shape [moves] line up with `roots.moves`."""

    roots: Positions
    visits: Floats  # [moves]
    values: Floats  # [moves], for the side that makes the move
    policies: Floats  # [moves]: the training target, which improves on the priors
    choices: Indices  # [roots]: the flat index of the move to play

    @property
    def moves(self) -> Moves:
        """The move to play at each root."""
        return self.roots.moves[self.choices]

    @property
    def root_values(self) -> Floats:
        """The value of each root for its side to move, if that side follows `policies`."""
        return ragged.row_sums(self.policies * self.values, self.roots.offsets)


class GuidedSearch(ABC):
    """Searches up to `batch_size` unfinished games at a time, reusing its memory.

    The attribute `batch_size` is less than the one asked for if the trees would be too large. A
    search stops early if even one is.
    """

    def __init__(self, game: Game, settings: SearchSettings, *, batch_size: int) -> None:
        self._game, self._settings = game, settings
        capacity = settings.simulations + 1
        edges = min(capacity * game.max_moves, _MAX_EDGES)
        self.batch_size = min(batch_size, _MAX_EDGES // edges)
        self._trees, self._leaves = allocate(
            game, self.batch_size, capacity, edges, solves=settings.solver
        )
        self._deadline = math.inf

    def run(
        self,
        states: States,
        evaluate: Evaluator,
        rng: Generator | None = None,
        root_output: NetworkOutput | None = None,
        deadline: float = math.inf,
    ) -> SearchResult:
        """Searches each of `states` with the network `evaluate`. A simulation visits one root move.

        With an `rng` the search explores, as self-play must, and without one it plays its best.
        `root_output` is the network's output for `states`, if that is known already. The search
        ends at the `time.monotonic` of `deadline`, if it has simulations left by then.
        """
        if len(states) > self.batch_size:
            raise ValueError(f"{len(states)} games do not fit in {self.batch_size} trees")
        reset(self._game.kernels, self._trees, states, self._leaves)
        live, moves, offsets = waiting(self._leaves)
        roots = Positions(live.copy(), moves.copy(), offsets.copy())  # the leaves are reused
        if len(roots.states) < len(states):
            raise ValueError("a finished game cannot be searched")
        self._deadline = deadline
        priors, values = root_output or evaluate(roots)
        if rng and (temperature := self._settings.prior_temperature) != 1:
            priors = _apply_temperature(priors, offsets, temperature)
        return self._search(roots, (priors, values), evaluate, rng)

    def next_root_output(self, result: SearchResult) -> tuple[Indices, NetworkOutput]:
        """Returns the move counts and network output of the positions that `result` leads to.

        `result` must be from the latest `run`, which has always evaluated those positions. A
        finished game has no moves, and its value means nothing.
        """
        counts, values = np.empty_like(result.choices), np.empty(len(result.choices), np.float32)
        priors = np.empty(len(counts) * self._game.max_moves, np.float32)
        edges = result.choices - result.roots.offsets[:-1]
        written = read_children(self._trees, edges, counts, priors, values)
        return counts, (priors[:written], values)

    @abstractmethod
    def _search(
        self, roots: Positions, output: NetworkOutput, evaluate: Evaluator, rng: Generator | None
    ) -> SearchResult:
        """Runs `_simulate` from the roots' network `output`, and chooses policies and moves."""

    def _simulate(
        self,
        roots: Positions,
        output: NetworkOutput,
        evaluate: Evaluator,
        select: Callable[..., None],
        parameters: object,
    ) -> tuple[Floats, Floats, Floats]:
        """Runs the simulations, and returns each root move's visits, mean value and proof.

        `select` is a kernel that calls `select_leaves` with its own rule and these `parameters`.
        """
        trees, leaves, left = self._trees, self._leaves, self._settings.simulations
        arguments = self._game.kernels, trees, len(roots.states), leaves, parameters
        expand(trees, leaves, *output)
        if isinstance(evaluate, CompiledEvaluator) and (linked := evaluate.link(leaves.positions)):
            address = address_for(select, *arguments)
            at_once = max(1, evaluate.positions_per_report // len(roots.states))
            while steps := self._next_steps(left, at_once):
                evaluate.on_progress(_simulate_linked(address, arguments, linked, steps))
                left -= steps
        else:
            while self._next_steps(left, 1):
                select(*arguments)
                if leaves.size[0]:
                    expand(trees, leaves, *evaluate(waiting(leaves)))
                left -= 1
        visits, values, proofs = np.empty((3, len(roots.moves)), np.float32)
        read_roots(trees, roots.offsets, visits, values, proofs)
        return visits, values, proofs

    def _next_steps(self, left: int, at_once: int) -> int:
        """Returns how many of the simulations that are `left` to run next, or 0 to stop."""
        steps, trees = min(left, at_once), self._trees
        if self._deadline < math.inf:
            steps = min(steps, _TIMED_STEPS)
            if left < self._settings.simulations and time.monotonic() >= self._deadline:
                return 0
        if trees.edges.shape[1] == _MAX_EDGES:  # then there is only one tree, which may fill up
            free = _MAX_EDGES - int(trees.nodes["end_edge"][0, trees.sizes[0] - 1])
            steps = min(steps, free // self._game.max_moves)
        return steps

    def _with_proofs(self, result: SearchResult, proofs: Floats) -> SearchResult:
        """Makes a solver play its quickest proven win, and no proven loss that it can avoid."""
        if not (self._settings.solver and proofs.any()):
            return result
        offsets, ranks = result.roots.offsets, np.where(result.visits > 0, proofs, -np.inf)
        is_best = ranks == ragged.row_maxima(ranks, offsets)
        scores = np.where(is_best, result.visits + _VALUE_WEIGHT * result.values, -np.inf)
        choices = np.where(is_best[result.choices], result.choices, ragged.argmax(scores, offsets))
        return result._replace(choices=choices)


@kernel
def _simulate_linked(
    select: int,
    arguments: tuple[Kernels, Trees, int, Leaves, Any],
    linked: LinkedNetwork,
    steps: int,
) -> int:
    """Runs `steps` simulations in every tree, and returns the number of positions evaluated."""
    trees, leaves, evaluated = arguments[1], arguments[3], 0
    for _ in range(steps):
        call(select, arguments)
        priors, values = evaluate_linked(linked, waiting(leaves))
        expand(trees, leaves, priors, values)
        evaluated += len(values)
    return evaluated


class _PuctParameters(NamedTuple):
    c_puct: float
    fpu_reduction: float
    solver: bool


class PuctSearch(GuidedSearch):
    """AlphaZero's search.

    To explore, it mixes Dirichlet noise into the root's priors, and draws its move from
    π ∝ N^(1/temperature). Otherwise it plays the most visited move.
    """

    def _search(
        self, roots: Positions, output: NetworkOutput, evaluate: Evaluator, rng: Generator | None
    ) -> SearchResult:
        (priors, root_values), settings, offsets = output, self._settings, roots.offsets
        if rng:
            priors = with_noise(priors, offsets, settings, rng)
        parameters = _PuctParameters(
            float(settings.c_puct), float(settings.fpu_reduction), settings.solver
        )
        visits, values, proofs = self._simulate(
            roots, (priors, root_values), evaluate, _puct_select, parameters
        )
        if rng:
            policies = _apply_temperature(visits, offsets, settings.temperature)
            choices = ragged.sample(policies, offsets, rng)
        else:
            scores = visits + _VALUE_WEIGHT * values + _PRIOR_WEIGHT * priors
            policies, choices = ragged.normalised(visits, offsets), ragged.argmax(scores, offsets)
        return self._with_proofs(SearchResult(roots, visits, values, policies, choices), proofs)


def with_noise(
    priors: Floats, offsets: Indices, settings: SearchSettings, rng: Generator
) -> Floats:
    """Returns `priors` mixed with Dirichlet noise, drawn anew for each position."""
    draws = rng.standard_gamma(settings.noise_alpha, len(priors)) + np.finfo(float).tiny
    noise, share = ragged.normalised(draws, offsets), settings.noise_fraction
    return ((1 - share) * priors + share * noise).astype(np.float32)


def _apply_temperature(shares: Floats, offsets: Indices, temperature: float) -> Floats:
    """Returns π ∝ shares^(1/τ). Dividing by the largest first keeps the power finite."""
    exponent = 1 / temperature if temperature else np.inf
    weights = (shares / ragged.row_maxima(shares, offsets)).astype(float) ** exponent
    return ragged.normalised(weights, offsets).astype(np.float32)


@kernel
def _puct_select(
    game: Kernels, trees: Trees, batch_size: int, leaves: Leaves, parameters: _PuctParameters
) -> None:
    select_leaves(game, trees, batch_size, leaves, _puct_edge, parameters)


@helper
def _puct_edge(
    nodes: Records, edges: Records, tree: int, index: int, parameters: _PuctParameters
) -> int:
    """Maximises Q + c P √N / (1 + n). An untried move's Q is its parent's, less the reduction."""
    node = nodes[index]
    exploration = parameters.c_puct * np.sqrt(node["visits"])
    untried_value = node["sign"] * node["value_sum"] / node["visits"] - parameters.fpu_reduction
    best: int = node["first_edge"]
    best_score = -np.inf
    for candidate in range(node["first_edge"], node["end_edge"]):
        visits, value = child_statistics(nodes, node, edges[candidate], untried_value)
        score = value + exploration * edges[candidate]["prior"] / (1 + visits)
        if parameters.solver and is_decided(nodes, edges[candidate], value):
            score = value * _DECIDED_WEIGHT
        if score > best_score:
            best, best_score = candidate, score
    return best


class _GumbelParameters(NamedTuple):
    scores: Floats  # [moves]: each root move's logit, plus Gumbel noise if exploring
    offsets: Indices  # [roots + 1]: where each tree's scores start
    schedules: Indices  # [considered moves, simulations]: see `halving_schedule`
    value_scale: float
    min_value_range: float


class GumbelSearch(GuidedSearch):
    """Gumbel search (Danihelka, Guez, Schrittwieser and Silver, ICLR 2022).

    The root draws a few moves without replacement, and plays the one that survives sequential
    halving. When it does not explore, it starts from the moves with the highest priors.

    The policy is softmax(logits + σ(Q)), which improves on the prior however few the simulations
    are. σ(Q) is (50 + the most visits) × `value_scale` × Q rescaled to [0, 1]. Below the root,
    moves are visited in proportion to that policy. Values are completed and rescaled as in the
    authors' library, mctx.
    """

    def __init__(self, game: Game, settings: SearchSettings, *, batch_size: int) -> None:
        super().__init__(game, settings, batch_size=batch_size)
        counts = range(1, settings.considered_moves + 1)
        self._schedules = np.array([halving_schedule(n, settings.simulations) for n in counts])

    def _search(
        self, roots: Positions, output: NetworkOutput, evaluate: Evaluator, rng: Generator | None
    ) -> SearchResult:
        offsets, settings = roots.offsets, self._settings
        scores = logits = np.log(np.maximum(output[0], _MIN_PRIOR))
        if rng:  # Gumbel noise, in a third of the time that `rng.gumbel` takes
            scores = logits - np.log(rng.standard_exponential(len(logits), np.float32) + _MIN_PRIOR)
        parameters = _GumbelParameters(
            scores,
            offsets,
            self._schedules,
            float(settings.value_scale),
            float(settings.min_value_range),
        )
        visits, values, proofs = self._simulate(roots, output, evaluate, _gumbel_select, parameters)
        sigmas, choices = np.empty_like(values), np.empty(len(roots.states), np.int64)
        _complete_roots(self._trees, parameters, values, sigmas, choices)
        policies = ragged.softmax(logits + sigmas, offsets)
        return self._with_proofs(SearchResult(roots, visits, values, policies, choices), proofs)


def halving_schedule(moves: int, simulations: int) -> list[int]:
    """Returns, for each simulation, how many visits the root move that it takes must have so far.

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


class _QTransform(NamedTuple):
    """One node's σ(Q) = slope × (Q − highest), where an untried move's Q is `untried_value`."""

    untried_value: float
    highest: float
    slope: float


@helper
def _q_transform(
    nodes: Records, edges: Records, node: Any, parameters: _GumbelParameters
) -> _QTransform:
    """Returns the node's σ. An untried move's Q mixes the node's estimate and its tried moves'."""
    lowest, highest = np.inf, -np.inf
    tried = max_visits = 0
    tried_prior = weighted_value = 0.0
    for candidate in range(node["first_edge"], node["end_edge"]):
        edge = edges[candidate]
        if edge["child"] != NO_NODE:
            visits, value = child_statistics(nodes, node, edge, 0.0)
            prior = float(max(edge["prior"], _MIN_PRIOR))
            tried, max_visits = tried + 1, max(max_visits, visits)
            lowest, highest = min(lowest, value), max(highest, value)
            tried_prior += prior
            weighted_value += prior * value
    mixed = node["sign"] * node["estimate"]
    if tried:
        mixed = (mixed + (node["visits"] - 1) * weighted_value / tried_prior) / node["visits"]
    if tried < node["end_edge"] - node["first_edge"]:
        lowest, highest = min(lowest, mixed), max(highest, mixed)
    value_range = max(highest - lowest, parameters.min_value_range)
    slope = (_C_VISIT + max_visits) * parameters.value_scale / value_range
    return _QTransform(mixed, highest, slope)


@helper
def _sigma(transform: _QTransform, value: float) -> float:
    return transform.slope * (value - transform.highest)


@kernel
def _gumbel_select(
    game: Kernels, trees: Trees, batch_size: int, leaves: Leaves, parameters: _GumbelParameters
) -> None:
    select_leaves(game, trees, batch_size, leaves, _gumbel_edge, parameters)


@helper
def _gumbel_edge(
    nodes: Records, edges: Records, tree: int, index: int, parameters: _GumbelParameters
) -> int:
    transform = _q_transform(nodes, edges, nodes[index], parameters)
    if index == ROOT:
        return _root_edge(nodes, edges, tree, transform, parameters)
    return _interior_edge(nodes, edges, nodes[index], transform)


@helper
def _root_edge(
    nodes: Records, edges: Records, tree: int, transform: _QTransform, parameters: _GumbelParameters
) -> int:
    """Returns the best root move among those with the visits that the halving schedule asks for."""
    root, first_score = nodes[ROOT], parameters.offsets[tree]
    considered = min(root["end_edge"], len(parameters.schedules))
    scheduled_visits = parameters.schedules[considered - 1, root["visits"] - 1]
    best, best_score = 0, -np.inf
    for candidate in range(root["end_edge"]):
        visits, value = child_statistics(nodes, root, edges[candidate], transform.untried_value)
        score = parameters.scores[first_score + candidate] + _sigma(transform, value)
        if visits == scheduled_visits and score > best_score:
            best, best_score = candidate, score
    return best


@helper
def _interior_edge(nodes: Records, edges: Records, node: Any, transform: _QTransform) -> int:
    """Returns the move whose share of the visits lies furthest below its share of the policy."""
    untried_factor = np.exp(_sigma(transform, transform.untried_value))
    total = 0.0
    for candidate in range(node["first_edge"], node["end_edge"]):
        total += _policy_weight(nodes, node, edges[candidate], transform, untried_factor)[1]
    best: int = node["first_edge"]
    best_score = -np.inf
    for candidate in range(node["first_edge"], node["end_edge"]):
        visits, weight = _policy_weight(nodes, node, edges[candidate], transform, untried_factor)
        score = weight * node["visits"] - visits * total  # the two shares, cross-multiplied
        if score > best_score:
            best, best_score = candidate, score
    return best


@helper
def _policy_weight(
    nodes: Records, node: Any, edge: Any, transform: _QTransform, untried_factor: float
) -> tuple[int, float]:
    """Returns an edge's visits, and P exp(σ(Q)). The many untried edges share one exponential."""
    visits, value = child_statistics(nodes, node, edge, 0.0)
    factor = np.exp(_sigma(transform, value)) if visits else untried_factor
    return visits, float(max(edge["prior"], _MIN_PRIOR)) * factor


@kernel
def _complete_roots(
    trees: Trees, parameters: _GumbelParameters, values: Floats, sigmas: Floats, choices: Indices
) -> None:
    """Writes each root move's completed Q and its σ(Q), and each root's best most visited move."""
    for tree in range(len(choices)):
        nodes, edges = trees.nodes[tree], trees.edges[tree]
        transform = _q_transform(nodes, edges, nodes[ROOT], parameters)
        most_visits, best_score = -1, -np.inf
        for edge in range(nodes[ROOT]["end_edge"]):
            at, untried_value = parameters.offsets[tree] + edge, transform.untried_value
            visits, value = child_statistics(nodes, nodes[ROOT], edges[edge], untried_value)
            values[at], sigmas[at] = value, _sigma(transform, value)
            score = parameters.scores[at] + sigmas[at]
            if visits > most_visits or (visits == most_visits and score > best_score):
                choices[tree], most_visits, best_score = at, visits, score


_SEARCHES: dict[str, type[GuidedSearch]] = {"puct": PuctSearch, "gumbel": GumbelSearch}


def make_search(game: Game, settings: SearchSettings, *, batch_size: int) -> GuidedSearch:
    """Returns the search that `settings` names, for up to `batch_size` games at a time."""
    return _SEARCHES[settings.search](game, settings, batch_size=batch_size)
