"""Gives a host's energy, device by device: from its counter if it has one, and else an estimate.

    device       counter, read through CodeCarbon     with none
    cpu          RAPL, which leaves out `ram`         `estimated_power`, which includes `ram`
    ram          none                                 a constant for each byte
    gpu:UUID     NVML                                 the profile's power, or else all is unknown

Only CodeCarbon's readers of devices are used. Its trackers size their guesses to a Slurm job, take
settings from the environment, and may connect to a server.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias

import psutil

from measure.node import Node
from measure.power import (
    ESTIMATED,
    MEASURED,
    MEMORY_WATTS_PER_BYTE,
    MIXED,
    LinearPower,
    estimated_power,
)
from measure.units import JOULES_PER_KWH

POWERCAP = Path("/sys/class/powercap")
_CHECK_SECONDS = 0.25  # in which a counter must move; NVML's moves every 20 to 100 ms

Joules: TypeAlias = Mapping[str, float]  # by device; an absent device's energy is unknown
Sensor: TypeAlias = Callable[
    [float], float
]  # the joules in the so many seconds since its last call


def component_of(device: str) -> str:
    """Returns "cpu", "ram" or "gpu" for the name of a `device`."""
    return device.partition(":")[0]


def gpu_device(uuid: str) -> str:
    """Returns the name of the device that is the GPU with this `uuid`."""
    return f"gpu:{uuid}"


def host_cpu_seconds() -> float:
    """Returns the time for which the host's cores have been busy since it booted."""
    times = psutil.cpu_times()._asdict()
    return float(sum(times.get(kind, 0) for kind in ("user", "nice", "system", "irq", "softirq")))


class EnergyCounter(Protocol):
    """A running total of the energy of a whole host, with those of its GPUs that are held."""

    @property
    def methods(self) -> Mapping[str, str]:
        """How each component's energy is known. It is empty if the energy is unknown."""

    @property
    def estimates(self) -> Mapping[str, LinearPower]:
        """The power that is assumed for each device with no counter."""

    def read(self) -> Joules:
        """Returns each device's energy since some fixed moment."""


class HostCounter:
    """The `EnergyCounter` of `node` with the `gpus` of these UUIDs, given its `sensors` by device.

    If a GPU has neither a sensor nor a power in the profile, it gives no energy at all, since the
    rest would pass for the whole.
    """

    def __init__(self, node: Node, gpus: Sequence[str], sensors: Mapping[str, Sensor]) -> None:
        self._sensors, self.estimates = dict(sensors), dict[str, LinearPower]()
        if "cpu" in sensors:
            memory_watts = MEMORY_WATTS_PER_BYTE * psutil.virtual_memory().total
            self.estimates["ram"] = LinearPower(memory_watts)
        else:
            self.estimates["cpu"] = estimated_power(node)
        if unread := [device for device in map(gpu_device, gpus) if device not in sensors]:
            if node.profile.gpu_watts is None:
                self._sensors, self.estimates = {}, {}
            else:
                self.estimates |= dict.fromkeys(unread, LinearPower(node.profile.gpu_watts))
        measured = set(map(component_of, self._sensors))
        self.methods = dict.fromkeys(sorted(measured), MEASURED)
        for component in map(component_of, self.estimates):
            self.methods[component] = MIXED if component in measured else ESTIMATED
        self._joules = dict.fromkeys([*self._sensors, *self.estimates], 0.0)
        self._time, self._cpu_seconds = time.monotonic(), host_cpu_seconds()

    def read(self) -> Joules:
        now, cpu_seconds = time.monotonic(), host_cpu_seconds()
        for device, sensor in self._sensors.items():
            self._joules[device] += sensor(now - self._time)
        for device, power in self.estimates.items():
            self._joules[device] += power.joules(now - self._time, cpu_seconds - self._cpu_seconds)
        self._time, self._cpu_seconds = now, cpu_seconds
        return dict(self._joules)


# Takes a node, the UUIDs of the GPUs that are held, and a function that shows a warning.
CounterFactory: TypeAlias = Callable[[Node, Sequence[str], Callable[[str], None]], EnergyCounter]


def open_counter(node: Node, gpus: Sequence[str], warn: Callable[[str], None]) -> EnergyCounter:
    """Returns the `HostCounter` with every sensor that works here. It is a `CounterFactory`."""
    logging.getLogger("codecarbon").disabled = True
    sensors: dict[str, Sensor] = {}
    for device in ("cpu", *map(gpu_device, gpus)):
        try:
            sensor = _rapl_sensor() if device == "cpu" else _nvml_sensor(device.partition(":")[2])
        except Exception:  # whatever a driver raises, there is then no counter
            continue
        if sensor:
            sensors[device] = sensor
    if sensors:  # a virtual machine may show a counter that stands still
        time.sleep(_CHECK_SECONDS)
        sensors = {name: sensor for name, sensor in sensors.items() if sensor(_CHECK_SECONDS) > 0}
    if not (counter := HostCounter(node, gpus, sensors)).methods:
        warn("Energy is unknown, since a GPU has no counter. Give `power.gpu` in a node profile.")
    return counter


def _rapl_sensor() -> Sensor | None:
    """Returns the sensor of all the processor's packages, or None if there is no such counter."""
    if not any(POWERCAP.glob("*rapl*/energy_uj")):
        return None
    from codecarbon.core.cpu import IntelRAPL  # slow to import
    from codecarbon.core.units import Time

    (rapl := IntelRAPL(str(POWERCAP / "intel-rapl" / "subsystem"))).start()

    def sensor(seconds: float) -> float:
        details = rapl.get_cpu_details(Time.from_seconds(seconds))
        kwh = (each for name, each in details.items() if name.startswith("Processor Energy"))
        return float(sum(kwh)) * JOULES_PER_KWH

    return sensor


def _nvml_sensor(uuid: str) -> Sensor | None:
    """Returns a GPU's sensor, or None for a MIG instance, whose card counts all of them as one."""
    if not uuid.startswith("GPU-"):
        return None
    import pynvml
    from codecarbon.core.gpu_nvidia import NvidiaGPUDevice  # slow to import
    from codecarbon.core.units import Time

    pynvml.nvmlInit()
    (gpu := NvidiaGPUDevice(pynvml.nvmlDeviceGetHandleByUUID(uuid), gpu_index=0)).start()

    def sensor(seconds: float) -> float:
        gpu.delta(Time.from_seconds(seconds))
        return float(gpu.energy_delta.kWh) * JOULES_PER_KWH

    return sensor
