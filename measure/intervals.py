"""Confidence intervals and variances of win rates, and the array types of the statistics.

The progress display and `match` import this module, so it imports SciPy only when that is needed.
"""

from statistics import NormalDist
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.intp]
BoolArray: TypeAlias = NDArray[np.bool_]
Numbers = TypeVar("Numbers", float, FloatArray)

INTERVAL_LEVEL = 0.95  # of every interval of a strength, a rating or an effect
Z = NormalDist().inv_cdf((1 + INTERVAL_LEVEL) / 2)


def wilson_interval(
    wins: Numbers, games: Numbers, quantile: Numbers | float = Z
) -> tuple[Numbers, Numbers]:
    """Returns the ends of Wilson's interval for `wins` in `games`, `quantile` errors wide."""
    square = quantile**2
    centre = (wins + square / 2) / (games + square)
    half_width = quantile * np.sqrt(wins * (games - wins) / games + square / 4) / (games + square)
    rate = wins / games  # at 0 or 1, rounding must not leave it outside the interval
    return np.clip(centre - half_width, 0, rate), np.clip(centre + half_width, rate, 1)


def t_quantile(dof: Numbers, comparisons: int = 1) -> Numbers:
    """Returns the half-width of a 95% interval in standard errors, by Student's t.

    A `dof` of 0 means that the variance is known, and gives Z. So many `comparisons` must hold
    together, by Bonferroni's rule.
    """
    from scipy.special import stdtrit

    probability = 1 - (1 - INTERVAL_LEVEL) / 2 / comparisons
    quantile: Numbers = stdtrit(np.where(np.greater(dof, 0), dof, np.inf), probability)
    return quantile


def rate_variances(rates: FloatArray, games: FloatArray) -> FloatArray:
    """Returns the binomial variances of `rates` that were measured in `games`.

    Two more wins and losses, as in Agresti and Coull's interval, keep a clean sweep's above 0.
    """
    smoothed = (rates * games + 2) / (games + 4)
    return smoothed * (1 - smoothed) / games


def arcsine(rates: FloatArray) -> FloatArray:
    """Returns arcsin √`rates`. On that scale n games have a variance of 1 / 4n at any rate."""
    return np.arcsin(np.sqrt(rates))


def arcsine_variances(
    rates: FloatArray, games: FloatArray, draws: FloatArray | float
) -> FloatArray:
    """Returns the variances of `arcsine(rates)` that the luck of so many `games` explains.

    `draws` are the games that scored a half, which make a rate steadier. A win rate has none.
    """
    smoothed = (rates * games + 1) / (games + 2)  # keeps the variance above 0 if all were drawn
    return (1 - draws / (games + 2) / (4 * smoothed * (1 - smoothed))) / (4 * games)
