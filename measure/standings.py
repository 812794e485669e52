"""What a league's ratings say about who is best, and who is best for the cost."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, rel_entr

from measure.elo import Pairing, Ratings, score_of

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


def misfit(ratings: Ratings, pairings: Sequence[Pairing]) -> float:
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
