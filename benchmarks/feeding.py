"""Measures how many workers a driver can feed. The node managers are fake, and the rest is real."""

import asyncio
import multiprocessing
import pickle
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil
from distributed import Client, Queue, Security

import explore
from benchmarks.comparison import SPACES, Comparison
from benchmarks.fake_managers import SLOTS, FakeManager, SampleEvents
from benchmarks.workers import events, ready_workers
from engines.events import Checkpoint, IterationStats, Snapshot
from engines.settings import Value
from explore.cluster.backend import ClusterBackend
from explore.cluster.client import (
    LOOPBACK,
    DaskConnection,
    DaskWorkerJoined,
    DaskWorkerLeft,
    start_scheduler,
)
from explore.cluster.node_manager import command_queue_name
from explore.space.space import Space
from explore.sweep.backend import WorkerRequirements

_LOADS = [(1000, 600), (1000, 120), (200, 15)]  # workers, and the seconds of a trial
_SETTLING_SECONDS, _TIMED_SECONDS = 20, 60
_LAUNCH_QUEUE = "launches"


class _Figures(NamedTuple):
    events_per_second: float
    driver_share: float  # of a core
    wait_seconds: float  # for a job, on average


def compare() -> Iterator[Comparison]:
    """Yields the event rate, the driver's load and the workers' idle time, for each load."""
    sample = _sample()
    print(f"Each worker ends an iteration every {sample.iteration_seconds:.2f} seconds.")
    for workers, seconds in _LOADS:
        found, what = _feed(sample, workers, seconds), f"{workers:,} workers on {seconds} s trials"
        yield Comparison(f"{what}: events a second", found.events_per_second, "workers", workers)
        yield Comparison(f"{what}: the driver's cores", found.driver_share, "one", 1)
        yield Comparison(
            f"{what}: seconds idle", found.wait_seconds, "a trial", seconds, max_ratio=0.01
        )


def _space(seconds: int) -> Space:
    return explore.load_space(SPACES / "hive-fast.yaml", {"budget": f"{seconds}s", "repeats": 9000})


def _sample() -> SampleEvents:
    space = _space(10)
    with ready_workers(space, 1) as executor:
        executor.submit(0, space.job(next(iter(space))))
        last = {type(event): event for event in events(executor, 1)}
    iteration, checkpoint, snapshot = last[IterationStats], last[Checkpoint], last[Snapshot]
    assert isinstance(iteration, IterationStats) and isinstance(checkpoint, Checkpoint)
    assert isinstance(snapshot, Snapshot)
    return SampleEvents(
        iteration, checkpoint.train_seconds / iteration.iteration, checkpoint, snapshot
    )


def _feed(sample: SampleEvents, workers: int, seconds: int) -> _Figures:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    driver = context.Process(target=_drive, args=[theirs, workers, seconds])
    driver.start()
    try:
        address, security = ours.recv()
        return asyncio.run(
            _run_managers(address, security, sample, workers, psutil.Process(driver.pid))
        )
    finally:
        driver.terminate()
        driver.join()


class _FakeConnection(DaskConnection):
    """A connection that reports Dask workers which do not exist, and queues their launches."""

    def __init__(self, client: Client, hosts: int) -> None:
        super().__init__(client)
        self._joined: list[DaskWorkerJoined | DaskWorkerLeft] = [
            DaskWorkerJoined(str(n), SLOTS, None) for n in range(hosts)
        ]
        self._launches = Queue(_LAUNCH_QUEUE, client)

    def poll_workers(self) -> list[DaskWorkerJoined | DaskWorkerLeft]:
        joined, self._joined = self._joined, []
        return joined

    def launch_manager(self, address: str, devices: Iterable[Value]) -> str:
        self._launches.put([address, self._reports.name])
        return address


def _drive(pipe: Connection, workers: int, seconds: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        start_scheduler(LOOPBACK) as client,
        closing(_FakeConnection(client, workers // SLOTS)) as connection,
    ):
        pipe.send((connection.address, client.security))
        backend = nullcontext(
            ClusterBackend(connection, None, WorkerRequirements({"cpu"}, 1, workers))
        )
        db = Path(folder, "studies.db")
        with mock.patch("explore.api.run.connect", return_value=backend):
            explore.run(_space(seconds), db=db, out=folder, rating=0, report=False, quiet=True)


async def _run_managers(
    address: str, security: Security, sample: SampleEvents, workers: int, driver: psutil.Process
) -> _Figures:
    async with Client(address, security=security, asynchronous=True) as client:
        launches, managers, tasks = await Queue(_LAUNCH_QUEUE, client), [], []
        for _ in range(workers // SLOTS):
            token, report_queue = await launches.get()
            managers.append(FakeManager(token, sample))
            tasks.append(asyncio.create_task(_serve(managers[-1], client, report_queue)))

        def totals() -> list[float]:
            waits = [wait for manager in managers for wait in manager.waits]
            sent, cpu_seconds = (
                sum(manager.events for manager in managers),
                sum(driver.cpu_times()[:2]),
            )
            return [time.monotonic(), sent, cpu_seconds, sum(waits), len(waits)]

        while not all(len(manager.trials) + len(manager.waits) >= SLOTS for manager in managers):
            await asyncio.sleep(1)
        await asyncio.sleep(_SETTLING_SECONDS)
        before = totals()
        await asyncio.sleep(_TIMED_SECONDS)
        seconds, sent, cpu, waited, jobs = (b - a for a, b in zip(before, totals(), strict=True))
        driver.terminate()
        await asyncio.gather(*tasks)
    return _Figures(sent / seconds, cpu / seconds, waited / jobs)


async def _serve(manager: FakeManager, client: Client, report_queue: str) -> None:
    reports = await Queue(report_queue, client)
    commands = await Queue(command_queue_name(manager.token), client)

    async def listen() -> None:
        while True:
            manager.execute(pickle.loads(await commands.get()))

    listener = asyncio.create_task(listen())
    await reports.put(manager.register())
    while not manager.has_ended:
        if report := manager.report():
            await reports.put(report)
        await asyncio.sleep(0.02)
    listener.cancel()
