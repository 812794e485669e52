"""The strength of designs, when both games and seeds are a matter of luck.

The arithmetic is on the *angle* of a rate, arcsin √rate. There the luck of n games has a variance
of 1 / 4n whatever the rate, so one spread between seeds can serve weak and strong designs alike.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from measure.anova import DesignResults, Levels, fit_anova
from measure.intervals import CONFIDENCE, Z, arcsine, t_quantile, wilson_interval
from measure.regression import Vector

DRAWS = 1000
_LEAST_FREEDOM, _AMPLE_FREEDOM = 4, 10
_POOL_WEIGHT = 4  # in degrees of freedom, against a design's own spread
_NUMBERS_AT_ONCE = 2_000_000


class VarianceBasis(StrEnum):
    """Where a spread between seeds comes from."""

    REPEATS = "measured"
    MODEL = "estimated"  # from what the axes leave unexplained, which is likely to overstate it
    NONE = "unknown"


class SeedResults(NamedTuple):
    """One entry for each seed's result."""

    groups: Vector  # the design, or point, that it is a repeat of; numbered from 0
    rates: Vector
    games: Vector
    variances: Vector  # of its angle, from the luck of its games


class SeedVariance(NamedTuple):
    variance: float  # of a design's angle from seed to seed
    freedom: float
    basis: VarianceBasis


NO_SPREAD = SeedVariance(0.0, 0, VarianceBasis.NONE)


class Strengths(NamedTuple):
    """One entry for each group."""

    rates: Vector
    errors: Vector  # the standard errors of their angles
    freedom: Vector  # 0 if those are for the games alone

    def interval(self) -> tuple[Vector, Vector]:
        """Wilson's, for the number of games that would be as noisy if seeds were all alike."""
        games = 1 / (4 * self.errors**2)
        return wilson_interval(self.rates * games, games, t_quantile(self.freedom))

    def draws(self) -> Iterator[Vector]:
        """What the true angles may be, in lots of [draws, groups]."""
        rng, angles = np.random.default_rng(0), arcsine(self.rates).astype(np.float32)
        freedoms, which = np.unique(self.freedom, return_inverse=True)
        lot = max(1, _NUMBERS_AT_ONCE // len(angles))
        for done in range(0, DRAWS, lot):
            count = min(lot, DRAWS - done)
            errors = (self.errors * _stretches(rng, freedoms, count)[:, which]).astype(np.float32)
            yield angles + errors * rng.standard_normal(errors.shape, np.float32)


def seed_spread(
    samples: SeedResults, levels: Levels, trials: Vector, trends: tuple[Vector, ...] = ()
) -> SeedVariance:
    """From repeats, unless they are few and a fit to the samples' `levels` says far more."""
    measured = spread_of_repeats(samples, trials)
    if measured.freedom < _AMPLE_FREEDOM and levels:
        fit = fit_anova(
            levels, DesignResults(arcsine(samples.rates), samples.variances, trends=trends)
        ).fit
        freedom = fit.spare * _independent(trials)
        if freedom >= max(_LEAST_FREEDOM, 4 * measured.freedom):
            return SeedVariance(fit.misfit, freedom, VarianceBasis.MODEL)
    return measured


def spread_of_repeats(samples: SeedResults, trials: Vector) -> SeedVariance:
    excess, freedom = (part.sum() for part in _excess(samples))
    if not freedom:
        return NO_SPREAD
    return SeedVariance(
        max(0.0, excess / freedom), max(1, freedom * _independent(trials)), VarianceBasis.REPEATS
    )


def pool_seeds(samples: SeedResults, spread: SeedVariance) -> Strengths:
    """All of a group's games count alike. Seeds that differ more than most widen its interval."""
    groups, (excess, freedom) = samples.groups, _excess(samples)
    own = (_POOL_WEIGHT * spread.variance + excess) / (_POOL_WEIGHT + freedom)
    games = np.bincount(groups, samples.games)
    variances = samples.variances + np.maximum(own, spread.variance)[groups]
    return Strengths(
        rates=(np.bincount(groups, samples.rates * samples.games) / games).round(14).clip(0, 1),
        errors=np.sqrt(np.bincount(groups, samples.games**2 * variances)) / games,
        freedom=np.full(len(games), float(spread.freedom)),
    )


def may_be_best(strengths: Strengths) -> Vector:
    """Gupta's subset: it holds the truly best design 95 times in 100, however many there are."""
    count, rng, draws = len(strengths.rates), np.random.default_rng(0), 40 * DRAWS
    if count == 1:
        return np.ones(1, bool)
    luckiest = ndtri(rng.random(draws) ** (1 / (count - 1)))  # the largest of so many normals
    leads = (luckiest - rng.standard_normal(draws)) / np.sqrt(2)
    margin = np.quantile(leads * _stretches(rng, strengths.freedom[:1], draws)[:, 0], CONFIDENCE)
    angles, variances, best = (
        arcsine(strengths.rates),
        strengths.errors**2,
        strengths.rates.argmax(),
    )
    return angles[best] - angles <= margin * np.sqrt(variances[best] + variances)


def chances_of_best(strengths: Strengths) -> Vector:
    winners = np.concatenate([lot.argmax(1) for lot in strengths.draws()])
    return np.bincount(winners, minlength=len(strengths.rates)) / len(winners)


def _independent(trials: Vector) -> float:
    """The share of the samples that count towards degrees of freedom: one for each trial."""
    return len(np.unique(trials)) / len(trials)


def _excess(samples: SeedResults) -> tuple[Vector, Vector]:
    """By group: the sum of squares that the games do not explain, and its degrees of freedom."""
    groups, angles = samples.groups, arcsine(samples.rates)
    sizes = np.bincount(groups)
    squares = (angles - (np.bincount(groups, angles) / sizes)[groups]) ** 2
    return np.bincount(groups, squares - (1 - 1 / sizes[groups]) * samples.variances), sizes - 1


def _stretches(rng: np.random.Generator, freedoms: Vector, count: int) -> Vector:
    """[count, freedoms]: how much larger a true error may be than its estimate."""
    known = np.where(freedoms > 0, freedoms, 1e9)
    return np.sqrt(known / rng.chisquare(known, (count, len(known))))


# Pareto fronts of strength against cost.

_FAR = 1.5  # intervals' radii: two points this far apart on both sides hardly ever change places


def pareto_front(costs: ArrayLike, strengths: ArrayLike) -> NDArray[np.intp]:
    """The indices, cheapest first, of the points that are stronger than all that cost no more.

    Of points equal in both, the first stands for all.
    """
    strengths = np.asarray(strengths, float)
    order = np.lexsort((-strengths, np.asarray(costs, float)))
    return order[_is_record(strengths[order])]


def chances_on_front(costs: Vector, cost_errors: Vector, strengths: Strengths) -> Vector:
    """How often each point is on the front, when all are drawn anew within their errors.

    `cost_errors` are those of the costs' logarithms.
    """
    near = _contenders(costs, cost_errors, strengths)
    near = near[np.argsort(costs[near], kind="stable")]
    costs_near, errors = costs[near], cost_errors[near]
    rng, hits = np.random.default_rng(1), np.zeros(len(costs))
    is_last_at_cost = np.append(np.diff(costs_near) > 0, True)
    for lot in Strengths(*(column[near] for column in strengths)).draws():
        if errors.any():
            order = np.argsort(costs_near * np.exp(errors * rng.standard_normal(lot.shape)))
            found = order[_is_record(np.take_along_axis(lot, order, 1))]
        else:
            found = np.nonzero(_is_best_at_its_cost(lot, is_last_at_cost))[1]
        hits[near] += np.bincount(found, minlength=len(near))
    return hits / DRAWS


def _contenders(costs: Vector, cost_errors: Vector, strengths: Strengths) -> NDArray[np.intp]:
    """Leaves out the points that some other is sure to beat."""
    angles, reach = (
        arcsine(strengths.rates),
        _FAR * t_quantile(strengths.freedom) * strengths.errors,
    )
    dearest, cheapest = (costs * np.exp(side * 3 * cost_errors) for side in (1, -1))
    order = np.argsort(dearest)
    sure = np.append(-np.inf, np.maximum.accumulate((angles - reach)[order]))
    return np.flatnonzero(
        angles + reach >= sure[np.searchsorted(dearest[order], cheapest, "right")]
    )


def _is_record(strengths: Vector) -> Vector:
    """Whether each is above all before it, along the last axis."""
    records = np.ones(strengths.shape, bool)
    records[..., 1:] = strengths[..., 1:] > np.maximum.accumulate(strengths, -1)[..., :-1]
    return records


def _is_best_at_its_cost(lot: Vector, is_last_at_cost: Vector) -> Vector:
    """A record that a later point of the same cost breaks is not on the front."""
    ends = np.flatnonzero(is_last_at_cost)
    own_ends = ends[np.searchsorted(ends, np.arange(lot.shape[1]))]
    return _is_record(lot) & (lot >= np.maximum.accumulate(lot, 1)[:, own_ends])


# What a league's ratings say about who is best, and who is best for the cost.

_DRAWS = 2000
_RISK = 0.05


class Standings(NamedTuple):
    elos: Any
    covariance: Any

    def may_be_best(self) -> Any:
        """A set that holds the truly best player 95 times in 100, by Bonferroni's bound."""
        variances = self.covariance.diagonal()
        errors = np.sqrt(np.maximum(0, variances[:, None] + variances - 2 * self.covariance))
        sure = ndtri(1 - _RISK / max(1, len(self.elos) - 1))
        return (self.elos - self.elos[:, None] <= sure * errors).all(axis=1)

    def chances_of_best(self) -> Any:
        return np.bincount(self._drawn().argmax(axis=1), minlength=len(self.elos)) / _DRAWS

    def chances_on_front(self, costs: Any) -> Any:
        """Of being stronger than all that cost less. The costs are taken as exact."""
        order = np.argsort(costs, kind="stable")
        drawn = self._drawn()[:, order]
        return (drawn == np.maximum.accumulate(drawn, axis=1)).mean(axis=0)[np.argsort(order)]

    def _drawn(self) -> Any:
        rng = np.random.default_rng(0)
        return rng.multivariate_normal(self.elos, self.covariance, _DRAWS, method="cholesky")


class MeanEstimates(NamedTuple):
    """Over seeds, with the radii of their 95% intervals."""

    means: Vector
    radii: Vector


def mean_over_seeds(values: Vector, variances: Vector, *, pooled: bool = True) -> MeanEstimates:
    """Both are [seeds, points], and `variances` are those that the luck of the games explains.

    What is left of the seeds' scatter gets Student's quantile. Pool it if the points scatter alike.
    """
    seeds, known = len(values), variances.mean(0)
    excess = values.var(0, ddof=1) - known if seeds > 1 else np.zeros_like(known)
    excess = np.maximum(0, excess.mean() if pooled else excess)
    radii = np.sqrt((Z**2 * known + t_quantile(seeds - 1) ** 2 * excess) / seeds)
    return MeanEstimates(values.mean(0), radii)
