"""Takes a learner's snapshots when they are worth their cost, and goes back to one."""

import hashlib

from engines.events import Bookmark, Emit, Phase, Snapshot, UnusableSnapshot
from engines.stopwatch import Stopwatch
from engines.training.learner import Learner
from engines.training.packing import Parcel, unpack

# The training that is put at risk: a share of all so far, within these bounds.
_SHARE, _LEAST_SECONDS, _MOST_SECONDS = 0.1, 5, 60
_BYTES_A_SECOND = 1e6  # large ones come less often, to spare the time and the disk


class Snapshots:
    def __init__(
        self, learner: Learner, stopwatch: Stopwatch, emit: Emit, every: float | None
    ) -> None:
        self._learner, self._stopwatch, self._emit, self._every = learner, stopwatch, emit, every
        self._saved_seconds = 0.0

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

    def consider(self, tested_steps: int) -> None:
        """At the end of an iteration."""
        seconds = self._stopwatch.train_seconds()
        at_risk, usual = seconds - self._saved_seconds, max(_LEAST_SECONDS, _SHARE * seconds)
        if at_risk < (self._every or min(usual, _MOST_SECONDS)):
            return
        parcel = self._parcel(tested_steps)
        if self._every or at_risk >= parcel.size / _BYTES_A_SECOND:
            self._send(parcel)

    def take(self, tested_steps: int) -> None:
        self._send(self._parcel(tested_steps))

    def _parcel(self, tested_steps: int) -> Parcel:
        return Parcel({"learner": self._learner.state(), "tested_steps": tested_steps})

    def _send(self, parcel: Parcel) -> None:
        learner, stopwatch = self._learner, self._stopwatch
        stopwatch.enter(Phase.SNAPSHOT)
        self._saved_seconds, state = stopwatch.train_seconds(), parcel.pack()
        bookmark = Bookmark(stopwatch.checkpoint, learner.iterations, self._saved_seconds)
        self._emit(Snapshot(bookmark, state, _digest(state)))


def _digest(state: bytes) -> str:
    return hashlib.sha256(state).hexdigest()
