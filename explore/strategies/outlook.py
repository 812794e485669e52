"""What the model of strength makes of a history."""

from collections.abc import Sequence

import numpy as np

from explore.store.schema import FAILED
from explore.strategies.history import Entry, History
from measure.regression import Vector
from measure.strength import angle, game_variances
from measure.surrogate import Observed, Points, Prior, Surrogate, fit, likenesses, usual_scales

_MOST_RUNS = 200  # in the model, whose time grows with the cube of their results
_REFIT_AT = 1.3  # times the games behind the last fit


class Modeller:
    """Keeps the model's scales between choices, since they are slow to fit and slow to change."""

    def __init__(self, history: History) -> None:
        self._history, self._shares = history, np.array(history.domain.marks)
        self._scales, self._fitted_games = usual_scales(len(history.domain.axes)), 0
        self._is_ordered = np.array([a.is_ordered for a in history.domain.axes.values()], bool)
        self._designs: list[int] = []

    def outlook(self, candidates: Sequence[int] = ()) -> "Outlook":
        """On those designs, and on the ones that it learns from. Some run must have a result."""
        history, entries = self._history, _telling(self._history.entries)
        designs = sorted({*candidates, *(entry.design for entry in entries)})
        observed = _observed(history, entries, designs)
        games = sum(result.games for entry in history.entries for result in entry.results.values())
        is_due = games > _REFIT_AT * self._fitted_games
        if is_due or designs != self._designs:
            alike = likenesses(history.points(designs), self._is_ordered)
            if is_due:
                self._scales = fit(alike, self._shares, observed, self._scales)
                self._fitted_games = games
            self._designs, self._prior = designs, Prior(alike, self._shares, self._scales)
        return Outlook(Surrogate(self._prior, observed), designs, entries, history.last_stage)


class Outlook:
    """Here a design goes by its row, and stages count from 0 at the first that is trained."""

    def __init__(
        self, model: Surrogate, designs: list[int], entries: list[Entry], stages: int
    ) -> None:
        self.model, self.designs, self.entries = model, np.array(designs), entries
        self.row_of = {design: row for row, design in enumerate(designs)}
        self.places = np.arange(len(designs) * stages).reshape(-1, stages)  # in `typical`
        rows, columns = np.divmod(self.places.ravel(), stages)
        self.typical = model.belief(Points(rows, columns, np.full(len(rows), -1)))
        self.ends = self.typical.at(self.places[:, -1])


def _telling(entries: list[Entry]) -> list[Entry]:
    """Of very many: those that are under way, those that did best, and a spread of the rest."""
    if len(entries) <= _MOST_RUNS:
        return entries
    tested = [entry for entry in entries if entry.stage]
    tested.sort(key=lambda entry: (-entry.stage, -entry.results[entry.stage].rate))
    third = _MOST_RUNS // 3
    open_ones = [entry for entry in entries if entry.step or entry.can_train][-third:]
    spread = entries[:: len(entries) // third + 1]
    return list(dict.fromkeys([*open_ones, *tested[:third], *spread]))


def _observed(history: History, entries: list[Entry], designs: list[int]) -> Observed:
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
    points = Points(np.searchsorted(designs, numbers), stages.astype(int) - 1, seeds)
    variances = game_variances(np.nan_to_num(rates, nan=0.5), games, halves)
    return Observed(points, _eased_angle(rates, games), variances)


def _eased_angle(rates: Vector, games: Vector) -> Vector:
    """Anscombe's, so that a clean sweep of a few games does not count as perfection."""
    return angle((rates * games + 3 / 8) / (games + 3 / 4))
