"""The cost of a whole grid from some of its runs, where nothing is known of them but their levels.

Each level multiplies a run's cost by a factor, so the grid's total is a product of sums.
"""

from collections.abc import Mapping

import numpy as np

from measure.regression import Noise, Posterior, Scale, Term, Vector


def cost_of_missing(levels: Mapping[str, Vector], costs: Vector, repeats: int) -> Vector:
    """Draws of what it would take to bring each combination of the levels up to so many runs.

    No combination has more already. Levels are numbered from 0, and costs are above 0.
    """
    logs, ones = np.log(costs), np.ones(len(costs))
    base = Term(("base",), 10.0)
    terms = {
        axis: [Term((axis, level), 0.3, Scale.EFFECTS) for level in range(codes.max() + 1)]
        for axis, codes in levels.items()
    }
    columns = {base: ones} | {
        term: (levels[axis] == level) * ones
        for axis, own in terms.items()
        for level, term in enumerate(own)
    }
    rows = np.column_stack([ones, *levels.values()])
    _, firsts, designs, counts = np.unique(
        rows, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    noise = Noise(own=ones, shared=ones, groups=designs.ravel(), usual_scale=0.05)
    posterior = Posterior(columns, logs - logs.mean(), noise, quick=False)

    whole = repeats * np.exp(posterior.draw({base: np.ones(1)})[0])
    for own in terms.values():
        whole *= np.exp(posterior.draw(dict(zip(own, np.eye(len(own)), strict=True)))).sum(0)
    done = counts @ np.exp(posterior.draw({term: each[firsts] for term, each in columns.items()}))
    # The noise has two parts, and a log-normal's mean lies above its median.
    return np.exp(logs.mean() + posterior.noise**2) * (whole - done).clip(0)
