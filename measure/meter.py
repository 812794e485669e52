"""Takes readings of one host's energy, and finds the other sweeps that read the same meter.

`take_reading` pairs the totals of an `EnergyCounter` with the host's clocks, and `measure.ledger`
attributes the energy between two readings to trials.
"""

import contextlib
import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from measure import system
from measure.counters import EnergyCounter, Joules, gpu_device, host_cpu_seconds
from measure.power import MIXED, LinearPower

COMPONENTS = ("cpu", "ram", "gpu")
HOST_DIR_VARIABLE = "AZ_EXPLORE_HOST_DIR"  # names another folder for the `HostRegistry`

_RECORD_NAME, _MAX_RECORD_BYTES = "az-explore-{}.sweep", 4096


class MeterReading(NamedTuple):
    """A host's running totals. Only the differences between two readings mean anything."""

    time: float  # time.monotonic
    joules: Joules
    host_cpu_seconds: float  # of every process on the host
    driver_cpu_seconds: float  # of the process that took the reading
    claims: Mapping[str, float] = {}  # see `HostRegistry.claims`; an absent device's is 1
    estimates: Mapping[str, LinearPower] = {}  # the counter's


def take_reading(counter: EnergyCounter, claims: Mapping[str, float]) -> MeterReading:
    """Reads `counter` and the host's clocks, and attaches this sweep's `claims` on the energy."""
    joules = counter.read()
    clocks = host_cpu_seconds(), time.process_time()
    return MeterReading(time.monotonic(), joules, *clocks, claims, counter.estimates)


def overall_method(methods: Iterable[object]) -> str | None:
    """Returns the method of a sum of energies, given the `methods` of its parts.

    A part whose method is not a string is unknown and is skipped. None means that all are unknown.
    """
    known = {method for method in methods if isinstance(method, str)}
    return MIXED if len(known) > 1 else next(iter(known), None)


class SweepRecord(NamedTuple):
    """A sweep's entry in the `HostRegistry`. It is stored as a JSON list, in this order."""

    pid: int
    create_time: float  # of that process, since process ids are reused
    cores: int  # that the sweep's workers hold
    gpus: Sequence[str]  # that they hold, by UUID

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
        folder = Path(os.environ.get(HOST_DIR_VARIABLE) or system.host_folder())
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
        """Returns the largest share of each device's energy that this sweep may be charged."""
        own, records = self.own, [self.own, *self.others()]
        core_share = own.cores / sum(record.cores for record in records)
        gpus = {gpu_device(gpu): 1 / sum(gpu in each.gpus for each in records) for gpu in own.gpus}
        return {"cpu": core_share, "ram": core_share, **gpus}
