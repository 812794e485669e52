"""The site that is a Dask cluster."""

import contextlib
import itertools
import queue
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from engines.events import Event, JobEnded
from engines.jobs import Job, TrialJob
from explore.cluster.accounting import ClusterCostTracker, reporting_interval
from explore.cluster.batch import (
    Autoscaler,
    BatchSystem,
    LocalBatchSystem,
    SlurmBatchSystem,
    slots_per_job,
)
from explore.cluster.client import (
    LOOPBACK,
    BatchJobEnded,
    ClusterEvent,
    DaskConnection,
    DaskWorkerJoined,
    DaskWorkerLeft,
    ManagerDied,
    ManagerFailed,
    ManagerRegistered,
    connect_to_scheduler,
    start_scheduler,
)
from explore.cluster.pool import ManagerLauncher, ManagerPool
from explore.cluster.protocol import (
    ManagerReport,
    ManagerState,
    StartWorker,
    StopWorker,
    SubmitJob,
    WorkerSlot,
)
from explore.errors import InputError
from explore.space.profiles import ClusterProfile, LocalProfile, SchedulerProfile, SlurmProfile
from explore.store.ledger import StoredMeter, with_stored_profile
from explore.sweep.accounting import CostTracker
from explore.sweep.backend import SessionContext, WorkerRequirements
from explore.sweep.executor import Executor, ProcessStats, WorkerLost
from explore.sweep.gpus import with_gpus
from measure.node import Node, NodeProfile, this_node


@contextmanager
def connect_cluster(
    profile: ClusterProfile, needs: WorkerRequirements
) -> Iterator["ClusterBackend"]:
    """It submits no job yet."""
    with ExitStack() as held:
        jobs: BatchSystem | None = None
        match profile:
            case LocalProfile(count):
                node = replace(with_gpus(this_node(), needs.devices), worker_cores=needs.cores)
                client = held.enter_context(start_scheduler(LOOPBACK))
                folder = held.enter_context(tempfile.TemporaryDirectory(prefix="az-explore-"))
                jobs = LocalBatchSystem(client, node, count, Path(folder))
            case SlurmProfile():
                _check_gpus(profile, needs)
                client = held.enter_context(start_scheduler(profile.host, profile.interface))
                jobs = SlurmBatchSystem(client, profile)
            case SchedulerProfile():
                client = held.enter_context(connect_to_scheduler(profile))
        yield ClusterBackend(held.enter_context(closing(DaskConnection(client))), jobs, needs)


def _check_gpus(profile: SlurmProfile, needs: WorkerRequirements) -> None:
    if "cuda" in needs.devices and not profile.gpus:
        raise InputError("device is cuda, but the cluster profile asks for none: add 'gpus: 1'")
    if profile.gpus and not needs.devices - {"cpu"}:
        raise InputError(
            "the cluster profile asks for GPUs that this space would not use: take 'gpus' out, or "
            "--set device=cuda"
        )


class ClusterBackend:
    """A Site. Its nodes are known only as they come."""

    oversubscription = 1.0

    def __init__(
        self, link: DaskConnection, jobs: BatchSystem | None, needs: WorkerRequirements
    ) -> None:
        self._link, self._jobs, self._needs = link, jobs, needs
        self._given: NodeProfile | None = None
        self._meters: Sequence[StoredMeter] = ()
        self._checks: list[Callable[[Node], None]] = []
        self._present = [each for each in link.poll_workers() if isinstance(each, DaskWorkerJoined)]
        if flaws := [each.flaw for each in self._present if each.flaw]:
            raise InputError("\n".join(flaws[:5]))
        if jobs:
            most = jobs.most * slots_per_job(jobs, needs.cores)
            self.workers = min(most, needs.workers or most)
        else:
            self.workers = needs.workers or sum(each.slots(needs.cores) for each in self._present)
        if not self.workers:
            raise InputError(
                f"the scheduler at {link.address} has no workers; start some, or give --workers N "
                "to wait for them"
            )

    @property
    def profile(self) -> NodeProfile:
        return self._given or (self._meters[-1].node.profile if self._meters else NodeProfile())

    def set_profile(self, profile: NodeProfile | None, meters: Sequence[StoredMeter]) -> None:
        self._given, self._meters = profile, meters

    def nodes(self, workers: int) -> float:
        return 0

    def add_node_check(self, check: Callable[[Node], None]) -> None:
        self._checks.append(check)

    @contextmanager
    def open(self, terms: SessionContext) -> Iterator[tuple[Executor, CostTracker]]:
        link, needs = self._link, self._needs
        with ExitStack() as held:
            supply = Autoscaler(self._jobs, needs.cores, link.news.put) if self._jobs else None
            if supply:
                held.callback(supply.close)
            link.open()
            recruiter = ManagerLauncher(link, self._present, supply, needs, terms.notify)
            executor = ClusterExecutor(link, recruiter, terms, self._admit)
            yield executor, executor.cost_tracker

    def _admit(self, node: Node) -> Node:
        node = with_stored_profile(
            replace(node, worker_cores=self._needs.cores), self._given, self._meters
        )
        for check in self._checks:
            check(node)
        return node


# Runs workers in outposts, on Dask workers that come and go.

_ROUND_SECONDS = 0.1
_FAREWELL_SECONDS = 10
_STALE_INTERVALS = 3


class ClusterExecutor:
    """An Executor. All of it happens on the driver's thread, and most in `receive`."""

    def __init__(
        self,
        link: DaskConnection,
        recruiter: ManagerLauncher,
        terms: SessionContext,
        admit: Callable[[Node], Node],
    ) -> None:
        self._link, self._recruiter, self._terms = link, recruiter, terms
        self._numbers = itertools.count()
        self._wanted: deque[int] = deque()  # workers that wait for a seat
        self._seated: dict[int, WorkerSlot] = {}
        self._events: deque[tuple[int, Event | WorkerLost]] = deque()
        self._afterwards: deque[Callable[[], object]] = deque()  # once the driver has had those
        self._round_due, self._is_closed = 0.0, False
        self.cost_tracker = ClusterCostTracker(terms, self._seated)
        self._garrison = ManagerPool(link, recruiter, self.cost_tracker, terms, admit)

    @property
    def slots(self) -> int:
        return self._recruiter.slots

    def start(self) -> int:
        self._wanted.append(worker := next(self._numbers))
        return worker

    def is_open(self, worker: int) -> bool:
        seat = self._seated.get(worker)
        return bool(seat and worker in seat.post.workers and seat.post.is_open)

    def submit(self, worker: int, job: Job) -> None:
        post = (seat := self._seated[worker]).post
        if isinstance(job, TrialJob):
            seconds_left = post.lease_end - time.monotonic()
            job = replace(job, deadline_seconds=seconds_left, num_workers=len(self._seated))
        if self._recruiter.supply:
            self._recruiter.supply.employ(post.name)
        seat.is_busy = True
        self._link.send(post.id, SubmitJob(worker, job))

    def receive(self, timeout: float) -> tuple[int, Event | WorkerLost] | None:
        while not self._events:
            while self._afterwards:
                self._afterwards.popleft()()
            if not self._is_closed and time.monotonic() >= self._round_due:
                self._make_round()
            try:
                news, timeout = self._link.news.get(timeout=timeout), 0
            except queue.Empty:
                return None
            if isinstance(news, ManagerReport) or not self._is_closed:
                self._take(news)
        return self._events.popleft()

    def process_stats(self, worker: int) -> ProcessStats | None:
        """The workers of a silent outpost have not hung. Dask will say that it is gone."""
        if not (seat := self._seated.get(worker)):
            return None
        patience = _STALE_INTERVALS * reporting_interval(self._terms.workers)
        return seat.process_stats if time.monotonic() - seat.post.heard < patience else None

    def stop(self, worker: int) -> None:
        self._link.send(self._seated[worker].post.id, StopWorker(worker))

    def close(self) -> None:
        """It waits a little for each outpost's last report, and leaves that to be received."""
        if self._is_closed:
            return
        self._is_closed, deadline = True, time.monotonic() + _FAREWELL_SECONDS
        posts = [post for post in self._garrison.posts.values() if post.slots]
        for post in posts:
            self._garrison.dismiss(post)
        awaited, reports = {post.token for post in posts if not post.is_gone}, []
        with contextlib.suppress(queue.Empty):
            while awaited:
                match news := self._link.news.get(timeout=max(0, deadline - time.monotonic())):
                    case ManagerReport():
                        reports.append(news)
                        awaited -= {news.token} if news.exit_reason else set()
                    case DaskWorkerLeft(address):
                        awaited -= set(self._recruiter.leave(address))
                    case Exception():
                        break
        for report in reports:
            self._link.news.put(report)

    def _take(self, news: ClusterEvent) -> None:
        recruiter, posts = self._recruiter, self._garrison.posts
        match news:
            case ManagerReport() if news.token in posts:
                self._hear(posts[news.token], news)
            case ManagerRegistered(hello):
                self._garrison.greet(news)
                if hello.token in posts and posts[hello.token].id != hello.outpost:
                    self._take(ManagerDied(hello.token))  # or Dask would not have run it again
            case DaskWorkerJoined():
                recruiter.arrive(news)
            case DaskWorkerLeft(address):
                for token in recruiter.leave(address):
                    self._take(ManagerDied(token))
            case ManagerDied(token) if token in posts:
                self._lose(posts[token], "its Dask worker has gone")
            case ManagerDied(token) if token in recruiter.tickets:
                recruiter.revoke(token)
            case ManagerFailed(token, reason) if address := recruiter.tickets.get(token, ""):
                if post := posts.get(token):
                    self._lose(post, reason)
                if not (post and (post.is_metered or post.is_spent)):  # it would only fail again
                    told = f"On the Dask worker at {address}: {reason}"
                    self._afterwards.append(partial(recruiter.pass_over, address, told))
            case BatchJobEnded(name) if recruiter.supply:
                if all(post.name != name for post in posts.values()):
                    recruiter.supply.release(name, "it ended before it could start")
            case Exception():
                raise news

    def _hear(self, post: ManagerState, report: ManagerReport) -> None:
        post.heard = report.time
        for warning in report.warnings:
            self._terms.notify(f"{post.node.host}: {warning}")
        if report.meter_sample:
            self._garrison.meter_sample(post, report.meter_sample)
        for worker in report.process_stats.keys() & post.workers.keys():
            post.workers[worker].process_stats = report.process_stats[worker]
        for worker, event in report.events:
            self._pass_on(post, worker, event)
        if report.exit_reason:
            self._lose(post, report.exit_reason)

    def _pass_on(self, post: ManagerState, worker: int, event: Event | WorkerLost) -> None:
        self._events.append((worker, event))
        if isinstance(event, JobEnded):
            post.workers[worker].is_busy = False
            post.has_run_out |= event.is_deadline_reached
        elif isinstance(event, WorkerLost):
            del post.workers[worker]
            self._afterwards.append(partial(self._seated.pop, worker))

    def _lose(self, post: ManagerState, reason: str) -> None:
        post.is_gone = True
        for worker in list(post.workers):
            self._pass_on(post, worker, WorkerLost(reason))
        self._afterwards.append(partial(self._garrison.remove, post, reason))

    def _make_round(self) -> None:
        self._round_due = time.monotonic() + _ROUND_SECONDS
        for post in self._garrison.posts.values():
            while self._wanted and post.is_metered and post.room:
                worker = self._wanted.popleft()
                post.workers[worker] = self._seated[worker] = WorkerSlot(post)
                self._link.send(post.id, StartWorker(worker))
        self._garrison.adjust(len(self._wanted))
