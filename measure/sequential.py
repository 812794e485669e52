"""A sequential test of a rate, by repeated confidence intervals.

Games are played in up to three looks. Each look but the last gives an exact interval at a level so
raised that all of them hold together 95 times in 100. A comparison is settled when the other rate
lies outside one, and that keeps its error rate whichever rates are compared, and whenever.
"""

import math
from functools import lru_cache

from scipy.special import betaincinv

from measure.intervals import CONFIDENCE

_EARLY_SHARES = (1 / 4, 1 / 2)
_FEWEST_GAMES = 10  # that could settle anything
_ERROR = (1 - CONFIDENCE) / len(_EARLY_SHARES) / 2  # at each end of each early interval


def looks(games: int) -> tuple[int, ...]:
    """The games played after each look. Early ones are even, to give both sides as many."""
    early = (2 * math.ceil(share * games / 2) for share in _EARLY_SHARES)
    return (*(count for count in early if count >= _FEWEST_GAMES), games)


@lru_cache(maxsize=10_000)
def bounds(points: float, games: int) -> tuple[float, float]:
    """Clopper and Pearson's interval. A draw that scores a half only makes it safer."""
    low = betaincinv(points, games - points + 1, _ERROR) if points > 0 else 0
    high = betaincinv(points + 1, games - points, 1 - _ERROR) if points < games else 1
    return float(low), float(high)
