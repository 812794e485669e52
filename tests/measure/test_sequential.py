import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binom, binomtest

from measure.sequential import KomiSearch, games_by_round, sequential_interval


@pytest.mark.parametrize(
    ("games", "expected"),
    [(1, (1,)), (10, (10,)), (20, (10, 20)), (100, (26, 50, 100)), (101, (26, 52, 101))],
)
def test_early_rounds_are_even_and_worth_taking(games, expected):
    assert games_by_round(games) == expected


@pytest.mark.parametrize(("wins", "games"), [(0, 26), (9, 26), (41, 50), (50, 50)])
def test_a_round_gives_the_exact_interval(wins, games):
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


def find_komi(chance_at, rng):
    search = KomiSearch(-1, 1)
    for _ in range(30):
        komi = search.next_komi()
        won = rng.binomial(10, chance_at(komi))
        search.add(komi, won, 10 - won)
    return [search.quantile(share) for share in (0.025, 0.5, 0.975)]


@pytest.mark.slow
def test_the_interval_holds_the_even_point_of_a_curve_of_another_shape():
    rng = np.random.default_rng(0)
    truths = rng.uniform(-0.3, 0.3, 24)
    low, middle, high = np.array(
        [find_komi(lambda k, t=t: ndtr((t - k) / 0.05), rng) for t in truths]
    ).T
    assert np.mean((low <= truths) & (truths <= high)) >= 0.875
    assert np.abs(middle - truths).mean() < 0.006 and np.median(high - low) < 0.025


def test_players_that_never_vary_give_a_step_which_is_found():
    found = find_komi(lambda komi: float(komi < -0.137), np.random.default_rng(0))
    assert found == pytest.approx([-0.137] * 3, abs=0.004)
