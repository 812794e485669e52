"""How many workers a driver can feed. They are mimics, and all the rest is real."""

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
from benchmarks.mimics import SEATS, Mimic, Sample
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
from explore.cluster.protocol import command_queue_name
from explore.space.space import Space
from explore.sweep.backend import WorkerRequirements

_LOADS = [(1000, 600), (1000, 120), (200, 15)]  # workers, and the seconds of a trial
_SETTLING_SECONDS, _TIMED_SECONDS = 20, 60
_INVITATIONS = "invitations"


class _Figures(NamedTuple):
    events_a_second: float
    driver_share: float  # of a core
    wait: float  # for a job, on average


def compare() -> Iterator[Comparison]:
    sample = _sample()
    print(f"Each worker ends an iteration every {sample.iteration_seconds:.2f} seconds.")
    for workers, seconds in _LOADS:
        found, what = _feed(sample, workers, seconds), f"{workers:,} workers on {seconds} s trials"
        yield Comparison(f"{what}: events a second", found.events_a_second, "workers", workers)
        yield Comparison(f"{what}: the driver's cores", found.driver_share, "one", 1)
        yield Comparison(f"{what}: seconds idle", found.wait, "a trial", seconds, most=0.01)


def _space(seconds: int) -> Space:
    return explore.load_space(SPACES / "hive-fast.yaml", {"budget": f"{seconds}s", "repeats": 9000})


def _sample() -> Sample:
    space = _space(10)
    with ready_workers(space, 1) as executor:
        executor.submit(0, space.job(next(iter(space))))
        last = {type(event): event for event in events(executor, 1)}
    iteration, checkpoint, snapshot = last[IterationStats], last[Checkpoint], last[Snapshot]
    assert isinstance(iteration, IterationStats) and isinstance(checkpoint, Checkpoint)
    assert isinstance(snapshot, Snapshot)
    return Sample(iteration, checkpoint.train_seconds / iteration.iteration, checkpoint, snapshot)


def _feed(sample: Sample, workers: int, seconds: int) -> _Figures:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    driver = context.Process(target=_drive, args=[theirs, workers, seconds])
    driver.start()
    try:
        address, security = ours.recv()
        return asyncio.run(_mimic(address, security, sample, workers, psutil.Process(driver.pid)))
    finally:
        driver.terminate()
        driver.join()


class _LinkToMimics(DaskConnection):
    """No Dask worker has to be there."""

    def __init__(self, client: Client, hosts: int) -> None:
        super().__init__(client)
        self._arrivals: list[DaskWorkerJoined | DaskWorkerLeft] = [
            DaskWorkerJoined(str(n), SEATS, None) for n in range(hosts)
        ]
        self._invitations = Queue(_INVITATIONS, client)

    def poll_workers(self) -> list[DaskWorkerJoined | DaskWorkerLeft]:
        arrivals, self._arrivals = self._arrivals, []
        return arrivals

    def launch_manager(self, address: str, devices: Iterable[Value]) -> str:
        self._invitations.put([address, self._name])
        return address


def _drive(pipe: Connection, workers: int, seconds: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        start_scheduler(LOOPBACK) as client,
        closing(_LinkToMimics(client, workers // SEATS)) as link,
    ):
        pipe.send((link.address, client.security))
        site = nullcontext(ClusterBackend(link, None, WorkerRequirements({"cpu"}, 1, workers)))
        db = Path(folder, "studies.db")
        with mock.patch("explore.api.run.connect", return_value=site):
            explore.run(_space(seconds), db=db, out=folder, rating=0, report=False, quiet=True)


async def _mimic(
    address: str, security: Security, sample: Sample, workers: int, driver: psutil.Process
) -> _Figures:
    async with Client(address, security=security, asynchronous=True) as client:
        invitations, mimics, tasks = await Queue(_INVITATIONS, client), [], []
        for _ in range(workers // SEATS):
            token, reports = await invitations.get()
            mimics.append(Mimic(token, sample))
            tasks.append(asyncio.create_task(_serve(mimics[-1], client, reports)))

        def totals() -> list[float]:
            waits = [wait for mimic in mimics for wait in mimic.waits]
            sent, cpu_seconds = sum(mimic.events for mimic in mimics), sum(driver.cpu_times()[:2])
            return [time.monotonic(), sent, cpu_seconds, sum(waits), len(waits)]

        while not all(len(mimic.trials) + len(mimic.waits) >= SEATS for mimic in mimics):
            await asyncio.sleep(1)
        await asyncio.sleep(_SETTLING_SECONDS)
        before = totals()
        await asyncio.sleep(_TIMED_SECONDS)
        seconds, sent, cpu, waited, jobs = (b - a for a, b in zip(before, totals(), strict=True))
        driver.terminate()
        await asyncio.gather(*tasks)
    return _Figures(sent / seconds, cpu / seconds, waited / jobs)


async def _serve(mimic: Mimic, client: Client, reports: str) -> None:
    up, down = await Queue(reports, client), await Queue(command_queue_name(mimic.token), client)

    async def listen() -> None:
        while True:
            mimic.obey(pickle.loads(await down.get()))

    listener = asyncio.create_task(listen())
    await up.put(mimic.hello())
    while not mimic.has_ended:
        if report := mimic.report():
            await up.put(report)
        await asyncio.sleep(0.02)
    listener.cancel()
