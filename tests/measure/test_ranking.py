"""Pooled seeds, rankings and fronts, against simulated studies whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr
from scipy.stats import binomtest, ttest_1samp

from measure.elo import fit_elo
from measure.intervals import arcsine, arcsine_variances
from measure.ranking import (
    NO_SEED_VARIANCE,
    EloStrengths,
    RateStrengths,
    SeedResults,
    VarianceBasis,
    chances_of_best,
    chances_on_front,
    estimate_seed_variance,
    may_be_best,
    mean_over_seeds,
    pareto_front,
    pool_seeds,
)
from tests.measure.test_elo import round_robin

GAMES = 100


def play(rng, logits, seeds, spread):
    """Seeds differ on the logit scale, which is not the scale that is assumed."""
    groups = np.repeat(np.arange(len(logits)), seeds)
    rates = rng.binomial(GAMES, expit(logits[groups] + rng.normal(0, spread, len(groups)))) / GAMES
    games = np.full(len(groups), float(GAMES))
    return SeedResults(
        groups, np.arange(len(groups)), rates, games, arcsine_variances(rates, games, 0)
    )


def truth(logits, spread):
    return expit(logits[:, None] + np.random.default_rng(0).normal(0, spread, 20_000)).mean(1)


def estimate(samples, levels=None):
    spread = estimate_seed_variance(samples, levels or {})
    return pool_seeds(samples, spread), spread


def test_with_no_spread_the_interval_is_wilsons():
    games = np.array([50.0, 150.0])
    rates = np.array([38, 113]) / games
    variances = arcsine_variances(rates, games, 0)
    samples = SeedResults(np.zeros(2, int), np.arange(2), rates, games, variances)
    low, high = pool_seeds(samples, NO_SEED_VARIANCE).interval()
    assert (*low, *high) == pytest.approx((*binomtest(151, 200).proportion_ci(method="wilson"),))


@pytest.mark.parametrize(("seeds", "spread"), [(2, 0.5), (5, 0.5), (3, 0)])
def test_intervals_hold_the_mean_over_seeds_19_times_in_20(seeds, spread):
    rng, logits = np.random.default_rng(1), np.linspace(-0.5, 2, 12)
    means, held, held_by_games = truth(logits, spread), [], []
    for _ in range(150):
        samples = play(rng, logits, seeds, spread)
        (strengths, found), alone = estimate(samples), pool_seeds(samples, NO_SEED_VARIANCE)
        assert found.basis is VarianceBasis.REPEATS
        for (low, high), tally in [(strengths.interval(), held), (alone.interval(), held_by_games)]:
            tally.append((low <= means) & (means <= high))
    assert 0.94 < np.mean(held) < 0.99
    assert (np.mean(held_by_games) < 0.9) == bool(spread)


def test_with_one_seed_the_spread_comes_from_the_model_or_is_unknown():
    rng, codes = np.random.default_rng(2), np.indices((5, 4, 3, 2)).reshape(4, -1)
    logits, levels = 0.3 * codes[0] - 0.6 * codes[3], dict(zip("abcd", codes, strict=True))
    _, spread = estimate(play(rng, logits, 1, 0.4), levels)
    assert spread.basis is VarianceBasis.MODEL
    assert spread.variance**0.5 == pytest.approx(0.4 / 4, rel=0.2)  # an arcsine is a quarter logit
    few = {"a": np.arange(3)}
    assert estimate(play(rng, logits[:3], 1, 0.4), few)[1] == (0, 0, VarianceBasis.NONE)


def test_the_subset_holds_the_best_even_if_all_are_level_and_drops_the_weak():
    rng, logits = np.random.default_rng(3), np.array([0.5] * 30 + [-1.5] * 5)
    subsets = np.array([may_be_best(estimate(play(rng, logits, 3, 0.3))[0]) for _ in range(100)])
    assert 0.94 < subsets[:, :30].mean() < 0.995
    assert not subsets[:, 30:].any()


def test_chances_agree_with_the_normal_law():
    pair = RateStrengths(np.array([0.6, 0.65]), np.array([0.03, 0.04]), np.zeros(2))
    ahead = ndtr(np.diff(arcsine(pair.rates))[0] / 0.05)
    assert chances_of_best(pair) == pytest.approx([1 - ahead, ahead], abs=0.03)
    for costs, errors, expected in [
        ([1, 2], 0, [1, ahead]),
        ([1, 1], 0, [1 - ahead, ahead]),
        ([1, 1], 0.1, [1 - ahead / 2, (1 + ahead) / 2]),
    ]:
        found = chances_on_front(pair, np.array(costs, float), np.full(2, errors))
        assert found == pytest.approx(expected, abs=0.03)


def test_chances_on_a_front_agree_with_drawing_whole_fronts():
    rng = np.random.default_rng(5)
    costs, points = rng.integers(1, 40, 150) * 1.0, np.zeros(150)
    strengths = RateStrengths(
        rng.uniform(0.1, 0.9, 150), rng.uniform(0.01, 0.05, 150), points.copy()
    )
    for _ in range(3000):
        points[pareto_front(costs, rng.normal(strengths.means, strengths.errors))] += 1 / 3000
    assert chances_on_front(strengths, costs) == pytest.approx(points, abs=0.04)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_the_front_is_what_nothing_dominates(points):
    undominated = {
        (cost, strength)
        for cost, strength in points
        if not any(c <= cost and s >= strength and (c, s) != (cost, strength) for c, s in points)
    }
    found = pareto_front([cost for cost, _ in points], [strength for _, strength in points])
    assert [points[index] for index in found] == sorted(undominated)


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


def test_by_elo_the_best_stays_among_those_that_may_be_and_the_weak_do_not():
    rng, elos, names = np.random.default_rng(0), [0, -300, *[200] * 6], list("1234567")
    fits = (fit_elo(round_robin(elos, rng), "0") for _ in range(200))
    kept = np.mean([may_be_best(EloStrengths(*fit.above("0", names))) for fit in fits], axis=0)
    assert kept[0] == 0 and 0.94 < kept[1:].mean() < 1


def test_by_elo_chances_follow_from_the_errors_of_the_differences():
    shared = np.full((3, 3), 1e6)  # the anchor's error is everyone's, and changes no order
    ratings = EloStrengths(np.array([100, 110, 0.0]), shared + np.eye(3) * 50)
    assert chances_of_best(ratings) == pytest.approx([0.159, 0.841, 0], abs=0.03)
    assert chances_on_front(ratings, np.array([2, 3, 1])) == pytest.approx([1, 0.841, 1], abs=0.03)


@pytest.mark.parametrize("cost", [1, np.inf])
@pytest.mark.parametrize("elos", [[0, 300], [300, 0]])
def test_by_elo_only_the_stronger_of_two_at_one_cost_is_on_the_front(cost, elos):
    ratings = EloStrengths(np.array(elos, float), 100 * np.eye(2))
    assert chances_on_front(ratings, np.full(2, cost)).tolist() == [elo > 0 for elo in elos]
