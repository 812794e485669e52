"""What a driver and its outposts tell each other.

An outpost is a long task on a Dask worker, which runs our own workers there.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from engines.events import Event, Job
from explore.sweep.executor import Lost
from explore.sweep.safeguards import Vitals
from measure.meter import Reading
from measure.node import Node


class Hello(NamedTuple):
    """It spends nothing until it is answered."""

    ticket: str  # its task's
    outpost: str  # this execution's own, since Dask may run a task again
    name: str  # its Dask worker's
    host: str  # the same for all that share a clock and a meter
    node: Node  # with its own cores and GPUs as the usable ones
    clock: float  # time.monotonic, like the next two
    job_start: float | None  # of the batch job that it is in
    job_end: float


class Gauge(NamedTuple):
    reading: Reading
    methods: Mapping[str, str]


class Report(NamedTuple):
    """Times are by the driver's clock."""

    ticket: str
    time: float
    events: Sequence[tuple[int, Event | Lost]]
    vitals: Mapping[int, Vitals | None]
    gauge: Gauge | None
    warnings: Sequence[str]
    farewell: str | None  # why it has ended, if it has


class Welcome(NamedTuple):
    node: Node
    seats: int
    warm_up: Sequence[Job]
    clock_offset: float  # to add to its own times
    interval: float  # between its reports, if nothing is urgent


class ReadMeter(NamedTuple):
    cores: int  # that all the host's outposts hold


class Start(NamedTuple):
    worker: int


class Submit(NamedTuple):
    worker: int
    job: Job


class Stop(NamedTuple):
    worker: int


class Dismiss(NamedTuple):
    pass


Order: TypeAlias = Welcome | ReadMeter | Start | Submit | Stop | Dismiss


def orders_for(outpost: str) -> str:
    """The name of its queue."""
    return f"az-explore-orders-{outpost}"
