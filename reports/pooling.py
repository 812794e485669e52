"""Sets each design's observed results beside the model's: at its end, and at each checkpoint.

Counts, rates and costs are pooled over the space's own runs of a design. Its `strength`, from `low`
to `high`, is what the model of strength expects of a new seed. Fresh games never change either.
"""

from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from measure import ranking, results
from measure.intervals import IntArray, wilson_interval
from measure.results import (
    INHERITED_COSTS,
    RATE_COLUMNS,
    TALLY_COLUMNS,
    is_untrained,
    pooled_rates,
)
from measure.stages import distinct_games
from measure.standings import Standings
from reports.data import StudyData, with_intervals

FRONT_COSTS = ["node_hours", "energy_mwh", "think_seconds_per_move"]  # each has a Pareto front
TRAINING_COSTS = ["train_seconds", "node_hours", "energy_mwh"]
_MIN_REPEATS, _MIN_SPARE_DESIGNS = 2, 4  # from which the spread between seeds is known
_POINTS_AT_ONCE = 2000  # whose draws are summarised together
_CHECKPOINT_COLUMNS = ["trial", "checkpoint", "state", *TALLY_COLUMNS, "games", *RATE_COLUMNS]
_CHECKPOINT_COLUMNS += [*FRONT_COSTS, "train_seconds", "train_node_hours"]


class SeedSpread(StrEnum):
    """Where the model's variance between seeds comes from. JSON has it as `seed_spread`."""

    MEASURED = "measured"  # on repeats
    ESTIMATED = "estimated"  # from what the axes leave unexplained
    UNKNOWN = "unknown"  # so it is the prior's


class PooledResults:
    """A study's results by design. `design_of` has each trial's design number, by trial.

    `own_rows` are the checkpoints that have a result. Each has its `design`, its `strength` by the
    objective's metric, `has_origin`, and the costs of its own trial so far. `rows` add the costs of
    the trial's origin, without which a trial that starts from a checkpoint would look cheap.
    """

    def __init__(self, study: StudyData) -> None:
        self.study, self.standings = study, Standings(study.results)
        self.design_of, self.parameters = self.standings.design_of, self.standings.parameters
        rows = study.checkpoints[_CHECKPOINT_COLUMNS]
        rows = rows.assign(strength=study.checkpoints[study.metric])
        rows = rows.dropna(subset="strength").reset_index(drop=True)
        self.own_rows = rows.assign(
            design=rows.trial.map(self.design_of),
            has_origin=rows.trial.isin(study.origins.trial),
        )
        inherited = study.origins.set_index("trial")[INHERITED_COSTS]
        inherited = inherited.reindex(rows.trial, fill_value=0).set_axis(rows.index)
        self.rows = self.own_rows.assign(**rows[INHERITED_COSTS] + inherited)

    @cached_property
    def last_rows(self) -> pd.DataFrame:
        """The last of `rows` for each complete trial."""
        return results.final_checkpoints(self.rows)

    def of_complete_trials(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns the `rows` whose trial is complete and has a result."""
        return rows[rows.trial.isin(self.last_rows.trial)]

    @cached_property
    def seed_spread(self) -> SeedSpread:
        ends = self.standings.rows[self.standings.rows.is_last]
        if len(ends) - ends.design.nunique() >= _MIN_REPEATS:
            return SeedSpread.MEASURED
        levels = self.parameters.nunique(dropna=False)
        has_spare = len(ends) - 1 - (levels - 1).sum() >= _MIN_SPARE_DESIGNS
        return SeedSpread.ESTIMATED if has_spare else SeedSpread.UNKNOWN

    @cached_property
    def untrained(self) -> float | None:
        """The mean strength of all untrained networks, if any were tested."""
        strengths = self.rows.strength[
            is_untrained(self.rows) & ~self.rows.index.isin(self.last_rows.index)
        ]
        return float(strengths.mean()) if len(strengths) else None

    @cached_property
    def designs(self) -> pd.DataFrame:
        """The designs that have a complete trial, by number, in the order of the standings.

        Beside the columns of `points`, each has its `untrained` strength, its `lost_seeds` and
        `finals_seeds`, `may_be_best`, `chance_best`, its strength on `fresh` games, and any
        `playoff_score`. Its costs are of whole trials, and its strength is at any horizon.
        """
        standings, trials, order = self.standings, self.study.trials, self.standings.order
        designs = self._pool(self.last_rows.assign(stage=standings.end)).set_index("design")
        designs = designs.loc[order].drop(columns=["stage", "assured", "train_seconds"])
        if len(speeds := self.speeds.mean()):
            designs = designs.join(speeds)
        if standings.has_horizon and len(order):
            value, low, high = standings.expected(order, standings.objective_stage)
            designs = designs.assign(strength=value, low=low, high=high)
        if standings.has_playoff:
            scores = zip(
                with_intervals("playoff_score"), standings.expected(order, -1), strict=True
            )
            designs = designs.assign(**dict(scores))
        untrained = self.of_complete_trials(self.rows[is_untrained(self.rows)])
        everyone = self.study.results.trials
        is_final = everyone.trial.isin(self.study.results.finals.index)
        is_lost = (everyone.state == "failed") | everyone.trial.isin(
            trials.trial[trials.state == "pruned"]
        )
        lost, finalists = (
            self.design_of[everyone.trial[rows]].value_counts().reindex(order, fill_value=0)
            for rows in (is_lost, is_final & (everyone.state == "complete"))
        )
        chances = standings.chances if len(order) else np.zeros(0)
        return designs.assign(
            untrained=self._observed(untrained, untrained.design),
            lost_seeds=lost,
            finals_seeds=finalists,
            may_be_best=ranking.may_be_best(chances, order[0])[order] if len(order) else False,
            chance_best=chances[order],
        ).join(self._fresh_results())

    @cached_property
    def speeds(self) -> DataFrameGroupBy:
        """The speeds of the complete trials that simulate games, grouped by design."""
        trials = self.study.trials.set_index("trial").loc[self.last_rows.trial]
        speeds = trials.reindex(columns=results.SPEED_COLUMNS).dropna(subset="games_per_second")
        return speeds.groupby(self.design_of)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Each design at each trained checkpoint: the candidates for a Pareto front.

        Each has its `stage` in the model, its counts, `trials`, `strength`, the strengths that were
        `observed` and that are `assured`, and mean costs. Those are of training alone, if known.
        """
        return self._pool(self._training_alone(self.rows))

    @cached_property
    def budget_costs(self) -> pd.DataFrame:
        """By design, the TRAINING_COSTS of one budget, for those that train and can finish."""
        rows = self._training_alone(self.own_rows)
        rows = rows[(rows.state != "failed") & (rows.train_node_hours != 0)]
        rows = rows.drop_duplicates("trial", keep="last")
        budgets = 2 ** self.standings.doublings[rows.stage.to_numpy(int)]
        costs = rows[TRAINING_COSTS].astype(float).div(budgets, axis=0)
        return costs.where(costs > 0).groupby(rows.design).mean()

    def _training_alone(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns the `rows` that have a `stage`, without the cost of evaluation if it is known."""
        rows = rows.merge(self.standings.rows[["trial", "checkpoint", "stage"]])
        shares = (rows.train_node_hours / rows.node_hours).where(rows.train_node_hours > 0)
        return rows.assign(**rows[["node_hours", "energy_mwh"]].mul(shares.fillna(1), axis=0))

    def _observed(self, rows: pd.DataFrame, groups: pd.Series | IntArray) -> pd.Series:
        """Returns by `groups` the rate over all the games of `rows`, or their mean number."""
        weights = rows.games.astype(float) if self.study.is_rate else pd.Series(1.0, rows.index)
        return (weights * rows.strength).groupby(groups).sum() / weights.groupby(groups).sum()

    def _pool(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns a row for each design and stage of `rows`, with its results and mean costs.

        The interval of what was observed allows for the luck of its seeds, and of its games.
        """
        standings, study = self.standings, self.study
        numbers = rows.groupby(["design", "stage"]).ngroup().to_numpy(int)
        groups = rows.groupby(numbers)
        pooled = groups[["design", "stage", "checkpoint", "has_origin"]].max()
        pooled = pooled.join(pooled_rates(rows, numbers)).assign(seeds=groups.size())
        pooled = pooled.join(groups[[*FRONT_COSTS, "train_seconds"]].mean())
        columns = ["strength", "low", "high", "assured", *with_intervals("observed")]
        if pooled.empty:
            return pooled.assign(**dict.fromkeys(columns, np.nan))
        designs, stages = pooled[["design", "stage"]].to_numpy(int).T
        parts = np.array_split(np.arange(len(pooled)), 1 + len(pooled) // _POINTS_AT_ONCE)
        points = ((designs[part], stages[part]) for part in parts)
        modelled = np.hstack([[*standings.expected(*at), standings.assured(*at)] for at in points])

        means, games, scale = self._observed(rows, numbers).to_numpy(), None, standings.scale
        if study.is_rate:
            means = pooled[study.metric].to_numpy(float).clip(0, 1)
            games = np.bincount(numbers, distinct_games(rows, study.metric))
        smoothed = scale.smoothed(means, games)
        of_seeds = scale.seed_variance(standings.model, smoothed, stages) / pooled.seeds.to_numpy()
        variances = of_seeds + scale.game_variance(smoothed, games)
        observed = means, *scale.interval(means, games, variances)
        return pooled.assign(**dict(zip(columns, [*modelled, *observed], strict=True)))

    def _fresh_results(self) -> pd.DataFrame:
        """Returns each design's result on fresh games. Its interval is for these networks alone."""
        matches, keys = self.study.matches, ["trial", "checkpoint"]
        metric = self.study.metric if self.study.is_rate else "win_rate"  # a number has no games
        is_confirmation = matches.purpose == results.CONFIRMATION
        is_fresh = is_confirmation & (matches.opponent == self.study.opponent)
        rows = self.last_rows[[*keys, "design"]].merge(
            matches.loc[is_fresh, [*keys, *TALLY_COLUMNS]]
        )
        sums = results.with_rates(rows.groupby("design")[TALLY_COLUMNS].sum())
        rates, games = sums[metric].to_numpy(float), distinct_games(sums, metric)
        estimates = rates, *wilson_interval(rates * games, games)
        fresh = pd.DataFrame(dict(zip(with_intervals("fresh"), estimates, strict=True)), sums.index)
        counts = {"fresh_games": sums.games, "fresh_seeds": rows.groupby("design").trial.nunique()}
        return fresh.join(pd.DataFrame(counts).astype("Int64"))
