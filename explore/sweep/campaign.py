"""The agenda of a strategy, which chooses each step when a worker is free for it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from engines.events import Bookmark, EvaluationJob, RunJob, TrialJob
from explore.space.space import Run, Space
from explore.store.recorder import Recorder
from explore.store.schema import FAILED, PAUSED, PRUNED
from explore.store.scorebook import Scorebook
from explore.strategies import strategy_named
from explore.strategies.history import Entry, Step
from explore.strategies.live import StoredHistory


class Campaign:
    """Each worker's allowance is the time until a cap, since a reserved core costs even if idle."""

    def __init__(
        self,
        space: Space,
        recorder: Recorder,
        max_trials: int | None,
        workers: int,
        crowding: float,
        *,
        retry_failed: bool = False,
    ) -> None:
        self._space, self._recorder, self._workers = space, recorder, workers
        database, study, trials = recorder.database, recorder.study, recorder.trials
        self._history = StoredHistory(space, database, study, trials.values(), crowding)
        if max_trials is not None:
            self._history.room = max_trials - len(trials)
        self._strategy = strategy_named(space.strategy, self._history, space.seed)
        failed = (entry.run for entry in self._history.entries if entry.state == FAILED)
        self._retries = [Step(run, self._history.last_stage) for run in failed if retry_failed]
        self._deadline = math.inf
        self._answers: dict[bool, Step | None] = {}  # with the cap and without, until news comes
        self._under_way: dict[Entry, float] = {}  # each began at this time, less its training

    @property
    def finished(self) -> int:
        return sum(entry.state != PAUSED for entry in self._history.entries)

    @property
    def total(self) -> int:
        """So far: there is no telling how many it will start."""
        return len(self._history.entries)

    @property
    def is_capped(self) -> bool:
        history = self._history
        return history.room <= 0 and self.total < history.domain.size * self._space.repeats

    @property
    def is_busy(self) -> bool:
        return bool(self._under_way)

    @property
    def step(self) -> Step | None:
        """The next."""
        return self._answer(is_capped=True)

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def waiting(self, most: int) -> int:
        """As if there were no cap on spending."""
        if not self._answer(is_capped=False):
            return 0
        history = self._history
        runs = min(history.domain.size * self._space.repeats, self.total + max(0, history.room))
        return int(min(most, runs))

    def advance(self, is_ready: Callable[[Run], bool]) -> Run | None:
        return step.run if (step := self.step) and not step.look else None

    def fits(self, saved: Callable[[Run], Bookmark]) -> bool:
        """Before the workers have started, it is too soon to settle on a step."""
        return bool(self._answers.get(True) or self._choose(self._deadline - time.monotonic()))

    def take(self) -> Run:
        step, self._answers = self.step, {}
        assert step, "only what was chosen is taken"
        if step in self._retries:
            self._retries.remove(step)
        entry = self._history.entry(step.run)
        entry.step, self._under_way[entry] = step, time.monotonic() - self._trained(entry)
        self._prune(self._strategy.prune(self._workers))
        return step.run

    def job(self, run: Run) -> RunJob:
        step = self.step
        assert step
        job = replace(self._space.job(run), pause_at_checkpoint=step.stage)
        return replace(job, games=self._games(step)) if isinstance(job, TrialJob) else job

    def evaluation_job(self, step: Step) -> EvaluationJob:
        """Returns the job of a later look. Raises InputError if its weights are gone."""
        run = step.run
        recorder, checkpoint = self._recorder, self._history.latest[self._history.entry(run)]
        scorebook, trial = Scorebook(recorder.database, recorder.study), recorder.trials[run.key]
        weights = scorebook.trained(trial.number, checkpoint, recorder.out).weights
        return self._space.job(run).as_evaluation(checkpoint, weights, self._games(step))

    def _games(self, step: Step) -> range:
        looks = (0, *self._history.domain.looks)
        return range(*looks[step.look : step.look + 2])

    def put_back(self, run: Run) -> None:
        """Whether it is taken up again is for the strategy to say."""
        self._settle(run)

    def finish(self, run: Run, seconds: float | None) -> None:
        began = self._under_way[entry := self._history.entry(run)]
        self._settle(run)
        entry.testing += max(0, time.monotonic() - began - self._trained(entry))

    def end_looks(self, run: Run) -> None:
        """Its latest checkpoint is unable to play, so it gets no more games in this call."""
        entry = self._settle(run)
        all_taken = entry.results[entry.stage]._replace(looks=len(self._history.domain.looks))
        entry.results = {**entry.results, entry.stage: all_taken}

    def seconds_left(self, running: Sequence[float], workers: int) -> float:
        """It may go on until a cap."""
        return math.inf

    def close(self) -> None:
        """If the strategy has no more to do, nothing that is paused will be needed."""
        if not (self.is_capped or self.is_busy or self.waiting(1)):
            self._prune([entry for entry in self._history.entries if entry.can_train])

    def _choose(self, allowance: float) -> Step | None:
        for step in self._retries:
            entry = self._history.entry(step.run)
            if self._strategy.can_finish(entry.design, 0, allowance):
                return step
        return self._strategy.choose(allowance)

    def _answer(self, *, is_capped: bool) -> Step | None:
        if is_capped not in self._answers:
            allowance = self._deadline - time.monotonic() if is_capped else math.inf
            self._answers[is_capped] = self._choose(allowance)
        return self._answers[is_capped]

    def _settle(self, run: Run) -> Entry:
        entry = self._history.reread(self._recorder.trials[run.key])
        del self._under_way[entry]
        entry.step, self._answers = None, {}
        return entry

    def _trained(self, entry: Entry) -> float:
        """A paused trial has gone on from its latest checkpoint to the end of an iteration."""
        return self._recorder.bookmark(entry.run).train_seconds or entry.training

    def _prune(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            entry.state = PRUNED
            self._recorder.prune(self._recorder.trials[entry.run.key])
