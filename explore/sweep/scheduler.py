"""What a sweep has still to do, and how long that will take."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from engines.events import ResumePoint
from engines.jobs import EvaluationJob, RunJob, TrialJob
from explore.estimator import RuntimeEstimator
from explore.space.space import Run, Space
from explore.store.matches import MatchStore
from explore.store.queries import StoredTrial
from explore.store.schema import FAILED, PAUSED, PRUNED
from explore.store.writer import StudyWriter
from explore.strategies import create_strategy
from explore.strategies.history import RunRecord, Step, StoredHistory

_MOST_PASSED = 1000  # runs that wait for another, in the search for one that does not


class TrialScheduler(Protocol):
    """The grid's is below. Any other strategy's is a `Campaign`."""

    @property
    def finished(self) -> int: ...

    @property
    def total(self) -> int: ...

    @property
    def is_capped(self) -> bool:
        """Whether the cap on trials holds any back."""

    @property
    def is_busy(self) -> bool:
        """Whether it awaits a result, from which more runs may follow."""

    def allow(self, seconds: float) -> None:
        """Is told the time that trials may still take."""

    def waiting(self, most: int) -> int:
        """How many workers it could use, up to `most`."""

    def advance(self, is_ready: Callable[[Run], bool]) -> Run | None:
        """Makes a run that is ready the next, and returns it."""

    def fits(self, saved: Callable[[Run], ResumePoint]) -> bool:
        """Whether there is time for the next."""

    def job(self, run: Run) -> RunJob:
        """For the next, before it is taken."""

    def take(self) -> Run: ...

    def put_back(self, run: Run) -> None:
        """Its worker was lost."""

    def finish(self, run: Run, seconds: float | None) -> None:
        """Its job has ended. The time is None unless it ran whole, in one go."""

    def seconds_left(self, running: Sequence[float], workers: int) -> float:
        """Until the last trial ends, given the seconds that the running ones have had."""

    def close(self) -> None:
        """The call is over."""


class GridScheduler:
    """The space's unfinished runs, in its order, as far as the cap on trials allows."""

    is_busy = False

    def __init__(
        self,
        space: Space,
        trials: Mapping[str, StoredTrial],
        max_trials: int | None,
        estimator: RuntimeEstimator,
        *,
        retry_failed: bool = False,
    ) -> None:
        ours = [trial for trial in trials.values() if trial.run in space]
        stopped = [t.run for t in ours if not t.is_finished or (retry_failed and t.state == FAILED)]
        self.finished = len(ours) - len(stopped)
        unstarted = max(0, space.runs - len(ours))
        room = None if max_trials is None else max(0, max_trials - len(trials))
        to_start = unstarted if room is None else min(room, unstarted)
        self.is_capped, self.total = to_start < unstarted, len(ours) + to_start
        started = set(trials)
        fresh = itertools.islice((run for run in space if run.key not in started), room)
        self._runs: Iterator[Run] = itertools.chain(stopped, fresh)
        self._ahead: deque[Run] = deque()
        self._space, self._pace, self._allowed = space, estimator, math.inf

    def allow(self, seconds: float) -> None:
        self._allowed = seconds

    def waiting(self, most: int) -> int:
        self._ahead.extend(itertools.islice(self._runs, max(0, most - len(self._ahead))))
        return min(most, len(self._ahead))

    def advance(self, is_ready: Callable[[Run], bool]) -> Run | None:
        for place in range(_MOST_PASSED):
            if self.waiting(place + 1) <= place:
                break
            if is_ready(run := self._ahead[place]):
                del self._ahead[place]
                self._ahead.appendleft(run)
                return run
        return None

    def job(self, run: Run) -> RunJob:
        return self._space.job(run)

    def take(self) -> Run:
        self.waiting(1)
        return self._ahead.popleft()

    def put_back(self, run: Run) -> None:
        self._ahead.appendleft(run)

    def finish(self, run: Run, seconds: float | None) -> None:
        self.finished += 1
        if seconds is not None:
            self._pace.add(run, seconds)

    def seconds_left(self, running: Sequence[float], workers: int) -> float:
        each, waiting = sum(self._pace.mean), self.total - self.finished - len(running)
        free_in = sorted(max(0, each - seconds) for seconds in running)
        free_in = [0.0] * (workers - len(running)) + free_in
        if waiting <= 0:
            return free_in[-1]
        rounds, last_worker = divmod(waiting - 1, workers)
        return free_in[last_worker] + (rounds + 1) * each

    def fits(self, saved: Callable[[Run], ResumePoint]) -> bool:
        """A mere guess holds none back."""
        self.waiting(1)
        budget, done = self._space.job(run := self._ahead[0]).budget, saved(run)
        share_left = 1 - budget.fraction_used(done.train_seconds, done.iterations)
        if self._pace.is_measured:
            return self._allowed > share_left * sum(self._pace.of(run))
        return self._allowed > share_left * (budget.seconds or 0) * budget.fills_time

    def close(self) -> None:
        pass


# The agenda of a strategy, which chooses each step when a worker is free for it.


class AdaptiveScheduler:
    """Each worker's allowance is the time until a cap, since a reserved core costs even if idle."""

    def __init__(
        self,
        space: Space,
        writer: StudyWriter,
        max_trials: int | None,
        workers: int,
        oversubscription: float,
        *,
        retry_failed: bool = False,
    ) -> None:
        self._space, self._writer, self._workers = space, writer, workers
        database, study, trials = writer.database, writer.study, writer.trials
        self._history = StoredHistory(space, database, study, trials.values(), oversubscription)
        if max_trials is not None:
            self._history.room = max_trials - len(trials)
        self._strategy = create_strategy(space.strategy, self._history, space.seed)
        failed = (entry.run for entry in self._history.entries if entry.state == FAILED)
        self._retries = [Step(run, self._history.last_stage) for run in failed if retry_failed]
        self._deadline = math.inf
        self._answers: dict[bool, Step | None] = {}  # with the cap and without, until news comes
        self._under_way: dict[RunRecord, float] = {}  # each began at this time, less its training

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

    def fits(self, saved: Callable[[Run], ResumePoint]) -> bool:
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
        writer, checkpoint = self._writer, self._history.latest[self._history.entry(run)]
        match_store, trial = MatchStore(writer.database, writer.study), writer.trials[run.key]
        weights = match_store.trained(trial.number, checkpoint, writer.out).weights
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

    def _settle(self, run: Run) -> RunRecord:
        entry = self._history.reread(self._writer.trials[run.key])
        del self._under_way[entry]
        entry.step, self._answers = None, {}
        return entry

    def _trained(self, entry: RunRecord) -> float:
        """A paused trial has gone on from its latest checkpoint to the end of an iteration."""
        return self._writer.resume_point(entry.run).train_seconds or entry.training

    def _prune(self, entries: Sequence[RunRecord]) -> None:
        for entry in entries:
            entry.state = PRUNED
            self._writer.prune(self._writer.trials[entry.run.key])
