"""Turns a state into bytes and back. It is data alone, so reading it can run no code.

A state is JSON with arrays among its values. The arrays become a safetensors file, and the JSON
becomes one more of them.
"""

import hashlib
import json
from collections.abc import Callable

import numpy as np
import safetensors.numpy
from torch import Tensor

from engines.alphazero.replay import StateDict
from engines.alphazero.trainer import Trainer
from engines.arrays import Array
from engines.events import Emit, Phase, ResumePoint, Snapshot, UnusableSnapshot
from engines.jobs import TrialJob
from engines.stopwatch import Stopwatch

_OUTLINE, _ARRAY = "outline", "$array"


class Parcel:
    """Its size is known before anything is copied."""

    def __init__(self, state: StateDict) -> None:
        self._arrays: list[Array | Tensor] = []
        self._outline = json.dumps(state, default=self._set_aside).encode()
        self.size = len(self._outline) + sum(array.nbytes for array in self._arrays)

    def pack(self) -> bytes:
        arrays = {
            str(number): np.asarray(each.cpu() if isinstance(each, Tensor) else each, order="C")
            for number, each in enumerate(self._arrays)
        }
        return safetensors.numpy.save(arrays | {_OUTLINE: np.frombuffer(self._outline, np.uint8)})

    def _set_aside(self, array: Array | Tensor) -> dict[str, str]:
        self._arrays.append(array)
        return {_ARRAY: str(len(self._arrays) - 1)}


def unpack(data: bytes) -> StateDict:
    """Tuples come back as lists, tensors as arrays, and keys as text."""
    arrays = safetensors.numpy.load(data)
    state: StateDict = json.loads(
        arrays[_OUTLINE].tobytes(),
        object_hook=lambda found: arrays[found[_ARRAY]] if _ARRAY in found else found,
    )
    return state


# Takes a learner's snapshots when they are worth their cost, and goes back to one.

# The training that is put at risk: a share of all so far, within these bounds.
_SHARE, _LEAST_SECONDS, _MOST_SECONDS = 0.1, 5, 60
_BYTES_A_SECOND = 1e6  # large ones come less often, to spare the time and the disk
_DRIVERS_A_SECOND, _DRIVERS_BYTES_A_SECOND = 8, 16e6  # the most that it takes, of all its workers


class Snapshotter:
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
        self._stopwatch.earlier_seconds = self._saved_seconds = snapshot.resume_point.train_seconds
        return tested_steps

    def consider(self) -> None:
        """At the end of an iteration."""
        seconds = self._stopwatch.train_seconds()
        at_risk = seconds - self._saved_seconds
        if self._every:
            if at_risk >= self._every:
                self.take()
        elif at_risk >= snapshot_interval_seconds(seconds, self._size, self._num_workers):
            parcel = self._parcel()
            self._size = parcel.size
            if at_risk >= snapshot_interval_seconds(seconds, self._size, self._num_workers):
                self._send(parcel)

    def take(self) -> None:
        self._send(self._parcel())

    def _parcel(self) -> Parcel:
        return Parcel({"learner": self._learner.state(), "tested_steps": self._tested_steps()})

    def _send(self, parcel: Parcel) -> None:
        learner, stopwatch = self._learner, self._stopwatch
        stopwatch.enter(Phase.SNAPSHOT)
        self._saved_seconds, state = stopwatch.train_seconds(), parcel.pack()
        resume_point = ResumePoint(stopwatch.checkpoint, learner.iterations, self._saved_seconds)
        self._emit(Snapshot(resume_point, state, _digest(state)))


def snapshot_interval_seconds(train_seconds: float, size: int, num_workers: int) -> float:
    """The training between two snapshots of this size, in seconds."""
    usual = min(max(_LEAST_SECONDS, _SHARE * train_seconds), _MOST_SECONDS)
    pace = min(_BYTES_A_SECOND, _DRIVERS_BYTES_A_SECOND / num_workers)
    return max(usual, size / pace, num_workers / _DRIVERS_A_SECOND)


def _digest(state: bytes) -> str:
    return hashlib.sha256(state).hexdigest()
