"""Effects on whole, partial and unbalanced grids, where the truth is planted."""

import numpy as np
import pytest
from scipy.stats import f_oneway, ttest_ind

from measure.anova import NOT_APPLICABLE, DesignResults, fit_anova, fit_main_effects
from measure.regression import missing_runs_cost

SHAPE = (2, 5, 3, 2, 2, 4)
GRID = np.indices(SHAPE).reshape(len(SHAPE), -1)


def named(codes):
    return dict(zip("abcdef", codes, strict=False))


def lopsided(rng, count):
    """A part of the grid in which `d` nearly always goes with `a`."""
    odds = np.where(GRID[0] == GRID[3], 6.0, 1.0)
    return GRID[:, rng.choice(len(odds), count, replace=False, p=odds / odds.sum())]


def noisy(rng, means, spread=0.06):
    """Only a part of the noise is known."""
    return DesignResults(means + rng.normal(0, spread, len(means)), np.full(len(means), 0.02**2))


def test_one_axis_gives_the_textbook_tests():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1, 2], [4, 7, 9])
    results = noisy(rng, 0.03 * codes)
    groups = [results.means[codes == code] for code in range(3)]
    effect = fit_anova({"a": codes}, results._replace(variances=0 * results.variances)).axes["a"]
    assert effect.p_value == pytest.approx(f_oneway(*groups).pvalue)
    two = DesignResults(results.means[:11], np.zeros(11))
    size, half_width = fit_anova({"a": codes[:11]}, two).axes["a"].best_minus_worst
    low, high = ttest_ind(groups[1], groups[0]).confidence_interval()
    assert (size, half_width) == pytest.approx((abs(low + high) / 2, (high - low) / 2))


def test_planted_effects_are_recovered_on_an_unbalanced_part_of_the_grid():
    rng, held, wrong, raw = np.random.default_rng(1), [], [], []
    planted = np.array([-0.08, -0.04, 0, 0.04, 0.08])
    for _ in range(100):
        codes = lopsided(rng, 120)
        results = noisy(rng, 0.5 + 0.15 * codes[0] + planted[codes[1]])
        axes = fit_anova(named(codes), results).axes
        assert axes["a"].matters and axes["b"].matters
        held += [*(np.abs(axes["b"].estimates - planted) <= axes["b"].half_widths)]
        held += [abs(axes["a"].best_minus_worst[0] - 0.15) <= axes["a"].best_minus_worst[1]]
        wrong += [axes[name].matters for name in "cdef"]
        raw.append(results.means[codes[3] == 1].mean() - results.means[codes[3] == 0].mean())
    assert 0.92 < np.mean(held) < 0.98
    assert np.mean(wrong) <= 0.05
    assert np.mean(raw) > 0.08  # plain means would have credited `d` with much of `a`


@pytest.mark.parametrize("count", [16, 60, 480])
def test_with_nothing_planted_little_is_found(count):
    rng, axes, pairs = np.random.default_rng(2), [], []
    for _ in range(120):
        codes = GRID[:, rng.permutation(GRID.shape[1])[:count]]
        codes = [np.unique(each, return_inverse=True)[1] for each in codes]
        found = fit_anova(named(codes), noisy(rng, np.full(count, 0.5)))
        axes += [bool(effect and effect.matters) for effect in found.axes.values()]
        pairs.append(any(effect.matters for effect in found.pairs.values()))
    assert np.mean(axes) <= 0.05
    assert np.mean(pairs) <= 0.1


def test_an_interaction_is_found_and_kept_out_of_the_main_effects():
    rng = np.random.default_rng(3)
    codes = lopsided(rng, 200)
    crossed = 0.1 * (2 * codes[0] - 1) * (2 * codes[3] - 1)  # averages to 0 for either axis
    found = fit_anova(named(codes), noisy(rng, 0.5 + crossed, spread=0.03))
    assert [name for name, effect in found.pairs.items() if effect.matters] == [("a", "d")]
    assert found.pairs["a", "d"].estimates == pytest.approx([0.1, -0.1, -0.1, 0.1], abs=0.01)
    assert found.fit.mean == pytest.approx(0.5, abs=0.01)
    assert not any(effect.matters for effect in found.axes.values())


def test_axes_that_always_go_together_are_not_separated():
    levels = {"a": GRID[0], "twin": GRID[0], "b": GRID[1]}
    found = fit_anova(levels, noisy(np.random.default_rng(4), 0.1 * (GRID[0] + GRID[1]))).axes
    assert (found["a"], found["twin"], found["b"].matters) == (None, None, True)


def test_an_axis_counts_only_where_it_applies():
    inner = np.where(GRID[0] == 1, GRID[3], NOT_APPLICABLE)
    means = 0.2 * GRID[0] + 0.1 * (inner == 1) - 0.1 * (inner == 0)
    fit = fit_main_effects(
        {"a": GRID[0], "inner": inner}, DesignResults(means, np.full(len(means), 1e-4))
    )
    assert [fit.effect((name,)).best_minus_worst[0] for name in ("a", "inner")] == pytest.approx(
        [0.2, 0.2]
    )


def test_two_designs_are_compared_by_their_repeats_or_not_at_all():
    results, levels = DesignResults(np.array([0.5, 0.8]), np.full(2, 1e-3)), {"a": np.arange(2)}
    assert not fit_anova(levels, results).axes["a"].matters
    assert fit_anova(levels, results._replace(seed_dof=8, coverage=1)).axes["a"].matters


def test_a_grids_cost_is_not_taken_from_its_cheap_corner():
    rng = np.random.default_rng(5)
    costs = 3.0 ** GRID[0] * 2.0 ** GRID[2] * rng.lognormal(0, 0.05, GRID.shape[1])
    ran = rng.choice(len(costs), 60, replace=False, p=costs**-1.0 / (costs**-1.0).sum())
    totals = costs[ran].sum() + missing_runs_cost(named(GRID[:, ran]), costs[ran], 1)
    low, middle, high = np.quantile(totals, [0.05, 0.5, 0.95])
    assert low < costs.sum() < high < 1.1 * middle
    assert costs[ran].mean() * len(costs) < 0.7 * costs.sum()
