"""Ranks uncertain strengths: which may be best, and which are on a Pareto front.

The strengths come as `draws` [draws, points] of what they may be, from the model of strength or
from a league's ratings. A *chance* is the share of those in which a point is best, or on the front.
"""

import numpy as np
from numpy.typing import ArrayLike

from measure.intervals import BoolArray, FloatArray, IntArray

_SET_LEVEL = 0.985  # above the 95% that is claimed, since a prior is never quite right
_SAME_COST_RATIO = 1.05


def chances_of_best(draws: np.ndarray) -> FloatArray:
    """Returns how often each point is the best of `draws`."""
    return np.bincount(draws.argmax(1), minlength=draws.shape[1]) / len(draws)


def may_be_best(chances: FloatArray, pick: int) -> BoolArray:
    """Returns the smallest set that has `pick`, and holds the best at least 95 times in 100."""
    order = np.argsort(-chances, kind="stable")
    is_in = np.zeros(len(chances), bool)
    is_in[order] = np.cumsum(chances[order]) - chances[order] < _SET_LEVEL
    is_in[pick] = True
    return is_in


def cost_classes(costs: FloatArray) -> FloatArray:
    """Returns `costs` with those within 5% made equal, as a clock's jitter is no saving."""
    distinct, places = np.unique(costs, return_inverse=True)
    start = 0
    while start < len(distinct):
        end = np.searchsorted(distinct, _SAME_COST_RATIO * distinct[start], "right")
        distinct[start:end], start = distinct[start], int(end)
    return distinct[places]


def pareto_front(costs: ArrayLike, strengths: ArrayLike) -> IntArray:
    """Returns the indices of the points that are stronger than all that cost no more.

    They come cheapest first. Of points equal in `costs` and `strengths`, the first stands for all.
    """
    strengths = np.asarray(strengths, float)
    order: IntArray = np.lexsort((-strengths, np.asarray(costs, float)))
    return order[_is_running_best(strengths[order])]


def chances_on_front(draws: np.ndarray, costs: FloatArray) -> FloatArray:
    """Returns how often each point of `draws` is on the Pareto front against its `costs`."""
    order = np.argsort(costs, kind="stable")
    draws, last_at_cost = draws[:, order], np.searchsorted(costs[order], costs[order], "right") - 1
    is_unbeaten = draws >= np.maximum.accumulate(draws, 1)[:, last_at_cost]
    chances = np.empty(len(costs))
    chances[order] = (_is_running_best(draws) & is_unbeaten).mean(0)
    return chances


def _is_running_best(strengths: FloatArray) -> BoolArray:
    """Returns whether each strength is above all before it, along the last axis."""
    is_best = np.ones(strengths.shape, bool)
    is_best[..., 1:] = strengths[..., 1:] > np.maximum.accumulate(strengths, -1)[..., :-1]
    return is_best
