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
AXIS_KERNELS = axis_kernels(FEATURES, np.array([True, False, False]))
PRIOR = prior_log_parameters(3)
KERNEL = GpKernel(AXIS_KERNELS, SHARES, PRIOR)


def observations(count, truth=lambda features: 0.2 * features[:, 0]):
    rng = np.random.default_rng(0)
    designs = rng.integers(len(FEATURES), size=count)
    inputs = GpInputs(
        designs, rng.integers(3, size=count), 2 * designs + rng.integers(2, size=count)
    )
    values = 0.8 + truth(FEATURES[designs]) + 0.05 * rng.standard_normal(count)
    return GpObservations(inputs, values, np.full(count, 0.05**2))


def ends(designs):
    return GpInputs(np.array(designs), np.full(len(designs), 2), np.full(len(designs), -1))


def test_predictions_are_those_of_a_conditioned_normal_distribution():
    seen, wanted = observations(30), ends(range(len(FEATURES)))
    known = KERNEL.covariances(seen.inputs, seen.inputs) + np.diag(seen.variances)
    weights = KERNEL.covariances(wanted, seen.inputs) @ np.linalg.inv(known)
    covariances = KERNEL.covariances(wanted, wanted) - weights @ KERNEL.covariances(
        seen.inputs, wanted
    )
    prediction = (model := GaussianProcess(KERNEL, seen)).predict(wanted)
    centre = seen.values.mean()
    assert prediction.means == pytest.approx(centre + weights @ (seen.values - centre))
    assert prediction.variances == pytest.approx(covariances.diagonal())
    assert model.covariances(prediction, prediction) == pytest.approx(covariances)


def test_the_gradient_matches_finite_differences():
    inputs, rng = observations(20).inputs, np.random.default_rng(1)
    weights, parameters = (
        rng.standard_normal((20, 20)),
        PRIOR + 0.3 * rng.standard_normal(10),
    )
    expected = approx_fprime(
        parameters,
        lambda each: (
            weights * GpKernel(AXIS_KERNELS, SHARES, each).covariances(inputs, inputs)
        ).sum(),
    )
    assert GpKernel(AXIS_KERNELS, SHARES, parameters).gradient(inputs, weights) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_the_fit_finds_the_axis_that_matters(axis):
    seen = observations(80, lambda features: 0.3 * features[:, axis])
    fitted = fit_log_parameters(AXIS_KERNELS, SHARES, seen, PRIOR)
    assert fitted[len(Hyperparameters._fields) :].argmax() == axis


def test_the_fit_learns_that_slow_starters_end_best():
    seen = observations(120, lambda features: 0)
    trend = FEATURES[seen.inputs.designs, 0] - 0.5
    seen = seen._replace(values=seen.values + 0.3 * trend * (seen.inputs.stages - 1))
    kernel = GpKernel(AXIS_KERNELS, SHARES, fit_log_parameters(AXIS_KERNELS, SHARES, seen, PRIOR))
    # A design's parts at a quarter of its training and at the end then disagree.
    assert 2 * kernel.hyperparameters.frequency > np.pi / 2


def test_games_under_way_make_it_surer_and_move_no_mean():
    seen = observations(11)
    done = GpObservations(
        GpInputs(*(each[:-1] for each in seen.inputs)), *(each[:-1] for each in seen[1:])
    )
    pending = seen._replace(values=np.append(done.values, np.nan))
    wanted = ends(seen.inputs.designs[-1:])
    before, during = (GaussianProcess(KERNEL, each).predict(wanted) for each in (done, pending))
    assert during.means == pytest.approx(before.means)
    assert during.variances < before.variances


def test_the_knowledge_gradient_of_two_choices_is_their_simulated_gain():
    model = GaussianProcess(KERNEL, observations(6))
    choices, noise = model.predict(ends([12, 15])), 0.05**2
    rng, covariances = np.random.default_rng(2), model.covariances(choices, choices)
    truths = rng.multivariate_normal(choices.means, covariances, 400_000)
    seen = truths[:, 0] + noise**0.5 * rng.standard_normal(len(truths))
    innovations = (seen - choices.means[0]) / (covariances[0, 0] + noise)
    picks = (choices.means + np.outer(innovations, covariances[0])).argmax(1)
    gain = (truths[np.arange(len(truths)), picks] - truths[:, choices.means.argmax()]).mean()
    found = knowledge_gradient(model, choices, choices.at([0]), np.array([[noise]]))
    assert found.item() == pytest.approx(gain, rel=0.03)
