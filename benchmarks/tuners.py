"""Other people's tuners as strategies, so that they are replayed on the same terms as ours.

Each has its library's default settings, apart from the rungs, which are the checkpoints. It is used
as its own users would: one trial at a time, with every game at each checkpoint, and its pick is the
complete trial that won most.
"""

import logging
import math
from abc import abstractmethod
from collections.abc import Iterator
from datetime import datetime

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import TrialState
from syne_tune.backend.trial_status import Trial
from syne_tune.config_space import choice
from syne_tune.optimizer.baselines import ASHACQR
from syne_tune.optimizer.scheduler import SchedulerDecision

from engines.settings import Values
from explore.store.schema import COMPLETE
from explore.strategies.base import Strategy
from explore.strategies.history import History, RunRecord, Step

_MAX_SUGGESTIONS = 5  # of designs with no seed left, before one is taken at random


class _Tuner(Strategy):
    """Trains the design that a tuner suggests, for as long as the tuner lets it go on."""

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        self._values = {name: list(axis.values) for name, axis in self.domain.axes.items()}
        self._max_resource = 2 ** (self.domain.last_stage - 1)  # each stage doubles the training
        self._steps = self._search()

    def choose(self, allowance: float) -> Step | None:
        return next(self._steps, None)

    def pick(self) -> int | None:
        complete = [record for record in self.history.records if record.state == COMPLETE]
        return max(complete, key=lambda record: record.latest.rate).design if complete else None

    def prune(self, workers: int) -> list[RunRecord]:
        return []

    @abstractmethod
    def _suggest(self) -> Values:
        """Returns the design that the tuner would try next."""

    @abstractmethod
    def _begin(self, design: Values) -> None:
        """Tells the tuner that a trial of `design` starts."""

    @abstractmethod
    def _report(self, resource: int, rate: float) -> bool:
        """Tells the tuner that trial's `rate` after so much training. Returns whether it stops."""

    def _search(self) -> Iterator[Step]:
        history = self.history
        while True:
            suggested = (history.index_of(self._suggest()) for _ in range(_MAX_SUGGESTIONS))
            design = next(filter(history.can_start, suggested), None)
            run = self.random_run(math.inf) if design is None else history.next_run(design)
            if run is None:
                return
            self._begin(run.design)
            for stage in range(1, self.domain.last_stage + 1):
                yield from (Step(run, stage, n) for n in range(len(self.domain.round_games)))
                if self._report(2 ** (stage - 1), history.record_of(run).latest.rate):
                    break


class TpeHyperband(_Tuner):
    """Optuna's TPE sampler with its Hyperband pruner."""

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(
            study_name=str(seed),  # which assigns trials to brackets
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed),
            pruner=optuna.pruners.HyperbandPruner(1, self._max_resource, reduction_factor=2),
        )
        self._distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(values) for name, values in self._values.items()
        }
        self._trial: optuna.Trial | None = None

    def _suggest(self) -> Values:
        if self._trial:  # it could not be run
            self._study.tell(self._trial, state=TrialState.FAIL)
        self._trial = self._study.ask(self._distributions)
        return self._trial.params

    def _begin(self, design: Values) -> None:
        if self._trial and self._trial.params != design:
            self._study.enqueue_trial(dict(design))
            self._suggest()

    def _report(self, resource: int, rate: float) -> bool:
        assert self._trial
        self._trial.report(rate, resource)
        if resource == self._max_resource:
            self._study.tell(self._trial, rate)
        elif self._trial.should_prune():
            self._study.tell(self._trial, state=TrialState.PRUNED)
        else:
            return False
        self._trial = None
        return True


class AshaCqr(_Tuner):
    """Syne Tune's ASHA with conformal quantile regression (Salinas et al., ICML 2023)."""

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        logging.getLogger("syne_tune").setLevel(logging.ERROR)  # it warns of its own defaults
        space = {name: choice(list(map(str, values))) for name, values in self._values.items()}
        self._scheduler = ASHACQR(
            space, "rate", "resource", self._max_resource, False, seed, reduction_factor=2
        )

    def _suggest(self) -> Values:
        config = self._scheduler.suggest().config
        return {
            name: next(value for value in values if str(value) == config[name])
            for name, values in self._values.items()
        }

    def _begin(self, design: Values) -> None:
        config = {name: str(value) for name, value in design.items()}
        self._trial = Trial(len(self.history.records), config, datetime.now())
        self._scheduler.on_trial_add(self._trial)

    def _report(self, resource: int, rate: float) -> bool:
        result = {"rate": rate, "resource": resource}
        return bool(self._scheduler.on_trial_result(self._trial, result) == SchedulerDecision.STOP)
