"""What a driver and its outposts tell each other.

An outpost is a long task on a Dask worker, which runs our own workers there.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from engines.events import Event
from engines.jobs import Job
from explore.sweep.executor import ProcessStats, WorkerLost
from measure.meter import MeterReading
from measure.node import Node


class Register(NamedTuple):
    """It spends nothing until it is answered."""

    token: str  # its task's
    outpost: str  # this execution's own, since Dask may run a task again
    name: str  # its Dask worker's
    host: str  # the same for all that share a clock and a meter
    node: Node  # with its own cores and GPUs as the usable ones
    clock: float  # time.monotonic, like the next two
    job_start: float | None  # of the batch job that it is in
    job_end: float


class MeterSample(NamedTuple):
    reading: MeterReading
    methods: Mapping[str, str]


class ManagerReport(NamedTuple):
    """Times are by the driver's clock."""

    token: str
    time: float
    events: Sequence[tuple[int, Event | WorkerLost]]
    process_stats: Mapping[int, ProcessStats | None]
    meter_sample: MeterSample | None
    warnings: Sequence[str]
    exit_reason: str | None  # why it has ended, if it has


class Configure(NamedTuple):
    node: Node
    slots: int
    warm_up: Sequence[Job]
    clock_offset: float  # to add to its own times
    interval: float  # between its reports, if nothing is urgent


class ReadMeter(NamedTuple):
    cores: int  # that all the host's outposts hold


class StartWorker(NamedTuple):
    worker: int


class SubmitJob(NamedTuple):
    worker: int
    job: Job


class StopWorker(NamedTuple):
    worker: int


class Shutdown(NamedTuple):
    pass


ManagerCommand: TypeAlias = Configure | ReadMeter | StartWorker | SubmitJob | StopWorker | Shutdown


def command_queue_name(outpost: str) -> str:
    """The name of its queue."""
    return f"az-explore-orders-{outpost}"


# What the driver knows of its outposts, and of the workers in them.

# Before a batch job ends, trials have this long to leave a snapshot: a share of it, within bounds.
_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.05, 10, 120


@dataclass(eq=False)
class ManagerState:
    """An outpost that has said hello. Times are by the driver's clock."""

    id: str
    token: str
    name: str
    host: str
    node: Node
    since: float  # when its cores began to be held for us
    job_end: float
    heard: float
    slots: int = 0  # none until it is welcomed
    nodes: float = 0.0  # the share of its host that is held
    is_metered: bool = False  # until then it starts no worker
    has_run_out: bool = False  # of time for one of its trials
    is_dismissed: bool = False
    is_gone: bool = False
    workers: dict[int, "WorkerSlot"] = field(default_factory=dict)
    idle_since: float = math.inf

    @property
    def lease_end(self) -> float:
        margin = _MARGIN_SHARE * (self.job_end - self.since)
        return self.job_end - min(max(margin, _LEAST_MARGIN), _MOST_MARGIN)

    @property
    def is_spent(self) -> bool:
        return self.has_run_out or time.monotonic() >= self.lease_end

    @property
    def is_open(self) -> bool:
        """To new workers and jobs."""
        return not (self.is_dismissed or self.is_gone or self.is_spent)

    @property
    def room(self) -> int:
        return self.slots - len(self.workers) if self.is_open else 0

    @property
    def cores(self) -> int:
        return min(self.node.usable_cores, self.slots * self.node.worker_cores)


@dataclass
class WorkerSlot:
    """A worker's."""

    post: ManagerState
    is_busy: bool = True
    process_stats: ProcessStats | None = None
