"""A sequential test of a rate, by repeated confidence intervals.

Games are played in up to three looks. Each look but the last gives an exact interval at a level so
raised that all of them hold together 95 times in 100. A comparison is settled when the other rate
lies outside one, and that keeps its error rate whichever rates are compared, and whenever.
"""

import itertools
import math
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, log_expit, softmax

from measure.intervals import CONFIDENCE

_EARLY_SHARES = (1 / 4, 1 / 2)
_FEWEST_GAMES = 10  # that could settle anything
_ERROR = (1 - CONFIDENCE) / len(_EARLY_SHARES) / 2  # at each end of each early interval


def games_by_round(games: int) -> tuple[int, ...]:
    """The games played after each look. Early ones are even, to give both sides as many."""
    early = (2 * math.ceil(share * games / 2) for share in _EARLY_SHARES)
    return (*(count for count in early if count >= _FEWEST_GAMES), games)


@lru_cache(maxsize=10_000)
def sequential_interval(points: float, games: int) -> tuple[float, float]:
    """Clopper and Pearson's interval. A draw that scores a half only makes it safer."""
    low = betaincinv(points, games - points + 1, _ERROR) if points > 0 else 0
    high = betaincinv(points + 1, games - points, 1 - _ERROR) if points < games else 1
    return float(low), float(high)


# Finds the handicap at which a pairing is even, from wins and losses alone.
#
# The chance of a win is taken to fall along a logistic curve. Its middle and its width are unknown,
# and are given a weight for each pair on a grid. That holds up even if one side wins every game on
# one side of the middle, where a fit has no maximum.

_MIDDLES, _WIDTHS = 8001, np.geomspace(2e-4, 0.1, 24)  # the widths are shares of the range
_AIMS = (0.5, 0.1, 0.5, 0.9)  # quantiles; games to either side show how steep the curve is


class KomiSearch:
    def __init__(self, low: float, high: float) -> None:
        self._middles = np.linspace(low, high, _MIDDLES)
        self._widths = (high - low) * _WIDTHS[:, None]
        self._log_weights = np.zeros((len(_WIDTHS), _MIDDLES))
        self._aims = itertools.cycle(_AIMS)

    def next_komi(self) -> float:
        return self.quantile(next(self._aims))

    def add(self, handicap: float, won: float, lost: float) -> None:
        """The points of the side that a higher handicap hurts."""
        logits = (self._middles - handicap) / self._widths
        self._log_weights += won * log_expit(logits) + lost * log_expit(-logits)

    def quantile(self, share: float) -> float:
        """The even handicap lies below this with that chance."""
        below = softmax(self._log_weights).sum(axis=0).cumsum()
        return round(float(self._middles[np.searchsorted(below, share)]), 9) + 0.0
