"""Finds the handicap at which a pairing is even, from wins and losses alone.

The chance of a win is taken to fall along a logistic curve. Its middle and its width are unknown,
and are given a weight for each pair on a grid. That holds up even if one side wins every game on
one side of the middle, where a fit has no maximum.
"""

import itertools

import numpy as np
from scipy.special import log_expit, softmax

_MIDDLES, _WIDTHS = 8001, np.geomspace(2e-4, 0.1, 24)  # the widths are shares of the range
_AIMS = (0.5, 0.1, 0.5, 0.9)  # quantiles; games to either side show how steep the curve is


class Threshold:
    def __init__(self, low: float, high: float) -> None:
        self._middles = np.linspace(low, high, _MIDDLES)
        self._widths = (high - low) * _WIDTHS[:, None]
        self._log_weights = np.zeros((len(_WIDTHS), _MIDDLES))
        self._aims = itertools.cycle(_AIMS)

    def next_try(self) -> float:
        return self.quantile(next(self._aims))

    def add(self, handicap: float, won: float, lost: float) -> None:
        """The points of the side that a higher handicap hurts."""
        logits = (self._middles - handicap) / self._widths
        self._log_weights += won * log_expit(logits) + lost * log_expit(-logits)

    def quantile(self, share: float) -> float:
        """The even handicap lies below this with that chance."""
        below = softmax(self._log_weights).sum(axis=0).cumsum()
        return round(float(self._middles[np.searchsorted(below, share)]), 9) + 0.0
