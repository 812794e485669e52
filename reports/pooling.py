"""Pools a design's repeats: at its end, for the ranking, and at each checkpoint, for the fronts.

Parameters are kept in a frame of their own, as an imported one may have any name.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from measure.strength import (
    Samples,
    Spread,
    Strengths,
    chances_of_best,
    game_variances,
    may_be_best,
    pooled,
    seed_spread,
)
from reports.levels import MOST_WORDS, Axis, leveled
from reports.results import (
    COUNTS,
    INHERITED_COSTS,
    RATES,
    SPEEDS,
    design_numbers,
    finals,
    is_untrained,
    pooled_rates,
    ranked,
)
from reports.study import CONFIRMATION, Study

COSTS = ["node_hours", "energy_mwh", "think_seconds_per_move"]
_KEPT = ["trial", "checkpoint", "state", *COUNTS, "games", *RATES, *COSTS]
_KEPT += ["train_seconds", "train_node_hours"]
_DESIGNS_FOR_A_SPREAD = 300


class Pools:
    def __init__(self, study: Study) -> None:
        self.study, axes = study, list(study.axes)
        numbers = pd.Series(design_numbers(study.trials, axes), index=study.trials.trial)
        firsts = study.trials[~numbers.duplicated().to_numpy()]
        self.design_of = numbers
        self.parameters = firsts[axes].reset_index(drop=True)  # by design
        rows = study.checkpoints[_KEPT].dropna(subset=study.metric).reset_index(drop=True)
        self.own_rows = rows.assign(
            design=rows.trial.map(numbers),
            strength=rows[study.metric],
            has_origin=rows.trial.isin(study.origins.trial),
        )
        # A trial that starts from a checkpoint would look cheap without the cost of that.
        inherited = study.origins.set_index("trial")[INHERITED_COSTS]
        inherited = inherited.reindex(rows.trial, fill_value=0).set_axis(rows.index)
        self.rows = self.own_rows.assign(**rows[INHERITED_COSTS] + inherited)

    @cached_property
    def finals(self) -> pd.DataFrame:
        return finals(self.rows)

    @cached_property
    def spread(self) -> Spread:
        """Between the seeds of a design, at the end of training."""
        return self._spread(self.finals, ["design"])

    @cached_property
    def designs(self) -> pd.DataFrame:
        """Those with a complete trial, best first, indexed by design."""
        rows = self.finals
        designs = self._pool(rows, ["design"], self.spread).set_index("design")
        if len(designs):
            designs = ranked(designs, self.study.metric)
        strengths, states = strengths_of(designs), self.study.trials.state
        untrained = self.rows[is_untrained(self.rows) & self.rows.trial.isin(rows.trial)]
        lost = self.design_of[states.isin(["failed", "pruned"]).to_numpy()].value_counts()
        if len(speeds := self.speeds.mean()):
            designs = designs.join(speeds)
        return designs.assign(
            untrained=pooled_rates(untrained, untrained.design)[self.study.metric],
            lost_seeds=lost.reindex(designs.index, fill_value=0),
            may_be_best=may_be_best(strengths) if len(designs) else False,
            chance_best=chances_of_best(strengths) if len(designs) else 0.0,
        ).join(self._fresh())

    @cached_property
    def speeds(self) -> DataFrameGroupBy:
        """Those of the complete trials that simulate games, by design."""
        trials = self.study.trials.set_index("trial").loc[self.finals.trial].reindex(columns=SPEEDS)
        return trials.dropna(subset=SPEEDS[0]).groupby(self.design_of)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Each design at each checkpoint. Seeds differ more at some stages than at others."""
        rows, keys = self.rows, ["design", "checkpoint"]
        points = rows.groupby(keys, dropna=False).ngroup()
        is_final = points.isin(points[self.finals.index])
        early = [rows[is_untrained(rows) & ~is_final], rows[~is_untrained(rows) & ~is_final]]
        stages = [(each, self._spread(_some_designs(each), keys)) for each in early if len(each)]
        parts = [
            self._pool(stage, keys, spread)
            for stage, spread in [*stages, (rows[is_final], self.spread)]
        ]
        return pd.concat(parts, ignore_index=True)

    def levels(self, designs: pd.Series) -> dict[str, Axis]:
        return leveled(self.parameters.iloc[designs], self.study.axes)

    def samples(self, rows: pd.DataFrame, groups: pd.Series) -> Samples:
        rates, games = rows.strength.to_numpy(float), rows.games.to_numpy(float)
        halves = rows.draws.fillna(0).to_numpy(float) * (self.study.metric == "score")
        return Samples(groups.to_numpy(int), rates, games, game_variances(rates, games, halves))

    def _spread(self, rows: pd.DataFrame, keys: list[str]) -> Spread:
        axes = self.levels(rows.design)
        levels = {name: axis.codes for name, axis in axes.items()}
        trends = tuple(trend for axis in axes.values() for trend in axis.trends)
        if "checkpoint" in keys and 1 < rows.checkpoint.nunique() <= MOST_WORDS:
            levels["checkpoint"] = pd.factorize(rows.checkpoint)[0]
        groups = rows.groupby(keys, dropna=False).ngroup()
        return seed_spread(self.samples(rows, groups), levels, rows.trial.to_numpy(int), trends)

    def _pool(self, rows: pd.DataFrame, keys: list[str], spread: Spread) -> pd.DataFrame:
        """A cost is the mean over the seeds, and its error that of its logarithm."""
        groups = rows.groupby(keys, dropna=False).ngroup()
        strengths, by_group = pooled(self.samples(rows, groups), spread), rows.groupby(groups)
        low, high = strengths.interval()
        logs = np.log(rows[COSTS].where(rows[COSTS] > 0)).groupby(groups)
        scatter = (logs.var().mean() ** 0.5).fillna(0)
        return (
            by_group[[*keys, "has_origin"]]
            .first()
            .join(pooled_rates(rows, groups))
            .join(by_group[COSTS].mean())
            .assign(
                seeds=by_group.size(),
                strength=lambda frame: frame[self.study.metric],
                low=low,
                high=high,
                error=strengths.errors,
                freedom=strengths.freedom,
                **{f"{cost}_error": scatter[cost] / by_group.size() ** 0.5 for cost in COSTS},
            )
        )

    def _fresh(self) -> pd.DataFrame:
        """By design: its confirmation games. Their interval is for these networks alone."""
        matches = self.study.matches
        fresh = matches[
            (matches.purpose == CONFIRMATION) & (matches.opponent == self.study.opponent)
        ]
        rows = self.finals[["trial", "checkpoint", "design"]].merge(
            fresh[["trial", "checkpoint", *COUNTS]]
        )
        sums = rows.groupby("design")[COUNTS].sum().astype(float)
        games, halves = sums.sum(axis=1), sums.draws * (self.study.metric == "score")
        rates = (sums.wins + halves / 2) / games
        errors = np.sqrt(game_variances(rates, games, halves))
        low, high = Strengths(rates.to_numpy(), errors.to_numpy(), np.zeros(len(sums))).interval()
        counts = {"fresh_games": games, "fresh_seeds": rows.groupby("design").trial.nunique()}
        found = pd.DataFrame({"fresh": rates, "fresh_low": low, "fresh_high": high})
        return found.join(pd.DataFrame(counts).astype("Int64"))


def _some_designs(rows: pd.DataFrame) -> pd.DataFrame:
    """Enough to know a spread well, which is far quicker than fitting them all."""
    chosen = np.random.default_rng(0).permutation(rows.design.unique())[:_DESIGNS_FOR_A_SPREAD]
    return rows[rows.design.isin(chosen)]


def strengths_of(pools: pd.DataFrame) -> Strengths:
    return Strengths(*(pools[name].to_numpy(float) for name in ("strength", "error", "freedom")))
