"""The task that a driver keeps on a Dask worker: it runs workers there, and reads the meter."""

import contextlib
import math
import os
import pickle
import queue
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from distributed import Queue, get_client, get_worker

from engines.events import Event, JobEnded, Phase, PhaseSpan
from engines.settings import Value
from explore.cluster.protocol import (
    Configure,
    ManagerCommand,
    ManagerReport,
    MeterSample,
    ReadMeter,
    Register,
    Shutdown,
    StartWorker,
    StopWorker,
    SubmitJob,
    command_queue_name,
)
from explore.sweep.executor import LocalExecutor, WorkerLost
from explore.sweep.gpus import with_gpus
from measure.ledger import MIN_POWER_SAMPLE_SECONDS
from measure.meter import EnergyCounter, HostRegistry, open_node_counter, take_reading
from measure.node import this_node

_GLANCE_SECONDS = 0.25
_LAST_SECONDS = 3  # of a batch job, which are kept for the last report
_BOOT = Path("/proc/sys/kernel/random/boot_id")


def serve(token: str, reports: str, devices: list[Value]) -> None:
    """Returns when it is dismissed, its batch job ends, or its driver or Dask worker goes."""
    worker, client, own = get_worker(), get_client(), uuid.uuid4().hex
    task, node = worker.state.tasks[worker.get_current_task()], this_node()
    node = replace(node, allowed_cores=min(node.allowed_cores, worker.state.nthreads))
    node = with_gpus(node, set(devices))
    host = f"{node.host} {_BOOT.read_text() if _BOOT.exists() else ''}"
    start, end = (_job_time(f"SLURM_JOB_{which}_TIME") for which in ("START", "END"))
    up, down = Queue(reports, client), Queue(command_queue_name(own), client)
    inbox: queue.SimpleQueue[ManagerCommand] = queue.SimpleQueue()

    def listen() -> None:
        with contextlib.suppress(Exception):  # the scheduler has gone
            while not isinstance(order := pickle.loads(down.get()), Shutdown):
                inbox.put(order)
        inbox.put(Shutdown())

    def next_order() -> ManagerCommand:
        while task.state == "executing" and worker.status.name in ("running", "paused"):
            if end and time.monotonic() > end - _LAST_SECONDS:
                raise TimeoutError("its job's wall time ran out")
            with contextlib.suppress(queue.Empty):
                return inbox.get(timeout=_GLANCE_SECONDS)
        raise ConnectionError("its Dask worker was told to stop")

    threading.Thread(target=listen, daemon=True).start()
    name, now = str(worker.name), time.monotonic()
    up.put(pickle.dumps(Register(token, own, name, host, node, now, start, end or math.inf)))
    try:
        if isinstance(terms := next_order(), Configure):
            outpost = _NodeManager(token, terms, lambda report: up.put(pickle.dumps(report)))
            outpost.run(next_order, lambda: inbox.put(Shutdown()))
    finally:
        with contextlib.suppress(Exception):
            down.put(pickle.dumps(Shutdown()))  # frees the listener, if nothing else has
            down.close()
            up.close()


def _job_time(variable: str) -> float | None:
    text = os.environ.get(variable, "")
    return int(text) - time.time() + time.monotonic() if text.isdecimal() else None


class _NodeManager:
    """One thread takes orders, and another reports."""

    def __init__(self, token: str, terms: Configure, send: Callable[[ManagerReport], None]) -> None:
        self._ticket, self._terms, self._send = token, terms, send
        self._executor = LocalExecutor(terms.warm_up, terms.node, terms.slots)
        self._ours: dict[int, int] = {}  # each worker's number here, by the driver's
        self._theirs: dict[int, int] = {}
        self._counter: EnergyCounter | None = None
        self._host_registry = HostRegistry(0, terms.node.usable_gpus[: terms.slots])
        self._warnings: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._waiting: dict[int, list[Event | WorkerLost]] = defaultdict(list)
        self._farewell: str | None = None
        self._lock, self._due, self._is_closing = threading.Lock(), 0.0, False

    def run(self, next_order: Callable[[], ManagerCommand], give_up: Callable[[], None]) -> None:
        """If it cannot report, it raises, and the driver hears of that from Dask."""
        errors: list[Exception] = []

        def relay() -> None:
            try:
                self._relay()
            except Exception as error:
                errors.append(error)
                give_up()

        reporter, exit_reason = threading.Thread(target=relay, daemon=True), "it was dismissed"
        reporter.start()
        try:
            if self._terms.node.usable_gpus:  # no other job may be able to see them
                self._open_meter()
            while not isinstance(order := next_order(), Shutdown):
                self._obey(order)
        except Exception as error:
            exit_reason = str(error) or type(error).__name__
        finally:
            self._is_closing = True
            self._executor.close()
            self._farewell = exit_reason
            reporter.join()
            self._host_registry.leave()
            if self._counter:
                self._counter.close()
        if errors:
            raise errors[0]

    def _obey(self, order: ManagerCommand) -> None:
        match order:
            case StartWorker(worker):
                with self._lock:
                    self._ours[worker] = number = self._executor.start()
                    self._theirs[number] = worker
            case SubmitJob(worker, job):
                self._executor.submit(self._ours[worker], job)
            case StopWorker(worker):
                self._executor.stop(self._ours[worker])
            case ReadMeter(cores):
                self._host_registry.own = self._host_registry.own._replace(cores=cores)
                try:
                    self._host_registry.join()
                except OSError as error:
                    self._warnings.put(f"Another sweep might claim the same energy: {error}")
                self._open_meter()

    def _open_meter(self) -> None:
        if not self._counter:
            self._counter = open_node_counter(
                self._terms.node, self._terms.slots, self._warnings.put
            )
        self._due = 0.0

    def _relay(self) -> None:
        """A job's end is reported at once, since its worker waits for the answer."""
        waiting, readings = self._waiting, 0
        while True:
            exit_reason, is_urgent = self._farewell, False
            received = self._executor.receive(0 if exit_reason else MIN_POWER_SAMPLE_SECONDS)
            while received:
                worker, event = received
                waiting[worker].append(event)
                is_urgent |= isinstance(event, JobEnded | WorkerLost)
                received = self._executor.receive(0)
            if exit_reason or time.monotonic() >= self._due:
                meter_sample, readings = self._gauge(), readings + bool(self._counter)
                # The first interval is short, as it shows the power before the workers start.
                pause = 2 * MIN_POWER_SAMPLE_SECONDS if readings == 1 else self._terms.interval
                self._due = time.monotonic() + pause
                self._report(list(waiting), meter_sample, exit_reason, is_whole=True)
            elif is_urgent:
                ended = [
                    w for w, own in waiting.items() if isinstance(own[-1], JobEnded | WorkerLost)
                ]
                self._report(ended, None, None, is_whole=False)
            if exit_reason:
                return

    def _gauge(self) -> MeterSample | None:
        if not (counter := self._counter):
            return None
        claims = self._host_registry.claims() if self._host_registry.own.cores else {}
        reading = take_reading(counter, claims)
        reading = reading._replace(time=reading.time + self._terms.clock_offset)
        return MeterSample(reading, counter.methods)

    def _report(
        self,
        workers: list[int],
        meter_sample: MeterSample | None,
        exit_reason: str | None,
        *,
        is_whole: bool,
    ) -> None:
        waiting, offset = self._waiting, self._terms.clock_offset
        with self._lock:
            theirs = dict(self._theirs)
        events = [
            (theirs[w], event) for w in workers for event in merge_spans(waiting.pop(w), offset)
        ]
        if self._is_closing:  # its farewell will tell why
            events = [pair for pair in events if not isinstance(pair[1], WorkerLost)]
        process_stats = {theirs[w]: self._executor.process_stats(w) for w in theirs if is_whole}
        with self._lock:
            for worker in (worker for worker, event in events if isinstance(event, WorkerLost)):
                del self._theirs[self._ours[worker]]
        warnings = [self._warnings.get() for _ in range(self._warnings.qsize())]
        now = time.monotonic() + offset
        self._send(
            ManagerReport(
                self._ticket, now, events, process_stats, meter_sample, warnings, exit_reason
            )
        )


# Makes a worker's many spans into one, so that a driver can keep up with a thousand workers.


def merge_spans(
    events: Sequence[Event | WorkerLost], clock_offset: float
) -> Iterator[Event | WorkerLost]:
    """Each job's spans become one, which comes before its other events. No total changes."""
    job: list[Event | WorkerLost] = []
    for place, event in enumerate(events, 1):
        job.append(event)
        if isinstance(event, JobEnded | WorkerLost) or place == len(events):
            spans = (each for each in job if isinstance(each, PhaseSpan))
            for _, alike in groupby(spans, lambda span: span.cores):
                yield _merged(list(alike), clock_offset)
            yield from (each for each in job if not isinstance(each, PhaseSpan))
            job = []


def _merged(spans: Sequence[PhaseSpan], offset: float) -> PhaseSpan:
    last, start = spans[-1], spans[0].start
    sums: dict[tuple[Phase, int], list[float]] = defaultdict(lambda: [0.0, 0.0, 0])
    sums[last.phase, last.checkpoint] = [0.0, 0.0, 0]  # the first, which says where the job is now
    for part in (part for span in spans for part in span.parts):
        own = sums[part.phase, part.checkpoint]
        own[0] += part.share * (part.end - part.start)
        own[1] += part.cpu_seconds
        own[2] += part.work
    whole, times = last.end - start, (start + offset, last.end + offset)
    first, *others = (
        PhaseSpan(*key, *times, cpu, int(work), last.cores, seconds / whole if whole else 0)
        for key, (seconds, cpu, work) in sums.items()
    )
    return replace(first, others=tuple(others))
