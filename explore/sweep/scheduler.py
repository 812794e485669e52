"""Decides which step a live sweep takes next, under any strategy."""

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from engines.jobs import EvaluationJob, RunJob, TrialJob
from explore.estimator import RuntimeEstimator
from explore.space.space import Run, Space
from explore.store.matches import MatchStore
from explore.store.schema import COMPLETE, FAILED, PAUSED, PRUNED
from explore.store.writer import StudyWriter
from explore.strategies import strategy_class
from explore.strategies.history import RunRecord, Step, StoredHistory

_MAX_QUEUED = 1000  # the most blocked runs to queue, while looking for a ready one


class StepScheduler(ABC):
    """The order of some trials' steps. An `allowance` is the seconds that they may still take."""

    finals_stage: str | None = None  # of the new trials that it offers
    doublings = 0  # of their budget

    @property
    @abstractmethod
    def is_busy(self) -> bool:
        """Whether any step is under way."""

    @property
    @abstractmethod
    def finished(self) -> int:
        """The number of runs that need no more training."""

    @property
    @abstractmethod
    def total(self) -> int:
        """The number of runs that there will be, or if that is unknown, those so far."""

    @abstractmethod
    def seconds_left(self, running_seconds: Sequence[float]) -> float:
        """Returns the time until the last trial ends, given the seconds that each running has had.

        That is infinite if there is no telling.
        """

    @abstractmethod
    def workers_wanted(self, limit: int) -> int:
        """Returns how many workers, up to `limit`, it could use if there were no cap on spending.

        That is 0 only if it has nothing to start.
        """

    @abstractmethod
    def next_step(self, allowance: float) -> Step | None:
        """Returns the step to take next, or None if none can start now. `fits` may yet deny it."""

    @abstractmethod
    def fits(self, allowance: float) -> bool:
        """Returns whether the next step is expected to end within `allowance`."""

    @abstractmethod
    def training_job(self, step: Step) -> RunJob:
        """Returns the job for a `step` that trains."""

    @abstractmethod
    def start(self, step: Step) -> None:
        """Records that `step` is under way."""

    @abstractmethod
    def finish(self, run: Run, full_run_seconds: float | None = None) -> None:
        """Records the end of a step of `run`, with its seconds if the step was the full run."""

    @abstractmethod
    def put_back(self, run: Run) -> None:
        """Records that a step of `run` was stopped before its end, through no fault of its own."""


@dataclass(eq=False)
class TrialScheduler(StepScheduler):
    """Offers the steps of its own queue first, and then those that the space's strategy chooses.

    The queue has the failed runs to retry, and runs that wait for the trial that they start from.
    For a strategy that is not adaptive, such as the grid, it also has the runs that were stopped.
    An adaptive strategy decides for itself whether to resume those.

    Every worker has all of an `allowance`, since a reserved core costs the same, busy or idle.
    """

    space: Space
    writer: StudyWriter  # of the space's study
    estimator: RuntimeEstimator  # each whole run is added to it
    workers: int
    max_trials: int | None = None  # the cap on the study's trials
    retry_failed: bool = False
    is_ready: Callable[[Run], bool] = lambda run: True  # whether it need not wait for another run

    def __post_init__(self) -> None:
        space, writer, trials = self.space, self.writer, self.writer.trials.values()
        strategy = strategy_class(space.strategy)
        self.is_adaptive = adaptive = strategy.is_adaptive
        self._history = history = StoredHistory(
            space, writer.database, writer.study, trials, self.estimator, with_results=adaptive
        )
        if self.max_trials is not None:
            history.runs_left = self.max_trials - len(trials)
        self._strategy = strategy(history, space.seed)
        self._space_runs = history.domain.size * space.repeats if self.is_adaptive else space.runs
        self._queue = deque(
            Step(record.run, history.domain.last_stage)
            for record in history.records
            if (self.retry_failed and record.state == FAILED)
            or (not self.is_adaptive and record.state not in (COMPLETE, FAILED))
        )
        # The strategy's choice within the allowance, and with no cap, until the history changes.
        self._choices: dict[str, Step | None] = {}
        self._running: dict[RunRecord, float] = {}  # start times, less any earlier training

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def is_capped(self) -> bool:
        """Whether the cap on trials holds any run back."""
        return self._history.runs_left <= 0 and len(self._history.records) < self._space_runs

    @property
    def finished(self) -> int:
        records = self._history.records
        if self.is_adaptive:
            return sum(record.state != PAUSED for record in records)
        return len(records) - len(self._queue) - len(self._running)

    @property
    def total(self) -> int:
        return len(self._history.records) if self.is_adaptive else int(self._max_runs)

    def seconds_left(self, running_seconds: Sequence[float]) -> float:
        if self.is_adaptive:
            return math.inf
        run_seconds = sum(self.estimator.mean)
        free_in = [0.0] * (self.workers - len(running_seconds))
        free_in += sorted(max(0, run_seconds - seconds) for seconds in running_seconds)
        if (unstarted := self.total - self.finished - len(running_seconds)) <= 0:
            return free_in[-1]
        rounds, last_worker = divmod(unstarted - 1, self.workers)
        return free_in[last_worker] + (rounds + 1) * run_seconds

    def workers_wanted(self, limit: int) -> int:
        if not (self._queue or self._choose("uncapped", math.inf)):
            return 0
        if self.is_adaptive:  # any run may get more games
            return int(min(limit, self._max_runs))
        return min(limit, max(1, self.total - self.finished - len(self._running)))

    def next_step(self, allowance: float) -> Step | None:
        if step := self._next_queued(allowance):
            return step
        while len(self._queue) < _MAX_QUEUED or self.is_adaptive:
            step = self._choose("capped", allowance)
            if step is None or self.is_ready(step.run):
                return step
            self._history.record_of(step.run)  # so that the strategy goes on to another
            self._queue.append(step)
            self._choices.clear()
        return None

    def fits(self, allowance: float) -> bool:
        if not self.is_adaptive:
            step = self.next_step(allowance)
            return bool(step and self._can_finish(step.run, allowance))
        # A choice is not kept here, since the allowance shrinks while the workers start.
        step = self._next_queued(allowance) or self._choices.get("capped")
        return bool(step or self._strategy.choose(allowance))

    def training_job(self, step: Step) -> RunJob:
        job = self.space.job(step.run)
        if isinstance(job, TrialJob):
            job = replace(job, keeps_last_state=True)
        if not self.is_adaptive:
            return job
        job = replace(job, pause_at_checkpoint=step.stage)
        return replace(job, games=self._games(step)) if isinstance(job, TrialJob) else job

    def evaluation_job(self, step: Step) -> EvaluationJob:
        """Returns the job for a `step` that only plays, or raises InputError without weights."""
        writer, run = self.writer, step.run
        checkpoint = self._history.latest_checkpoint[self._history.record_of(run)]
        store = MatchStore(writer.database, writer.study)
        agent = store.load_agent(writer.trials[run.key].number, checkpoint, writer.out)
        return self.space.job(run).as_evaluation(checkpoint, agent.weights, self._games(step))

    def start(self, step: Step) -> None:
        """Records that `step` is under way, and prunes the runs that the strategy then gives up."""
        if step in self._queue:
            self._queue.remove(step)
        record = self._history.record_of(step.run)
        record.step = step
        self._running[record] = time.monotonic() - self._train_seconds(record)
        self._choices.clear()
        self._prune(self._strategy.prune(self.workers))

    def finish(self, run: Run, full_run_seconds: float | None = None) -> None:
        record = self._history.record_of(run)
        started = self._running[record]
        self._end_step(run)
        record.evaluation_cost += max(0, time.monotonic() - started - self._train_seconds(record))
        if full_run_seconds is not None:
            self.estimator.add_duration(run, full_run_seconds)

    def put_back(self, run: Run) -> None:
        self._end_step(run)
        if not self.is_adaptive:
            self._queue.appendleft(Step(run, self._history.domain.last_stage))

    def skip_rounds(self, run: Run) -> None:
        """Ends the step of a `run` whose checkpoint cannot play, and offers it no more games."""
        record, rounds = self._end_step(run), len(self._history.domain.round_games)
        record.results[record.stage] = record.latest._replace(rounds=rounds)

    def close(self) -> None:
        """Prunes the paused runs if the strategy has no more to do, since none will be resumed."""
        if not (self.is_capped or self.is_busy or self.workers_wanted(1)):
            self._prune([record for record in self._history.records if record.can_train])

    @property
    def _max_runs(self) -> float:
        """The runs so far, with all that the space and the cap on trials still allow."""
        started = len(self._history.records)
        return started + max(0, min(self._history.runs_left, self._space_runs - started))

    def _next_queued(self, allowance: float) -> Step | None:
        """Returns the first queued step that is ready.

        An adaptive strategy has no order to keep, so a step that does not fit is passed over.
        """
        for step in self._queue:
            if self.is_ready(step.run) and (
                not self.is_adaptive or self._can_finish(step.run, allowance)
            ):
                return step
        return None

    def _can_finish(self, run: Run, allowance: float) -> bool:
        """Returns whether what is left of a run, after its snapshot, fits in `allowance`.

        Until some run is timed, only a time budget is compared: a mere guess holds nothing back.
        """
        budget, done = self.space.job(run).budget, self.writer.resume_point(run)
        if self.estimator.is_calibrated:
            seconds = sum(self.estimator.predict(run))
        else:
            seconds = (budget.seconds or 0) if budget.fills_time else 0
        return (1 - budget.fraction_used(done.train_seconds, done.iterations)) * seconds < allowance

    def _choose(self, case: str, allowance: float) -> Step | None:
        if case not in self._choices:
            self._choices[case] = self._strategy.choose(allowance)
        return self._choices[case]

    def _games(self, step: Step) -> range:
        """Returns the numbers of the evaluation games in the step's round."""
        bounds = (0, *self._history.domain.round_games)
        return range(bounds[step.eval_round], bounds[step.eval_round + 1])

    def _end_step(self, run: Run) -> RunRecord:
        record = self._history.refresh(self.writer.trials[run.key])
        record.step = None
        del self._running[record]
        self._choices.clear()
        return record

    def _train_seconds(self, record: RunRecord) -> float:
        """Returns a run's training so far. If paused, it has gone on past its last checkpoint."""
        return self.writer.resume_point(record.run).train_seconds or record.training_cost

    def _prune(self, records: Sequence[RunRecord]) -> None:
        for record in records:
            record.state = PRUNED
            self.writer.prune(self.writer.trials[record.run.key])
