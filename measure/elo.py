"""Elo ratings by the Bradley–Terry model: A beats B with odds of 10^((R_A − R_B) / 400).

A tournament, a ladder and a league differ only in who plays whom. Each passes its results to
`fit_elo`, and shows `EloFit.table`.

An interval is Wald's, for the difference from the anchor, and covers the luck of the games. It
treats a draw as a coin toss, so with many draws it is too wide. One scale assumes that strength is
transitive, and `overdispersion` measures how far it is not.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, rel_entr

from measure.intervals import BoolArray, FloatArray, Z

ELO_PER_LOGIT = 400 / math.log(10)
_TOLERANCE_LOGITS = 1e-10
_MAX_NEWTON_STEPS = 10_000


class PairResult(NamedTuple):
    """The games between two named players, counted from `player`'s side."""

    player: str
    opponent: str
    wins: float
    draws: float
    losses: float


class EloRating(NamedTuple):
    """One row of a ratings table. Its fields are the keys of `ratings` in JSON."""

    agent: str
    elo: float  # above the anchor
    elo_low: float  # the ends of its 95% interval
    elo_high: float
    rests_on_sweep: bool  # whether the games alone would put it infinitely far from the anchor


class EloFit(NamedTuple):
    """The fitted ratings of some players. The anchor comes first, at 0."""

    names: list[str]
    elos: FloatArray  # [players]
    covariance: FloatArray  # [players, players]
    rests_on_sweep: BoolArray  # [players]
    games: dict[str, int]  # by name, how many each played

    def table(self) -> list[EloRating]:
        """Returns each player's rating and its interval, best first."""
        half_widths = Z * np.sqrt(self.covariance.diagonal())
        columns = self.elos, self.elos - half_widths, self.elos + half_widths, self.rests_on_sweep
        rows = map(EloRating, self.names, *(column.tolist() for column in columns))
        return sorted(rows, key=lambda row: -row.elo)

    def above(self, base: str, players: Sequence[str]) -> tuple[FloatArray, FloatArray]:
        """Returns the Elo of `players` above the player `base`, and the covariance of that."""
        identity = np.eye(len(self.names))
        contrasts = identity[[*map(self.names.index, players)]] - identity[self.names.index(base)]
        return contrasts @ self.elos, contrasts @ self.covariance @ contrasts.T


def elo_of(score: float) -> float:
    """Returns the lead in Elo at which a player is expected to get `score`."""
    return ELO_PER_LOGIT * math.log(score / (1 - score))


def score_of(lead: float) -> float:
    """Returns the expected score of a player who is `lead` Elo above the opponent."""
    return float(expit(lead / ELO_PER_LOGIT))


def connected_to(results: Sequence[PairResult], anchor: str) -> list[PairResult]:
    """Returns the `results` whose players are linked to `anchor` by a chain of games."""
    names, points = _points_matrix(results, anchor)
    components = dict(zip(names, connected_components(points + points.T > 0)[1], strict=True))
    return [result for result in results if components[result.player] == components[anchor]]


def fit_elo(results: Iterable[PairResult], anchor: str, *, prior_draws: float = 0) -> EloFit:
    """Fits maximum-likelihood ratings to `results`, with `anchor` at 0. A draw is half a win.

    No maximum exists if some players took every point from the rest. Each such group is given
    at most one more game, a draw, spread over its pairs across the divides. A draw for each pair
    would rate a sweep of a large field below a near miss. The ratings beyond a divide are marked
    `rests_on_sweep`. Such a gap grows with the games, so it means "at least about this much".

    `prior_draws` makes the ratings a posterior's mode, after Coulom's BayesElo. In a round robin
    each player is taken to have drawn so many more games, shared among its opponents.

    A pair may come more than once. Raises ValueError if no games link some player to the anchor.
    """
    names, points = _points_matrix(list(results), anchor)
    games = points + points.T
    has_met = games > 0
    if connected_components(has_met)[0] > 1:
        raise ValueError(f"some players are linked to {anchor} by no chain of games")
    shares = has_met / has_met.sum(1, keepdims=True).clip(1)
    points = points + prior_draws * (shares + shares.T) / 4
    _, groups = connected_components(points > 0, connection="strong")
    is_across = has_met & (groups[:, None] != groups)
    crossings = np.bincount(groups, is_across.sum(1)).clip(1)[groups]  # of each player's group
    points = points + 0.5 * is_across / np.maximum.outer(crossings, crossings)
    logits, covariance = _maximise_likelihood(points)
    return EloFit(
        names,
        elos=ELO_PER_LOGIT * logits,
        covariance=ELO_PER_LOGIT**2 * covariance,
        rests_on_sweep=groups != groups[0],
        games=dict(zip(names, map(round, games.sum(1).tolist()), strict=True)),
    )


def overdispersion(fit: EloFit, results: Sequence[PairResult]) -> float:
    """Returns how far `results` stray from `fit`, as a multiple of the variance that luck gives.

    This is the deviance for each degree of freedom, and at least 1. It rises if strength is not
    transitive. A pair so unequal that the weaker expects under half a point can hardly stray, and
    counts for less than one degree. Each pair must come once.
    """
    elos = dict(zip(fit.names, fit.elos, strict=True))
    deviance, dof = 0.0, 1.0 - len(elos)
    for player, opponent, wins, draws, losses in results:
        lead, games = elos[player] - elos[opponent], wins + draws + losses
        deviance += 2 * rel_entr(wins + draws / 2, games * score_of(lead))
        deviance += 2 * rel_entr(losses + draws / 2, games * score_of(-lead))
        dof += min(1, 2 * games * score_of(-abs(lead))) ** 0.5
    return max(1.0, deviance / dof) if dof >= 1 else 1.0


def _points_matrix(results: Sequence[PairResult], anchor: str) -> tuple[list[str], FloatArray]:
    """Returns the players, the anchor first, and the points that each row took from each column."""
    names = list(dict.fromkeys([anchor, *(name for result in results for name in result[:2])]))
    index = {name: number for number, name in enumerate(names)}
    points = np.zeros((len(names), len(names)))
    for player, opponent, wins, draws, losses in results:
        points[index[player], index[opponent]] += wins + draws / 2
        points[index[opponent], index[player]] += losses + draws / 2
    return names, points


def _maximise_likelihood(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Returns strengths in logits, with player 0 at 0, and their covariance, by Newton's method."""
    games, strengths = points + points.T, np.zeros(len(points))
    for _ in range(_MAX_NEWTON_STEPS):
        expected = expit(strengths[:, None] - strengths)
        weights = games * expected * expected.T
        covariance = np.linalg.inv((np.diag(weights.sum(1)) - weights)[1:, 1:])
        step = covariance @ (points * expected.T - points.T * expected).sum(1)[1:]
        size = np.abs(step).max(initial=0)
        strengths[1:] += step / max(1, size)  # a long step can overshoot on lopsided results
        if size < _TOLERANCE_LOGITS:
            return strengths, np.pad(covariance, (1, 0))
    raise ArithmeticError("the Elo fit did not converge")
