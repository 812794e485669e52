"""Takes a learner's snapshots when they are worth their cost, and goes back to one."""

import hashlib
from collections.abc import Callable

from engines.events import Bookmark, Emit, Phase, Snapshot, TrialJob, UnusableSnapshot
from engines.stopwatch import Stopwatch
from engines.training.packing import Parcel, unpack
from engines.training.trainer import Trainer

# The training that is put at risk: a share of all so far, within these bounds.
_SHARE, _LEAST_SECONDS, _MOST_SECONDS = 0.1, 5, 60
_BYTES_A_SECOND = 1e6  # large ones come less often, to spare the time and the disk
_DRIVERS_A_SECOND, _DRIVERS_BYTES_A_SECOND = 8, 16e6  # the most that it takes, of all its workers


class Snapshots:
    def __init__(
        self,
        job: TrialJob,
        learner: Trainer,
        stopwatch: Stopwatch,
        emit: Emit,
        tested_steps: Callable[[], int],
    ) -> None:
        self._learner, self._stopwatch, self._emit = learner, stopwatch, emit
        self._every, self._num_workers = job.snapshot_seconds, job.num_workers
        self._tested_steps = tested_steps
        self._saved_seconds, self._size = 0.0, 0

    def restore(self, snapshot: Snapshot) -> int:
        """Returns the `tested_steps` that it was taken with."""
        packed, snapshot.state = snapshot.state, b""
        if _digest(packed) != snapshot.digest:
            raise UnusableSnapshot("it is missing or damaged")
        try:
            state = unpack(packed)
            self._learner.restore(state["learner"])
            tested_steps: int = state["tested_steps"]
        except Exception as error:
            if "memory" in repr(error).lower():  # a lack of it is no fault of the snapshot's
                raise
            raise UnusableSnapshot(f"it does not fit: {error}") from None
        self._stopwatch.earlier_seconds = self._saved_seconds = snapshot.bookmark.train_seconds
        return tested_steps

    def consider(self) -> None:
        """At the end of an iteration."""
        seconds = self._stopwatch.train_seconds()
        at_risk = seconds - self._saved_seconds
        if self._every:
            if at_risk >= self._every:
                self.take()
        elif at_risk >= spacing(seconds, self._size, self._num_workers):
            parcel = self._parcel()
            self._size = parcel.size
            if at_risk >= spacing(seconds, self._size, self._num_workers):
                self._send(parcel)

    def take(self) -> None:
        self._send(self._parcel())

    def _parcel(self) -> Parcel:
        return Parcel({"learner": self._learner.state(), "tested_steps": self._tested_steps()})

    def _send(self, parcel: Parcel) -> None:
        learner, stopwatch = self._learner, self._stopwatch
        stopwatch.enter(Phase.SNAPSHOT)
        self._saved_seconds, state = stopwatch.train_seconds(), parcel.pack()
        bookmark = Bookmark(stopwatch.checkpoint, learner.iterations, self._saved_seconds)
        self._emit(Snapshot(bookmark, state, _digest(state)))


def spacing(train_seconds: float, size: int, num_workers: int) -> float:
    """The training between two snapshots of this size, in seconds."""
    usual = min(max(_LEAST_SECONDS, _SHARE * train_seconds), _MOST_SECONDS)
    pace = min(_BYTES_A_SECOND, _DRIVERS_BYTES_A_SECOND / num_workers)
    return max(usual, size / pace, num_workers / _DRIVERS_A_SECOND)


def _digest(state: bytes) -> str:
    return hashlib.sha256(state).hexdigest()
