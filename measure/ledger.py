"""Shares out each interval between two meter readings, so that accounts + other = the meter.

For each component, the interval's energy is split in two:

    idle     the lowest power seen so far × the interval     by share of the node reserved
    the rest                                                 by share of the host's CPU time

A GPU's energy belongs to whoever holds it. If the workers hold GPUs, the meter reads just those,
and they share its energy by time. If they hold none, it is `other`.

Where other sweeps read the same meter, the accounts are scaled down to this one's claim on it.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from measure.meter import MeterReading

# A shorter interval is too coarse a sample of power to lower the idle level.
MIN_POWER_SAMPLE_SECONDS = 0.1
STARVED_BELOW = 0.9  # of the CPU time reserved
_SHARED_COMPONENTS = ("cpu", "ram")


class Account(NamedTuple):
    phase: str
    trial: int | None = None  # None for overhead
    attempt: int | None = None
    checkpoint: int | None = None


# Reserved cores that do nothing, with the driver's CPU time.
IDLE = Account("idle")


class WorkerUsage(NamedTuple):
    """One worker's report of a stretch of its time."""

    account: Account
    start: float
    end: float
    cpu_seconds: float
    work: int
    nodes: float  # the share of the node that its job holds
    share: float = 1.0  # of that stretch, which went on this account


@dataclass
class Reservation:
    """Some workers' hold on a share of the node."""

    workers: int
    nodes: float
    start: float
    end: float = math.inf

    def seconds(self, since: float, until: float) -> float:
        return max(0.0, min(until, self.end) - max(since, self.start))


@dataclass
class AccountCost:
    wall_seconds: float = 0.0  # summed over workers
    cpu_seconds: float = 0.0
    node_seconds: float = 0.0
    work: int = 0
    joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))


@dataclass
class IntervalCosts:
    """The costs of one or more whole intervals."""

    wall_seconds: float = 0.0
    costs: dict[Account, AccountCost] = field(default_factory=lambda: defaultdict(AccountCost))
    other_joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    meter_joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def charged_joules(self) -> float:
        return sum(sum(cost.joules.values()) for cost in self.costs.values())


@dataclass
class _Interval:
    before: MeterReading
    after: MeterReading
    used: dict[Account, AccountCost] = field(
        default_factory=lambda: defaultdict(AccountCost)
    )  # with no price

    def add(self, usage: WorkerUsage) -> None:
        cost = self.used[usage.account]
        cost.wall_seconds += (seconds := usage.share * (usage.end - usage.start))
        cost.node_seconds += usage.nodes * seconds
        cost.cpu_seconds += usage.cpu_seconds
        cost.work += usage.work


class CostAttributor:
    """Keeps one host's readings and usage reports until their interval can be settled."""

    def __init__(self, first: MeterReading, *, holds_gpus: bool = False) -> None:
        self._holds_gpus, self.latest = holds_gpus, first
        self.tenures: list[Reservation] = []
        self._intervals: list[_Interval] = []
        self._usages: list[WorkerUsage] = []  # that are in no interval yet
        self._idle_watts: dict[str, float] = {}

    def add_reading(self, reading: MeterReading) -> None:
        self._intervals.append(_Interval(self.latest, reading))
        self.latest = reading

    def add_usage(self, usage: WorkerUsage) -> None:
        self._usages.append(usage)

    def settle(
        self, reported_until: float, settlement: IntervalCosts | None = None
    ) -> IntervalCosts:
        """Settles the intervals that end by this time, up to which every worker has reported."""
        settlement = settlement or IntervalCosts()
        self._file_usages()
        count = self._ended_by(reported_until)
        for interval in self._intervals[:count]:
            self._price(interval, self._idle_watts, settlement, unreported_load=0)
        del self._intervals[:count]
        return settlement

    def foresee(self) -> IntervalCosts:
        """How the intervals that still wait will settle, if the silent workers were busy."""
        settlement, idle_watts = IntervalCosts(), self._idle_watts.copy()
        self._file_usages()
        for interval in self._intervals:
            self._price(interval, idle_watts, settlement, unreported_load=1)
        return settlement

    def _ended_by(self, time: float) -> int:
        return bisect.bisect_right(self._intervals, time, key=lambda each: each.after.time)

    def _file_usages(self) -> None:
        """A report that straddles a reading is cut in proportion."""
        waiting, self._usages = self._usages, []
        for usage in waiting:
            for place in range(self._ended_by(usage.start), len(self._intervals)):
                interval = self._intervals[place]
                if usage.end <= (time := interval.after.time):
                    interval.add(usage)
                    break
                cpu = _part(usage.cpu_seconds, time - usage.start, usage.end - usage.start)
                interval.add(usage._replace(end=time, cpu_seconds=cpu, work=0))
                usage = usage._replace(start=time, cpu_seconds=usage.cpu_seconds - cpu)
            else:
                self._usages.append(usage)

    def _price(
        self,
        interval: _Interval,
        idle_watts: dict[str, float],
        settlement: IntervalCosts,
        unreported_load: float,
    ) -> None:
        before, after = interval.before, interval.after
        seconds = after.time - before.time
        spare = AccountCost()
        for tenure in self.tenures:
            spare.wall_seconds += tenure.workers * tenure.seconds(before.time, after.time)
            spare.node_seconds += tenure.nodes * tenure.seconds(before.time, after.time)
        for cost in interval.used.values():
            spare.wall_seconds = max(0.0, spare.wall_seconds - cost.wall_seconds)
            spare.node_seconds = max(0.0, spare.node_seconds - cost.node_seconds)
        driver_cpu = after.driver_cpu_seconds - before.driver_cpu_seconds
        spare.cpu_seconds = driver_cpu + unreported_load * spare.wall_seconds
        used = {**interval.used, IDLE: spare}

        settlement.wall_seconds += seconds
        for account, usage in used.items():
            cost = settlement.costs[account]
            cost.wall_seconds += usage.wall_seconds
            cost.node_seconds += usage.node_seconds
            cost.cpu_seconds += usage.cpu_seconds
            cost.work += usage.work
        for component in after.joules:
            joules = after.joules[component] - before.joules[component]
            charges = self._charges(interval, used, component, idle_watts)
            claim = min(each.claims.get(component, 1) for each in (before, after))
            scale = min(1, _part(claim, joules, sum(charges.values())))
            for account, charge in charges.items():
                settlement.costs[account].joules[component] += scale * charge
            settlement.meter_joules[component] += joules
            settlement.other_joules[component] += joules - scale * sum(charges.values())

    def _charges(
        self,
        interval: _Interval,
        used: Mapping[Account, AccountCost],
        component: str,
        idle_watts: dict[str, float],
    ) -> dict[Account, float]:
        before, after = interval.before, interval.after
        seconds = after.time - before.time
        joules = after.joules[component] - before.joules[component]
        if component in _SHARED_COMPONENTS:
            lowest = idle_watts.get(component, math.inf)
            if seconds >= MIN_POWER_SAMPLE_SECONDS and joules > 0:
                lowest = idle_watts[component] = min(lowest, joules / seconds)
            idle = min(joules, lowest * seconds)
            rest = joules - idle
        elif self._holds_gpus:  # as if the whole node drew what our part of it did
            held = sum(usage.node_seconds for usage in used.values())
            idle, rest = _part(joules, seconds, held), 0.0
        else:
            return {}
        # The host counts in coarse ticks, and can fall short of what its own processes report.
        host_cpu = max(
            after.host_cpu_seconds - before.host_cpu_seconds,
            sum(usage.cpu_seconds for usage in used.values()),
        )
        return {
            account: _part(idle, usage.node_seconds, seconds)
            + _part(rest, usage.cpu_seconds, host_cpu)
            for account, usage in used.items()
        }


def _part(amount: float, share: float, whole: float) -> float:
    return amount * share / whole if whole else 0.0
