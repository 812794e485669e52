"""Continues the model of strength between its stages, and beyond the last of them.

Training is counted in *doublings* of the study's budget: 0 is its end, and 3 is eight times as
much. Past the last stage, a design's logit is the sum of three parts:

- The mean over the designs goes on at its latest slope.
- So does each effect that sets a design apart. The model has shrunk these slopes for their noise.
- Both stray from their lines. An effect does so by as much as the model's process allows for its
  size, and by a little more, since an axis may begin to matter only later.

No result can say when learning will level off. So each draw has its own *damping*, by which all
three slow down (Gardner and McKenzie, "Forecasting Trends in Time Series", 1985). Some draws go
straight on, and some are nearly flat within a doubling. A mean that has begun to slow adds to it.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from measure.intervals import FloatArray, IntArray
from measure.posterior import antithetic_normals
from measure.strength import StrengthDraws, StrengthModel, effect_covariances
from measure.units import MAX_DOUBLINGS, MIN_CURVE_CHECKPOINTS

# All are in logits and in the model's *places*: doublings, shrunk so that the stages span at most
# three. `make bench ONLY="extrapolation long_regret"` tests them.
# Slopes decay as exp(−damping × places), and damping is max(0, an exponential draw − the shift).
_DAMPING_MEAN, _DAMPING_SHIFT = 0.3, 0.08
_SHARE_OF_SLOWING = 0, 1.5  # a draw adds this uniform multiple of the damping that the mean showed
_MIN_SLOPE = 0.05  # below which a ratio of slopes is noise
_SLOPE_STD, _BEND_STD = 1.0, 0.15  # of a curve's last slope, and of its change from place to place
_LEVEL_STD = 10
_EFFECT_NOISE_STD = 0.15  # that is taken to lie on each stage of an effect, when its slope is read
_UNFORESEEN_MEAN_STD, _UNFORESEEN_EFFECTS_STD = 0.1, 0.1  # for each place further


class _Noise(NamedTuple):
    """Draws [draws, points] of what the stages leave open, for the designs or for the weights."""

    of_process: np.ndarray  # at the size that each part has at the last stage
    unforeseen: np.ndarray  # for each place further


class _Noises(NamedTuple):
    of_designs: _Noise
    of_weights: _Noise  # of the model's features, from which most of the designs' follows


class _Continuation(NamedTuple):
    """How each draw gets from the stages to one point beyond them."""

    stage_weights: FloatArray  # [draws, stages]
    process_stds: FloatArray  # [draws], like the rest
    distances: FloatArray  # in places, after damping


class LearningCurves:
    """Draws of each design's logit at any training, from a `model`.

    `doublings` are those of its stages of training, which come first. `learners` are the designs
    whose mean has the common slope. Curves are straight between `knots`: the stages, and then each
    whole doubling.
    """

    def __init__(self, model: StrengthModel, doublings: FloatArray, learners: IntArray) -> None:
        self._model, self._stages = model, len(doublings)
        later = np.arange(np.floor(doublings[-1]) + 1, MAX_DOUBLINGS + 1)
        self.doublings, self.knots = doublings, np.append(doublings, later)
        self._logits, self._weights = (each[:, :, : self._stages] for each in model.draws)
        self.means = self._logits[:, learners].mean(1, dtype=float)  # [draws, stages]

    def logits(self, designs: IntArray, doublings: FloatArray | float) -> np.ndarray:
        """Returns [draws, points]: each of `designs` at its own `doublings`, or all at the same."""
        positions = np.broadcast_to(doublings, designs.shape)
        return self._between_knots(positions, lambda knot, rows: self._at(knot, designs[rows]))

    def draws_at(self, doublings: float) -> StrengthDraws:
        """Returns the draws of every design and weight, with one stage at `doublings`."""
        logits = self.logits(np.arange(self._logits.shape[1]), doublings)
        positions = np.full(self._weights.shape[1], doublings)
        weights = self._between_knots(positions, lambda knot, _: self._weights_at(knot))
        return StrengthDraws(logits[:, :, None], weights[:, :, None].astype(float))

    def _between_knots(
        self, positions: FloatArray, at_knot: Callable[[int, IntArray], np.ndarray]
    ) -> np.ndarray:
        """Interpolates to `positions` [points]. `at_knot` gives the draws of some of the points."""
        result = np.zeros((len(self.means), len(positions)), np.float32)
        for knot, indicator in enumerate(np.eye(len(self.knots))):
            shares = np.interp(positions, self.knots, indicator).astype(np.float32)
            if len(rows := np.flatnonzero(shares)):
                result[:, rows] += shares[rows] * at_knot(knot, rows)
        return result

    def _at(self, knot: int, designs: IntArray) -> np.ndarray:
        if knot < self._stages:
            return self._logits[:, designs, knot]
        noise = _Noise(*(each[:, designs] for each in self._noises.of_designs))
        continued, shifts = self._continue(self._logits[:, designs], noise, knot)
        return np.asarray(continued + shifts[:, None])

    def _weights_at(self, knot: int) -> np.ndarray:
        if knot < self._stages:
            return self._weights[:, :, knot]
        continued, shifts = self._continue(self._weights, self._noises.of_weights, knot)
        continued[:, 0] += shifts  # the first feature is the constant
        return continued

    def _continue(
        self, values: np.ndarray, noise: _Noise, knot: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns `values` [draws, points, stages] at a later `knot`.

        The second result [draws] must be added to logits, to put their mean on its own slope.
        """
        further = self.knots[knot] - self.doublings[-1]
        step = _continuation(self._model, self._stages, further, self._dampings)
        mean = self.means[:, -1] + self._slopes * step.distances
        shifts = mean - (self.means * step.stage_weights).sum(1)
        weights, stds, distances, shifts = (each.astype(values.dtype) for each in (*step, shifts))
        continued = (values @ weights[:, :, None])[:, :, 0]
        continued += stds[:, None] * noise.of_process + distances[:, None] * noise.unforeseen
        return continued, shifts

    @cached_property
    def _dampings(self) -> FloatArray:
        """[draws]: the prior's, and a random share of the slowing that the mean has shown."""
        rng, places = np.random.default_rng(1), self._model.places[: self._stages]
        dampings = rng.permutation(_prior_dampings(len(self.means)))
        if self._stages < MIN_CURVE_CHECKPOINTS:
            return dampings
        middle = int(np.abs(places[1:-1] - (places[0] + places[-1]) / 2).argmin()) + 1
        points = [0, middle, -1]
        early, late = (np.diff(self.means[:, points]) / np.diff(places[points])).clip(_MIN_SLOPE).T
        seen = np.log(early / late) / (np.ptp(places) / 2)
        return np.asarray(dampings + seen.clip(0) * rng.uniform(*_SHARE_OF_SLOWING, len(seen)))

    @cached_property
    def _slopes(self) -> FloatArray:
        """[draws]: the slope with which the mean goes on."""
        places = self._model.places[: self._stages]
        weights, variance = _slope_weights(places, np.cov(self.means.T))
        normals = antithetic_normals(np.random.default_rng(2), (), len(self.means) // 2)
        std = np.sqrt(variance + _UNFORESEEN_MEAN_STD**2)
        return np.asarray(self.means @ weights + std * normals)

    @cached_property
    def _noises(self) -> _Noises:
        model, rng, pairs = self._model, np.random.default_rng(3), len(self.means) // 2
        matrix, terms = model.features.matrix, model.features.terms

        def drawn(variances: FloatArray) -> FloatArray:
            return np.asarray(antithetic_normals(rng, variances.shape, pairs).T * variances**0.5)

        of_process, is_main = np.zeros((2, matrix.shape[1]))
        for term, variance in zip(terms, model.posterior.prior.terms, strict=True):
            of_process[term.columns], is_main[term.columns] = variance, len(term.axes) == 1
        unforeseen = is_main * _UNFORESEEN_EFFECTS_STD**2 / max(1, len(model.features.codings))
        weights = _Noise(drawn(of_process), drawn(unforeseen))
        own_parts = drawn(model.own_variances)
        designs = weights.of_process @ matrix.T + own_parts, weights.unforeseen @ matrix.T
        return _Noises(_Noise(*(each.astype(np.float32) for each in designs)), weights)


def stage_weights(model: StrengthModel, further: float) -> FloatArray:
    """Returns [stages]: weights that turn a design's logits into those `further` doublings on.

    They leave out what all designs gain alike, and how that has slowed.
    """
    step = _continuation(model, model.stages, further, _prior_dampings(100))
    return np.asarray(step.stage_weights.mean(0))


def _prior_dampings(count: int) -> FloatArray:
    """Returns evenly spaced quantiles of the damping."""
    quantiles = -_DAMPING_MEAN * np.log1p(-(np.arange(count) + 0.5) / count)
    return np.asarray((quantiles - _DAMPING_SHIFT).clip(0))


def _continuation(
    model: StrengthModel, stages: int, further: float, dampings: FloatArray
) -> _Continuation:
    """Returns how the effects at the first `stages` go on for `further` doublings."""
    hyper, places = model.hyperparameters, model.places[:stages]
    undamped = further * model.places_per_doubling
    distances = undamped * exprel(-dampings * undamped)  # the integral of the decay
    later = places[-1] + distances
    cross = effect_covariances(hyper, later[:, None], places)
    regression = np.linalg.solve(effect_covariances(hyper, places[:, None], places), cross.T).T
    variances = effect_covariances(hyper, later, later) - (regression * cross).sum(1)
    slopes, _ = _slope_weights(places, _EFFECT_NOISE_STD**2 * np.eye(stages))
    weights = np.eye(stages)[-1] + np.outer(distances, slopes)
    return _Continuation(weights, np.sqrt(variances.clip(0)), distances)


def _slope_weights(places: FloatArray, noise: FloatArray) -> tuple[FloatArray, float]:
    """Returns the weights that give a smoothing spline's last slope, from values at `places`.

    `noise` is their covariance. The second result is the variance of the weights' error on a curve
    that has no noise, which comes of its bends.
    """
    back = places[-1] - places
    near, far = np.minimum.outer(back, back), np.maximum.outer(back, back)
    prior = _LEVEL_STD**2 + _SLOPE_STD**2 * np.outer(back, back)
    prior += _BEND_STD**2 * near**2 * (3 * far - near) / 6  # an integrated Wiener process
    cross = -(_SLOPE_STD**2) * back  # the covariances of the values with the last slope
    weights = np.linalg.solve(prior + noise, cross)
    return weights, float(_SLOPE_STD**2 - 2 * weights @ cross + weights @ prior @ weights)
