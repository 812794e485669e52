"""What steps will cost: the domain's guesses, corrected by a fit to what has been paid."""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from explore.store.schema import COMPLETE, FAILED, PAUSED, PRUNED
from explore.strategies.history import DesignCost, History, RunRecord, Step
from measure.regression import Vector
from measure.sequential import sequential_interval

_MOST_FITTED = 200  # the latest runs
_RIDGE, _LEVEL_RIDGE = 0.3, 0.01  # in runs' worth of evidence that a guess is right
_MOST_LEVELS = 24


class Prices:
    def __init__(self, history: History) -> None:
        self._history, self._marks = history, np.array([0, *history.domain.marks])
        self._guesses: dict[int, DesignCost] = {}

    def of(self, designs: Vector) -> DesignCost:
        tried = (e for e in self._history.entries[-_MOST_FITTED:] if e.stage and e.state != FAILED)
        rows = [(e.design, e.stage, e.training, e.testing, _games(e.results)) for e in tried]
        own, stages, training, testing, games = np.array(rows, float).reshape(-1, 5).T
        paid = DesignCost(training / self._marks[stages.astype(int)], testing / games)
        every = [*own.astype(int).tolist(), *designs]
        guesses, terms = np.array([self._guess(d) for d in every]).T, self._terms(every)
        return DesignCost(*(_corrected(*pair, terms) for pair in zip(paid, guesses, strict=True)))

    def to_train(self, price: DesignCost, since: Vector, stage: Vector) -> Vector:
        """With the first looks on the way. A run that is new has one untrained, too."""
        tests = np.where(price.training > 0, stage - since + (since == 0), 1)
        is_kept = self._history.domain.can_resume | (since == stage)
        training = price.training * (self._marks[stage] - self._marks[since] * is_kept)
        return training + tests * self._history.domain.looks[0] * price.game

    def to_finish(self, price: DesignCost, since: Vector) -> Vector:
        """With all its games at the end."""
        looks, last = self._history.domain.looks, self._history.last_stage
        return self.to_train(price, since, last) + (looks[-1] - looks[0]) * price.game

    def _guess(self, design: int) -> DesignCost:
        if design not in self._guesses:
            self._guesses[design] = self._history.domain.guess(self._history.designs[design])
        return self._guesses[design]

    def _terms(self, designs: list[int]) -> Vector:
        """A level, a slope along each ordered axis, and a term for each value of the others."""
        columns = [np.ones((len(designs), 1))]
        points = self._history.points(designs)
        for axis, places in zip(self._history.domain.axes.values(), points.T, strict=True):
            if axis.is_ordered:
                columns.append(np.nan_to_num(2 * places - 1)[:, None])
            elif len(axis.values) <= _MOST_LEVELS:
                columns.append(places[:, None] == [*map(axis.position_of, axis.values)])
        return np.hstack(columns)


def _games(results: Vector) -> int:
    return sum(result.games for result in results.values())


def _corrected(paid: Vector, guesses: Vector, terms: Vector) -> Vector:
    """The guesses and terms have a row for each payment, and then those that are wanted."""
    (rows,) = np.nonzero((paid > 0) & (guesses[: len(paid)] > 0))
    known, ridge = terms[rows], np.diag([_LEVEL_RIDGE] + [_RIDGE] * (terms.shape[1] - 1))
    errors = np.log(paid[rows] / guesses[rows])
    effects = np.linalg.solve(known.T @ known + ridge, known.T @ errors)
    return (guesses * np.exp(terms @ effects))[len(paid) :]


# What all strategies have in common.

_TRIES = 32


def max_paused(workers: int) -> int:
    """The bound on the snapshots that wait for a promotion, and so on their disk."""
    return max(32, 4 * workers)


class Pick(NamedTuple):
    design: int
    strength: float  # as the strategy sees it
    interval: tuple[float, float] | None = None  # if it has a model


class Strategy(ABC):
    """It keeps nothing that the history does not give, so it can go on from any point."""

    def __init__(self, history: History, seed: int) -> None:
        self.history, self.prices = history, Prices(history)
        self.rng = np.random.default_rng([seed, len(history.entries)])

    @abstractmethod
    def choose(self, allowance: float) -> Step | None:
        """A step that should cost no more than that, if any is worth taking now."""

    def shortlist(self) -> list[RunRecord]:
        """The paused runs that it may yet train further, the likeliest first."""
        return [entry for entry in self.history.entries if entry.can_train]

    def prune(self, workers: int) -> list[RunRecord]:
        """Gives up the paused runs that are not on its shortlist, or too far down it."""
        kept = set(self.shortlist()[: max_paused(workers)])
        dropped = [entry for entry in self.history.entries if entry.can_train and entry not in kept]
        for entry in dropped:
            entry.state = PRUNED
        return dropped

    def pick(self) -> Pick | None:
        """Of the designs with a complete run, the one whose games went best."""
        sums: dict[int, list[float]] = defaultdict(lambda: [0, 0])
        for entry in self.history.entries:
            if entry.state == COMPLETE:
                own, result = sums[entry.design], entry.results[entry.stage]
                own[:] = own[0] + result.points, own[1] + result.games
        picks = (Pick(design, points / games) for design, (points, games) in sums.items())
        return max(picks, key=lambda pick: pick.strength, default=None)

    def is_open(self, entry: RunRecord, bar: float) -> bool:
        """Whether its latest games leave a comparison with that rate open, and it can play more.

        A run that is complete and may be the best plays them all, since its rate will be quoted.
        """
        if entry.step or not entry.stage or entry.state not in (PAUSED, COMPLETE):
            return False
        if (result := entry.results[entry.stage]).looks >= len(self.history.domain.looks):
            return False
        low, high = sequential_interval(result.points, result.games)
        return bar <= high and (low <= bar or entry.state == COMPLETE)

    def look(self, entries: Iterable[RunRecord], bar: float, allowance: float) -> Step | None:
        """The next look at the first of these that is open."""
        looks = self.history.domain.looks
        for entry in (entry for entry in entries if self.is_open(entry, bar)):
            look = entry.results[entry.stage].looks
            if (looks[look] - looks[look - 1]) * self.prices.of([entry.design]).game < allowance:
                return Step(entry.run, entry.stage, look)
        return None

    def can_finish(self, design: int, stage: int, allowance: float) -> bool:
        return bool(self.prices.to_finish(self.prices.of([design]), stage) < allowance)

    def untried(self, allowance: float) -> int | None:
        """A random design that can be finished, of those that have had the fewest seeds."""
        for designs in filter(None, self._pools() if self.history.room > 0 else ()):
            costs = self.prices.to_finish(self.prices.of(designs), 0)
            if (costs < allowance).any():
                return designs[int((costs < allowance).argmax())]
        return None

    def _pools(self) -> Iterator[list[int]]:
        """Chance nearly always finds a new design. The last few have to be looked for."""
        history, started = self.history, self.history.started
        for count, source in (
            (1, history.domain.draws(self.rng, _TRIES)),
            (_TRIES, history.domain.draws(self.rng, _TRIES)),
            (_TRIES, iter(history.domain)),
        ):
            new = (design for design in map(history.number, source) if not started[design])
            yield list(itertools.islice(new, count))
        again = filter(history.can_start, started)
        yield sorted(again, key=lambda design: (started[design], self.rng.random()))
