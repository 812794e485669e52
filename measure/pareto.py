"""Pareto fronts of strength against cost."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from measure.intervals import student
from measure.regression import Vector
from measure.strength import DRAWS, Strengths, angle

_FAR = 1.5  # intervals' radii: two points this far apart on both sides hardly ever change places


def front(costs: ArrayLike, strengths: ArrayLike) -> NDArray[np.intp]:
    """The indices, cheapest first, of the points that are stronger than all that cost no more.

    Of points equal in both, the first stands for all.
    """
    strengths = np.asarray(strengths, float)
    order = np.lexsort((-strengths, np.asarray(costs, float)))
    return order[_is_record(strengths[order])]


def chances_on_front(costs: Vector, cost_errors: Vector, strengths: Strengths) -> Vector:
    """How often each point is on the front, when all are drawn anew within their errors.

    `cost_errors` are those of the costs' logarithms.
    """
    near = _contenders(costs, cost_errors, strengths)
    near = near[np.argsort(costs[near], kind="stable")]
    costs_near, errors = costs[near], cost_errors[near]
    rng, hits = np.random.default_rng(1), np.zeros(len(costs))
    is_last_at_cost = np.append(np.diff(costs_near) > 0, True)
    for lot in Strengths(*(column[near] for column in strengths)).draws():
        if errors.any():
            order = np.argsort(costs_near * np.exp(errors * rng.standard_normal(lot.shape)))
            found = order[_is_record(np.take_along_axis(lot, order, 1))]
        else:
            found = np.nonzero(_is_best_at_its_cost(lot, is_last_at_cost))[1]
        hits[near] += np.bincount(found, minlength=len(near))
    return hits / DRAWS


def _contenders(costs: Vector, cost_errors: Vector, strengths: Strengths) -> NDArray[np.intp]:
    """Leaves out the points that some other is sure to beat."""
    angles, reach = angle(strengths.rates), _FAR * student(strengths.freedom) * strengths.errors
    dearest, cheapest = (costs * np.exp(side * 3 * cost_errors) for side in (1, -1))
    order = np.argsort(dearest)
    sure = np.append(-np.inf, np.maximum.accumulate((angles - reach)[order]))
    return np.flatnonzero(
        angles + reach >= sure[np.searchsorted(dearest[order], cheapest, "right")]
    )


def _is_record(strengths: Vector) -> Vector:
    """Whether each is above all before it, along the last axis."""
    records = np.ones(strengths.shape, bool)
    records[..., 1:] = strengths[..., 1:] > np.maximum.accumulate(strengths, -1)[..., :-1]
    return records


def _is_best_at_its_cost(lot: Vector, is_last_at_cost: Vector) -> Vector:
    """A record that a later point of the same cost breaks is not on the front."""
    ends = np.flatnonzero(is_last_at_cost)
    own_ends = ends[np.searchsorted(ends, np.arange(lot.shape[1]))]
    return _is_record(lot) & (lot >= np.maximum.accumulate(lot, 1)[:, own_ends])
