"""One host's meter: its energy counters, read together with its clocks."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeAlias

import psutil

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


class NoCounter:
    """Stands in where energy cannot be had, so that it is recorded as unknown."""

    @property
    def methods(self) -> Mapping[str, str]:
        return {}

    def read(self) -> Joules:
        return {}

    def close(self) -> None:
        pass


def counter_or_none(
    open_counter: Callable[[], EnergyCounter], warn: Callable[[str], None]
) -> EnergyCounter:
    try:
        return open_counter()
    except Exception as error:  # whatever a sensor or its driver raises, trials can still run
        warn(f"The energy meter cannot be read: {error}")
        return NoCounter()


class Reading(NamedTuple):
    """Running totals. Only differences between readings mean anything."""

    time: float  # time.monotonic
    joules: Joules
    host_cpu_seconds: float  # every process's
    driver_cpu_seconds: float  # this process's
    claims: Mapping[str, float] = {}  # the most of each component that is ours, if not all


def take_reading(counter: EnergyCounter, claims: Mapping[str, float]) -> Reading:
    joules = counter.read()
    return Reading(time.monotonic(), joules, host_cpu_seconds(), time.process_time(), claims)


def host_cpu_seconds() -> float:
    times = psutil.cpu_times()._asdict()
    return float(sum(times.get(kind, 0) for kind in ("user", "nice", "system", "irq", "softirq")))


def overall_method(methods: Iterable[object]) -> str | None:
    """How a sum of energies was obtained, given how its parts were. Unknown parts are skipped."""
    known = {method for method in methods if isinstance(method, str)}
    return MIXED if len(known) > 1 else next(iter(known), None)
