"""The driver's line to a Dask scheduler. Its threads do all the waiting."""

import contextlib
import pickle
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from distributed import Client, KilledWorker, Queue

from engines.settings import Value
from explore.cluster.edition import QUESTION, edition
from explore.cluster.messages import Dismiss, Hello, Order, Report, orders_for
from explore.errors import SweepError

_ROLL_SECONDS = 1
# Text, so that the scheduler needs nothing of ours to pass it on.
_TASK = "from explore.cluster.outpost import serve; serve(**terms)"


class Arrived(NamedTuple):
    address: str  # a Dask worker's
    threads: int
    flaw: str | None  # why it cannot be used

    def seats(self, cores_a_worker: int) -> int:
        return max(1, self.threads // cores_a_worker)


class Left(NamedTuple):
    address: str


class Greeted(NamedTuple):
    hello: Hello
    time: float


class Failed(NamedTuple):
    """An outpost's task."""

    ticket: str
    reason: str


class Died(NamedTuple):
    """An outpost's task, with its Dask worker. Another may have that address by the next roll."""

    ticket: str


class JobEnded(NamedTuple):
    name: str


News: TypeAlias = Arrived | Left | Greeted | Report | Failed | Died | JobEnded | Exception


class Link:
    def __init__(self, client: Client) -> None:
        self._client, self._name = client, f"az-explore-reports-{uuid.uuid4().hex}"
        self.address: str = client.scheduler.address
        self.news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._reports, self._sender = Queue(self._name, client), ThreadPoolExecutor(1)
        self._orders: dict[str, Queue] = {}
        self._tasks: dict[str, Any] = {}  # Dask cancels one that nobody refers to
        self._present: set[str] = set()
        self._is_closed = threading.Event()

    def call_roll(self) -> list[Arrived | Left]:
        """Who has come or gone since the last time."""
        threads: dict[str, int] = self._client.nthreads()
        new, gone = sorted(threads.keys() - self._present), self._present - threads.keys()
        answers = self._client.run(eval, QUESTION, workers=new, on_error="return") if new else {}
        arrivals = [
            Arrived(address, threads[address], _flaw(address, answer))
            for address, answer in answers.items()
            if not isinstance(answer, OSError)  # it is on its way out, or is asked again
        ]
        self._present = (self._present - gone) | {each.address for each in arrivals}
        return [*map(Left, gone), *arrivals]

    def open(self) -> None:
        for work in (self._listen, self._watch):
            threading.Thread(target=self._guarded, args=[work], daemon=True).start()

    def invite(self, address: str, devices: Iterable[Value]) -> str:
        """Sends an outpost to that Dask worker, and returns its ticket."""
        ticket = uuid.uuid4().hex
        terms = {"ticket": ticket, "reports": self._name, "devices": list(devices)}
        options = {"key": f"az-explore-{ticket}", "workers": [address], "pure": False, "retries": 0}
        self._tasks[ticket] = task = self._client.submit(exec, _TASK, {"terms": terms}, **options)
        task.add_done_callback(partial(self._note_end, ticket))
        return ticket

    def forget(self, ticket: str) -> None:
        """Its outpost ends, if it has not, and Dask will not run it again."""
        if task := self._tasks.pop(ticket, None):
            task.release()

    def send(self, outpost: str, order: Order) -> None:
        self._sender.submit(self._guarded, partial(self._send, outpost, order))

    def close(self) -> None:
        self._is_closed.set()
        self._sender.shutdown(wait=False, cancel_futures=True)
        for ticket in list(self._tasks):
            self.forget(ticket)
        with contextlib.suppress(Exception):  # the scheduler may be lost
            self._reports.close()

    def _send(self, outpost: str, order: Order) -> None:
        if outpost not in self._orders:
            self._orders[outpost] = Queue(orders_for(outpost), self._client)
        self._orders[outpost].put(pickle.dumps(order))
        if isinstance(order, Dismiss):
            self._orders.pop(outpost).close()

    def _listen(self) -> None:
        while not self._is_closed.is_set():
            for data in [self._reports.get(), *self._reports.get(batch=True)]:
                message = pickle.loads(data)
                is_hello = isinstance(message, Hello)
                self.news.put(Greeted(message, time.monotonic()) if is_hello else message)

    def _watch(self) -> None:
        while not self._is_closed.wait(_ROLL_SECONDS):
            for change in self.call_roll():
                self.news.put(change)

    def _note_end(self, ticket: str, task: Any) -> None:
        with contextlib.suppress(Exception):  # the client may be closing
            if task.status == "error":
                has_died = isinstance(error := task.exception(), KilledWorker)
                self.news.put(Died(ticket) if has_died else Failed(ticket, str(error)))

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
