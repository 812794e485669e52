"""The books of a sweep: for each host, they settle its meter's readings and post to the ledger."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from engines.events import PhaseSpan
from explore.store.ledger import LedgerWriter
from explore.sweep.limits import Spend
from measure.ledger import (
    IDLE,
    MIN_POWER_SAMPLE_SECONDS,
    Account,
    CostAttributor,
    IntervalCosts,
    Reservation,
    WorkerUsage,
)
from measure.meter import MeterReading
from measure.node import Node

METER_INTERVAL_SECONDS = 1.0  # all that the ledger loses if the driver is killed


class CostTracker(Protocol):
    @property
    def seconds_until_due(self) -> float: ...

    def add(self, worker: int, account: Account, span: PhaseSpan) -> None: ...

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        """Posts what is due. It is given each busy worker, and the end of its latest span."""

    def spend(self) -> Spend:
        """The study's, up to this moment."""

    def close(self) -> None: ...


def usage_of(span: PhaseSpan, account: Account, node: Node, workers: int) -> WorkerUsage:
    nodes = node.worker_share(workers, span.cores)
    return WorkerUsage(
        account, span.start, span.end, span.cpu_seconds, span.work, nodes, span.share
    )


class InitialSpend(NamedTuple):
    """The study's spend when the books were opened."""

    spend: Spend
    time: float

    def plus(self, hosts: Sequence[Spend], now: float) -> Spend:
        parts = [self.spend, *hosts]
        joules = [part.joules for part in parts]
        return Spend(
            node_seconds=sum(part.node_seconds for part in parts),
            joules=None if None in joules else sum(filter(None, joules)),
            call_seconds=self.spend.call_seconds + now - self.time,
            nodes=sum(host.nodes for host in hosts),
            watts=sum(host.watts for host in hosts),
        )


class HostCostTracker:
    def __init__(self, ledger_writer: LedgerWriter, first: MeterReading, node: Node) -> None:
        self._ledger_writer, self._pue = ledger_writer, node.profile.pue
        self._accountant = CostAttributor(first, holds_gpus=bool(node.usable_gpus))
        self._unposted = IntervalCosts()  # kept for the next try, if a write fails
        self._posted_joules = self._unmetered_node_seconds = 0.0
        self._joules = self._watts = 0.0  # at the latest post, settled or not
        self._posted_at = first.time

    @property
    def held_until(self) -> float:
        return max((tenure.end for tenure in self._accountant.tenures), default=-math.inf)

    def reserve(self, workers: int, nodes: float, start: float) -> Reservation:
        """Whoever ends the tenure sets its end."""
        tenures = self._accountant.tenures
        tenures.append(Reservation(workers, nodes, start))
        at_once = sum(each.workers for each in tenures if each.end == math.inf)
        self._ledger_writer.workers = max(self._ledger_writer.workers, at_once)
        return tenures[-1]

    def add_unmetered(self, workers: int, nodes: float, seconds: float) -> None:
        """Idle time before the meter could be read."""
        cost = self._unposted.costs[IDLE]
        cost.wall_seconds += workers * seconds
        cost.node_seconds += nodes * seconds
        cost.joules |= {part: cost.joules[part] for part in self._accountant.latest.joules}
        self._unmetered_node_seconds += nodes * seconds

    def add_reading(self, reading: MeterReading) -> None:
        self._accountant.add_reading(reading)

    def add_usage(self, usage: WorkerUsage) -> None:
        self._accountant.add_usage(usage)

    def post(self, reported_until: float) -> None:
        """Neither a cap nor a kill waits for a silent worker, so the unsettled is foreseen."""
        settled = self._accountant.settle(reported_until, self._unposted)
        foreseen = self._accountant.foresee()
        self._ledger_writer.post(settled, foreseen)
        self._unposted, self._posted_at = IntervalCosts(), self._accountant.latest.time
        self._posted_joules += settled.charged_joules
        self._joules = self._posted_joules + foreseen.charged_joules
        if (recent := foreseen if foreseen.wall_seconds else settled).wall_seconds:
            self._watts = recent.charged_joules / recent.wall_seconds

    def spend(self, now: float) -> Spend:
        """The energy since the latest post is taken at the latest power."""
        tenures = self._accountant.tenures
        held = sum(tenure.nodes * tenure.seconds(-math.inf, now) for tenure in tenures)
        joules = self._pue * (self._joules + self._watts * (now - self._posted_at))
        return Spend(
            node_seconds=self._unmetered_node_seconds + held,
            joules=joules if self._accountant.latest.joules else None,
            nodes=sum(tenure.nodes for tenure in tenures if tenure.end > now),
            watts=self._pue * self._watts,
        )


class LocalCostTracker:
    """Books for workers that are reserved from start to end, on a meter that is read here."""

    def __init__(
        self,
        ledger_writer: LedgerWriter,
        read: Callable[[], MeterReading],
        initial_spend: Spend,
        node: Node,
        workers: int,
    ) -> None:
        self._read, self._node, self._workers = read, node, workers
        self._host = HostCostTracker(ledger_writer, first := read(), node)
        self._host.reserve(workers, workers * node.worker_share(workers), first.time)
        self._opening, self._due = InitialSpend(initial_spend, first.time), 0.0
        time.sleep(2 * MIN_POWER_SAMPLE_SECONDS)  # to see the power with no worker running
        self._post(math.inf)

    @property
    def seconds_until_due(self) -> float:
        return max(0, self._due - time.monotonic())

    def add(self, worker: int, account: Account, span: PhaseSpan) -> None:
        self._host.add_usage(usage_of(span, account, self._node, self._workers))

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        if not self.seconds_until_due:
            self._post(min((until for _, until in reported), default=math.inf))

    def spend(self) -> Spend:
        return self._opening.plus([self._host.spend(now := time.monotonic())], now)

    def close(self) -> None:
        self._post(math.inf)

    def _post(self, reported_until: float) -> None:
        self._host.add_reading(reading := self._read())
        self._host.post(reported_until)
        read, now = reading.time, time.monotonic()
        self._due = max(
            read + METER_INTERVAL_SECONDS, now + (now - read)
        )  # a slow disk leaves time over
