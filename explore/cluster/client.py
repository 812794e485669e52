"""Starts a Dask scheduler, or joins one."""

import contextlib
import logging
import pickle
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import dask
from distributed import Client, KilledWorker, LocalCluster, Queue, Security

from engines.settings import Value
from explore.cluster.edition import QUESTION, edition
from explore.cluster.protocol import (
    ManagerCommand,
    ManagerReport,
    Register,
    Shutdown,
    command_queue_name,
)
from explore.errors import InputError, SweepError
from explore.space.profiles import SchedulerProfile

LOOPBACK = "127.0.0.1"
NO_DASHBOARD = f"{LOOPBACK}:0"  # Dask serves some pages in any case
# Left alone, Dask wakes a hundred times a second on cores that trials have reserved.
LOW_OVERHEAD_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}
_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.comm.timeouts.connect": "10s",
}


@contextmanager
def start_scheduler(host: str, interface: str | None = None) -> Iterator[Client]:
    """Whoever reaches a scheduler can run code, so it takes only certificates made for the call."""
    place = {"interface": interface} if interface else {"host": host}
    with _configured():
        try:
            cluster = LocalCluster(
                n_workers=0,
                processes=True,
                security=Security.temporary(),
                scheduler_port=0,
                dashboard_address=NO_DASHBOARD,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                **place,
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"no scheduler can listen on {interface or host}: {error}") from None
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@contextmanager
def connect_to_scheduler(profile: SchedulerProfile) -> Iterator[Client]:
    files = {"ca_file": profile.ca_file, "client_cert": profile.cert, "client_key": profile.key}
    given = {f"tls_{name}": str(path) for name, path in files.items() if path}
    with _configured():
        try:
            security = Security(require_encryption=True, **given) if given else None
            client = Client(
                profile.address, timeout=profile.timeout, security=security, set_as_default=False
            )
        except (OSError, RuntimeError, ValueError, AssertionError) as error:
            cause = f"cannot be reached: {error.__cause__ or error}"
            cause += ". Are these the certificates that it uses?" * ("ssl" in cause.lower())
            raise InputError(f"the scheduler at {profile.address} {cause}") from None
        with client:
            yield client


@contextmanager
def _configured() -> Iterator[None]:
    """What matters of Dask's troubles reaches the user as our own messages."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with dask.config.set(LOW_OVERHEAD_CONFIG | _SETTINGS):
            yield
    finally:
        logger.setLevel(level)


# The driver's line to a Dask scheduler. Its threads do all the waiting.

_ROLL_SECONDS = 1
# Text, so that the scheduler needs nothing of ours to pass it on.
_TASK = "from explore.cluster.node_manager import serve; serve(**terms)"


class DaskWorkerJoined(NamedTuple):
    address: str  # a Dask worker's
    threads: int
    flaw: str | None  # why it cannot be used

    def slots(self, cores_a_worker: int) -> int:
        return max(1, self.threads // cores_a_worker)


class DaskWorkerLeft(NamedTuple):
    address: str


class ManagerRegistered(NamedTuple):
    hello: Register
    time: float


class ManagerFailed(NamedTuple):
    """An outpost's task."""

    token: str
    reason: str


class ManagerDied(NamedTuple):
    """An outpost's task, with its Dask worker. Another may have that address by the next roll."""

    token: str


class BatchJobEnded(NamedTuple):
    name: str


ClusterEvent: TypeAlias = (
    DaskWorkerJoined
    | DaskWorkerLeft
    | ManagerRegistered
    | ManagerReport
    | ManagerFailed
    | ManagerDied
    | BatchJobEnded
    | Exception
)


class DaskConnection:
    def __init__(self, client: Client) -> None:
        self._client, self._name = client, f"az-explore-reports-{uuid.uuid4().hex}"
        self.address: str = client.scheduler.address
        self.news: queue.SimpleQueue[ClusterEvent] = queue.SimpleQueue()
        self._reports, self._sender = Queue(self._name, client), ThreadPoolExecutor(1)
        self._orders: dict[str, Queue] = {}
        self._tasks: dict[str, Any] = {}  # Dask cancels one that nobody refers to
        self._present: set[str] = set()
        self._is_closed = threading.Event()

    def poll_workers(self) -> list[DaskWorkerJoined | DaskWorkerLeft]:
        """Who has come or gone since the last time."""
        threads: dict[str, int] = self._client.nthreads()
        new, gone = sorted(threads.keys() - self._present), self._present - threads.keys()
        answers = self._client.run(eval, QUESTION, workers=new, on_error="return") if new else {}
        arrivals = [
            DaskWorkerJoined(address, threads[address], _flaw(address, answer))
            for address, answer in answers.items()
            if not isinstance(answer, OSError)  # it is on its way out, or is asked again
        ]
        self._present = (self._present - gone) | {each.address for each in arrivals}
        return [*map(DaskWorkerLeft, gone), *arrivals]

    def open(self) -> None:
        for work in (self._listen, self._watch):
            threading.Thread(target=self._guarded, args=[work], daemon=True).start()

    def launch_manager(self, address: str, devices: Iterable[Value]) -> str:
        """Sends an outpost to that Dask worker, and returns its ticket."""
        token = uuid.uuid4().hex
        terms = {"token": token, "reports": self._name, "devices": list(devices)}
        options = {"key": f"az-explore-{token}", "workers": [address], "pure": False, "retries": 0}
        self._tasks[token] = task = self._client.submit(exec, _TASK, {"terms": terms}, **options)
        task.add_done_callback(partial(self._note_end, token))
        return token

    def forget(self, token: str) -> None:
        """Its outpost ends, if it has not, and Dask will not run it again."""
        if task := self._tasks.pop(token, None):
            task.release()

    def send(self, outpost: str, order: ManagerCommand) -> None:
        self._sender.submit(self._guarded, partial(self._send, outpost, order))

    def close(self) -> None:
        self._is_closed.set()
        self._sender.shutdown(wait=False, cancel_futures=True)
        for token in list(self._tasks):
            self.forget(token)
        with contextlib.suppress(Exception):  # the scheduler may be lost
            self._reports.close()

    def _send(self, outpost: str, order: ManagerCommand) -> None:
        if outpost not in self._orders:
            self._orders[outpost] = Queue(command_queue_name(outpost), self._client)
        self._orders[outpost].put(pickle.dumps(order))
        if isinstance(order, Shutdown):
            self._orders.pop(outpost).close()

    def _listen(self) -> None:
        while not self._is_closed.is_set():
            for data in [self._reports.get(), *self._reports.get(batch=True)]:
                message = pickle.loads(data)
                is_hello = isinstance(message, Register)
                self.news.put(ManagerRegistered(message, time.monotonic()) if is_hello else message)

    def _watch(self) -> None:
        while not self._is_closed.wait(_ROLL_SECONDS):
            for change in self.poll_workers():
                self.news.put(change)

    def _note_end(self, token: str, task: Any) -> None:
        with contextlib.suppress(Exception):  # the client may be closing
            if task.status == "error":
                has_died = isinstance(error := task.exception(), KilledWorker)
                self.news.put(ManagerDied(token) if has_died else ManagerFailed(token, str(error)))

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            cause = str(error) or type(error).__name__
            advice = "Nothing that was finished is lost: give the same command again."
            lost = f"the scheduler at {self.address} is lost ({cause})."
            self.news.put(SweepError(f"{lost} {advice}"))


def _flaw(address: str, answer: object) -> str | None:
    if answer == edition():
        return None
    theirs = f"cannot import az-explore ({answer})" if isinstance(answer, Exception) else ""
    return (
        f"The Dask worker at {address} {theirs or f'has {answer}'}, and this is {edition()}. "
        "Install the same on both, and restart that worker."
    )
