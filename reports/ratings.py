"""Rates a study's players in Elo: its checkpoints on a ladder, or its designs in a league."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from measure import ranking, results
from measure.elo import EloFit, EloRating, PairResult, connected_to, fit_elo, overdispersion
from measure.intervals import Z
from measure.league import league_pairs
from measure.results import COUNT_COLUMNS, LADDER, TRIAL_PREFIX, player_name, to_rows, with_rates
from measure.units import JOULES_PER_MWH
from reports.pooling import PooledResults

_MAX_CHECKPOINTS_WITHOUT_LADDER = 300  # the fit's time grows with the cube of this
_ELO_DRAWS = 2000
_PLAYING_PHASES = ["think", "evaluate"]


def _ratings_frame(fit: EloFit) -> pd.DataFrame:
    """Returns each player's `name`, rating, interval and `games`, best first."""
    table = pd.DataFrame(fit.table(), columns=EloRating._fields).rename(columns={"agent": "name"})
    return table.assign(games=table.name.map(fit.games))


class Ladder:
    """The ratings of checkpoints and fixed opponents.

    They come from fresh games if a ladder was played, and else from the evaluations of a random
    sample of trials. The games that chose the leaders flatter them, so the two are never mixed.
    """

    def __init__(self, pooled: PooledResults) -> None:
        self._study, rows = pooled.study, pooled.rows
        self._rows = rows.assign(name=list(map(player_name, rows.trial, rows.checkpoint)))
        self.is_played = bool((self._study.matches.purpose == LADDER).any())
        self.anchor = results.ANCHOR if self.is_played else self._study.opponent_label  # at 0 Elo
        pairs = self._fresh_results() if self.is_played else self._evaluation_results()
        self._fit = fit_elo(connected_to(pairs, self.anchor), self.anchor)
        self.ratings = _ratings_frame(self._fit)
        has_training = self._study.learns and len(rows) and rows.train_node_hours.notna().all()
        self.cost = "train_node_hours" if has_training else "node_hours"  # the x of its plot

    @cached_property
    def table(self) -> pd.DataFrame:
        """The ratings, with the trial, checkpoint, design and cost of each that is a checkpoint."""
        known = self._rows[["name", "trial", "checkpoint", "design", self.cost]]
        return self.ratings.merge(known.astype({"design": "Int64"}), "left")

    @property
    def opponents(self) -> pd.DataFrame:
        """The ratings of the fixed opponents."""
        return self.ratings[~self.ratings.name.str.startswith(TRIAL_PREFIX)]

    @cached_property
    def trained(self) -> pd.DataFrame:
        """The rows of the table that are trained checkpoints, and have a cost."""
        table = self.table
        return table[(table[self.cost] > 0) & ~results.is_untrained(table) & self._study.learns]

    def _fresh_results(self) -> list[PairResult]:
        matches = self._study.matches
        fresh = matches[matches.purpose.isin([results.CONFIRMATION, LADDER])]
        sums = fresh.groupby(["trial", "checkpoint", "opponent"])[results.TALLY_COLUMNS].sum()
        sums = results.distinct_counts(sums)[COUNT_COLUMNS]
        return [
            PairResult(player_name(trial, checkpoint), opponent, *counts)
            for (trial, checkpoint, opponent), *counts in sums.itertuples()
        ]

    def _evaluation_results(self) -> list[PairResult]:
        """Returns the evaluations of a sample of trials. Draws that are unknown count as losses."""
        if not self._study.is_rate:
            return []
        rows, limit = self._rows, _MAX_CHECKPOINTS_WITHOUT_LADDER
        trials = rows.trial.unique()
        count = max(1, limit * len(trials) // max(1, len(rows)))
        rows = rows[rows.trial.isin(np.random.default_rng(0).permutation(trials)[:count])]
        rows = rows.loc[results.subsample(rows.index, 2 * limit)]
        scores, opponent = rows.score.fillna(rows.win_rate), self.anchor
        distinct_games = rows.games * results.distinct_share(rows)
        return [
            PairResult(name, opponent, score * games, 0, (1 - score) * games)
            for name, score, games in zip(rows.name, scores, distinct_games, strict=True)
        ]


class League:
    """The ratings of all designs, for a study in which one opponent cannot tell them apart.

    A design's seeds are one player, which is named after its first trial. Every design is rated,
    so no game is left out for having chosen a leader. A *family* is a value of the first axis.

    One fit covers every game of the designs' last checkpoints, the evaluation's too. Its intervals
    cover the luck of the games, and not of training. A move's cost is its thinking time in the
    evaluation, or the energy of that, and leaves out training. `measure.league` has the schedule.
    """

    def __init__(self, pooled: PooledResults) -> None:
        study = pooled.study
        self._pooled, self._study = pooled, study
        self.anchor = study.opponent_label  # at 0 Elo
        self._names = pooled.designs.trials.map(_design_name)
        self.pairings = self._sum_pairings()  # the games of each pair of players, once for each
        evidence = results.distinct_counts(self.pairings)[[*PairResult._fields]]
        pairs = [PairResult(*row) for row in to_rows(evidence)]
        fit = fit_elo(pairs, self.anchor)
        self.overdispersion = overdispersion(fit, pairs)  # raises the variances for a poor fit
        self._fit = fit._replace(covariance=self.overdispersion * fit.covariance)
        self.ratings = _ratings_frame(self._fit)

        games = self.pairings[["player", "opponent", *results.TALLY_COLUMNS]]
        self._both_ways = with_rates(pd.concat([games, _swap_sides(games)], ignore_index=True))
        frames = study.trials, study.checkpoints, study.matches
        self._order = results.league_order(*frames, [*study.axes])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each design's rating, the cost of its moves and its chances, best first, by design."""
        think_seconds = self._pooled.designs.think_seconds_per_move
        table = self._names.to_frame("name").join(self.ratings.set_index("name"), on="name")
        elos, covariance = self._fit.above(self.anchor, list(table.name))
        rng = np.random.default_rng(0)
        draws = rng.multivariate_normal(elos, covariance, _ELO_DRAWS, method="cholesky")
        chances = ranking.chances_of_best(draws)
        costs = think_seconds.fillna(np.inf).to_numpy(float)
        return table.assign(
            think_seconds_per_move=think_seconds,
            joules_per_move=self._joules_per_move(),
            may_be_best=ranking.may_be_best(chances, int(elos.argmax())),
            chance_best=chances,
            on_front=np.isin(np.arange(len(table)), ranking.pareto_front(costs, table.elo)),
            chance_on_front=ranking.chances_on_front(draws, costs),
        ).sort_values("elo", ascending=False, kind="stable")

    @cached_property
    def families(self) -> pd.Series:
        """Each design's value of the first axis, in the table's order and named after the axis."""
        rows = to_rows(self._pooled.parameters.iloc[self.table.index].iloc[:, :1])
        values, name = [next(iter(row), None) for row in rows], next(iter(self._study.axes), None)
        return pd.Series(values, self.table.index, object, name)

    @cached_property
    def best_by_family(self) -> pd.DataFrame:
        """The best design of each family, compared with that of the family that is listed first."""
        table = self.table[~self.families.duplicated()]
        declared = next(iter(self._study.axes.values()), [])
        positions = [
            declared.index(family) if family in declared else len(declared)
            for family in self.families[table.index]
        ]
        base = table.iloc[int(np.argmin(positions))]
        leads, covariance = self._fit.above(base["name"], list(table.name))
        half_widths = Z * np.sqrt(np.maximum(0, covariance.diagonal()))
        has_energy = table.joules_per_move.notna().all()
        cost = "joules_per_move" if has_energy else "think_seconds_per_move"
        return table.assign(
            is_base=table.name == base["name"],
            lead=leads,
            lead_low=leads - half_widths,
            lead_high=leads + half_widths,
            cost_ratio=table[cost] / base[cost],
        )

    @cached_property
    def finalists(self) -> pd.DataFrame:
        """The table's rows for the designs that play a round robin."""
        designs, ranks = self._order
        return self.table[self.table.name.isin([_design_name(designs[rank]) for rank in ranks])]

    @cached_property
    def cross_table(self) -> pd.DataFrame:
        """Each finalist's games with each other finalist."""
        games, names = self._both_ways, self.finalists.name
        return games[games.player.isin(names) & games.opponent.isin(names)]

    @cached_property
    def unplayed_warning(self) -> str | None:
        """A sentence that says how much of the first round is still to be played, if any is."""
        names = [_design_name(trials) for trials in self._order.designs]
        due = {(names[a], names[b]) for a, b in league_pairs(len(names), self._order.finalists)}
        missing = due - set(zip(self._both_ways.player, self._both_ways.opponent, strict=True))
        text = f"{len(missing):,} of the league's {len(due):,} pairings have not been played yet."
        return f"{text} `explore run` goes on with them." if missing else None

    def _sum_pairings(self) -> pd.DataFrame:
        """Sums the games of each pair. A trial that is no longer in the study is left out."""
        study, last_rows = self._study, self._pooled.last_rows
        checkpoints = map(player_name, last_rows.trial, last_rows.checkpoint)
        names = dict(zip(checkpoints, last_rows.design.map(self._names), strict=True))
        games = results.final_matches(study.trials, study.checkpoints, study.matches)
        is_fixed = ~games.opponent.str.startswith(TRIAL_PREFIX)
        games = games.assign(
            player=games.trial.map(self._pooled.design_of).map(self._names),
            opponent=games.opponent.where(is_fixed, games.opponent.map(names)),
        )[games.purpose != results.TRANSFER].dropna(subset="opponent")
        is_reversed = games.opponent.str.startswith(TRIAL_PREFIX) & (games.opponent < games.player)
        games = pd.concat([games[~is_reversed], _swap_sides(games[is_reversed])])
        pairs = games[games.player != games.opponent].groupby(["player", "opponent"])
        return with_rates(pairs[results.TALLY_COLUMNS].sum().reset_index())

    def _joules_per_move(self) -> pd.Series:
        """Returns by design a move's time × the power that its trial drew while it played."""
        ledger, last_rows = self._study.ledger, self._pooled.last_rows
        playing = ledger[ledger.phase.isin(_PLAYING_PHASES)].groupby("trial")
        sums = playing[["energy_mwh", "wall_seconds"]].sum(skipna=False).astype(float)
        watts = last_rows.trial.map(JOULES_PER_MWH * sums.energy_mwh / sums.wall_seconds)
        return (watts * last_rows.think_seconds_per_move).groupby(last_rows.design).mean()


def _design_name(trials: Sequence[int]) -> str:
    return player_name(trials[0], None)


def _swap_sides(games: pd.DataFrame) -> pd.DataFrame:
    """Returns the same games, counted from the other player's side."""
    names = {"player": "opponent", "opponent": "player", "wins": "losses", "losses": "wins"}
    return games.rename(columns=names)
