"""The model of strength, against a dense Gaussian process and against planted truths."""

import itertools

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import approx_fprime
from scipy.special import expit
from scipy.stats import multivariate_normal

from benchmarks.calibration import CLAIMS, SHAPES, MadeUpStudy, Shape, calibrate
from measure import effects, finals
from measure.features import Features
from measure.knowledge_gradient import Choices, Measurements, knowledge_gradient
from measure.posterior import Posterior, curve_covariance
from measure.results import CONFIRMATION, RACE
from measure.scales import RATES
from measure.strength import StrengthModel, TrialResults

VALUES = np.array([*itertools.product([0, 1, 2], [0, 1], [0, 1, np.nan])], float)
FEATURES = Features(VALUES, [True, False, False], 100)


def model_of(truth, trials=40, features=FEATURES, missing=0.3, **options):
    """`truth` [designs, stages] is in logits."""
    rng = np.random.default_rng(0)
    designs = rng.permutation(np.arange(trials) % len(truth))
    games = 100.0 * (rng.random((trials, truth.shape[1])) >= missing)
    rates = rng.binomial(100, expit(truth[designs] + rng.normal(0, 0.2, (trials, 1)))) / 100
    results = TrialResults(designs, np.where(games > 0, rates, np.nan), games)
    return StrengthModel(features, results, **options)


@pytest.fixture(scope="module")
def model():
    return model_of(0.3 * VALUES[:, :1] * [0.5, 1, 1.2], trials=25)


@pytest.fixture(scope="module")
def dense(model):
    """The posterior with no outliers, and the same from one normal law over everything.

    Its variables are the designs' logits, each trial's, and one new seed of design 0's.
    """
    data, prior, curve = (
        model._observations(model.logits),
        model.posterior.prior,
        curve_covariance(3, 1),
    )
    posterior = Posterior(FEATURES, FEATURES.matrix, data, prior, np.zeros(len(VALUES)), curve)
    columns = [FEATURES.matrix[:, term.columns] for term in FEATURES.terms]
    alike = sum(v * c @ c.T for v, c in zip(prior.terms, columns, strict=True))
    designs = np.kron(alike, prior.stages) + np.kron(np.ones_like(alike), curve)
    designs += np.kron(np.eye(len(VALUES)), prior.own)
    spread = np.kron(np.eye(len(VALUES))[[*range(len(VALUES)), *data.designs, 0]], np.eye(3))
    seeds = [scales[:, None] * prior.seeds * scales for scales in data.seed_scales]
    joint = spread @ designs @ spread.T + block_diag(0 * designs, *seeds, prior.seeds)
    is_seen = data.game_precisions.ravel() > 0
    seen, logits = len(designs) + np.flatnonzero(is_seen), data.logits.ravel()[is_seen]
    noise = 1 / data.game_precisions.ravel()[is_seen]
    known = joint[np.ix_(seen, seen)] + np.diag(noise)
    weights = joint[:, seen] @ np.linalg.inv(known)
    constant = np.log(2 * np.pi * noise).sum() / 2
    likelihood = multivariate_normal(cov=known).logpdf(logits) + constant
    return posterior, weights @ logits, joint - weights @ joint[seen], likelihood


def test_the_posterior_is_that_of_a_conditioned_normal_law(dense):
    posterior, means, covariances, likelihood = dense
    count = posterior.means.size
    assert posterior.means.ravel() == pytest.approx(means[:count])
    assert posterior.log_likelihood == pytest.approx(likelihood)
    designs, stages = np.divmod(np.arange(count), 3)
    found = posterior.covariances_with(designs, np.eye(3)[stages]).reshape(count, count)
    assert found == pytest.approx(covariances[:count, :count], abs=1e-9)
    draws = posterior.draw(10_000, np.random.default_rng(0))[0].reshape(count, -1)
    assert draws.mean(1) == pytest.approx(means[:count])
    assert np.cov(draws) == pytest.approx(found, abs=0.05 * found.max())


@pytest.mark.parametrize("trial", [3, -1])
def test_the_knowledge_gradient_of_two_choices_is_their_simulated_gain(model, dense, trial):
    posterior, means, covariances, _ = dense
    design = model._results.designs[trial] if trial >= 0 else 0
    rival = np.abs(posterior.means[:, 2] - posterior.means[design, 2]).argsort()[1]
    variables = [3 * design + 2, 3 * rival + 2, 3 * (len(VALUES) + trial) + 2 if trial >= 0 else -1]
    rate, rng = expit(posterior.means[design, 2]), np.random.default_rng(2)
    own = covariances[np.ix_(variables, variables)] + np.diag([0, 0, 1 / (50 * rate * (1 - rate))])
    surprises, before = rng.normal(0, own[2, 2] ** 0.5, 1_000_000), means[variables[:2]]
    after = before + np.outer(surprises, own[2, :2] / own[2, 2])
    gain = (after.max(1) - after[:, before.argmax()]).mean()
    plan = Measurements(posterior, np.array([[50.0]]), *np.array([[trial], [design], [2]]))
    found = knowledge_gradient(
        posterior, Choices(np.array([design, rival]), np.eye(3)[[2, 2]]), plan
    )
    assert found.item() == pytest.approx(gain, rel=0.1)


def test_the_gradient_matches_finite_differences(model):
    data = model._observations(model.logits, model._fitted_designs)
    z_scores = model.z_scores + np.random.default_rng(1).normal(0, 0.3, len(model.z_scores))
    expected = approx_fprime(z_scores, lambda each: model._loss(each, data)[0], 1e-6)
    assert model._loss(z_scores, data)[1] == pytest.approx(expected, abs=1e-3)


def test_slow_starters_are_foreseen_from_their_early_results():
    truth = (VALUES[:, :1] - 1) * [-0.8, 0, 0.8]
    found = model_of(truth, trials=60, missing=0.5)
    assert found.logits[:, -1] == pytest.approx(truth[:, -1], abs=0.3)
    assert found.posterior.prior.stages[0, -1] < 0


def test_one_design_that_no_effect_predicts_is_believed_once_it_is_repeated():
    truth = np.zeros((len(VALUES), 1))
    truth[7] = 1.2
    rates = expit(model_of(truth, trials=4 * len(VALUES), missing=0).draws.designs[..., 0]).mean(0)
    assert rates == pytest.approx(expit(truth[:, 0]), abs=0.05)


def test_a_long_lower_tail_lowers_the_mean_as_much_as_it_should():
    rates = np.array([[99, 98, 98, 96, 95, 92, 88, 72] * 4]).T / 100
    results = TrialResults(np.zeros(len(rates), int), rates, np.full_like(rates, 100))
    draws = StrengthModel(Features(np.zeros((1, 0)), [], 1), results).draws.designs
    assert expit(draws).mean() == pytest.approx(rates.mean(), abs=0.005)


def test_games_under_way_make_it_surer_and_move_no_mean(model):
    designs, rates, games, _ = model._results
    pending = TrialResults(
        np.append(designs, 4), np.vstack([rates, [np.nan] * 3]), np.vstack([games, [0, 0, 100]])
    )
    before, during = (
        StrengthModel(FEATURES, each, model.z_scores, refit=False).posterior
        for each in (model._results, pending)
    )
    assert during.means == pytest.approx(before.means, abs=0.02)
    assert during.covariances[4, 2, 2] < 0.9 * before.covariances[4, 2, 2]


def test_an_axis_counts_only_where_it_applies():
    values = np.array([[0, np.nan], [1, 0], [1, 1]])
    truth = np.array([[0], [0.4], [1.2]])
    found = model_of(truth, 60, Features(values, [False, False], 10), missing=0)
    outer, inner = (
        np.ptp(effects.level_means(found.features, found.draws, axis, RATES).mean(0))
        for axis in (0, 1)
    )
    assert (outer, inner) == pytest.approx((0.19, 0.17), abs=0.03)


def test_the_race_goes_to_the_contenders_and_the_confirmation_never_moves_the_pick():
    study = MadeUpStudy(Shape(main=0.5), 0)
    before = study.standings()
    after = study.play_finals(before)
    stages, designs = after.study.finals, after.design_of[after.study.finals.index]
    assert len(stages) == 15 and stages.tolist() == sorted(stages, key=[RACE, CONFIRMATION].index)
    assert set(designs[stages == RACE]) <= set(before.order[:15])
    assert after.held_out == stages.index[stages == CONFIRMATION].tolist()
    assert set(designs[after.held_out]) == {after.pick}
    rows = after.study.checkpoints
    halved = rows.assign(
        win_rate=rows.win_rate.mask(rows.trial.isin(after.held_out), rows.win_rate / 2)
    )
    spoilt = type(after)(after.study._replace(checkpoints=halved))
    assert spoilt.order.tolist() == after.order.tolist()
    assert spoilt.headline.value == pytest.approx(after.headline.value / 2)


def test_a_clear_winner_needs_no_race():
    standings = MadeUpStudy(Shape(odd=2.5, repeats=2), 0).standings()
    chosen = finals.next_round(standings, 100, 2)
    assert chosen.stage == CONFIRMATION and set(chosen.designs) == {standings.pick}
    assert len(chosen.designs) < 20


@pytest.mark.parametrize("shape", SHAPES)
def test_a_few_made_up_studies_of_each_shape_bear_the_answer_out(shape):
    """`make bench ONLY=calibration` has enough studies for the real limits."""
    found = calibrate(SHAPES[shape], range(10), with_finals=False)["before finals"]
    assert abs(found["bias"]) < 0.035
    assert all(found[claim] <= 0.3 for claim in CLAIMS), found
    assert sum(found[claim] for claim in CLAIMS) <= 0.7
