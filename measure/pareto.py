"""Pareto fronts of strength against cost."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def front(costs: ArrayLike, strengths: ArrayLike) -> NDArray[np.intp]:
    """The indices, cheapest first, of the points that are stronger than all that cost no more.

    Of points equal in both, the first stands for all.
    """
    strengths = np.asarray(strengths, float)
    order = np.lexsort((-strengths, np.asarray(costs, float)))
    best_before = np.append(-np.inf, np.maximum.accumulate(strengths[order]))[:-1]
    return order[strengths[order] > best_before]
