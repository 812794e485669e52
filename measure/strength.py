"""The strength of designs, when both games and seeds are a matter of luck.

The arithmetic is on the *angle* of a rate, arcsin √rate. There the luck of n games has a variance
of 1 / 4n whatever the rate, so one spread between seeds can serve weak and strong designs alike.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from measure.factorial import Levels, Results, factorial
from measure.intervals import CONFIDENCE, student, wilson
from measure.regression import Vector

DRAWS = 1000
_LEAST_FREEDOM, _AMPLE_FREEDOM = 4, 10
_POOL_WEIGHT = 4  # in degrees of freedom, against a design's own spread
_NUMBERS_AT_ONCE = 2_000_000


class Basis(StrEnum):
    """Where a spread between seeds comes from."""

    REPEATS = "measured"
    MODEL = "estimated"  # from what the axes leave unexplained, which is likely to overstate it
    NONE = "unknown"


class Samples(NamedTuple):
    """One entry for each seed's result."""

    groups: Vector  # the design, or point, that it is a repeat of; numbered from 0
    rates: Vector
    games: Vector
    variances: Vector  # of its angle, from the luck of its games


class Spread(NamedTuple):
    variance: float  # of a design's angle from seed to seed
    freedom: float
    basis: Basis


NO_SPREAD = Spread(0.0, 0, Basis.NONE)


class Strengths(NamedTuple):
    """One entry for each group."""

    rates: Vector
    errors: Vector  # the standard errors of their angles
    freedom: Vector  # 0 if those are for the games alone

    def interval(self) -> tuple[Vector, Vector]:
        """Wilson's, for the number of games that would be as noisy if seeds were all alike."""
        games = 1 / (4 * self.errors**2)
        return wilson(self.rates * games, games, student(self.freedom))

    def draws(self) -> Iterator[Vector]:
        """What the true angles may be, in lots of [draws, groups]."""
        rng, angles = np.random.default_rng(0), angle(self.rates).astype(np.float32)
        freedoms, which = np.unique(self.freedom, return_inverse=True)
        lot = max(1, _NUMBERS_AT_ONCE // len(angles))
        for done in range(0, DRAWS, lot):
            count = min(lot, DRAWS - done)
            errors = (self.errors * _stretches(rng, freedoms, count)[:, which]).astype(np.float32)
            yield angles + errors * rng.standard_normal(errors.shape, np.float32)


def angle(rates: Vector) -> Vector:
    return np.arcsin(np.sqrt(rates))


def game_variances(rates: Vector, games: Vector, half_points: Vector) -> Vector:
    """Games that score a half are steadier. An extra win and loss keep this above 0."""
    eased = (rates * games + 1) / (games + 2)
    return (1 - half_points / (games + 2) / (4 * eased * (1 - eased))) / (4 * games)


def seed_spread(
    samples: Samples, levels: Levels, trials: Vector, trends: tuple[Vector, ...] = ()
) -> Spread:
    """From repeats, unless they are few and a fit to the samples' `levels` says far more."""
    measured = spread_of_repeats(samples, trials)
    if measured.freedom < _AMPLE_FREEDOM and levels:
        fit = factorial(levels, Results(angle(samples.rates), samples.variances, trends=trends)).fit
        freedom = fit.spare * _independent(trials)
        if freedom >= max(_LEAST_FREEDOM, 4 * measured.freedom):
            return Spread(fit.misfit, freedom, Basis.MODEL)
    return measured


def spread_of_repeats(samples: Samples, trials: Vector) -> Spread:
    excess, freedom = (part.sum() for part in _excess(samples))
    if not freedom:
        return NO_SPREAD
    return Spread(max(0.0, excess / freedom), max(1, freedom * _independent(trials)), Basis.REPEATS)


def pooled(samples: Samples, spread: Spread) -> Strengths:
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
    angles, variances, best = angle(strengths.rates), strengths.errors**2, strengths.rates.argmax()
    return angles[best] - angles <= margin * np.sqrt(variances[best] + variances)


def chances_of_best(strengths: Strengths) -> Vector:
    winners = np.concatenate([lot.argmax(1) for lot in strengths.draws()])
    return np.bincount(winners, minlength=len(strengths.rates)) / len(winners)


def _independent(trials: Vector) -> float:
    """The share of the samples that count towards degrees of freedom: one for each trial."""
    return len(np.unique(trials)) / len(trials)


def _excess(samples: Samples) -> tuple[Vector, Vector]:
    """By group: the sum of squares that the games do not explain, and its degrees of freedom."""
    groups, angles = samples.groups, angle(samples.rates)
    sizes = np.bincount(groups)
    squares = (angles - (np.bincount(groups, angles) / sizes)[groups]) ** 2
    return np.bincount(groups, squares - (1 - 1 / sizes[groups]) * samples.variances), sizes - 1


def _stretches(rng: np.random.Generator, freedoms: Vector, count: int) -> Vector:
    """[count, freedoms]: how much larger a true error may be than its estimate."""
    known = np.where(freedoms > 0, freedoms, 1e9)
    return np.sqrt(known / rng.chisquare(known, (count, len(known))))
