import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from measure.intervals import wilson_interval
from measure.ranking import pareto_front
from measure.units import format_duration, format_energy


@given(wins=st.integers(0, 500), others=st.integers(0, 500))
def test_wilson_matches_scipy(wins, others):
    games = max(1, wins + others)
    low, high = wilson_interval(wins, games)
    assert (low, high) == pytest.approx(binomtest(wins, games).proportion_ci(method="wilson"))
    assert 0 <= low <= wins / games <= high <= 1


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_the_front_is_what_nothing_dominates(points):
    undominated = {
        (cost, strength)
        for cost, strength in points
        if not any(c <= cost and s >= strength and (c, s) != (cost, strength) for c, s in points)
    }
    found = pareto_front([cost for cost, _ in points], [strength for _, strength in points])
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
