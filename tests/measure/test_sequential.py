import numpy as np
import pytest
from scipy.stats import binom, binomtest

from measure.sequential import games_by_round, sequential_interval


@pytest.mark.parametrize(
    ("games", "expected"),
    [(1, (1,)), (10, (10,)), (20, (10, 20)), (100, (26, 50, 100)), (101, (26, 52, 101))],
)
def test_early_looks_are_even_and_worth_taking(games, expected):
    assert games_by_round(games) == expected


@pytest.mark.parametrize(("wins", "games"), [(0, 26), (9, 26), (41, 50), (50, 50)])
def test_a_look_gives_the_exact_interval(wins, games):
    assert sequential_interval(wins, games) == pytest.approx(
        binomtest(wins, games).proportion_ci(0.975)
    )


@pytest.mark.parametrize("games", [40, 100, 400])
def test_at_most_one_comparison_in_twenty_is_settled_wrongly(games):
    """Summed over every course that the games can take, against the hardest rival: an equal."""
    errors = []
    for rate in np.linspace(0.01, 0.99, 99):
        still_open, before = np.ones(1), 0
        for played in games_by_round(games)[:-1]:
            more = binom.pmf(np.arange(played - before + 1), played - before, rate)
            lows, highs = np.transpose(
                [sequential_interval(wins, played) for wins in range(played + 1)]
            )
            still_open = np.convolve(still_open, more) * ((lows <= rate) & (rate <= highs))
            before = played
        errors.append(1 - still_open.sum())
    assert 0.02 < max(errors) <= 0.05
