"""Starts or joins a Dask scheduler, and turns what happens on it into a queue of events."""

import contextlib
import logging
import pickle
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeAlias

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, Queue, Security

from engines.settings import Value
from explore.cluster import node_manager
from explore.cluster.edition import EDITION_QUERY, edition
from explore.cluster.node_manager import ManagerCommand, ManagerReport, Register, Shutdown
from explore.errors import InputError, SweepError
from explore.space.profiles import SchedulerProfile

LOOPBACK = "127.0.0.1"
DASHBOARD_ADDRESS = f"{LOOPBACK}:0"  # Dask serves some pages even with no dashboard
# By default, Dask wakes a hundred times a second on cores that trials have reserved.
LOW_OVERHEAD_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}
_DRIVER_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.comm.timeouts.connect": "10s",
}
_POLL_SECONDS = 1  # between checks for Dask workers that have joined or left
# The task is text, so that the scheduler needs none of our code to pass it on.
_MANAGER_TASK = "from explore.cluster.node_manager import serve; serve(*arguments)"


@contextlib.contextmanager
def start_scheduler(host: str, interface: str | None = None) -> Iterator[Client]:
    """Runs a scheduler in this process, on `interface` or else on `host`, and yields its client.

    Whoever reaches a scheduler can run code, so this one accepts only new TLS certificates.
    """
    listen_on = {"interface": interface} if interface else {"host": host}
    with _dask_configured():
        try:
            cluster = LocalCluster(
                n_workers=0,
                processes=True,
                security=Security.temporary(),
                scheduler_port=0,
                dashboard_address=DASHBOARD_ADDRESS,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                **listen_on,
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"no scheduler can listen on {interface or host}: {error}") from None
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@contextlib.contextmanager
def connect_to_scheduler(profile: SchedulerProfile) -> Iterator[Client]:
    """Yields a client of the running scheduler that `profile` names, or raises InputError."""
    files = {"ca_file": profile.ca_file, "client_cert": profile.cert, "client_key": profile.key}
    tls = {f"tls_{name}": str(path) for name, path in files.items() if path}
    with _dask_configured():
        try:
            security = Security(require_encryption=True, **tls) if tls else None
            client = Client(
                profile.address, timeout=profile.timeout, security=security, set_as_default=False
            )
        except (OSError, RuntimeError, ValueError, AssertionError) as error:
            cause = str(error.__cause__ or error)
            if "ssl" in cause.lower():
                cause += ". Are these the certificates that it uses?"
            message = f"the scheduler at {profile.address} cannot be reached: {cause}"
            raise InputError(message) from None
        with client:
            yield client


@contextlib.contextmanager
def _dask_configured() -> Iterator[None]:
    """Applies our settings and silences Dask's log, as we word the errors that matter."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with dask.config.set(LOW_OVERHEAD_CONFIG | _DRIVER_CONFIG):
            yield
    finally:
        logger.setLevel(level)


class DaskWorkerJoined(NamedTuple):
    """The event that a Dask worker has connected to the scheduler."""

    address: str
    threads: int
    problem: str | None  # why it cannot be used, if it cannot

    def slots(self, worker_cores: int) -> int:
        """Returns how many workers of `worker_cores` cores each it has room for."""
        return max(1, self.threads // worker_cores)


class DaskWorkerLeft(NamedTuple):
    """The event that a Dask worker is no longer connected to the scheduler."""

    address: str


class ManagerRegistered(NamedTuple):
    """The event that a manager has started."""

    message: Register
    time: float  # when the message arrived, by the driver's clock


class ManagerFailed(NamedTuple):
    """The event that a manager's task has raised an exception."""

    token: str
    reason: str


class ManagerDied(NamedTuple):
    """The event that a manager's task has died with its Dask worker.

    A new Dask worker may take the same address before the next poll, so `DaskWorkerLeft` may
    never follow.
    """

    token: str


class BatchJobEnded(NamedTuple):
    """The event that one of our batch jobs has ended without being cancelled."""

    name: str


_DaskWorkerEvent: TypeAlias = DaskWorkerJoined | DaskWorkerLeft
_ManagerEvent: TypeAlias = ManagerRegistered | ManagerReport | ManagerFailed | ManagerDied
# An exception comes from a background thread, for the driver's thread to raise.
ClusterEvent: TypeAlias = _DaskWorkerEvent | _ManagerEvent | BatchJobEnded | Exception


class DaskConnection:
    """The driver's connection to a scheduler. Background threads do the waiting for it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.address: str = client.scheduler.address  # of the scheduler
        self.events: queue.SimpleQueue[ClusterEvent] = queue.SimpleQueue()  # in order, since `open`
        self._reports = Queue(f"az-explore-reports-{uuid.uuid4().hex}", client)
        self._command_queues: dict[str, Queue] = {}  # by manager id
        self._sender = ThreadPoolExecutor(1)  # one thread keeps the commands in order
        self._tasks: dict[str, Future] = {}  # by token; Dask cancels a task that nobody refers to
        self._known_workers: set[str] = set()  # the addresses of Dask workers
        self._closed = threading.Event()

    def open(self) -> None:
        """Starts the threads that fill `events`."""
        for loop in (self._receive_messages, self._watch_workers):
            threading.Thread(target=self._run_guarded, args=[loop], daemon=True).start()

    def poll_workers(self) -> list[_DaskWorkerEvent]:
        """Returns the Dask workers that have joined or left since the previous call."""
        threads: dict[str, int] = self._client.nthreads()
        left = self._known_workers - threads.keys()
        editions = {}
        if new := sorted(threads.keys() - self._known_workers):
            editions = self._client.run(eval, EDITION_QUERY, workers=new, on_error="return")
        joined = [
            DaskWorkerJoined(address, threads[address], _edition_problem(address, answer))
            for address, answer in editions.items()
            if not isinstance(answer, OSError)  # it is leaving, or else the next poll asks again
        ]
        self._known_workers = (self._known_workers - left) | {each.address for each in joined}
        return [*map(DaskWorkerLeft, left), *joined]

    def launch_manager(self, address: str, devices: Iterable[Value]) -> str:
        """Submits a manager for `devices` to the Dask worker at `address`. Returns its token."""
        token = uuid.uuid4().hex
        self._tasks[token] = task = self._client.submit(
            exec,
            _MANAGER_TASK,
            {"arguments": [token, self._reports.name, list(devices)]},
            key=f"az-explore-{token}",
            workers=[address],
            pure=False,
            retries=0,
        )
        task.add_done_callback(partial(self._on_task_done, token))
        return token

    def release_task(self, token: str) -> None:
        """Releases the task with this `token`, so its manager exits and Dask does not rerun it."""
        if task := self._tasks.pop(token, None):
            task.release()

    def send(self, manager_id: str, command: ManagerCommand) -> None:
        """Sends `command` to a manager, without waiting."""
        self._sender.submit(self._run_guarded, partial(self._send, manager_id, command))

    def close(self) -> None:
        """Stops the threads and releases every task. The client stays open."""
        self._closed.set()
        self._sender.shutdown(wait=False, cancel_futures=True)
        for token in list(self._tasks):
            self.release_task(token)
        with contextlib.suppress(Exception):  # the scheduler may be lost
            self._reports.close()

    def _send(self, manager_id: str, command: ManagerCommand) -> None:
        queues = self._command_queues
        if manager_id not in queues:
            queues[manager_id] = Queue(node_manager.command_queue_name(manager_id), self._client)
        queues[manager_id].put(pickle.dumps(command))
        if isinstance(command, Shutdown):
            queues.pop(manager_id).close()

    def _receive_messages(self) -> None:
        while not self._closed.is_set():
            for data in [self._reports.get(), *self._reports.get(batch=True)]:
                message = pickle.loads(data)
                if isinstance(message, Register):
                    message = ManagerRegistered(message, time.monotonic())
                self.events.put(message)

    def _watch_workers(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            for event in self.poll_workers():
                self.events.put(event)

    def _on_task_done(self, token: str, task: Future) -> None:
        with contextlib.suppress(Exception):  # the client may be closing
            if task.status != "error":
                return
            if isinstance(error := task.exception(), KilledWorker):
                self.events.put(ManagerDied(token))
            else:
                self.events.put(ManagerFailed(token, str(error)))

    def _run_guarded(self, function: Callable[[], None]) -> None:
        """Calls `function`, and reports any failure to the driver as the loss of the scheduler."""
        try:
            function()
        except Exception as error:
            cause = str(error) or type(error).__name__
            advice = "Nothing that was finished is lost: give the same command again."
            message = f"the scheduler at {self.address} is lost ({cause}). {advice}"
            self.events.put(SweepError(message))


def _edition_problem(address: str, answer: object) -> str | None:
    """Returns why a Dask worker is unusable, given its `answer` to `EDITION_QUERY`, or None."""
    if answer == edition():
        return None
    is_missing = isinstance(answer, Exception)
    found = f"cannot import az-explore ({answer})" if is_missing else f"has {answer}"
    return (
        f"The Dask worker at {address} {found}, and this is {edition()}. "
        "Install the same on both, and restart that worker."
    )
