"""What a machine is made of, as far as that decides whether its costs compare with another's."""

import functools
import json
import math
import os
import platform
import socket
from collections import Counter
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from measure.units import JOULES_PER_KWH, SECONDS_PER_HOUR

_CPU_INFO = Path("/proc/cpuinfo")


class Hardware(NamedTuple):
    processor: str
    cores: int  # logical
    gpus: tuple[str, ...] = ()  # their models; none where the work holds none

    def __str__(self) -> str:
        gpus = (f", {count} × {model}" for model, count in Counter(self.gpus).items())
        return f"{self.cores} × {self.processor}{''.join(gpus)}"


def this_hardware() -> Hardware:
    return Hardware(_processor(), os.cpu_count() or 1)


def installed_gpus() -> tuple[str, ...]:
    import pynvml  # slow to import

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return ()
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return tuple(map(pynvml.nvmlDeviceGetName, handles))
    finally:
        pynvml.nvmlShutdown()


def _processor() -> str:
    """Virtual machines give one vague name to several generations, so the model is added."""
    try:
        with _CPU_INFO.open() as file:
            lines = [line.partition(":") for line in file.readlines(4096)]
    except OSError:
        lines = []
    facts = {key.strip(): " ".join(value.split()) for key, _, value in reversed(lines)}
    name = facts.get("model name") or platform.processor() or platform.machine()
    model = [facts[key] for key in ("cpu family", "model", "CPU part") if key in facts]
    return f"{name} (model {'.'.join(model)})" if model else name


# What a user knows of a node that cannot be read from it: its power, its building, its prices.


@dataclass(frozen=True)
class NodeProfile:
    """None is unknown, or for `cores` and `gpus`, as found."""

    name: str | None = None
    cores: int | None = None
    gpus: int | None = None
    idle_watts: float | None = None  # of the whole node but its GPUs, like the next
    busy_watts: float | None = None
    gpu_watts: float | None = None  # of one at work
    pue: float = 1.0
    country: str | None = None
    grid_intensity: float | None = None  # grams of CO2-equivalent for a kWh
    node_hour_price: float | None = None
    kwh_price: float | None = None
    currency: str | None = None

    def watts(self, busy_share: float, gpus: int = 0) -> float | None:
        """Before PUE, with this share of the cores and this many GPUs at work."""
        if self.busy_watts is None or (gpus and self.gpu_watts is None):
            return None
        idle = self.busy_watts if self.idle_watts is None else self.idle_watts
        return idle + (self.busy_watts - idle) * busy_share + gpus * (self.gpu_watts or 0)

    @property
    def has_prices(self) -> bool:
        return self.node_hour_price is not None or self.kwh_price is not None

    def money(self, node_seconds: Any, joules: Any) -> Any:
        """Of numbers or arrays, with PUE. A price that is left out is nothing, unless both are."""
        if not self.has_prices or node_seconds is None or (self.kwh_price and joules is None):
            return None
        rent = (self.node_hour_price or 0) * node_seconds / SECONDS_PER_HOUR
        return rent + (self.kwh_price * joules / JOULES_PER_KWH if self.kwh_price else 0)

    def co2_kg(self, joules: Any) -> Any:
        if joules is None or self.grid_intensity is None:
            return None
        return joules / JOULES_PER_KWH * self.grid_intensity / 1000


# The machine that a sweep runs on, and the share of it that a worker reserves.

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class Node:
    """Its size is its profile's, where that gives one, and else its hardware's."""

    host: str
    hardware: Hardware
    allowed_cores: int  # under this process's affinity and its container's quota
    usable_gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    profile: NodeProfile = field(default_factory=NodeProfile)
    worker_cores: int = 1  # that the widest job needs

    @property
    def cores(self) -> int:
        return self.profile.cores or self.hardware.cores

    @property
    def gpus(self) -> int:
        """0 where the work wants none."""
        return (self.profile.gpus or len(self.hardware.gpus)) if self.hardware.gpus else 0

    @property
    def slots(self) -> int:
        """The workers that fill it."""
        return min(self.gpus or self.cores, self.cores)

    @property
    def usable_cores(self) -> int:
        return min(self.allowed_cores, self.cores)

    @property
    def default_workers(self) -> int:
        """One a GPU, or with none as many as the cores allow."""
        return len(self.usable_gpus) or max(1, self.usable_cores // self.worker_cores)

    def worker_share(self, workers: int, cores: int | None = None) -> float:
        """Its cores and one GPU each, or equal parts if there are too few: the larger share.

        With `cores`, it is the share of a job that needs only those.
        """
        of_cores = min(cores or self.worker_cores, self.usable_cores / workers) / self.cores
        return max(of_cores, min(1, len(self.usable_gpus) / workers) / max(1, self.gpus))

    def oversubscription(self, workers: int) -> float:
        """The processes to a core."""
        return max(1, workers * self.worker_cores / self.usable_cores)

    def with_profile(self, profile: NodeProfile) -> "Node":
        return replace(self, profile=profile, usable_gpus=self.usable_gpus[: profile.gpus])

    def is_same_type(self, other: "Node") -> bool:
        """Whether an hour of one is worth an hour of the other."""
        return (self.hardware, self.slots) == (other.hardware, other.slots)

    def __str__(self) -> str:
        is_resized = (self.cores, self.gpus) != (self.hardware.cores, len(self.hardware.gpus))
        return f"{self.hardware}{f', counted as a node for {self.slots} workers' * is_resized}"


def this_node() -> Node:
    hardware = this_hardware()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else hardware.cores
    return Node(socket.gethostname(), hardware, min(cores, _quota_cores() or cores))


def _quota_cores() -> int | None:
    try:
        quota, period = _CPU_QUOTA.read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no control group, or a quota of "max"
        return None


# The carbon intensity of each country's electricity, from the tables that CodeCarbon ships.


class Country(NamedTuple):
    name: str
    grid_intensity: float  # grams of CO2-equivalent for a kWh


def countries() -> dict[str, Country]:
    """By name, and by ISO code of two letters or of three."""
    import pycountry  # slow to import

    known: dict[str, Country] = {}
    for code, entry in _table("global_energy_mix").items():
        if entry.get("carbon_intensity") is not None:
            listed = pycountry.countries.get(alpha_3=code)
            aliases = [listed.alpha_2, listed.name] if listed else []
            country = Country(entry["country_name"], float(entry["carbon_intensity"]))
            known |= dict.fromkeys([country.name, code, *aliases], country)
    return known | {"UK": known["GBR"]}


def world_intensity() -> float:
    return float(_table("carbon_intensity_per_source")["world_average"])


@functools.cache
def _table(name: str) -> Any:
    """Finds the file without importing CodeCarbon, which takes a second."""
    spec = find_spec("codecarbon")
    assert spec and spec.origin
    return json.loads(
        Path(spec.origin).with_name("data").joinpath(f"private_infra/{name}.json").read_bytes()
    )
