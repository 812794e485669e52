"""What the model of strength makes of a history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from explore.store.schema import COMPLETE, FAILED
from explore.strategies.base import Pick, Strategy
from explore.strategies.history import DesignCost, History, RunRecord, Step
from measure.gp import (
    GaussianProcess,
    GpInputs,
    GpKernel,
    GpObservations,
    GpPrediction,
    axis_kernels,
    expected_improvement,
    fit_log_parameters,
    knowledge_gradient,
    prior_log_parameters,
)
from measure.intervals import Z, arcsine, arcsine_variances
from measure.regression import Vector

_MOST_RUNS = 200  # in the model, whose time grows with the cube of their results
_REFIT_AT = 1.3  # times the games behind the last fit


class SurrogateFitter:
    """Keeps the model's scales between choices, since they are slow to fit and slow to change."""

    def __init__(self, history: History) -> None:
        self._history, self._shares = history, np.array(history.domain.marks)
        self._scales, self._fitted_games = prior_log_parameters(len(history.domain.axes)), 0
        self._is_ordered = np.array([a.is_ordered for a in history.domain.axes.values()], bool)
        self._designs: list[int] = []

    def outlook(self, candidates: Sequence[int] = ()) -> "StrengthPosterior":
        """On those designs, and on the ones that it learns from. Some run must have a result."""
        history, entries = self._history, _telling(self._history.entries)
        designs = sorted({*candidates, *(entry.design for entry in entries)})
        observed = _observed(history, entries, designs)
        games = sum(result.games for entry in history.entries for result in entry.results.values())
        is_due = games > _REFIT_AT * self._fitted_games
        if is_due or designs != self._designs:
            alike = axis_kernels(history.points(designs), self._is_ordered)
            if is_due:
                self._scales = fit_log_parameters(alike, self._shares, observed, self._scales)
                self._fitted_games = games
            self._designs, self._prior = designs, GpKernel(alike, self._shares, self._scales)
        return StrengthPosterior(
            GaussianProcess(self._prior, observed), designs, entries, history.last_stage
        )


class StrengthPosterior:
    """Here a design goes by its row, and stages count from 0 at the first that is trained."""

    def __init__(
        self, model: GaussianProcess, designs: list[int], entries: list[RunRecord], stages: int
    ) -> None:
        self.model, self.designs, self.entries = model, np.array(designs), entries
        self.row_of = {design: row for row, design in enumerate(designs)}
        self.places = np.arange(len(designs) * stages).reshape(-1, stages)  # in `typical`
        rows, columns = np.divmod(self.places.ravel(), stages)
        self.typical = model.predict(GpInputs(rows, columns, np.full(len(rows), -1)))
        self.ends = self.typical.at(self.places[:, -1])


def _telling(entries: list[RunRecord]) -> list[RunRecord]:
    """Of very many: those that are under way, those that did best, and a spread of the rest."""
    if len(entries) <= _MOST_RUNS:
        return entries
    tested = [entry for entry in entries if entry.stage]
    tested.sort(key=lambda entry: (-entry.stage, -entry.results[entry.stage].rate))
    third = _MOST_RUNS // 3
    open_ones = [entry for entry in entries if entry.step or entry.can_train][-third:]
    spread = entries[:: len(entries) // third + 1]
    return list(dict.fromkeys([*open_ones, *tested[:third], *spread]))


def _observed(history: History, entries: list[RunRecord], designs: list[int]) -> GpObservations:
    """A failure counts as the worst result so far, so that its like is avoided."""
    looks, last = history.domain.looks, history.last_stage
    rows = [
        (entry.design, stage, run, result.rate, result.games, result.halves)
        for run, entry in enumerate(entries)
        for stage, result in entry.results.items()
        if stage
    ]
    worst, runs = min(row[3] for row in rows), list(enumerate(entries))
    rows += [(e.design, last, run, worst, looks[0], 0) for run, e in runs if e.state == FAILED]
    rows += [(e.design, e.step.stage, run, np.nan, looks[0], 0) for run, e in runs if e.step]
    numbers, stages, seeds, rates, games, halves = np.array(rows).T
    points = GpInputs(np.searchsorted(designs, numbers), stages.astype(int) - 1, seeds)
    variances = arcsine_variances(np.nan_to_num(rates, nan=0.5), games, halves)
    return GpObservations(points, _eased_angle(rates, games), variances)


def _eased_angle(rates: Vector, games: Vector) -> Vector:
    """Anscombe's, so that a clean sweep of a few games does not count as perfection."""
    return arcsine((rates * games + 3 / 8) / (games + 3 / 4))


# The designs that a model weighs: all of a small domain, or a changing few of a large one.

_MOST = 96
_NEWCOMERS = 8  # at each choice: so many from anywhere, and so many from near the leaders
_LEADERS, _NUDGE = 4, 0.15


class Candidates:
    def __init__(self, history: History, rng: np.random.Generator) -> None:
        self._history, self._rng, domain = history, rng, history.domain
        self._is_whole = domain.size <= _MOST
        self.designs = [
            *map(history.number, domain if self._is_whole else domain.draws(rng, _MOST))
        ]

    def renew(self, outlook: StrengthPosterior) -> None:
        """Newcomers replace those with least hope."""
        if self._is_whole:
            return
        history, rng, ends = self._history, self._rng, outlook.ends
        hopes = ends.means + 1.5 * np.sqrt(ends.variances)
        ranked = outlook.designs[np.argsort(-hopes)].tolist()
        kept = [design for design in ranked if history.can_start(design)][: _MOST - 2 * _NEWCOMERS]
        leaders = outlook.designs[np.argsort(-ends.means)[:_LEADERS]]
        points = history.points(rng.choice(leaders, _NEWCOMERS))
        is_redrawn = np.isnan(points) | (rng.random(points.shape) * points.shape[1] < 1)
        nudged = (points + _NUDGE * rng.standard_normal(points.shape)).clip(0, 1)
        near = map(history.domain.design_at, np.where(is_redrawn, rng.random(points.shape), nudged))
        newcomers = [*near, *history.domain.draws(rng, _NEWCOMERS)]
        self.designs = kept + [history.number(each) for each in newcomers if each is not None]


# `thrifty`: takes the step that is expected to improve the answer most, for what it costs.
#
# The answer is the best design, and with less weight the best at each of a few lower costs. Each
# plan is weighed whole: to train a run, new or paused, to some later stage and play some games there.
# Only its first step is taken, and then all are weighed again.

_FRONT = {0.6: 0.1, 0.3: 0.1, 0.15: 0.1}  # by a share of the leader's cost: the weight of its best
_NOT_WORTH_IT = 1e-4  # in angles gained for a whole trial's cost: a hundredth of a point at most
_NO_HOPE = 1e-5  # the expected gain of knowing a design exactly, below which its runs are dropped
_MARGIN = 1.1  # on what is kept back to finish the leader


class _Plans(NamedTuple):
    """One entry for each. It is weighed with one look at its end, and with all that are left."""

    rows: Vector  # of the outlook's designs
    runs: Vector  # indices of its entries; beyond them for a new run
    since: Vector  # the stage that the run is at
    stages: Vector
    looks: Vector  # that have been played at that stage


class Thrifty(Strategy):
    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        self._modeller, self._candidates = SurrogateFitter(history), Candidates(history, self.rng)
        self._latest: StrengthPosterior | None = None

    def choose(self, allowance: float) -> Step | None:
        if not any(entry.stage for entry in self.history.entries):
            return self._first_step(allowance)
        outlook = self._latest = self._modeller.outlook(self._candidates.designs)
        self._candidates.renew(outlook)
        price = self.prices.of(outlook.designs.tolist())
        finale, kept_back = self._finale(outlook, price, allowance)
        return self._best_step(outlook, price, allowance - kept_back) or finale

    def shortlist(self) -> list[RunRecord]:
        """As of the latest choice, which spares a second look at the model."""
        paused = super().shortlist()
        if not (outlook := self._latest):
            return paused
        ends = outlook.ends
        gains = expected_improvement(ends.means.max() - ends.means, np.sqrt(ends.variances))
        hopes = dict(zip(outlook.designs.tolist(), gains, strict=True))
        hopeful = (entry for entry in paused if hopes.get(entry.design, 1) > _NO_HOPE)
        return sorted(hopeful, key=lambda entry: -hopes.get(entry.design, 1))

    def pick(self) -> Pick | None:
        """Of the designs with a complete run, the one that the model rates highest."""
        if not any(entry.state == COMPLETE for entry in self.history.entries):
            return None
        outlook = self._modeller.outlook()
        rows = [outlook.row_of[e.design] for e in outlook.entries if e.state == COMPLETE]
        row = max(rows, key=outlook.ends.means.__getitem__)
        angles = outlook.ends.means[row] + np.array([-Z, 0, Z]) * outlook.ends.variances[row] ** 0.5
        low, strength, high = (np.sin(angles.clip(0, np.pi / 2)) ** 2).tolist()
        return Pick(int(outlook.designs[row]), strength, (low, high))

    def _first_step(self, allowance: float) -> Step | None:
        for entry in self.shortlist():
            if self.can_finish(entry.design, 0, allowance):
                return Step(entry.run, 1)
        design = self.untried(allowance)
        return None if design is None else Step(self.history.next_run(design), 1)

    def _finale(
        self, outlook: StrengthPosterior, price: DesignCost, allowance: float
    ) -> tuple[Step | None, float]:
        """The next step to a complete run of the best design that can have one, and their cost."""
        history, last = self.history, self.history.last_stage
        for row in np.argsort(-outlook.ends.means).tolist():
            design, own_price = (
                int(outlook.designs[row]),
                DesignCost(*(each[row] for each in price)),
            )
            own = [entry for entry in outlook.entries if entry.design == design]
            if complete := [entry for entry in own if entry.state == COMPLETE]:
                return self._last_looks(complete, own_price, allowance)
            if busy := [entry.step.stage for entry in own if entry.step]:
                return None, _MARGIN * self.prices.to_finish(own_price, max(busy))
            paused = max((e for e in own if e.can_train), key=lambda e: e.stage, default=None)
            cost = self.prices.to_finish(own_price, paused.stage if paused else 0)
            if (paused or history.can_start(design)) and cost < allowance:
                return Step(
                    paused.run if paused else history.next_run(design), last
                ), _MARGIN * cost
        return None, 0

    def _last_looks(
        self, complete: list[RunRecord], price: DesignCost, allowance: float
    ) -> tuple[Step | None, float]:
        looks, last = self.history.domain.looks, self.history.last_stage
        entry = max(complete, key=lambda each: each.results[last].looks)
        played = entry.results[last].looks
        cost = (looks[-1] - looks[played - 1]) * price.game
        if entry.step or not 0 < cost < allowance:
            return None, 0
        return Step(entry.run, last, played), _MARGIN * cost

    def _best_step(
        self, outlook: StrengthPosterior, price: DesignCost, allowance: float
    ) -> Step | None:
        if not (listed := list(self._plans(outlook))):
            return None
        plans, looks = _Plans(*np.array(listed).T), np.array([0, *self.history.domain.looks])
        own = DesignCost(*(each[plans.rows] for each in price))
        games = np.stack([looks[plans.looks + 1], looks[np.full(len(listed), -1)]])
        games -= looks[plans.looks]
        to_train = self.prices.to_train(own, plans.since, plans.stages) - looks[1] * own.game
        costs = np.where(plans.looks, 0, to_train) + games * own.game
        probes = outlook.model.predict(GpInputs(plans.rows, plans.stages - 1, plans.runs))
        gains = sum(
            weight * knowledge_gradient(outlook.model, choices, probes, 1 / (4 * games))
            for weight, choices in self._questions(outlook, price)
        )
        worths = np.where(costs < allowance, gains / costs, 0).max(0)
        best = (worths * (1 + 1e-6 * self.rng.random(len(worths)))).argmax()
        if worths[best] * self.prices.to_finish(price, 0).mean() < _NOT_WORTH_IT:
            return None
        row, run, since, stage, look = listed[best]
        is_new = run == len(outlook.entries)
        taken = self.history.next_run(outlook.designs[row]) if is_new else outlook.entries[run].run
        return Step(taken, stage if look else since + 1, look)

    def _plans(self, outlook: StrengthPosterior) -> Iterator[tuple[int, int, int, int, int]]:
        history, last = self.history, self.history.last_stage
        leading = np.sin(outlook.typical.means[outlook.places].max(0).clip(0, np.pi / 2)) ** 2
        for run, entry in enumerate(outlook.entries):
            row, since = outlook.row_of[entry.design], entry.stage
            if entry.can_train:
                yield from ((row, run, since, stage, 0) for stage in range(since + 1, last + 1))
            if self.is_open(entry, leading[since - 1]):
                yield row, run, since, since, entry.results[since].looks
        failed = {entry.design for entry in outlook.entries if entry.state == FAILED}
        for row, design in enumerate(outlook.designs.tolist()):
            if history.can_start(design) and design not in failed:
                yield from ((row, len(outlook.entries), 0, k, 0) for k in range(1, last + 1))

    def _questions(
        self, outlook: StrengthPosterior, price: DesignCost
    ) -> Iterator[tuple[float, GpPrediction]]:
        """Each has a weight, and designs to choose among, trained as far as its cost allows."""
        yield 1, outlook.ends
        marks, games = np.array(self.history.domain.marks), self.history.domain.looks[-1]
        # Training is a learner's cost, and thinking a search player's.
        costs = np.where(price.training > 0, marks[:, None] * price.training, games * price.game).T
        for share, weight in _FRONT.items():
            reached = (costs <= share * costs[outlook.ends.means.argmax(), -1]).sum(1)
            if len(rows := np.flatnonzero(reached)) > 1:
                yield weight, outlook.typical.at(outlook.places[rows, reached[rows] - 1])
