"""Keeps as many jobs going as the driver needs, from a thread of its own."""

import queue
import threading
import time
from collections.abc import Callable
from functools import partial

from explore.cluster.jobs import Jobs, seats_of
from explore.cluster.link import JobEnded, News
from explore.errors import SweepError

_MOST_DUDS = 2  # jobs in a row that end with no work done, beyond one for each that may run


class Supply:
    def __init__(self, jobs: Jobs, cores_a_worker: int, tell: Callable[[News], None]) -> None:
        self._jobs, self._tell, self._most = jobs, tell, jobs.most
        self._seats_each = seats_of(jobs, cores_a_worker)
        self._awaited: set[str] = set()  # whose workers have no seats yet
        self._live: dict[str, bool] = {}  # and whether each has been given any work
        self._count = self._duds = 0
        self._chores: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def seats(self) -> int:
        return self._most * self._seats_each

    def want(self, seats: int) -> None:
        """More than those that are there."""
        while len(self._awaited) * self._seats_each < seats and len(self._live) < self._most:
            self._count += 1
            self._awaited.add(name := f"az-explore-{self._count}")
            self._live[name] = False
            self._chores.put(partial(self._submit, name))

    def arrive(self, name: str) -> None:
        self._awaited.discard(name)

    def employ(self, name: str) -> None:
        self._live[name], self._duds = True, 0

    def release(self, name: str, reason: str | None = None) -> None:
        """With no reason, it was not needed."""
        if name not in self._live:
            return
        self._awaited.discard(name)
        self._chores.put(partial(self._jobs.cancel, name))
        if self._live.pop(name) or reason is None:
            return
        self._duds += 1
        if self._duds >= _MOST_DUDS + self._most:
            raise SweepError(
                f"{self._duds} jobs in a row did no work. In the last, {reason}: "
                f"{self._jobs.log(name)}"
            )

    def decline(self, name: str) -> None:
        """Its node will not do, and the next job might be given the same."""
        self._most = max(1, self._most - 1)
        self.release(name)

    def close(self) -> None:
        for name in list(self._live):
            self._chores.put(partial(self._jobs.cancel, name))
        self._live.clear()
        self._chores.put(None)
        self._thread.join()

    def _submit(self, name: str) -> None:
        if name in self._live:  # else the sweep has ended meanwhile
            self._jobs.submit(name)

    def _work(self) -> None:
        due = 0.0
        while True:
            try:
                if time.monotonic() >= due:
                    due = time.monotonic() + self._jobs.poll_seconds
                    for name in self._jobs.ended() if self._live else ():
                        self._tell(JobEnded(name))
                if (chore := self._chores.get(timeout=self._jobs.poll_seconds)) is None:
                    return
                chore()
            except queue.Empty:
                pass
            except Exception as error:  # for the driver to raise
                self._tell(error)
