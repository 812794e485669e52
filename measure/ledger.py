"""Shares out each interval between two meter readings, so that accounts + other = the meter.

For each component, the interval's energy is split in two:

    idle     the lowest power seen so far × the interval     by share of the node reserved
    the rest                                                 by share of the host's CPU time

A GPU's energy belongs to whoever holds it. If the workers hold GPUs, the meter reads just those,
and they share its energy by time. If they hold none, it is `other`.
"""

import copy
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from measure.meter import Reading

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


class Usage(NamedTuple):
    """One worker's report of a stretch of its time."""

    account: Account
    start: float
    end: float
    cpu_seconds: float
    work: int


@dataclass
class Cost:
    wall_seconds: float = 0.0  # summed over workers
    cpu_seconds: float = 0.0
    node_seconds: float = 0.0
    work: int = 0
    joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))


@dataclass
class Settlement:
    """The costs of one or more whole intervals."""

    wall_seconds: float = 0.0
    costs: dict[Account, Cost] = field(default_factory=lambda: defaultdict(Cost))
    other_joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    meter_joules: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def charged_joules(self) -> float:
        return sum(sum(cost.joules.values()) for cost in self.costs.values())


class Accountant:
    """Keeps one host's readings and usage reports until their interval can be settled."""

    def __init__(
        self, first: Reading, *, workers: int, worker_share: float, holds_gpus: bool = False
    ) -> None:
        self._holds_gpus = holds_gpus
        self._workers, self._worker_share = workers, worker_share
        self._readings = deque([first])
        self._usages: list[Usage] = []
        self._idle_watts: dict[str, float] = {}

    def add_reading(self, reading: Reading) -> None:
        self._readings.append(reading)

    def add_usage(self, usage: Usage) -> None:
        self._usages.append(usage)

    def settle(self, reported_until: float) -> Settlement:
        """Settles the intervals that end by this time, up to which every worker has reported."""
        settlement = Settlement()
        while len(self._readings) > 1 and self._readings[1].time <= reported_until:
            self._settle_interval(self._readings.popleft(), self._readings[0], settlement)
        return settlement

    def foresee(self) -> Settlement:
        """How the intervals that still wait for reports will settle, if every worker was busy."""
        ahead, start, end = copy.copy(self), self._readings[0].time, self._readings[-1].time
        ahead._readings, ahead._idle_watts = self._readings.copy(), self._idle_watts.copy()
        ahead._usages = [Usage(IDLE, start, end, end - start, 0)] * self._workers
        return ahead.settle(end)

    def _settle_interval(self, before: Reading, after: Reading, settlement: Settlement) -> None:
        seconds = after.time - before.time
        used = self._take_usage_until(after.time)
        idle_seconds = self._workers * seconds - sum(usage.end - usage.start for usage in used)
        driver_cpu = after.driver_cpu_seconds - before.driver_cpu_seconds
        used.append(Usage(IDLE, 0.0, max(0.0, idle_seconds), driver_cpu, 0))
        # The host counts in coarse ticks, and can fall short of what its own processes report.
        host_cpu = max(
            after.host_cpu_seconds - before.host_cpu_seconds,
            sum(usage.cpu_seconds for usage in used),
        )

        settlement.wall_seconds += seconds
        shared = {}  # by component: (joules shared by reservation, joules shared by CPU time)
        for component in after.joules:
            joules = after.joules[component] - before.joules[component]
            settlement.meter_joules[component] += joules
            settlement.other_joules[component] += joules
            if component in _SHARED_COMPONENTS:
                idle = self._idle_joules(component, joules, seconds)
                shared[component] = idle, joules - idle
            elif self._holds_gpus:  # as if the whole node drew what our part of it did
                shared[component] = joules / (self._workers * self._worker_share), 0.0

        for usage in used:
            cost = settlement.costs[usage.account]
            node_seconds = (usage.end - usage.start) * self._worker_share
            cost.wall_seconds += usage.end - usage.start
            cost.node_seconds += node_seconds
            cost.cpu_seconds += usage.cpu_seconds
            cost.work += usage.work
            for component, (idle, rest) in shared.items():
                joules = _part(idle, node_seconds, seconds) + _part(
                    rest, usage.cpu_seconds, host_cpu
                )
                cost.joules[component] += joules
                settlement.other_joules[component] -= joules

    def _take_usage_until(self, time: float) -> list[Usage]:
        """Removes the usage before this time. A report that straddles it is cut in proportion."""
        taken, kept = [], []
        for usage in self._usages:
            if usage.end <= time:
                taken.append(usage)
            elif usage.start >= time:
                kept.append(usage)
            else:
                cpu = _part(usage.cpu_seconds, time - usage.start, usage.end - usage.start)
                taken.append(usage._replace(end=time, cpu_seconds=cpu, work=0))
                kept.append(usage._replace(start=time, cpu_seconds=usage.cpu_seconds - cpu))
        self._usages = kept
        return taken

    def _idle_joules(self, component: str, joules: float, seconds: float) -> float:
        lowest = self._idle_watts.get(component, float("inf"))
        if seconds >= MIN_POWER_SAMPLE_SECONDS and joules > 0:
            lowest = self._idle_watts[component] = min(lowest, joules / seconds)
        return min(joules, lowest * seconds)


def _part(amount: float, share: float, whole: float) -> float:
    return amount * share / whole if whole else 0.0
