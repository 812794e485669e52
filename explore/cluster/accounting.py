"""One host's meter, from the readings of outposts that come and go."""

import math
import time
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from engines.events import PhaseSpan
from explore.cluster.protocol import ManagerState, MeterSample, WorkerSlot
from explore.sweep.accounting import METER_INTERVAL_SECONDS, HostCostTracker, InitialSpend, usage_of
from explore.sweep.backend import SessionContext
from explore.sweep.limits import Spend
from measure.ledger import Account, Reservation
from measure.meter import MeterReading


class CombinedMeter:
    """One outpost at a time reads the host. Each that holds GPUs reads those.

    From one reader's last reading to the next one's first, the power is taken to stay the same.
    """

    def __init__(self, reader: Hashable, first: MeterReading) -> None:
        self.latest, self._reader, self._previous = first, reader, {reader: first}
        self._watts = dict.fromkeys(first.joules, 0.0)
        self._others_joules = 0.0  # of their GPUs, since the latest reading

    def add_gpus(self, outpost: Hashable, reading: MeterReading) -> None:
        before, self._previous[outpost] = self._previous.get(outpost, reading), reading
        self._others_joules += reading.joules.get("gpu", 0) - before.joules.get("gpu", 0)

    def add(self, reader: Hashable, reading: MeterReading) -> MeterReading:
        before, is_same = self._previous.get(reader, reading), reader == self._reader
        self._previous[reader], self._reader = reading, reader
        if not is_same:
            return self.carried_to(reading.time, reading.host_cpu_seconds)
        joules = {part: reading.joules[part] - before.joules[part] for part in reading.joules}
        if seconds := reading.time - before.time:
            self._watts = {part: amount / seconds for part, amount in joules.items()}
        cpu_seconds = reading.driver_cpu_seconds - before.driver_cpu_seconds
        return self._advance(reading, joules, cpu_seconds)

    def carried_to(self, time: float, host_cpu_seconds: float | None = None) -> MeterReading:
        latest = self.latest
        seconds, busy = max(0, time - latest.time), host_cpu_seconds or latest.host_cpu_seconds
        reading = latest._replace(time=latest.time + seconds, host_cpu_seconds=busy)
        return self._advance(reading, {part: w * seconds for part, w in self._watts.items()}, 0)

    def _advance(
        self, reading: MeterReading, joules: dict[str, float], cpu_seconds: float
    ) -> MeterReading:
        joules["gpu"], self._others_joules = joules.get("gpu", 0) + self._others_joules, 0.0
        totals = {part: so_far + joules.get(part, 0) for part, so_far in self.latest.joules.items()}
        self.latest = reading._replace(
            joules=totals,
            driver_cpu_seconds=self.latest.driver_cpu_seconds + cpu_seconds,
        )
        return self.latest


# The books of a cluster: one meter for each host, for as long as it has any outpost.

_WORKERS_A_SECOND = 200  # whose costs the driver takes in and posts


def reporting_interval(workers: int) -> float:
    return max(METER_INTERVAL_SECONDS, workers / _WORKERS_A_SECOND)


@dataclass
class _Host:
    meter: CombinedMeter
    cost_tracker: HostCostTracker
    due: float = 0.0
    tenures: dict[ManagerState, Reservation] = field(default_factory=dict)


class ClusterCostTracker:
    """Books."""

    def __init__(self, terms: SessionContext, slots: Mapping[int, WorkerSlot]) -> None:
        self._terms, self._seats = terms, slots
        self._opening = InitialSpend(terms.initial_spend(), time.monotonic())
        self._hosts: dict[str, _Host] = {}
        self._closed = Spend(0, 0, nodes=0)  # of the hosts that have gone

    @property
    def seconds_until_due(self) -> float:
        due = min((host.due for host in self._hosts.values()), default=math.inf)
        return max(0, due - time.monotonic())

    def meter_sample(
        self, post: ManagerState, meter_sample: MeterSample, *, is_reader: bool
    ) -> bool:
        """Returns whether the host's books were open before."""
        host = self._hosts.get(post.host)
        if host and is_reader:
            host.cost_tracker.add_reading(host.meter.add(post, meter_sample.reading))
        elif host:
            host.meter.add_gpus(post, meter_sample.reading)
        elif is_reader:
            ledger_writer = self._terms.ledger_writer(post.node, post.slots, meter_sample.methods)
            cost_tracker = HostCostTracker(ledger_writer, meter_sample.reading, post.node)
            self._hosts[post.host] = _Host(CombinedMeter(post, meter_sample.reading), cost_tracker)
        return bool(host)

    def enter(self, post: ManagerState) -> None:
        """Its host's books are open."""
        host = self._hosts[post.host]
        start = max(post.since, host.meter.latest.time)
        host.cost_tracker.add_unmetered(post.slots, post.nodes, start - post.since)
        host.tenures[post] = host.cost_tracker.reserve(post.slots, post.nodes, start)

    def leave(self, post: ManagerState, *, is_last: bool) -> None:
        """All its workers' spans are in."""
        if not (host := self._hosts.get(post.host)):
            return
        if tenure := host.tenures.pop(post, None):
            tenure.end = max(tenure.start, post.heard)
        if is_last:
            self._close(post.host)

    def add(self, worker: int, account: Account, span: PhaseSpan) -> None:
        post = self._seats[worker].post
        self._hosts[post.host].cost_tracker.add_usage(
            usage_of(span, account, post.node, post.slots)
        )

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        """One host at a time, so that no worker waits long for a job."""
        if self.seconds_until_due:
            return
        name, host = min(self._hosts.items(), key=lambda each: each[1].due)
        seated = ((self._seats.get(worker), until) for worker, until in reported)
        own = (until for seat, until in seated if seat and seat.post.host == name)
        began = time.monotonic()
        host.cost_tracker.post(min(own, default=math.inf))
        took = time.monotonic() - began  # a slow database leaves time over
        host.due = began + max(reporting_interval(len(self._seats)), 2 * took * len(self._hosts))

    def spend(self) -> Spend:
        now = time.monotonic()
        hosts = [host.cost_tracker.spend(now) for host in self._hosts.values()]
        return self._opening.plus([self._closed, *hosts], now)

    def close(self) -> None:
        for name, host in list(self._hosts.items()):
            for post, tenure in host.tenures.items():
                tenure.end = max(tenure.start, post.heard)
            self._close(name)

    def _close(self, name: str) -> None:
        host = self._hosts[name]
        host.cost_tracker.add_reading(last := host.meter.carried_to(host.cost_tracker.held_until))
        host.cost_tracker.post(math.inf)
        spend = host.cost_tracker.spend(last.time)._replace(nodes=0, watts=0)
        self._closed = InitialSpend(self._closed, 0).plus([spend], 0)
        del self._hosts[name]
