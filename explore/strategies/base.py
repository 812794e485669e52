"""The base class of all strategies, and `grid`, the one that runs everything."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from explore.estimator import correct_by_design
from explore.space.space import Run
from explore.store.schema import COMPLETE, FAILED, PAUSED, PRUNED
from explore.strategies.history import DesignCost, History, RunRecord, Step
from explore.strategies.surrogate import SurrogateFitter
from measure.intervals import FloatArray
from measure.sequential import sequential_interval

_SAMPLE_TRIES = 32
_COST_FIT_RUNS = 200  # the latest runs, to which costs are fitted
_MAX_ONE_HOT_VALUES = 24  # an unordered axis with more has no effect on the fitted costs


def max_paused(workers: int) -> int:
    """Returns how many paused runs may keep a snapshot on disk, with so many `workers`."""
    return max(32, 4 * workers)


class Strategy(ABC):
    """Chooses the next step of a search from its history.

    A strategy keeps nothing essential outside the history, so a new one can go on from any point.
    A subclass implements `choose`, and may override `promising`. The remaining public methods
    are there for it to use.

    The caller takes each step, and records its outcome in `history`. `seed` seeds `rng`.
    """

    # Whether its choices depend on results and on the allowance. If they do not, a live sweep
    # reads no results for it, and takes each of its runs to the end in one job.
    is_adaptive = True

    def __init__(self, history: History, seed: int) -> None:
        self.history, self.domain = history, history.domain
        self.rng = np.random.default_rng([seed, len(history.records)])
        self._prior_costs: dict[int, tuple[float, float]] = {}

    @abstractmethod
    def choose(self, allowance: float) -> Step | None:
        """Returns the next step, or None if none is worth taking now.

        `allowance` is what is left until a cap: a worker's seconds in a live sweep, the recorded
        cost in a replay, and infinite with no cap. A run should be started only if it can be
        finished within that.
        """

    def promising(self) -> list[RunRecord]:
        """Returns the paused runs that may yet be trained further, the likeliest first."""
        return [record for record in self.history.records if record.can_train]

    def pick(self) -> int | None:
        """Returns the design with a complete run that the model of strength rates highest."""
        if not any(record.state == COMPLETE for record in self.history.records):
            return None
        surrogate = SurrogateFitter(self.history).fit()
        complete = (record for record in surrogate.records if record.state == COMPLETE)
        return max(complete, key=lambda r: surrogate.final_logits[surrogate.row_of(r)]).design

    def prune(self, workers: int) -> list[RunRecord]:
        """Marks and returns the paused runs that are not `promising`, or too many for `workers`."""
        kept = set(self.promising()[: max_paused(workers)])
        pruned = [r for r in self.history.records if r.can_train and r not in kept]
        for record in pruned:
            record.state = PRUNED
        return pruned

    def needs_more_games(self, record: RunRecord, rate_to_beat: float) -> bool:
        """Returns whether a run has a round left, and is not yet told apart from `rate_to_beat`.

        A complete run that is clearly better plays on too, since its rate will be quoted.
        """
        if record.step or not record.stage or record.state not in (PAUSED, COMPLETE):
            return False
        result = record.latest
        if result.rounds >= len(self.domain.round_games):
            return False
        low, high = sequential_interval(result.points, result.games)
        return rate_to_beat <= high and (low <= rate_to_beat or record.state == COMPLETE)

    def next_round(
        self, records: Iterable[RunRecord], rate_to_beat: float, allowance: float
    ) -> Step | None:
        """Returns the next round of the first of `records` that needs one and can afford it."""
        round_games = self.domain.round_games
        for record in records:
            if self.needs_more_games(record, rate_to_beat):
                played = record.latest.rounds
                games = round_games[played] - round_games[played - 1]
                if games * self.predict_costs([record.design]).per_game < allowance:
                    return Step(record.run, record.stage, played)
        return None

    def can_finish(self, design: int, stage: int, allowance: float) -> bool:
        """Returns whether a run of `design` can get from `stage` to its end within `allowance`."""
        return bool(self.domain.cost_to_finish(self.predict_costs([design]), stage) < allowance)

    def random_run(self, allowance: float) -> Run | None:
        """Returns a new run that can be finished, of a random design with the fewest seeds."""
        if self.history.runs_left <= 0:
            return None
        for designs in filter(None, self._design_batches()):
            fits = self.domain.cost_to_finish(self.predict_costs(designs), 0) < allowance
            if fits.any():
                return self.history.next_run(designs[int(fits.argmax())])
        return None

    def predict_costs(self, designs: Sequence[int]) -> DesignCost:
        """Returns the costs [designs] of `designs`: their priors, corrected by the latest runs."""
        records = self.history.records[-_COST_FIT_RUNS:]
        records = [record for record in records if record.stage and record.state != FAILED]
        fractions = self.domain.stage_fractions
        training = np.array([r.training_cost / fractions[r.stage - 1] for r in records], float)
        per_game = np.array([r.evaluation_cost / r.games for r in records], float)
        rows = [*(record.design for record in records), *designs]
        priors, features = np.array([*map(self._prior_cost, rows)]), self._cost_features(rows)
        return DesignCost(
            correct_by_design(training, priors[:, 0], features),
            correct_by_design(per_game, priors[:, 1], features),
        )

    def _prior_cost(self, design: int) -> tuple[float, float]:
        if design not in self._prior_costs:
            self._prior_costs[design] = self.domain.prior_cost(self.history.designs[design])
        return self._prior_costs[design]

    def _cost_features(self, designs: Sequence[int]) -> FloatArray:
        """Returns [designs, k]: an intercept, a slope for each ordered axis, and one-hot others."""
        columns = [np.ones((len(designs), 1))]
        points = self.history.points(designs)
        for axis, positions in zip(self.domain.axes.values(), points.T, strict=True):
            if axis.is_ordered:
                columns.append(np.nan_to_num(2 * positions - 1)[:, None])
            elif len(axis.values) <= _MAX_ONE_HOT_VALUES:
                columns.append(positions[:, None] == [*map(axis.position_of, axis.values)])
        return np.hstack(columns)

    def _design_batches(self) -> Iterator[list[int]]:
        """Yields batches of designs that can be started: new ones, and then those with a seed.

        Sampling nearly always finds a new design. The last few have to be found by listing.
        """
        history, seeds = self.history, self.history.seeds_started
        for count, designs in (
            (1, self.domain.sample(self.rng, _SAMPLE_TRIES)),
            (_SAMPLE_TRIES, self.domain.sample(self.rng, _SAMPLE_TRIES)),
            (_SAMPLE_TRIES, iter(self.domain)),
        ):
            new = (design for design in map(history.index_of, designs) if not seeds[design])
            yield list(itertools.islice(new, count))
        started = filter(history.can_start, seeds)
        yield sorted(started, key=lambda design: (seeds[design], self.rng.random()))


class GridSearch(Strategy):
    """Takes every run to its end, with all its games, and every first seed before any second.

    The runs come from an iterator, since a space may have too many to list.
    """

    is_adaptive = False

    def __init__(self, history: History, seed: int) -> None:
        super().__init__(history, seed)
        self._runs = self.domain.grid_order() or iter(lambda: self.random_run(math.inf), None)
        self._next: Run | None = None

    def choose(self, allowance: float) -> Step | None:
        history = self.history
        for record in history.records[-1:]:  # a replay pays for each round as a step of its own
            for stage, result in record.results.items():
                if result.rounds < len(self.domain.round_games):
                    return Step(record.run, stage, result.rounds)
        if history.runs_left <= 0:
            return None
        if self._next is None or history.has_started(self._next):
            self._next = next(itertools.filterfalse(history.has_started, self._runs), None)
        return None if self._next is None else Step(self._next, self.domain.last_stage)

    def prune(self, workers: int) -> list[RunRecord]:
        return []
