"""Reads one host's energy, and finds the other sweeps that read the same meter.

An `EnergyCounter` gives running totals in joules. `take_reading` pairs them with the host's
clocks, and `measure.ledger` attributes the energy between two readings to trials.
"""

import contextlib
import json
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import psutil

from measure.node import Node, NodeProfile
from measure.units import JOULES_PER_KWH

COMPONENTS = ("cpu", "ram", "gpu")
MEASURED, MIXED, ESTIMATED = "measured", "mixed", "estimated"  # the methods of getting an energy
HOST_DIR_VARIABLE = "AZ_EXPLORE_HOST_DIR"  # names another folder for the `HostRegistry`

_SHARED_MEMORY = Path("/dev/shm")  # unlike the temporary folder, the same for all jobs on a node
_RECORD_NAME, _MAX_RECORD_BYTES = "az-explore-{}.sweep", 4096

_HARDWARE_CPU_MODES = ("intel_rapl", "windows_emi", "intel_power_gadget")
# CodeCarbon takes omitted arguments from CODECARBON_* variables and .codecarbon.config, which
# could make it post data, change a figure or fail. The function that reads them is patched out.
_CODECARBON_CONFIG_READER = "codecarbon.emissions_tracker.get_hierarchical_config"
_CODECARBON_ARGUMENTS: dict[str, Any] = {
    "allow_multiple_runs": True,
    "api_call_interval": -1,
    "electricitymaps_api_token": "",
    "emissions_endpoint": None,
    "force_carbon_intensity_g_co2e_kwh": 0,  # only energy is read, so no grid is looked up
    "log_level": "critical",
    "output_methods": [],
    "pue": 1.0,  # a node profile's PUE is applied when the ledger is read
    "tracking_mode": "machine",
    "use_national_grid_eso_api": False,
}

Joules: TypeAlias = Mapping[str, float]  # by component; an absent component's energy is unknown


class EnergyCounter(Protocol):
    """A running total of the whole host's energy."""

    @property
    def methods(self) -> Mapping[str, str]:
        """Returns MEASURED or ESTIMATED for each component that `read` gives."""

    def read(self) -> Joules:
        """Returns each component's energy since some fixed moment."""

    def close(self) -> None:
        """Releases the sensors."""


CounterFactory: TypeAlias = Callable[[Sequence[str]], EnergyCounter]  # takes the GPUs to read


class MeterReading(NamedTuple):
    """A host's running totals. Only the differences between two readings mean anything."""

    time: float  # time.monotonic
    joules: Joules
    host_cpu_seconds: float  # of every process on the host
    driver_cpu_seconds: float  # of the process that took the reading
    claims: Mapping[str, float] = {}  # see `HostRegistry.claims`; an absent component's is 1


def take_reading(counter: EnergyCounter, claims: Mapping[str, float]) -> MeterReading:
    """Reads `counter` and the host's clocks, and attaches this sweep's `claims` on the energy."""
    joules = counter.read()
    return MeterReading(time.monotonic(), joules, host_cpu_seconds(), time.process_time(), claims)


def host_cpu_seconds() -> float:
    """Returns the time for which the host's cores have been busy since it booted."""
    times = psutil.cpu_times()._asdict()
    return float(sum(times.get(kind, 0) for kind in ("user", "nice", "system", "irq", "softirq")))


def overall_method(methods: Iterable[object]) -> str | None:
    """Returns the method of a sum of energies, given the `methods` of its parts.

    A part whose method is not a string is unknown and is skipped. None means that all are unknown.
    """
    known = {method for method in methods if isinstance(method, str)}
    return MIXED if len(known) > 1 else next(iter(known), None)


class CodeCarbonCounter:
    """An `EnergyCounter` on CodeCarbon's offline tracker, which connects to nothing.

    Each tracker counts the whole machine, so the readings of two must never be added up.
    """

    def __init__(self, gpus: Sequence[str] = ()) -> None:
        """Starts counting the CPU, the memory and `gpus`, or all visible GPUs if none is named."""
        from unittest.mock import patch  # slow to import

        from codecarbon import OfflineEmissionsTracker  # slow to import

        logging.getLogger("codecarbon").disabled = True  # it logs before it reads `log_level`
        self._handler = _TotalsHandler()
        with patch(_CODECARBON_CONFIG_READER, dict):
            self._tracker = OfflineEmissionsTracker(
                output_handlers=[self._handler],
                gpu_ids=",".join(gpus) or None,
                **_CODECARBON_ARGUMENTS,
            )
        self._tracker.start()
        self._tracker.flush()
        if self._handler.totals is None:  # start and flush swallow their errors
            self._tracker.stop()
            raise RuntimeError("CodeCarbon gave no reading")
        self.methods = codecarbon_methods(self._tracker._hardware)

    def read(self) -> Joules:
        self._tracker.flush()
        totals = self._handler.totals
        return {part: getattr(totals, f"{part}_energy") * JOULES_PER_KWH for part in self.methods}

    def close(self) -> None:
        self._tracker.stop()


def codecarbon_methods(devices: Iterable[Any]) -> dict[str, str]:
    """Returns MEASURED or ESTIMATED for each component among a CodeCarbon tracker's `devices`.

    Only CodeCarbon's private fields tell a hardware counter from a guess.
    """
    methods = {}
    for device in devices:
        kind = type(device).__name__
        if kind == "CPU":
            methods["cpu"] = MEASURED if device._mode in _HARDWARE_CPU_MODES else ESTIMATED
        elif kind == "RAM":
            methods["ram"] = ESTIMATED
        else:  # a GPU, or a chip with power sensors of its own
            methods[getattr(device, "chip_part", kind).lower()] = MEASURED
    return methods


class _TotalsHandler:
    """A CodeCarbon output handler that keeps the totals of the latest `flush`."""

    totals: Any = None

    def out(self, total: Any, delta: Any) -> None:
        self.totals = total

    def exit(self) -> None:
        pass


class NullCounter:
    """An `EnergyCounter` with no components, so that the energy is recorded as unknown."""

    methods: Mapping[str, str] = {}

    def read(self) -> Joules:
        return {}

    def close(self) -> None:
        pass


class _ProfilePowerCounter:
    """An `EnergyCounter` that estimates energy from a node profile's watts and the CPU load.

    The profile's figures cover the whole node but its GPUs, so they replace the estimate for
    memory too. Components that the wrapped counter measures are passed through.
    """

    def __init__(self, counter: EnergyCounter, profile: NodeProfile, cores: int, gpus: int) -> None:
        self._counter, self._profile, self._cores = counter, profile, cores
        self._measured = {part: how for part, how in counter.methods.items() if how == MEASURED}
        self._gpu_watts = 0 if "gpu" in self._measured else gpus * (profile.gpu_watts or 0)
        self._joules = dict.fromkeys(["cpu", "gpu"] if self._gpu_watts else ["cpu"], 0.0)
        self._time, self._cpu_seconds = time.monotonic(), host_cpu_seconds()
        self.methods = dict.fromkeys(self._joules, ESTIMATED) | self._measured

    def read(self) -> Joules:
        measured = self._counter.read() if self._measured else {}
        now, cpu_seconds = time.monotonic(), host_cpu_seconds()
        if seconds := now - self._time:
            load = min(1, (cpu_seconds - self._cpu_seconds) / (seconds * self._cores))
            self._joules["cpu"] += seconds * (self._profile.watts(load) or 0)
        if self._gpu_watts:
            self._joules["gpu"] += seconds * self._gpu_watts
        self._time, self._cpu_seconds = now, cpu_seconds
        return self._joules | {part: measured[part] for part in self._measured}

    def close(self) -> None:
        self._counter.close()


def open_node_counter(
    node: Node,
    workers: int,
    warn: Callable[[str], None],
    opener: CounterFactory = CodeCarbonCounter,
) -> EnergyCounter:
    """Opens the best energy counter that this host, `node`, has.

    `opener` opens the sensors, for only the GPUs that so many `workers` hold. If it fails, `warn`
    gets a message. The power in the node's profile is used if the CPU has no hardware counter.
    """
    gpus = node.usable_gpus[:workers]
    counter = open_counter_or_warn(partial(opener, gpus), warn)
    return with_profile_power(counter, node.profile, node.cores, len(gpus))


def open_counter_or_warn(
    open_counter: Callable[[], EnergyCounter], warn: Callable[[str], None]
) -> EnergyCounter:
    """Returns `open_counter()`, or if that fails, calls `warn` and returns a `NullCounter`."""
    try:
        return open_counter()
    except Exception as error:  # whatever a sensor or its driver raises, trials can still run
        warn(f"The energy meter cannot be read: {error}")
        return NullCounter()


def with_profile_power(
    counter: EnergyCounter, profile: NodeProfile, cores: int, gpus_held: int
) -> EnergyCounter:
    """Returns a counter that uses a node `profile`'s power figures in place of estimates.

    The CPU load is averaged over `cores`, and each of `gpus_held` counts as fully busy. `counter`
    is returned as it is if it measures the CPU, or if the profile states no power.
    """
    if profile.busy_watts is None or counter.methods.get("cpu") == MEASURED:
        return counter
    return _ProfilePowerCounter(counter, profile, cores, gpus_held)


class SweepRecord(NamedTuple):
    """A sweep's entry in the `HostRegistry`. It is stored as a JSON list, in this order."""

    pid: int
    create_time: float  # of that process, since process ids are reused
    cores: int  # that the sweep's workers hold
    gpus: Sequence[str]  # that they hold, as CUDA_VISIBLE_DEVICES names them

    @property
    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            # The tolerance allows for adjustments of the system clock.
            is_same: bool = abs(process.create_time() - self.create_time) < 2
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class HostRegistry:
    """One sweep's view of all the sweeps on its host, whatever their databases or users.

    Each sweep writes a `SweepRecord` to a folder that all can read, and limits its claim on the
    host's energy by the others' records. Together they are never charged more than the meter.
    """

    def __init__(self, cores: int, gpus: Sequence[str]) -> None:
        """Describes this sweep by the `cores` and `gpus` that it holds. Writes nothing yet."""
        default = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else tempfile.gettempdir()
        folder = Path(os.environ.get(HOST_DIR_VARIABLE) or default)
        self.own = SweepRecord(os.getpid(), psutil.Process().create_time(), cores, gpus)
        self._path = folder / _RECORD_NAME.format(uuid.uuid4().hex)

    def join(self) -> None:
        """Writes this sweep's record. Raises OSError if the folder is not writable."""
        self._path.write_text(json.dumps(self.own))
        self._path.chmod(0o644)

    def leave(self) -> None:
        """Deletes this sweep's record, if it was written."""
        with contextlib.suppress(OSError):
            self._path.unlink()

    def others(self) -> Iterator[SweepRecord]:
        """Yields the records of the other live sweeps, and deletes those of dead ones.

        Any user can write to the folder, so a malformed file is skipped.
        """
        for path in set(self._path.parent.glob(_RECORD_NAME.format("*"))) - {self._path}:
            with contextlib.suppress(OSError, ValueError, TypeError, OverflowError, psutil.Error):
                if not path.is_file() or path.stat().st_size > _MAX_RECORD_BYTES:
                    continue
                pid, create_time, cores, gpus = json.loads(path.read_text())
                record = SweepRecord(int(pid), float(create_time), max(1, int(cores)), list(gpus))
                if record.is_alive:
                    yield record
                else:
                    path.unlink()

    def claims(self) -> dict[str, float]:
        """Returns the largest share of each component's energy that this sweep may be charged."""
        own, records = self.own, [self.own, *self.others()]
        core_share = own.cores / sum(record.cores for record in records)
        holders = max((sum(gpu in each.gpus for each in records) for gpu in own.gpus), default=1)
        return {"cpu": core_share, "ram": core_share, "gpu": 1 / holders}
