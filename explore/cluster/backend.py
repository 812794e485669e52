"""The sweep's execution backend for a Dask cluster, and the executor that the driver uses on it."""

import contextlib
import itertools
import queue
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from engines.events import JobEnded, Message
from engines.jobs import Job, RunJob, TrialJob
from explore.cluster import batch, client, node_manager
from explore.cluster.accounting import ClusterCostTracker, report_interval_seconds
from explore.cluster.node_manager import ManagerReport, WorkerEvent
from explore.cluster.pool import ManagerPool, ManagerState, WorkerSlot
from explore.errors import InputError
from explore.space.profiles import ClusterProfile, LocalProfile, SchedulerProfile, SlurmProfile
from explore.store.ledger import StoredMeter, with_stored_profile
from explore.sweep.accounting import CostTracker
from explore.sweep.backend import SessionContext, WorkerRequirements
from explore.sweep.executor import Executor, ProcessStats, WorkerLost, with_gpus
from measure.node import Node, NodeProfile, this_node

_SCALE_SECONDS = 0.1  # between two rounds of starting workers and scaling the pool
_SHUTDOWN_SECONDS = 10  # to wait for the managers' last reports
_STALE_REPORTS = 3  # that a manager may miss before its workers' process stats count as unknown


@contextlib.contextmanager
def connect_cluster(
    profile: ClusterProfile, requirements: WorkerRequirements
) -> Iterator["ClusterBackend"]:
    """Starts or joins the scheduler of `profile`, and yields its backend, with no batch job yet.

    Raises InputError if the cluster cannot be reached, or cannot meet the `requirements`.
    """
    with contextlib.ExitStack() as stack:
        system: batch.BatchSystem | None = None
        match profile:
            case LocalProfile():
                node = with_gpus(this_node(), requirements.devices)
                node = replace(node, worker_cores=requirements.cores)
                dask = stack.enter_context(client.start_scheduler(client.LOOPBACK))
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="az-explore-"))
                system = batch.LocalBatchSystem(dask, node, profile.dask_workers, Path(folder))
            case SlurmProfile():
                _check_slurm_gpus(profile, requirements)
                dask = stack.enter_context(client.start_scheduler(profile.host, profile.interface))
                system = batch.SlurmBatchSystem(dask, profile)
            case SchedulerProfile():
                dask = stack.enter_context(client.connect_to_scheduler(profile))
        connection = stack.enter_context(contextlib.closing(client.DaskConnection(dask)))
        yield ClusterBackend(connection, system, requirements)


def _check_slurm_gpus(profile: SlurmProfile, requirements: WorkerRequirements) -> None:
    if "cuda" in requirements.devices and not profile.gpus:
        raise InputError("device is cuda, but the cluster profile asks for none: add 'gpus: 1'")
    if profile.gpus and not requirements.devices - {"cpu"}:
        raise InputError(
            "the cluster profile asks for GPUs that this space would not use: take 'gpus' out, or "
            "--set device=cuda"
        )


class ClusterBackend:
    """The `ExecutionBackend` for a cluster. Each node is known only once its manager registers."""

    oversubscription = 1.0

    def __init__(
        self,
        connection: client.DaskConnection,
        system: batch.BatchSystem | None,
        requirements: WorkerRequirements,
    ) -> None:
        """Checks the Dask workers that are there already, and counts the workers to start with.

        The batch `system` is None if the Dask workers are the user's own.
        """
        self._connection, self._batch_system = connection, system
        self._requirements = requirements
        self._given_profile: NodeProfile | None = None
        self._meters: Sequence[StoredMeter] = ()
        self._node_checks: list[Callable[[Node], None]] = []
        events = connection.poll_workers()
        self._dask_workers = [each for each in events if isinstance(each, client.DaskWorkerJoined)]
        if problems := [each.problem for each in self._dask_workers if each.problem]:
            raise InputError("\n".join(problems[:5]))
        if system:
            slots = system.max_jobs * requirements.slots(system.cores, system.gpus)
            self.workers = min(slots, requirements.workers or slots)
        else:
            slots = sum(each.slots(requirements.cores) for each in self._dask_workers)
            self.workers = requirements.workers or slots
        if not self.workers:
            raise InputError(
                f"the scheduler at {connection.address} has no workers; start some, or give "
                "--workers N to wait for them"
            )

    @property
    def profile(self) -> NodeProfile:
        stored = self._meters[-1].node.profile if self._meters else NodeProfile()
        return self._given_profile or stored

    def set_profile(self, profile: NodeProfile | None, meters: Sequence[StoredMeter]) -> None:
        self._given_profile, self._meters = profile, meters

    def nodes(self, workers: int) -> float:
        return 0

    def add_node_check(self, check: Callable[[Node], None]) -> None:
        self._node_checks.append(check)

    @contextlib.contextmanager
    def open(self, context: SessionContext) -> Iterator[tuple[Executor, CostTracker]]:
        connection, requirements = self._connection, self._requirements
        with contextlib.ExitStack() as stack:
            autoscaler = None
            if system := self._batch_system:
                slots = requirements.slots(system.cores, system.gpus)
                autoscaler = batch.Autoscaler(system, slots, connection.events.put)
                stack.callback(autoscaler.close)
            connection.open()
            executor = ClusterExecutor(
                connection, autoscaler, self._dask_workers, requirements, context, self._prepare
            )
            yield executor, executor.cost_tracker

    def _prepare(self, node: Node) -> Node:
        """Returns a manager's node with its profile, or raises InputError if a check fails."""
        node = replace(node, worker_cores=self._requirements.cores)
        node = with_stored_profile(node, self._given_profile, self._meters)
        for check in self._node_checks:
            check(node)
        return node


class ClusterExecutor:
    """The `Executor` whose workers run under node managers, which may come and go.

    It has no thread of its own: `receive` handles the cluster's events and scales the pool.
    """

    def __init__(
        self,
        connection: client.DaskConnection,
        autoscaler: batch.Autoscaler | None,
        dask_workers: Iterable[client.DaskWorkerJoined],
        requirements: WorkerRequirements,
        context: SessionContext,
        prepare_node: Callable[[Node], Node],
    ) -> None:
        """Starts with `dask_workers` available. The other arguments are `ManagerPool`'s."""
        self._connection, self._autoscaler, self._context = connection, autoscaler, context
        self._worker_numbers = itertools.count()
        self._waiting_workers: deque[int] = deque()  # that have no slot yet
        self._manager_of: dict[int, ManagerState] = {}  # by worker
        self._worker_events: deque[tuple[int, WorkerEvent]] = deque()  # for the driver
        # Clean-up that must wait until the driver has handled those events, and charged for them.
        self._deferred: deque[Callable[[], object]] = deque()
        self._scale_time, self._is_closed = 0.0, False
        self.cost_tracker = ClusterCostTracker(context, self._manager_of)
        self._pool = ManagerPool(
            connection, autoscaler, self.cost_tracker, requirements, context, prepare_node
        )
        for dask_worker in dask_workers:
            self._pool.add_dask_worker(dask_worker)

    @property
    def slots(self) -> int:
        return self._pool.slots

    def start(self) -> int:
        worker = next(self._worker_numbers)
        self._waiting_workers.append(worker)
        return worker

    def is_open(self, worker: int) -> bool:
        manager = self._manager_of.get(worker)
        return bool(manager and worker in manager.workers and manager.is_open)

    def submit(self, worker: int, job: Job | Message) -> None:
        manager = self._manager_of[worker]
        if isinstance(job, Message):
            if worker in manager.workers:  # else the driver is about to learn of its loss
                self._connection.send(manager.id, node_manager.SubmitJob(worker, job))
            return
        if isinstance(job, RunJob):
            job = replace(job, deadline_seconds=manager.deadline - time.monotonic())
        if isinstance(job, TrialJob):
            job = replace(job, num_workers=len(self._manager_of))
        if self._autoscaler:
            self._autoscaler.mark_used(manager.dask_worker_name)
        manager.workers[worker].is_busy = True
        self._connection.send(manager.id, node_manager.SubmitJob(worker, job))

    def receive(self, timeout: float) -> tuple[int, WorkerEvent] | None:
        while not self._worker_events:
            while self._deferred:
                self._deferred.popleft()()
            if not self._is_closed and time.monotonic() >= self._scale_time:
                self._scale()
            try:
                event, timeout = self._connection.events.get(timeout=timeout), 0
            except queue.Empty:
                return None
            if isinstance(event, ManagerReport) or not self._is_closed:
                self._handle(event)
        return self._worker_events.popleft()

    def process_stats(self, worker: int) -> ProcessStats | None:
        """Returns a worker's latest process stats, or None if its manager has fallen silent.

        So the watchdog does not take such a worker to have hung. Dask reports the manager's death.
        """
        manager = self._manager_of.get(worker)
        if not manager or worker not in manager.workers:
            return None
        stale_seconds = _STALE_REPORTS * report_interval_seconds(self._context.workers)
        if time.monotonic() - manager.last_report_time >= stale_seconds:
            return None
        return manager.workers[worker].process_stats

    def stop(self, worker: int) -> None:
        self._connection.send(self._manager_of[worker].id, node_manager.StopWorker(worker))

    def close(self) -> None:
        """Shuts the managers down, and waits briefly so that `receive` has their last reports."""
        if self._is_closed:
            return
        self._is_closed, deadline = True, time.monotonic() + _SHUTDOWN_SECONDS
        managers = [manager for manager in self._pool.managers.values() if manager.slots]
        for manager in managers:
            self._pool.shut_down(manager)
        running = {manager.token for manager in managers if not manager.is_lost}
        events, reports = self._connection.events, []
        with contextlib.suppress(queue.Empty):
            while running:
                match events.get(timeout=max(0, deadline - time.monotonic())):
                    case ManagerReport() as report:
                        reports.append(report)
                        if report.exit_reason:
                            running.discard(report.token)
                    case client.DaskWorkerLeft(address):
                        running -= set(self._pool.remove_dask_worker(address))
                    case Exception():
                        break
        for report in reports:
            events.put(report)

    def _scale(self) -> None:
        """Starts waiting workers in free slots, and has the pool find slots for the rest."""
        self._scale_time = time.monotonic() + _SCALE_SECONDS
        for manager in self._pool.managers.values():
            while self._waiting_workers and manager.is_metered and manager.free_slots:
                worker = self._waiting_workers.popleft()
                self._manager_of[worker], manager.workers[worker] = manager, WorkerSlot()
                self._connection.send(manager.id, node_manager.StartWorker(worker))
        self._pool.scale(len(self._waiting_workers))

    def _handle(self, event: client.ClusterEvent) -> None:
        pool, managers = self._pool, self._pool.managers
        match event:
            case ManagerReport() if event.token in managers:
                self._on_report(managers[event.token], event)
            case client.ManagerRegistered(message, arrival_time):
                pool.register(message, arrival_time)
                # Dask reruns a task only if its first execution has died.
                if (first := managers.get(message.token)) and first.id != message.manager_id:
                    self._handle(client.ManagerDied(message.token))
            case client.DaskWorkerJoined():
                pool.add_dask_worker(event)
            case client.DaskWorkerLeft(address):
                for token in pool.remove_dask_worker(address):
                    self._handle(client.ManagerDied(token))
            case client.ManagerDied(token) if token in managers:
                self._on_manager_lost(managers[token], "its Dask worker has gone")
            case client.ManagerDied(token) if token in pool.addresses:
                pool.revoke(token)
            case client.ManagerFailed(token, reason) if token in pool.addresses:
                self._on_manager_failed(token, reason)
            case client.BatchJobEnded(name) if self._autoscaler:
                if all(manager.dask_worker_name != name for manager in managers.values()):
                    self._autoscaler.release(name, "it ended before it could start")
            case Exception():
                raise event

    def _on_report(self, manager: ManagerState, report: ManagerReport) -> None:
        manager.last_report_time = report.time
        for warning in report.warnings:
            self._context.notify(f"{manager.node.host}: {warning}")
        if report.meter_sample:
            self._pool.add_meter_sample(manager, report.meter_sample)
        for worker in report.process_stats.keys() & manager.workers.keys():
            manager.workers[worker].process_stats = report.process_stats[worker]
        for worker, event in report.events:
            self._on_worker_event(manager, worker, event)
        if report.exit_reason:
            self._on_manager_lost(manager, report.exit_reason)

    def _on_worker_event(self, manager: ManagerState, worker: int, event: WorkerEvent) -> None:
        self._worker_events.append((worker, event))
        if isinstance(event, JobEnded):
            manager.workers[worker].is_busy = False
            manager.has_paused_trial |= event.is_deadline_reached
        elif isinstance(event, WorkerLost):
            del manager.workers[worker]
            self._deferred.append(partial(self._manager_of.pop, worker))

    def _on_manager_lost(self, manager: ManagerState, reason: str) -> None:
        manager.is_lost = True
        for worker in list(manager.workers):
            self._on_worker_event(manager, worker, WorkerLost(reason))
        self._deferred.append(partial(self._pool.remove, manager, reason))

    def _on_manager_failed(self, token: str, reason: str) -> None:
        """Handles a task's exception. A manager that failed while starting would fail again."""
        manager, address = self._pool.managers.get(token), self._pool.addresses[token]
        if manager:
            self._on_manager_lost(manager, reason)
        if not (manager and (manager.is_metered or manager.is_expired)):
            message = f"On the Dask worker at {address}: {reason}"
            self._deferred.append(partial(self._pool.exclude, address, message))
