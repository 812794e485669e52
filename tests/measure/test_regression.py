import numpy as np
import pytest

from measure.regression import (
    NoiseStructure,
    PriorScale,
    RegressionPosterior,
    RegressionTerm,
    missing_runs_cost,
    posterior_mode,
)

GROUPS = np.repeat(np.arange(8), 3)


def problem(rng, noise_scale=0.1, effect_scale=1.0):
    """Returns a draw from the model's own prior, with a ninth column that no row has."""
    terms = [
        RegressionTerm(("level",), 2.0),
        *(RegressionTerm(("x", n), 0.3, PriorScale.EFFECTS) for n in range(8)),
    ]
    table = rng.normal(size=(len(GROUPS), len(terms))) * ([1] * 8 + [0])
    truth = rng.normal(size=len(terms)) * [2, *[0.3 * effect_scale] * 8]
    noise = NoiseStructure(
        rng.uniform(0.5, 2, len(GROUPS)), rng.uniform(0.5, 2, len(GROUPS)), GROUPS, 0.1
    )
    errors = noise.own * rng.normal(size=len(GROUPS)) + noise.shared * rng.normal(size=8)[GROUPS]
    return (
        dict(zip(terms, table.T, strict=True)),
        table @ truth + noise_scale * errors,
        noise,
        truth,
    )


def test_the_mode_is_that_of_the_dense_equations():
    columns, targets, noise, _ = problem(np.random.default_rng(0))
    table, prior = np.array(list(columns.values())).T, np.diag([t.prior_std**2 for t in columns])
    shared = np.outer(noise.shared, noise.shared) * (GROUPS[:, None] == GROUPS)
    covariance = table @ prior @ table.T + 0.1**2 * (np.diag(noise.own**2) + shared)
    expected = prior @ table.T @ np.linalg.solve(covariance, targets)
    assert list(posterior_mode(columns, targets, noise).values()) == pytest.approx(expected)


def test_intervals_hold_the_truth_as_often_as_they_claim():
    rng, held = np.random.default_rng(1), []
    for _ in range(150):
        columns, targets, noise, truth = problem(rng, 0.1 * 2 ** rng.normal(), 2 ** rng.normal())
        each_term = dict(zip(columns, np.eye(len(columns)), strict=True))
        draws = RegressionPosterior(columns, targets, noise, quick=False).draw(each_term)
        low, high = np.quantile(draws, [0.05, 0.95], axis=1)
        held.append((low < truth) & (truth < high))
    assert np.mean(held) == pytest.approx(0.9, abs=0.03)
    assert np.mean(held, axis=0)[-1] == pytest.approx(0.9, abs=0.07)  # from its prior alone


@pytest.mark.parametrize("scale", [0.005, 0.1, 1.5])
def test_the_noise_is_learned(scale):
    columns, targets, noise, _ = problem(np.random.default_rng(2), scale)
    for quick in (False, True):
        found = RegressionPosterior(columns, targets, noise, quick=quick).noise
        assert scale / 2 < np.median(found) < scale * 2


def test_a_grids_cost_is_not_taken_from_its_cheap_corner():
    rng, grid = np.random.default_rng(5), np.indices((2, 5, 3, 2, 2, 4)).reshape(6, -1)
    costs = 3.0 ** grid[0] * 2.0 ** grid[2] * rng.lognormal(0, 0.05, grid.shape[1])
    ran = rng.choice(len(costs), 60, replace=False, p=costs**-1.0 / (costs**-1.0).sum())
    totals = costs[ran].sum() + missing_runs_cost(
        dict(zip("abcdef", grid[:, ran], strict=True)), costs[ran], 1
    )
    low, middle, high = np.quantile(totals, [0.05, 0.5, 0.95])
    assert low < costs.sum() < high < 1.1 * middle
    assert costs[ran].mean() * len(costs) < 0.7 * costs.sum()
