"""Estimates the cost at which training reaches a target strength.

`fit_elo_line` fits a straight line of Elo against the logarithm of cost, which can extrapolate.
`cost_to_reach` reads the cost off a measured learning curve, and never extrapolates.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from measure.intervals import BoolArray, FloatArray, IntArray, MeanEstimates, t_quantile

_MIN_COST_RATIO = 1.5  # of the highest cost to the lowest: a line through less says nothing
_MAX_TENFOLDS = 12  # from the costs seen; beyond that a cost is as good as unbounded


class LineCrossing(NamedTuple):
    """The cost at which a line reaches a rating, with its 95% interval."""

    cost: float | None  # None if the line does not get there
    low: float | None  # None if that edge of the line's interval does not
    high: float | None
    is_extrapolation: bool  # whether the cost is outside those that were seen


class EloLine(NamedTuple):
    """A fitted line of Elo against log10 of cost."""

    centre: float  # the mean log10 of the costs
    intercept: float  # Elo at the centre
    slope: float  # Elo for each tenfold cost
    covariance: FloatArray  # [2, 2], of the intercept and the slope
    quantile: float  # Student's, for a 95% interval
    min_cost: float  # of the points that it was fitted to
    max_cost: float
    is_within_trials: bool  # if not, the slope compares costlier trials with cheaper ones

    @property
    def slope_half_width(self) -> float:
        return self.quantile * math.sqrt(self.covariance[1, 1])

    def predict(self, costs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns the Elo at each of `costs`, and the half-width of its interval."""
        rows = np.column_stack([np.ones(len(costs)), np.log10(costs) - self.centre])
        variances = ((rows @ self.covariance) * rows).sum(1)
        return rows @ [self.intercept, self.slope], self.quantile * np.sqrt(variances)

    def crossing(self, elo: float) -> LineCrossing:
        """Returns the cost of reaching `elo`.

        Its interval is Fieller's: the costs at which `elo` lies inside the line's own interval.
        """
        gap, slope = elo - self.intercept, self.slope
        (of_intercept, shared), (_, of_slope) = self.quantile**2 * self.covariance
        ends = [math.nan, math.nan]
        if slope > self.slope_half_width:
            quadratic = [slope**2 - of_slope, -2 * (slope * gap + shared), gap**2 - of_intercept]
            ends = np.sort(np.roots(quadratic).real).tolist()
        cost, low, high = (
            10 ** (self.centre + tenfolds) if abs(tenfolds) < _MAX_TENFOLDS else None
            for tenfolds in (gap / slope if slope > 0 else math.nan, *ends)
        )
        is_seen = cost is not None and self.min_cost <= cost <= self.max_cost
        return LineCrossing(cost, low, high, not is_seen)


def fit_elo_line(
    costs: FloatArray, elos: FloatArray, covariance: FloatArray, trials: IntArray, designs: IntArray
) -> EloLine | None:
    """Fits Elo against log10 of cost by least squares, or returns None if the costs are too alike.

    The slope is that within trials, if any has checkpoints far enough apart, since a costlier
    design need not be a stronger one. Those checkpoints share their trial's luck, so the error is
    the jackknife's over trials, or for a slope across trials, over designs.

    `costs`, which are above 0, `elos`, `trials` and `designs` are each [checkpoints]. The line is
    never surer than `covariance` [checkpoints, checkpoints], that of the ratings.
    """
    if len(costs) < 2 or costs.max() < _MIN_COST_RATIO * costs.min():
        return None
    centre, trials = float(np.log10(costs).mean()), np.unique(trials, return_inverse=True)[1]
    logs = np.log10(costs) - centre
    is_within = any(np.ptp(logs[trials == t]) >= math.log10(_MIN_COST_RATIO) for t in set(trials))
    groups, units = (trials, trials) if is_within else (np.zeros_like(trials), designs)
    offsets = logs - (np.bincount(groups, logs) / np.bincount(groups))[groups]

    def weights_of(rows: BoolArray) -> FloatArray:
        """Returns [2, rows]: the weights on those rows' ratings of the intercept and the slope."""
        centred = offsets[rows] - offsets[rows].mean()
        slope = centred / (centred @ centred)
        return np.array([1 / len(centred) - logs[rows].mean() * slope, slope])

    weights = weights_of(np.ones(len(costs), bool))
    line, errors = weights @ elos, weights @ covariance @ weights.T
    subsets = [units != unit for unit in np.unique(units)]
    if len(subsets) > 1 and all(np.ptp(offsets[rows]) > 0 for rows in subsets):
        lines, dof = np.array([weights_of(rows) @ elos[rows] for rows in subsets]), len(subsets) - 1
        errors = _max_covariance(errors, np.cov(lines.T, bias=True) * dof)
    elif (dof := len(costs) - 2) > 0:
        residual_variance = np.square(elos - line[0] - line[1] * logs).sum() / dof
        errors = _max_covariance(errors, residual_variance * weights @ weights.T)
    (intercept, slope), quantile = line.tolist(), float(t_quantile(dof))
    return EloLine(centre, intercept, slope, errors, quantile, costs.min(), costs.max(), is_within)


def _max_covariance(first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns a covariance that is, in each direction, the larger of the two."""
    root = np.linalg.cholesky(first)
    ratios, directions = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, second).T))
    return np.asarray((root @ directions * ratios.clip(1)) @ (root @ directions).T)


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
