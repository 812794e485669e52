import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from measure.intervals import extrapolate, wilson
from measure.pareto import front
from measure.units import format_duration, format_energy


@given(wins=st.integers(0, 500), others=st.integers(0, 500))
def test_wilson_matches_scipy(wins, others):
    games = max(1, wins + others)
    low, high = wilson(wins, games)
    assert (low, high) == pytest.approx(binomtest(wins, games).proportion_ci(method="wilson"))
    assert 0 <= low <= wins / games <= high <= 1


@pytest.mark.parametrize("seen", [10, 150])
def test_an_extrapolated_total_is_covered_as_often_as_claimed(seen):
    rng = np.random.default_rng(0)
    costs = rng.normal(20, 3, 200)
    totals = [extrapolate(rng.permutation(costs)[:seen].tolist(), 200) for _ in range(1000)]
    assert 930 <= sum(total.low <= costs.sum() <= total.high for total in totals) <= 970


def test_a_whole_population_is_exact_and_one_value_has_no_interval():
    assert extrapolate([1, 2, 3], 3) == (6, 6, 6)
    assert extrapolate([2], 10) == (20, None, None)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_the_front_is_what_nothing_dominates(points):
    undominated = {
        (cost, strength)
        for cost, strength in points
        if not any(c <= cost and s >= strength and (c, s) != (cost, strength) for c, s in points)
    }
    found = front([cost for cost, _ in points], [strength for _, strength in points])
    assert [points[index] for index in found] == sorted(undominated)


def test_amounts_are_written_in_fitting_units():
    assert [format_duration(s) for s in (14, 2160, 381 * 8760 * 3600)] == [
        "14 s",
        "36 min",
        "381 years",
    ]
    assert [format_energy(mwh) for mwh in (1.72e-5, 0.002, 602.78)] == [
        "17.2 Wh",
        "2 kWh",
        "603 MWh",
    ]
