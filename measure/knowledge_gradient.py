"""The knowledge gradient: how much one more measurement is expected to improve a final choice."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from measure.intervals import FloatArray, IntArray
from measure.posterior import Posterior

_MAX_RIVALS = 16  # of the leader


class Measurements:
    """Games that could be played: `games` [amounts, points] of `trials` of `designs` at `stages`.

    A trial of −1 is a new seed. The last three arguments are each [points].
    """

    def __init__(
        self,
        posterior: Posterior,
        games: FloatArray,
        trials: IntArray,
        designs: IntArray,
        stages: IntArray,
    ) -> None:
        self.designs, rates = designs, expit(posterior.means[designs, stages])
        self.weights, from_seeds = posterior.measurements(trials, stages)
        covariances = posterior.covariances[designs]
        from_designs = np.einsum("pa,pab,pb->p", self.weights, covariances, self.weights)
        self.stds = np.sqrt(from_designs + from_seeds + 1 / (games * rates * (1 - rates)))


class Choices(NamedTuple):
    """The points of which the strongest will be chosen. Each is a sum of one design's logits."""

    designs: IntArray  # [points]
    weights: FloatArray  # [points, stages]

    def of(self, values: FloatArray) -> FloatArray:
        """Returns [points]: those sums of `values` [designs, stages]."""
        return np.asarray((values[self.designs] * self.weights).sum(1))


def expected_gains(posterior: Posterior, choices: Choices) -> FloatArray:
    """Returns [points]: the mean of each choice's lead over the leader in logits, if it leads."""
    (designs, weights), means = choices, choices.of(posterior.means)
    leader = [int(means.argmax())]
    shared = choices.of(posterior.covariances_with(designs[leader], weights[leader])[0])
    variances = np.einsum("pa,pab,pb->p", weights, posterior.covariances[designs], weights)
    stds = np.sqrt((variances + variances[leader] - 2 * shared).clip(1e-12))
    return _expected_improvement(means.max() - means, stds)


def knowledge_gradient(posterior: Posterior, choices: Choices, plans: Measurements) -> FloatArray:
    """Returns [amounts, points]: what each of `plans` adds to the best of `choices`, in logits.

    Only the one rival that has most to gain on the leader counts, so this is a lower bound.
    """
    means, rivals = choices.of(posterior.means), np.argsort(-expected_gains(posterior, choices))
    points = np.append(means.argmax(), rivals[:_MAX_RIVALS])
    by_design = posterior.covariances_with(choices.designs[points], choices.weights[points])
    covariances = np.einsum("rps,ps->rp", by_design[:, plans.designs], plans.weights)
    stds = (np.abs(covariances[1:] - covariances[0]) + 1e-12) / plans.stds[:, None]
    return np.asarray(_expected_improvement(means.max() - means[points[1:], None], stds).max(1))


def _expected_improvement(lags: FloatArray, stds: FloatArray) -> FloatArray:
    """Returns the mean of max(0, x), for a normal x with mean −`lags` and deviation `stds`."""
    z = np.minimum(lags / stds, 8)
    return np.asarray(stds * (np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi) - z * ndtr(-z)))
