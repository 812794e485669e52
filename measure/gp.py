"""A Gaussian process for the strength of any design after any share of its training.

    angle of a result = the usual curve + the design's part + the seed's part + the games' luck

Designs are alike if their axes are, and each axis has a relevance. Both parts wander from stage to
stage, so that an early result says something of a late one, but not all. How large the parts are,
how fast they wander and which axes are relevant is fitted, with priors for when results are few.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit, ndtr

from measure.regression import Vector

_REACH = 0.4  # of an ordered axis: values this far apart in its range are 61% alike
_LEVEL, _SLOPE, _BEND = 0.2, 0.08, 0.03  # the spreads of the usual curve's terms, in angles


class Hyperparameters(NamedTuple):
    """The logarithms of the model's scales. Rates are per doubling of training."""

    design: float  # the spread of what the axes explain, at the end
    quirk: float  # of what is one design's alone, as a share of that
    growth: float  # the rate at which designs draw apart
    wander: float  # at which a design's part forgets itself
    turn: float  # at which it turns towards its opposite, as when slow starters end best
    seed: float
    seed_wander: float


_USUAL, _DOUBT = np.transpose(  # each scale's prior: its median, and the spread of its logarithm
    [
        (np.log(0.15), 0.5),  # design
        (np.log(0.2), 0.5),  # quirk
        (np.log(0.2), 0.5),  # growth
        (np.log(0.1), 0.7),  # wander
        (np.log(0.4), 1.0),  # turn
        (np.log(0.05), 0.7),  # seed
        (np.log(0.4), 0.5),  # seed_wander
    ]
)
_USUAL_RELEVANCE, _RELEVANCE_DOUBT = -1.0, 1.0  # as logits


class GpInputs(NamedTuple):
    designs: Vector  # rows of the features
    stages: Vector  # indices of the shares
    runs: Vector  # equal for one seed of one design; -1 for the design's mean over all seeds


class GpObservations(NamedTuple):
    points: GpInputs
    angles: Vector  # NaN for games that are being played; those come last
    variances: Vector


def axis_kernels(features: Vector, is_ordered: Vector) -> Vector:
    """[axes, designs, designs], from places between 0 and 1. NaN is an axis that does not apply."""
    is_unset = np.isnan(features.T)
    places = np.where(is_unset, 0.5, features.T)
    gaps = places[:, :, None] - places[:, None, :]
    alike = np.where(is_ordered[:, None, None], np.exp(-0.5 * (gaps / _REACH) ** 2), gaps == 0)
    return alike * (is_unset[:, :, None] == is_unset[:, None, :])


def prior_log_parameters(axes: int) -> Vector:
    """A Shape, and then each axis's relevance."""
    return np.append(_USUAL, np.full(axes, _USUAL_RELEVANCE))


class GpKernel:
    def __init__(self, alike: Vector, shares: Vector, scales: Vector) -> None:
        self.shape = shape = Hyperparameters(*np.exp(scales[: len(_USUAL)]))
        self._alike, self._relevances = alike, expit(scales[len(_USUAL) :])[:, None, None]
        self._factors = 1 - self._relevances * (1 - alike)
        self._by_axes = self._factors.prod(0)
        self._designs = self._by_axes + shape.quirk**2 * np.eye(alike.shape[1])
        doublings = np.log2(shares)
        self._sums = doublings[:, None] + doublings
        self._gaps = np.abs(doublings[:, None] - doublings)
        self._curve = _LEVEL**2 + _SLOPE**2 * np.outer(doublings, doublings)
        self._curve += _BEND**2 * np.eye(len(shares))
        self._stages = np.exp(shape.growth * self._sums - shape.wander * self._gaps)
        self._stages *= shape.design**2 * np.cos(shape.turn * self._gaps)
        self._seeds = shape.seed**2 * np.exp(-shape.seed_wander * self._gaps)

    def between(self, these: GpInputs, those: GpInputs) -> Vector:
        def by_stage(table: Vector) -> Vector:
            return table[:, those.stages][these.stages]

        found = self._designs[:, those.designs][these.designs] * by_stage(self._stages)
        found += by_stage(self._curve)
        if (these.runs >= 0).any() and (those.runs >= 0).any():
            rows, columns = np.nonzero((these.runs[:, None] == those.runs) & (those.runs >= 0))
            found[rows, columns] += self._seeds[these.stages[rows], those.stages[columns]]
        return found

    def variances(self, points: GpInputs) -> Vector:
        own = (1 + self.shape.quirk**2) * self._stages.diagonal() + self._curve.diagonal()
        return own[points.stages] + (points.runs >= 0) * self.shape.seed**2

    def slopes(self, points: GpInputs, weights: Vector) -> Vector:
        """Of Σ weights × between(points, points), in each scale."""
        shape, (designs, stages, runs) = self.shape, points
        of_design, of_stage = np.eye(len(self._designs))[designs], np.eye(len(self._gaps))[stages]
        by_design = of_design.T @ (weights * self._stages[:, stages][stages]) @ of_design
        by_stage = of_stage.T @ (weights * self._designs[:, designs][designs]) @ of_stage
        by_seed = of_stage.T @ (weights * (runs[:, None] == runs)) @ of_stage
        by_stage, by_seed = by_stage * self._stages, by_seed * self._seeds
        of_shape = Hyperparameters(
            design=2 * by_stage.sum(),
            quirk=2 * shape.quirk**2 * by_design.trace(),
            growth=shape.growth * (by_stage * self._sums).sum(),
            wander=-shape.wander * (by_stage * self._gaps).sum(),
            turn=-shape.turn * (by_stage * self._gaps * np.tan(shape.turn * self._gaps)).sum(),
            seed=2 * by_seed.sum(),
            seed_wander=-shape.seed_wander * (by_seed * self._gaps).sum(),
        )
        changes = self._relevances * (1 - self._relevances) * (self._alike - 1) / self._factors
        return np.append(of_shape, (changes * (by_design * self._by_axes)).sum((1, 2)))


def fit_log_parameters(
    alike: Vector, shares: Vector, observed: GpObservations, start: Vector
) -> Vector:
    """The likeliest scales."""
    is_known = ~np.isnan(observed.angles)
    seen, designs = np.unique(observed.points.designs[is_known], return_inverse=True)
    points = GpInputs(designs, *(column[is_known] for column in observed.points[1:]))
    alike, noise = alike[:, seen][:, :, seen], np.diag(observed.variances[is_known])
    angles = observed.angles[is_known] - observed.angles[is_known].mean()
    usual = prior_log_parameters(len(alike))
    doubt = np.append(_DOUBT, np.full(len(alike), _RELEVANCE_DOUBT))

    def misfit(surprises: Vector) -> tuple[float, Vector]:
        prior = GpKernel(alike, shares, usual + doubt * surprises)
        factor = cholesky(prior.between(points, points) + noise, lower=True, check_finite=False)
        inverse = cho_solve((factor, True), np.eye(len(angles)), check_finite=False)
        pulls = inverse @ angles
        value = np.log(factor.diagonal()).sum() + (angles @ pulls + surprises @ surprises) / 2
        slopes = prior.slopes(points, (inverse - np.outer(pulls, pulls)) / 2)
        return value, doubt * slopes + surprises

    limits, options = [(-4, 4)] * len(usual), {"maxfun": 10, "gtol": 0.2}
    found = minimize(misfit, (start - usual) / doubt, jac=True, bounds=limits, options=options)
    return usual + doubt * found.x


class GpPrediction(NamedTuple):
    """About the angles at some points."""

    points: GpInputs
    means: Vector
    variances: Vector
    explained: Vector  # [observations, points]

    def at(self, places: Vector) -> "GpPrediction":
        points = GpInputs(*(column[places] for column in self.points))
        return GpPrediction(
            points, self.means[places], self.variances[places], self.explained[:, places]
        )


class GaussianProcess:
    def __init__(self, prior: GpKernel, observed: GpObservations) -> None:
        """Games that are being played make it surer already, so that they are not played twice."""
        self._prior, self._points = prior, observed.points
        covariances = prior.between(self._points, self._points) + np.diag(observed.variances)
        self._factor = cholesky(covariances, lower=True, check_finite=False)
        self._centre = np.nanmean(observed.angles)
        self._news = np.nan_to_num(self._whitened(observed.angles - self._centre))

    def predict(self, points: GpInputs) -> GpPrediction:
        explained = self._whitened(self._prior.between(self._points, points))
        variances = self._prior.variances(points) - np.einsum("op,op->p", explained, explained)
        return GpPrediction(points, self._centre + self._news @ explained, variances, explained)

    def covariances(self, these: GpPrediction, those: GpPrediction) -> Vector:
        return self._prior.between(these.points, those.points) - these.explained.T @ those.explained

    def _whitened(self, columns: Vector) -> Vector:
        return solve_triangular(self._factor, columns, lower=True, check_finite=False)


# The knowledge gradient: how much better a choice is expected to be after one more measurement.

_MOST_RIVALS = 16


def knowledge_gradient(
    model: GaussianProcess, choices: GpPrediction, probes: GpPrediction, noises: Vector
) -> Vector:
    """For measuring each probe with each of its noises, [noises, probes], as variances.

    It counts only the one rival that has most to gain on the leader, and so is a lower bound.
    """
    leader = choices.at([choices.means.argmax()])
    lags = leader.means - choices.means
    doubts = choices.variances + leader.variances - 2 * model.covariances(leader, choices)[0]
    rivals = np.argsort(-expected_improvement(lags, np.sqrt(doubts.clip(1e-12))))[:_MOST_RIVALS]
    sways = model.covariances(choices.at(rivals), probes) - model.covariances(leader, probes)
    spreads = (np.abs(sways) + 1e-12) / np.sqrt(probes.variances + noises)[:, None, :]
    return expected_improvement(lags[rivals, None], spreads).max(1)


def expected_improvement(lags: Vector, spreads: Vector) -> Vector:
    """The mean of max(0, x), for a normal x with mean −lag."""
    z = np.minimum(lags / spreads, 8)
    return spreads * (np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi) - z * ndtr(-z))
