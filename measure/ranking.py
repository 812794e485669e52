"""Ranks designs whose strengths are uncertain: which may be best, and which are on a Pareto front.

A result depends on the luck of its games and of its training seed. The first half of this module
estimates the variance between seeds, and pools a design's seeds. It does so on the arcsine scale,
where one variance can serve weak and strong designs alike.

The second half ranks any `Strengths`: pooled win rates, or a league's Elo ratings. A design's
*chance* is the share of random draws of all the strengths in which it is best, or on the front.
Nothing is shrunk towards a prior, so a lucky result keeps some of its luck. An interval is for a
design that was named beforehand, so the winner's is too high.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from measure import intervals
from measure.anova import DesignResults, Levels, fit_anova
from measure.intervals import INTERVAL_LEVEL, BoolArray, FloatArray, IntArray, arcsine, t_quantile

_AMPLE_REPEAT_DOF = 10  # with so many, the variance between seeds comes from repeats alone
_MIN_MODEL_DOF = 4
_POOLED_PRIOR_DOF = 4  # the weight of the variance over all designs, against a design's own

_RATE_DRAWS, _ELO_DRAWS, _GUPTA_DRAWS = 1000, 2000, 40_000
_MAX_BATCH_NUMBERS = 2_000_000
_PLAUSIBLE_HALF_WIDTHS = 1.5  # a draw is hardly ever further from its mean


class VarianceBasis(StrEnum):
    """Where an estimate of the variance between seeds comes from. JSON has it as `seed_spread`."""

    REPEATS = "measured"
    MODEL = "estimated"  # from what the axes leave unexplained, which is likely to overstate it
    NONE = "unknown"


class SeedVariance(NamedTuple):
    """How much a design's result varies from seed to seed, beyond the luck of its games."""

    variance: float  # on the arcsine scale
    dof: float
    basis: VarianceBasis


NO_SEED_VARIANCE = SeedVariance(0.0, 0, VarianceBasis.NONE)


class SeedResults(NamedTuple):
    """The results of single seeds. Each array is [results]."""

    groups: IntArray  # the design, or design at a checkpoint, that it repeats; numbered from 0
    trials: IntArray  # several checkpoints of one trial are not independent
    rates: FloatArray
    games: FloatArray
    variances: FloatArray  # of the rate's arcsine, from the luck of the games


class MeanEstimates(NamedTuple):
    """Means over seeds, with their 95% intervals. Each array is [points]."""

    means: FloatArray
    half_widths: FloatArray

    def clipped(self) -> FloatArray:
        """Returns [3, points]: the means, the low ends and the high ends, kept within 0 and 1."""
        means, half_widths = self
        return np.asarray(np.clip([means, means - half_widths, means + half_widths], 0, 1))


def estimate_seed_variance(
    results: SeedResults, levels: Levels, covariates: tuple[FloatArray, ...] = ()
) -> SeedVariance:
    """Estimates the variance between seeds in `results`, from repeats unless a fit says far more.

    The fit is of each result's `levels` on the axes, if any are given, adjusted for `covariates`.
    Its residual variance is used if repeats give under ten degrees of freedom, and the fit gives
    four times as many, and at least four. It is too large if axes interact in ways that the fit
    lacks. With neither, the variance is taken as 0, and intervals cover the games alone.
    """
    estimate = NO_SEED_VARIANCE
    squares, dofs = _excess_squares(results.groups, arcsine(results.rates), results.variances)
    independent_share = len(np.unique(results.trials)) / max(1, len(results.trials))
    if dof := dofs.sum():
        variance = max(0.0, squares.sum() / dof)
        estimate = SeedVariance(variance, max(1, dof * independent_share), VarianceBasis.REPEATS)
    if estimate.dof < _AMPLE_REPEAT_DOF and levels:
        observed = DesignResults(arcsine(results.rates), results.variances, covariates=covariates)
        fit = fit_anova(levels, observed).fit
        if (dof := fit.residual_dof * independent_share) >= max(_MIN_MODEL_DOF, 4 * estimate.dof):
            return SeedVariance(fit.residual_variance, dof, VarianceBasis.MODEL)
    return estimate


def pool_seeds(results: SeedResults, seed_variance: SeedVariance) -> "RateStrengths":
    """Returns each group's rate over all its games in `results`, and the error of that.

    The error allows for `seed_variance`, and is larger for a group whose own seeds differ more.
    """
    groups, usual = results.groups, seed_variance.variance
    squares, dofs = _excess_squares(groups, arcsine(results.rates), results.variances)
    own = (_POOLED_PRIOR_DOF * usual + squares) / (_POOLED_PRIOR_DOF + dofs)
    variances = results.variances + np.maximum(own, usual)[groups]
    games = np.bincount(groups, results.games)
    return RateStrengths(
        rates=(np.bincount(groups, results.rates * results.games) / games).round(14).clip(0, 1),
        errors=np.sqrt(np.bincount(groups, results.games**2 * variances)) / games,
        dofs=np.full(len(games), float(seed_variance.dof)),
    )


def mean_over_seeds(
    values: FloatArray, variances: FloatArray, *, pooled: bool = True
) -> MeanEstimates:
    """Returns the mean over seeds of `values` [seeds, points], on any scale, with 95% intervals.

    Their `variances` from the luck of the games are known, and get Z. The seeds' part gets
    Student's quantile. If `pooled`, one variance between seeds serves every point.
    """
    seeds, points = values.shape
    groups = np.tile(np.arange(points), seeds)
    squares, dofs = _excess_squares(groups, values.ravel(), variances.ravel())
    between = squares / dofs if seeds > 1 else np.zeros(points)
    between = np.maximum(0, between.mean() if pooled else between)
    squared_widths = intervals.Z**2 * variances.mean(0) + t_quantile(seeds - 1) ** 2 * between
    return MeanEstimates(values.mean(0), np.sqrt(squared_widths / seeds))


def _excess_squares(
    groups: IntArray, values: FloatArray, variances: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Returns each group's sum of squares beyond what `variances` explain, and its dof.

    Their ratio is the moment estimator of the variance between seeds.
    """
    sizes = np.bincount(groups)
    squares = (values - (np.bincount(groups, values) / sizes)[groups]) ** 2
    excess = np.bincount(groups, squares - (1 - 1 / sizes[groups]) * variances)
    return excess.astype(float), sizes - 1


class Strengths(Protocol):
    """Uncertain estimates of the strengths of some designs: `RateStrengths` or `EloStrengths`."""

    @property
    def means(self) -> FloatArray:
        """The estimates, [designs], on the scale of the draws and the margins."""

    def draws(self, designs: IntArray) -> Iterator[FloatArray]:
        """Yields batches [draws, designs] of what the strengths of these `designs` may be."""

    def margins(self) -> tuple[IntArray, FloatArray]:
        """Returns some rivals, and [designs, rivals]: the lead that rules out a design as best."""

    def plausible_range(self) -> tuple[FloatArray, FloatArray]:
        """Returns bounds [designs] that a draw is hardly ever outside."""


class RateStrengths(NamedTuple):
    """Pooled win rates or scores, whose errors are independent. Each array is [designs]."""

    rates: FloatArray
    errors: FloatArray  # the standard errors of their arcsines
    dofs: FloatArray  # of those errors; 0 if they are for the games alone

    @property
    def means(self) -> FloatArray:
        return arcsine(self.rates)

    @property
    def effective_games(self) -> FloatArray:
        """How many games would be as noisy, if all seeds were alike."""
        return 1 / (4 * self.errors**2)

    def interval(self) -> tuple[FloatArray, FloatArray]:
        """Returns each rate's 95% interval: Wilson's for its effective games, with Student's t."""
        games = self.effective_games
        return intervals.wilson_interval(self.rates * games, games, t_quantile(self.dofs))

    def draws(self, designs: IntArray) -> Iterator[FloatArray]:
        rng, means = np.random.default_rng(0), self.means[designs].astype(np.float32)
        dofs, which = np.unique(self.dofs[designs], return_inverse=True)
        batch = max(1, _MAX_BATCH_NUMBERS // len(means))
        for done in range(0, _RATE_DRAWS, batch):
            ratios = _draw_error_ratios(rng, dofs, min(batch, _RATE_DRAWS - done))
            errors = (self.errors[designs] * ratios[:, which]).astype(np.float32)
            yield means + errors * rng.standard_normal(errors.shape, np.float32)

    def margins(self) -> tuple[IntArray, FloatArray]:
        """Returns the margins of Gupta's subset selection, whose only rival is the leader."""
        rng, others = np.random.default_rng(0), max(1, len(self.rates) - 1)
        luckiest = ndtri(rng.random(_GUPTA_DRAWS) ** (1 / others))  # the largest of so many normals
        leads = (luckiest - rng.standard_normal(_GUPTA_DRAWS)) / np.sqrt(2)
        leads *= _draw_error_ratios(rng, self.dofs[:1], _GUPTA_DRAWS)[:, 0]
        leader, variances = np.array([self.rates.argmax()]), self.errors**2
        errors = np.sqrt(variances[leader] + variances[:, None])
        return leader, np.quantile(leads, INTERVAL_LEVEL) * errors

    def plausible_range(self) -> tuple[FloatArray, FloatArray]:
        reach = _PLAUSIBLE_HALF_WIDTHS * t_quantile(self.dofs) * self.errors
        return self.means - reach, self.means + reach


class EloStrengths(NamedTuple):
    """Elo ratings from one fit, whose errors are correlated."""

    means: FloatArray  # [designs]
    covariance: FloatArray  # [designs, designs]

    def draws(self, designs: IntArray) -> Iterator[FloatArray]:
        rng = np.random.default_rng(0)
        draws = rng.multivariate_normal(self.means, self.covariance, _ELO_DRAWS, method="cholesky")
        yield draws[:, designs]

    def margins(self) -> tuple[IntArray, FloatArray]:
        """Returns one-sided Bonferroni margins over all, as Gupta's need independent errors."""
        count, variances = len(self.means), self.covariance.diagonal()
        errors = np.sqrt(np.maximum(0, variances[:, None] + variances - 2 * self.covariance))
        return np.arange(count), ndtri(1 - (1 - INTERVAL_LEVEL) / max(1, count - 1)) * errors

    def plausible_range(self) -> tuple[FloatArray, FloatArray]:
        """Returns infinite bounds, since all the ratings are drawn together anyway."""
        return self.means - np.inf, self.means + np.inf


def may_be_best(strengths: Strengths) -> BoolArray:
    """Returns whether each of `strengths` is in a set that holds the best 95 times in 100."""
    rivals, margins = strengths.margins()
    leads = strengths.means[rivals] - strengths.means[:, None]
    return np.asarray((leads <= margins).all(axis=1))


def chances_of_best(strengths: Strengths) -> FloatArray:
    """Returns how often each design is the best, when all `strengths` are drawn anew."""
    count = len(strengths.means)
    winners = np.concatenate([batch.argmax(1) for batch in strengths.draws(np.arange(count))])
    return np.bincount(winners, minlength=count) / len(winners)


def pareto_front(costs: ArrayLike, strengths: ArrayLike) -> IntArray:
    """Returns the indices of the points that are stronger than all that cost no more.

    They come cheapest first. Of points equal in `costs` and `strengths`, the first stands for all.
    """
    strengths = np.asarray(strengths, float)
    order: IntArray = np.lexsort((-strengths, np.asarray(costs, float)))
    return order[_is_running_best(strengths[order])]


def chances_on_front(
    strengths: Strengths, costs: FloatArray, cost_errors: FloatArray | None = None
) -> FloatArray:
    """Returns how often each point is on the Pareto front, when all `strengths` are drawn anew.

    `cost_errors` are the standard errors of the logarithms of `costs`, or None if those are exact.
    """
    cost_errors = np.zeros(len(costs)) if cost_errors is None else cost_errors
    points = _undominated(strengths, costs, cost_errors)
    points = points[np.argsort(costs[points], kind="stable")]
    rng, hits, total = np.random.default_rng(1), np.zeros(len(costs)), 0
    costs, cost_errors = costs[points], cost_errors[points]
    last_at_cost = np.searchsorted(costs, costs, "right") - 1
    for batch in strengths.draws(points):
        if cost_errors.any():
            order = np.argsort(costs * np.exp(cost_errors * rng.standard_normal(batch.shape)))
            on_front = order[_is_running_best(np.take_along_axis(batch, order, 1))]
        else:  # a point must also beat the later points of the same cost
            is_unbeaten = batch >= np.maximum.accumulate(batch, 1)[:, last_at_cost]
            on_front = np.nonzero(_is_running_best(batch) & is_unbeaten)[1]
        hits[points] += np.bincount(on_front, minlength=len(points))
        total += len(batch)
    return hits / total


def _undominated(strengths: Strengths, costs: FloatArray, cost_errors: FloatArray) -> IntArray:
    """Returns the points that no other is sure to beat in both strength and cost."""
    weakest, strongest = strengths.plausible_range()
    max_costs, min_costs = (costs * np.exp(side * 3 * cost_errors) for side in (1, -1))
    order = np.argsort(max_costs)
    assured = np.append(-np.inf, np.maximum.accumulate(weakest[order]))
    surely_cheaper = np.searchsorted(max_costs[order], min_costs, "right")
    return np.flatnonzero(strongest >= assured[surely_cheaper])


def _is_running_best(strengths: FloatArray) -> BoolArray:
    """Returns whether each strength is above all before it, along the last axis."""
    is_best = np.ones(strengths.shape, bool)
    is_best[..., 1:] = strengths[..., 1:] > np.maximum.accumulate(strengths, -1)[..., :-1]
    return is_best


def _draw_error_ratios(rng: np.random.Generator, dofs: FloatArray, count: int) -> FloatArray:
    """Draws [count, dofs]: the ratio of a true standard error to its estimate."""
    dofs = np.where(dofs > 0, dofs, 1e9)
    return np.sqrt(dofs / rng.chisquare(dofs, (count, len(dofs))))
