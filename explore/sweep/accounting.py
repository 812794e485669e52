"""Tracks a running sweep's costs: writes them to the ledger, and totals them for the caps.

The driver sees a `CostTracker`, which is the `LocalCostTracker` here or the cluster's. Both keep a
`HostCostTracker` for each host. The arithmetic is in `measure.ledger`.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from engines.events import PhaseSpan
from explore.store.ledger import LedgerWriter
from explore.sweep.limits import Spend
from measure import ledger
from measure.counters import component_of
from measure.ledger import Account, CostAttributor, IntervalCosts, Reservation, WorkerUsage
from measure.meter import MeterReading
from measure.node import Node

METER_INTERVAL_SECONDS = 1.0  # at most between writes, and so all that a driver's kill loses
_WRITE_MARGIN_SECONDS = 0.25  # a write is due so much sooner, since it may be late and takes time


class CostTracker(Protocol):
    """Turns the workers' spans and the meter's readings into rows of the ledger."""

    @property
    def seconds_until_due(self) -> float:
        """Returns how long the driver may wait before it calls `update` again."""

    def add(self, worker: int, account: Account, span: PhaseSpan) -> None:
        """Charges `account` for a `span` that `worker` has reported."""

    def ledger_writer(self, worker: int) -> LedgerWriter:
        """Returns the writer for the meter of the host of `worker`."""

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        """Writes the latest costs to the ledger, if a write is due.

        `reported` has each busy worker, with the time at which its latest span ended.
        """

    def end_job(self, reported: Iterable[tuple[int, float]]) -> None:
        """Writes the latest costs if it can, before a job is stored as ended. See `update`."""

    def spend(self) -> Spend:
        """Returns what the study has spent up to this moment, earlier sessions included."""

    def close(self) -> None:
        """Writes all remaining costs as final."""


class LocalCostTracker:
    """The `CostTracker` for workers on this machine, which are reserved from start to end."""

    def __init__(
        self,
        ledger_writer: LedgerWriter,
        read: Callable[[], MeterReading],
        initial_spend: Spend,
        node: Node,
        workers: int,
    ) -> None:
        """Reserves `workers` on `node`, and samples the idle power: no worker may have started.

        `read` reads the host's meter, and `initial_spend` is what the study has spent until now.
        """
        self._read, self._node, self._workers = read, node, workers
        first = read()
        self._initial_spend, self._start_time, self._due_time = initial_spend, first.time, 0.0
        self._host = HostCostTracker(ledger_writer, first, node)
        self._reservation = self._host.reserve(workers, self._node_share(first), first.time)
        time.sleep(2 * ledger.MIN_POWER_SAMPLE_SECONDS)
        self._flush(math.inf)

    @property
    def seconds_until_due(self) -> float:
        return max(0, self._due_time - time.monotonic())

    def add(self, worker: int, account: Account, span: PhaseSpan) -> None:
        self._host.add_span(account, span, self._node.worker_share(self._workers, span.cores))

    def ledger_writer(self, worker: int) -> LedgerWriter:
        return self._host.ledger_writer

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        if not self.seconds_until_due:
            self.end_job(reported)

    def end_job(self, reported: Iterable[tuple[int, float]]) -> None:
        self._flush(min((until for _, until in reported), default=math.inf))

    def spend(self) -> Spend:
        now = time.monotonic()
        return add_spend(self._initial_spend, [self._host.spend(now)], now - self._start_time)

    def close(self) -> None:
        self._flush(math.inf)

    def _node_share(self, reading: MeterReading) -> float:
        """Returns the workers' share, or in an exclusive job all that no other sweep claims."""
        share = self._workers * self._node.worker_share(self._workers)
        return max(share, reading.claims.get("cpu", 1)) if self._node.is_exclusive else share

    def _flush(self, reported_until: float) -> None:
        reading = self._read()
        if (share := self._node_share(reading)) != self._reservation.node_share:
            self._reservation.end = reading.time
            self._reservation = self._host.reserve(self._workers, share, reading.time)
        self._host.add_reading(reading)
        self._host.flush(reported_until)
        # However slow the database is, writing to it takes at most half of the driver's time.
        write_seconds = time.monotonic() - reading.time
        interval_seconds = METER_INTERVAL_SECONDS - _WRITE_MARGIN_SECONDS
        self._due_time = reading.time + max(interval_seconds, 2 * write_seconds)


class HostCostTracker:
    """Writes one host's costs to the ledger, and keeps their running total."""

    def __init__(self, ledger_writer: LedgerWriter, first: MeterReading, node: Node) -> None:
        """Starts at the reading `first` of `node`'s meter, whose rows `ledger_writer` writes."""
        self.ledger_writer, self._pue = ledger_writer, node.profile.pue
        self._attributor = CostAttributor(first)
        self._unwritten = IntervalCosts()  # final costs, kept for the next try if a write fails
        self._unmetered_node_seconds = 0.0
        # These four are as of the latest flush, and before PUE.
        self._final_joules = self._provisional_joules = self._watts = 0.0
        self._flush_time = first.time

    @property
    def reserved_until(self) -> float:
        """Returns the time at which the last reservation ends."""
        return max((each.end for each in self._attributor.reservations), default=-math.inf)

    def reserve(self, workers: int, node_share: float, start: float) -> Reservation:
        """Charges for `workers` that hold `node_share` from `start`, until the result is ended."""
        reservations = self._attributor.reservations
        reservations.append(Reservation(workers, node_share, start))
        concurrent = sum(each.workers for each in reservations if each.end == math.inf)
        self.ledger_writer.workers = max(self.ledger_writer.workers, concurrent)
        return reservations[-1]

    def add_unmetered(self, workers: int, node_share: float, seconds: float) -> None:
        """Charges `seconds` for which `workers` held `node_share` before the meter was read.

        The time counts as idle, and its energy as zero.
        """
        cost = self._unwritten.costs[ledger.IDLE]
        cost.wall_seconds += workers * seconds
        cost.node_seconds += node_share * seconds
        for component in map(component_of, self._attributor.latest.joules):
            cost.joules.setdefault(component, 0.0)
        self._unmetered_node_seconds += node_share * seconds

    def add_reading(self, reading: MeterReading) -> None:
        """Ends the meter's current interval at `reading`."""
        self._attributor.add_reading(reading)

    def add_span(self, account: Account, span: PhaseSpan, node_share: float) -> None:
        """Charges `account` for a `span` of a job that holds `node_share` of the node."""
        used = span.start, span.end, span.cpu_seconds, span.work
        gpus = (span.gpu,) if span.gpu else ()
        usage = WorkerUsage(account, *used, node_share, span.share, gpus, span.is_auxiliary)
        self._attributor.add_usage(usage)

    def flush(self, reported_until: float) -> None:
        """Writes final costs up to `reported_until`, and provisional costs after it.

        The provisional costs keep the caps and the ledger current while a worker is silent.
        """
        final = self._attributor.finalize(reported_until, self._unwritten)
        provisional = self._attributor.provisional()
        self.ledger_writer.write_costs(final, provisional)
        self._unwritten, self._flush_time = IntervalCosts(), self._attributor.latest.time
        self._final_joules += final.charged_joules
        self._provisional_joules = provisional.charged_joules
        recent = provisional if provisional.wall_seconds else final
        if recent.wall_seconds:
            self._watts = recent.charged_joules / recent.wall_seconds

    def spend(self, now: float) -> Spend:
        """Returns this host's spend until `now`, at the latest power since the latest flush."""
        reservations = self._attributor.reservations
        held = sum(each.node_share * each.overlap_seconds(-math.inf, now) for each in reservations)
        joules = self._final_joules + self._provisional_joules
        joules += self._watts * (now - self._flush_time)
        return Spend(
            node_seconds=self._unmetered_node_seconds + held,
            joules=self._pue * joules if self._attributor.latest.joules else None,
            nodes=sum(each.node_share for each in reservations if each.end > now),
            watts=self._pue * self._watts,
        )


def add_spend(earlier: Spend, hosts: Sequence[Spend], seconds: float) -> Spend:
    """Returns an `earlier` spend plus that of some `hosts`, `seconds` later.

    The rates are the hosts' alone. The energy is unknown if that of any part is.
    """
    parts = [earlier, *hosts]
    joules = [part.joules for part in parts]
    return Spend(
        node_seconds=sum(part.node_seconds for part in parts),
        joules=None if None in joules else sum(filter(None, joules)),
        call_seconds=earlier.call_seconds + seconds,
        nodes=sum(host.nodes for host in hosts),
        watts=sum(host.watts for host in hosts),
    )
