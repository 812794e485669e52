"""Describes a machine: its hardware, its user's profile of it, and a worker's share of it."""

import functools
import json
import os
import platform
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from measure import system
from measure.allocation import quota_cores, slurm_cores, slurm_node_gpus
from measure.units import JOULES_PER_KWH, SECONDS_PER_HOUR


class Hardware(NamedTuple):
    """The parts of a machine that decide whether its costs compare with another's.

    The field names are keys in stored studies.
    """

    processor: str  # its model
    cores: int  # logical
    gpus: tuple[str, ...] = ()  # their models; empty if the workers use no GPU

    def __str__(self) -> str:
        gpus = (f", {count} × {model}" for model, count in Counter(self.gpus).items())
        return f"{self.cores} × {self.processor}{''.join(gpus)}"


@dataclass(frozen=True)
class NodeProfile:
    """What a user states about a node that cannot be read from it: size, power and prices.

    A field that is None is unknown. The field names are keys in stored studies.
    """

    name: str | None = None
    cores: int | None = None  # overrides the hardware's count
    gpus: int | None = None  # overrides the hardware's count
    idle_watts: float | None = None  # of the whole node but its GPUs, with no core busy
    busy_watts: float | None = None  # of the same, with every core busy
    gpu_watts: float | None = None  # of one busy GPU
    pue: float = 1.0  # power usage effectiveness: the building's energy over the node's
    country: str | None = None
    grid_intensity: float | None = None  # grams of CO2-equivalent per kWh
    node_hour_price: float | None = None
    kwh_price: float | None = None
    currency: str | None = None  # only a label

    @property
    def has_prices(self) -> bool:
        return self.node_hour_price is not None or self.kwh_price is not None

    def watts(self, busy_share: float, gpus: int = 0) -> float | None:
        """Returns the node's power before PUE, or None if the profile does not give it.

        The power is linear in `busy_share`, the share of busy cores, and in the busy `gpus`.
        """
        if self.busy_watts is None or (gpus and self.gpu_watts is None):
            return None
        idle = self.busy_watts if self.idle_watts is None else self.idle_watts
        return idle + (self.busy_watts - idle) * busy_share + gpus * (self.gpu_watts or 0)

    def money(self, node_seconds: Any, joules: Any) -> Any:
        """Returns the price of `node_seconds` and `joules` (with PUE), or None if it is unknown.

        Each is a number, an array or a pandas column, or None if unknown. If the profile has only
        one of the two prices, the other counts as zero.
        """
        if not self.has_prices or node_seconds is None or (self.kwh_price and joules is None):
            return None
        rent = (self.node_hour_price or 0) * node_seconds / SECONDS_PER_HOUR
        return rent + (self.kwh_price * joules / JOULES_PER_KWH if self.kwh_price else 0)

    def co2_kg(self, joules: Any) -> Any:
        """Returns the CO2-equivalent of `joules`, given as for `money`, or None if unknown."""
        if joules is None or self.grid_intensity is None:
            return None
        return joules / JOULES_PER_KWH * self.grid_intensity / 1000


@dataclass(frozen=True)
class Node:
    """A machine that runs workers, and the unit of node-hours.

    `cores`, `gpus` and `slots` give its whole size, from its profile or else from its hardware.
    The `usable_` attributes give the part that this process may use.
    """

    host: str  # its name
    hardware: Hardware
    allowed_cores: int  # under this process's affinity and its container's quota
    usable_gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    profile: NodeProfile = field(default_factory=NodeProfile)
    worker_cores: int = 1  # that each worker reserves: the most that any of its jobs needs
    job_cores: int = 0  # that a batch job holds here, which may be more than it asked for
    gpu_uuids: tuple[str, ...] = ()  # of `usable_gpus`, as far as NVML gives them

    @property
    def cores(self) -> int:
        return self.profile.cores or self.hardware.cores

    @property
    def gpus(self) -> int:
        """Returns the number of GPUs, or 0 if the workers use none."""
        return (self.profile.gpus or len(self.hardware.gpus)) if self.hardware.gpus else 0

    @property
    def slots(self) -> int:
        """Returns the number of single-core workers that fill the node."""
        return min(self.gpus or self.cores, self.cores)

    @property
    def usable_cores(self) -> int:
        return min(self.allowed_cores, self.cores)

    @property
    def default_workers(self) -> int:
        """Returns one worker for each usable GPU, or with none as many as the cores allow."""
        return workers_that_fit(self.usable_cores, len(self.usable_gpus), self.worker_cores)

    @property
    def is_exclusive(self) -> bool:
        """Whether a batch job holds the whole node."""
        return self.job_cores >= self.cores

    def gpu_ids(self, workers: int) -> list[str]:
        """Returns the UUID of each GPU that so many `workers` hold, or failing that its name."""
        return list(self.gpu_uuids or self.usable_gpus)[: min(workers, len(self.usable_gpus))]

    def worker_share(self, workers: int, cores: int | None = None) -> float:
        """Returns the share of the node that one of its `workers` reserves, for a job of `cores`.

        That is its share of the cores (`worker_cores` by default) or of the GPUs, whichever is
        larger. If there are too few of either to go round, the workers get equal parts.
        """
        core_share = min(cores or self.worker_cores, self.usable_cores / workers) / self.cores
        gpu_share = min(1, len(self.usable_gpus) / workers) / max(1, self.gpus)
        return max(core_share, gpu_share)

    def oversubscription(self, workers: int) -> float:
        """Returns the processes per usable core with this many `workers`, and at least 1."""
        return max(1, workers * self.worker_cores / self.usable_cores)

    def with_profile(self, profile: NodeProfile) -> "Node":
        """Returns this node with `profile`, and with no more usable GPUs than that states."""
        return replace(self, profile=profile, usable_gpus=self.usable_gpus[: profile.gpus])

    def with_stated_gpus(self) -> "Node":
        """Returns this node as its profile describes it, with all its GPUs or else one.

        That is for plans that are made on a machine with no GPU, such as a login node.
        """
        count = self.profile.gpus or 1
        hardware = self.hardware._replace(cores=self.cores, gpus=("GPU",) * count)
        names = tuple(map(str, range(count)))
        return replace(self, hardware=hardware, allowed_cores=self.cores, usable_gpus=names)

    def is_same_type(self, other: "Node") -> bool:
        """Returns whether an hour of this node is worth an hour of `other`."""
        return (self.hardware, self.slots) == (other.hardware, other.slots)

    def __str__(self) -> str:
        if (self.cores, self.gpus) == (self.hardware.cores, len(self.hardware.gpus)):
            return str(self.hardware)
        return f"{self.hardware}, counted as a node for {self.slots} workers"


def workers_that_fit(cores: int, gpus: int, worker_cores: int, per_gpu: int = 1) -> int:
    """Returns how many workers fit on so many `cores` and `gpus`.

    Each GPU gets one, and up to `per_gpu` as far as there are cores for them.
    """
    by_cores = max(1, cores // worker_cores)
    return max(gpus, min(gpus * per_gpu, by_cores)) or by_cores


def this_node() -> Node:
    """Returns the machine that this process runs on, without its GPUs or a profile."""
    hardware = this_hardware()
    cores = system.allowed_cores()
    allowed = min(cores, quota_cores() or cores, slurm_cores() or cores)
    return Node(socket.gethostname(), hardware, allowed, job_cores=slurm_cores())


def this_hardware() -> Hardware:
    """Returns this machine's hardware, without its GPUs."""
    return Hardware(_processor_model(), os.cpu_count() or 1)


class InstalledGpu(NamedTuple):
    """An NVIDIA GPU. Its number may differ from one job to the next, but its UUID does not."""

    model: str
    uuid: str


def installed_gpus() -> list[InstalledGpu]:
    """Returns the GPUs that NVML shows this process, in PCI order. CUDA may use fewer."""
    import pynvml  # slow to import

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return []
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [
            InstalledGpu(pynvml.nvmlDeviceGetName(h), pynvml.nvmlDeviceGetUUID(h)) for h in handles
        ]
    finally:
        pynvml.nvmlShutdown()


def visible_gpus(count: int) -> tuple[str, ...]:
    """Returns the first `count` names in CUDA_VISIBLE_DEVICES. CUDA stops at a negative one."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    names = (name.strip() for name in listed.split(",")[:count])
    return tuple(takewhile(lambda name: name and not name.startswith("-"), names))


def holding_gpus(node: Node, installed: Sequence[InstalledGpu], names: Sequence[str]) -> Node:
    """Returns `node` with those of the `installed` GPUs that CUDA calls `names` usable."""
    if not names:
        return node

    def uuid(name: str) -> str:  # CUDA takes a number, or the start of a UUID
        found = (
            g.uuid for n, g in enumerate(installed) if name == str(n) or g.uuid.startswith(name)
        )
        return next(found, name)

    models = [gpu.model for gpu in installed]
    models += models[:1] * (slurm_node_gpus() - len(models))
    hardware = node.hardware._replace(gpus=tuple(models))
    return replace(
        node, hardware=hardware, usable_gpus=tuple(names), gpu_uuids=tuple(map(uuid, names))
    )


def _processor_model() -> str:
    """Returns the CPU's name and model number. Virtual machines give many models one name."""
    info = system.cpu_info()
    name = info.get("model name") or platform.processor() or platform.machine()
    model = [info[key] for key in ("cpu family", "model", "CPU part") if key in info]
    return f"{name} (model {'.'.join(model)})" if model else name


class Country(NamedTuple):
    """A country and the carbon intensity of its electricity."""

    name: str
    grid_intensity: float  # grams of CO2-equivalent per kWh


def countries() -> dict[str, Country]:
    """Returns the countries in CodeCarbon's table, by name and by two- or three-letter ISO code."""
    import pycountry  # slow to import

    by_name: dict[str, Country] = {}
    for code, entry in _codecarbon_table("global_energy_mix").items():
        if entry.get("carbon_intensity") is not None:
            iso = pycountry.countries.get(alpha_3=code)
            aliases = [iso.alpha_2, iso.name] if iso else []
            country = Country(entry["country_name"], float(entry["carbon_intensity"]))
            by_name |= dict.fromkeys([country.name, code, *aliases], country)
    return by_name | {"UK": by_name["GBR"]}


def world_intensity() -> float:
    """Returns the world's average grid intensity, in grams of CO2-equivalent per kWh."""
    return float(_codecarbon_table("carbon_intensity_per_source")["world_average"])


@functools.cache
def _codecarbon_table(name: str) -> Any:
    """Reads one of CodeCarbon's data files without importing CodeCarbon, which takes a second."""
    spec = find_spec("codecarbon")
    assert spec and spec.origin
    path = Path(spec.origin).parent / "data" / "private_infra" / f"{name}.json"
    return json.loads(path.read_bytes())
