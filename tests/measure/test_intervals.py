import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from measure.intervals import arcsine, arcsine_variances, wilson_interval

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
