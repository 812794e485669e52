"""Sequential methods, which use the games so far to decide what to play next.

A *sequential test* plays an evaluation's games in up to three rounds. Each round but the last gives
an exact interval, at a level so raised that all of them hold together 95 times in 100. A comparison
is settled when the other rate lies outside one. That keeps its error rate whichever rates are
compared, and whenever.

A *komi search* finds the handicap at which two players are even.
"""

import itertools
import math
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, log_expit, softmax

from measure.intervals import INTERVAL_LEVEL

_EARLY_ROUND_SHARES = (1 / 4, 1 / 2)  # of all the games
_MIN_ROUND_GAMES = 10  # fewer could settle nothing
_TAIL_PROBABILITY = (1 - INTERVAL_LEVEL) / len(_EARLY_ROUND_SHARES) / 2

_KOMI_GRID_POINTS = 8001
_CURVE_WIDTHS = np.geomspace(2e-4, 0.1, 24)  # as shares of the range of komi
_QUANTILES_TRIED = (0.5, 0.1, 0.5, 0.9)  # games to either side show how steep the curve is


def games_by_round(games: int) -> tuple[int, ...]:
    """Returns how many of `games` have been played after each round of a sequential test.

    The early counts are even, so that each side is played equally often.
    """
    early = (2 * math.ceil(share * games / 2) for share in _EARLY_ROUND_SHARES)
    return (*(count for count in early if count >= _MIN_ROUND_GAMES), games)


@lru_cache(maxsize=10_000)
def sequential_interval(points: float, games: int) -> tuple[float, float]:
    """Returns Clopper and Pearson's interval for `points` in `games`, after an early round.

    A draw may score half a point, which only makes the interval safer.
    """
    low = betaincinv(points, games - points + 1, _TAIL_PROBABILITY) if points > 0 else 0
    high = betaincinv(points + 1, games - points, 1 - _TAIL_PROBABILITY) if points < games else 1
    return float(low), float(high)


class KomiSearch:
    """A Bayesian search for the komi at which a pairing is even, from wins and losses alone.

    The chance of a win is taken to fall along a logistic curve, and the posterior of its midpoint
    and width is kept on a grid. That works even if one side wins every game on one side of the
    midpoint, where the likelihood has no maximum.
    """

    def __init__(self, low: float, high: float) -> None:
        """Starts from a uniform prior between the komis `low` and `high`."""
        self._midpoints = np.linspace(low, high, _KOMI_GRID_POINTS)
        self._widths = (high - low) * _CURVE_WIDTHS[:, None]
        self._log_posterior = np.zeros((len(_CURVE_WIDTHS), _KOMI_GRID_POINTS))
        self._quantiles = itertools.cycle(_QUANTILES_TRIED)

    def next_komi(self) -> float:
        """Returns the komi at which to play the next games."""
        return self.quantile(next(self._quantiles))

    def add(self, komi: float, won: float, lost: float) -> None:
        """Records the points `won` and `lost` at `komi` by the side that a higher komi hurts."""
        logits = (self._midpoints - komi) / self._widths
        self._log_posterior += won * log_expit(logits) + lost * log_expit(-logits)

    def quantile(self, probability: float) -> float:
        """Returns the komi that the even komi lies below with this `probability`."""
        below = softmax(self._log_posterior).sum(axis=0).cumsum()
        return round(float(self._midpoints[np.searchsorted(below, probability)]), 9) + 0.0
