"""Confidence intervals and variances of win rates, and the array types of the statistics.

The progress display and `match` import this module, so it imports SciPy only when that is needed.
"""

from statistics import NormalDist
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.intp]
BoolArray: TypeAlias = NDArray[np.bool_]
Numbers = TypeVar("Numbers", float, FloatArray)

INTERVAL_LEVEL = 0.95  # of every interval of a strength, a rating or an effect
# A claim of 95% is made only if the model gives it this much, since a prior is never quite right.
CLAIM_LEVEL = 0.99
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


def interval_of(draws: np.ndarray) -> FloatArray:
    """Returns [2, ...]: the ends of the 95% interval of `draws` [draws, ...]."""
    return np.quantile(draws, [(1 - INTERVAL_LEVEL) / 2, (1 + INTERVAL_LEVEL) / 2], axis=0)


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


class MeanEstimates(NamedTuple):
    """Means over seeds, with their 95% intervals. Each array is [points]."""

    means: FloatArray
    half_widths: FloatArray

    def clipped(self) -> FloatArray:
        """Returns [3, points]: the means, the low ends and the high ends, kept within 0 and 1."""
        means, half_widths = self
        return np.asarray(np.clip([means, means - half_widths, means + half_widths], 0, 1))


def mean_over_seeds(
    values: FloatArray, variances: FloatArray, *, pooled: bool = True
) -> MeanEstimates:
    """Returns the mean over seeds of `values` [seeds, points], on any scale, with 95% intervals.

    Their `variances` from the luck of the games are known, and get Z. The seeds' part gets
    Student's quantile. If `pooled`, one variance between seeds serves every point.
    """
    seeds, points = values.shape
    between = values.var(0, ddof=1) - variances.mean(0) if seeds > 1 else np.zeros(points)
    between = np.maximum(0, between.mean() if pooled else between)
    squared_widths = Z**2 * variances.mean(0) + t_quantile(seeds - 1) ** 2 * between
    return MeanEstimates(values.mean(0), np.sqrt(squared_widths / seeds))
