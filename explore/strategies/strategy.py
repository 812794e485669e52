"""What all strategies have in common."""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from explore.store.schema import COMPLETE, PAUSED, PRUNED
from explore.strategies.history import Entry, History, Step
from explore.strategies.prices import Prices
from measure.sequential import bounds

_TRIES = 32


def most_paused(workers: int) -> int:
    """The bound on the snapshots that wait for a promotion, and so on their disk."""
    return max(32, 4 * workers)


class Pick(NamedTuple):
    design: int
    strength: float  # as the strategy sees it
    interval: tuple[float, float] | None = None  # if it has a model


class Strategy(ABC):
    """It keeps nothing that the history does not give, so it can go on from any point."""

    def __init__(self, history: History, seed: int) -> None:
        self.history, self.prices = history, Prices(history)
        self.rng = np.random.default_rng([seed, len(history.entries)])

    @abstractmethod
    def choose(self, allowance: float) -> Step | None:
        """A step that should cost no more than that, if any is worth taking now."""

    def shortlist(self) -> list[Entry]:
        """The paused runs that it may yet train further, the likeliest first."""
        return [entry for entry in self.history.entries if entry.can_train]

    def prune(self, workers: int) -> list[Entry]:
        """Gives up the paused runs that are not on its shortlist, or too far down it."""
        kept = set(self.shortlist()[: most_paused(workers)])
        dropped = [entry for entry in self.history.entries if entry.can_train and entry not in kept]
        for entry in dropped:
            entry.state = PRUNED
        return dropped

    def pick(self) -> Pick | None:
        """Of the designs with a complete run, the one whose games went best."""
        sums: dict[int, list[float]] = defaultdict(lambda: [0, 0])
        for entry in self.history.entries:
            if entry.state == COMPLETE:
                own, result = sums[entry.design], entry.results[entry.stage]
                own[:] = own[0] + result.points, own[1] + result.games
        picks = (Pick(design, points / games) for design, (points, games) in sums.items())
        return max(picks, key=lambda pick: pick.strength, default=None)

    def is_open(self, entry: Entry, bar: float) -> bool:
        """Whether its latest games leave a comparison with that rate open, and it can play more.

        A run that is complete and may be the best plays them all, since its rate will be quoted.
        """
        if entry.step or not entry.stage or entry.state not in (PAUSED, COMPLETE):
            return False
        if (result := entry.results[entry.stage]).looks >= len(self.history.domain.looks):
            return False
        low, high = bounds(result.points, result.games)
        return bar <= high and (low <= bar or entry.state == COMPLETE)

    def look(self, entries: Iterable[Entry], bar: float, allowance: float) -> Step | None:
        """The next look at the first of these that is open."""
        looks = self.history.domain.looks
        for entry in (entry for entry in entries if self.is_open(entry, bar)):
            look = entry.results[entry.stage].looks
            if (looks[look] - looks[look - 1]) * self.prices.of([entry.design]).game < allowance:
                return Step(entry.run, entry.stage, look)
        return None

    def can_finish(self, design: int, stage: int, allowance: float) -> bool:
        return bool(self.prices.to_finish(self.prices.of([design]), stage) < allowance)

    def untried(self, allowance: float) -> int | None:
        """A random design that can be finished, of those that have had the fewest seeds."""
        for designs in filter(None, self._pools() if self.history.room > 0 else ()):
            costs = self.prices.to_finish(self.prices.of(designs), 0)
            if (costs < allowance).any():
                return designs[int((costs < allowance).argmax())]
        return None

    def _pools(self) -> Iterator[list[int]]:
        """Chance nearly always finds a new design. The last few have to be looked for."""
        history, started = self.history, self.history.started
        for count, source in (
            (1, history.domain.draws(self.rng, _TRIES)),
            (_TRIES, history.domain.draws(self.rng, _TRIES)),
            (_TRIES, iter(history.domain)),
        ):
            new = (design for design in map(history.number, source) if not started[design])
            yield list(itertools.islice(new, count))
        again = filter(history.can_start, started)
        yield sorted(again, key=lambda design: (started[design], self.rng.random()))
