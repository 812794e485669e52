"""Rates checkpoints in Elo, and fits Elo against the cost of their training."""

from functools import cached_property

import numpy as np
import pandas as pd

from measure.cost_to_target import EloLine, LineCrossing, fit_elo_line
from measure.elo import EloFit, PairResult, connected_to, fit_elo
from measure.results import (
    ANCHOR,
    CONFIRMATION,
    COUNT_COLUMNS,
    LADDER,
    is_untrained,
    player_name,
    subsample,
)
from reports.pooling import PooledResults

_MOST_WITHOUT_LADDER = 300  # checkpoints; the fit's time grows with the cube of this


class Ladder:
    """From fresh games if a ladder was played, and else from the evaluations of a fair sample.

    The games that chose the leaders flatter them, so those are never mixed with the ladder's.
    """

    def __init__(self, pools: PooledResults) -> None:
        self._study, rows = pools.study, pools.rows
        self._rows = rows.assign(name=list(map(player_name, rows.trial, rows.checkpoint)))
        self.is_played = bool((self._study.matches.purpose == LADDER).any())
        pairings = self._fresh_pairings() if self.is_played else self._evaluations()
        self.anchor = ANCHOR if self.is_played else self._study.opponent
        self._pairings = connected_to(pairings, self.anchor)
        self._ratings: EloFit = fit_elo(self._pairings, self.anchor)
        has_training = self._study.learns and len(rows) and rows.train_node_hours.notna().all()
        self.cost = "train_node_hours" if has_training else "node_hours"

    @cached_property
    def table(self) -> pd.DataFrame:
        """Best first. A fixed opponent has no trial."""
        games: dict[str, float] = dict.fromkeys(self._ratings.names, 0)
        for player, opponent, *counts in self._pairings:
            games[player] += sum(counts)
            games[opponent] += sum(counts)
        rows = [
            (name, *rating, round(games[name]))
            for name, rating in self._ratings.best_first().items()
        ]
        columns = ["name", "elo", "elo_low", "elo_high", "rests_on_sweep", "games"]
        known = self._rows[["name", "trial", "checkpoint", "design", self.cost]]
        return pd.DataFrame(rows, columns=columns).merge(known.astype({"design": "Int64"}), "left")

    @property
    def opponents(self) -> pd.DataFrame:
        return self.table[~self.table.name.str.startswith("trial:")]

    @cached_property
    def trained(self) -> pd.DataFrame:
        """The checkpoints that the line is fitted to."""
        table = self.table
        return table[(table[self.cost] > 0) & ~is_untrained(table) & self._study.learns]

    def line(self, above: str | None = None) -> EloLine | None:
        rows = self.trained
        elos, covariance = self._ratings.above(above or self.anchor, list(rows.name))
        trials, designs = rows[["trial", "design"]].to_numpy(int).T
        return fit_elo_line(rows[self.cost].to_numpy(float), elos, covariance, trials, designs)

    def cost_of(self, lead: float, opponent: str) -> LineCrossing | None:
        """Of being so many Elo above an opponent."""
        line = self.line(opponent) if opponent in self._ratings.names else None
        return line and line.crossing(lead)

    def _fresh_pairings(self) -> list[PairResult]:
        fresh = self._study.matches[self._study.matches.purpose.isin([CONFIRMATION, LADDER])]
        sums = fresh.groupby(["trial", "checkpoint", "opponent"])[COUNT_COLUMNS].sum()
        return [
            PairResult(player_name(trial, checkpoint), opponent, *counts)
            for (trial, checkpoint, opponent), *counts in sums.itertuples()
        ]

    def _evaluations(self) -> list[PairResult]:
        """Draws that are unknown count as losses."""
        rows = self._rows
        trials = rows.trial.unique()
        count = max(1, _MOST_WITHOUT_LADDER * len(trials) // max(1, len(rows)))
        rows = rows[rows.trial.isin(np.random.default_rng(0).permutation(trials)[:count])]
        rows = rows.loc[subsample(rows.index, 2 * _MOST_WITHOUT_LADDER)]
        scores, opponent = rows.score.fillna(rows.win_rate), self._study.opponent
        return [
            PairResult(name, opponent, score * games, 0, (1 - score) * games)
            for name, score, games in zip(rows.name, scores, rows.games, strict=True)
        ]
