import math

import numpy as np
import pytest

from measure.cost_to_target import cost_to_reach
from measure.intervals import MeanEstimates, mean_over_seeds

CURVE_COSTS = np.array([0, 1, 2, 4, 8, 16.0])


def exact(*values):
    return MeanEstimates(np.array(values), np.zeros(len(values)))


@pytest.mark.parametrize(
    ("level", "cost"), [(0.05, 0), (0.15, 0.5), (0.35, 2 * 2**0.5), (0.6, 16), (0.61, math.inf)]
)
def test_the_cost_is_read_off_between_checkpoints(level, cost):
    curve = exact(0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
    assert cost_to_reach(CURVE_COSTS, curve, exact(level)) == pytest.approx((cost, cost, cost))


def test_one_lucky_point_is_not_an_arrival():
    assert cost_to_reach(CURVE_COSTS, exact(0.1, 0.52, 0.3, 0.4, 0.5, 0.6), exact(0.5)).cost == 8


@pytest.mark.parametrize("spread", [0, 0.03])
def test_the_interval_holds_the_true_cost(spread):
    rng, truth, games = np.random.default_rng(0), np.linspace(0.2, 0.7, 6), 400

    def measured(rates):
        seen = rng.binomial(games, rates + rng.normal(0, spread, (4, 1))) / games
        return mean_over_seeds(seen, seen * (1 - seen) / games)

    found = [
        cost_to_reach(CURVE_COSTS, measured(truth), measured(np.array([0.5]))) for _ in range(500)
    ]
    assert 0.93 < np.mean([low <= 4 <= high for _, low, high in found]) < 0.995
    assert np.median([cost for cost, *_ in found]) == pytest.approx(4, rel=0.1)
