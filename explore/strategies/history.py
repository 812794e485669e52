"""What a strategy may choose from, and all that it knows before it has paid for anything."""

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
from explore.space.axes import Axis
from explore.space.space import Run, Space
from explore.store.database import Database
from explore.store.queries import (
    CheckpointScore,
    StoredTrial,
    checkpoint_scores,
    unbudgeted_seconds,
)
from explore.store.schema import COMPLETE, PAUSED
from explore.store.study import RecordedStudy
from measure.regression import Vector
from measure.sequential import games_by_round


class DesignCost(NamedTuple):
    """In the unit of the allowance. Each is a number, or an array by design."""

    training: Vector  # for a whole budget
    game: Vector  # against each opponent


class Domain(ABC):
    """A design is also a point, with a place from 0 to 1 along each axis that applies to it."""

    axes: Mapping[str, Axis]
    marks: Sequence[float]  # the share of training at each stage from 1; stage 0 is untrained
    looks: Sequence[int]  # the games played at a stage after each look
    size: float  # its designs; infinite if an axis is a continuous range
    can_resume = True  # if not, training on to a stage is paid for from the start

    @abstractmethod
    def __iter__(self) -> Iterator[Values]:
        """Its listed designs."""

    @abstractmethod
    def design_at(self, point: Vector) -> Values | None:
        """From a place along every axis. None if that is ruled out."""

    @abstractmethod
    def seeds(self, design: Values) -> int: ...

    @abstractmethod
    def guess(self, design: Values) -> DesignCost: ...

    def point_of(self, design: Values) -> list[float]:
        axes = self.axes.items()
        return [
            axis.position_of(design[name]) if name in design else math.nan for name, axis in axes
        ]

    def draws(self, rng: np.random.Generator, tries: int) -> Iterator[Values]:
        designs = (self.design_at(rng.random(len(self.axes))) for _ in range(tries))
        return (design for design in designs if design is not None)


# The steps that a strategy may take, and what it has learned from those that it has paid for.


class Step(NamedTuple):
    """Trains a run on to a stage, with a first look at each on the way, or looks at it again."""

    run: Run
    stage: int
    look: int = 0  # with a later one, there is no training


class StageResult(NamedTuple):
    points: float
    games: int
    halves: int  # draws that scored
    looks: int

    @property
    def rate(self) -> float:
        return self.points / self.games


@dataclass(eq=False)
class RunRecord:
    """A run that has been started."""

    run: Run
    design: int  # its number in the history
    state: str = PAUSED
    results: Mapping[int, StageResult] = field(
        default_factory=dict
    )  # by stage; some may be skipped
    training: float = 0.0  # the cost, up to its latest stage
    testing: float = 0.0  # of all its games
    step: Step | None = None  # that is being taken

    @property
    def stage(self) -> int:
        return max(self.results, default=0)

    @property
    def can_train(self) -> bool:
        return self.state == PAUSED and not self.step


class History:
    def __init__(self, domain: Domain) -> None:
        self.domain, self.last_stage = domain, len(domain.marks)
        self.entries: list[RunRecord] = []  # in the order of starting
        self.room = math.inf  # the runs that may still be started
        self.designs: list[Values] = []  # by number, started or not
        self._numbers: dict[tuple[object, ...], int] = {}
        self._points: list[list[float]] = []
        self._entries: dict[tuple[int, int], RunRecord] = {}
        self.started = Counter[int]()  # seeds, by design

    def number(self, design: Values) -> int:
        key = tuple(map(design.get, self.domain.axes))
        if key not in self._numbers:
            self._numbers[key] = len(self.designs)
            self.designs.append(design)
            self._points.append(self.domain.point_of(design))
        return self._numbers[key]

    def points(self, designs: Vector) -> Vector:
        """[designs, axes]."""
        rows = [self._points[number] for number in designs]
        return np.array(rows, float).reshape(len(rows), len(self.domain.axes))

    def can_start(self, design: int) -> bool:
        return self.room > 0 and self.started[design] < self.domain.seeds(self.designs[design])

    def next_run(self, design: int) -> Run:
        repeats = range(self.started[design] + 1)
        return Run(
            self.designs[design], min(r for r in repeats if (design, r) not in self._entries)
        )

    def entry(self, run: Run) -> RunRecord:
        """It counts as started from then on."""
        key = design, _ = self.number(run.design), run.repeat
        if key not in self._entries:
            self.entries.append(self._entries.setdefault(key, RunRecord(run, design)))
            self.started[design] += 1
            self.room -= 1
        return self._entries[key]


# A space and its stored study, as a strategy sees them. Costs are a worker's seconds.


class SpaceDomain(Domain):
    def __init__(self, space: Space, oversubscription: float) -> None:
        self._space, self._pace = space, RuntimeEstimator(space, [], oversubscription)
        agent, games = space.agent_spec, space.evaluation.games
        self.axes, self.looks = (
            space.grid.axes,
            games_by_round(games) if agent.can_play else (games,),
        )
        learns, self.can_resume = agent.may_learn(space.values_of), agent.can_resume
        self.marks = space.evaluation.marks() if learns else [1.0]
        self.size = math.inf if space.grid.continuous_axes else space.configurations

    def __iter__(self) -> Iterator[Values]:
        return iter(self._space.grid)

    def design_at(self, point: Vector) -> Values | None:
        grid = self._space.grid
        values = {
            name: axis.at(x) for (name, axis), x in zip(self.axes.items(), point, strict=True)
        }
        design = grid.design_with({**grid.fixed, **values})
        return design if design in grid else None

    def seeds(self, design: Values) -> int:
        return self._space.repeats

    def guess(self, design: Values) -> DesignCost:
        training, rest = self._pace.of(Run(design, 0))
        tests = 1 + len(self.marks) * bool(training)
        return DesignCost(training, rest / tests / self.looks[-1])


class StoredHistory(History):
    """Of the trials that lie inside the space."""

    def __init__(
        self,
        space: Space,
        database: Database,
        study: RecordedStudy,
        trials: Iterable[StoredTrial],
        oversubscription: float = 1,
    ) -> None:
        super().__init__(SpaceDomain(space, oversubscription))
        self._database, self._study = database, study
        self._draws_score = space.objective["metric"] == "score"
        self._can_play = space.agent_spec.can_play
        self.latest: dict[RunRecord, int] = {}  # the checkpoint that each one's stage stands for
        results, seconds = checkpoint_scores(database, study), unbudgeted_seconds(database, study)
        for trial in sorted(trials, key=lambda trial: trial.number):
            if trial.run in space:
                self._fill(trial, results[trial.number]).testing = seconds.get(trial.number, 0)

    def reread(self, trial: StoredTrial) -> RunRecord:
        return self._fill(
            trial, checkpoint_scores(self._database, self._study, trial.number)[trial.number]
        )

    def _fill(self, trial: StoredTrial, found: Sequence[CheckpointScore]) -> RunRecord:
        """A search player's only checkpoint is its last stage, even among learners.

        A program may have more checkpoints than there are stages.
        """
        entry = self.entry(trial.run)
        stages = [min(standing.checkpoint, self.last_stage) for standing in found]
        if trial.state == COMPLETE:
            stages[-1] = self.last_stage
        entry.state, entry.training = trial.state, found[-1].train_seconds if found else 0
        entry.results = dict(zip(stages, map(self._result, found), strict=True))
        self.latest[entry] = found[-1].checkpoint if found else 0
        return entry

    def _result(self, standing: CheckpointScore) -> StageResult:
        wins, draws, _ = tally = standing.tally
        halves, played = draws * self._draws_score, bisect.bisect(self.domain.looks, tally.games)
        return StageResult(wins + halves / 2, tally.games, halves, played if self._can_play else 1)
