"""Reads from the model of strength what each axis does, and which pairs of axes interact.

A level's mean is the strength that the study's designs would have on average, if each were moved to
that level. So an effect is adjusted for the other axes, even on a partial grid. What the
designs at a level have in common, and the axes do not explain, counts for that level too.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import chdtrc

from measure.features import Features
from measure.intervals import INTERVAL_LEVEL, FloatArray, interval_of
from measure.scales import Scale
from measure.strength import StrengthDraws

FREE_POINTS = 3  # an axis is free to choose if its best and worst values are surely this close
_FALSE_DISCOVERY_RATE = 0.025  # half of what is claimed, since a prior is never quite right
_FREE_QUANTILE = 0.998  # since several axes are judged, and rates near 100% hide large effects
_MAX_AVERAGED_DESIGNS = 240
_DRAW_STEP = 4  # a few hundred draws are enough
_Key = TypeVar("_Key")


class Effect(NamedTuple):
    """The effect of an axis or a pair. Its cells are its levels, or their pairs in row order."""

    draws: FloatArray  # [draws, cells]: what each cell adds to the objective
    p_value: float  # of Wald's test of no effect
    matters: bool = False  # whether that is significant, allowing for the number of tests

    @property
    def estimates(self) -> FloatArray:
        return np.asarray(self.draws.mean(0))

    @property
    def intervals(self) -> FloatArray:
        """[2, cells]: the ends of each estimate's 95% interval."""
        return interval_of(self.draws)

    @property
    def highest_minus_lowest(self) -> FloatArray:
        """[draws]: the lead of the cell that seems highest over the one that seems lowest."""
        return self.draws[:, self.estimates.argmax()] - self.draws[:, self.estimates.argmin()]

    def is_small(self, scale: Scale) -> bool:
        """Returns whether all its cells are within FREE_POINTS, with at least 95% chance."""
        largest = np.quantile(np.ptp(self.draws, axis=1), _FREE_QUANTILE)
        return bool(largest < FREE_POINTS * scale.point)


def level_means(features: Features, draws: StrengthDraws, axis: int, scale: Scale) -> FloatArray:
    """Returns [draws, levels, stages]: the mean at each level of `axis`, where it applies."""
    coding = features.codings[axis]
    logits, weights = (each[::_DRAW_STEP] for each in draws)
    shares = (coding.shares / coding.shares.sum(0)).T  # [levels, designs]
    own_parts = shares.astype(np.float32) @ logits - shares @ features.matrix @ weights
    designs = np.random.default_rng(0).permutation(np.flatnonzero(coding.shares.any(1)))
    means = np.empty_like(own_parts)
    for level in range(len(shares)):
        rows = features.rows(designs[:_MAX_AVERAGED_DESIGNS], (axis, level))
        means[:, level] = scale.mean(np.tensordot(rows, weights, (1, 1)) + own_parts[:, level])
    return np.asarray(means)


def axis_effects(means: dict[_Key, FloatArray]) -> dict[_Key, Effect]:
    """Returns the effect of each axis, from its level `means` [draws, levels] at one stage.

    An axis matters if it passes Benjamini and Hochberg's test. So each is wrongly said to matter at
    most one time in twenty, and if none matters, so are all together.
    """
    effects = {
        axis: Effect(each - each.mean(1, keepdims=True), _wald_p_value(np.diff(each)))
        for axis, each in means.items()
    }
    p_values = np.sort([effect.p_value for effect in effects.values()])
    limits = _FALSE_DISCOVERY_RATE * np.arange(1, len(effects) + 1) / max(1, len(effects))
    threshold = p_values[p_values <= limits].max(initial=-1)
    return {key: e._replace(matters=bool(e.p_value <= threshold)) for key, e in effects.items()}


def pair_effects(
    features: Features, draws: StrengthDraws, stage: int, scale: Scale
) -> dict[tuple[int, ...], Effect]:
    """Returns the interaction of each pair at `stage`, the clearest first.

    Axes interact if their effects do not add up in logits, so the ceiling of 100% is no
    interaction. It is given at the mean design's strength, and tested by Bonferroni's rule.
    As for a level, the designs' own parts count as far as they follow the pair.
    """
    logits, weights = (each[::_DRAW_STEP, :, stage] for each in draws)
    own_parts = logits - weights @ features.matrix.T
    pairs = [term for term in features.terms if len(term.axes) == 2]
    slope, effects = scale.slope(scale.mean(logits.ravel())), {}
    for term in pairs:
        columns, cells = features.matrix[:, term.columns], features.cells(term)
        ridge = columns.T @ columns + np.eye(columns.shape[1]) / 4  # a cell may have no design
        total = weights[:, term.columns] + np.linalg.solve(ridge, (own_parts @ columns).T).T
        sizes, p_value = slope * total @ np.vstack(list(cells)).T, _wald_p_value(total)
        effects[term.axes] = Effect(sizes, p_value, p_value <= (1 - INTERVAL_LEVEL) / len(pairs))
    return dict(sorted(effects.items(), key=lambda entry: entry[1].p_value))


def _wald_p_value(draws: FloatArray) -> float:
    """Tests whether `draws` [draws, contrasts] centre on 0. The prior makes that cautious."""
    means, covariance = draws.mean(0), np.atleast_2d(np.cov(draws.T))
    return float(chdtrc(len(means), means @ np.linalg.pinv(covariance, hermitian=True) @ means))
