"""A straight line of Elo against the logarithm of cost, and the cost at which it reaches a goal."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from measure.intervals import t_quantile
from measure.ranking import MeanEstimates
from measure.regression import Vector

LEAST_RANGE = 1.5  # of the dearest cost over the cheapest: a line through less says nothing
_FURTHEST = 12  # tenfolds from the costs seen; beyond that a cost is as good as unbounded


class LineCrossing(NamedTuple):
    """None where the line, or an edge of its interval, does not get there."""

    cost: float | None
    low: float | None
    high: float | None
    is_extrapolation: bool


class EloLine(NamedTuple):
    centre: float  # the mean log10 of the costs
    level: float  # Elo there
    slope: float  # Elo for each tenfold
    covariance: Vector  # of those two
    quantile: float
    cheapest: float
    dearest: float
    is_along_trials: bool  # or else the slope compares dearer trials with cheaper ones

    @property
    def slope_radius(self) -> float:
        return self.quantile * math.sqrt(self.covariance[1, 1])

    def at(self, costs: Vector) -> tuple[Vector, Vector]:
        """The Elo, and the radius of its interval."""
        rows = np.column_stack([np.ones(len(costs)), np.log10(costs) - self.centre])
        variances = ((rows @ self.covariance) * rows).sum(1)
        return rows @ [self.level, self.slope], self.quantile * np.sqrt(variances)

    def crossing(self, elo: float) -> LineCrossing:
        """Fieller's interval: the costs at which the goal lies inside the line's own interval."""
        gap, ((of_level, shared), (_, of_slope)) = (
            elo - self.level,
            self.quantile**2 * self.covariance,
        )
        ends = [math.nan, math.nan]
        if self.slope > self.slope_radius:
            terms = [self.slope**2 - of_slope, -2 * (self.slope * gap + shared), gap**2 - of_level]
            ends = np.sort(np.roots(terms).real).tolist()
        middle = gap / self.slope if self.slope > 0 else math.nan
        cost, low, high = (
            10 ** (self.centre + step) if abs(step) < _FURTHEST else None
            for step in (middle, *ends)
        )
        return LineCrossing(
            cost, low, high, cost is None or not self.cheapest <= cost <= self.dearest
        )


def fit_elo_line(
    costs: Vector, elos: Vector, covariance: Vector, trials: Vector, designs: Vector
) -> EloLine | None:
    """Least squares. None if the costs are too alike.

    The slope is that within trials, if any has checkpoints far enough apart: a dearer design need
    not be a stronger one. Those checkpoints share their trial's luck, so the error comes from
    leaving out each trial in turn, or for a slope across trials, each design. It is never less
    than `covariance`, the games' own, gives.
    """
    if len(costs) < 2 or costs.max() < LEAST_RANGE * costs.min():
        return None
    centre, trials = float(np.log10(costs).mean()), np.unique(trials, return_inverse=True)[1]
    logs, rests = np.log10(costs) - centre, [trials != trial for trial in np.unique(trials)]
    is_along = any(np.ptp(logs[~rest]) >= math.log10(LEAST_RANGE) for rest in rests)
    groups = trials if is_along else 0 * trials
    rests = rests if is_along else [designs != design for design in np.unique(designs)]
    steps = logs - (np.bincount(groups, logs) / np.bincount(groups))[groups]

    def solver(rows: Vector) -> Vector:
        """[level and slope, rows]: their weights on those rows' Elos."""
        own = steps[rows] - steps[rows].mean()
        slope = own / (own @ own)
        return np.array([1 / len(own) - logs[rows].mean() * slope, slope])

    weights = solver(slice(None))
    line, errors = weights @ elos, weights @ covariance @ weights.T
    if len(rests) > 1 and all(np.ptp(steps[rest]) > 0 for rest in rests):
        lines, freedom = np.array([solver(rest) @ elos[rest] for rest in rests]), len(rests) - 1
        errors = _larger(errors, np.cov(lines.T, bias=True) * freedom)
    elif (freedom := len(costs) - 2) > 0:
        scatter = np.square(elos - line[0] - line[1] * logs).sum() / freedom
        errors = _larger(errors, scatter * weights @ weights.T)
    (level, slope), quantile = line.tolist(), float(t_quantile(freedom))
    return EloLine(centre, level, slope, errors, quantile, costs.min(), costs.max(), is_along)


def _larger(first: Vector, second: Vector) -> Vector:
    """A covariance that is, in each direction, the larger of two."""
    root = np.linalg.cholesky(first)
    ratios, directions = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, second).T))
    return (root @ directions * ratios.clip(1)) @ (root @ directions).T


# What it costs a learning curve to reach a level, when both are measured with noise.


class CurveCrossing(NamedTuple):
    """Each is infinite if the curve, or that edge of its band, never gets there."""

    cost: float
    low: float
    high: float


def cost_to_reach(costs: Vector, curve: MeanEstimates, level: MeanEstimates) -> CurveCrossing:
    """The interval is of the costs at which the curve cannot be told from the level.

    The curve is first made to rise, so that one lucky point does not count as arriving.
    """
    gaps, radii = curve.means - level.means, np.hypot(curve.radii, level.radii)
    return CurveCrossing(*(_crossing(costs, gaps + edge * radii) for edge in (0, 1, -1)))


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
