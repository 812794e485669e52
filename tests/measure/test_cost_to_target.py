import math

import numpy as np
import pytest
from scipy.stats import linregress, t

from measure.cost_to_target import cost_to_reach, fit_elo_line
from measure.intervals import MeanEstimates, mean_over_seeds

COSTS, TRIALS = np.tile([1.0, 2, 4, 8], 5), np.repeat(np.arange(5), 4)
CURVE_COSTS = np.array([0, 1, 2, 4, 8, 16.0])


def fit_line(costs, elos, covariance, trials, designs=None):
    return fit_elo_line(costs, elos, covariance, trials, trials if designs is None else designs)


def ladder(rng, slope):
    """Each trial has a level and a slope of its own, and each rating an error of 30."""
    own = rng.normal([0, slope], [60, 40], (5, 2))[TRIALS]
    elos = own[:, 0] + own[:, 1] * np.log10(COSTS) + rng.normal(0, 30, len(COSTS))
    return fit_line(COSTS, elos, 30**2 * np.eye(len(COSTS)), TRIALS)


def test_the_slope_and_a_forecast_cost_lie_in_their_intervals():
    rng = np.random.default_rng(0)
    lines = [ladder(rng, 400) for _ in range(300)]
    assert (
        0.93 < np.mean([abs(line.slope - 400) <= line.slope_half_width for line in lines]) < 0.995
    )
    far = [line.crossing(800) for line in lines]
    assert 0.93 < np.mean([each.low <= 100 <= (each.high or np.inf) for each in far]) < 0.998
    assert all(each.is_extrapolation for each in far)
    assert not any(line.crossing(180).is_extrapolation for line in lines)


def test_one_trial_gives_the_textbook_line():
    costs, elos = np.array([1.0, 3, 10, 30, 100]), np.array([10.0, 160, 240, 420, 480])
    line, theirs = fit_line(costs, elos, np.eye(5), np.zeros(5)), linregress(np.log10(costs), elos)
    half_width = t.ppf(0.975, 3) * theirs.stderr
    assert (line.slope, line.slope_half_width) == pytest.approx((theirs.slope, half_width))
    found = line.crossing(700)
    (elo_low, elo_high), (below, above) = line.predict(np.array([found.low, found.high]))
    assert (elo_low + below, elo_high - above) == pytest.approx((700, 700))


def test_a_flat_or_short_line_promises_nothing():
    flat = fit_line(COSTS, -np.log10(COSTS), np.eye(len(COSTS)), TRIALS)
    assert flat.crossing(100) == (None, None, None, True)
    assert fit_line(np.array([4.0, 4.1, 4.0]), np.arange(3.0), np.eye(3), np.arange(3)) is None


def test_costly_designs_do_not_flatten_the_slope_of_training():
    elos, errors = 400 * np.log10(COSTS), np.eye(len(COSTS))
    line = fit_line(COSTS * 10.0**TRIALS, elos, errors, TRIALS)
    assert (line.slope, line.is_within_trials) == (pytest.approx(400), True)
    across = fit_line(COSTS, elos, errors, np.arange(len(COSTS)))
    assert (across.slope, across.is_within_trials) == (pytest.approx(400), False)


def test_repeats_of_a_few_designs_do_not_make_a_slope_sure():
    rng, costs, trials = np.random.default_rng(1), 2.0**TRIALS, np.arange(len(TRIALS))
    elos = (rng.normal(0, 100, 5)[TRIALS] + rng.normal(0, 10, len(costs)) for _ in range(200))
    lines = [fit_line(costs, each, np.eye(len(costs)), trials, TRIALS) for each in elos]
    assert np.mean([abs(line.slope) > line.slope_half_width for line in lines]) < 0.08


def exact(*values):
    return MeanEstimates(np.array(values), np.zeros(len(values)))


@pytest.mark.parametrize(
    ("level", "cost"), [(0.05, 0), (0.15, 0.5), (0.35, 2 * 2**0.5), (0.6, 16), (0.61, math.inf)]
)
def test_the_cost_is_read_off_between_checkpoints(level, cost):
    curve = exact(0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
    assert cost_to_reach(CURVE_COSTS, curve, exact(level)) == pytest.approx((cost, cost, cost))


def test_one_lucky_point_is_not_an_arrival():
    assert cost_to_reach(CURVE_COSTS, exact(0.1, 0.52, 0.3, 0.4, 0.5, 0.6), exact(0.5)).cost == 8


@pytest.mark.parametrize("spread", [0, 0.03])
def test_the_interval_holds_the_true_cost(spread):
    rng, truth, games = np.random.default_rng(0), np.linspace(0.2, 0.7, 6), 400

    def measured(rates):
        seen = rng.binomial(games, rates + rng.normal(0, spread, (4, 1))) / games
        return mean_over_seeds(seen, seen * (1 - seen) / games)

    found = [
        cost_to_reach(CURVE_COSTS, measured(truth), measured(np.array([0.5]))) for _ in range(500)
    ]
    assert 0.93 < np.mean([low <= 4 <= high for _, low, high in found]) < 0.995
    assert np.median([cost for cost, *_ in found]) == pytest.approx(4, rel=0.1)
