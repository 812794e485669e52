"""What steps will cost: the domain's guesses, corrected by a fit to what has been paid."""

import numpy as np

from explore.store.schema import FAILED
from explore.strategies.domain import Price
from explore.strategies.history import History
from measure.regression import Vector

_MOST_FITTED = 200  # the latest runs
_RIDGE, _LEVEL_RIDGE = 0.3, 0.01  # in runs' worth of evidence that a guess is right
_MOST_LEVELS = 24


class Prices:
    def __init__(self, history: History) -> None:
        self._history, self._marks = history, np.array([0, *history.domain.marks])
        self._guesses: dict[int, Price] = {}

    def of(self, designs: Vector) -> Price:
        tried = (e for e in self._history.entries[-_MOST_FITTED:] if e.stage and e.state != FAILED)
        rows = [(e.design, e.stage, e.training, e.testing, _games(e.results)) for e in tried]
        own, stages, training, testing, games = np.array(rows, float).reshape(-1, 5).T
        paid = Price(training / self._marks[stages.astype(int)], testing / games)
        every = [*own.astype(int).tolist(), *designs]
        guesses, terms = np.array([self._guess(d) for d in every]).T, self._terms(every)
        return Price(*(_corrected(*pair, terms) for pair in zip(paid, guesses, strict=True)))

    def to_train(self, price: Price, since: Vector, stage: Vector) -> Vector:
        """With the first looks on the way. A run that is new has one untrained, too."""
        tests = np.where(price.training > 0, stage - since + (since == 0), 1)
        is_kept = self._history.domain.can_resume | (since == stage)
        training = price.training * (self._marks[stage] - self._marks[since] * is_kept)
        return training + tests * self._history.domain.looks[0] * price.game

    def to_finish(self, price: Price, since: Vector) -> Vector:
        """With all its games at the end."""
        looks, last = self._history.domain.looks, self._history.last_stage
        return self.to_train(price, since, last) + (looks[-1] - looks[0]) * price.game

    def _guess(self, design: int) -> Price:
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
                columns.append(places[:, None] == [*map(axis.place_of, axis.values)])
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
