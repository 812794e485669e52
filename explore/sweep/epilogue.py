"""The part of a `run` that is kept for its leaders' fresh games."""

import math
import time
from dataclasses import dataclass, field

from explore.sweep.bouts import Bouts
from explore.sweep.caps import Spend
from explore.sweep.programme import Errand, Submit
from explore.sweep.trials import Trials

_LEAST_SECONDS = 2


@dataclass
class Reserve:
    """A share of a sitting's time. All that a cap counts grows with that time."""

    share: float
    _started: float = field(default_factory=time.monotonic, init=False)
    _seen: float = field(default_factory=time.monotonic, init=False)

    def follow(self, spend: Spend) -> None:
        """Time in a cluster's queue does not count."""
        seconds = time.monotonic() - self._seen
        self._seen += seconds
        self._started += 0 if spend.nodes else seconds

    def seconds(self, seconds_left: float = 0) -> float:
        """If the sitting went on for so much longer."""
        whole = time.monotonic() - self._started + seconds_left
        return max(_LEAST_SECONDS, self.share * whole) if self.share else 0

    def leaves(self, seconds_left: float) -> float:
        """For trials."""
        return seconds_left - (self.seconds(seconds_left) if math.isfinite(seconds_left) else 0)


class Epilogue:
    """Bouts, for workers that have no trial to start. Its time counts once the last has ended.

    Until then they would have been idle, so they begin with the leaders so far. A league is what
    ranks its study, so after the last trial it is played to its end.
    """

    def __init__(self, trials: Trials, bouts: Bouts, reserve: Reserve) -> None:
        self._trials, self._bouts, self._reserve = trials, bouts, reserve
        self._planned_at, self._deadline = -1 if bouts.is_league else 0, math.inf

    def has_more(self) -> bool:
        if self._planned_at < self._trials.completed:
            self._planned_at = self._trials.completed
            self._bouts.plan()
        if not self._trials.is_busy and (self._trials.has_more() or not self._bouts.is_league):
            self._deadline = min(self._deadline, time.monotonic() + self._reserve.seconds())
        return time.monotonic() < self._deadline and self._bouts.has_more()

    def wants(self, most: int) -> int:
        return self._bouts.wants(most)

    def fits(self, seconds: float) -> bool:
        return self._bouts.fits(seconds)

    def start(self, submit: Submit) -> Errand:
        return self._bouts.start(submit)

    def show(self, spend: Spend, seconds_left: float) -> None:
        self._reserve.follow(spend)
        self._bouts.show(spend, seconds_left)
