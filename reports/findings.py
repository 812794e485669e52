"""What a study shows, as numbers. Each part is worked out once, when it is first asked for."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from measure.anova import Anova, DesignResults, fit_anova
from measure.ranking import (
    NO_SPREAD,
    VarianceBasis,
    chances_on_front,
    pareto_front,
    pool_seeds,
    spread_of_repeats,
)
from measure.results import to_records
from measure.text import format_params
from reports import portrait, readings
from reports.data import StudyData
from reports.ladder import Ladder
from reports.league import League
from reports.pooling import FRONT_COSTS, AxisLevels, PooledResults, strengths_of
from reports.regaining import Regaining
from reports.symptoms import symptoms

DEFAULT_TARGET = 0.9


class Goals(NamedTuple):
    target: float = DEFAULT_TARGET  # of the study's metric
    elo: float | None = None  # above the ladder's anchor


class Findings:
    def __init__(self, study: StudyData, goals: Goals, *, by_objective: bool = False) -> None:
        """`by_objective` ignores a league, whose ratings mean nothing beside another study's."""
        self.study, self.goals, self.pools = study, goals, PooledResults(study)
        self._has_league = study.has_league and not by_objective

    @cached_property
    def league(self) -> League | None:
        return League(self.pools) if self._has_league and len(self.pools.designs) else None

    @cached_property
    def designs(self) -> pd.DataFrame:
        """Best first: by Elo if there is a league, and else by the objective."""
        if self.league is None:
            return self.pools.designs
        rated = self.league.table.drop(columns=["name", "games", "think_seconds_per_move"])
        return self.pools.designs.loc[rated.index].assign(**rated)

    @property
    def best_is_repeated(self) -> bool:
        """Whether the best design's seeds are evidence enough for a sure claim about it."""
        best, is_measured = self.designs.iloc[0], self.pools.spread.basis is VarianceBasis.REPEATS
        return bool(is_measured and best.seeds > 1 and not best.lost_seeds)

    @property
    def is_sure(self) -> bool:
        stands_alone = len(self.designs) > 1 and self.designs.may_be_best.sum() == 1
        if stands_alone and self.league:  # whose ratings allow for no luck in training
            best = self.designs.iloc[0]
            return not self.league.shortfall and pd.isna(best.untrained) and not best.has_origin
        return bool(stands_alone and self.best_is_repeated)

    @cached_property
    def fronts(self) -> dict[str, pd.DataFrame]:
        """By cost: the points where it is known, cheapest first, with `on_front` and `chance`."""
        fronts = {}
        for cost in FRONT_COSTS:
            points = self.pools.points.dropna(subset=cost)
            points = points.sort_values(
                [cost, "strength"], ascending=[True, False], ignore_index=True
            )
            if len(points):
                costs, errors = points[cost].to_numpy(), points[f"{cost}_error"].to_numpy()
                fronts[cost] = points.assign(
                    on_front=points.index.isin(pareto_front(costs, points.strength)),
                    chance=chances_on_front(costs, errors, strengths_of(points)),
                )
        return fronts

    def front(self, cost: str) -> pd.DataFrame:
        """Empty where that cost is unknown."""
        if (points := self.fronts.get(cost)) is None:
            return self.pools.points.iloc[:0]
        return points[points.on_front].drop(columns="on_front")

    @property
    def caution(self) -> list[str]:
        """For any section that shows intervals or chances."""
        if self.pools.spread.basis is not VarianceBasis.NONE:
            return []
        return [
            "The spread between seeds is unknown here, so all of this is surer than it should be."
        ]

    @property
    def selection(self) -> list[str]:
        """For whatever shows the effects of axes."""
        chosen = f"Only the trials that {self.study.strategy} chose to complete count here"
        return [f"{chosen}, so an effect may seem smaller than it is."] * self.study.is_adaptive

    def cheapest(self, column: str) -> pd.DataFrame:
        """The cheapest point, if any, whose `strength` or `low` meets the target."""
        points = self.pools.points
        reaching = points[points[column] >= self.goals.target - 1e-12]
        return reaching.sort_values(["node_hours", "strength"], ascending=[True, False]).head(1)

    @cached_property
    def symptoms(self) -> pd.DataFrame:
        return symptoms(self.pools)

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder(self.pools)

    @cached_property
    def by_side(self) -> pd.DataFrame:
        return portrait.by_side(self.pools, self.designs.index[:1])

    @cached_property
    def transfer(self) -> pd.DataFrame:
        return portrait.transfer(self.pools, self.designs.index[:1])

    @cached_property
    def regaining(self) -> Regaining:
        return Regaining(self.pools)

    @cached_property
    def habits(self) -> pd.DataFrame:
        return readings.habits(self.pools)

    @cached_property
    def features(self) -> pd.DataFrame:
        return readings.features(self.pools)

    @cached_property
    def levels(self) -> dict[str, AxisLevels]:
        """Of the designs that have a complete trial, in the order of their numbers."""
        return self.pools.levels(self.designs.index.sort_values())

    @cached_property
    def effects(self) -> Anova | None:
        if not self.levels:
            return None
        codes = {name: axis.codes for name, axis in self.levels.items()}
        return fit_anova(codes, self.results(self.pools.finals))

    def predicted(self, design: int) -> float | None:
        """Its strength by the fit of the effects, in which its own luck counts for little."""
        place = self.designs.index.sort_values().get_loc(design)
        return float(np.clip(self.effects.fit.fitted[place], 0, 1)) if self.effects else None

    def results(self, to_json_rows: pd.DataFrame) -> DesignResults:
        """The designs of these rows, to fit effects to.

        If repeats do not give the spread between seeds, the fit finds it in its own residuals.
        """
        samples = self.pools.samples(to_json_rows, to_json_rows.groupby("design").ngroup())
        spread = NO_SPREAD
        if self.pools.spread.basis is VarianceBasis.REPEATS:
            spread = spread_of_repeats(samples, to_json_rows.trial.to_numpy(int))
        strengths = pool_seeds(samples, spread)
        games = 1 / (4 * strengths.errors**2)
        eased = (strengths.rates * games + 0.5) / (games + 1)  # or a clean sweep would seem exact
        grid = math.prod(len(values) for values in self.study.axes.values())
        coverage = 0 if self.study.spans else min(1, len(games) / max(1, grid))
        is_here = self.designs.index.sort_values().isin(to_json_rows.design)
        trends = tuple(trend[is_here] for axis in self.levels.values() for trend in axis.trends)
        variances = eased * (1 - eased) / games
        return DesignResults(strengths.rates, variances, spread.freedom, coverage, trends)

    def label(self, design: int) -> str:
        values = self._values[design]
        return (
            format_params({k: v for k, v in values.items() if v is not None}) or "the only design"
        )

    @cached_property
    def _values(self) -> list[dict[str, Any]]:
        return to_records(self.pools.parameters)

    def to_export(self, pools: pd.DataFrame, *, fixed: bool = False) -> pd.DataFrame:
        """Designs or points under the names that JSON and CSV give them, parameters first."""
        metric, designs = self.study.metric, pools.get("design", pools.index)
        names = {"low": f"{metric}_low", "high": f"{metric}_high", "chance": "chance_on_front"}
        names |= {
            name: name.replace("fresh", f"fresh_{metric}")
            for name in ("fresh", "fresh_low", "fresh_high")
        }
        names |= {"untrained": f"untrained_{metric}"}
        inner = [
            "design",
            "has_origin",
            "strength",
            "error",
            "freedom",
            *(f"{cost}_error" for cost in FRONT_COSTS),
        ]
        results = pools.drop(columns=inner, errors="ignore").rename(columns=names)
        parameters = self.pools.parameters.iloc[np.asarray(designs, int)].reset_index(drop=True)
        if fixed:
            parameters = parameters.join(pd.DataFrame(dict(self.study.fixed), parameters.index))
        parameters = parameters.rename(columns={name: f"{name}_parameter" for name in results})
        return pd.concat([parameters, results.reset_index(drop=True)], axis=1)

    def to_json_rows(self, pools: pd.DataFrame) -> list[dict[str, Any]]:
        return to_records(self.to_export(pools, fixed=True))
