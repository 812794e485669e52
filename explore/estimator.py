"""The quick estimate of what a run will take, as a single figure with no interval.

`plan`, the progress display, the caps and the strategies cannot wait for the cost model's fit
(`measure.cost_model`). They start from a run's seconds on the reference core, which its agent
counts, and correct those by what has been measured. `RuntimeEstimator` corrects all runs by one
ratio. A strategy compares designs, so `correct_by_design` lets the ratio depend on the axes.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from engines.agents import AGENTS, agent_of, cores_for
from engines.events import Phase
from engines.jobs import TrialSpec
from explore.space.space import Run, Space
from measure.intervals import FloatArray
from measure.league import max_league_pairs

_SAMPLE_RUNS = 120
_SAMPLE_RUNS_IF_INEXACT = 10  # designs are slow to find in a grid that is too large to count
# Ridge penalties, in runs' worth of evidence that the prior is right.
_INTERCEPT_PENALTY, _EFFECT_PENALTY = 0.01, 0.3


class RunSeconds(NamedTuple):
    """The wall seconds of one run."""

    training: float
    evaluation: float  # with everything else that its budget does not count


class RuntimeEstimator:
    """Estimates the wall time of a `space`'s runs, from the `durations` in seconds of whole runs.

    Until a run is timed, the `oversubscription` (worker processes to a core) is taken as the ratio
    of wall seconds to reference seconds.
    """

    def __init__(
        self, space: Space, durations: Sequence[tuple[Run, float]] = (), oversubscription: float = 1
    ) -> None:
        self._space, self._oversubscription = space, oversubscription
        self._max_training = (space.budget.seconds or math.inf) + space.agent_spec.overrun_seconds
        self._measured_seconds = self._reference_seconds = 0.0
        for run, seconds in durations[-_SAMPLE_RUNS:]:
            self.add_duration(run, seconds)

    @property
    def is_calibrated(self) -> bool:
        """Whether any run has been timed."""
        return self._reference_seconds > 0

    def add_duration(self, run: Run, seconds: float) -> None:
        """Calibrates the estimates with the wall `seconds` of a whole `run`."""
        training, evaluation = self._reference(run)
        if training > self._max_training and not math.isclose(training, self._max_training):
            # The clock ended its training, so that part says nothing of this machine's speed.
            training, seconds = 0, seconds - self._max_training
        self._measured_seconds += seconds
        self._reference_seconds += evaluation + training

    def predict(self, run: Run) -> RunSeconds:
        """Returns the estimate for `run`."""
        return self._scale(self._reference(run), self._ratio)

    def prior(self, run: Run) -> RunSeconds:
        """Returns the estimate for `run` as it was before any run was timed."""
        return self._scale(self._reference(run), self._oversubscription)

    @property
    def mean(self) -> RunSeconds:
        """The estimate for an average run of the space."""
        ratio = self._ratio
        estimates = [self._scale(seconds, ratio) for seconds in self._sample_references]
        return RunSeconds(*map(fmean, zip(*estimates, strict=True)))

    @property
    def league_seconds(self) -> float:
        """The seconds of the space's league, summed over all workers."""
        space, games = self._space, self._space.evaluation.league_games
        if not games:
            return 0
        first_axis = next(iter(space.axes.values()), ())
        pairs = max_league_pairs(space.configurations, len(first_axis))
        per_game = fmean(_think_seconds_per_game(space.job(run)) for run in self._sample)
        return self._ratio * (2 * pairs * games * per_game)  # both designs think in each game

    @property
    def _ratio(self) -> float:
        if self._measured_seconds > 0:
            return self._measured_seconds / self._reference_seconds
        return self._oversubscription

    @cached_property
    def _sample(self) -> list[Run]:
        """The first runs, which the grid's order makes a fair sample."""
        count = _SAMPLE_RUNS if self._space.grid.count.is_exact else _SAMPLE_RUNS_IF_INEXACT
        return list(itertools.islice(self._space, count))

    @cached_property
    def _sample_references(self) -> list[RunSeconds]:
        return [self._reference(run) for run in self._sample]

    def _reference(self, run: Run) -> RunSeconds:
        """Returns the run's seconds on the reference core, before any time budget cuts them."""
        job = self._space.job(run)
        loads, cores = agent_of(job).loads(job), cores_for(job)  # a load is summed over the cores
        training = sum(load.reference_seconds for load in loads if load.is_budgeted) / cores
        evaluation = sum(load.reference_seconds for load in loads if not load.is_budgeted) / cores
        return RunSeconds(math.inf if job.budget.fills_time else training, evaluation)

    def _scale(self, seconds: RunSeconds, ratio: float) -> RunSeconds:
        training = min(self._max_training, ratio * seconds.training)
        return RunSeconds(training, ratio * seconds.evaluation)


def correct_by_design(measured: FloatArray, priors: FloatArray, features: FloatArray) -> FloatArray:
    """Returns [n] prior costs, corrected by a ridge regression of log(measured / prior).

    Args:
        measured: [m] the costs of the runs so far. Zeros are left out of the fit.
        priors: [m + n] the prior costs of those runs, and then of the designs to estimate.
        features: [m + n, k] of their designs, in the same order. The first column is the intercept.
    """
    (rows,) = np.nonzero((measured > 0) & (priors[: len(measured)] > 0))
    known, log_ratios = features[rows], np.log(measured[rows] / priors[rows])
    penalties = np.diag([_INTERCEPT_PENALTY] + [_EFFECT_PENALTY] * (features.shape[1] - 1))
    effects = np.linalg.solve(known.T @ known + penalties, known.T @ log_ratios)
    corrected: FloatArray = priors * np.exp(features @ effects)
    return corrected[len(measured) :]


def _think_seconds_per_game(job: TrialSpec) -> float:
    """Returns the reference seconds that the job's agent spends on its own moves in one game."""
    loads = {load.phase: load for load in AGENTS[job.agent].loads(job)}
    games = job.evaluation.games * len(job.evaluation.opponents)
    if Phase.THINK in loads:
        return loads[Phase.THINK].reference_seconds / games
    load = loads[Phase.EVALUATE]  # a learner's, which has its opponents' moves in it too
    own_seconds = load.reference_seconds - load.units * load.demands["opponents"]
    return own_seconds / (games * (1 + job.evaluation.checkpoints) * cores_for(job))
