"""Attributes each interval between two meter readings, so that accounts + other = the meter.

An account is a phase of a trial or of the overhead, and `other` is what no account is charged.
For the CPU and for memory, the interval's energy is split in two:

    idle     the lowest power seen so far × the interval     by share of the node reserved
    the rest                                                 by share of the host's CPU time

A GPU's energy belongs to whoever holds it. If the workers hold GPUs, the meter reads just those,
and the workers share their energy by time. If they hold none, it is `other`.

Where other sweeps read the same meter, the accounts are scaled down to this sweep's claim on it.
"""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from measure.meter import MeterReading

# A shorter interval is too coarse a sample of power to lower the idle level.
MIN_POWER_SAMPLE_SECONDS = 0.1
STARVED_BELOW = 0.9  # a trial is starved if it gets a smaller share of the CPU time it reserved
_SHARED_COMPONENTS = ("cpu", "ram")


class Account(NamedTuple):
    """What a cost is charged to. The field names are columns of the ledger."""

    phase: str
    trial: int | None = None  # None for overhead
    attempt: int | None = None
    checkpoint: int | None = None  # that the work leads to


IDLE = Account("idle")  # is charged for reserved cores that do nothing, and for the driver's CPU


class WorkerUsage(NamedTuple):
    """What one worker used for one account, between two times on the meter's clock."""

    account: Account
    start: float
    end: float
    cpu_seconds: float
    work: int  # positions evaluated, samples trained on, or games simulated
    node_share: float  # that the worker's job holds
    time_share: float = 1.0  # of the time from start to end, which went on this account


@dataclass
class Reservation:
    """A share of the node that is held for some workers, and charged even while they are idle."""

    workers: int
    node_share: float  # of all those workers together
    start: float
    end: float = math.inf  # while it is held

    def overlap_seconds(self, start: float, end: float) -> float:
        """Returns for how long the reservation is held between `start` and `end`."""
        return max(0.0, min(end, self.end) - max(start, self.start))


@dataclass
class AccountCost:
    """The cost of one account. The field names, but for `joules`, are columns of the ledger."""

    wall_seconds: float = 0.0  # summed over workers
    cpu_seconds: float = 0.0
    node_seconds: float = 0.0
    work: int = 0
    joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by component


_Costs: TypeAlias = dict[Account, AccountCost]
_Watts: TypeAlias = dict[str, float]  # by component


@dataclass
class IntervalCosts:
    """The costs of one or more whole intervals. Energies are by component, and before PUE."""

    wall_seconds: float = 0.0  # the intervals' length
    costs: _Costs = field(default_factory=lambda: defaultdict(AccountCost))
    other_joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    meter_joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def charged_joules(self) -> float:
        """Returns the energy of all the accounts together."""
        return sum(sum(cost.joules.values()) for cost in self.costs.values())


@dataclass
class _Interval:
    """Two successive readings, and what the workers have reported of the time between them."""

    before: MeterReading
    after: MeterReading
    used: _Costs = field(default_factory=lambda: defaultdict(AccountCost))

    @property
    def seconds(self) -> float:
        return self.after.time - self.before.time

    def joules(self, component: str) -> float:
        return self.after.joules[component] - self.before.joules[component]

    def add(self, usage: WorkerUsage) -> None:
        cost, seconds = self.used[usage.account], usage.time_share * (usage.end - usage.start)
        cost.wall_seconds += seconds
        cost.node_seconds += usage.node_share * seconds
        cost.cpu_seconds += usage.cpu_seconds
        cost.work += usage.work


class CostAttributor:
    """Collects one host's meter readings and workers' usage, and turns them into costs.

    An interval's costs are final once every worker has reported up to its end.
    """

    def __init__(self, first: MeterReading, *, holds_gpus: bool = False) -> None:
        """Starts at the reading `first`. With `holds_gpus`, the GPUs' energy is charged too."""
        self._holds_gpus = holds_gpus
        self.latest = first  # the latest reading
        self.reservations: list[Reservation] = []  # past and present; the caller adds and ends them
        self._intervals: list[_Interval] = []  # that are not final yet
        self._usages: list[WorkerUsage] = []  # that are in no interval yet
        self._idle_watts: _Watts = {}  # the lowest power so far

    def add_reading(self, reading: MeterReading) -> None:
        """Ends the current interval at `reading`."""
        self._intervals.append(_Interval(self.latest, reading))
        self.latest = reading

    def add_usage(self, usage: WorkerUsage) -> None:
        """Adds a worker's `usage`, which may span several intervals or pass the latest reading."""
        self._usages.append(usage)

    def finalize(self, reported_until: float, total: IntervalCosts | None = None) -> IntervalCosts:
        """Returns the costs of the intervals that are now final, and forgets those intervals.

        Every worker has reported up to `reported_until`. A given `total` is added to, and returned.
        """
        total = total or IntervalCosts()
        self._assign_usages()
        count = self._count_ended_by(reported_until)
        for interval in self._intervals[:count]:
            self._attribute(interval, self._idle_watts, total, unreported_load=0)
        del self._intervals[:count]
        return total

    def provisional(self) -> IntervalCosts:
        """Returns the costs of the intervals that are not final, and keeps those intervals.

        Time that no worker has reported is charged to `IDLE`, but at full CPU load.
        """
        total, idle_watts = IntervalCosts(), self._idle_watts.copy()
        self._assign_usages()
        for interval in self._intervals:
            self._attribute(interval, idle_watts, total, unreported_load=1)
        return total

    def _count_ended_by(self, time: float) -> int:
        return bisect.bisect_right(self._intervals, time, key=lambda each: each.after.time)

    def _assign_usages(self) -> None:
        """Adds each usage to its intervals. One that straddles a reading is cut in proportion."""
        usages, self._usages = self._usages, []
        for usage in usages:
            for index in range(self._count_ended_by(usage.start), len(self._intervals)):
                interval = self._intervals[index]
                if usage.end <= (cut := interval.after.time):
                    interval.add(usage)
                    break
                cpu = _prorate(usage.cpu_seconds, cut - usage.start, usage.end - usage.start)
                interval.add(usage._replace(end=cut, cpu_seconds=cpu, work=0))
                usage = usage._replace(start=cut, cpu_seconds=usage.cpu_seconds - cpu)
            else:
                self._usages.append(usage)

    def _attribute(
        self, interval: _Interval, idle_watts: _Watts, total: IntervalCosts, unreported_load: float
    ) -> None:
        """Adds the interval's costs to `total`, and may lower `idle_watts`."""
        used = {**interval.used, IDLE: self._idle_usage(interval, unreported_load)}
        total.wall_seconds += interval.seconds
        for account, usage in used.items():
            cost = total.costs[account]
            cost.wall_seconds += usage.wall_seconds
            cost.node_seconds += usage.node_seconds
            cost.cpu_seconds += usage.cpu_seconds
            cost.work += usage.work
        for component in interval.after.joules:
            joules = interval.joules(component)
            charges = self._split_energy(interval, used, component, idle_watts)
            claim = min(end.claims.get(component, 1) for end in (interval.before, interval.after))
            scale = min(1, _prorate(claim, joules, sum(charges.values())))
            for account, charge in charges.items():
                total.costs[account].joules[component] += scale * charge
            total.meter_joules[component] += joules
            total.other_joules[component] += joules - scale * sum(charges.values())

    def _idle_usage(self, interval: _Interval, unreported_load: float) -> AccountCost:
        """Returns the reserved time that no worker has reported, with the driver's CPU time."""
        before, after, idle = interval.before, interval.after, AccountCost()
        for reservation in self.reservations:
            seconds = reservation.overlap_seconds(before.time, after.time)
            idle.wall_seconds += reservation.workers * seconds
            idle.node_seconds += reservation.node_share * seconds
        for usage in interval.used.values():
            idle.wall_seconds = max(0.0, idle.wall_seconds - usage.wall_seconds)
            idle.node_seconds = max(0.0, idle.node_seconds - usage.node_seconds)
        driver_cpu_seconds = after.driver_cpu_seconds - before.driver_cpu_seconds
        idle.cpu_seconds = driver_cpu_seconds + unreported_load * idle.wall_seconds
        return idle

    def _split_energy(
        self, interval: _Interval, used: _Costs, component: str, idle_watts: _Watts
    ) -> dict[Account, float]:
        """Returns each account's joules of one component, by the rule at the top of this file."""
        seconds, joules = interval.seconds, interval.joules(component)
        if component in _SHARED_COMPONENTS:
            lowest_watts = idle_watts.get(component, math.inf)
            if seconds >= MIN_POWER_SAMPLE_SECONDS and joules > 0:
                lowest_watts = idle_watts[component] = min(lowest_watts, joules / seconds)
            joules_by_time = min(joules, lowest_watts * seconds)
            joules_by_cpu = joules - joules_by_time
        elif self._holds_gpus:  # only the held GPUs are read, so scale up to the whole node
            node_seconds = sum(usage.node_seconds for usage in used.values())
            joules_by_time, joules_by_cpu = _prorate(joules, seconds, node_seconds), 0.0
        else:
            return {}
        # The host counts in coarse ticks, and can fall short of what its own processes report.
        host_cpu_seconds = max(
            interval.after.host_cpu_seconds - interval.before.host_cpu_seconds,
            sum(usage.cpu_seconds for usage in used.values()),
        )
        return {
            account: _prorate(joules_by_time, usage.node_seconds, seconds)
            + _prorate(joules_by_cpu, usage.cpu_seconds, host_cpu_seconds)
            for account, usage in used.items()
        }


def _prorate(amount: float, part: float, whole: float) -> float:
    return amount * part / whole if whole else 0.0
