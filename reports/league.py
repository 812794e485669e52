"""Rates every design in Elo, for studies in which one opponent cannot tell them apart."""

from functools import cached_property

import numpy as np
import pandas as pd

from measure.elo import PairResult, fit_elo, overdispersion
from measure.intervals import Z
from measure.league import league_pairs
from measure.ranking import Standings, pareto_front
from measure.results import (
    COUNT_COLUMNS,
    TRANSFER,
    final_matches,
    league_order,
    player_name,
    to_rows,
    with_rates,
)
from measure.units import JOULES_PER_MWH
from reports.pooling import PooledResults

MOVE_COSTS = ["think_seconds_per_move", "joules_per_move"]
_PLAYING = ["think", "evaluate"]  # the ledger's phases


class League:
    """A design's seeds are one player, which is named after its first trial.

    Every design is rated, so no game is left out for having chosen a leader.
    """

    def __init__(self, pools: PooledResults) -> None:
        self._pools, self._study, self.anchor = pools, pools.study, pools.study.opponent
        self._names = pools.designs.trials.map(lambda trials: player_name(trials[0], None))
        pairings = [
            PairResult(*row) for row in self.pairings[[*PairResult._fields]].to_numpy().tolist()
        ]
        fitted = fit_elo(pairings, self.anchor)
        self.misfit = overdispersion(fitted, pairings)
        self._ratings = fitted._replace(covariance=self.misfit * fitted.covariance)

    @cached_property
    def pairings(self) -> pd.DataFrame:
        """Each pair once. A trial that is no longer in the study is left out."""
        study, finals = self._study, self._pools.finals
        places = map(player_name, finals.trial, finals.checkpoint)
        names = dict(zip(places, finals.design.map(self._names), strict=True))
        games = final_matches(study.trials, study.checkpoints, study.matches)
        is_fixed = ~games.opponent.str.startswith("trial:")
        games = games.assign(
            player=games.trial.map(self._pools.design_of).map(self._names),
            opponent=games.opponent.where(is_fixed, games.opponent.map(names)),
        )[games.purpose != TRANSFER].dropna(subset="opponent")
        is_turned = games.opponent.str.startswith("trial:") & (games.opponent < games.player)
        games = pd.concat([games[~is_turned], _turned(games[is_turned])])
        games = games[games.player != games.opponent]
        return with_rates(
            games.groupby(["player", "opponent"], as_index=False)[COUNT_COLUMNS].sum()
        )

    @cached_property
    def ratings(self) -> pd.DataFrame:
        """Of the designs and the fixed opponents, best first."""
        rows = [(name, *rating) for name, rating in self._ratings.best_first().items()]
        table = pd.DataFrame(rows, columns=["name", "elo", "elo_low", "elo_high", "rests_on_sweep"])
        return table.assign(games=table.name.map(self._both_ways.groupby("player").games.sum()))

    @cached_property
    def table(self) -> pd.DataFrame:
        """By design, best first."""
        designs = self._pools.designs
        table = self._names.to_frame("name").join(self.ratings.set_index("name"), on="name")
        standings = Standings(*self._ratings.above(self.anchor, list(table.name)))
        costs = designs.think_seconds_per_move.fillna(np.inf).to_numpy(float)
        return table.assign(
            think_seconds_per_move=designs.think_seconds_per_move,
            joules_per_move=self._joules_per_move(),
            may_be_best=standings.may_be_best(),
            chance_best=standings.chances_of_best(),
            on_front=np.isin(np.arange(len(table)), pareto_front(costs, table.elo.to_numpy())),
            chance_on_front=standings.chances_on_front(costs),
        ).sort_values("elo", ascending=False, kind="stable")

    @cached_property
    def families(self) -> pd.Series:
        """By design: its value of the first axis."""
        rows = to_rows(self._pools.parameters.iloc[:, :1].iloc[self.table.index])
        values, name = [next(iter(row), None) for row in rows], next(iter(self._study.axes), None)
        return pd.Series(values, self.table.index, object, name)

    @cached_property
    def champions(self) -> pd.DataFrame:
        """The best design of each family, beside that of the family that the space lists first."""
        table = self.table[~self.families.duplicated()]
        listed = next(iter(self._study.axes.values()), [])
        places = [
            listed.index(f) if f in listed else len(listed) for f in self.families[table.index]
        ]
        base = table.iloc[int(np.argmin(places))]
        leads, covariance = self._ratings.above(base["name"], list(table.name))
        radii = Z * np.sqrt(np.maximum(0, covariance.diagonal()))
        cost = MOVE_COSTS[bool(table.joules_per_move.notna().all())]
        return table.assign(
            is_base=table.name == base["name"],
            lead=leads,
            lead_low=leads - radii,
            lead_high=leads + radii,
            cost_ratio=table[cost] / base[cost],
        )

    @cached_property
    def finalists(self) -> pd.DataFrame:
        """The rows of those that all meet each other."""
        order, ranks = self._seeding
        return self.table[self.table.name.isin([order[rank] for rank in ranks])]

    @cached_property
    def shortfall(self) -> str | None:
        """What to say if some of the first round is still to be played."""
        (order, ranks), games = self._seeding, self._both_ways
        due = {(order[one], order[other]) for one, other in league_pairs(len(order), ranks)}
        missing = due - set(zip(games.player, games.opponent, strict=True))
        text = f"{len(missing):,} of the league's {len(due):,} pairings have not been played yet."
        return f"{text} `explore run` goes on with them." if missing else None

    @cached_property
    def _seeding(self) -> tuple[list[str], list[int]]:
        study = self._study
        designs, ranks = league_order(study.trials, study.checkpoints, study.matches, [*study.axes])
        return [player_name(trials[0], None) for trials in designs], ranks

    @cached_property
    def cross_table(self) -> pd.DataFrame:
        """Each finalist's games with each other."""
        games, names = self._both_ways, self.finalists.name
        return games[games.player.isin(names) & games.opponent.isin(names)]

    @cached_property
    def _both_ways(self) -> pd.DataFrame:
        games = self.pairings[["player", "opponent", *COUNT_COLUMNS]]
        return with_rates(pd.concat([games, _turned(games)], ignore_index=True))

    def _joules_per_move(self) -> pd.Series:
        """A move's time, at the power that its trial drew while it played."""
        ledger, finals = self._study.ledger, self._pools.finals
        playing = ledger[ledger.phase.isin(_PLAYING)].groupby("trial")
        sums = playing[["energy_mwh", "wall_seconds"]].sum(skipna=False).astype(float)
        watts = finals.trial.map(JOULES_PER_MWH * sums.energy_mwh / sums.wall_seconds)
        return (watts * finals.think_seconds_per_move).groupby(finals.design).mean()


def _turned(games: pd.DataFrame) -> pd.DataFrame:
    """The same games, from the other player's view."""
    names = {"player": "opponent", "opponent": "player", "wins": "losses", "losses": "wins"}
    return games.rename(columns=names)
