"""What a strategy sees: the domain that it chooses from, and the history of its runs.

A run is trained in stages, one for each checkpoint; stage 0 is the untrained model. A stage's
evaluation games are played in up to three rounds, so that a clear loser can stop early
(`measure.sequential`). Costs are a worker's seconds in a live sweep, and whatever the study
recorded in a replay.
"""

import bisect
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engines.settings import Values
from explore.estimator import RuntimeEstimator
from explore.space.grid import Axis
from explore.space.space import Run, Space
from explore.store import queries
from explore.store.database import Database
from explore.store.queries import CheckpointScore, StoredTrial
from explore.store.schema import COMPLETE, PAUSED
from explore.store.study import RecordedStudy
from measure.intervals import FloatArray, IntArray
from measure.sequential import games_by_round


class Step(NamedTuple):
    """One piece of work that a strategy asks for.

    With `eval_round` 0, it trains the run up to `stage`, and plays the first round of games at
    each stage on the way. Otherwise it trains nothing, and plays that round at `stage`.
    """

    run: Run
    stage: int
    eval_round: int = 0


class DesignCost(NamedTuple):
    """The costs of some designs, as arrays [designs]. For a single design they are scalars."""

    training: FloatArray  # of the whole budget
    per_game: FloatArray  # of one evaluation game against each opponent


class Domain(ABC):
    """The designs that a strategy may choose from, and what is known before any is run.

    A design is also a point, with a position from 0 to 1 along each axis that applies to it.
    """

    axes: Mapping[str, Axis]
    stage_fractions: Sequence[float]  # of the budget, at each stage from 1
    round_games: Sequence[int]  # the games played at a stage by the end of each round
    size: float  # the number of designs; infinite if an axis is a continuous range
    can_resume = True  # if not, training on to a later stage starts again from nothing
    horizon = 1.0  # the multiple of the budget at which the designs are ranked
    # 0 if results are rates. If they are other numbers, the sign that has made higher ones better.
    number_sign = 0

    @abstractmethod
    def __iter__(self) -> Iterator[Values]:
        """Yields the designs that the domain lists."""

    @abstractmethod
    def design_at(self, point: Iterable[float]) -> Values | None:
        """Returns the design at `point` [axes], or None if a constraint rules it out."""

    @abstractmethod
    def max_seeds(self, design: Values) -> int:
        """Returns how many runs `design` may have."""

    @abstractmethod
    def prior_cost(self, design: Values) -> tuple[float, float]:
        """Returns the fields of `DesignCost` for `design`, as expected before any measurement."""

    def grid_order(self) -> Iterator[Run] | None:
        """Returns every run in the order that a grid takes them, or None if that is random."""
        return None

    @property
    def last_stage(self) -> int:
        return len(self.stage_fractions)

    def point_of(self, design: Values) -> list[float]:
        """Returns the position of `design` along each axis, with NaN where one does not apply."""
        return [
            axis.position_of(design[name]) if name in design else math.nan
            for name, axis in self.axes.items()
        ]

    def sample(self, rng: np.random.Generator, tries: int) -> Iterator[Values]:
        """Lazily draws `tries` random points, and yields the designs that are allowed."""
        designs = (self.design_at(rng.random(len(self.axes))) for _ in range(tries))
        return (design for design in designs if design is not None)

    def cost_to_train(
        self, cost: DesignCost, from_stage: IntArray | int, to_stage: IntArray | int
    ) -> FloatArray:
        """Returns the cost of training between two stages, with a first round of games at each.

        A new run also plays at stage 0. The arguments are numbers, or arrays of one shape.
        """
        fractions = np.array([0, *self.stage_fractions])
        kept = fractions[from_stage] * (self.can_resume | (from_stage == to_stage))
        evaluations = np.where(cost.training > 0, to_stage - from_stage + (from_stage == 0), 1)
        games = evaluations * self.round_games[0]
        total: FloatArray = cost.training * (fractions[to_stage] - kept) + games * cost.per_game
        return total

    def cost_to_finish(self, cost: DesignCost, from_stage: int) -> FloatArray:
        """Returns the cost of training on to the last stage, and of all the games there."""
        later_games = self.round_games[-1] - self.round_games[0]
        return self.cost_to_train(cost, from_stage, self.last_stage) + later_games * cost.per_game


class StageResult(NamedTuple):
    """A run's evaluation games so far at one stage, against the objective's opponent.

    An objective that is no rate has one round, whose `rate` is its value × `number_sign`.
    """

    points: float  # wins, and half of `draws`
    games: int
    draws: int  # 0 if the objective gives nothing for a draw
    rounds: int  # that have been played

    @property
    def rate(self) -> float:
        return self.points / self.games


@dataclass(eq=False, slots=True)
class RunRecord:
    """What is known of a run that has been started."""

    run: Run
    design: int  # an index of `History.designs`
    state: str = PAUSED  # as it was when its latest step ended
    results: dict[int, StageResult] = field(default_factory=dict)  # by stage; some may be skipped
    training_cost: float = 0.0  # up to its latest stage
    evaluation_cost: float = 0.0  # of all its games
    step: Step | None = None  # that is under way

    @property
    def stage(self) -> int:
        """The latest stage that has a result."""
        return max(self.results, default=0)

    @property
    def latest(self) -> StageResult:
        """The result at that stage."""
        return self.results[self.stage]

    @property
    def games(self) -> int:
        """The evaluation games at all stages together."""
        return sum(result.games for result in self.results.values())

    @property
    def can_train(self) -> bool:
        return self.state == PAUSED and not self.step


class History:
    """The runs that have been started in a `domain`, with their results and costs."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.records: list[RunRecord] = []  # in the order of starting
        self.designs: list[Values] = []  # all that have been given an index, started or not
        self.seeds_started = Counter[int]()  # the number of runs, by a design's index
        self.runs_left = math.inf  # that may yet be started
        self._indices: dict[tuple[object, ...], int] = {}
        self._points: list[list[float]] = []
        self._by_seed: dict[tuple[int, int], RunRecord] = {}  # by design and repeat

    def index_of(self, design: Values) -> int:
        """Returns the index of `design`, and gives it the next one if it is new."""
        key = tuple(map(design.get, self.domain.axes))
        if key not in self._indices:
            self._indices[key] = len(self.designs)
            self.designs.append(design)
        return self._indices[key]

    def points(self, designs: Iterable[int]) -> FloatArray:
        """Returns the positions of the `designs` with these indices, as [designs, axes]."""
        self._points += map(self.domain.point_of, self.designs[len(self._points) :])
        rows = [self._points[index] for index in designs]
        return np.array(rows, float).reshape(len(rows), len(self.domain.axes))

    def can_start(self, design: int) -> bool:
        """Returns whether the design with this index may have another run."""
        max_seeds = self.domain.max_seeds(self.designs[design])
        return self.runs_left > 0 and self.seeds_started[design] < max_seeds

    def next_run(self, design: int) -> Run:
        """Returns the first run not yet started of the design with this index."""
        repeats = range(self.seeds_started[design] + 1)
        repeat = min(each for each in repeats if (design, each) not in self._by_seed)
        return Run(self.designs[design], repeat)

    def has_started(self, run: Run) -> bool:
        """Returns whether `run` has a record."""
        return (self.index_of(run.design), run.repeat) in self._by_seed

    def record_of(self, run: Run) -> RunRecord:
        """Returns the record of `run`. If it has none, it gets one, and counts as started."""
        design = self.index_of(run.design)
        if (record := self._by_seed.get((design, run.repeat))) is None:
            record = self._by_seed[design, run.repeat] = RunRecord(run, design)
            self.records.append(record)
            self.seeds_started[design] += 1
            self.runs_left -= 1
        return record


class SpaceDomain(Domain):
    """The domain of a live sweep. Its prior costs come from the `estimator`."""

    def __init__(self, space: Space, estimator: RuntimeEstimator) -> None:
        self._space, self._estimator = space, estimator
        agent, evaluation = space.agent_spec, space.evaluation
        self.axes = space.grid.axes
        learns = agent.may_learn(space.values_of)
        self.stage_fractions = evaluation.checkpoint_fractions() if learns else [1.0]
        games = evaluation.games
        self.round_games = games_by_round(games) if agent.can_play else [games]
        self.size = math.inf if space.grid.continuous_axes else space.configurations
        self.can_resume, self.horizon = agent.can_resume, space.horizon
        self.number_sign = space.objective.sign if space.objective.direction else 0

    def __iter__(self) -> Iterator[Values]:
        return iter(self._space.grid)

    def design_at(self, point: Iterable[float]) -> Values | None:
        grid = self._space.grid
        values = {name: self.axes[name].at(x) for name, x in zip(self.axes, point, strict=True)}
        design = grid.design_with({**grid.fixed, **values})
        return design if design in grid else None

    def max_seeds(self, design: Values) -> int:
        return self._space.repeats

    def prior_cost(self, design: Values) -> tuple[float, float]:
        seconds = self._estimator.prior(Run(design, 0))
        evaluations = 1 + self.last_stage if seconds.training else 1
        return seconds.training, seconds.evaluation / evaluations / self.round_games[-1]

    def grid_order(self) -> Iterator[Run]:
        return iter(self._space)


class StoredHistory(History):
    """The history of those `trials` of a `study` in the `database` that lie inside a `space`.

    Prior costs come from the `estimator`, which by default assumes a core for each worker. Unless
    `with_results` is set, only the trials' states are read, and no results or costs.
    """

    def __init__(
        self,
        space: Space,
        database: Database,
        study: RecordedStudy,
        trials: Iterable[StoredTrial],
        estimator: RuntimeEstimator | None = None,
        *,
        with_results: bool = True,
    ) -> None:
        super().__init__(SpaceDomain(space, estimator or RuntimeEstimator(space)))
        self._database, self._study, self._with_results = database, study, with_results
        self._draws_score = space.objective.metric == "score"
        self._can_play = space.agent_spec.can_play
        self.latest_checkpoint: dict[RunRecord, int] = {}  # that its latest stage stands for
        inside = sorted((t for t in trials if t.run in space), key=lambda trial: trial.number)
        for trial in inside:
            self.record_of(trial.run).state = trial.state
        if with_results:
            scores = queries.checkpoint_scores(database, study)
            seconds = queries.unbudgeted_seconds(database, study)
            for trial in inside:
                self._set_results(record := self.record_of(trial.run), scores[trial.number])
                record.evaluation_cost = seconds.get(trial.number, 0)

    def refresh(self, trial: StoredTrial) -> RunRecord:
        """Brings the record of `trial` up to date with the store, and returns it."""
        record = self.record_of(trial.run)
        record.state = trial.state
        if self._with_results:
            scores = queries.checkpoint_scores(self._database, self._study, trial.number)
            self._set_results(record, scores[trial.number])
        return record

    def _set_results(self, record: RunRecord, scores: Sequence[CheckpointScore]) -> None:
        # An external program may have more checkpoints than there are stages, and a search
        # player among learners has only one.
        stages = [min(score.checkpoint, self.domain.last_stage) for score in scores]
        if record.state == COMPLETE:
            stages[-1] = self.domain.last_stage
        record.results = dict(zip(stages, map(self._stage_result, scores), strict=True))
        record.training_cost = scores[-1].train_seconds if scores else 0
        self.latest_checkpoint[record] = scores[-1].checkpoint if scores else 0

    def _stage_result(self, score: CheckpointScore) -> StageResult:
        counts, sign, games = score.counts, self.domain.number_sign, self.domain.round_games[0]
        if sign or not counts:
            return StageResult(sign * score.strength * games, games, 0, 1)
        draws = counts.draws if self._draws_score else 0
        rounds = bisect.bisect(self.domain.round_games, counts.games) if self._can_play else 1
        return StageResult(counts.wins + draws / 2, counts.games, draws, rounds)
