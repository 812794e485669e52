"""`thrifty`: cost-aware, multi-fidelity Bayesian optimisation with the knowledge gradient.

A Gaussian process (`measure.gp`) models strength over designs and stages, as the arcsine of the
rate. A plan is to train a run, new or paused, to some later stage and to play some games there.
Each plan is scored by its knowledge gradient for its cost: how much better the final choice is
expected to be. That choice is the best design, and with less weight the best at each of a few
lower costs, which keeps the Pareto front covered. Only the best plan's first step is taken, and
then all are scored again. Enough of the allowance is reserved to complete the leader.

The ideas come from BOHB (a model over budgets), CARBS (noisy results, a model of cost, and the
whole front) and FLAML (gain for cost).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from explore.store.schema import COMPLETE, FAILED
from explore.strategies.base import Pick, Strategy
from explore.strategies.history import DesignCost, History, RunRecord, Step
from measure import gp
from measure.intervals import FloatArray, IntArray, Z, arcsine, arcsine_variances

_FRONT_WEIGHTS = {0.6: 0.1, 0.3: 0.1, 0.15: 0.1}  # by fraction of the leader's cost
_MIN_GAIN = 1e-4  # in arcsine, for a whole trial's cost: a hundredth of a point at most
_MIN_IMPROVEMENT = 1e-5  # a design's expected improvement, below which its runs are pruned
_RESERVE_MARGIN = 1.1  # on the cost of completing the leader

_MAX_MODELLED_RUNS = 200  # the model's time grows with the cube of their results
_REFIT_GROWTH = 1.3  # hyperparameters are fitted again when the games have grown by this factor

_MAX_CANDIDATES = 96
_NEW_CANDIDATES = 8  # at each choice: so many from anywhere, and so many near the leaders
_MUTATED_LEADERS, _MUTATION_STD = 4, 0.15


class StrengthPosterior:
    """The predictions of a `model` of the runs in `records`, with a row for each of `designs`."""

    def __init__(
        self, model: gp.GaussianProcess, designs: list[int], records: list[RunRecord], stages: int
    ) -> None:
        self.model, self.records = model, records  # in the model, stage 1 has the index 0
        self.designs = np.array(designs)  # [rows] their indices in the history
        self.row_of = {design: row for row, design in enumerate(designs)}
        # `curves` has each row's mean over seeds at each stage, at `curve_indices` [rows, stages].
        self.curve_indices = np.arange(len(designs) * stages).reshape(-1, stages)
        rows, columns = np.divmod(self.curve_indices.ravel(), stages)
        self.curves = model.predict(gp.GpInputs(rows, columns, np.full(len(rows), -1)))
        self.finals = self.curves.at(self.curve_indices[:, -1])  # [rows] at the last stage


class _Plans(NamedTuple):
    """The plans to score, as integer arrays [plans]."""

    rows: IntArray  # of the posterior
    runs: IntArray  # indices of the posterior's records, or their number for a new run
    from_stages: IntArray
    to_stages: IntArray
    rounds: IntArray  # that have been played at the stage to be reached


class Thrifty(Strategy):
    """Takes the step that is expected to improve the final choice most for its cost."""

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        self._fitter = SurrogateFitter(history)
        self._posterior: StrengthPosterior | None = None  # as of the latest choice
        domain = self.domain
        is_small = domain.size <= _MAX_CANDIDATES
        candidates = domain if is_small else domain.sample(self.rng, _MAX_CANDIDATES)
        self._candidates = [history.index_of(design) for design in candidates]

    def choose(self, allowance: float) -> Step | None:
        if not any(record.stage for record in self.history.records):
            return self._first_step(allowance)
        posterior = self._posterior = self._fitter.posterior(self._candidates)
        if self.domain.size > _MAX_CANDIDATES:
            self._renew_candidates(posterior)
        costs = self.predict_costs(posterior.designs.tolist())
        closing_step, reserve = self._complete_leader(posterior, costs, allowance)
        return self._best_step(posterior, costs, allowance - reserve) or closing_step

    def promising(self) -> list[RunRecord]:
        paused = super().promising()
        if not self._posterior:
            return paused
        finals = self._posterior.finals
        gaps = finals.means.max() - finals.means
        gains = gp.expected_improvement(gaps, np.sqrt(finals.variances))
        by_design = dict(zip(self._posterior.designs.tolist(), gains, strict=True))
        kept = (record for record in paused if by_design.get(record.design, 1) > _MIN_IMPROVEMENT)
        return sorted(kept, key=lambda record: -by_design.get(record.design, 1))

    def pick(self) -> Pick | None:
        """Returns the design with a complete run that the model rates highest.

        Its interval assumes that the fitted hyperparameters are right.
        """
        if not any(record.state == COMPLETE for record in self.history.records):
            return None
        posterior = self._fitter.posterior()
        finals = posterior.finals
        rows = [posterior.row_of[r.design] for r in posterior.records if r.state == COMPLETE]
        row = max(rows, key=finals.means.__getitem__)
        arcsines = finals.means[row] + np.array([-Z, 0, Z]) * finals.variances[row] ** 0.5
        low, strength, high = _to_rates(arcsines).tolist()
        return Pick(int(posterior.designs[row]), strength, (low, high))

    def _first_step(self, allowance: float) -> Step | None:
        """Returns a step to stage 1, for when the model has no result to learn from."""
        for record in self.promising():
            if self.can_finish(record.design, 0, allowance):
                return Step(record.run, 1)
        run = self.random_run(allowance)
        return Step(run, 1) if run else None

    def _renew_candidates(self, posterior: StrengthPosterior) -> None:
        """Replaces the candidates with the lowest upper confidence bounds by new designs."""
        history, rng, finals = self.history, self.rng, posterior.finals
        upper_bounds = finals.means + 1.5 * np.sqrt(finals.variances)
        ranked = posterior.designs[np.argsort(-upper_bounds)].tolist()
        kept = [*filter(history.can_start, ranked)][: _MAX_CANDIDATES - 2 * _NEW_CANDIDATES]
        leaders = posterior.designs[np.argsort(-finals.means)[:_MUTATED_LEADERS]]
        points = history.points(rng.choice(leaders, _NEW_CANDIDATES))
        # A mutant moves a little along every axis, and is drawn afresh along one on average.
        is_redrawn = np.isnan(points) | (rng.random(points.shape) * points.shape[1] < 1)
        moved = (points + _MUTATION_STD * rng.standard_normal(points.shape)).clip(0, 1)
        mutants = map(self.domain.design_at, np.where(is_redrawn, rng.random(points.shape), moved))
        new = [*mutants, *self.domain.sample(rng, _NEW_CANDIDATES)]
        self._candidates = kept + [history.index_of(d) for d in new if d is not None]

    def _complete_leader(
        self, posterior: StrengthPosterior, costs: DesignCost, allowance: float
    ) -> tuple[Step | None, float]:
        """Returns the next step to a complete run of the best design that can have one.

        The second value is the cost to reserve for all such steps.
        """
        history, domain = self.history, self.domain
        for row in np.argsort(-posterior.finals.means).tolist():
            design = int(posterior.designs[row])
            cost = DesignCost(costs.training[row], costs.per_game[row])
            records = [record for record in posterior.records if record.design == design]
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

    def _best_step(
        self, posterior: StrengthPosterior, costs: DesignCost, allowance: float
    ) -> Step | None:
        """Returns the first step of the plan that gains most for its cost, if that is enough."""
        if not (listed := list(self._plans(posterior))):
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
        measured = posterior.model.predict(gp.GpInputs(plans.rows, plans.to_stages - 1, plans.runs))
        gains = sum(
            weight * gp.knowledge_gradient(posterior.model, choices, measured, 1 / (4 * games))
            for weight, choices in self._final_choices(posterior, costs)
        )
        scores = np.where(plan_costs < allowance, gains / plan_costs, 0).max(0)
        best = (scores * (1 + 1e-6 * self.rng.random(len(scores)))).argmax()  # ties fall at random
        if scores[best] * domain.cost_to_finish(costs, 0).mean() < _MIN_GAIN:
            return None
        row, index, from_stage, to_stage, rounds = listed[best]
        if index == len(posterior.records):
            return Step(self.history.next_run(posterior.designs[row]), 1)
        return Step(posterior.records[index].run, to_stage if rounds else from_stage + 1, rounds)

    def _plans(self, posterior: StrengthPosterior) -> Iterator[tuple[int, int, int, int, int]]:
        """Yields every plan, as the fields of `_Plans`."""
        records, stages = posterior.records, range(1, self.domain.last_stage + 1)
        best_rates = _to_rates(posterior.curves.means[posterior.curve_indices].max(0))
        for index, record in enumerate(records):
            row, stage = posterior.row_of[record.design], record.stage
            if record.can_train:
                yield from ((row, index, stage, later, 0) for later in stages[stage:])
            if self.needs_more_games(record, best_rates[stage - 1]):
                yield row, index, stage, stage, record.latest.rounds
        failed = {record.design for record in records if record.state == FAILED}
        for row, design in enumerate(posterior.designs.tolist()):
            if self.history.can_start(design) and design not in failed:
                yield from ((row, len(records), 0, stage, 0) for stage in stages)

    def _final_choices(
        self, posterior: StrengthPosterior, costs: DesignCost
    ) -> Iterator[tuple[float, gp.GpPrediction]]:
        """Yields each cost limit's weight, and the designs trained as far as that limit allows."""
        yield 1, posterior.finals
        # [rows, stages]. A learner's cost is its training, and a search player's its thinking.
        training = np.array(self.domain.stage_fractions)[:, None] * costs.training
        thinking = self.domain.round_games[-1] * costs.per_game
        stage_costs = np.where(costs.training > 0, training, thinking).T
        leader_cost = stage_costs[posterior.finals.means.argmax(), -1]
        for fraction, weight in _FRONT_WEIGHTS.items():
            reached = (stage_costs <= fraction * leader_cost).sum(1)
            if len(rows := np.flatnonzero(reached)) > 1:
                yield weight, posterior.curves.at(posterior.curve_indices[rows, reached[rows] - 1])


class SurrogateFitter:
    """Fits the Gaussian process to a history.

    Hyperparameters are kept between calls, since they are slow to fit and slow to change.
    """

    def __init__(self, history: History) -> None:
        self._history, axes = history, history.domain.axes
        self._fractions = np.array(history.domain.stage_fractions)
        self._is_ordered = np.array([axis.is_ordered for axis in axes.values()], bool)
        self._log_parameters = gp.prior_log_parameters(len(axes))
        self._games_at_fit = 0
        self._kernel_designs: list[int] = []

    def posterior(self, candidates: Sequence[int] = ()) -> StrengthPosterior:
        """Returns predictions for `candidates` and the modelled runs. One must have a result."""
        history, records = self._history, _runs_to_model(self._history.records)
        designs = sorted({*candidates, *(record.design for record in records)})
        observations = self._observations(records, designs)
        games = sum(record.games for record in history.records)
        needs_fit = games > _REFIT_GROWTH * self._games_at_fit
        if needs_fit or designs != self._kernel_designs:
            by_axis = gp.axis_kernels(history.points(designs), self._is_ordered)
            if needs_fit:
                self._log_parameters = gp.fit_log_parameters(
                    by_axis, self._fractions, observations, self._log_parameters
                )
                self._games_at_fit = games
            self._kernel = gp.GpKernel(by_axis, self._fractions, self._log_parameters)
            self._kernel_designs = designs
        model = gp.GaussianProcess(self._kernel, observations)
        return StrengthPosterior(model, designs, records, history.domain.last_stage)

    def _observations(self, records: list[RunRecord], designs: list[int]) -> gp.GpObservations:
        """Returns the runs' results, and then their steps under way, whose rates are NaN.

        A failure counts as the worst result so far, so that its like is avoided.
        """
        domain, runs = self._history.domain, list(enumerate(records))
        rows = [
            (record.design, stage, run, result.rate, result.games, result.draws)
            for run, record in runs
            for stage, result in record.results.items()
            if stage
        ]
        worst, last, first_round = min(r[3] for r in rows), domain.last_stage, domain.round_games[0]
        rows += [(r.design, last, n, worst, first_round, 0) for n, r in runs if r.state == FAILED]
        rows += [(r.design, r.step.stage, n, np.nan, first_round, 0) for n, r in runs if r.step]
        indices, stages, seeds, rates, games, draws = np.array(rows).T
        design_rows = np.searchsorted(designs, np.asarray(indices, int))
        inputs = gp.GpInputs(design_rows, stages.astype(int) - 1, seeds.astype(int))
        variances = arcsine_variances(np.nan_to_num(rates, nan=0.5), games, draws)
        # Anscombe's correction, so that winning all of a few games does not count as perfection.
        arcsines = arcsine((rates * games + 3 / 8) / (games + 3 / 4))
        return gp.GpObservations(inputs, arcsines, variances)


def _runs_to_model(records: list[RunRecord]) -> list[RunRecord]:
    """Returns all runs, or of too many the unfinished, the best, and a spread of the rest."""
    if len(records) <= _MAX_MODELLED_RUNS:
        return records
    third = _MAX_MODELLED_RUNS // 3
    unfinished = [record for record in records if record.step or record.can_train]
    best = sorted((r for r in records if r.stage), key=lambda r: (-r.stage, -r.latest.rate))
    spread = records[:: len(records) // third + 1]
    return list(dict.fromkeys([*unfinished[-third:], *best[:third], *spread]))


def _to_rates(arcsines: FloatArray) -> FloatArray:
    rates: FloatArray = np.sin(arcsines.clip(0, np.pi / 2)) ** 2
    return rates
