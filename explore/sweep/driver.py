"""Hands out jobs, and records what comes back. It is the study's only writer."""

import math
import threading
import time
from dataclasses import dataclass, field

from engines.events import Checkpoint, Ended, Event, Iteration, Span
from explore.errors import SweepError
from explore.space.space import Space
from explore.store.recorder import Recorder
from explore.store.trials import Trial
from explore.sweep.agenda import Agenda
from explore.sweep.books import Books
from explore.sweep.caps import Caps
from explore.sweep.executor import Executor, Lost
from explore.sweep.progress import Display, Progress
from measure.ledger import Account, Usage

INTERRUPTED = "interrupted"
_POLL_SECONDS = 0.2


@dataclass
class _Task:
    """What a busy worker is doing: a trial, or with none its start-up."""

    trial: Trial | None
    started: float = field(default_factory=time.monotonic)
    reported_until: float = field(default_factory=time.monotonic)
    checkpoints: list[Checkpoint] = field(default_factory=list)  # the first and the latest


@dataclass
class Driver:
    space: Space
    agenda: Agenda
    caps: Caps
    workers: int
    executor: Executor
    recorder: Recorder
    books: Books
    display: Display
    interrupt: threading.Event
    _tasks: dict[int, _Task] = field(default_factory=dict, init=False)
    _stopped_by: str | None = field(default=None, init=False)

    def run(self) -> str | None:
        """Returns what ended the sweep early: a cap's name, INTERRUPTED, or None."""
        try:
            for _ in range(self.workers):
                self._start_worker()
            while self._tasks and not self._must_stop():
                if received := self.executor.receive(_POLL_SECONDS):
                    self._handle(*received)
                tasks = self._tasks.values()
                self.books.update(min((task.reported_until for task in tasks), default=math.inf))
                self.display.update(self._progress())
        finally:
            self._wind_up()
        return self._stopped_by

    def _must_stop(self) -> bool:
        seconds_left, cap = self.caps.nearest(self.books.spend())
        if self.interrupt.is_set():
            self._stopped_by = INTERRUPTED
        elif seconds_left <= 0:
            self._stopped_by = cap
        return self.interrupt.is_set() or seconds_left <= 0

    def _handle(self, worker: int, event: Event | Lost) -> None:
        if worker not in self._tasks:  # one with nothing left to do has died
            return
        self._record(worker, event)
        if isinstance(event, Ended) and self._may_start_trial():
            self._start_trial(worker)
        elif isinstance(event, Lost) and self._may_start_trial():
            self._start_worker()

    def _record(self, worker: int, event: Event | Lost) -> None:
        task = self._tasks[worker]
        trial = task.trial
        match event:
            case Span(phase, checkpoint, start, end, cpu_seconds, work):
                account = Account(phase.value)
                if trial:
                    account = Account(phase.value, trial.number, trial.attempt, checkpoint)
                self.books.add_usage(Usage(account, start, end, cpu_seconds, work))
                task.reported_until = end
            case Iteration() if trial:
                self.recorder.add_iteration(trial, event)
            case Checkpoint() if trial:
                self.recorder.add_checkpoint(trial, event)
                task.checkpoints[1:] = [event]
            case Ended(failure) | Lost(failure):
                del self._tasks[worker]
                if trial:
                    self.recorder.end(trial, failure)
                    self.agenda.finish(None if failure else time.monotonic() - task.started)
                    self.display.trial_ended(trial, task.checkpoints, failure, self._progress())
                elif failure:
                    raise SweepError(f"a worker could not start: {failure}")

    def _may_start_trial(self) -> bool:
        """A trial that a cap would cut short is not started: all its cost would be wasted."""
        if not self.agenda.waiting(1):
            return False
        seconds_left, cap = self.caps.nearest(self.books.spend())
        if not self.agenda.fits(seconds_left):
            self._stopped_by = cap
        return self._stopped_by is None

    def _start_worker(self) -> None:
        task = _Task(None)
        self._tasks[self.executor.start()] = task

    def _start_trial(self, worker: int) -> None:
        run = self.agenda.take()
        job, task = self.space.job(run), _Task(None)
        self._tasks[worker] = task
        self.executor.submit(worker, job)  # first, so that the worker does not wait for the disk
        task.trial = self.recorder.begin(run, job.seed)

    def _wind_up(self) -> None:
        """Stops the workers, keeps all that they had reported, and closes the books."""
        self.executor.close()
        try:
            while received := self.executor.receive(0):
                worker, event = received
                if worker in self._tasks and not isinstance(event, Lost):
                    self._record(worker, event)
        finally:
            self.books.close()
            for task in self._tasks.values():
                if task.trial:
                    self.recorder.pause(task.trial)

    def _progress(self) -> Progress:
        agenda, spend, now = self.agenda, self.books.spend(), time.monotonic()
        running = [(task.trial, now - task.started) for task in self._tasks.values() if task.trial]
        needed = agenda.seconds_left([seconds for _, seconds in running], self.workers)
        seconds_left = max(0, min(needed, self.caps.nearest(spend)[0]))
        return Progress(agenda.finished, agenda.total, spend, seconds_left, running)
