"""A Gaussian process for the strength of any design after any share of its training.

    arcsine of a result = the common curve + the design's part + the seed's part + the games' luck

Designs are correlated if their axes are alike, and each axis has a relevance. The design's and the
seed's parts lose their correlation from stage to stage, so an early result says something of a late
one, but not all. The hyperparameters are fitted, with priors for when results are few.

The knowledge gradient, at the end of the module, says what one more measurement is worth.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit, ndtr

from measure.intervals import BoolArray, FloatArray, IntArray

_LENGTHSCALE = 0.4  # of an ordered axis: values this far apart in its range correlate by 0.61
_CURVE_LEVEL_STD, _CURVE_SLOPE_STD, _CURVE_NOISE_STD = 0.2, 0.08, 0.03
_MAX_RIVALS = 16  # of the leader, in the knowledge gradient


class Hyperparameters(NamedTuple):
    """The kernel's scales, apart from the axes' relevances. Rates are per doubling of training."""

    design_std: float  # of what the axes explain, at the end of training
    nugget: float  # the standard deviation of what is one design's alone, as a share of that
    growth: float  # the rate at which designs draw apart
    decay: float  # the rate at which a design's part loses its correlation
    frequency: float  # the rate at which it turns to its opposite, as when slow starters end best
    seed_std: float
    seed_decay: float


# Each has a log-normal prior, and each relevance a logit-normal one.
_PRIOR_MEDIANS = Hyperparameters(0.15, 0.2, 0.2, 0.1, 0.4, 0.05, 0.4)
_PRIOR_LOG_STDS = Hyperparameters(0.5, 0.5, 0.5, 0.7, 1.0, 0.7, 0.5)
_RELEVANCE_LOGIT_MEAN, _RELEVANCE_LOGIT_STD = -1.0, 1.0


class GpInputs(NamedTuple):
    """Points at which the process is observed or predicted. Each array is [points]."""

    designs: IntArray  # rows of the features
    stages: IntArray  # indices of the shares of training
    runs: IntArray  # equal for one seed of one design; -1 for the design's mean over all seeds

    def at(self, which: IntArray | BoolArray | list[int]) -> "GpInputs":
        """Returns the points that `which` indexes."""
        return GpInputs(*(column[which] for column in self))


class GpObservations(NamedTuple):
    """Measured results. Each array is [points]."""

    inputs: GpInputs
    values: FloatArray  # arcsines of rates; NaN for games still being played, which come last
    variances: FloatArray  # from the luck of the games


class GpPrediction(NamedTuple):
    """The posterior of the arcsine of the rate at some points."""

    inputs: GpInputs
    means: FloatArray  # [points]
    variances: FloatArray  # [points]
    whitened: FloatArray  # [observations, points]: their prior covariances, whitened

    def at(self, which: IntArray | list[int]) -> "GpPrediction":
        """Returns the prediction for the points that `which` indexes."""
        inputs, means, variances, whitened = self
        return GpPrediction(inputs.at(which), means[which], variances[which], whitened[:, which])


def axis_kernels(features: FloatArray, is_ordered: BoolArray) -> FloatArray:
    """Returns [axes, designs, designs]: how alike each pair of designs is on each axis.

    `features` [designs, axes] run from 0 to 1 along each axis, and are NaN where it does not apply.
    An axis that `is_ordered` has a squared exponential kernel, and any other a delta.
    """
    is_unset = np.isnan(features.T)
    positions = np.where(is_unset, 0.5, features.T)
    gaps = positions[:, :, None] - positions[:, None, :]
    smooth = np.exp(-0.5 * (gaps / _LENGTHSCALE) ** 2)
    kernels: FloatArray = np.where(is_ordered[:, None, None], smooth, gaps == 0)
    return np.asarray(kernels * (is_unset[:, :, None] == is_unset[:, None, :]))


def prior_log_parameters(axes: int) -> FloatArray:
    """Returns the prior's centre: log `Hyperparameters`, then a relevance logit for all `axes`."""
    return np.append([np.log(x) for x in _PRIOR_MEDIANS], np.full(axes, _RELEVANCE_LOGIT_MEAN))


class GpKernel:
    """The prior covariance between results, for one setting of the hyperparameters.

    `kernels` come from `axis_kernels`, and `shares` [stages] are how much of a trial's training is
    done at each stage. `log_parameters` are laid out as by `prior_log_parameters`.
    """

    def __init__(self, kernels: FloatArray, shares: FloatArray, log_parameters: FloatArray) -> None:
        scales, logits = np.split(log_parameters, [len(Hyperparameters._fields)])
        self.hyperparameters = hyper = Hyperparameters(*np.exp(scales))
        self._kernels, self._relevances = kernels, expit(logits)[:, None, None]
        self._factors = 1 - self._relevances * (1 - kernels)
        self._product = self._factors.prod(0)
        self._designs = self._product + hyper.nugget**2 * np.eye(kernels.shape[1])
        doublings = np.log2(shares)
        self._sums = doublings[:, None] + doublings
        self._gaps = np.abs(doublings[:, None] - doublings)
        self._curve = _CURVE_LEVEL_STD**2 + _CURVE_SLOPE_STD**2 * np.outer(doublings, doublings)
        self._curve += _CURVE_NOISE_STD**2 * np.eye(len(shares))
        self._stages = np.exp(hyper.growth * self._sums - hyper.decay * self._gaps)
        self._stages *= hyper.design_std**2 * np.cos(hyper.frequency * self._gaps)
        self._seeds = hyper.seed_std**2 * np.exp(-hyper.seed_decay * self._gaps)

    def covariances(self, first: GpInputs, second: GpInputs) -> FloatArray:
        """Returns the prior covariances [first, second]."""

        def by_stage(table: FloatArray) -> FloatArray:
            return table[:, second.stages][first.stages]

        result: FloatArray = self._designs[:, second.designs][first.designs]
        result = result * by_stage(self._stages)
        result += by_stage(self._curve)
        if (first.runs >= 0).any() and (second.runs >= 0).any():
            rows, columns = np.nonzero((first.runs[:, None] == second.runs) & (second.runs >= 0))
            result[rows, columns] += self._seeds[first.stages[rows], second.stages[columns]]
        return result

    def variances(self, inputs: GpInputs) -> FloatArray:
        """Returns the prior variance at each of `inputs`."""
        hyper = self.hyperparameters
        by_stage = (1 + hyper.nugget**2) * self._stages.diagonal() + self._curve.diagonal()
        return np.asarray(by_stage[inputs.stages] + (inputs.runs >= 0) * hyper.seed_std**2)

    def gradient(self, inputs: GpInputs, weights: FloatArray) -> FloatArray:
        """Returns the gradient in the log parameters of Σ `weights` × the `inputs`' covariances."""
        hyper, gaps, (designs, stages, runs) = self.hyperparameters, self._gaps, inputs
        is_design, is_stage = np.eye(len(self._designs))[designs], np.eye(len(gaps))[stages]
        by_design = is_design.T @ (weights * self._stages[:, stages][stages]) @ is_design
        by_stage = is_stage.T @ (weights * self._designs[:, designs][designs]) @ is_stage
        by_seed = is_stage.T @ (weights * (runs[:, None] == runs)) @ is_stage
        by_stage, by_seed = by_stage * self._stages, by_seed * self._seeds
        in_scales = Hyperparameters(
            design_std=2 * by_stage.sum(),
            nugget=2 * hyper.nugget**2 * by_design.trace(),
            growth=hyper.growth * (by_stage * self._sums).sum(),
            decay=-hyper.decay * (by_stage * gaps).sum(),
            frequency=-hyper.frequency * (by_stage * gaps * np.tan(hyper.frequency * gaps)).sum(),
            seed_std=2 * by_seed.sum(),
            seed_decay=-hyper.seed_decay * (by_seed * gaps).sum(),
        )
        changes = self._relevances * (1 - self._relevances) * (self._kernels - 1) / self._factors
        return np.append(in_scales, (changes * (by_design * self._product)).sum((1, 2)))


def fit_log_parameters(
    kernels: FloatArray, shares: FloatArray, observed: GpObservations, start: FloatArray
) -> FloatArray:
    """Returns the log parameters after a few steps from `start` towards their posterior's mode.

    `observed` has the results so far. `kernels` and `shares` are as for `GpKernel`.
    """
    is_known = ~np.isnan(observed.values)
    inputs = observed.inputs.at(is_known)
    seen, designs = np.unique(inputs.designs, return_inverse=True)
    inputs, kernels = inputs._replace(designs=designs), kernels[:, seen][:, :, seen]
    values = observed.values[is_known] - observed.values[is_known].mean()
    noise = np.diag(observed.variances[is_known])
    prior_means = prior_log_parameters(len(kernels))
    prior_stds = np.append(_PRIOR_LOG_STDS, np.full(len(kernels), _RELEVANCE_LOGIT_STD))

    def loss(z_scores: FloatArray) -> tuple[float, FloatArray]:
        """Returns the negative log posterior and its gradient, in standardised parameters."""
        kernel = GpKernel(kernels, shares, prior_means + prior_stds * z_scores)
        factor = cholesky(kernel.covariances(inputs, inputs) + noise, True, check_finite=False)
        inverse = cho_solve((factor, True), np.eye(len(values)), check_finite=False)
        alpha = inverse @ values
        value = np.log(factor.diagonal()).sum() + (values @ alpha + z_scores @ z_scores) / 2
        gradient = kernel.gradient(inputs, (inverse - np.outer(alpha, alpha)) / 2)
        return value, prior_stds * gradient + z_scores

    z_start, bounds = (start - prior_means) / prior_stds, [(-4, 4)] * len(start)
    best = minimize(loss, z_start, jac=True, bounds=bounds, options={"maxfun": 10, "gtol": 0.2})
    return np.asarray(prior_means + prior_stds * best.x)


class GaussianProcess:
    """The posterior of a kernel, given some observations.

    Games that are still being played reduce its variance already, so they are not chosen twice.
    """

    def __init__(self, kernel: GpKernel, observed: GpObservations) -> None:
        self._kernel, self._inputs = kernel, observed.inputs
        covariances = kernel.covariances(self._inputs, self._inputs) + np.diag(observed.variances)
        self._factor = cholesky(covariances, lower=True, check_finite=False)
        self._mean = np.nanmean(observed.values)
        self._residuals = np.nan_to_num(self._whiten(observed.values - self._mean))

    def predict(self, inputs: GpInputs) -> GpPrediction:
        """Returns the posterior's mean and variance at `inputs`."""
        whitened = self._whiten(self._kernel.covariances(self._inputs, inputs))
        variances = self._kernel.variances(inputs) - np.einsum("op,op->p", whitened, whitened)
        return GpPrediction(inputs, self._mean + self._residuals @ whitened, variances, whitened)

    def covariances(self, first: GpPrediction, second: GpPrediction) -> FloatArray:
        """Returns the posterior covariances [first, second]."""
        prior = self._kernel.covariances(first.inputs, second.inputs)
        return prior - first.whitened.T @ second.whitened

    def _whiten(self, columns: FloatArray) -> FloatArray:
        return np.asarray(solve_triangular(self._factor, columns, lower=True, check_finite=False))


def knowledge_gradient(
    model: GaussianProcess, choices: GpPrediction, probes: GpPrediction, noises: FloatArray
) -> FloatArray:
    """Returns [noises, probes]: how much one more measurement is expected to improve a choice.

    `choices` and `probes` are the predictions of `model` for the points of which the best will be
    chosen, and for those that could be measured, with the variances `noises` [noises, probes]. Only
    the one rival that has most to gain on the leader counts, so this is a lower bound.
    """
    leader = choices.at([int(choices.means.argmax())])
    lags = leader.means - choices.means
    lag_variances = choices.variances + leader.variances - 2 * model.covariances(leader, choices)[0]
    improvements = expected_improvement(lags, np.sqrt(lag_variances.clip(1e-12)))
    rivals = np.argsort(-improvements)[:_MAX_RIVALS]
    covariances = model.covariances(choices.at(rivals), probes) - model.covariances(leader, probes)
    stds = (np.abs(covariances) + 1e-12) / np.sqrt(probes.variances + noises)[:, None, :]
    return np.asarray(expected_improvement(lags[rivals, None], stds).max(1))


def expected_improvement(lags: FloatArray, stds: FloatArray) -> FloatArray:
    """Returns the mean of max(0, x), for a normal x with mean −`lags` and deviation `stds`."""
    z = np.minimum(lags / stds, 8)
    return np.asarray(stds * (np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi) - z * ndtr(-z)))
