"""How sure a figure is."""

from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev
from typing import Any, NamedTuple

import numpy as np

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def wilson(wins: Any, games: Any) -> tuple[Any, Any]:
    """The Wilson interval of a win rate, for numbers or arrays of them."""
    centre = (wins + Z**2 / 2) / (games + Z**2)
    radius = Z * np.sqrt(wins * (games - wins) / games + Z**2 / 4) / (games + Z**2)
    rate = wins / games  # rounding must not leave it outside, at 0 or 1
    return np.clip(centre - radius, 0, rate), np.clip(centre + radius, rate, 1)


class Total(NamedTuple):
    value: float
    low: float | None  # None from a sample of one
    high: float | None


def extrapolate(sample: Sequence[float], population: int) -> Total:
    """The sum over a population, from part of it: a t interval that closes as the part grows."""
    from scipy.special import stdtrit  # slow to import

    seen, unseen = len(sample), max(0, population - len(sample))
    total = sum(sample) + unseen * fmean(sample)
    if unseen == 0:
        return Total(total, total, total)
    if seen == 1:
        return Total(total, None, None)
    error = stdev(sample) * (float(unseen) * population / seen) ** 0.5
    radius = float(stdtrit(seen - 1, (1 + CONFIDENCE) / 2)) * error
    return Total(total, max(sum(sample), total - radius), total + radius)
