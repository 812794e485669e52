"""The node manager, which runs workers on a Dask worker, and the messages that it exchanges.

The messages go in this order:

    manager                                 driver
    Register ─────────────────────────────▶
             ◀───────────────────────────── Configure, and ReadMeter to one manager on each host
             ◀───────────────────────────── StartWorker, SubmitJob, StopWorker
    ManagerReport, at intervals ──────────▶
             ◀───────────────────────────── Shutdown
    ManagerReport with an exit reason ────▶
"""

import contextlib
import math
import os
import pickle
import queue
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeAlias

from distributed import Queue, get_client, get_worker

from engines.events import ActorReply, ActorRequest, Event, JobEnded, Message, Phase, PhaseSpan
from engines.jobs import Job
from engines.settings import Value
from explore.sweep.executor import LocalExecutor, ProcessStats, WorkerLost, with_gpus
from measure import system
from measure.counters import EnergyCounter, open_counter
from measure.ledger import MIN_POWER_SAMPLE_SECONDS
from measure.meter import HostRegistry, MeterReading, take_reading
from measure.node import Node, this_node

SHUT_DOWN_BY_DRIVER = "it was dismissed"  # an exit reason

_POLL_SECONDS = 0.25  # between checks that the task may go on
_FINAL_REPORT_SECONDS = 3  # that a manager exits before its batch job's wall time is over

WorkerEvent: TypeAlias = Event | WorkerLost


class Register(NamedTuple):
    """A manager's first message. It then waits for `Configure` or `Shutdown`."""

    token: str  # identifies the Dask task
    manager_id: str  # identifies this execution of the task, since Dask may run a task again
    dask_worker_name: str  # which is also the name of its batch job, if we submitted that
    host: str  # the same for all managers that share a clock and a meter
    node: Node  # with the Dask worker's cores and GPUs as the usable ones
    time: float  # when this was sent, by the host's `time.monotonic`, as are the next two
    batch_start: float | None  # None outside a Slurm job
    batch_end: float  # infinite outside a Slurm job


class MeterSample(NamedTuple):
    """A reading of a manager's energy counter, with the counter's method for each component."""

    reading: MeterReading
    methods: Mapping[str, str]


class ManagerReport(NamedTuple):
    """What has happened since a manager's previous report.

    All times are by the driver's clock, and workers have the driver's numbers.
    """

    token: str
    time: float  # when this was sent
    events: Sequence[tuple[int, WorkerEvent]]  # each with its worker
    process_stats: Mapping[int, ProcessStats | None]  # by worker; empty in an early report
    meter_sample: MeterSample | None  # None in an early report, or if it has no counter
    warnings: Sequence[str]
    exit_reason: str | None  # None but in its last report


class Configure(NamedTuple):
    """The command that accepts a manager."""

    node: Node  # with its profile, and only the cores that other managers have left
    slots: int  # the most workers that it will be asked to run at once
    warm_up: Sequence[Job]  # for each new worker
    clock_offset: float  # seconds to add to the host's times to get the driver's
    report_seconds: float  # between regular reports


class ReadMeter(NamedTuple):
    """The command that makes a manager read its host's meter for all the managers there."""

    cores: int  # that those managers hold together


class StartWorker(NamedTuple):
    """The command to start a worker, which the driver knows by this number."""

    worker: int


class SubmitJob(NamedTuple):
    """The command to give a job to an idle worker, or a message to a busy one."""

    worker: int
    job: Job | Message


class StopWorker(NamedTuple):
    """The command to kill a worker."""

    worker: int


class Shutdown(NamedTuple):
    """The command to kill all workers, send a last report, and exit."""


ManagerCommand: TypeAlias = Configure | ReadMeter | StartWorker | SubmitJob | StopWorker | Shutdown


def command_queue_name(manager_id: str) -> str:
    """Returns the name of the Dask queue from which a manager takes its commands."""
    return f"az-explore-commands-{manager_id}"


def serve(token: str, report_queue_name: str, devices: list[Value]) -> None:
    """Runs a node manager as the current Dask task, which the driver knows by `token`.

    Returns when it is shut down, its batch job is about to end, or the driver or Dask worker goes.
    `devices` are the values that the space gives `device`, and decide whether GPUs are used.
    """
    dask_worker, client, manager_id = get_worker(), get_client(), uuid.uuid4().hex
    task, node = dask_worker.state.tasks[dask_worker.get_current_task()], this_node()
    node = replace(node, allowed_cores=min(node.allowed_cores, dask_worker.state.nthreads))
    node = with_gpus(node, set(devices))
    host = f"{node.host} {system.boot_id()}"
    batch_start = _slurm_time("SLURM_JOB_START_TIME")
    batch_end = _slurm_time("SLURM_JOB_END_TIME") or math.inf
    reports = Queue(report_queue_name, client)
    commands = Queue(command_queue_name(manager_id), client)
    inbox: queue.SimpleQueue[ManagerCommand] = queue.SimpleQueue()

    def send(message: Register | ManagerReport) -> None:
        reports.put(pickle.dumps(message))

    def listen() -> None:
        with contextlib.suppress(Exception):  # the scheduler has gone
            while not isinstance(command := pickle.loads(commands.get()), Shutdown):
                inbox.put(command)
        inbox.put(Shutdown())

    def next_command() -> ManagerCommand:
        while task.state == "executing" and dask_worker.status.name in ("running", "paused"):
            if time.monotonic() > batch_end - _FINAL_REPORT_SECONDS:
                raise TimeoutError("its job's wall time ran out")
            with contextlib.suppress(queue.Empty):
                return inbox.get(timeout=_POLL_SECONDS)
        raise ConnectionError("its Dask worker was told to stop")

    threading.Thread(target=listen, daemon=True).start()
    name, now = str(dask_worker.name), time.monotonic()
    send(Register(token, manager_id, name, host, node, now, batch_start, batch_end))
    try:
        if isinstance(config := next_command(), Configure):
            _NodeManager(token, config, send).run(next_command, lambda: inbox.put(Shutdown()))
    finally:
        with contextlib.suppress(Exception):
            commands.put(pickle.dumps(Shutdown()))  # ends the listener, if nothing else has
            commands.close()
            reports.close()


def _slurm_time(variable: str) -> float | None:
    """Returns the Unix time in an environment variable as a `time.monotonic`, if it is set."""
    text = os.environ.get(variable, "")
    return int(text) - time.time() + time.monotonic() if text.isdecimal() else None


class _NodeManager:
    """Executes the driver's commands on one thread, and sends reports on another."""

    def __init__(
        self, token: str, config: Configure, send: Callable[[ManagerReport], None]
    ) -> None:
        self._token, self._config, self._send = token, config, send
        self._executor = LocalExecutor(config.warm_up, config.node, config.slots)
        # The driver and the local executor number the workers differently.
        self._local_numbers: dict[int, int] = {}
        self._driver_numbers: dict[int, int] = {}
        self._numbers_lock = threading.Lock()
        self._counter: EnergyCounter | None = None
        self._registry = HostRegistry(0, config.node.gpu_ids(config.slots))
        self._warnings: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._unsent: dict[int, list[WorkerEvent]] = defaultdict(list)  # by local number
        self._due_time = 0.0  # of the next regular report
        self._is_closing = False
        self._exit_reason: str | None = None  # set once the workers are dead

    def run(self, next_command: Callable[[], ManagerCommand], stop: Callable[[], None]) -> None:
        """Executes commands until one is `Shutdown`, or until one fails.

        `next_command` waits for a command or raises why the manager must exit, and `stop` makes it
        return `Shutdown`. An error in reporting is raised, and so reaches the driver as the task's.
        """
        errors: list[Exception] = []

        def report() -> None:
            try:
                self._report_until_exit()
            except Exception as error:
                errors.append(error)
                stop()

        reporter, exit_reason = threading.Thread(target=report, daemon=True), SHUT_DOWN_BY_DRIVER
        reporter.start()
        try:
            if self._config.node.usable_gpus:  # other batch jobs may be unable to see them
                self._open_counter()
            while not isinstance(command := next_command(), Shutdown):
                self._execute(command)
        except Exception as error:
            exit_reason = str(error) or type(error).__name__
        finally:
            self._is_closing = True
            self._executor.close()
            self._exit_reason = exit_reason
            reporter.join()
            self._registry.leave()
        if errors:
            raise errors[0]

    def _execute(self, command: ManagerCommand) -> None:
        match command:
            case StartWorker(worker):
                with self._numbers_lock:
                    self._local_numbers[worker] = number = self._executor.start()
                    self._driver_numbers[number] = worker
            case SubmitJob(worker, job):
                self._executor.submit(self._local_numbers[worker], job)
            case StopWorker(worker):
                self._executor.stop(self._local_numbers[worker])
            case ReadMeter(cores):
                self._registry.own = self._registry.own._replace(cores=cores)
                try:
                    self._registry.join()
                except OSError as error:
                    self._warnings.put(f"Another sweep might claim the same energy: {error}")
                self._open_counter()

    def _open_counter(self) -> None:
        """Opens the energy counter unless it is open, and makes a report due at once."""
        if not self._counter:
            node = self._config.node
            self._counter = open_counter(node, node.gpu_ids(self._config.slots), self._warnings.put)
        self._due_time = 0.0

    def _report_until_exit(self) -> None:
        """Sends regular reports, and an early one with any event for which a worker is waiting."""
        readings = 0
        while True:
            exit_reason, is_awaited = self._exit_reason, False
            received = self._executor.receive(0 if exit_reason else MIN_POWER_SAMPLE_SECONDS)
            while received:
                worker, event = received
                self._unsent[worker].append(event)
                is_awaited |= _is_awaited(event)
                received = self._executor.receive(0)
            if exit_reason or time.monotonic() >= self._due_time:
                sample, seconds = self._read_meter(), self._config.report_seconds
                readings += sample is not None
                if readings == 1:  # no worker starts until the second gives the idle power
                    seconds = 2 * MIN_POWER_SAMPLE_SECONDS
                self._due_time = time.monotonic() + seconds
                self._report(sample, exit_reason, is_early=False)
            elif is_awaited:
                self._report(None, None, is_early=True)
            if exit_reason:
                return

    def _read_meter(self) -> MeterSample | None:
        if not (counter := self._counter):
            return None
        reading = take_reading(counter, self._registry.claims() if self._registry.own.cores else {})
        reading = reading._replace(time=reading.time + self._config.clock_offset)
        return MeterSample(reading, counter.methods)

    def _report(
        self, sample: MeterSample | None, exit_reason: str | None, *, is_early: bool
    ) -> None:
        """Sends the unsent events, but in an early report only of workers with an awaited one."""
        workers = list(self._unsent)
        if is_early:
            workers = [worker for worker in workers if any(map(_is_awaited, self._unsent[worker]))]
        offset = self._config.clock_offset
        with self._numbers_lock:
            numbers = dict(self._driver_numbers)
        events = [
            (numbers[worker], event)
            for worker in workers
            for event in merge_spans(self._unsent.pop(worker), offset)
        ]
        if self._is_closing:  # the exit reason says better why the workers are lost
            events = [pair for pair in events if not isinstance(pair[1], WorkerLost)]
        stats = {}
        if not is_early:
            stats = {numbers[worker]: self._executor.process_stats(worker) for worker in numbers}
        with self._numbers_lock:
            for worker, event in events:
                if isinstance(event, WorkerLost):
                    del self._driver_numbers[self._local_numbers[worker]]
        warnings = [self._warnings.get() for _ in range(self._warnings.qsize())]
        now = time.monotonic() + offset
        self._send(ManagerReport(self._token, now, events, stats, sample, warnings, exit_reason))


def merge_spans(events: Sequence[WorkerEvent], clock_offset: float) -> Iterator[WorkerEvent]:
    """Yields one worker's `events` with each job's spans merged, and ahead of its other events.

    No total changes, and `clock_offset` seconds are added to the spans' times. Merging is what lets
    one driver keep up with a thousand workers.
    """
    job_events: list[WorkerEvent] = []
    for count, event in enumerate(events, 1):
        job_events.append(event)
        if _ends_job(event) or count == len(events):
            spans = (each for each in job_events if isinstance(each, PhaseSpan))
            for _, group in groupby(spans, lambda span: span.cores):
                yield _merged_span(list(group), clock_offset)
            yield from (each for each in job_events if not isinstance(each, PhaseSpan))
            job_events = []


def _merged_span(spans: Sequence[PhaseSpan], clock_offset: float) -> PhaseSpan:
    """Returns one span over successive `spans`, with a part for each phase and checkpoint."""
    start, last = spans[0].start, spans[-1]
    # The latest phase and checkpoint go first, as the driver takes the job's progress from there.
    parts: dict[tuple[Phase, int], list[PhaseSpan]] = {(last.phase, last.checkpoint): []}
    for span in spans:
        for part in span.parts:
            parts.setdefault((part.phase, part.checkpoint), []).append(part)
    merged, total_seconds = [], last.end - start
    times = start + clock_offset, last.end + clock_offset
    for (phase, checkpoint), group in parts.items():
        seconds = sum(part.share * (part.end - part.start) for part in group)
        share = seconds / total_seconds if total_seconds else 0
        cpu_seconds = sum(part.cpu_seconds for part in group)
        work = int(sum(part.work for part in group))
        merged.append(PhaseSpan(phase, checkpoint, *times, cpu_seconds, work, last.cores, share))
    return replace(merged[0], others=tuple(merged[1:]), gpu=last.gpu)


def _ends_job(event: WorkerEvent) -> bool:
    return isinstance(event, JobEnded | WorkerLost)


def _is_awaited(event: WorkerEvent) -> bool:
    return isinstance(event, JobEnded | WorkerLost | ActorRequest | ActorReply)
