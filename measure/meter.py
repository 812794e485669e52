"""One host's meter: its energy counters, read together with its clocks."""

import contextlib
import json
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

import psutil

from measure.node import Node, NodeProfile

COMPONENTS = ("cpu", "ram", "gpu")
MEASURED, MIXED, ESTIMATED = "measured", "mixed", "estimated"

Joules: TypeAlias = Mapping[str, float]  # by component; one that is absent is unknown


class EnergyCounter(Protocol):
    """The whole host's energy since some fixed moment."""

    @property
    def methods(self) -> Mapping[str, str]:
        """MEASURED or ESTIMATED, for each component that `read` gives."""

    def read(self) -> Joules: ...
    def close(self) -> None: ...


class NullCounter:
    """Stands in where energy cannot be had, so that it is recorded as unknown."""

    @property
    def methods(self) -> Mapping[str, str]:
        return {}

    def read(self) -> Joules:
        return {}

    def close(self) -> None:
        pass


def open_counter_or_warn(
    open_counter: Callable[[], EnergyCounter], warn: Callable[[str], None]
) -> EnergyCounter:
    try:
        return open_counter()
    except Exception as error:  # whatever a sensor or its driver raises, trials can still run
        warn(f"The energy meter cannot be read: {error}")
        return NullCounter()


class MeterReading(NamedTuple):
    """Running totals. Only differences between readings mean anything."""

    time: float  # time.monotonic
    joules: Joules
    host_cpu_seconds: float  # every process's
    driver_cpu_seconds: float  # this process's
    claims: Mapping[str, float] = {}  # the most of each component that is ours, if not all


def take_reading(counter: EnergyCounter, claims: Mapping[str, float]) -> MeterReading:
    joules = counter.read()
    return MeterReading(time.monotonic(), joules, host_cpu_seconds(), time.process_time(), claims)


def host_cpu_seconds() -> float:
    times = psutil.cpu_times()._asdict()
    return float(sum(times.get(kind, 0) for kind in ("user", "nice", "system", "irq", "softirq")))


def overall_method(methods: Iterable[object]) -> str | None:
    """How a sum of energies was obtained, given how its parts were. Unknown parts are skipped."""
    known = {method for method in methods if isinstance(method, str)}
    return MIXED if len(known) > 1 else next(iter(known), None)


# Energy from a node profile's power figures, for a machine whose processor has no counter.


def with_profile_power(
    counter: EnergyCounter, profile: NodeProfile, cores: int, gpus_held: int
) -> EnergyCounter:
    if profile.busy_watts is None or counter.methods.get("cpu") == MEASURED:
        return counter
    return _ProfilePowerCounter(counter, profile, cores, gpus_held)


class _ProfilePowerCounter:
    """The figures are the whole node's, so they replace the guess for memory too."""

    def __init__(self, counter: EnergyCounter, profile: NodeProfile, cores: int, gpus: int) -> None:
        self._counter, self._profile, self._cores = counter, profile, cores
        self._counted = [part for part, method in counter.methods.items() if method == MEASURED]
        self._gpu_watts = 0 if "gpu" in self._counted else gpus * (profile.gpu_watts or 0)
        self._joules = dict.fromkeys(["cpu", "gpu"] if self._gpu_watts else ["cpu"], 0.0)
        self._time, self._busy = time.monotonic(), host_cpu_seconds()
        self.methods = dict.fromkeys(self._joules, ESTIMATED) | dict.fromkeys(
            self._counted, MEASURED
        )

    def read(self) -> Joules:
        counted = self._counter.read() if self._counted else {}
        now, busy = time.monotonic(), host_cpu_seconds()
        if seconds := now - self._time:
            share = min(1, (busy - self._busy) / (seconds * self._cores))
            self._joules["cpu"] += seconds * (self._profile.watts(share) or 0)
        if self._gpu_watts:
            self._joules["gpu"] += seconds * self._gpu_watts
        self._time, self._busy = now, busy
        return self._joules | {part: counted[part] for part in self._counted}

    def close(self) -> None:
        self._counter.close()


# Opens a host's energy counter.

CounterFactory: TypeAlias = Callable[[Sequence[str]], EnergyCounter]


def codecarbon_counter(gpus: Sequence[str]) -> EnergyCounter:
    from measure.carbon import CodeCarbonCounter  # slow to import

    return CodeCarbonCounter(gpus)


def open_node_counter(
    node: Node,
    workers: int,
    warn: Callable[[str], None],
    opener: CounterFactory = codecarbon_counter,
) -> EnergyCounter:
    gpus = node.usable_gpus[:workers]
    counter = open_counter_or_warn(partial(opener, gpus), warn)
    return with_profile_power(counter, node.profile, node.cores, len(gpus))


# The sweeps that share a host, and so its meter, whatever their databases or users.
#
# Each leaves a card in a folder that all can see. Together they claim at most the whole meter.

HOST_DIR_VARIABLE = "AZ_EXPLORE_HOST_DIR"
_IN_MEMORY = Path("/dev/shm")  # unlike the temporary folder, the same for all jobs on a node
_CARD, _MOST_CARD_BYTES = "az-explore-{}.sweep", 4096


class SweepRecord(NamedTuple):
    process: int
    born: float  # process numbers are used again
    cores: int
    gpus: Sequence[str]

    @property
    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.process)
            is_same: bool = abs(process.create_time() - self.born) < 2  # the clock may be set
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class HostRegistry:
    def __init__(self, cores: int, gpus: Sequence[str]) -> None:
        usual = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else tempfile.gettempdir()
        folder = Path(os.environ.get(HOST_DIR_VARIABLE) or usual)
        self.own = SweepRecord(os.getpid(), psutil.Process().create_time(), cores, gpus)
        self._path = folder / _CARD.format(uuid.uuid4().hex)

    def join(self) -> None:
        """Raises OSError if the others cannot be told."""
        self._path.write_text(json.dumps(self.own))
        self._path.chmod(0o644)

    def leave(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def others(self) -> Iterator[SweepRecord]:
        for path in set(self._path.parent.glob(_CARD.format("*"))) - {self._path}:
            with contextlib.suppress(OSError, ValueError, TypeError, OverflowError, psutil.Error):
                if not path.is_file() or path.stat().st_size > _MOST_CARD_BYTES:
                    continue
                process, born, cores, gpus = json.loads(path.read_text())
                card = SweepRecord(int(process), float(born), max(1, int(cores)), list(gpus))
                if card.is_alive:
                    yield card
                else:
                    path.unlink()

    def claims(self) -> dict[str, float]:
        """The largest share of each component's energy that this sweep may be charged."""
        own, cards = self.own, [self.own, *self.others()]
        of_cores = own.cores / sum(card.cores for card in cards)
        holders = max((sum(gpu in card.gpus for card in cards) for gpu in own.gpus), default=1)
        return {"cpu": of_cores, "ram": of_cores, "gpu": 1 / holders}
