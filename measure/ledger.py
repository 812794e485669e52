"""Attributes each interval between two meter readings, so that accounts + other = the meter.

An account is a phase of a trial or of the overhead, and `other` is what no account is charged.
For the CPU and for memory, the energy is split in two:

                estimated                   measured
    idle        the idle power              the lowest power seen so far    by share of the node
    the rest    a constant for each second  the rest of the counter         by CPU time

So an estimate does not depend on what else the host is doing. A GPU's energy belongs to the workers
that hold it, by time.

Where other sweeps read the same meter, the accounts are scaled down to this sweep's claim: its part
of the cores, or of a GPU's holders, among those sweeps.
"""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from measure.counters import component_of, gpu_device
from measure.meter import MeterReading
from measure.power import LinearPower

# A shorter interval is too coarse a sample of power to lower the idle level.
MIN_POWER_SAMPLE_SECONDS = 0.1
STARVED_BELOW = 0.9  # a trial is starved if it gets a smaller share of the CPU time it reserved
_HELD_UP_BELOW = STARVED_BELOW  # and then its time is taken to be its CPU time, where that is sound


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
    gpus: tuple[str, ...] = ()  # the UUIDs of those that the worker holds
    is_auxiliary: bool = False  # it runs beside its trial's own worker, which has the wall time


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

    wall_seconds: float = 0.0  # summed over workers, but for auxiliary ones
    cpu_seconds: float = 0.0
    node_seconds: float = 0.0
    work: int = 0
    joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by component

    def add(self, other: "AccountCost") -> None:
        """Adds the `other` cost to this one."""
        self.wall_seconds += other.wall_seconds
        self.cpu_seconds += other.cpu_seconds
        self.node_seconds += other.node_seconds
        self.work += other.work
        for component, joules in other.joules.items():
            self.joules[component] += joules


_Costs: TypeAlias = dict[Account, AccountCost]
_Watts: TypeAlias = dict[str, float]  # by device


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
    # By a GPU's device, the seconds for which each account held it.
    held: dict[str, dict[Account, float]] = field(default_factory=lambda: defaultdict(dict))
    worker_seconds: float = 0.0  # of all workers, auxiliary ones included

    @property
    def seconds(self) -> float:
        return self.after.time - self.before.time

    def joules(self, device: str) -> float:
        return self.after.joules[device] - self.before.joules.get(device, 0)

    def add(self, usage: WorkerUsage) -> None:
        cost, seconds = self.used[usage.account], usage.time_share * (usage.end - usage.start)
        self.worker_seconds += seconds
        cost.wall_seconds += 0 if usage.is_auxiliary else seconds
        cost.node_seconds += usage.node_share * seconds
        cost.cpu_seconds += usage.cpu_seconds
        cost.work += usage.work
        for held in (self.held[gpu_device(gpu)] for gpu in usage.gpus):
            held[usage.account] = held.get(usage.account, 0) + seconds


class CostAttributor:
    """Collects one host's meter readings and workers' usage, and turns them into costs.

    An interval's costs are final once every worker has reported up to its end.
    """

    def __init__(self, first: MeterReading) -> None:
        """Starts at the reading `first`."""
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
            total.costs[account].add(usage)
        for device in interval.after.joules:
            joules, component = interval.joules(device), component_of(device)
            claim = min(end.claims.get(device, 1) for end in (interval.before, interval.after))
            if component == "gpu":
                charges = _split_gpu(claim * joules, interval.held[device], interval.seconds)
            elif power := interval.after.estimates.get(device):
                charges = _estimate(power, used, claim * interval.seconds)
                # The host counts CPU time in coarse ticks, and may fall short of its own processes.
                joules = max(joules, sum(charges.values()))
            else:
                charges = _split_measured(interval, used, device, idle_watts)
                charges = _scale_down(charges, claim * joules)
            for account in used:
                total.costs[account].joules[component] += charges.get(account, 0)
            total.meter_joules[component] += joules
            total.other_joules[component] += joules - sum(charges.values())

    def _idle_usage(self, interval: _Interval, unreported_load: float) -> AccountCost:
        """Returns the reserved time that no worker has reported, with the driver's CPU time."""
        before, after, idle = interval.before, interval.after, AccountCost()
        for reservation in self.reservations:
            seconds = reservation.overlap_seconds(before.time, after.time)
            idle.wall_seconds += reservation.workers * seconds
            idle.node_seconds += reservation.node_share * seconds
        idle.wall_seconds = max(0.0, idle.wall_seconds - interval.worker_seconds)
        for usage in interval.used.values():
            idle.node_seconds = max(0.0, idle.node_seconds - usage.node_seconds)
        driver_cpu_seconds = after.driver_cpu_seconds - before.driver_cpu_seconds
        idle.cpu_seconds = driver_cpu_seconds + unreported_load * idle.wall_seconds
        return idle


def _split_gpu(joules: float, held: dict[Account, float], seconds: float) -> dict[Account, float]:
    """Shares out a GPU's `joules` in an interval of `seconds`, by the time that each `held` it."""
    held = held | {IDLE: max(0, seconds - sum(held.values()))}
    return {account: _prorate(joules, each, sum(held.values())) for account, each in held.items()}


def _estimate(power: LinearPower, used: _Costs, max_node_seconds: float) -> dict[Account, float]:
    """Returns each account's joules at `power`. All together hold at most `max_node_seconds`."""
    held = _scale_down({key: usage.node_seconds for key, usage in used.items()}, max_node_seconds)
    return {key: power.joules(held[key], usage.cpu_seconds) for key, usage in used.items()}


def _split_measured(
    interval: _Interval, used: _Costs, device: str, idle_watts: _Watts
) -> dict[Account, float]:
    """Returns each account's part of a counter's joules, and may lower `idle_watts`."""
    seconds, joules = interval.seconds, interval.joules(device)
    lowest_watts = idle_watts.get(device, math.inf)
    if seconds >= MIN_POWER_SAMPLE_SECONDS and joules > 0:
        lowest_watts = idle_watts[device] = min(lowest_watts, joules / seconds)
    joules_by_time = min(joules, lowest_watts * seconds)
    host_cpu_seconds = max(
        interval.after.host_cpu_seconds - interval.before.host_cpu_seconds,
        sum(usage.cpu_seconds for usage in used.values()),
    )
    return {
        account: _prorate(joules_by_time, usage.node_seconds, seconds)
        + _prorate(joules - joules_by_time, usage.cpu_seconds, host_cpu_seconds)
        for account, usage in used.items()
    }


def _scale_down(amounts: dict[Account, float], limit: float) -> dict[Account, float]:
    """Returns `amounts`, scaled alike if their sum passes `limit`."""
    scale = min(1, _prorate(1, limit, sum(amounts.values())))
    return {account: scale * amount for account, amount in amounts.items()}


def _prorate(amount: float, part: float, whole: float) -> float:
    return amount * part / whole if whole else 0.0


def needed_share(cpu_seconds: float, held_seconds: float) -> float:
    """Returns the share of a core's `held_seconds` that was used, or 1 if it was not starved."""
    return cpu_seconds / held_seconds if 0 < cpu_seconds < _HELD_UP_BELOW * held_seconds else 1
