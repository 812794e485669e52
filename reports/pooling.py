"""Pools each design's seeds: at its end, for the ranking, and at each checkpoint, for the fronts.

A design's rate is over all its seeds' games. A seed that failed or was pruned has no final result,
so it is counted in `lost_seeds` and not in the rate. Fresh games never change the ranking.

A design is known by its number. Its parameters are kept in a frame of their own, because an
imported parameter may have the same name as a result.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from measure import ranking, results
from measure.anova import MAX_LEVELS, NOT_APPLICABLE
from measure.intervals import FloatArray, IntArray, arcsine_variances
from measure.ranking import RateStrengths, SeedResults, SeedVariance
from measure.results import (
    COUNT_COLUMNS,
    INHERITED_COSTS,
    RATE_COLUMNS,
    TALLY_COLUMNS,
    is_untrained,
    pooled_rates,
)
from measure.text import format_value
from reports.data import StudyData

FRONT_COSTS = ["node_hours", "energy_mwh", "think_seconds_per_move"]  # each has a Pareto front
_MAX_NUMERIC_LEVELS = 10  # an axis with more numbers is cut into bins
_BINS = 5
_MAX_DESIGNS_FOR_VARIANCE = 300  # before the end of training; enough, and far quicker than all
_CHECKPOINT_COLUMNS = ["trial", "checkpoint", "state", *TALLY_COLUMNS, "games", *RATE_COLUMNS]
_CHECKPOINT_COLUMNS += [*FRONT_COSTS, "train_seconds", "train_node_hours"]


class AxisLevels(NamedTuple):
    """An axis's values as a few numbered levels, for fitting effects."""

    codes: IntArray  # [designs], each one's level, or NOT_APPLICABLE
    labels: list[str]  # by level
    # For a binned axis, where in its bin each design lies. Left out of a fit, that would be
    # credited to any axis that goes with this one.
    covariates: tuple[FloatArray, ...] = ()


class PooledResults:
    """A study's results by design. `design_of` has each trial's design number, by trial.

    `own_rows` are the checkpoints that have a result. Each has its `design`, its `strength` by the
    objective's metric, `has_origin`, and the costs of its own trial so far. `rows` add the costs of
    the trial's origin, without which a trial that starts from a checkpoint would look cheap.
    """

    def __init__(self, study: StudyData) -> None:
        self.study, axes = study, list(study.axes)
        self.design_of = pd.Series(results.design_numbers(study.trials, axes), study.trials.trial)
        is_first = ~self.design_of.duplicated().to_numpy()
        self.parameters = study.trials[is_first][axes].reset_index(drop=True)  # by design
        rows = study.checkpoints[_CHECKPOINT_COLUMNS].dropna(subset=study.metric)
        rows = rows.reset_index(drop=True)
        self.own_rows = rows.assign(
            design=rows.trial.map(self.design_of),
            strength=rows[study.metric],
            has_origin=rows.trial.isin(study.origins.trial),
        )
        inherited = study.origins.set_index("trial")[INHERITED_COSTS]
        inherited = inherited.reindex(rows.trial, fill_value=0).set_axis(rows.index)
        self.rows = self.own_rows.assign(**rows[INHERITED_COSTS] + inherited)

    @cached_property
    def finals(self) -> pd.DataFrame:
        """The last of `rows` for each complete trial."""
        return results.final_checkpoints(self.rows)

    def of_complete_trials(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns the `rows` whose trial is complete and has a result."""
        return rows[rows.trial.isin(self.finals.trial)]

    @cached_property
    def seed_variance(self) -> SeedVariance:
        """The variance between the seeds of a design, at the end of training."""
        return self._estimate_variance(self.finals, ["design"])

    @cached_property
    def designs(self) -> pd.DataFrame:
        """The designs that have a complete trial, by number, best first by the objective.

        Beside the columns of `points`, each has its `untrained` strength, its `lost_seeds`,
        `may_be_best`, `chance_best`, and its strength on `fresh` games.
        """
        metric, states = self.study.metric, self.study.trials.state
        designs = self._pool(self.finals, ["design"], self.seed_variance).set_index("design")
        if len(designs):
            designs = results.rank_designs(designs, metric)
        if len(speeds := self.speeds.mean()):
            designs = designs.join(speeds)
        strengths = strengths_of(designs)
        untrained = self.of_complete_trials(self.rows[is_untrained(self.rows)])
        lost = self.design_of[states.isin(["failed", "pruned"]).to_numpy()].value_counts()
        return designs.assign(
            untrained=pooled_rates(untrained, untrained.design)[metric],
            lost_seeds=lost.reindex(designs.index, fill_value=0),
            may_be_best=ranking.may_be_best(strengths) if len(designs) else False,
            chance_best=ranking.chances_of_best(strengths) if len(designs) else 0.0,
        ).join(self._confirmation_results())

    @cached_property
    def speeds(self) -> DataFrameGroupBy:
        """The speeds of the complete trials that simulate games, grouped by design."""
        trials = self.study.trials.set_index("trial").loc[self.finals.trial]
        speeds = trials.reindex(columns=results.SPEED_COLUMNS).dropna(subset="games_per_second")
        return speeds.groupby(self.design_of)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Each design at each checkpoint: the candidates for a Pareto front.

        Each has its counts, `trials`, mean costs, and `strength` from `low` to `high`. Untrained,
        partly trained and final checkpoints each have their own variance between seeds.
        """
        rows, keys = self.rows, ["design", "checkpoint"]
        points = rows.groupby(keys, dropna=False).ngroup()
        is_final = points.isin(points[self.finals.index])
        early = [rows[is_untrained(rows) & ~is_final], rows[~is_untrained(rows) & ~is_final]]
        parts = [
            self._pool(stage, keys, self._estimate_variance(_sample_designs(stage), keys))
            for stage in early
            if len(stage)
        ]
        parts.append(self._pool(rows[is_final], keys, self.seed_variance))
        return pd.concat(parts, ignore_index=True)

    def levels(self, designs: pd.Series | pd.Index) -> dict[str, AxisLevels]:
        """Returns the levels of these `designs` on each axis, unless it has one, or too many."""
        rows, axes = self.parameters.iloc[designs], self.study.axes
        encoded = {name: _encode_axis(rows[name], values) for name, values in axes.items()}
        for name, (codes, labels, covariates) in encoded.items():
            # Being unset is a level of its own, unless another axis says when this one applies.
            # Then the difference that it makes is the other's.
            is_unset = pd.Series(codes == NOT_APPLICABLE)
            rest = (other.codes for key, other in encoded.items() if key != name)
            if is_unset.any() and all(is_unset.groupby(each).nunique().max() > 1 for each in rest):
                codes = np.where(is_unset, len(labels), codes)
                encoded[name] = AxisLevels(codes, [*labels, format_value(None)], covariates)
        return {name: axis for name, axis in encoded.items() if 1 < len(axis.labels) <= MAX_LEVELS}

    def seed_results(self, rows: pd.DataFrame, keys: list[str]) -> SeedResults:
        """Returns the results of `rows`, in groups that are equal in the columns `keys`."""
        groups = rows.groupby(keys, dropna=False).ngroup().to_numpy(int)
        rates, games = rows.strength.to_numpy(float), rows.games.to_numpy(float)
        share = results.distinct_share(rows)
        variances = arcsine_variances(rates, share * games, share * self._half_point_games(rows))
        return SeedResults(groups, rows.trial.to_numpy(int), rates, games, variances)

    def _half_point_games(self, rows: pd.DataFrame) -> FloatArray:
        if self.study.metric != "score":
            return np.zeros(len(rows))
        return np.asarray(rows.draws.fillna(0).to_numpy(float))

    def _estimate_variance(self, rows: pd.DataFrame, keys: list[str]) -> SeedVariance:
        axes = self.levels(rows.design)
        levels = {name: axis.codes for name, axis in axes.items()}
        covariates = tuple(column for axis in axes.values() for column in axis.covariates)
        if "checkpoint" in keys and 1 < rows.checkpoint.nunique() <= MAX_LEVELS:
            levels["checkpoint"] = pd.factorize(rows.checkpoint)[0]
        return ranking.estimate_seed_variance(self.seed_results(rows, keys), levels, covariates)

    def _pool(self, rows: pd.DataFrame, keys: list[str], variance: SeedVariance) -> pd.DataFrame:
        """Returns a row for each value of `keys`, with its counts, strength, interval and costs.

        A cost is the mean over the seeds, and its `_error` is the standard error of its logarithm.
        """
        by_seed = self.seed_results(rows, keys)
        strengths, groups = ranking.pool_seeds(by_seed, variance), rows.groupby(by_seed.groups)
        low, high = strengths.interval()
        log_costs = np.log(rows[FRONT_COSTS].where(rows[FRONT_COSTS] > 0)).groupby(by_seed.groups)
        log_stds, seeds = (log_costs.var().mean() ** 0.5).fillna(0), groups.size()
        pooled = groups[[*keys, "has_origin"]].first().join(pooled_rates(rows, by_seed.groups))
        return pooled.join(groups[FRONT_COSTS].mean()).assign(
            seeds=seeds,
            strength=pooled[self.study.metric],
            low=low,
            high=high,
            error=strengths.errors,
            dof=strengths.dofs,
            **{f"{cost}_error": log_stds[cost] / seeds**0.5 for cost in FRONT_COSTS},
        )

    def _confirmation_results(self) -> pd.DataFrame:
        """Returns each design's result on fresh games. Its interval is for these networks alone."""
        matches, keys = self.study.matches, ["trial", "checkpoint"]
        is_confirmation = matches.purpose == results.CONFIRMATION
        is_fresh = is_confirmation & (matches.opponent == self.study.opponent)
        rows = self.finals[[*keys, "design"]].merge(matches.loc[is_fresh, [*keys, *TALLY_COLUMNS]])
        sums = rows.groupby("design")[TALLY_COLUMNS].sum().astype(float)
        games, halves = sums[COUNT_COLUMNS].sum(axis=1).to_numpy(), self._half_point_games(sums)
        rates = (sums.wins.to_numpy() + halves / 2) / games
        share = results.distinct_share(sums)
        errors = np.sqrt(arcsine_variances(rates, share * games, share * halves))
        low, high = RateStrengths(rates, errors, np.zeros(len(sums))).interval()
        counts = {"fresh_games": games, "fresh_seeds": rows.groupby("design").trial.nunique()}
        fresh = pd.DataFrame({"fresh": rates, "fresh_low": low, "fresh_high": high}, sums.index)
        return fresh.join(pd.DataFrame(counts).astype("Int64"))


def strengths_of(pooled: pd.DataFrame) -> RateStrengths:
    """Returns the strengths of `pooled` designs or points, for `measure.ranking`."""
    return RateStrengths(*(pooled[name].to_numpy(float) for name in ("strength", "error", "dof")))


def _sample_designs(rows: pd.DataFrame) -> pd.DataFrame:
    designs = np.random.default_rng(0).permutation(rows.design.unique())
    return rows[rows.design.isin(designs[:_MAX_DESIGNS_FOR_VARIANCE])]


def _encode_axis(column: pd.Series, declared: list[Any]) -> AxisLevels:
    """Numbers the values in `column` in their `declared` order, or bins many numbers."""
    seen = column.dropna().unique().tolist()
    if pd.api.types.is_numeric_dtype(column) and len(seen) > _MAX_NUMERIC_LEVELS:
        return _bin_axis(column.astype(float).reset_index(drop=True))
    order = {value: position for position, value in enumerate(declared)}
    seen.sort(key=lambda value: order.get(value, len(order)))
    code_of = {value: code for code, value in enumerate(seen)}
    codes = np.array([code_of.get(value, NOT_APPLICABLE) for value in column.tolist()], int)
    return AxisLevels(codes, [*map(format_value, seen)])


def _bin_axis(values: pd.Series) -> AxisLevels:
    """Cuts an axis into bins that each hold about as many of its distinct values."""
    ranks = values.rank(method="dense")
    bins = (ranks - 1) * _BINS // ranks.max()
    ends = values.groupby(bins).agg(["min", "max"]).to_numpy()
    digits = next(  # the fewest that tell all the ends apart
        (n for n in range(3, 17) if len({f"{x:.{n}g}" for x in ends.flat}) == ends.size), 17
    )
    offsets = (each - each.groupby(bins).transform("mean") for each in (values, ranks))
    return AxisLevels(
        bins.fillna(NOT_APPLICABLE).to_numpy(int),
        [" to ".join(f"{float(f'{x:.{digits}g}'):.12g}" for x in pair) for pair in ends],
        tuple((each / each.abs().max()).fillna(0).to_numpy() for each in offsets),
    )
