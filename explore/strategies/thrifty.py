"""`thrifty`: cost-aware, multi-fidelity Bayesian optimisation with the knowledge gradient.

The model of strength (`measure.strength`) predicts every design at every stage. A plan is to train
a run, new or paused, to some later stage and to play some games there.
Each plan is scored by its knowledge gradient for its cost: how much better the final choice is
expected to be. That choice is the best design, at the horizon if the space has one, and with less
weight the best at each of a few lower costs, which keeps the Pareto front covered. Only the best
plan's first step is taken, and then all are scored again. Enough of the allowance is reserved to
complete the leader.

The ideas come from BOHB (a model over budgets), CARBS (noisy results, a model of cost, and the
whole front) and FLAML (gain for cost).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from explore.store.schema import COMPLETE, FAILED
from explore.strategies.base import Strategy
from explore.strategies.history import DesignCost, History, RunRecord, Step
from explore.strategies.surrogate import SEARCH_PRIORS, Surrogate, SurrogateFitter
from measure.intervals import IntArray
from measure.knowledge_gradient import Choices, Measurements, expected_gains, knowledge_gradient

_FRONT_WEIGHTS = {0.6: 0.1, 0.3: 0.1, 0.15: 0.1}  # by fraction of the leader's cost
# In logits, for a whole trial's cost. It is small, as several steps gain far more than one does.
_MIN_GAIN = 4e-5
_MIN_IMPROVEMENT = 4e-5  # a design's expected improvement, below which its runs are pruned
_RESERVE_MARGIN = 1.1  # on the cost of completing the leader

_MAX_CANDIDATES = 96
_NEW_CANDIDATES = 8  # at each choice: so many from anywhere, and so many near the leaders
_MUTATED_LEADERS, _MUTATION_STD = 4, 0.15


class _Plans(NamedTuple):
    """The plans to score, as integer arrays [plans]."""

    rows: IntArray  # of the surrogate
    runs: IntArray  # indices of the surrogate's records, or -1 for a new run
    from_stages: IntArray
    to_stages: IntArray
    rounds: IntArray  # that have been played at the stage to be reached


class Thrifty(Strategy):
    """Takes the step that is expected to improve the final choice most for its cost."""

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        self._fitter = SurrogateFitter(history, SEARCH_PRIORS)
        self._surrogate: Surrogate | None = None  # as of the latest choice
        domain = self.domain
        is_small = domain.size <= _MAX_CANDIDATES
        candidates = domain if is_small else domain.sample(self.rng, _MAX_CANDIDATES)
        self._candidates = [history.index_of(design) for design in candidates]

    def choose(self, allowance: float) -> Step | None:
        if not any(record.stage for record in self.history.records):
            return self._first_step(allowance)
        surrogate = self._surrogate = self._fitter.fit(self._candidates)
        if self.domain.size > _MAX_CANDIDATES:
            self._renew_candidates(surrogate)
        costs = self.predict_costs(surrogate.designs.tolist())
        closing_step, reserve = self._complete_leader(surrogate, costs, allowance)
        return self._best_step(surrogate, costs, allowance - reserve) or closing_step

    def promising(self) -> list[RunRecord]:
        paused = super().promising()
        if not (surrogate := self._surrogate):
            return paused
        gains = expected_gains(surrogate.posterior, self._final_choice(surrogate))
        gains[surrogate.final_logits.argmax()] = np.inf
        by_design = dict(zip(surrogate.designs.tolist(), gains, strict=True))
        kept = (record for record in paused if by_design.get(record.design, 1) > _MIN_IMPROVEMENT)
        return sorted(kept, key=lambda record: -by_design.get(record.design, 1))

    def _first_step(self, allowance: float) -> Step | None:
        """Returns a step to stage 1, for when the model has no result to learn from."""
        for record in self.promising():
            if self.can_finish(record.design, 0, allowance):
                return Step(record.run, 1)
        run = self.random_run(allowance)
        return Step(run, 1) if run else None

    def _renew_candidates(self, surrogate: Surrogate) -> None:
        """Replaces the candidates with the lowest upper confidence bounds by new designs."""
        history, rng, means = self.history, self.rng, surrogate.final_logits
        weights = surrogate.final_weights
        upper_bounds = means + 1.5 * np.sqrt(surrogate.posterior.covariances @ weights @ weights)
        ranked = surrogate.designs[np.argsort(-upper_bounds)].tolist()
        kept = [*filter(history.can_start, ranked)][: _MAX_CANDIDATES - 2 * _NEW_CANDIDATES]
        leaders = surrogate.designs[np.argsort(-means)[:_MUTATED_LEADERS]]
        points = history.points(rng.choice(leaders, _NEW_CANDIDATES))
        # A mutant moves a little along every axis, and is drawn afresh along one on average.
        is_redrawn = np.isnan(points) | (rng.random(points.shape) * points.shape[1] < 1)
        moved = (points + _MUTATION_STD * rng.standard_normal(points.shape)).clip(0, 1)
        mutants = map(self.domain.design_at, np.where(is_redrawn, rng.random(points.shape), moved))
        new = [*mutants, *self.domain.sample(rng, _NEW_CANDIDATES)]
        self._candidates = kept + [history.index_of(d) for d in new if d is not None]

    def _complete_leader(
        self, surrogate: Surrogate, costs: DesignCost, allowance: float
    ) -> tuple[Step | None, float]:
        """Returns the next step to a complete run of the best design that can have one.

        The second value is the cost to reserve for all such steps.
        """
        history, domain = self.history, self.domain
        for row in np.argsort(-surrogate.final_logits).tolist():
            design = int(surrogate.designs[row])
            cost = DesignCost(costs.training[row], costs.per_game[row])
            records = [record for record in surrogate.records if record.design == design]
            if complete := [record for record in records if record.state == COMPLETE]:
                return self._complete_games(complete, cost, allowance)
            if stages_under_way := [record.step.stage for record in records if record.step]:
                needed = float(domain.cost_to_finish(cost, max(stages_under_way)))
                return None, _RESERVE_MARGIN * needed
            paused = max((r for r in records if r.can_train), key=lambda r: r.stage, default=None)
            needed = float(domain.cost_to_finish(cost, paused.stage if paused else 0))
            if (paused or history.can_start(design)) and needed < allowance:
                run = paused.run if paused else history.next_run(design)
                return Step(run, domain.last_stage), _RESERVE_MARGIN * needed
        return None, 0

    def _complete_games(
        self, complete: list[RunRecord], cost: DesignCost, allowance: float
    ) -> tuple[Step | None, float]:
        """Returns the next round of the run that has played most, and the reserve for its rest."""
        round_games = self.domain.round_games
        record = max(complete, key=lambda each: each.latest.rounds)
        played = record.latest.rounds
        needed = (round_games[-1] - round_games[played - 1]) * float(cost.per_game)
        if record.step or not 0 < needed < allowance:
            return None, 0
        return Step(record.run, self.domain.last_stage, played), _RESERVE_MARGIN * needed

    def _best_step(self, surrogate: Surrogate, costs: DesignCost, allowance: float) -> Step | None:
        """Returns the first step of the plan that gains most for its cost, if that is enough."""
        if not (listed := list(self._plans(surrogate))):
            return None
        plans, domain = _Plans(*np.array(listed).T), self.domain
        cost = DesignCost(costs.training[plans.rows], costs.per_game[plans.rows])
        # [2, plans]: each plan is scored with one more round, and with all that are left.
        played = np.array([0, *domain.round_games])
        games = np.stack([played[plans.rounds + 1], np.full(len(listed), played[-1])])
        games -= played[plans.rounds]
        to_reach = domain.cost_to_train(cost, plans.from_stages, plans.to_stages)
        to_reach -= played[1] * cost.per_game  # the first round there is part of `games`
        plan_costs = np.where(plans.rounds, 0, to_reach) + games * cost.per_game
        measured = Measurements(
            surrogate.posterior, games, plans.runs, plans.rows, plans.to_stages - 1
        )
        gains = sum(
            weight * knowledge_gradient(surrogate.posterior, choices, measured)
            for weight, choices in self._final_choices(surrogate, costs)
        )
        scores = np.where(plan_costs < allowance, gains / plan_costs, 0).max(0)
        best = (scores * (1 + 1e-6 * self.rng.random(len(scores)))).argmax()  # ties fall at random
        if scores[best] * domain.cost_to_finish(costs, 0).mean() < _MIN_GAIN:
            return None
        row, index, from_stage, to_stage, rounds = listed[best]
        if index < 0:
            return Step(self.history.next_run(surrogate.designs[row]), 1)
        return Step(surrogate.records[index].run, to_stage if rounds else from_stage + 1, rounds)

    def _plans(self, surrogate: Surrogate) -> Iterator[tuple[int, int, int, int, int]]:
        """Yields every plan, as the fields of `_Plans`."""
        records, stages = surrogate.records, range(1, self.domain.last_stage + 1)
        best_rates = expit(surrogate.posterior.means.max(0))
        for index, record in enumerate(records):
            row, stage = surrogate.row_of(record), record.stage
            if record.can_train:
                yield from ((row, index, stage, later, 0) for later in stages[stage:])
            if self.needs_more_games(record, best_rates[stage - 1]):
                yield row, index, stage, stage, record.latest.rounds
        failed = {record.design for record in records if record.state == FAILED}
        for row, design in enumerate(surrogate.designs.tolist()):
            if self.history.can_start(design) and design not in failed:
                yield from ((row, -1, 0, stage, 0) for stage in stages)

    def _final_choices(
        self, surrogate: Surrogate, costs: DesignCost
    ) -> Iterator[tuple[float, Choices]]:
        """Yields each cost limit's weight, and the designs trained as far as that limit allows."""
        yield 1, self._final_choice(surrogate)
        # [rows, stages]. A learner's cost is its training, and a search player's its thinking.
        training = np.array(self.domain.stage_fractions)[:, None] * costs.training
        thinking = self.domain.round_games[-1] * costs.per_game
        stage_costs = np.where(costs.training > 0, training, thinking).T
        leader_cost = stage_costs[surrogate.final_logits.argmax(), -1]
        for fraction, weight in _FRONT_WEIGHTS.items():
            reached = (stage_costs <= fraction * leader_cost).sum(1)
            if len(rows := np.flatnonzero(reached)) > 1:
                yield weight, Choices(rows, np.eye(self.domain.last_stage)[reached[rows] - 1])

    def _final_choice(self, surrogate: Surrogate) -> Choices:
        rows = np.arange(len(surrogate.designs))
        return Choices(rows, np.tile(surrogate.final_weights, (len(rows), 1)))
