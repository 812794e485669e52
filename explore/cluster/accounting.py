"""Tracks a cluster's costs, with one meter for each host for as long as it has a node manager.

A host may have several managers, and each one's counter counts the whole host. So one of them, the
*reader*, supplies the host's readings, and the others add only the energy of their own GPUs.
"""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from engines.events import PhaseSpan
from explore.cluster.node_manager import MeterSample
from explore.store.ledger import LedgerWriter
from explore.sweep.accounting import METER_INTERVAL_SECONDS, HostCostTracker, add_spend
from explore.sweep.backend import SessionContext
from explore.sweep.limits import Spend
from measure.counters import component_of
from measure.ledger import Account, Reservation
from measure.meter import MeterReading
from measure.node import Node

_WORKERS_PER_SECOND = 200  # whose costs the driver can receive and write


def report_interval_seconds(workers: int) -> float:
    """Returns the time between a manager's reports, in a sweep of this many `workers`."""
    return max(METER_INTERVAL_SECONDS, workers / _WORKERS_PER_SECOND)


@dataclass(eq=False, kw_only=True)
class Allocation:
    """The part of a host that one manager holds for the study. Times are by the driver's clock."""

    host: str
    node: Node
    start_time: float  # from which it is charged
    last_report_time: float  # until which it is charged, once the manager has gone
    slots: int = 0  # 0 until the manager is configured
    node_share: float = 0.0


class CombinedMeter:
    """Combines the readings of one host's managers, which come and go, into one running total.

    From one reader's last reading to the next reader's first, the power is taken to be constant.
    """

    def __init__(self, reader: Hashable, first: MeterReading) -> None:
        """Starts at the reading `first` of the manager `reader`."""
        self.latest = first  # the latest combined reading
        self._reader = reader
        self._previous = {reader: first}  # each manager's own latest reading
        self._watts = dict.fromkeys(first.joules, 0.0)
        # By device, those of the other managers since the latest combined reading.
        self._extra_gpu_joules: dict[str, float] = defaultdict(float)

    def add(self, reader: Hashable, reading: MeterReading) -> MeterReading:
        """Adds a `reading` by the current `reader`, and returns the combined reading."""
        previous, is_new_reader = self._previous.get(reader, reading), reader != self._reader
        self._previous[reader], self._reader = reading, reader
        if is_new_reader:
            return self.extrapolate(reading.time, reading.host_cpu_seconds)
        joules = {part: reading.joules[part] - previous.joules[part] for part in reading.joules}
        if seconds := reading.time - previous.time:
            self._watts = {part: amount / seconds for part, amount in joules.items()}
        driver_cpu_seconds = reading.driver_cpu_seconds - previous.driver_cpu_seconds
        return self._advance(reading, joules, driver_cpu_seconds)

    def add_gpus(self, manager: Hashable, reading: MeterReading) -> None:
        """Adds the GPU energy in a `reading` by a `manager` that is not the reader."""
        previous, self._previous[manager] = self._previous.get(manager, reading), reading
        for device in reading.joules.keys() - self._previous[self._reader].joules.keys():
            if component_of(device) == "gpu":
                self._extra_gpu_joules[device] += reading.joules[device] - previous.joules[device]

    def extrapolate(self, until: float, host_cpu_seconds: float | None = None) -> MeterReading:
        """Advances the meter to `until` at the latest power, and returns the combined reading.

        The meter never goes back. `host_cpu_seconds` is the host's total by then, if it is known.
        """
        seconds = max(0, until - self.latest.time)
        reading = self.latest._replace(
            time=self.latest.time + seconds,
            host_cpu_seconds=host_cpu_seconds or self.latest.host_cpu_seconds,
        )
        return self._advance(reading, {part: w * seconds for part, w in self._watts.items()}, 0)

    def _advance(
        self, reading: MeterReading, joules: dict[str, float], driver_cpu_seconds: float
    ) -> MeterReading:
        """Makes `reading` the latest, with these increments in place of its own totals."""
        latest, totals = self.latest, dict(self.latest.joules)
        for device, more in (*joules.items(), *self._extra_gpu_joules.items()):
            totals[device] = totals.get(device, 0) + more
        self._extra_gpu_joules.clear()
        self.latest = reading._replace(
            joules=totals,
            driver_cpu_seconds=latest.driver_cpu_seconds + driver_cpu_seconds,
        )
        return self.latest


@dataclass
class _MeteredHost:
    meter: CombinedMeter
    costs: HostCostTracker
    due_time: float = 0.0  # of the next write to the ledger
    reservations: dict[Allocation, Reservation] = field(default_factory=dict)  # that are open

    def end_reservation(self, allocation: Allocation) -> None:
        if reservation := self.reservations.pop(allocation, None):
            reservation.end = max(reservation.start, allocation.last_report_time)


class ClusterCostTracker:
    """The `CostTracker` for workers on a cluster. A host is metered from its first reading."""

    def __init__(self, context: SessionContext, allocations: Mapping[int, Allocation]) -> None:
        """Starts with no hosts. The caller keeps each worker's allocation in `allocations`."""
        self._context, self._allocations = context, allocations
        self._initial_spend, self._start_time = context.initial_spend(), time.monotonic()
        self._hosts: dict[str, _MeteredHost] = {}
        self._closed_spend = Spend(0, 0, nodes=0)  # of the hosts that have gone

    @property
    def seconds_until_due(self) -> float:
        due_time = min((host.due_time for host in self._hosts.values()), default=math.inf)
        return max(0, due_time - time.monotonic())

    def is_metered(self, host: str) -> bool:
        """Returns whether `host`'s reader has sent a reading."""
        return host in self._hosts

    def add_sample(self, allocation: Allocation, sample: MeterSample, *, is_reader: bool) -> None:
        """Adds a `sample` from the manager of `allocation`, which may be its host's reader."""
        host, node = self._hosts.get(allocation.host), allocation.node
        if host and is_reader:
            host.costs.add_reading(host.meter.add(allocation, sample.reading))
        elif host:
            host.meter.add_gpus(allocation, sample.reading)
        elif is_reader:
            writer = self._context.ledger_writer(node, allocation.slots, sample.methods)
            meter = CombinedMeter(allocation, sample.reading)
            costs = HostCostTracker(writer, sample.reading, node)
            self._hosts[allocation.host] = _MeteredHost(meter, costs)

    def add_allocation(self, allocation: Allocation) -> None:
        """Charges for an `allocation` on a metered host, from the allocation's start."""
        host, slots, share = self._hosts[allocation.host], allocation.slots, allocation.node_share
        metered_from = max(allocation.start_time, host.meter.latest.time)
        host.costs.add_unmetered(slots, share, metered_from - allocation.start_time)
        host.reservations[allocation] = host.costs.reserve(slots, share, metered_from)

    def end_allocation(self, allocation: Allocation, *, is_last: bool) -> None:
        """Stops charging for an `allocation`, and closes its host's meter if it `is_last` there.

        All the spans of the allocation's workers must have been added.
        """
        if host := self._hosts.get(allocation.host):
            host.end_reservation(allocation)
            if is_last:
                self._close_host(allocation.host)

    def add(self, worker: int, account: Account, span: PhaseSpan) -> None:
        allocation = self._allocations[worker]
        node_share = allocation.node.worker_share(allocation.slots, span.cores)
        self._hosts[allocation.host].costs.add_span(account, span, node_share)

    def ledger_writer(self, worker: int) -> LedgerWriter:
        return self._hosts[self._allocations[worker].host].costs.ledger_writer

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        """Writes the costs of at most one host, so that no worker waits long for its next job."""
        if self.seconds_until_due:
            return
        name, host = min(self._hosts.items(), key=lambda item: item[1].due_time)
        reported_here = (
            until
            for worker, until in reported
            if (allocation := self._allocations.get(worker)) and allocation.host == name
        )
        start = time.monotonic()
        host.costs.flush(min(reported_here, default=math.inf))
        # However slow the database is, writing to it takes at most half of the driver's time.
        write_seconds = (time.monotonic() - start) * len(self._hosts)
        interval_seconds = report_interval_seconds(len(self._allocations))
        host.due_time = start + max(interval_seconds, 2 * write_seconds)

    def end_job(self, reported: Iterable[tuple[int, float]]) -> None:
        """Does nothing: the job's last spans can be priced only by its host's next reading."""

    def spend(self) -> Spend:
        now = time.monotonic()
        hosts = [self._closed_spend, *(host.costs.spend(now) for host in self._hosts.values())]
        return add_spend(self._initial_spend, hosts, now - self._start_time)

    def close(self) -> None:
        for name, host in list(self._hosts.items()):
            for allocation in list(host.reservations):
                host.end_reservation(allocation)
            self._close_host(name)

    def _close_host(self, name: str) -> None:
        """Extends the host's meter to the end of its last reservation, and writes all its costs."""
        host = self._hosts[name]
        last_reading = host.meter.extrapolate(host.costs.reserved_until)
        host.costs.add_reading(last_reading)
        host.costs.flush(math.inf)
        spend = host.costs.spend(last_reading.time)._replace(nodes=0, watts=0)
        self._closed_spend = add_spend(self._closed_spend, [spend], seconds=0)
        del self._hosts[name]
