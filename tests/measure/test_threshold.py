import numpy as np
import pytest
from scipy.special import ndtr

from measure.sequential import KomiSearch


def search(chance_at, rng):
    threshold = KomiSearch(-1, 1)
    for _ in range(30):
        tried = threshold.next_komi()
        won = rng.binomial(10, chance_at(tried))
        threshold.add(tried, won, 10 - won)
    return [threshold.quantile(share) for share in (0.025, 0.5, 0.975)]


def test_the_interval_holds_the_even_point_of_a_curve_of_another_shape():
    rng = np.random.default_rng(0)
    truths = rng.uniform(-0.3, 0.3, 24)
    low, middle, high = np.array(
        [search(lambda k, t=t: ndtr((t - k) / 0.05), rng) for t in truths]
    ).T
    assert np.mean((low <= truths) & (truths <= high)) >= 0.875
    assert np.abs(middle - truths).mean() < 0.006 and np.median(high - low) < 0.025


def test_players_that_never_vary_give_a_step_which_is_found():
    found = search(lambda komi: float(komi < -0.137), np.random.default_rng(0))
    assert found == pytest.approx([-0.137] * 3, abs=0.004)
