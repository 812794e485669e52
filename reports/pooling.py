"""Each axis's values as a few numbered levels, for fitting effects."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from measure.anova import NOT_APPLICABLE
from measure.intervals import arcsine_variances
from measure.ranking import (
    SeedResults,
    SeedVariance,
    Strengths,
    chances_of_best,
    may_be_best,
    pool_seeds,
    seed_spread,
)
from measure.results import (
    CONFIRMATION,
    COUNT_COLUMNS,
    INHERITED_COSTS,
    RATE_COLUMNS,
    SPEED_COLUMNS,
    design_numbers,
    final_checkpoints,
    is_untrained,
    pooled_rates,
    rank_designs,
)
from measure.text import format_value
from reports.data import StudyData

MOST_NUMBERS, MAX_LEVELS = 10, 24  # an axis with more numbers is cut into ranges
_RANGES = 5


class AxisLevels(NamedTuple):
    codes: Any  # by design
    labels: list[str]  # by code
    # Where in its range each design lies. Left out of a fit, that would be credited to any axis
    # that goes with this one.
    trends: tuple[Any, ...] = ()


def leveled(designs: pd.DataFrame, listed: Mapping[str, list[Any]]) -> dict[str, AxisLevels]:
    """Leaves out the axes with one level among these designs, or too many."""
    found = {name: _axis(designs[name], values) for name, values in listed.items()}
    for name, (codes, labels, trends) in found.items():
        is_unset = pd.Series(codes == NOT_APPLICABLE)
        # If another axis says when this one applies, the difference that it makes is the other's.
        others = (other.codes for key, other in found.items() if key != name)
        if is_unset.any() and not any(
            is_unset.groupby(each).nunique().max() == 1 for each in others
        ):
            found[name] = AxisLevels(
                np.where(is_unset, len(labels), codes), [*labels, format_value(None)], trends
            )
    return {name: axis for name, axis in found.items() if 1 < len(axis.labels) <= MAX_LEVELS}


def _axis(column: pd.Series, listed: list[Any]) -> AxisLevels:
    seen = column.dropna().unique().tolist()
    if pd.api.types.is_numeric_dtype(column) and len(seen) > MOST_NUMBERS:
        return _in_ranges(column.astype(float))
    order = {value: place for place, value in enumerate(listed)}
    seen.sort(key=lambda value: order.get(value, len(order)))
    codes = {value: code for code, value in enumerate(seen)}
    return AxisLevels(
        np.array([codes.get(value, NOT_APPLICABLE) for value in column.tolist()], int),
        [*map(format_value, seen)],
    )


def _in_ranges(values: pd.Series) -> AxisLevels:
    values = values.reset_index(drop=True)
    ranks = values.rank(method="dense")
    ranges = (ranks - 1) * _RANGES // ranks.max()  # each has about as many of the values
    ends = values.groupby(ranges).agg(["min", "max"]).to_numpy()
    digits = next(
        (n for n in range(3, 17) if len({f"{x:.{n}g}" for x in ends.flat}) == ends.size), 17
    )
    offsets = (each - each.groupby(ranges).transform("mean") for each in (values, ranks))
    return AxisLevels(
        ranges.fillna(NOT_APPLICABLE).to_numpy(int),
        [" to ".join(f"{float(f'{x:.{digits}g}'):.12g}" for x in pair) for pair in ends],
        tuple((each / each.abs().max()).fillna(0).to_numpy() for each in offsets),
    )


# Pools a design's repeats: at its end, for the ranking, and at each checkpoint, for the fronts.
#
# Parameters are kept in a frame of their own, as an imported one may have any name.

FRONT_COSTS = ["node_hours", "energy_mwh", "think_seconds_per_move"]
_KEPT = ["trial", "checkpoint", "state", *COUNT_COLUMNS, "games", *RATE_COLUMNS, *FRONT_COSTS]
_KEPT += ["train_seconds", "train_node_hours"]
_DESIGNS_FOR_A_SPREAD = 300


class PooledResults:
    def __init__(self, study: StudyData) -> None:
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
        return final_checkpoints(self.rows)

    @cached_property
    def spread(self) -> SeedVariance:
        """Between the seeds of a design, at the end of training."""
        return self._spread(self.finals, ["design"])

    @cached_property
    def designs(self) -> pd.DataFrame:
        """Those with a complete trial, best first, indexed by design."""
        rows = self.finals
        designs = self._pool(rows, ["design"], self.spread).set_index("design")
        if len(designs):
            designs = rank_designs(designs, self.study.metric)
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
        trials = (
            self.study.trials.set_index("trial")
            .loc[self.finals.trial]
            .reindex(columns=SPEED_COLUMNS)
        )
        return trials.dropna(subset=SPEED_COLUMNS[0]).groupby(self.design_of)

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

    def levels(self, designs: pd.Series) -> dict[str, AxisLevels]:
        return leveled(self.parameters.iloc[designs], self.study.axes)

    def samples(self, rows: pd.DataFrame, groups: pd.Series) -> SeedResults:
        rates, games = rows.strength.to_numpy(float), rows.games.to_numpy(float)
        halves = rows.draws.fillna(0).to_numpy(float) * (self.study.metric == "score")
        return SeedResults(
            groups.to_numpy(int), rates, games, arcsine_variances(rates, games, halves)
        )

    def _spread(self, rows: pd.DataFrame, keys: list[str]) -> SeedVariance:
        axes = self.levels(rows.design)
        levels = {name: axis.codes for name, axis in axes.items()}
        trends = tuple(trend for axis in axes.values() for trend in axis.trends)
        if "checkpoint" in keys and 1 < rows.checkpoint.nunique() <= MAX_LEVELS:
            levels["checkpoint"] = pd.factorize(rows.checkpoint)[0]
        groups = rows.groupby(keys, dropna=False).ngroup()
        return seed_spread(self.samples(rows, groups), levels, rows.trial.to_numpy(int), trends)

    def _pool(self, rows: pd.DataFrame, keys: list[str], spread: SeedVariance) -> pd.DataFrame:
        """A cost is the mean over the seeds, and its error that of its logarithm."""
        groups = rows.groupby(keys, dropna=False).ngroup()
        strengths, by_group = pool_seeds(self.samples(rows, groups), spread), rows.groupby(groups)
        low, high = strengths.interval()
        logs = np.log(rows[FRONT_COSTS].where(rows[FRONT_COSTS] > 0)).groupby(groups)
        scatter = (logs.var().mean() ** 0.5).fillna(0)
        return (
            by_group[[*keys, "has_origin"]]
            .first()
            .join(pooled_rates(rows, groups))
            .join(by_group[FRONT_COSTS].mean())
            .assign(
                seeds=by_group.size(),
                strength=lambda frame: frame[self.study.metric],
                low=low,
                high=high,
                error=strengths.errors,
                freedom=strengths.freedom,
                **{f"{cost}_error": scatter[cost] / by_group.size() ** 0.5 for cost in FRONT_COSTS},
            )
        )

    def _fresh(self) -> pd.DataFrame:
        """By design: its confirmation games. Their interval is for these networks alone."""
        matches = self.study.matches
        fresh = matches[
            (matches.purpose == CONFIRMATION) & (matches.opponent == self.study.opponent)
        ]
        rows = self.finals[["trial", "checkpoint", "design"]].merge(
            fresh[["trial", "checkpoint", *COUNT_COLUMNS]]
        )
        sums = rows.groupby("design")[COUNT_COLUMNS].sum().astype(float)
        games, halves = sums.sum(axis=1), sums.draws * (self.study.metric == "score")
        rates = (sums.wins + halves / 2) / games
        errors = np.sqrt(arcsine_variances(rates, games, halves))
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
