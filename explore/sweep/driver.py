"""What the driver is given to run: a study's trials, its leaders' bouts, or a forecast's probes."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeAlias

from engines.events import Event, JobEnded, Phase, PhaseSpan, ResultEvent
from engines.jobs import Job
from explore.errors import InputError, SweepError
from explore.store.queries import MAX_LOST_ATTEMPTS
from explore.sweep.accounting import CostTracker
from explore.sweep.executor import Executor, WorkerLost
from explore.sweep.limits import Caps, Spend, Watchdog
from measure.ledger import Account

Submit: TypeAlias = Callable[[Job], None]


class JobHandle(Protocol):
    """A job that a worker is doing."""

    def account(self, span: PhaseSpan) -> Account: ...
    def record(self, event: ResultEvent) -> None: ...
    def end(self, ending: JobEnded) -> None: ...

    def lose(self, reason: str) -> None:
        """Its worker died, which may be no fault of the job's."""

    def pause(self) -> None:
        """It was stopped from outside."""


class JobSource(Protocol):
    def has_more(self) -> bool: ...

    def wants(self, most: int) -> int:
        """The workers that it could use at once, up to `most`."""

    def fits(self, seconds: float) -> bool:
        """Whether the next job is worth starting with this long to go."""

    def start(self, submit: Submit) -> JobHandle: ...

    def show(self, spend: Spend, seconds_left: float) -> None:
        """Is told, several times a second, the spend and the time until a cap."""


# Hands out programmes' jobs, and records what comes back. It is the study's only writer.

INTERRUPTED = "interrupted"
_POLL_SECONDS = 0.2
_SPELL_SECONDS = 0.05  # of taking events, between looks at the caps and the books


@dataclass
class _Task:
    """What a busy worker is doing: an errand, or with none its start-up."""

    errand: JobHandle | None = None
    reported_until: float = field(default_factory=time.monotonic)
    checkpoint: int = 0  # that its latest span led to
    cores: int = 1


@dataclass
class Driver:
    programmes: Sequence[JobSource]  # a free worker goes to the first that has a job for it
    caps: Caps
    workers: int  # to start with
    executor: Executor
    watchdog: Watchdog
    cost_tracker: CostTracker
    interrupt: threading.Event
    _tasks: dict[int, _Task] = field(default_factory=dict, init=False)
    _starting: set[int] = field(default_factory=set, init=False)
    _idle: list[int] = field(default_factory=list, init=False)
    _capped: set[JobSource] = field(default_factory=set, init=False)
    _stopped_by: str | None = field(default=None, init=False)
    _has_begun: bool = field(default=False, init=False)  # since some worker was ready
    _false_starts: int = field(default=0, init=False)  # in a row

    def run(self) -> str | None:
        """Returns what ended the work early: a cap's name, INTERRUPTED, or None."""
        try:
            self._hire(self.workers)
            self._work()
            self.executor.close()
            self._drain(only_spans=False)
        except BaseException:
            self.executor.close()
            # A write has failed, so a later event could call a trial complete that has a gap.
            with contextlib.suppress(SweepError, InputError):  # the first error tells why
                self._drain(only_spans=True)
            with contextlib.suppress(SweepError):
                self._close()
            raise
        self._close()
        return self._stopped_by

    def _work(self) -> None:
        slots, tasks = self.executor.slots, self._tasks.items()
        while self._is_busy and (seconds_left := self._seconds_left()) > 0:
            self._take_events(min(_POLL_SECONDS, seconds_left, self.cost_tracker.seconds_until_due))
            if slots != self.executor.slots:
                slots = self.executor.slots
                self._hand_out()
            self.watchdog.patrol((worker, not task.errand) for worker, task in tasks)
            self.cost_tracker.update((worker, task.reported_until) for worker, task in tasks)

    @property
    def _is_busy(self) -> bool:
        """A worker that may queue for hours is not waited for, if no job is left for it."""
        if len(self._tasks) > len(self._starting):
            return True
        return bool(self._starting and (not self._has_begun or self._next_programme()))

    def _take_events(self, patience: float) -> None:
        received, until = self.executor.receive(patience), time.monotonic() + _SPELL_SECONDS
        while received:
            self._handle(*received)
            received = self.executor.receive(0) if time.monotonic() < until else None

    def _seconds_left(self) -> float:
        spend = self.cost_tracker.spend()
        seconds_left, cap = (
            (0, INTERRUPTED) if self.interrupt.is_set() else self.caps.nearest(spend)
        )
        if seconds_left <= 0:
            self._stopped_by = cap
        for programme in self.programmes:
            programme.show(spend, seconds_left)
        return seconds_left

    def _handle(self, worker: int, event: Event | WorkerLost) -> None:
        if isinstance(event, WorkerLost):
            if self.interrupt.is_set():  # a scheduler signals the workers too, and that is a pause
                return
            self._bury(worker, event.reason)
        else:
            self.watchdog.hear(worker)
            self._record(worker, event)
            if not isinstance(event, JobEnded):
                return
            if worker not in self.watchdog.verdicts:
                self._idle.append(worker)
        self._hand_out()  # other workers may have been waiting for this one's job to end

    def _hand_out(self) -> None:
        self._idle = list(filter(self.executor.is_open, self._idle))
        while self._idle and (programme := self._next_programme()):
            task = self._tasks[free := self._idle.pop()] = _Task()
            task.errand = programme.start(partial(self.executor.submit, free))
        if self._idle or (room := self.executor.slots - len(self._tasks)) <= 0:
            return
        if programme := self._next_programme():
            starting = len(self._starting)
            self._hire(max(1, programme.wants(starting + room)) - starting)

    def _record(self, worker: int, event: Event) -> None:
        task = self._tasks[worker]
        errand = task.errand
        match event:
            case PhaseSpan():
                for part in event.parts:
                    account = errand.account(part) if errand else Account(part.phase.value)
                    self.cost_tracker.add(worker, account, part)
                task.reported_until, task.checkpoint = event.end, event.checkpoint
                task.cores = event.cores
            case JobEnded(failure):
                self._end_task(worker)
                if errand:
                    errand.end(event)
                elif failure:
                    raise SweepError(f"a worker could not start: {failure}")
                else:
                    self._false_starts, self._has_begun = 0, True
            case _ if errand:
                errand.record(event)

    def _bury(self, worker: int, reason: str) -> None:
        """One that we stopped fails its job, which pays for its silence too."""
        if worker in self._idle:
            self._idle.remove(worker)
        if (task := self._tasks.get(worker)) is None:
            return
        if verdict := self.watchdog.verdicts.get(worker):
            silence = task.reported_until, time.monotonic(), verdict.silent_cpu_seconds
            self._record(worker, PhaseSpan(Phase.STALLED, task.checkpoint, *silence, 0, task.cores))
            self._record(worker, JobEnded(verdict.reason))
            return
        self._end_task(worker)
        if task.errand:
            task.errand.lose(reason)
            return
        self._false_starts += 1
        if self._false_starts >= MAX_LOST_ATTEMPTS + self.executor.slots:
            raise SweepError(f"a worker could not start: {reason}")

    def _next_programme(self) -> JobSource | None:
        """A job that a cap would cut short is not started: its cost might be wasted."""
        for programme in self.programmes:
            if programme not in self._capped and programme.has_more():
                seconds_left, cap = self.caps.nearest(self.cost_tracker.spend())
                if programme.fits(seconds_left):
                    return programme
                self._capped.add(programme)
                self._stopped_by = cap
        return None

    def _hire(self, count: int) -> None:
        for _ in range(count):
            task = _Task()
            self._tasks[worker := self.executor.start()] = task
            self._starting.add(worker)

    def _end_task(self, worker: int) -> None:
        del self._tasks[worker]
        self._starting.discard(worker)

    def _drain(self, *, only_spans: bool) -> None:
        """Keeps what the stopped workers had reported."""
        while received := self.executor.receive(0):
            worker, event = received
            if worker not in self._tasks or isinstance(event, WorkerLost):
                continue
            if isinstance(event, PhaseSpan) or not only_spans:
                self._record(worker, event)

    def _close(self) -> None:
        with contextlib.ExitStack() as steps:  # each is tried, even if one fails
            for task in self._tasks.values():
                if task.errand:
                    steps.callback(task.errand.pause)
            self.cost_tracker.close()
