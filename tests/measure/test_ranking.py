"""Intervals and subsets, against simulated studies whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit, ndtr
from scipy.stats import binomtest

from measure.intervals import arcsine, arcsine_variances
from measure.ranking import (
    SeedResults,
    SeedVariance,
    Strengths,
    VarianceBasis,
    chances_of_best,
    chances_on_front,
    may_be_best,
    pareto_front,
    pool_seeds,
    seed_spread,
)

GAMES = 100


def play(rng, logits, seeds, spread):
    """Seeds differ on the logit scale, which is not the scale that is assumed."""
    groups = np.repeat(np.arange(len(logits)), seeds)
    rates = rng.binomial(GAMES, expit(logits[groups] + rng.normal(0, spread, len(groups)))) / GAMES
    games = np.full(len(groups), float(GAMES))
    return SeedResults(groups, rates, games, arcsine_variances(rates, games, 0))


def truth(logits, spread):
    return expit(logits[:, None] + np.random.default_rng(0).normal(0, spread, 20_000)).mean(1)


def estimate(samples, levels=None):
    spread = seed_spread(samples, levels or {}, np.arange(len(samples.groups)))
    return pool_seeds(samples, spread), spread


def test_with_no_spread_the_interval_is_wilsons():
    games = np.array([50.0, 150.0])
    rates = np.array([38, 113]) / games
    samples = SeedResults(np.zeros(2, int), rates, games, arcsine_variances(rates, games, 0))
    low, high = pool_seeds(samples, SeedVariance(0, 0, VarianceBasis.NONE)).interval()
    assert (*low, *high) == pytest.approx((*binomtest(151, 200).proportion_ci(method="wilson"),))


@pytest.mark.parametrize(("seeds", "spread"), [(2, 0.5), (5, 0.5), (3, 0)])
def test_intervals_hold_the_mean_over_seeds_19_times_in_20(seeds, spread):
    rng, logits = np.random.default_rng(1), np.linspace(-0.5, 2, 12)
    means, held, held_by_games = truth(logits, spread), [], []
    for _ in range(150):
        samples = play(rng, logits, seeds, spread)
        (strengths, found), alone = (
            estimate(samples),
            pool_seeds(samples, SeedVariance(0, 0, VarianceBasis.NONE)),
        )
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
    assert spread.variance**0.5 == pytest.approx(0.4 / 4, rel=0.2)  # an angle is a quarter logit
    few = {"a": np.arange(3)}
    assert estimate(play(rng, logits[:3], 1, 0.4), few)[1] == (0, 0, VarianceBasis.NONE)


def test_the_subset_holds_the_best_even_if_all_are_level_and_drops_the_weak():
    rng, logits = np.random.default_rng(3), np.array([0.5] * 30 + [-1.5] * 5)
    subsets = np.array([may_be_best(estimate(play(rng, logits, 3, 0.3))[0]) for _ in range(100)])
    assert 0.94 < subsets[:, :30].mean() < 0.995
    assert not subsets[:, 30:].any()


def test_draws_are_steadier_than_coin_tosses():
    rng = np.random.default_rng(4)
    wins, draws, _ = rng.multinomial(GAMES, [0.3, 0.6, 0.1], 5000).T
    scores = (wins + draws / 2) / GAMES
    expected = arcsine_variances(scores, GAMES, draws).mean()
    assert arcsine(scores).var() == pytest.approx(expected, rel=0.06)
    assert arcsine_variances(0.5, GAMES, GAMES) > 0


def test_chances_agree_with_the_normal_law():
    pair = Strengths(np.array([0.6, 0.65]), np.array([0.03, 0.04]), np.zeros(2))
    ahead = ndtr(np.diff(arcsine(pair.rates))[0] / 0.05)
    assert chances_of_best(pair) == pytest.approx([1 - ahead, ahead], abs=0.03)
    for costs, errors, expected in [
        ([1, 2], 0, [1, ahead]),
        ([1, 1], 0, [1 - ahead, ahead]),
        ([1, 1], 0.1, [1 - ahead / 2, (1 + ahead) / 2]),
    ]:
        found = chances_on_front(np.array(costs, float), np.full(2, errors), pair)
        assert found == pytest.approx(expected, abs=0.03)


def test_chances_on_a_front_agree_with_drawing_whole_fronts():
    rng = np.random.default_rng(5)
    costs, points = rng.integers(1, 40, 150) * 1.0, np.zeros(150)
    strengths = Strengths(rng.uniform(0.1, 0.9, 150), rng.uniform(0.01, 0.05, 150), points.copy())
    for _ in range(3000):
        points[pareto_front(costs, rng.normal(arcsine(strengths.rates), strengths.errors))] += (
            1 / 3000
        )
    assert chances_on_front(costs, 0 * costs, strengths) == pytest.approx(points, abs=0.04)
