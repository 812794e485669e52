"""A quick guess at how long a run takes, with no interval: for `plan`, and while a sweep runs."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from engines.agents import AGENTS, agent_of, cores_for
from engines.events import Phase
from engines.jobs import TrialSpec
from explore.space.space import Run, Space
from measure.league import max_league_pairs

# The grid's order makes any prefix a fair sample. Designs are slow to find if it is not exact.
_SAMPLE, _SAMPLE_IF_SLOW = 120, 10


class RunSeconds(NamedTuple):
    training: float
    rest: float


class RuntimeEstimator:
    """A run's time on the reference core, scaled by how the timed runs compare with theirs."""

    def __init__(
        self, space: Space, timed: Sequence[tuple[Run, float]], oversubscription: float
    ) -> None:
        """Until a run is timed, all but a time budget is slowed by the workers to a core."""
        self._space, self._oversubscription, self._limit = (
            space,
            oversubscription,
            space.budget.seconds or math.inf,
        )
        self._limit += space.agent_spec.overrun_seconds
        self._seconds = self._reference_seconds = 0.0
        count = _SAMPLE if space.grid.count.is_exact else _SAMPLE_IF_SLOW
        self._runs = list(itertools.islice(space, count))
        self._sample = list(map(self._reference, self._runs))
        for run, seconds in timed[-_SAMPLE:]:
            self.add(run, seconds)

    @property
    def is_measured(self) -> bool:
        return self._reference_seconds > 0

    def add(self, run: Run, seconds: float) -> None:
        training, rest = self._reference(run)
        is_clocked = training > self._limit and not math.isclose(training, self._limit)
        self._seconds += seconds - (self._limit if is_clocked else 0)
        self._reference_seconds += rest + (0 if is_clocked else training)

    def of(self, run: Run) -> RunSeconds:
        return self._scaled(self._reference(run))

    @property
    def mean(self) -> RunSeconds:
        return RunSeconds(*map(fmean, zip(*map(self._scaled, self._sample), strict=True)))

    @property
    def league_seconds(self) -> float:
        """Of all workers together. Each of its games costs two designs their thinking."""
        space, test = self._space, self._space.evaluation
        if not test.league_games:
            return 0
        pairs = max_league_pairs(space.configurations, len(next(iter(space.axes.values()), ())))
        a_game = fmean(_thinking_a_game(space.job(run)) for run in self._runs)
        return self._scaled(RunSeconds(0, 2 * pairs * test.league_games * a_game)).rest

    def _reference(self, run: Run) -> RunSeconds:
        job = self._space.job(run)
        loads = agent_of(job).loads(job)
        training = sum(load.reference_seconds for load in loads if load.is_budgeted)
        rest = sum(load.reference_seconds for load in loads if not load.is_budgeted)
        cores = cores_for(job)  # a load's seconds are summed over them
        return RunSeconds(math.inf if job.budget.fills_time else training / cores, rest / cores)

    def _scaled(self, reference: RunSeconds) -> RunSeconds:
        scale = (
            self._seconds / self._reference_seconds if self._seconds > 0 else self._oversubscription
        )
        return RunSeconds(min(self._limit, scale * reference.training), scale * reference.rest)


def _thinking_a_game(job: TrialSpec) -> float:
    """A learner's is what is left of its evaluations, less its opponents' moves."""
    test, loads = job.evaluation, {load.phase: load for load in AGENTS[job.agent].loads(job)}
    games = test.games * len(test.opponents)
    if Phase.THINK in loads:
        return loads[Phase.THINK].reference_seconds / games
    load = loads[Phase.EVALUATE]
    own = load.reference_seconds - load.units * load.demands["opponents"]
    return own / (games * (1 + test.checkpoints) * cores_for(job))
