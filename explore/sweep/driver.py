"""Hands out programmes' jobs, and records what comes back. It is the study's only writer."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from engines.events import Ended, Event, Span
from explore.errors import SweepError
from explore.sweep.books import Books
from explore.sweep.caps import Caps
from explore.sweep.executor import Executor, Lost
from explore.sweep.programme import Errand, Programme
from measure.ledger import Account, Usage

INTERRUPTED = "interrupted"
_POLL_SECONDS = 0.2


@dataclass
class _Task:
    """What a busy worker is doing: an errand, or with none its start-up."""

    errand: Errand | None = None
    reported_until: float = field(default_factory=time.monotonic)


@dataclass
class Driver:
    programmes: Sequence[Programme]  # a free worker goes to the first that has a job for it
    caps: Caps
    workers: int
    executor: Executor
    books: Books
    interrupt: threading.Event
    _tasks: dict[int, _Task] = field(default_factory=dict, init=False)
    _idle: list[int] = field(default_factory=list, init=False)
    _capped: set[Programme] = field(default_factory=set, init=False)
    _stopped_by: str | None = field(default=None, init=False)

    def run(self) -> str | None:
        """Returns what ended the work early: a cap's name, INTERRUPTED, or None."""
        try:
            for _ in range(self.workers):
                self._start_worker()
            while self._tasks and (seconds_left := self._seconds_left()) > 0:
                if received := self.executor.receive(min(_POLL_SECONDS, seconds_left)):
                    self._handle(*received)
                tasks = self._tasks.values()
                self.books.update(min((task.reported_until for task in tasks), default=math.inf))
        finally:
            self._wind_up()
        return self._stopped_by

    def _seconds_left(self) -> float:
        spend = self.books.spend()
        seconds_left, cap = (
            (0, INTERRUPTED) if self.interrupt.is_set() else self.caps.nearest(spend)
        )
        if seconds_left <= 0:
            self._stopped_by = cap
        for programme in self.programmes:
            programme.show(spend, seconds_left)
        return seconds_left

    def _handle(self, worker: int, event: Event | Lost) -> None:
        if worker in self._idle:  # it can only have died
            self._idle.remove(worker)
        if worker not in self._tasks:
            return
        self._record(worker, event)
        if isinstance(event, Ended):
            self._idle.append(worker)
        if isinstance(event, Ended | Lost):  # which others may have been waiting for
            while self._idle and (programme := self._next_programme()):
                task = self._tasks[free := self._idle.pop()] = _Task()
                task.errand = programme.start(partial(self.executor.submit, free))
        if isinstance(event, Lost) and self._next_programme():
            self._start_worker()

    def _record(self, worker: int, event: Event | Lost) -> None:
        task = self._tasks[worker]
        errand = task.errand
        match event:
            case Span(phase, _, start, end, cpu_seconds, work):
                account = errand.account(event) if errand else Account(phase.value)
                self.books.add_usage(Usage(account, start, end, cpu_seconds, work))
                task.reported_until = end
            case Ended(failure) | Lost(failure):
                del self._tasks[worker]
                if errand:
                    errand.end(failure)
                elif failure:
                    raise SweepError(f"a worker could not start: {failure}")
            case _ if errand:
                errand.record(event)

    def _next_programme(self) -> Programme | None:
        """A job that a cap would cut short is not started: all its cost would be wasted."""
        for programme in self.programmes:
            if programme not in self._capped and programme.has_more():
                seconds_left, cap = self.caps.nearest(self.books.spend())
                if programme.fits(seconds_left):
                    return programme
                self._capped.add(programme)
                self._stopped_by = cap
        return None

    def _start_worker(self) -> None:
        task = _Task()
        self._tasks[self.executor.start()] = task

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
                if task.errand:
                    task.errand.pause()
