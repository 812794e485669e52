"""Chances and fronts, against the normal law and against whole fronts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from measure.elo import fit_elo
from measure.ranking import (
    chances_of_best,
    chances_on_front,
    cost_classes,
    may_be_best,
    pareto_front,
)
from tests.measure.test_elo import round_robin


def test_chances_agree_with_the_normal_law():
    draws, ahead = np.random.default_rng(0).normal([0.6, 0.65], [0.03, 0.04], (4000, 2)), ndtr(1)
    assert chances_of_best(draws) == pytest.approx([1 - ahead, ahead], abs=0.02)
    for costs, expected in [
        ([1, 2], [1, ahead]),
        ([1, 1], [1 - ahead, ahead]),
        ([np.inf] * 2, [1 - ahead, ahead]),
    ]:
        assert chances_on_front(draws, np.array(costs, float)) == pytest.approx(expected, abs=0.02)


def test_chances_on_a_front_are_those_of_whole_fronts():
    rng = np.random.default_rng(5)
    costs, draws = rng.integers(1, 40, 150) * 1.0, rng.normal(rng.random(150), 0.03, (200, 150))
    fronts = np.concatenate([pareto_front(costs, each) for each in draws])
    assert chances_on_front(draws, costs) == pytest.approx(np.bincount(fronts, minlength=150) / 200)


def test_a_clocks_jitter_is_no_saving():
    costs = np.array([7.01, 3.502, 0, 3.5, np.inf, 7.0, 3.8])
    assert cost_classes(costs).tolist() == [7, 3.5, 0, 3.5, np.inf, 7, 3.8]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_the_front_is_what_nothing_dominates(points):
    undominated = {
        (cost, strength)
        for cost, strength in points
        if not any(c <= cost and s >= strength and (c, s) != (cost, strength) for c, s in points)
    }
    found = pareto_front([cost for cost, _ in points], [strength for _, strength in points])
    assert [points[index] for index in found] == sorted(undominated)


def test_by_elo_the_best_stays_among_those_that_may_be_and_the_weak_do_not():
    rng, elos, names, kept = (
        np.random.default_rng(0),
        [0, -300, 230, *[200] * 5],
        list("1234567"),
        [],
    )
    for _ in range(200):
        means, covariance = fit_elo(round_robin(elos, rng), "0").above("0", names)
        chances = chances_of_best(rng.multivariate_normal(means, covariance, 1000))
        kept.append(may_be_best(chances, means.argmax()))
    weak, best, *_ = np.mean(kept, axis=0)
    assert weak == 0 and best >= 0.95
