"""The replay buffer. It holds raw states: moves, symmetry and encoding come with each batch."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from engines import ragged
from engines.arrays import Floats, Indices, States
from engines.games.game import Game, Positions


class Samples(NamedTuple):
    states: States
    move_counts: Indices  # [samples]
    policies: Floats  # flat: a probability for each legal move, in the game's order
    values: Floats  # [samples]: the game's result for the side to move


class Batch(NamedTuple):
    positions: Positions
    policies: Floats
    values: Floats


def joined(parts: Sequence[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


class ReplayBuffer:
    """The samples of the last `history` iterations."""

    def __init__(self, game: Game, *, history: int, symmetry: bool) -> None:
        self._game = game
        self._symmetry = symmetry
        self._iterations: deque[Samples] = deque(maxlen=history)

    def add(self, samples: Samples) -> None:
        self._iterations.append(samples)

    def batches(self, size: int, epochs: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Every sample once an epoch, in shuffled batches of nearly equal size, at most `size`."""
        states, move_counts, policies, values = joined(self._iterations)
        offsets = np.append(0, np.cumsum(move_counts))
        for _ in range(epochs):
            for rows in np.array_split(rng.permutation(len(states)), -(-len(states) // size)):
                positions = self._game.positions(states[rows])
                if self._symmetry:
                    symmetries = rng.integers(self._game.symmetries, size=len(rows))
                    positions = self._game.transform(positions, symmetries)
                yield Batch(positions, policies[ragged.gather(offsets, rows)], values[rows])
