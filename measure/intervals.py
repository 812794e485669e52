"""How sure a figure is."""

from statistics import NormalDist
from typing import Any

import numpy as np

from measure.regression import Vector

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def wilson_interval(wins: Any, games: Any, quantile: Any = Z) -> tuple[Any, Any]:
    """The Wilson interval of a win rate, for numbers or arrays of them."""
    square = quantile**2
    centre = (wins + square / 2) / (games + square)
    radius = quantile * np.sqrt(wins * (games - wins) / games + square / 4) / (games + square)
    rate = wins / games  # rounding must not leave it outside, at 0 or 1
    return np.clip(centre - radius, 0, rate), np.clip(centre + radius, rate, 1)


def t_quantile(freedom: Any, comparisons: int = 1) -> Any:
    """What replaces Z when a variance is estimated. With 0 degrees of freedom it is taken as known.

    So many comparisons then hold all together, by Bonferroni's rule.
    """
    from scipy.special import stdtrit  # slow to import

    share = 1 - (1 - CONFIDENCE) / 2 / comparisons
    return stdtrit(np.where(np.greater(freedom, 0), freedom, np.inf), share)


def arcsine(rates: Vector) -> Vector:
    return np.arcsin(np.sqrt(rates))


def arcsine_variances(rates: Vector, games: Vector, half_points: Vector) -> Vector:
    """Games that score a half are steadier. An extra win and loss keep this above 0."""
    eased = (rates * games + 1) / (games + 2)
    return (1 - half_points / (games + 2) / (4 * eased * (1 - eased))) / (4 * games)
