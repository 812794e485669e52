"""Reads off a measured learning curve the cost at which it reaches a measured strength."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from measure.intervals import FloatArray, MeanEstimates


class CurveCrossing(NamedTuple):
    """The cost at which a curve reaches a strength, with its 95% interval."""

    cost: float  # infinite if the curve never gets there
    low: float  # infinite if that edge of the curve's band never does
    high: float


def cost_to_reach(costs: FloatArray, curve: MeanEstimates, target: MeanEstimates) -> CurveCrossing:
    """Returns the cost at which a learning `curve` reaches one `target`, when both are noisy.

    `costs` [checkpoints] are the curve's, in rising order. The interval holds the costs at which
    the curve cannot be told from the target.
    """
    gaps = curve.means - target.means
    half_widths = np.hypot(curve.half_widths, target.half_widths)
    return CurveCrossing(*(_zero_crossing(costs, gaps + edge * half_widths) for edge in (0, 1, -1)))


def _zero_crossing(costs: FloatArray, gaps: FloatArray) -> float:
    """Returns the cost at which `gaps` reach 0, if they are linear in log cost between points.

    They are first made to rise, so that one lucky point does not count as arriving.
    """
    gaps = isotonic_regression(gaps).x
    if (after := int(np.searchsorted(gaps, 0))) in (0, len(gaps)):
        return math.inf if after else float(costs[0])
    start, end = costs[after - 1 : after + 1]
    share = gaps[after - 1] / (gaps[after - 1] - gaps[after])
    return float(start * (end / start) ** share if start else share * end)
