"""The knowledge gradient: how much better a choice is expected to be after one more measurement."""

import numpy as np
from scipy.special import ndtr

from measure.regression import Vector
from measure.surrogate import Belief, Surrogate

_MOST_RIVALS = 16


def knowledge_gradient(model: Surrogate, choices: Belief, probes: Belief, noises: Vector) -> Vector:
    """For measuring each probe with each of its noises, [noises, probes], as variances.

    It counts only the one rival that has most to gain on the leader, and so is a lower bound.
    """
    leader = choices.at([choices.means.argmax()])
    lags = leader.means - choices.means
    doubts = choices.variances + leader.variances - 2 * model.covariances(leader, choices)[0]
    rivals = np.argsort(-expected_gain(lags, np.sqrt(doubts.clip(1e-12))))[:_MOST_RIVALS]
    sways = model.covariances(choices.at(rivals), probes) - model.covariances(leader, probes)
    spreads = (np.abs(sways) + 1e-12) / np.sqrt(probes.variances + noises)[:, None, :]
    return expected_gain(lags[rivals, None], spreads).max(1)


def expected_gain(lags: Vector, spreads: Vector) -> Vector:
    """The mean of max(0, x), for a normal x with mean −lag."""
    z = np.minimum(lags / spreads, 8)
    return spreads * (np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi) - z * ndtr(-z))
