"""The replay buffer. It holds raw states: moves, symmetry and encoding come with each batch."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from engines import ragged
from engines.arrays import Array, Floats, Indices, States
from engines.games.game import Game, Positions

# A queue's room, as a multiple of its rows. With less than the least, it would move them too often.
_LEAST_SLACK, _NEW_SLACK = 1.2, 1.5


class TrainingSamples(NamedTuple):
    states: States
    move_counts: Indices  # [samples]
    policies: Floats  # flat: a probability for each legal move, in the game's order
    values: Floats  # [samples]: the target for the side to move


class Batch(NamedTuple):
    positions: Positions
    policies: Floats
    values: Floats


class _Queue:
    """Rows that come at one end and go at the other, and are one array at all times."""

    def __init__(self, dtype: Any, *row_shape: int) -> None:
        self._room = np.empty((0, *row_shape), dtype)
        self._start = self._end = 0

    @property
    def rows(self) -> Array:
        return self._room[self._start : self._end]

    def push(self, rows: Array) -> None:
        if self._end + len(rows) > len(self._room):
            kept = self.rows
            needed = len(kept) + len(rows)
            if needed * _LEAST_SLACK > len(self._room):
                self._room = np.empty((int(needed * _NEW_SLACK), *kept.shape[1:]), kept.dtype)
            self._room[: len(kept)] = kept
            self._start, self._end = 0, len(kept)
        self._room[self._end : self._end + len(rows)] = rows
        self._end += len(rows)

    def pop(self, count: int) -> None:
        self._start += count


StateDict: TypeAlias = Mapping[str, Any]


class ReplayBuffer:
    """The samples of the last `games` games. What is added together is dropped together."""

    def __init__(self, game: Game, *, games: int, symmetry: bool) -> None:
        self._game, self._symmetry = game, symmetry
        self._states = _Queue(np.int32, game.state_size)
        self._policies, self._values = _Queue(np.float32), _Queue(np.float32)
        self._offsets = _Queue(np.int64)  # into all the policies ever added
        self._offsets.push(np.zeros(1))
        self._lots: deque[tuple[int, int]] = deque()  # the games and samples of each `add`
        self._spare_games = -games

    def __len__(self) -> int:
        return len(self._values.rows)

    def add(self, samples: TrainingSamples, games: int) -> None:
        self._lots.append((games, len(samples.values)))
        self._spare_games += games
        while self._lots[0][0] <= self._spare_games:
            old_games, old_samples = self._lots.popleft()
            self._spare_games -= old_games
            self._policies.pop(self._offsets.rows[old_samples] - self._offsets.rows[0])
            for queue in (self._states, self._values, self._offsets):
                queue.pop(old_samples)
        self._states.push(samples.states)
        self._policies.push(samples.policies)
        self._values.push(samples.values)
        self._offsets.push(self._offsets.rows[-1] + np.cumsum(samples.move_counts))

    def state(self) -> StateDict:
        rows = [queue.rows for queue in self._queues]
        return {"rows": rows, "lots": list(self._lots), "spare_games": self._spare_games}

    def restore(self, state: StateDict) -> None:
        for queue, rows in zip(self._queues, state["rows"], strict=True):
            queue.pop(len(queue.rows))
            queue.push(rows)
        self._lots, self._spare_games = deque(map(tuple, state["lots"])), state["spare_games"]

    @property
    def _queues(self) -> tuple[_Queue, ...]:
        return self._states, self._policies, self._values, self._offsets

    def batches(self, size: int, passes: float, rng: np.random.Generator) -> Iterator[Batch]:
        """Every sample once a pass, in shuffled batches of nearly equal size, at most `size`."""
        left = math.ceil(passes * len(self))
        while left:
            drawn = rng.choice(len(self), min(left, len(self)), replace=False)
            left -= len(drawn)
            for rows in np.array_split(drawn, math.ceil(len(drawn) / size)):
                yield self._batch(rows, rng)

    def _batch(self, rows: Indices, rng: np.random.Generator) -> Batch:
        positions = self._game.positions(self._states.rows[rows])
        if self._symmetry:
            symmetries = rng.integers(self._game.symmetries, size=len(rows))
            positions = self._game.transform(positions, symmetries)
        entries = ragged.entry_indices(self._offsets.rows, rows) - self._offsets.rows[0]
        return Batch(positions, self._policies.rows[entries], self._values.rows[rows])
