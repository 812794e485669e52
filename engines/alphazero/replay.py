"""The replay buffer.

It holds raw states. Their moves are listed, a symmetry is applied and the encoding is made only
when a batch is drawn. A symmetry keeps the order of the moves, so a policy needs no mapping.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from engines import ragged
from engines.alphazero.snapshots import StateDict
from engines.arrays import Floats, Indices, Scalar, States
from engines.games.game import Game, Positions

# A queue's capacity, as a multiple of its rows. Below the minimum it would move them too often.
_MIN_SLACK, _NEW_SLACK = 1.2, 1.5


class TrainingSamples(NamedTuple):
    """Positions from self-play, with their targets."""

    states: States  # [samples, state_size]
    move_counts: Indices  # [samples]
    policies: Floats  # [moves]: a probability for each legal move, in the game's order
    values: Floats  # [samples], for the side to move


class TrainingBatch(NamedTuple):
    """The samples for one optimiser step."""

    positions: Positions
    policies: Floats  # [moves]
    values: Floats  # [samples]


class _ArrayQueue(Generic[Scalar]):
    """A first-in, first-out queue whose rows are one contiguous array at all times."""

    def __init__(self, dtype: type[Scalar], *row_shape: int) -> None:
        self._storage: NDArray[Scalar] = np.empty((0, *row_shape), dtype)
        self._start = self._end = 0

    @property
    def rows(self) -> NDArray[Scalar]:
        return self._storage[self._start : self._end]

    def push(self, rows: NDArray[Scalar]) -> None:
        if self._end + len(rows) > len(self._storage):
            kept = self.rows
            needed = len(kept) + len(rows)
            if needed * _MIN_SLACK > len(self._storage):
                self._storage = np.empty((int(needed * _NEW_SLACK), *kept.shape[1:]), kept.dtype)
            self._storage[: len(kept)] = kept
            self._start, self._end = 0, len(kept)
        self._storage[self._end : self._end + len(rows)] = rows
        self._end += len(rows)

    def pop(self, count: int) -> None:
        self._start += count


class ReplayBuffer:
    """The samples of the last `capacity` games. Those added together are dropped together.

    With `symmetry`, a sample gets one random symmetry each time it is drawn.
    """

    def __init__(self, game: Game, *, games: int, symmetry: bool) -> None:
        self._game, self.capacity, self._symmetry = game, games, symmetry
        self._states = _ArrayQueue(np.int32, game.state_size)
        self._policies, self._values = _ArrayQueue(np.float32), _ArrayQueue(np.float32)
        self._offsets = _ArrayQueue(np.int64)  # [samples + 1], into all the policies ever added
        self._offsets.push(np.zeros(1, np.int64))
        self._queues: list[_ArrayQueue[Any]]
        self._queues = [self._states, self._policies, self._values, self._offsets]
        self._chunks: deque[tuple[int, int]] = deque()  # the games and samples of each `add`
        self._games = 0  # of all the chunks

    def __len__(self) -> int:
        return len(self._values.rows)

    def add(self, samples: TrainingSamples, games: int) -> None:
        """Adds the `samples` of so many `games`, and drops the oldest that are no longer needed."""
        self._chunks.append((games, len(samples.values)))
        self._games += games
        while self._chunks[0][0] <= self._games - self.capacity:
            old_games, old_samples = self._chunks.popleft()
            self._games -= old_games
            self._policies.pop(self._offsets.rows[old_samples] - self._offsets.rows[0])
            for queue in (self._states, self._values, self._offsets):
                queue.pop(old_samples)
        self._states.push(samples.states)
        self._policies.push(samples.policies)
        self._values.push(samples.values)
        self._offsets.push(self._offsets.rows[-1] + np.cumsum(samples.move_counts))

    def batches(self, size: int, epochs: float, rng: Generator) -> Iterator[TrainingBatch]:
        """Yields every sample once an epoch, in shuffled, nearly equal batches of at most `size`.

        A fraction of an epoch draws that fraction of the samples.
        """
        remaining = math.ceil(epochs * len(self))
        while remaining:
            drawn = rng.choice(len(self), min(remaining, len(self)), replace=False)
            remaining -= len(drawn)
            for rows in np.array_split(drawn, math.ceil(len(drawn) / size)):
                yield self._batch(rows, rng)

    def state(self) -> StateDict:
        """Returns the buffer's content, for a snapshot."""
        rows = [queue.rows for queue in self._queues]
        return {"rows": rows, "lots": list(self._chunks)}

    def restore(self, state: StateDict) -> None:
        """Replaces the buffer's content with a snapshot's `state`."""
        for queue, rows in zip(self._queues, state["rows"], strict=True):
            queue.pop(len(queue.rows))
            queue.push(rows)
        self._chunks = deque(map(tuple, state["lots"]))
        self._games = sum(games for games, _ in self._chunks)

    def _batch(self, rows: Indices, rng: Generator) -> TrainingBatch:
        positions = self._game.positions(self._states.rows[rows])
        if self._symmetry:
            symmetries = rng.integers(self._game.symmetries, size=len(rows))
            positions = self._game.transform(positions, symmetries)
        entries = ragged.entry_indices(self._offsets.rows, rows) - self._offsets.rows[0]
        return TrainingBatch(positions, self._policies.rows[entries], self._values.rows[rows])
