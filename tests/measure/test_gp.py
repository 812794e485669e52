import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from measure.gp import (
    GaussianProcess,
    GpInputs,
    GpKernel,
    GpObservations,
    Hyperparameters,
    axis_kernels,
    fit_log_parameters,
    knowledge_gradient,
    prior_log_parameters,
)

SHARES = np.array([0.25, 0.5, 1])
FEATURES = np.array([*itertools.product([0, 0.5, 1], [0, 1], [0, 1, np.nan])])
ALIKE = axis_kernels(FEATURES, np.array([True, False, False]))
PRIOR = GpKernel(ALIKE, SHARES, prior_log_parameters(3))


def observations(count, truth=lambda features: 0.2 * features[:, 0]):
    rng = np.random.default_rng(0)
    designs = rng.integers(len(FEATURES), size=count)
    points = GpInputs(
        designs, rng.integers(3, size=count), 2 * designs + rng.integers(2, size=count)
    )
    angles = 0.8 + truth(FEATURES[designs]) + 0.05 * rng.standard_normal(count)
    return GpObservations(points, angles, np.full(count, 0.05**2))


def ends(designs):
    return GpInputs(np.array(designs), np.full(len(designs), 2), np.full(len(designs), -1))


def test_beliefs_are_those_of_a_conditioned_normal_distribution():
    seen, wanted = observations(30), ends(range(len(FEATURES)))
    known = PRIOR.between(seen.points, seen.points) + np.diag(seen.variances)
    weights = PRIOR.between(wanted, seen.points) @ np.linalg.inv(known)
    covariances = PRIOR.between(wanted, wanted) - weights @ PRIOR.between(seen.points, wanted)
    predict = (model := GaussianProcess(PRIOR, seen)).predict(wanted)
    centre = seen.angles.mean()
    assert predict.means == pytest.approx(centre + weights @ (seen.angles - centre))
    assert predict.variances == pytest.approx(covariances.diagonal())
    assert model.covariances(predict, predict) == pytest.approx(covariances)


def test_slopes_match_finite_differences():
    points, rng = observations(20).points, np.random.default_rng(1)
    weights, scales = (
        rng.standard_normal((20, 20)),
        prior_log_parameters(3) + 0.3 * rng.standard_normal(10),
    )
    expected = approx_fprime(
        scales, lambda each: (weights * GpKernel(ALIKE, SHARES, each).between(points, points)).sum()
    )
    assert GpKernel(ALIKE, SHARES, scales).slopes(points, weights) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_the_fit_finds_the_axis_that_matters(axis):
    seen = observations(80, lambda features: 0.3 * features[:, axis])
    assert (
        fit_log_parameters(ALIKE, SHARES, seen, prior_log_parameters(3))[
            len(Hyperparameters._fields) :
        ].argmax()
        == axis
    )


def test_the_fit_learns_that_slow_starters_end_best():
    seen = observations(120, lambda features: 0)
    trend = FEATURES[seen.points.designs, 0] - 0.5
    seen = seen._replace(angles=seen.angles + 0.3 * trend * (seen.points.stages - 1))
    prior = GpKernel(
        ALIKE, SHARES, fit_log_parameters(ALIKE, SHARES, seen, prior_log_parameters(3))
    )
    assert 2 * prior.shape.turn > np.pi / 2  # so a design's parts at a quarter and the end disagree


def test_games_under_way_make_it_surer_and_move_no_mean():
    seen = observations(11)
    done = GpObservations(
        GpInputs(*(each[:-1] for each in seen.points)), *(each[:-1] for each in seen[1:])
    )
    pending = seen._replace(angles=np.append(done.angles, np.nan))
    wanted = ends(seen.points.designs[-1:])
    before, during = (GaussianProcess(PRIOR, each).predict(wanted) for each in (done, pending))
    assert during.means == pytest.approx(before.means)
    assert during.variances < before.variances


def test_the_knowledge_gradient_of_two_choices_is_their_simulated_gain():
    model = GaussianProcess(PRIOR, observations(6))
    choices, noise = model.predict(ends([12, 15])), 0.05**2
    rng, covariances = np.random.default_rng(2), model.covariances(choices, choices)
    truths = rng.multivariate_normal(choices.means, covariances, 400_000)
    seen = truths[:, 0] + noise**0.5 * rng.standard_normal(len(truths))
    news = (seen - choices.means[0]) / (covariances[0, 0] + noise)
    picks = (choices.means + np.outer(news, covariances[0])).argmax(1)
    gain = (truths[np.arange(len(truths)), picks] - truths[:, choices.means.argmax()]).mean()
    found = knowledge_gradient(model, choices, choices.at([0]), np.array([[noise]]))
    assert found.item() == pytest.approx(gain, rel=0.03)
