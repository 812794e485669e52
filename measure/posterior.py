"""Solves the model of strength once it is linear and normal: see `measure.strength`.

The seeds' parts are integrated out, then the designs' own, which leaves one linear system for the
weights of the features. At each level, *evidence* is a precision matrix and an information vector
over the stages, so the time grows only in proportion to the trials.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular
from scipy.sparse import csr_array

from measure.features import Features
from measure.intervals import FloatArray, IntArray


class Prior(NamedTuple):
    """The covariances, in logits, that one setting of the hyperparameters gives."""

    stages: FloatArray  # [stages, stages], of any effect whose variance at the last stage is 1
    own: FloatArray  # [stages, stages], of a design's own part
    seeds: FloatArray  # [stages, stages]
    terms: FloatArray  # [terms]: the variance of each weight of the term


class Observations(NamedTuple):
    """The trials' results, as normal observations of logits."""

    designs: IntArray  # [trials]
    sums: csr_array  # [designs, trials]: adds up each design's trials
    logits: FloatArray  # [trials, stages], like the next two
    game_precisions: FloatArray  # 0 where there is no result
    seed_scales: FloatArray  # on the standard deviation between seeds


class Normal(NamedTuple):
    """A normal distribution of each design's logits."""

    means: FloatArray  # [designs, stages]
    covariances: FloatArray  # [designs, stages, stages]

    def draw(self, normals: FloatArray) -> FloatArray:
        """Turns standard `normals` [designs, stages, draws] into draws."""
        return self.means[:, :, None] + np.linalg.cholesky(self.covariances) @ normals


def _apply(matrices: np.ndarray, vectors: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("...ab,...b->...a", matrices, vectors))


class Evidence:
    """What each design's own trials say of its logits, given the covariance between `seeds`."""

    def __init__(self, data: Observations, seeds: FloatArray) -> None:
        scales, roots, stages = data.seed_scales, np.sqrt(data.game_precisions), len(seeds)
        self.seeds = scales[:, :, None] * seeds * scales[:, None]  # [trials, stages, stages]
        outer = roots[:, :, None] * roots[:, None]
        spreads = np.eye(stages) + outer * self.seeds
        self.trial_precisions = outer * np.linalg.inv(spreads)
        by_trial = _apply(self.trial_precisions, data.logits)
        precisions = data.sums @ self.trial_precisions.reshape(len(by_trial), -1)
        self.precisions: FloatArray = precisions.reshape(-1, stages, stages)
        self.information: FloatArray = data.sums @ by_trial
        # Of all the results, if every design's logits were 0.
        self.log_likelihood = -((by_trial * data.logits).sum() + _log_det(spreads).sum()) / 2

    def blurred(self, covariances: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Returns the evidence on m, if each design's logits are m plus noise of `covariances`.

        That is its precisions and information, and what it adds to the log likelihood at m = 0.
        """
        spreads = np.eye(self.information.shape[1]) + self.precisions @ covariances
        inverses = np.linalg.inv(spreads)
        information = _apply(inverses, self.information)
        gains = (self.information * _apply(covariances, information)).sum(1) - _log_det(spreads)
        return inverses @ self.precisions, information, gains / 2

    def update(self, prior: Normal) -> tuple[Normal, FloatArray]:
        """Returns each design's posterior from its own `prior`, and its log likelihood."""
        means, covariances = prior
        precisions, information, gains = self.blurred(covariances)
        residuals = information - _apply(precisions, means)
        posterior = Normal(
            means + _apply(covariances, residuals),
            covariances - covariances @ precisions @ covariances,
        )
        return posterior, gains + (means * (information + residuals)).sum(1) / 2


def _log_det(matrices: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.slogdet(matrices)[1])


def curve_covariance(stages: int, step_std: float) -> FloatArray:
    """Returns the prior of the common curve: a level, a random walk, and noise at each stage."""
    steps = np.arange(stages)[::-1]
    return np.asarray(3**2 + step_std**2 * (np.minimum(steps[:, None], steps) + np.eye(stages) / 2))


class Posterior:
    """The posterior of the designs' logits for one `prior`. Its `means` are [designs, stages].

    `matrix` has the rows of `features` for the designs in `data`. `extra` [designs] is a variance
    that each design's own part has beyond the prior's, at the last stage. `curve` is from
    `curve_covariance`.
    """

    def __init__(
        self,
        features: Features,
        matrix: FloatArray,
        data: Observations,
        prior: Prior,
        extra: FloatArray,
        curve: FloatArray,
    ) -> None:
        self.prior, self._matrix, self._data, self._extra = prior, matrix, data, extra
        self._evidence = evidence = Evidence(data, prior.seeds)
        self._own = prior.own + extra[:, None, None] * prior.stages
        self._precisions, information, gains = evidence.blurred(self._own)

        widths = [term.columns.stop - term.columns.start for term in features.terms]
        self._term_of = np.repeat(np.arange(len(widths)), widths)  # for all but the constant
        stages, width = len(prior.stages), matrix.shape[1]
        covariances = np.concatenate(
            [[curve], prior.terms[self._term_of, None, None] * prior.stages]
        )
        system = np.empty((width, stages, width, stages))
        for a, b in zip(*np.triu_indices(stages), strict=True):
            block = matrix.T @ (matrix * self._precisions[:, a, b, None])
            system[:, a, :, b] = system[:, b, :, a] = block
        system[range(width), :, range(width)] += np.linalg.inv(covariances)
        self._factor = np.linalg.cholesky(system.reshape(width * stages, -1))
        targets = (matrix.T @ information).ravel()
        self._weights = cho_solve((self._factor, True), targets).reshape(width, stages)

        self._predicted = matrix @ self._weights
        self._residuals = information - _apply(self._precisions, self._predicted)
        self.means: FloatArray = self._predicted + _apply(self._own, self._residuals)
        self.log_likelihood = float(
            evidence.log_likelihood
            + gains.sum()
            + (targets @ self._weights.ravel() - _log_det(covariances).sum()) / 2
            - np.log(self._factor.diagonal()).sum()
        )

    @cached_property
    def _weight_covariances(self) -> FloatArray:
        """[features, stages, features, stages]."""
        lower = np.tril(lapack.dpotri(self._factor, lower=True)[0])
        return np.asarray(lower + np.tril(lower, -1).T).reshape(2 * self._weights.shape)

    @cached_property
    def _predicted_covariances(self) -> FloatArray:
        """[designs, stages, stages], of what each design's axes predict."""
        matrix, covariances = self._matrix, np.empty_like(self._precisions)
        for a, b in zip(*np.triu_indices(covariances.shape[1]), strict=True):
            products = matrix @ np.ascontiguousarray(self._weight_covariances[:, a, :, b])
            covariances[:, a, b] = covariances[:, b, a] = np.einsum("df,df->d", products, matrix)
        return covariances

    @cached_property
    def _residual_precisions(self) -> FloatArray:
        return self._precisions - self._precisions @ self._predicted_covariances @ self._precisions

    @cached_property
    def _loadings(self) -> FloatArray:
        """[designs, stages, stages]: how each design's strength follows what its axes predict."""
        return np.asarray(np.eye(self.means.shape[1]) - self._own @ self._precisions)

    @cached_property
    def covariances(self) -> FloatArray:
        """[designs, stages, stages], of each design's strength."""
        loadings = self._loadings
        return loadings @ self._predicted_covariances @ loadings.mT + loadings @ self._own

    def covariances_with(self, designs: IntArray, weights: FloatArray) -> FloatArray:
        """Returns [points, designs, stages]: how some points vary with every strength.

        A point is a sum of the strengths of one of `designs`, with `weights` [points, stages].
        """
        rows = self._matrix[designs, :, None] * (weights[:, None] @ self._loadings[designs])
        by_weight = np.tensordot(rows, self._weight_covariances, 2)
        result = _apply(self._loadings, self._matrix @ by_weight)
        result[range(len(designs)), designs] = _apply(self.covariances[designs], weights)
        return result

    def measurements(self, trials: IntArray, stages: IntArray) -> tuple[FloatArray, FloatArray]:
        """Returns the true logits of `trials` at `stages`, where trial −1 is a new seed.

        Each is a sum of the design's strengths, with weights [points, stages], and a noise from the
        seed, with variances [points].
        """
        seeds = np.concatenate([self._evidence.seeds, [self.prior.seeds]])[trials]
        known = seeds @ self._evidence.trial_precisions[trials] * (trials >= 0)[:, None, None]
        points = np.arange(len(trials))
        weights = (np.eye(seeds.shape[1]) - known)[points, stages]
        return weights, (seeds - known @ seeds)[points, stages, stages]

    def left_out(self) -> Normal:
        """Returns what the other designs predict of each, as if it had no result of its own."""
        known = self._predicted_covariances
        covariances = np.linalg.solve(np.eye(known.shape[1]) - known @ self._precisions, known)
        means = self._predicted - _apply(covariances, self._residuals)
        return Normal(means, covariances + self.prior.own)

    def gradient(self) -> Prior:
        """Returns the gradient of the log likelihood in each part of the prior.

        For a covariance K it is (aaᵀ − K⁻¹) / 2, with a = K⁻¹y, summed over all that share the part
        (Rasmussen and Williams, "Gaussian Processes for Machine Learning", equation 5.9).
        """
        prior, data, residuals = self.prior, self._data, self._residuals
        weights, width = self._weights[1:], len(self._weights)
        moments = self._weight_covariances[range(width), :, range(width)][1:]
        moments = moments + weights[:, :, None] * weights[:, None]
        inverse, variances = np.linalg.inv(prior.stages), prior.terms[self._term_of]
        excess = moments / variances[:, None, None] - prior.stages
        by_feature = (excess * inverse).sum((1, 2)) / variances

        precisions = self._evidence.trial_precisions
        misses = _apply(precisions, data.logits - self.means[data.designs]) * data.seed_scales
        expected = precisions - precisions @ self.covariances[data.designs] @ precisions
        expected = np.einsum("ta,tab,tb->ab", data.seed_scales, expected, data.seed_scales)
        by_design = residuals[:, :, None] * residuals[:, None] - self._residual_precisions
        return Prior(
            (inverse @ excess.sum(0) @ inverse + np.tensordot(self._extra, by_design, 1)) / 2,
            by_design.sum(0) / 2,
            (misses.T @ misses - expected) / 2,
            np.bincount(self._term_of, by_feature, len(prior.terms)) / 2,
        )

    def draw(self, pairs: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Returns antithetic `pairs` of draws, in which no design has an `extra` variance.

        They are of the logits [designs, stages, draws] and the weights [features, stages, draws].
        """
        normals = antithetic_normals(rng, (self._weights.size,), pairs)
        shifts = solve_triangular(self._factor, normals, trans=1, lower=True)
        weights = self._weights[:, :, None] + shifts.reshape(*self._weights.shape, -1)
        predicted, own = np.tensordot(self._matrix, weights, 1), self.prior.own
        precisions, information, _ = self._evidence.blurred(own)
        given_weights = Normal(_apply(own, information), own - own @ precisions @ own)
        logits = given_weights.draw(antithetic_normals(rng, information.shape, pairs))
        return logits + predicted - own @ precisions @ predicted, weights


def antithetic_normals(rng: np.random.Generator, shape: tuple[int, ...], pairs: int) -> FloatArray:
    """Returns standard normals [*shape, 2 × pairs], whose second half negates the first."""
    half = rng.standard_normal((*shape, pairs))
    return np.concatenate([half, -half], -1)
