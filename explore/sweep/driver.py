"""The event loop, which gives jobs to workers and records what comes back.

The driver knows no kind of job. It takes them from `JobSource`s (trials, rating matches or probes),
and passes each job's events to its `JobHandle`. All of a study's writes are made from this loop.
"""

import contextlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

from engines.events import Event, JobEnded, Message, Phase, PhaseSpan, ResultEvent
from engines.jobs import Job
from explore.errors import InputError, SweepError
from explore.store.ledger import LedgerWriter
from explore.store.queries import MAX_LOST_ATTEMPTS
from explore.sweep.accounting import CostTracker
from explore.sweep.executor import Executor, WorkerLost
from explore.sweep.limits import Caps, Spend, Watchdog
from measure.ledger import Account

INTERRUPTED = "interrupted"
_POLL_SECONDS = 0.2
_EVENT_BATCH_SECONDS = 0.05  # of handling events, before the caps and the meter get their turn

_log = logging.getLogger(__name__)

Submit: TypeAlias = Callable[[Job | Message], None]  # a job, and then any messages for it


class JobHandle(ABC):
    """Receives the events of one running job. The last call is `end`, `lose` or `pause`."""

    is_trial = False  # whether the job's costs are a trial's
    is_auxiliary = False  # whether it runs beside a trial's own job, and so adds no wall time

    def account(self, span: PhaseSpan) -> Account:
        """Returns the ledger account that pays for `span`. By default that is overhead."""
        return Account(span.phase.value)

    def placed(self, ledger_writer: LedgerWriter) -> None:  # noqa: B027 (optional)
        """Is told the `ledger_writer` of the job's host, before any event."""

    @abstractmethod
    def record(self, event: ResultEvent) -> None:
        """Stores an `event` that carries a result."""

    @abstractmethod
    def end(self, event: JobEnded) -> None:
        """Handles the job's last `event`, which says whether it failed."""

    @abstractmethod
    def lose(self, reason: str) -> None:
        """Handles the death of the job's worker for this `reason`, which may not be its fault."""

    def pause(self) -> None:  # noqa: B027 (optional)
        """Handles the job's being stopped by a cap, an interrupt or an error."""


class JobSource(ABC):
    """A supply of jobs for the driver. In all its methods, `seconds_left` is the time to a cap."""

    @abstractmethod
    def prepare(self, seconds_left: float) -> bool:
        """Builds the next job, and returns whether there is one that can start now.

        A job that cannot be built, as when its weights are gone, is recorded as failed.
        """

    def fits(self, seconds_left: float) -> bool:
        """Returns whether the next job is worth starting. If not, the source is not asked again."""
        return seconds_left > 0

    @abstractmethod
    def start(self, submit: Submit) -> JobHandle:
        """Passes the job that was just prepared to `submit`, and returns its handle."""

    @abstractmethod
    def workers_wanted(self, limit: int) -> int:
        """Returns how many workers it could use at once, up to `limit`."""

    def on_tick(self, spend: Spend, seconds_left: float) -> None:  # noqa: B027 (optional)
        """Does periodic work, several times a second, given the study's `spend` so far."""


@dataclass
class _BusyWorker:
    handle: JobHandle | None = None  # of its job; None while the worker starts
    reported_until: float = field(default_factory=time.monotonic)  # the end of its latest span
    checkpoint: int = 0  # the one that its latest span is charged to
    cores: int = 1  # that it reserved during that span


@dataclass
class Driver:
    """Runs the sources' jobs until none is left, a cap is reached or `interrupt` is set.

    An idle worker is kept, since a trial may be waiting for the one that it starts from.
    """

    sources: Sequence[JobSource]  # an idle worker goes to the first that has a job for it
    caps: Caps
    initial_workers: int
    executor: Executor
    watchdog: Watchdog
    cost_tracker: CostTracker
    interrupt: threading.Event
    _busy: dict[int, _BusyWorker] = field(default_factory=dict, init=False)
    _idle: list[int] = field(default_factory=list, init=False)
    _capped_sources: set[JobSource] = field(default_factory=set, init=False)
    _stopped_by: str | None = field(default=None, init=False)
    _was_any_ready: bool = field(default=False, init=False)
    _failed_starts: int = field(default=0, init=False)  # in a row

    def run(self) -> str | None:
        """Runs the jobs, and returns INTERRUPTED, the name of a cap that held one back, or None."""
        try:
            self._start_workers(self.initial_workers)
            self._loop()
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

    def _loop(self) -> None:
        slots, busy = self.executor.slots, self._busy.items()
        while self._has_work() and (seconds_left := self._tick()) > 0:
            self._receive(min(_POLL_SECONDS, seconds_left, self.cost_tracker.seconds_until_due))
            if slots != self.executor.slots:
                slots = self.executor.slots
                self._dispatch()
            self.watchdog.check((worker, not state.handle) for worker, state in busy)
            self.cost_tracker.update(self._reported())

    def _reported(self) -> Iterator[tuple[int, float]]:
        """Yields each busy worker, with the end of its latest span."""
        return ((worker, state.reported_until) for worker, state in self._busy.items())

    def _has_work(self) -> bool:
        """Returns whether a job is running, or a starting worker is still needed.

        A cluster's worker may queue for hours, and is not waited for if no job is left for it.
        """
        if any(state.handle for state in self._busy.values()):
            return True
        return bool(self._busy and (not self._was_any_ready or self._next_source()))

    def _tick(self) -> float:
        """Checks the caps, lets the sources do their periodic work, and returns the time left."""
        spend = self.cost_tracker.spend()
        seconds_left, cap = self.caps.nearest(spend)
        if self.interrupt.is_set():
            seconds_left, cap = 0, INTERRUPTED
        if seconds_left <= 0:
            self._stopped_by = cap
        for source in self.sources:
            source.on_tick(spend, seconds_left)
        return seconds_left

    def _receive(self, timeout: float) -> None:
        received = self.executor.receive(timeout)
        batch_end = time.monotonic() + _EVENT_BATCH_SECONDS
        while received:
            self._on_event(*received)
            received = self.executor.receive(0) if time.monotonic() < batch_end else None

    def _on_event(self, worker: int, event: Event | WorkerLost) -> None:
        if isinstance(event, WorkerLost):
            # A batch scheduler signals the workers along with the driver, and that is a pause.
            if not self.interrupt.is_set():
                self._on_worker_lost(worker, event.reason)
                self._dispatch()
            return
        self.watchdog.heartbeat(worker)
        self._record(worker, event)
        if isinstance(event, JobEnded):
            if event.spoils_worker:
                self.executor.stop(worker)
            elif worker not in self.watchdog.killed:
                self._idle.append(worker)
            self._dispatch()  # other workers too may have been waiting for this job to end

    def _record(self, worker: int, event: Event) -> None:
        state = self._busy[worker]
        handle = state.handle
        match event:
            case PhaseSpan():
                for part in event.parts:
                    account = handle.account(part) if handle else Account(part.phase.value)
                    span = (
                        replace(part, is_auxiliary=True) if handle and handle.is_auxiliary else part
                    )
                    self.cost_tracker.add(worker, account, span)
                state.reported_until, state.checkpoint = event.end, event.checkpoint
                state.cores = event.cores
            case JobEnded(failure):
                outcome = event.traceback or failure or ("done" if handle else "ready")
                _log.debug("worker %d: %s", worker, outcome.rstrip())
                if handle and handle.is_trial:  # or a kill could leave its result without a cost
                    self.cost_tracker.end_job(self._reported())
                del self._busy[worker]
                if handle:
                    handle.end(event)
                elif failure:
                    raise SweepError(f"a worker could not start: {failure}")
                else:
                    self._failed_starts, self._was_any_ready = 0, True
            case _ if handle:
                handle.record(event)

    def _on_worker_lost(self, worker: int, reason: str) -> None:
        """Handles a dead worker. If the watchdog killed it, the job fails and pays for the wait."""
        _log.debug("worker %d is gone: %s", worker, reason)
        if worker in self._idle:
            self._idle.remove(worker)
        if (state := self._busy.get(worker)) is None:
            return
        if kill := self.watchdog.killed.get(worker):
            stall = state.reported_until, time.monotonic(), kill.silent_cpu_seconds
            self._record(worker, PhaseSpan(Phase.STALLED, state.checkpoint, *stall, 0, state.cores))
            self._record(worker, JobEnded(kill.reason))
            return
        del self._busy[worker]
        if state.handle:
            state.handle.lose(reason)
            return
        self._failed_starts += 1
        if self._failed_starts >= MAX_LOST_ATTEMPTS + self.executor.slots:
            raise SweepError(f"a worker could not start: {reason}")

    def _dispatch(self) -> None:
        """Gives jobs to the idle workers, and starts more workers if jobs and slots are left."""
        self._idle = list(filter(self.executor.is_open, self._idle))
        while self._idle and (source := self._next_source()):
            worker = self._idle.pop()
            state = self._busy[worker] = _BusyWorker()
            state.handle = source.start(partial(self.executor.submit, worker))
            state.handle.placed(self.cost_tracker.ledger_writer(worker))
        free_slots = self.executor.slots - len(self._busy)
        if not self._idle and free_slots > 0 and (source := self._next_source()):
            starting = sum(not state.handle for state in self._busy.values())
            self._start_workers(max(1, source.workers_wanted(starting + free_slots)) - starting)

    def _next_source(self) -> JobSource | None:
        """Returns the first source with a job that no cap is expected to cut short."""
        seconds_left, cap = self.caps.nearest(self.cost_tracker.spend())
        for source in self.sources:
            if source not in self._capped_sources and source.prepare(seconds_left):
                if source.fits(seconds_left):
                    return source
                self._capped_sources.add(source)
                self._stopped_by = cap
        return None

    def _start_workers(self, count: int) -> None:
        for _ in range(count):
            state = _BusyWorker()  # first, so that its clock starts before the worker's
            self._busy[self.executor.start()] = state

    def _drain(self, *, only_spans: bool) -> None:
        """Records what the workers had sent before they were stopped."""
        while received := self.executor.receive(0):
            worker, event = received
            if worker not in self._busy or isinstance(event, WorkerLost):
                continue
            if isinstance(event, PhaseSpan) or not only_spans:
                self._record(worker, event)

    def _close(self) -> None:
        with contextlib.ExitStack() as steps:  # each is tried, even if one fails
            for state in self._busy.values():
                if state.handle:
                    steps.callback(state.handle.pause)
            self.cost_tracker.close()
