"""A space and its stored study, as a strategy sees them. Costs are a worker's seconds."""

import bisect
import math
from collections.abc import Iterable, Iterator, Sequence

from engines.settings import Values
from explore.pace import Pace
from explore.space.space import Run, Space
from explore.store.database import Database, Study
from explore.store.schema import COMPLETE
from explore.store.standings import Standing, standings, testing_seconds
from explore.store.trials import Trial
from explore.strategies.domain import Domain, Price
from explore.strategies.history import Entry, History, Result
from measure.regression import Vector
from measure.sequential import looks


class SpaceDomain(Domain):
    def __init__(self, space: Space, crowding: float) -> None:
        self._space, self._pace = space, Pace(space, [], crowding)
        agent, games = space.agent_spec, space.evaluation.games
        self.axes, self.looks = space.grid.axes, looks(games) if agent.can_play else (games,)
        learns, self.can_resume = agent.may_learn(space.values_of), agent.can_resume
        self.marks = space.evaluation.marks() if learns else [1.0]
        self.size = math.inf if space.grid.spans else space.configurations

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

    def guess(self, design: Values) -> Price:
        training, rest = self._pace.of(Run(design, 0))
        tests = 1 + len(self.marks) * bool(training)
        return Price(training, rest / tests / self.looks[-1])


class StoredHistory(History):
    """Of the trials that lie inside the space."""

    def __init__(
        self,
        space: Space,
        database: Database,
        study: Study,
        trials: Iterable[Trial],
        crowding: float = 1,
    ) -> None:
        super().__init__(SpaceDomain(space, crowding))
        self._database, self._study = database, study
        self._draws_score = space.objective["metric"] == "score"
        self._can_play = space.agent_spec.can_play
        self.latest: dict[Entry, int] = {}  # the checkpoint that each one's stage stands for
        results, seconds = standings(database, study), testing_seconds(database, study)
        for trial in sorted(trials, key=lambda trial: trial.number):
            if trial.run in space:
                self._fill(trial, results[trial.number]).testing = seconds.get(trial.number, 0)

    def reread(self, trial: Trial) -> Entry:
        return self._fill(trial, standings(self._database, self._study, trial.number)[trial.number])

    def _fill(self, trial: Trial, found: Sequence[Standing]) -> Entry:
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

    def _result(self, standing: Standing) -> Result:
        wins, draws, _ = tally = standing.tally
        halves, played = draws * self._draws_score, bisect.bisect(self.domain.looks, tally.games)
        return Result(wins + halves / 2, tally.games, halves, played if self._can_play else 1)
