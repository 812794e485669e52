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
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from distributed import Queue, get_client, get_worker

from engines.events import Ended, Event
from engines.settings import Value
from explore.cluster.digest import digest
from explore.cluster.messages import (
    Dismiss,
    Gauge,
    Hello,
    Order,
    ReadMeter,
    Report,
    Start,
    Stop,
    Submit,
    Welcome,
    orders_for,
)
from explore.sweep.counters import counter_for
from explore.sweep.executor import LocalExecutor, Lost
from explore.sweep.gpus import with_gpus
from measure.ledger import MIN_POWER_SAMPLE_SECONDS
from measure.meter import EnergyCounter, take_reading
from measure.neighbours import Neighbourhood
from measure.node import this_node

_GLANCE_SECONDS = 0.25
_LAST_SECONDS = 3  # of a batch job, which are kept for the last report
_BOOT = Path("/proc/sys/kernel/random/boot_id")


def serve(ticket: str, reports: str, devices: list[Value]) -> None:
    """Returns when it is dismissed, its batch job ends, or its driver or Dask worker goes."""
    worker, client, own = get_worker(), get_client(), uuid.uuid4().hex
    task, node = worker.state.tasks[worker.get_current_task()], this_node()
    node = replace(node, allowed_cores=min(node.allowed_cores, worker.state.nthreads))
    node = with_gpus(node, set(devices))
    host = f"{node.host} {_BOOT.read_text() if _BOOT.exists() else ''}"
    start, end = (_job_time(f"SLURM_JOB_{which}_TIME") for which in ("START", "END"))
    up, down = Queue(reports, client), Queue(orders_for(own), client)
    inbox: queue.SimpleQueue[Order] = queue.SimpleQueue()

    def listen() -> None:
        with contextlib.suppress(Exception):  # the scheduler has gone
            while not isinstance(order := pickle.loads(down.get()), Dismiss):
                inbox.put(order)
        inbox.put(Dismiss())

    def next_order() -> Order:
        while task.state == "executing" and worker.status.name in ("running", "paused"):
            if end and time.monotonic() > end - _LAST_SECONDS:
                raise TimeoutError("its job's wall time ran out")
            with contextlib.suppress(queue.Empty):
                return inbox.get(timeout=_GLANCE_SECONDS)
        raise ConnectionError("its Dask worker was told to stop")

    threading.Thread(target=listen, daemon=True).start()
    name, now = str(worker.name), time.monotonic()
    up.put(pickle.dumps(Hello(ticket, own, name, host, node, now, start, end or math.inf)))
    try:
        if isinstance(terms := next_order(), Welcome):
            outpost = _Outpost(ticket, terms, lambda report: up.put(pickle.dumps(report)))
            outpost.run(next_order, lambda: inbox.put(Dismiss()))
    finally:
        with contextlib.suppress(Exception):
            down.put(pickle.dumps(Dismiss()))  # frees the listener, if nothing else has
            down.close()
            up.close()


def _job_time(variable: str) -> float | None:
    text = os.environ.get(variable, "")
    return int(text) - time.time() + time.monotonic() if text.isdecimal() else None


class _Outpost:
    """One thread takes orders, and another reports."""

    def __init__(self, ticket: str, terms: Welcome, send: Callable[[Report], None]) -> None:
        self._ticket, self._terms, self._send = ticket, terms, send
        self._executor = LocalExecutor(terms.warm_up, terms.node, terms.seats)
        self._ours: dict[int, int] = {}  # each worker's number here, by the driver's
        self._theirs: dict[int, int] = {}
        self._counter: EnergyCounter | None = None
        self._neighbourhood = Neighbourhood(0, terms.node.usable_gpus[: terms.seats])
        self._warnings: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._waiting: dict[int, list[Event | Lost]] = defaultdict(list)
        self._farewell: str | None = None
        self._lock, self._due, self._is_closing = threading.Lock(), 0.0, False

    def run(self, next_order: Callable[[], Order], give_up: Callable[[], None]) -> None:
        """If it cannot report, it raises, and the driver hears of that from Dask."""
        errors: list[Exception] = []

        def relay() -> None:
            try:
                self._relay()
            except Exception as error:
                errors.append(error)
                give_up()

        reporter, farewell = threading.Thread(target=relay, daemon=True), "it was dismissed"
        reporter.start()
        try:
            if self._terms.node.usable_gpus:  # no other job may be able to see them
                self._open_meter()
            while not isinstance(order := next_order(), Dismiss):
                self._obey(order)
        except Exception as error:
            farewell = str(error) or type(error).__name__
        finally:
            self._is_closing = True
            self._executor.close()
            self._farewell = farewell
            reporter.join()
            self._neighbourhood.leave()
            if self._counter:
                self._counter.close()
        if errors:
            raise errors[0]

    def _obey(self, order: Order) -> None:
        match order:
            case Start(worker):
                with self._lock:
                    self._ours[worker] = number = self._executor.start()
                    self._theirs[number] = worker
            case Submit(worker, job):
                self._executor.submit(self._ours[worker], job)
            case Stop(worker):
                self._executor.stop(self._ours[worker])
            case ReadMeter(cores):
                self._neighbourhood.own = self._neighbourhood.own._replace(cores=cores)
                try:
                    self._neighbourhood.join()
                except OSError as error:
                    self._warnings.put(f"Another sweep might claim the same energy: {error}")
                self._open_meter()

    def _open_meter(self) -> None:
        if not self._counter:
            self._counter = counter_for(self._terms.node, self._terms.seats, self._warnings.put)
        self._due = 0.0

    def _relay(self) -> None:
        """A job's end is reported at once, since its worker waits for the answer."""
        waiting, readings = self._waiting, 0
        while True:
            farewell, is_urgent = self._farewell, False
            received = self._executor.receive(0 if farewell else MIN_POWER_SAMPLE_SECONDS)
            while received:
                worker, event = received
                waiting[worker].append(event)
                is_urgent |= isinstance(event, Ended | Lost)
                received = self._executor.receive(0)
            if farewell or time.monotonic() >= self._due:
                gauge, readings = self._gauge(), readings + bool(self._counter)
                # The first interval is short, as it shows the power before the workers start.
                pause = 2 * MIN_POWER_SAMPLE_SECONDS if readings == 1 else self._terms.interval
                self._due = time.monotonic() + pause
                self._report(list(waiting), gauge, farewell, is_whole=True)
            elif is_urgent:
                ended = [w for w, own in waiting.items() if isinstance(own[-1], Ended | Lost)]
                self._report(ended, None, None, is_whole=False)
            if farewell:
                return

    def _gauge(self) -> Gauge | None:
        if not (counter := self._counter):
            return None
        claims = self._neighbourhood.claims() if self._neighbourhood.own.cores else {}
        reading = take_reading(counter, claims)
        reading = reading._replace(time=reading.time + self._terms.clock_offset)
        return Gauge(reading, counter.methods)

    def _report(
        self, workers: list[int], gauge: Gauge | None, farewell: str | None, *, is_whole: bool
    ) -> None:
        waiting, offset = self._waiting, self._terms.clock_offset
        with self._lock:
            theirs = dict(self._theirs)
        events = [(theirs[w], event) for w in workers for event in digest(waiting.pop(w), offset)]
        if self._is_closing:  # its farewell will tell why
            events = [pair for pair in events if not isinstance(pair[1], Lost)]
        vitals = {theirs[w]: self._executor.vitals(w) for w in theirs if is_whole}
        with self._lock:
            for worker in (worker for worker, event in events if isinstance(event, Lost)):
                del self._theirs[self._ours[worker]]
        warnings = [self._warnings.get() for _ in range(self._warnings.qsize())]
        now = time.monotonic() + offset
        self._send(Report(self._ticket, now, events, vitals, gauge, warnings, farewell))
