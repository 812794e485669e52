"""`random`, `tpe` and `nsga2`: Optuna proposes designs, and each is trained to its end."""

import math
from abc import abstractmethod
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.study import StudyDirection
from optuna.trial import TrialState

from explore.space.axes import Axis
from explore.store.schema import COMPLETE, FAILED
from explore.strategies.base import Strategy
from explore.strategies.history import History, RunRecord, Step

_ASKS = 4  # for a design that can be run, before one is taken at random
_POPULATION = 12  # Optuna's 50 would leave a small cap nothing but its first, random generation


class _Sampling(Strategy):
    """Optuna's study is a view of the history. It is told of a run once its games are over.

    A design that is proposed again gets its next seed.
    """

    directions: tuple[StudyDirection, ...] = (StudyDirection.MAXIMIZE,)

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = self.sampler(int(self.rng.integers(2**32)))
        self._study = optuna.create_study(sampler=sampler, directions=self.directions)
        self._distributions = {name: _distribution(a) for name, a in history.domain.axes.items()}
        self._told: set[RunRecord] = set()

    @abstractmethod
    def sampler(self, seed: int) -> BaseSampler: ...

    def values(self, entry: RunRecord) -> list[float]:
        """A failure counts as no wins, so that its like is avoided."""
        return [entry.results[entry.stage].rate if entry.state == COMPLETE else 0]

    def notes(self, told: int) -> dict[str, Any]:
        """For the sampler, on the run that follows so many."""
        return {}

    def choose(self, allowance: float) -> Step | None:
        history, bar = self.history, best.strength if (best := self.pick()) else 0
        complete = (entry for entry in history.entries if entry.state == COMPLETE)
        if step := self.look(complete, bar, allowance):
            return step
        for entry in self.shortlist():
            if self.can_finish(entry.design, entry.stage, allowance):
                return Step(entry.run, history.last_stage)
        self._tell()
        design = self._ask(allowance) if history.room > 0 else None
        return None if design is None else Step(history.next_run(design), history.last_stage)

    def _tell(self) -> None:
        axes = self.history.domain.axes
        for entry in self.history.entries:
            if entry.state in (COMPLETE, FAILED) and not entry.step and entry not in self._told:
                params = {k: _parameter(axes[k], value) for k, value in entry.run.design.items()}
                trial = optuna.trial.create_trial(
                    params=params,
                    distributions={name: self._distributions[name] for name in params},
                    values=self.values(entry),
                    system_attrs=self.notes(len(self._told)),
                )
                self._study.add_trial(trial)
                self._told.add(entry)

    def _ask(self, allowance: float) -> int | None:
        """It asks along every axis, and those that do not apply are left out afterwards."""
        history, axes = self.history, self.history.domain.axes
        for _ in range(_ASKS):
            trial = self._study.ask(self._distributions)
            self._study.tell(trial, state=TrialState.FAIL)
            point = [_place(axes[name], trial.params[name]) for name in axes]
            design = history.domain.design_at(point)
            is_allowed = design is not None and history.can_start(number := history.number(design))
            if is_allowed and self.can_finish(number, 0, allowance):
                return number
        return self.untried(allowance)


class Random(_Sampling):
    def sampler(self, seed: int) -> BaseSampler:
        return RandomSampler(seed)


class Tpe(_Sampling):
    def sampler(self, seed: int) -> BaseSampler:
        return TPESampler(seed=seed)


class Nsga2(_Sampling):
    """It wants strength and a low price. Under one time budget, prices differ by thinking time."""

    directions = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)

    def sampler(self, seed: int) -> BaseSampler:
        return NSGAIISampler(seed=seed, population_size=_POPULATION)

    def values(self, entry: RunRecord) -> list[float]:
        if entry.state != COMPLETE:
            return [0, math.inf]
        games = sum(result.games for result in entry.results.values())
        price = entry.training + entry.testing / games * self.history.domain.looks[-1]
        return [*super().values(entry), price]

    def notes(self, told: int) -> dict[str, Any]:
        """It breeds only from runs that say which generation they are of."""
        return {NSGAIISampler._get_generation_key(): told // _POPULATION}


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.continuous_range:
        return FloatDistribution(0, 1)
    last = len(axis.values) - 1
    return IntDistribution(0, last) if axis.is_ordered else CategoricalDistribution(range(last + 1))


def _parameter(axis: Axis, value: Any) -> float:
    place = axis.position_of(value)
    return place if axis.continuous_range else round(place * (len(axis.values) - 1))


def _place(axis: Axis, parameter: float) -> float:
    return parameter if axis.continuous_range else parameter / max(1, len(axis.values) - 1)
