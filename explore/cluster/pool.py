"""Decides which Dask workers get a node manager, how many slots each has, and when it exits.

A manager goes through these states, and may be lost in any of them:

    launched     its task is submitted, under a token
    registered   its node has passed the study's checks
    configured   it has slots, and its share of the node is charged
    metered      its host's idle power is known, so it may start workers
    shut down    it was idle for too long, its batch job is nearly over, or the sweep has ended
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from explore.cluster import node_manager
from explore.cluster.accounting import Allocation, ClusterCostTracker, report_interval_seconds
from explore.cluster.batch import Autoscaler
from explore.cluster.client import DaskConnection, DaskWorkerJoined
from explore.cluster.node_manager import Configure, MeterSample, ReadMeter, Register, Shutdown
from explore.errors import InputError
from explore.sweep.backend import SessionContext, WorkerRequirements
from explore.sweep.executor import ProcessStats
from measure.node import Node

_MAX_IDLE_SECONDS = 30  # after which a manager with no work is shut down
# Trials pause before their batch job ends, by this share of its wall time, within these bounds.
_MARGIN_SHARE, _MIN_MARGIN_SECONDS, _MAX_MARGIN_SECONDS = 0.05, 10, 120


@dataclass
class WorkerSlot:
    """The driver's record of one worker of a manager."""

    is_busy: bool = True  # starting up, or running a job
    process_stats: ProcessStats | None = None  # as last reported


@dataclass(eq=False, kw_only=True)
class ManagerState(Allocation):
    """The driver's record of a registered manager. Times are by the driver's clock."""

    id: str  # this field and the next three are described in `Register`
    token: str
    dask_worker_name: str
    batch_end: float
    workers: dict[int, WorkerSlot] = field(default_factory=dict)
    idle_since: float = math.inf  # infinite while it is in use
    is_metered: bool = False
    has_paused_trial: bool = False  # because the trial's next iteration would pass the deadline
    is_shutting_down: bool = False
    is_lost: bool = False  # it has exited or died

    @property
    def deadline(self) -> float:
        """Returns the time by which its trials must have paused with a snapshot."""
        margin = _MARGIN_SHARE * (self.batch_end - self.start_time)
        return self.batch_end - min(max(margin, _MIN_MARGIN_SECONDS), _MAX_MARGIN_SECONDS)

    @property
    def is_expired(self) -> bool:
        """Returns whether its batch job has too little time left for more work."""
        return self.has_paused_trial or time.monotonic() >= self.deadline

    @property
    def is_open(self) -> bool:
        """Returns whether it accepts new workers and jobs."""
        return not (self.is_shutting_down or self.is_lost or self.is_expired)

    @property
    def free_slots(self) -> int:
        return self.slots - len(self.workers) if self.is_open else 0

    @property
    def cores(self) -> int:
        """Returns the cores that its slots hold."""
        return min(self.node.usable_cores, self.slots * self.node.worker_cores)


@dataclass(eq=False)
class ManagerPool:
    """Keeps as many managers as the driver needs, and one on each host reading its meter."""

    connection: DaskConnection
    autoscaler: Autoscaler | None  # None if the Dask workers are the user's own
    cost_tracker: ClusterCostTracker  # is told what each manager holds, and what its meter reads
    requirements: WorkerRequirements
    context: SessionContext
    prepare_node: Callable[[Node], Node]  # adds a node's profile, or raises InputError if unusable

    def __post_init__(self) -> None:
        self.managers: dict[str, ManagerState] = {}  # that have registered, by token, oldest first
        # Each launched manager's Dask worker, by token. A token is valid for as long as it is here.
        self.addresses: dict[str, str] = {}
        self._usable_slots: dict[str, int] = {}  # of each usable Dask worker, by address
        self._clock_offsets: dict[str, float] = {}  # by host: seconds from its clock to ours
        self._readers: dict[str, ManagerState] = {}  # by host: the manager that reads its meter

    @property
    def slots(self) -> int:
        """Returns the most workers that are worth asking for."""
        wanted = self.requirements.workers
        if self.autoscaler:
            return min(self.autoscaler.slots, wanted or self.autoscaler.slots)
        return wanted or max(1, sum(self._usable_slots.values()))

    def add_dask_worker(self, dask_worker: DaskWorkerJoined) -> None:
        """Makes a `dask_worker` available for a manager, or excludes it if it has other code."""
        if dask_worker.problem:
            self.exclude(dask_worker.address, dask_worker.problem)
        else:
            self._usable_slots[dask_worker.address] = dask_worker.slots(self.requirements.cores)

    def remove_dask_worker(self, address: str) -> list[str]:
        """Stops launching managers at `address`, and returns the tokens of those launched there."""
        self._usable_slots.pop(address, None)
        return [token for token, each in self.addresses.items() if each == address]

    def exclude(self, address: str, reason: str, *, is_node_fault: bool = False) -> None:
        """Stops using the Dask worker at `address`, and warns the user with `reason`.

        Raises InputError if no other is usable. A fault in one of our own batch jobs raises too,
        since they are all set up alike, unless it lies in the node's hardware (`is_node_fault`).
        """
        for token in self.remove_dask_worker(address):
            self.revoke(token)
        if not self._usable_slots or (self.autoscaler and not is_node_fault):
            raise InputError(reason)
        self.context.notify(f"{reason}\nThe Dask worker at {address} is not used.")

    def register(self, message: Register, arrival_time: float) -> None:
        """Accepts the manager whose `message` came at `arrival_time`, or shuts it down.

        A token is accepted only once, so a task that Dask reruns never starts a worker.
        """
        if message.token not in self.addresses or message.token in self.managers:
            self.connection.send(message.manager_id, Shutdown())
            return
        try:
            node = self.prepare_node(message.node)
        except InputError as error:
            self.connection.send(message.manager_id, Shutdown())
            self.exclude(self.addresses[message.token], str(error), is_node_fault=True)
            if self.autoscaler:
                self.autoscaler.reject(message.dask_worker_name)
            return
        offset = self._clock_offsets.setdefault(message.host, arrival_time - message.time)
        start_time = arrival_time
        if self.autoscaler and message.batch_start:
            start_time = message.batch_start + offset
        self.managers[message.token] = ManagerState(
            id=message.manager_id,
            token=message.token,
            dask_worker_name=message.dask_worker_name,
            host=message.host,
            node=node,
            start_time=start_time,
            last_report_time=arrival_time,
            batch_end=message.batch_end + offset,
        )

    def add_meter_sample(self, manager: ManagerState, sample: MeterSample) -> None:
        """Passes a `manager`'s `sample` on, and marks the managers on its host as metered.

        A host's first sample marks none, as it takes two to give the idle power.
        """
        was_metered = self.cost_tracker.is_metered(manager.host)
        is_reader = self._readers.get(manager.host) is manager
        self.cost_tracker.add_sample(manager, sample, is_reader=is_reader)
        for each in self._configured_on(manager.host):
            if was_metered and not each.is_metered:
                self.cost_tracker.add_allocation(each)
                each.is_metered = True

    def scale(self, waiting_workers: int) -> None:
        """Shuts down unneeded managers, and gets slots for `waiting_workers` more workers."""
        now = time.monotonic()
        for manager in list(self.managers.values()):
            is_starting = manager.slots and not manager.is_metered
            if is_starting or any(slot.is_busy for slot in manager.workers.values()):
                manager.idle_since = math.inf
            elif manager.is_expired or now - manager.idle_since > _MAX_IDLE_SECONDS:
                self.shut_down(manager)
            else:
                manager.idle_since = min(manager.idle_since, now)
        missing_slots = waiting_workers - sum(each.free_slots for each in self.managers.values())
        for manager in self.managers.values():
            if not manager.slots and (missing_slots > 0 or self.autoscaler):
                self._configure(manager, missing_slots)
                missing_slots -= manager.slots
        self._launch(missing_slots)

    def shut_down(self, manager: ManagerState) -> None:
        """Tells a `manager` to exit. If it is configured, it stays here until its last report."""
        if not manager.is_shutting_down:
            manager.is_shutting_down = True
            self.connection.send(manager.id, Shutdown())
        if not manager.slots:
            self.remove(manager, node_manager.SHUT_DOWN_BY_DRIVER)

    def remove(self, manager: ManagerState, reason: str) -> None:
        """Forgets a `manager` that has gone for `reason`, and releases its task and batch job.

        The cost tracker must already have all the spans of the manager's workers.
        """
        del self.managers[manager.token]
        self.revoke(manager.token, keep_dask_worker=not manager.is_expired)
        if not manager.is_shutting_down:
            self.connection.send(manager.id, Shutdown())
        if self._readers.get(manager.host) is manager:
            del self._readers[manager.host]
        if manager.slots:
            is_last = not self._configured_on(manager.host)
            self.cost_tracker.end_allocation(manager, is_last=is_last)
            self._update_reader(manager.host)
        if self.autoscaler:
            failure = None if manager.is_shutting_down else reason
            if manager.is_expired:
                failure = "the wall time was too short to start a trial"
            self.autoscaler.release(manager.dask_worker_name, failure)

    def revoke(self, token: str, *, keep_dask_worker: bool = True) -> None:
        """Invalidates a `token` and releases its task.

        With `keep_dask_worker`, a Dask worker of the user's may get another manager later. One in
        our own batch job never does.
        """
        address = self.addresses.pop(token)
        self.connection.release_task(token)
        if self.autoscaler or not keep_dask_worker:
            self._usable_slots.pop(address, None)

    def _launch(self, missing_slots: int) -> None:
        """Launches managers, and requests batch jobs, until `missing_slots` are on their way."""
        taken = set(self.addresses.values())
        configured = {self.addresses[each.token] for each in self.managers.values() if each.slots}
        pending_slots = sum(self._usable_slots.get(address, 0) for address in taken - configured)
        for address, slots in self._usable_slots.items():
            if address not in taken and (self.autoscaler or pending_slots < missing_slots):
                token = self.connection.launch_manager(address, self.requirements.devices)
                self.addresses[token] = address
                pending_slots += slots
        if self.autoscaler:
            self.autoscaler.request(missing_slots)

    def _configure(self, manager: ManagerState, missing_slots: int) -> None:
        """Gives a manager its slots, unless other managers hold all of its host's cores.

        A batch job of ours is charged whole, from its start. On a Dask worker of the user's, only
        the slots that are needed are taken, and they are charged from now.
        """
        node = manager.node
        free_cores = node.cores - sum(each.cores for each in self._configured_on(manager.host))
        if free_cores <= 0:
            return
        manager.node = node = replace(node, allowed_cores=min(node.allowed_cores, free_cores))
        slots = self.requirements.slots(node.usable_cores, len(node.usable_gpus))
        if not self.autoscaler:
            slots = min(slots, missing_slots)
        manager.slots, manager.node_share = slots, slots * node.worker_share(slots)
        if self.autoscaler:
            held_cores = min(max(node.usable_cores, node.job_cores), free_cores)
            manager.node_share = max(manager.node_share, held_cores / node.cores)
            self.autoscaler.mark_running(manager.dask_worker_name)
        else:
            manager.start_time = time.monotonic()
        offset = self._clock_offsets[manager.host]
        report_seconds = report_interval_seconds(self.context.workers)
        command = Configure(node, slots, self.context.warm_up, offset, report_seconds)
        self.connection.send(manager.id, command)
        self._update_reader(manager.host)

    def _update_reader(self, host: str) -> None:
        """Chooses a reader for the host if it has none, and tells it the cores now held there."""
        if managers := self._configured_on(host):
            reader = self._readers.setdefault(host, managers[0])
            if not reader.is_shutting_down:
                self.connection.send(reader.id, ReadMeter(sum(each.cores for each in managers)))

    def _configured_on(self, host: str) -> list[ManagerState]:
        return [each for each in self.managers.values() if each.host == host and each.slots]
