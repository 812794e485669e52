"""`random`, `tpe` and `nsga2`: an Optuna sampler proposes designs, each trained to its end."""

import math
from abc import abstractmethod
from collections import defaultdict
from typing import Any

import optuna
from optuna import distributions
from optuna.samplers import BaseSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.study import StudyDirection
from optuna.trial import TrialState

from engines.settings import Value
from explore.space.grid import Axis
from explore.space.space import Run
from explore.store.schema import COMPLETE, FAILED
from explore.strategies.base import Strategy
from explore.strategies.history import History, RunRecord, Step

_MAX_ASKS = 4  # for a design that can be run, before one is taken at random
_POPULATION = 12  # Optuna's 50 would leave a small cap nothing but its first, random generation


class _OptunaStrategy(Strategy):
    """Asks an in-memory Optuna study, which is told of each run once its games are over.

    A design that is proposed again gets its next seed.
    """

    directions: tuple[StudyDirection, ...] = (StudyDirection.MAXIMIZE,)

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = self._sampler(int(self.rng.integers(2**32)))
        self._study = optuna.create_study(sampler=sampler, directions=self.directions)
        self._distributions = {name: _distribution(a) for name, a in self.domain.axes.items()}
        self._reported: set[RunRecord] = set()

    def choose(self, allowance: float) -> Step | None:
        last_stage = self.domain.last_stage
        complete = [record for record in self.history.records if record.state == COMPLETE]
        if step := self.next_round(complete, _best_rate(complete), allowance):
            return step
        for record in self.promising():
            if self.can_finish(record.design, record.stage, allowance):
                return Step(record.run, last_stage)
        self._tell()
        run = self._ask(allowance) if self.history.runs_left > 0 else None
        return Step(run, last_stage) if run else None

    @abstractmethod
    def _sampler(self, seed: int) -> BaseSampler: ...

    def _objectives(self, record: RunRecord) -> list[float]:
        """Returns a finished run's values. A failure is the worst, so that its like is avoided."""
        return [record.latest.rate if record.state == COMPLETE else self._failure_rate]

    @property
    def _failure_rate(self) -> float:
        return -math.inf if self.domain.number_sign else 0

    def _system_attrs(self) -> dict[str, Any]:
        """Returns what the sampler needs to find on the next trial that it is told of."""
        return {}

    def _tell(self) -> None:
        axes = self.domain.axes
        for record in self.history.records:
            is_finished = record.state in (COMPLETE, FAILED) and not record.step
            if is_finished and record not in self._reported:
                params = {k: _to_param(axes[k], value) for k, value in record.run.design.items()}
                trial = optuna.trial.create_trial(
                    params=params,
                    distributions={name: self._distributions[name] for name in params},
                    values=self._objectives(record),
                    system_attrs=self._system_attrs(),
                )
                self._study.add_trial(trial)
                self._reported.add(record)

    def _ask(self, allowance: float) -> Run | None:
        """Returns a run that the sampler proposes. Axes that do not apply are dropped from it."""
        history, axes = self.history, self.domain.axes
        for _ in range(_MAX_ASKS):
            trial = self._study.ask(self._distributions)
            self._study.tell(trial, state=TrialState.FAIL)  # `_tell` adds its result as a new trial
            point = [_to_position(axes[name], trial.params[name]) for name in axes]
            if (design := self.domain.design_at(point)) is not None:
                index = history.index_of(design)
                if history.can_start(index) and self.can_finish(index, 0, allowance):
                    return history.next_run(index)
        return self.random_run(allowance)


class RandomSearch(_OptunaStrategy):
    """Draws designs uniformly."""

    def _sampler(self, seed: int) -> BaseSampler:
        return RandomSampler(seed)


class Tpe(_OptunaStrategy):
    """Draws designs from a tree-structured Parzen estimator."""

    def _sampler(self, seed: int) -> BaseSampler:
        return TPESampler(seed=seed)


class Nsga2(_OptunaStrategy):
    """Evolves designs for strength and a low cost.

    Under one time budget, costs differ only by the time that designs take to think.
    """

    directions = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)

    def _sampler(self, seed: int) -> BaseSampler:
        return NSGAIISampler(seed=seed, population_size=_POPULATION)

    def _objectives(self, record: RunRecord) -> list[float]:
        if record.state != COMPLETE:
            return [self._failure_rate, math.inf]
        evaluation_cost = record.evaluation_cost / record.games * self.domain.round_games[-1]
        return [record.latest.rate, record.training_cost + evaluation_cost]

    def _system_attrs(self) -> dict[str, Any]:
        # The sampler breeds only from trials that say which generation they belong to.
        return {NSGAIISampler._get_generation_key(): len(self._reported) // _POPULATION}


def _distribution(axis: Axis) -> distributions.BaseDistribution:
    """Returns a distribution over a range's positions, or over the indices of listed values."""
    if axis.continuous_range:
        return distributions.FloatDistribution(0, 1)
    last = len(axis.values) - 1
    if axis.is_ordered:
        return distributions.IntDistribution(0, last)
    return distributions.CategoricalDistribution(range(last + 1))


def _to_param(axis: Axis, value: Value) -> float:
    position = axis.position_of(value)
    return position if axis.continuous_range else round(position * (len(axis.values) - 1))


def _to_position(axis: Axis, param: float) -> float:
    return param if axis.continuous_range else param / max(1, len(axis.values) - 1)


def _best_rate(complete: list[RunRecord]) -> float:
    """Returns the highest rate that a design has over all its `complete` runs, or 0."""
    points, games = defaultdict[int, float](float), defaultdict[int, int](int)
    for record in complete:
        points[record.design] += record.latest.points
        games[record.design] += record.latest.games
    return max((points[design] / games[design] for design in points), default=0)
