import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_1samp

from measure.intervals import arcsine, arcsine_variances, mean_over_seeds, wilson_interval

GAMES = 100


@given(wins=st.integers(0, 500), others=st.integers(0, 500))
def test_wilson_matches_scipy(wins, others):
    games = max(1, wins + others)
    low, high = wilson_interval(wins, games)
    assert (low, high) == pytest.approx(binomtest(wins, games).proportion_ci(method="wilson"))
    assert 0 <= low <= wins / games <= high <= 1


def test_draws_are_steadier_than_coin_tosses():
    rng = np.random.default_rng(4)
    wins, draws, _ = rng.multinomial(GAMES, [0.3, 0.6, 0.1], 5000).T
    scores = (wins + draws / 2) / GAMES
    expected = arcsine_variances(scores, GAMES, draws).mean()
    assert arcsine(scores).var() == pytest.approx(expected, rel=0.06)
    assert arcsine_variances(0.5, GAMES, GAMES) > 0


def test_with_no_noise_from_games_the_interval_is_students():
    values = np.array([0.3, 0.5, 0.45, 0.38])
    (mean,), (half_width,) = mean_over_seeds(values[:, None], np.zeros((4, 1)))
    assert (mean - half_width, mean + half_width) == pytest.approx(
        ttest_1samp(values, 0).confidence_interval()
    )


def test_unpooled_each_point_has_students_interval_for_its_own_scatter():
    values = np.random.default_rng(0).normal(0.5, [0.3, 0.01], (8, 2))
    means, half_widths = mean_over_seeds(values, np.zeros_like(values), pooled=False)
    assert means + half_widths == pytest.approx(ttest_1samp(values, 0).confidence_interval().high)
