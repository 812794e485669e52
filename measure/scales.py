"""Converts between an objective's values and the logits on which the model of strength works.

A higher logit is always better. For a rate it is the usual logit. Any other number is standardised,
so that its designs and its learning curve are about as large as those that the priors expect, and
the model's code calls the result a logit too.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import expit, logit

from measure.intervals import FloatArray, IntArray, Z, wilson_interval
from measure.strength import MAX_SPAN, PRIORS, Priors, StrengthModel, TrialResults

Link: TypeAlias = Literal["identity", "log", "logit"]

_MIN_RATE = 1e-9
# In logits, about as in the recorded studies: the spread of final results, and a curve's slope.
_USUAL_SPREAD, _USUAL_SLOPE = 0.5, 0.6
_POINTS_PER_SPREAD = 10
_NOISE_SHARE = 0.02  # of the spread; all other noise in a number is taken for its seed's
_LONE_SPREAD = 0.1  # that is assumed of results that are all alike, as a share of their size
_TAIL_SPREADS = 3  # so far below the worst stage's median, a result counts as diverged
# So do all results beyond a gap of this many times the range of the better ones, if those are
# enough to go by.
_GAP_RANGES, _MIN_UNDIVERGED, _MIN_UNDIVERGED_SHARE = 3, 4, 0.2
_SHARE_MARGIN = 0.005  # keeps a share of 0 or 1 from an infinite logit
_MAX_EXPONENT = 50
_STDS_PER_MAD = 1.4826


class Scale(ABC):
    """The scale of one study's objective. Its methods take numbers or arrays."""

    sign: int  # -1 if a lower value is better
    point: float  # the difference that counts as one percentage point of a rate does

    @abstractmethod
    def value(self, logits: Any) -> Any:
        """Returns the metric's values at `logits`."""

    @abstractmethod
    def logit(self, values: Any) -> Any:
        """Returns the logits of the metric's `values`."""

    @abstractmethod
    def mean_logit(self, logits: np.ndarray) -> Any:
        """Returns the logit of `mean(logits)`."""

    def mean(self, logits: np.ndarray) -> Any:
        """Returns the value that stands for `logits`, along their first axis."""
        return self.value(self.mean_logit(logits))

    @abstractmethod
    def slope(self, values: Any) -> Any:
        """Returns by how much the metric changes with the logit, at `values`."""

    @abstractmethod
    def seed_variance(self, model: StrengthModel, values: Any, stages: IntArray | int) -> Any:
        """Returns the variance between the seeds of designs that have these mean `values`."""

    def game_variance(self, values: Any, games: Any) -> Any:
        """Returns the variance that the luck of so many `games` gives these `values`."""
        return 0

    def smoothed(self, values: Any, games: Any) -> Any:
        """Returns observed `values`, moved off any bound at which their variance would be 0."""
        return values

    @abstractmethod
    def interval(self, values: Any, games: Any, variances: Any, quantile: Any = Z) -> Any:
        """Returns the two ends of an interval for `values` that were observed in `games`."""

    def observed(self, results: TrialResults) -> TrialResults:
        """Returns `results`, which are in the metric's values, as the model takes them."""
        return results

    def priors(self, for_rates: Priors = PRIORS) -> Priors:
        """Returns the priors for this scale that stand for those `for_rates`."""
        return for_rates


class RateScale(Scale):
    """The scale of a rate that is counted in games. Rates are averaged as they are."""

    sign, point = 1, 0.01

    def value(self, logits: Any) -> Any:
        return expit(logits)

    def logit(self, values: Any) -> Any:
        return logit(values)

    def mean_logit(self, logits: np.ndarray) -> Any:
        return logit(np.clip(self.mean(logits), _MIN_RATE, 1 - _MIN_RATE))

    def mean(self, logits: np.ndarray) -> Any:
        return expit(logits).mean(0, dtype=float)

    def slope(self, values: Any) -> Any:
        return values * (1 - values)

    def seed_variance(self, model: StrengthModel, values: Any, stages: IntArray | int) -> Any:
        return model.seed_variance(values, stages)

    def game_variance(self, values: Any, games: Any) -> Any:
        return values * (1 - values) / games

    def smoothed(self, values: Any, games: Any) -> Any:
        return (values * games + 1) / (games + 2)

    def interval(self, values: Any, games: Any, variances: Any, quantile: Any = Z) -> Any:
        """Returns Wilson's interval, for so many games as would have these `variances`."""
        as_noisy = self.slope(self.smoothed(values, games)) / variances
        return wilson_interval(values * as_noisy, as_noisy, quantile)


RATES = RateScale()


@dataclass(frozen=True)
class NumberScale(Scale):
    """The scale of any other number, which `fit` finds.

    A logit is `sign` × (link(value) − `centre`) / `unit`. Below the `floor` it is compressed, so
    that a run that diverged does not hide the differences between the rest.
    """

    sign: int
    link: Link
    centre: float
    unit: float
    spread: float  # of the final results, in logits
    floor: float

    @classmethod
    def fit(
        cls, values: FloatArray, stages: IntArray, doublings: FloatArray, sign: int, link: Link
    ) -> "NumberScale":
        """Returns the scale for results with these `values` [results], at `stages` [results].

        `doublings` [stages] are those of the stages' training.
        """
        oriented, seen = sign * _linked(link, values), np.unique(stages)
        by_stage = [_undiverged(oriented[stages == stage]) for stage in seen]
        medians, spreads = np.array([(np.median(each), _spread(each)) for each in by_stage]).T
        last = max(np.flatnonzero(spreads), default=len(seen) - 1)
        size = 1 if link != "identity" else abs(medians[-1]) or 1
        spread = spreads[last] or _LONE_SPREAD * (np.ptp(medians) or size)
        slope = np.ptp(medians) / np.clip(np.ptp(doublings[seen]), 1, MAX_SPAN)
        unit = max(spread / _USUAL_SPREAD, slope / _USUAL_SLOPE)
        floor = (medians - _TAIL_SPREADS * spreads.clip(spread)).min() - medians[-1]
        return cls(sign, link, sign * medians[-1], unit, spread / unit, floor / unit)

    def __post_init__(self) -> None:
        gap = abs(self.slope(self.value(0.0))) * self.spread / _POINTS_PER_SPREAD
        object.__setattr__(self, "point", float(gap))

    def value(self, logits: Any) -> Any:
        logits = np.asarray(logits, float)
        depths = ((self.floor - logits) / self.spread).clip(0, _MAX_EXPONENT)
        whole = np.maximum(logits, self.floor) - self.spread * np.expm1(depths)
        return _unlinked(self.link, self.centre + self.sign * self.unit * whole)

    def logit(self, values: Any) -> Any:
        whole = self.sign * (_linked(self.link, values) - self.centre) / self.unit
        depths = np.maximum(0, (self.floor - whole) / self.spread)
        return np.maximum(whole, self.floor) - self.spread * np.log1p(depths)

    def mean_logit(self, logits: np.ndarray) -> Any:
        return logits.mean(0, dtype=float)

    def slope(self, values: Any) -> Any:
        logits, step = self.logit(values), 1e-3 * self.spread
        return (self.value(logits + step) - self.value(logits - step)) / (2 * step)

    def seed_variance(self, model: StrengthModel, values: Any, stages: IntArray | int) -> Any:
        return model.posterior.prior.seeds[stages, stages] * self.slope(values) ** 2

    def interval(self, values: Any, games: Any, variances: Any, quantile: Any = Z) -> Any:
        bounds = {"identity": (-np.inf, np.inf), "log": (0, np.inf), "logit": (0, 1)}[self.link]
        half_widths = quantile * np.sqrt(variances)
        return np.clip(values - half_widths, *bounds), np.clip(values + half_widths, *bounds)

    def observed(self, results: TrialResults) -> TrialResults:
        precisions = (results.games > 0) / (_NOISE_SHARE * self.spread) ** 2
        return TrialResults(results.designs, self.logit(results.rates), precisions, are_logits=True)

    def priors(self, for_rates: Priors = PRIORS) -> Priors:
        """Returns priors in proportion to the spread, any part of which may be the seeds'."""
        size, medians = self.spread / _USUAL_SPREAD, for_rates.medians
        return for_rates._replace(
            medians=medians._replace(
                seed_std=size * medians.seed_std, design_scale=size * max(2, medians.design_scale)
            ),
            log_stds=for_rates.log_stds._replace(seed_std=1.2, seed_growth=0.4),
        )


def link_for(values: FloatArray, sign: int, *, is_share: bool = False) -> Link:
    """Returns the link for a metric's `values`. `is_share` is whether its name bounds it by 1.

    A loss falls by factors and not below 0, and a share rises to no more than 1.
    """
    if sign < 0:
        return "log" if (values > 0).all() else "identity"
    return "logit" if is_share and ((values >= 0) & (values <= 1)).all() else "identity"


def _linked(link: Link, values: Any) -> Any:
    if link == "log":
        return np.log(np.maximum(values, np.finfo(float).tiny))
    if link == "logit":
        return logit(np.clip((values + _SHARE_MARGIN) / (1 + 2 * _SHARE_MARGIN), 0, 1))
    return values


def _unlinked(link: Link, linked: Any) -> Any:
    if link == "log":
        return np.exp(np.minimum(linked, 2 * _MAX_EXPONENT))
    if link == "logit":
        return np.clip(expit(linked) * (1 + 2 * _SHARE_MARGIN) - _SHARE_MARGIN, 0, 1)
    return linked


def _undiverged(oriented: FloatArray) -> FloatArray:
    """Returns the `oriented` values above the first wide gap, or all of them if there is none."""
    best_first = np.sort(oriented)[::-1]
    ranges, gaps = best_first[0] - best_first[:-1], -np.diff(best_first)
    counts = np.arange(1, len(oriented))  # of the values above each gap
    are_enough = counts >= max(_MIN_UNDIVERGED, _MIN_UNDIVERGED_SHARE * len(oriented))
    ends = counts[are_enough & (ranges > 0) & (gaps > _GAP_RANGES * ranges)]
    return best_first[: ends.min(initial=len(oriented))]


def _spread(oriented: FloatArray) -> float:
    """Returns a standard deviation of `oriented` values that a few very low ones do not raise."""
    gaps = oriented - np.median(oriented)
    robust = max(_STDS_PER_MAD * np.median(np.abs(gaps)), gaps.max() / _TAIL_SPREADS)
    return float(robust or np.abs(gaps).mean())
