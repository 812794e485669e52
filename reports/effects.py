"""Names the effects of a study's axes: on what ranks the designs, and at each checkpoint.

Effects are differences of the objective, averaged over the designs: see `measure.effects`. An axis
counts only where it applies. A failure is no result, so a value that makes trials fail shows only
in the diagnostics.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from measure import effects
from measure.effects import Effect
from measure.intervals import FloatArray, IntArray, interval_of
from measure.standings import Standings
from measure.text import format_value

ALL_TRIALS = "all trials"  # the name of a curve that no axis divides
NOT_APPLICABLE = -1


class AxisLevels(NamedTuple):
    """The values of an axis that effects are given for. Of many numbers, a few stand for all."""

    labels: list[str]
    codes: IntArray  # [designs]: each one's nearest level, or NOT_APPLICABLE


class AxisEffects:
    """The effects in a study's `standings`. An axis with one value, or too many words, has none."""

    def __init__(self, standings: Standings) -> None:
        self._standings, self._names = standings, list(standings.parameters)

    @cached_property
    def levels(self) -> dict[str, AxisLevels]:
        """The levels of each axis that has an effect."""
        standings, levels = self._standings, {}
        codings = standings.model.features.codings if len(standings.order) else {}
        for axis, coding in codings.items():
            name = self._names[axis]
            words, numbers = standings.codes.get(name), standings.parameters[name].dropna().tolist()
            values = dict(enumerate(words)) if words else {number: number for number in numbers}
            labels = [format_value(None if math.isnan(x) else values[x]) for x in coding.levels]
            codes = np.where(coding.shares.any(1), coding.shares.argmax(1), NOT_APPLICABLE)
            levels[name] = AxisLevels(labels, codes)
        return levels

    @cached_property
    def level_means(self) -> dict[str, FloatArray]:
        """By axis, [draws, levels, stages]."""
        standings, axis_of = self._standings, self._names.index
        return {
            name: effects.level_means(
                standings.model.features, standings.draws, axis_of(name), standings.scale
            )
            for name in self.levels
        }

    @cached_property
    def by_axis(self) -> dict[str, Effect]:
        """Each axis's effect: those that matter first, and then the largest."""
        stage = self._standings.ranking_stage
        found = effects.axis_effects({n: each[..., stage] for n, each in self.level_means.items()})
        return dict(
            sorted(found.items(), key=lambda e: (not e[1].matters, -np.ptp(e[1].estimates)))
        )

    @cached_property
    def by_pair(self) -> dict[tuple[str, ...], Effect]:
        """Each pair's interaction, the clearest first."""
        if not self.levels:
            return {}
        standings = self._standings
        features, stage = standings.model.features, standings.ranking_stage
        found = effects.pair_effects(features, standings.draws, stage, standings.scale)
        return {tuple(self._names[axis] for axis in pair): effect for pair, effect in found.items()}

    @cached_property
    def free_axes(self) -> list[str]:
        """The axes whose effect is surely small, and which are not seen to interact."""
        paired = {name for pair, effect in self.by_pair.items() if effect.matters for name in pair}
        scale = self._standings.scale
        small = (name for name, e in self.by_axis.items() if e.is_small(scale) and not e.matters)
        return [name for name in small if name not in paired]

    def axis_rows(self) -> list[dict[str, Any]]:
        """Returns `effects` for JSON. An `effect` is the best value's lead over the worst."""
        rows = []
        for name, effect in self.by_axis.items():
            labels, estimates = (
                self.levels[name].labels,
                self._standings.scale.sign * effect.estimates,
            )
            ends = {"best": labels[estimates.argmax()], "worst": labels[estimates.argmin()]}
            size = _effect_row(effect, effect.highest_minus_lowest)
            rows.append({"axis": name} | ends | size | {"is_free": name in self.free_axes})
        return rows

    def pair_rows(self) -> list[dict[str, Any]]:
        """Returns `interactions` for JSON.

        A pair's `effect` is the furthest that two of its values depart from the sum of their own.
        """
        rows = []
        for axes, effect in self.by_pair.items():
            first, second = (self.levels[axis].labels for axis in axes)
            row, column = divmod(cell := int(np.abs(effect.estimates).argmax()), len(second))
            names = {"axes": list(axes), "values": [first[row], second[column]]}
            rows.append(names | _effect_row(effect, effect.draws[:, cell]))
        return rows

    def curves(self, points: pd.DataFrame, x_column: str) -> pd.DataFrame:
        """Returns the learning curve of each value of each axis, adjusted for the other axes.

        `points` are those of the fronts, and a curve's `x` is the mean of their `x_column`.
        """
        standings, rows = self._standings, []
        curves = [
            (name, label, self.level_means[name][:, code], self.levels[name].codes == code)
            for name in self.by_axis
            for code, label in enumerate(self.levels[name].labels)
        ]
        if not curves:
            means = standings.scale.mean(
                standings.model.draws.designs[:, standings.tried].swapaxes(0, 1)
            )
            curves = [("", ALL_TRIALS, means, np.ones(len(standings.parameters), bool))]
        for name, label, draws, has_value in curves:
            own = points[has_value[points.design]].groupby("stage")
            numbers, xs = own.checkpoint.max(), own[x_column].mean()
            estimates = draws.mean(0), *interval_of(draws)
            rows += [
                (numbers[s], name, label, x, *(e[s] for e in estimates)) for s, x in xs.items()
            ]
        return pd.DataFrame(
            rows, columns=["checkpoint", "axis", "value", "x", "mean", "low", "high"]
        )


def _effect_row(effect: Effect, draws: FloatArray) -> dict[str, Any]:
    low, high = interval_of(draws).tolist()
    size = {"effect": float(draws.mean()), "effect_low": low, "effect_high": high}
    return size | {"p_value": effect.p_value, "matters": effect.matters}
