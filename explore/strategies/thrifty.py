"""`thrifty`: takes the step that is expected to improve the answer most, for what it costs.

The answer is the best design, and with less weight the best at each of a few lower costs. Each
plan is weighed whole: to train a run, new or paused, to some later stage and play some games there.
Only its first step is taken, and then all are weighed again.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from explore.store.schema import COMPLETE, FAILED
from explore.strategies.candidates import Candidates
from explore.strategies.domain import Price
from explore.strategies.history import Entry, History, Step
from explore.strategies.outlook import Modeller, Outlook
from explore.strategies.strategy import Pick, Strategy
from measure.intervals import Z
from measure.knowledge import expected_gain, knowledge_gradient
from measure.regression import Vector
from measure.surrogate import Belief, Points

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
        self._modeller, self._candidates = Modeller(history), Candidates(history, self.rng)
        self._latest: Outlook | None = None

    def choose(self, allowance: float) -> Step | None:
        if not any(entry.stage for entry in self.history.entries):
            return self._first_step(allowance)
        outlook = self._latest = self._modeller.outlook(self._candidates.designs)
        self._candidates.renew(outlook)
        price = self.prices.of(outlook.designs.tolist())
        finale, kept_back = self._finale(outlook, price, allowance)
        return self._best_step(outlook, price, allowance - kept_back) or finale

    def shortlist(self) -> list[Entry]:
        """As of the latest choice, which spares a second look at the model."""
        paused = super().shortlist()
        if not (outlook := self._latest):
            return paused
        ends = outlook.ends
        gains = expected_gain(ends.means.max() - ends.means, np.sqrt(ends.variances))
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
        self, outlook: Outlook, price: Price, allowance: float
    ) -> tuple[Step | None, float]:
        """The next step to a complete run of the best design that can have one, and their cost."""
        history, last = self.history, self.history.last_stage
        for row in np.argsort(-outlook.ends.means).tolist():
            design, own_price = int(outlook.designs[row]), Price(*(each[row] for each in price))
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
        self, complete: list[Entry], price: Price, allowance: float
    ) -> tuple[Step | None, float]:
        looks, last = self.history.domain.looks, self.history.last_stage
        entry = max(complete, key=lambda each: each.results[last].looks)
        played = entry.results[last].looks
        cost = (looks[-1] - looks[played - 1]) * price.game
        if entry.step or not 0 < cost < allowance:
            return None, 0
        return Step(entry.run, last, played), _MARGIN * cost

    def _best_step(self, outlook: Outlook, price: Price, allowance: float) -> Step | None:
        if not (listed := list(self._plans(outlook))):
            return None
        plans, looks = _Plans(*np.array(listed).T), np.array([0, *self.history.domain.looks])
        own = Price(*(each[plans.rows] for each in price))
        games = np.stack([looks[plans.looks + 1], looks[np.full(len(listed), -1)]])
        games -= looks[plans.looks]
        to_train = self.prices.to_train(own, plans.since, plans.stages) - looks[1] * own.game
        costs = np.where(plans.looks, 0, to_train) + games * own.game
        probes = outlook.model.belief(Points(plans.rows, plans.stages - 1, plans.runs))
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

    def _plans(self, outlook: Outlook) -> Iterator[tuple[int, int, int, int, int]]:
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

    def _questions(self, outlook: Outlook, price: Price) -> Iterator[tuple[float, Belief]]:
        """Each has a weight, and designs to choose among, trained as far as its cost allows."""
        yield 1, outlook.ends
        marks, games = np.array(self.history.domain.marks), self.history.domain.looks[-1]
        # Training is a learner's cost, and thinking a search player's.
        costs = np.where(price.training > 0, marks[:, None] * price.training, games * price.game).T
        for share, weight in _FRONT.items():
            reached = (costs <= share * costs[outlook.ends.means.argmax(), -1]).sum(1)
            if len(rows := np.flatnonzero(reached)) > 1:
                yield weight, outlook.typical.at(outlook.places[rows, reached[rows] - 1])
