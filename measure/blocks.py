"""Meters blocks of code in this process, with all its child processes."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import psutil

from measure.counters import EnergyCounter
from measure.ledger import (
    MIN_POWER_SAMPLE_SECONDS,
    Account,
    AccountCost,
    CostAttributor,
    IntervalCosts,
    WorkerUsage,
)
from measure.meter import MeterReading, overall_method, take_reading
from measure.node import Node
from measure.power import MEASURED, error_factor
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR, format_energy, format_number

DEFAULT_PHASE = "other"
_READ_SECONDS = 5  # finding the children means reading every process of the host


class Cost:
    """What a block has cost, at the latest reading or change of phase, and in all once it ends."""

    def __init__(self, meter: "BlockMeter") -> None:
        self._meter, self._open_phases = meter, [DEFAULT_PHASE]  # the latest to begin comes last
        self._own = AccountCost()
        self.phases: dict[str, Cost] = {}  # by name

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Counts a `with` block under `name`. A later phase interrupts an earlier one."""
        with self._meter.lock:
            self._meter.read()
            self._open_phases.append(name)
        try:
            yield
        finally:
            with self._meter.lock:  # threads may end their phases in any order
                self._meter.read()
                del self._open_phases[-1 - self._open_phases[::-1].index(name)]

    @property
    def wall_seconds(self) -> float:
        return self._own.wall_seconds

    @property
    def cpu_seconds(self) -> float:
        return self._own.cpu_seconds

    @property
    def node_hours(self) -> float:
        return self._own.node_seconds / SECONDS_PER_HOUR

    @property
    def energy_mwh(self) -> float | None:
        """The energy with the PUE, or None if it is unknown."""
        return None if self._joules is None else self._joules / JOULES_PER_MWH

    @property
    def energy_method(self) -> str | None:
        return overall_method(self._meter.counter.methods.values())

    def as_dict(self) -> dict[str, Any]:
        """Returns the figures by name, with the energy's range, `co2_kg` and `money`."""
        profile, mwh = self._meter.node.profile, self.energy_mwh
        factor = error_factor(self._own.joules, self._meter.counter.methods, profile)
        return {
            "wall_seconds": self.wall_seconds,
            "cpu_seconds": self.cpu_seconds,
            "node_hours": self.node_hours,
            "energy_mwh": mwh,
            "energy_mwh_low": mwh and mwh / factor,
            "energy_mwh_high": mwh and mwh * factor,
            "energy_method": self.energy_method,
            "co2_kg": profile.co2_kg(self._joules),
            "money": profile.money(self._own.node_seconds, self._joules),
        }

    def __repr__(self) -> str:
        method = f" ({self.energy_method})" if self.energy_method else ""
        energy = "unknown energy" if self.energy_mwh is None else format_energy(self.energy_mwh)
        return f"{format_number(self.node_hours)} node-hours, {energy}{method}"

    @property
    def _joules(self) -> float | None:
        is_known = self._meter.counter.methods
        return self._meter.node.profile.pue * sum(self._own.joules.values()) if is_known else None

    @property
    def _phase(self) -> str:
        return self._open_phases[-1]

    def _add(self, cost: AccountCost) -> None:
        self._own.add(cost)
        self.phases.setdefault(self._phase, Cost(self._meter))._own.add(cost)


class BlockMeter:
    """Meters blocks on `node`, each of which reserves `cores` and shares the node's usable GPUs.

    A block that keeps more cores busy is charged for those. Blocks that run at once, in threads,
    share the process's CPU time evenly. `total` has the costs of all blocks, by phase.
    """

    def __init__(self, node: Node, counter: EnergyCounter, cores: int) -> None:
        self.node, self.counter, self._cores = node, counter, cores
        self.lock, self.total = threading.RLock(), IntervalCosts()
        self._gpus = tuple(node.gpu_ids(len(node.usable_gpus)))
        self._blocks: list[Cost] = []
        self._clock = _DescendantClock()
        self._cpu_seconds, self._attributor = self._clock.seconds(), CostAttributor(self._reading())
        if counter.methods.get("cpu") == MEASURED:  # the next reading is to give the idle power
            time.sleep(2 * MIN_POWER_SAMPLE_SECONDS)

    @contextlib.contextmanager
    def measure(self) -> Iterator[Cost]:
        """Meters a `with` block, even if it raises."""
        cost, has_ended = Cost(self), threading.Event()

        def read_regularly() -> None:  # a counter wraps round, and the cores in use may change
            while not has_ended.wait(_READ_SECONDS):
                self.read()

        with self.lock:
            self.read()
            self._blocks.append(cost)
        threading.Thread(target=read_regularly, daemon=True).start()
        try:
            yield cost
        finally:
            has_ended.set()
            with self.lock:
                self.read()
                self._blocks.remove(cost)

    def read(self) -> None:
        """Charges the blocks that are running for the time since the last reading."""
        with self.lock:
            attributor, blocks, node = self._attributor, self._blocks, self.node
            before, self._cpu_seconds = self._cpu_seconds, self._clock.seconds()
            start, reading = attributor.latest.time, self._reading()
            cpu_seconds = max(0, self._cpu_seconds - before)  # a process may end as it is read
            cores = max(self._cores * len(blocks), cpu_seconds / max(reading.time - start, 0.01))
            share = min(1, max(cores / node.cores, len(self._gpus) / max(1, node.gpus)))
            accounts = [Account(block._phase, number) for number, block in enumerate(blocks)]
            for account in accounts:
                used = cpu_seconds / len(blocks), 0, share / len(blocks)
                attributor.add_usage(
                    WorkerUsage(account, start, reading.time, *used, gpus=self._gpus)
                )
            attributor.add_reading(reading)
            interval = attributor.finalize(math.inf)
            for block, account in zip(blocks, accounts, strict=True):
                block._add(interval.costs[account])
                self.total.costs[Account(account.phase)].add(interval.costs[account])
            if blocks:
                self.total.wall_seconds += interval.wall_seconds
                for component, joules in interval.meter_joules.items():
                    charged = sum(interval.costs[each].joules[component] for each in accounts)
                    self.total.meter_joules[component] += joules
                    self.total.other_joules[component] += joules - charged

    def _reading(self) -> MeterReading:
        return take_reading(self.counter, {})._replace(driver_cpu_seconds=0)


class _DescendantClock:
    """Adds up the CPU time of this process and of its descendants, living or waited for.

    A descendant that has been seen once is still counted after its parent has ended.
    """

    def __init__(self) -> None:
        self._seen: set[psutil.Process] = set()
        self._orphans: dict[psutil.Process, float] = {}  # each one's time, with its descendants'

    def seconds(self) -> float:
        times, descendants = os.times(), psutil.Process().children(recursive=True)
        own = time.process_time() + times.children_user + times.children_system
        detached = self._seen.difference(descendants)
        for process in detached:
            with contextlib.suppress(psutil.Error):
                if process.parent() not in detached:
                    self._orphans.setdefault(process, 0)
        self._seen = set(descendants)
        for orphan in filter(psutil.Process.is_running, self._orphans):
            with contextlib.suppress(psutil.Error):
                family = [orphan, *orphan.children(recursive=True)]
                self._orphans[orphan] = _cpu_seconds(family)
                self._seen.update(family)
        return own + _cpu_seconds(descendants) + sum(self._orphans.values())


def _cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """Returns the CPU time of `processes`, and of the children that they have waited for."""
    seconds = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds
