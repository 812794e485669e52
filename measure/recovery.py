"""What it costs a learning curve to reach a level, when both are measured with noise."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from measure.intervals import Z, student
from measure.regression import Vector


class Means(NamedTuple):
    """Over seeds, with the radii of their 95% intervals."""

    means: Vector
    radii: Vector


class Cost(NamedTuple):
    """Each is infinite if the curve, or that edge of its band, never gets there."""

    cost: float
    low: float
    high: float


def over_seeds(values: Vector, variances: Vector, *, pooled: bool = True) -> Means:
    """Both are [seeds, points], and `variances` are those that the luck of the games explains.

    What is left of the seeds' scatter gets Student's quantile. Pool it if the points scatter alike.
    """
    seeds, known = len(values), variances.mean(0)
    excess = values.var(0, ddof=1) - known if seeds > 1 else np.zeros_like(known)
    excess = np.maximum(0, excess.mean() if pooled else excess)
    radii = np.sqrt((Z**2 * known + student(seeds - 1) ** 2 * excess) / seeds)
    return Means(values.mean(0), radii)


def cost_to_reach(costs: Vector, curve: Means, level: Means) -> Cost:
    """The interval is of the costs at which the curve cannot be told from the level.

    The curve is first made to rise, so that one lucky point does not count as arriving.
    """
    gaps, radii = curve.means - level.means, np.hypot(curve.radii, level.radii)
    return Cost(*(_crossing(costs, gaps + edge * radii) for edge in (0, 1, -1)))


def _crossing(costs: Vector, gaps: Vector) -> float:
    """Between checkpoints, strength is taken to be linear in the logarithm of cost."""
    gaps = isotonic_regression(gaps).x
    if (after := int(np.searchsorted(gaps, 0))) in (0, len(gaps)):
        return math.inf if after else float(costs[0])
    (start, end), share = (
        costs[after - 1 : after + 1],
        gaps[after - 1] / (gaps[after - 1] - gaps[after]),
    )
    return float(start * (end / start) ** share if start else share * end)
