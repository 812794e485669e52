"""Takes snapshots of a trial when they are worth their cost, and restores them.

A snapshot holds a StateDict: JSON with arrays among its values. The arrays become a safetensors
file, and the JSON becomes one more array in it. That is data alone, so reading it can run no code.
Stored snapshots must stay readable, so the keys of a StateDict do not change.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from torch import Tensor

from engines.events import Emit, Phase, ResumePoint, Snapshot, UnusableSnapshot
from engines.jobs import TrialJob
from engines.stopwatch import Stopwatch

StateDict: TypeAlias = Mapping[str, Any]

_JSON_KEY, _ARRAY_KEY = "outline", "$array"

# A snapshot is due when this share of the training so far is unsaved, within these bounds.
_UNSAVED_SHARE, _MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 0.1, 5, 60
_WORKER_BYTES_PER_SECOND = 1e6  # so that large snapshots come less often
_DRIVER_SNAPSHOTS_PER_SECOND, _DRIVER_BYTES_PER_SECOND = 8, 16e6  # from all its workers together


def snapshot_interval_seconds(train_seconds: float, size: int, num_workers: int) -> float:
    """Returns the training time that should pass between two snapshots of `size` bytes.

    The trial has trained for `train_seconds`, and `num_workers` send snapshots to the same driver.
    """
    usual = min(max(_MIN_INTERVAL_SECONDS, _UNSAVED_SHARE * train_seconds), _MAX_INTERVAL_SECONDS)
    bytes_per_second = min(_WORKER_BYTES_PER_SECOND, _DRIVER_BYTES_PER_SECOND / num_workers)
    return max(usual, size / bytes_per_second, num_workers / _DRIVER_SNAPSHOTS_PER_SECOND)


class Snapshotter:
    """Emits the snapshots of one job. `get_state` returns what to save, between iterations."""

    def __init__(
        self, job: TrialJob, stopwatch: Stopwatch, emit: Emit, get_state: Callable[[], StateDict]
    ) -> None:
        self._stopwatch, self._emit, self._get_state = stopwatch, emit, get_state
        self._fixed_interval_seconds, self._num_workers = job.snapshot_seconds, job.num_workers
        self._saved_seconds = 0.0  # of training, as of the latest snapshot
        self._size = 0  # of the state when it was last looked at

    def restore(self, snapshot: Snapshot, set_state: Callable[[StateDict], None]) -> None:
        """Passes the state in `snapshot` to `set_state`, and resumes the budget's clock from it.

        The state of a snapshot that is `weights_only` is those entries, with the `weights`.

        Raises UnusableSnapshot if the snapshot is damaged, or `set_state` cannot take it.
        """
        data, snapshot.state = snapshot.state, b""
        if hashlib.sha256(data).hexdigest() != snapshot.digest:
            raise UnusableSnapshot("it is missing or damaged")
        try:
            progress = snapshot.weights_only
            set_state({**progress, "weights": data} if progress else _deserialise(data))
        except Exception as error:
            if "memory" in repr(error).lower():  # a lack of it is no fault of the snapshot's
                raise
            raise UnusableSnapshot(f"it does not fit: {error}") from None
        self._stopwatch.resumed_seconds = self._saved_seconds = snapshot.resume_point.train_seconds

    def take(self, iterations: int) -> None:
        """Emits a snapshot of the trial, which has just completed `iterations`."""
        self._send(_Serialiser(self._get_state()), iterations)

    def take_last(self, iterations: int, state: StateDict) -> None:
        """Emits the `state` that training ended in, unless it is too large for so short a trial."""
        serialiser, seconds = _Serialiser(state), self._stopwatch.train_seconds()
        interval = snapshot_interval_seconds(seconds, serialiser.size, self._num_workers)
        if interval <= max(seconds, _MIN_INTERVAL_SECONDS):
            self._send(serialiser, iterations)

    def take_if_due(self, iterations: int) -> None:
        """Calls `take` if enough training is unsaved."""
        seconds = self._stopwatch.train_seconds()
        unsaved = seconds - self._saved_seconds
        if self._fixed_interval_seconds:
            if unsaved >= self._fixed_interval_seconds:
                self.take(iterations)
        elif unsaved >= snapshot_interval_seconds(seconds, self._size, self._num_workers):
            serialiser = _Serialiser(self._get_state())
            self._size = serialiser.size  # it may have grown, and so not be due after all
            if unsaved >= snapshot_interval_seconds(seconds, self._size, self._num_workers):
                self._send(serialiser, iterations)

    def _send(self, serialiser: "_Serialiser", iterations: int) -> None:
        self._stopwatch.enter(Phase.SNAPSHOT)
        self._saved_seconds, data = self._stopwatch.train_seconds(), serialiser.to_bytes()
        resume_point = ResumePoint(self._stopwatch.checkpoint, iterations, self._saved_seconds)
        self._emit(Snapshot(resume_point, data, hashlib.sha256(data).hexdigest()))


class _Serialiser:
    """Turns a StateDict into bytes. Its `size` is known before any array is copied."""

    def __init__(self, state: StateDict) -> None:
        self._arrays: list[NDArray[np.generic] | Tensor] = []
        self._json = json.dumps(state, default=self._reference).encode()
        self.size = len(self._json) + sum(array.nbytes for array in self._arrays)

    def to_bytes(self) -> bytes:
        arrays = {
            str(number): np.asarray(array.cpu() if isinstance(array, Tensor) else array, order="C")
            for number, array in enumerate(self._arrays)
        }
        return safetensors.numpy.save(arrays | {_JSON_KEY: np.frombuffer(self._json, np.uint8)})

    def _reference(self, array: NDArray[np.generic] | Tensor) -> dict[str, str]:
        self._arrays.append(array)
        return {_ARRAY_KEY: str(len(self._arrays) - 1)}


def _deserialise(data: bytes) -> StateDict:
    """Returns the StateDict, with lists for tuples, arrays for tensors, and text for all keys."""
    arrays = safetensors.numpy.load(data)
    state: StateDict = json.loads(
        arrays[_JSON_KEY].tobytes(),
        object_hook=lambda item: arrays[item[_ARRAY_KEY]] if _ARRAY_KEY in item else item,
    )
    return state
