"""Fits the effects of a study's axes: on the final strength, and at each checkpoint.

Effects are differences of rates, averaged over the grid. An axis counts only where it applies, and
one with many numbers is binned (see `pooling.AxisLevels`). Failed trials are not in the fit, so a
value that makes trials fail shows only in the diagnostics.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from measure.anova import Anova, DesignResults, TermEffect, fit_anova, fit_main_effects
from measure.ranking import NO_SEED_VARIANCE, VarianceBasis, estimate_seed_variance, pool_seeds
from measure.results import subsample
from reports.pooling import PooledResults

ALL_TRIALS = "all trials"  # the name of a curve that no axis divides
_MAX_CURVE_CHECKPOINTS = 12


class AxisEffects:
    """The analysis of variance of the designs that have a complete trial."""

    def __init__(self, pooled: PooledResults) -> None:
        self._pooled, self._designs = pooled, pooled.designs.index.sort_values()
        # In the order of the designs' numbers. An axis with one level, or too many, is left out.
        self.levels = pooled.levels(self._designs)

    @cached_property
    def anova(self) -> Anova | None:
        """The fit of the final strengths, or None if no axis has levels."""
        if not self.levels:
            return None
        codes = {name: axis.codes for name, axis in self.levels.items()}
        return fit_anova(codes, self._design_results(self._pooled.finals))

    @cached_property
    def by_axis(self) -> dict[str, TermEffect]:
        """The effects that are not confounded: those that matter first, and then the largest."""
        effects = self.anova.axes.items() if self.anova else ()
        known = [(name, effect) for name, effect in effects if effect]
        known.sort(key=lambda entry: (not entry[1].matters, -entry[1].best_minus_worst[0]))
        return dict(known)

    def predicted(self, design: int) -> float | None:
        """Returns the strength of `design` by the fit, in which its own luck counts for little."""
        if self.anova is None:
            return None
        return float(np.clip(self.anova.fit.fitted[self._designs.get_loc(design)], 0, 1))

    def axis_rows(self) -> list[dict[str, Any]]:
        """Returns `effects` for JSON. An `effect` is the best value's lead over the worst."""
        rows = []
        for name, effect in self.by_axis.items():
            labels, estimates = self.levels[name].labels, effect.estimates
            ends = {"best": labels[estimates.argmax()], "worst": labels[estimates.argmin()]}
            rows.append({"axis": name} | ends | _effect_row(effect, *effect.best_minus_worst))
        return rows

    def pair_rows(self) -> list[dict[str, Any]]:
        """Returns `interactions` for JSON.

        A pair's `effect` is the furthest that two of its values depart from the sum of their own.
        """
        rows = []
        for axes, effect in self.anova.pairs.items() if self.anova else ():
            cell, half_width = effect.largest_cell
            codes = zip(axes, effect.cells[cell], strict=True)
            values = [self.levels[axis].labels[code] for axis, code in codes]
            size = _effect_row(effect, float(effect.estimates[cell]), half_width)
            rows.append({"axes": list(axes), "values": values} | size)
        return rows

    def curves(self, rows: pd.DataFrame, x_column: str) -> pd.DataFrame:
        """Returns the learning curve of each value of each axis, adjusted for the other axes.

        `rows` are the complete trials' checkpoints, and a point's `x` is the mean of `x_column`. A
        trial that skipped a checkpoint had nothing new to evaluate, so its last result stands.
        """
        points = []
        for number in subsample(np.sort(rows.checkpoint.unique()), _MAX_CURVE_CHECKPOINTS):
            latest = rows[rows.checkpoint <= number].drop_duplicates("trial", keep="last")
            points += [(number, *point) for point in self._curve_points(latest, x_column)]
        curves = pd.DataFrame(points, columns=["checkpoint", "axis", "value", "x", "mean", "half"])
        mean, half = curves["mean"], curves.pop("half").astype(float)
        low, high = (mean - half).clip(0, 1), (mean + half).clip(0, 1)
        curves = curves.assign(mean=mean.clip(0, 1), low=low, high=high)
        lines = curves.groupby(["axis", "value"], sort=False).ngroup()
        return curves.iloc[np.argsort(lines, kind="stable")]

    def _curve_points(self, rows: pd.DataFrame, x_column: str) -> Iterator[tuple[Any, ...]]:
        """Yields each axis and value, with its x, its mean and a half-width, at one checkpoint."""
        results, is_present = self._design_results(rows), self._designs.isin(rows.design)
        xs = rows[x_column].astype(float).groupby(rows.design).mean()
        if not self.by_axis:
            fit = fit_main_effects({}, results)
            yield "", ALL_TRIALS, xs.mean(), fit.mean, fit.mean_half_width
            return
        codes = {name: axis.codes[is_present] for name, axis in self.levels.items()}
        fit = fit_main_effects(codes, results)
        for name in self.by_axis:
            if effect := fit.effect((name,)):
                for code, *estimate in zip(effect.cells[:, 0], *fit.level_means(name), strict=True):
                    x = xs[codes[name] == code].mean()
                    yield name, self.levels[name].labels[code], x, *estimate

    def _design_results(self, rows: pd.DataFrame) -> DesignResults:
        """Pools `rows`, which hold one checkpoint of each trial, into one result for each design.

        If repeats do not give the variance between seeds, the fit finds it in its own residuals.
        """
        study, results = self._pooled.study, self._pooled.seed_results(rows, ["design"])
        is_repeated = self._pooled.seed_variance.basis is VarianceBasis.REPEATS
        seed_variance = estimate_seed_variance(results, {}) if is_repeated else NO_SEED_VARIANCE
        strengths = pool_seeds(results, seed_variance)
        games = strengths.effective_games
        smoothed = (strengths.rates * games + 0.5) / (games + 1)  # or a sweep would seem exact
        grid_size = math.prod(len(values) for values in study.axes.values())
        is_present = self._designs.isin(rows.design)
        covariates = (column for axis in self.levels.values() for column in axis.covariates)
        return DesignResults(
            means=strengths.rates,
            variances=smoothed * (1 - smoothed) / games,
            seed_dof=seed_variance.dof,
            coverage=0 if study.continuous_axes else min(1, len(games) / max(1, grid_size)),
            covariates=tuple(column[is_present] for column in covariates),
        )


def _effect_row(effect: TermEffect, size: float, half_width: float) -> dict[str, Any]:
    """Returns an effect's size and test for JSON. An effect that cannot be tested has nulls."""
    return {
        "effect": size,
        "effect_low": size - half_width,
        "effect_high": size + half_width,
        "p_value": effect.p_value if effect.dof else None,
        "matters": effect.matters if effect.dof else None,
    }
