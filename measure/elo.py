"""Elo ratings by the Bradley–Terry model: A beats B with odds of 10^((R_A − R_B) / 400)."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, rel_entr

from measure.intervals import Z


class Rating(NamedTuple):
    """Relative to the anchor, with a 95% interval."""

    elo: float
    low: float
    high: float
    rests_on_sweep: bool  # the games alone would put it infinitely far from the anchor


class EloFit(NamedTuple):
    """One entry for each player, the anchor first."""

    names: list[str]
    elos: Any
    covariance: Any
    rest_on_sweep: Any

    def best_first(self) -> dict[str, Rating]:
        elos, radii = self.elos.tolist(), (Z * np.sqrt(self.covariance.diagonal())).tolist()
        rows = zip(self.names, elos, radii, self.rest_on_sweep.tolist(), strict=True)
        return {
            name: Rating(elo, elo - radius, elo + radius, swept)
            for name, elo, radius, swept in sorted(rows, key=lambda row: -row[1])
        }

    def above(self, base: str, players: Sequence[str]) -> tuple[Any, Any]:
        """These players' leads over another, and the covariance of the leads."""
        picks = np.eye(len(self.names))
        picks = picks[list(map(self.names.index, players))] - picks[self.names.index(base)]
        return picks @ self.elos, picks @ self.covariance @ picks.T


class PairResult(NamedTuple):
    player: str
    opponent: str
    wins: float
    draws: float
    losses: float


def overdispersion(ratings: EloFit, pairings: Sequence[PairResult]) -> float:
    """How far the results stray from the ratings, as a multiple of the variance that luck gives.

    It is the deviance for each degree of freedom, and at least 1. It rises if strength is not
    transitive. A pair so unequal that the weaker expects under half a point can hardly stray, and
    counts for less than one degree. Each pair must come once.
    """
    elos = dict(zip(ratings.names, ratings.elos, strict=True))
    deviance, freedom = 0.0, 1.0 - len(elos)
    for player, opponent, wins, draws, losses in pairings:
        lead, games = elos[player] - elos[opponent], wins + draws + losses
        deviance += 2 * rel_entr(wins + draws / 2, games * score_of(lead))
        deviance += 2 * rel_entr(losses + draws / 2, games * score_of(-lead))
        freedom += min(1, 2 * games * score_of(-abs(lead))) ** 0.5
    return max(1.0, deviance / freedom) if freedom >= 1 else 1.0


_ELO_PER_LOGIT = 400 / math.log(10)
_TOLERANCE = 1e-10  # logits
_MAX_STEPS = 10_000


def elo_of(score: float) -> float:
    """The lead that is expected to score this."""
    return _ELO_PER_LOGIT * math.log(score / (1 - score))


def score_of(lead: float) -> float:
    """What that lead is expected to score."""
    return float(expit(lead / _ELO_PER_LOGIT))


def connected_to(pairings: Sequence[PairResult], anchor: str) -> list[PairResult]:
    """Those that a chain of games links to the anchor."""
    names, points = _points(pairings, anchor)
    islands = dict(zip(names, connected_components(points + points.T > 0)[1], strict=True))
    return [pairing for pairing in pairings if islands[pairing.player] == islands[anchor]]


def fit_elo(pairings: Iterable[PairResult], anchor: str, *, prior_draws: float = 0) -> EloFit:
    """The maximum-likelihood ratings. A draw is half a win for each side.

    No maximum exists if some players took every point from the rest. Each such group is given
    at most one more game, a draw, spread over its pairs across the divides. A draw for each pair
    would rate a sweep of a large field below a near miss. Other results are fitted as they are.

    With a prior the ratings are the posterior's mode, after Coulom's BayesElo: in a round robin
    each player is taken to have drawn so many more games, shared equally among its opponents.
    """
    names, points = _points(list(pairings), anchor)
    has_met = points + points.T > 0
    if connected_components(has_met)[0] > 1:
        raise ValueError(f"some players are linked to {anchor} by no chain of games")
    shares = has_met / has_met.sum(1, keepdims=True).clip(1)
    points = points + prior_draws * (shares + shares.T) / 4
    _, classes = connected_components(points > 0, connection="strong")
    is_across = has_met & (classes[:, None] != classes)
    crossings = np.bincount(classes, is_across.sum(1)).clip(1)[classes]  # of each player's class
    logits, covariance = _maximise(
        points + 0.5 * is_across / np.maximum.outer(crossings, crossings)
    )
    return EloFit(
        names, _ELO_PER_LOGIT * logits, _ELO_PER_LOGIT**2 * covariance, classes != classes[0]
    )


def _points(pairings: Sequence[PairResult], anchor: str) -> tuple[list[str], Any]:
    """The players, the anchor first, and what each took from each."""
    names = list(dict.fromkeys([anchor, *(name for pairing in pairings for name in pairing[:2])]))
    numbers = {name: number for number, name in enumerate(names)}
    points = np.zeros((len(names), len(names)))
    for player, opponent, wins, draws, losses in pairings:
        points[numbers[player], numbers[opponent]] += wins + draws / 2
        points[numbers[opponent], numbers[player]] += losses + draws / 2
    return names, points


def _maximise(points: Any) -> tuple[Any, Any]:
    """Strengths in logits with player 0 at 0, and their covariance, by Newton's method."""
    games, strengths = points + points.T, np.zeros(len(points))
    for _ in range(_MAX_STEPS):
        expected = expit(strengths[:, None] - strengths)
        weights = games * expected * expected.T
        covariance = np.linalg.inv((np.diag(weights.sum(1)) - weights)[1:, 1:])
        step = covariance @ (points * expected.T - points.T * expected).sum(1)[1:]
        size = np.abs(step).max(initial=0)
        strengths[1:] += step / max(1, size)  # a long step can overshoot on lopsided results
        if size < _TOLERANCE:
            return strengths, np.pad(covariance, (1, 0))
    raise ArithmeticError("the Elo fit did not converge")
