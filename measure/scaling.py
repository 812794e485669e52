"""A straight line of Elo against the logarithm of cost, and the cost at which it reaches a goal."""

import math
from typing import NamedTuple

import numpy as np

from measure.intervals import student
from measure.regression import Vector

LEAST_RANGE = 1.5  # of the dearest cost over the cheapest: a line through less says nothing
_FURTHEST = 12  # tenfolds from the costs seen; beyond that a cost is as good as unbounded


class Crossing(NamedTuple):
    """None where the line, or an edge of its interval, does not get there."""

    cost: float | None
    low: float | None
    high: float | None
    is_extrapolation: bool


class Line(NamedTuple):
    centre: float  # the mean log10 of the costs
    level: float  # Elo there
    slope: float  # Elo for each tenfold
    covariance: Vector  # of those two
    quantile: float
    cheapest: float
    dearest: float

    @property
    def slope_radius(self) -> float:
        return self.quantile * math.sqrt(self.covariance[1, 1])

    def at(self, costs: Vector) -> tuple[Vector, Vector]:
        """The Elo, and the radius of its interval."""
        rows = np.column_stack([np.ones(len(costs)), np.log10(costs) - self.centre])
        variances = ((rows @ self.covariance) * rows).sum(1)
        return rows @ [self.level, self.slope], self.quantile * np.sqrt(variances)

    def crossing(self, elo: float) -> Crossing:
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
        return Crossing(cost, low, high, cost is None or not self.cheapest <= cost <= self.dearest)


def fit_line(costs: Vector, elos: Vector, covariance: Vector, trials: Vector) -> Line | None:
    """Least squares. None if the costs are too alike.

    Checkpoints of one trial share its luck, so the line's error comes from leaving out each trial
    in turn. It is never less than the games alone would give, by `covariance`.
    """
    if len(costs) < 2 or costs.max() < LEAST_RANGE * costs.min():
        return None
    centre = float(np.log10(costs).mean())
    table = np.column_stack([np.ones(len(costs)), np.log10(costs) - centre])
    solver = np.linalg.pinv(table)
    line, errors, freedom = solver @ elos, solver @ covariance @ solver.T, 0
    rests = [trials != trial for trial in np.unique(trials)]
    if len(rests) > 1 and all(np.ptp(costs[rest]) > 0 for rest in rests):
        lines = np.array([np.linalg.lstsq(table[rest], elos[rest])[0] for rest in rests])
        freedom = len(rests) - 1
        errors = _larger(errors, np.cov(lines.T, bias=True) * freedom)
    elif (freedom := len(costs) - 2) > 0:
        errors = _larger(errors, np.square(elos - table @ line).sum() / freedom * solver @ solver.T)
    level, slope = line.tolist()
    return Line(centre, level, slope, errors, float(student(freedom)), costs.min(), costs.max())


def _larger(first: Vector, second: Vector) -> Vector:
    """A covariance that is, in each direction, the larger of two."""
    root = np.linalg.cholesky(first)
    ratios, directions = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, second).T))
    return (root @ directions * ratios.clip(1)) @ (root @ directions).T
