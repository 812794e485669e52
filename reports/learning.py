"""Measures what training changes: a network's habits and features, and regained strength."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from measure.cost_to_target import cost_to_reach
from measure.intervals import FloatArray, MeanEstimates, mean_over_seeds, rate_variances
from measure.results import COUNT_COLUMNS, ORIGIN, to_records, with_rates
from measure.text import format_value
from reports.data import with_intervals
from reports.effects import ALL_TRIALS, NOT_APPLICABLE, AxisEffects
from reports.pooling import PooledResults

FROM_CHECKPOINT, FROM_NOTHING = "checkpoint", "nothing"  # the values of `start` in `regaining`
_TRAINING_PHASES = ["self_play", "train", "gate"]
_HABIT_COLUMNS = ["habit", "group", "checkpoint", "train_seconds", "trials"]
_HABIT_COLUMNS += [*with_intervals("share"), "by_chance"]
_FEATURE_COLUMNS = ["feature", "trials", *with_intervals("effect", "weight")]
_REGAINING_COLUMNS = ["design", "start", "seeds", "trials", *with_intervals("old", "first", "last")]
_REGAINING_COLUMNS += with_intervals("node_hours", "energy_mwh")
_REGAINING_COLUMNS += ["trained_node_hours", "trained_energy_mwh"]


def habits(pooled: PooledResults, effects: AxisEffects) -> pd.DataFrame:
    """Returns how often networks showed each habit, by checkpoint and value of the first axis.

    A habit is a kind of move that a game counts in an evaluation, such as the draft's early
    placements of magicians. `by_chance` is its share for a random choice in the same positions.
    Trials that start from a checkpoint are at another stage, and count only if all do.
    """
    readings, rows = pooled.study.readings, pooled.of_complete_trials(pooled.own_rows)
    rows = rows if rows.has_origin.all() else rows[~rows.has_origin]
    if readings.empty or rows.empty:
        return pd.DataFrame(columns=_HABIT_COLUMNS)
    groups = np.full(len(pooled.parameters), ALL_TRIALS, object)
    if levels := effects.levels:
        name, axis = next(iter(levels.items()))
        labels = dict(enumerate(axis.labels)) | {NOT_APPLICABLE: format_value(None)}
        groups = np.array([f"{name}={labels[code]}" for code in axis.codes])
    rows = rows[["trial", "checkpoint", "train_seconds"]].assign(group=groups[rows.design])
    keys = ["trial", "checkpoint", "name"]
    chances = readings[readings.kind == "habit_by_chance"].set_index(keys)["mean"].rename("chance")
    rows = readings[readings.kind == "habit"].join(chances, on=keys).merge(rows)
    table = []
    for (habit, group), own in rows.groupby(["name", "group"]):
        shares, times, chance, seconds = _curves(own, "mean", "times", "chance", "train_seconds")
        # How much the seeds differ changes greatly as they train.
        share = mean_over_seeds(shares, rate_variances(shares, times), pooled=False)
        checkpoints = sorted(own.checkpoint.unique().tolist())
        points = zip(checkpoints, seconds.mean(0), *share.clipped(), chance.mean(0), strict=True)
        table += [(habit, group, at, time, len(shares), *rest) for at, time, *rest in points]
    return pd.DataFrame(table, columns=_HABIT_COLUMNS)


def features(pooled: PooledResults) -> pd.DataFrame:
    """Returns each feature's effect and weight at the end of training, the most favoured first.

    The effect is what one standard deviation more of it adds to a move's logit in a relevance head.
    The weight is the root mean square of its first-layer weights. One trial gives no interval.
    """
    readings = pooled.study.readings
    if not (readings.kind == "feature_effect").any():
        return pd.DataFrame(columns=_FEATURE_COLUMNS)
    last = readings.merge(pooled.last_rows[["trial", "checkpoint"]])
    rows = []
    for name, own in last[last.kind.str.startswith("feature_")].groupby("name"):
        row = [name, own.trial.nunique()]
        for kind in ("feature_effect", "feature_weight"):
            values = own.loc[own.kind == kind, ["mean"]].to_numpy(float)
            (mean,), (half_width,) = mean_over_seeds(values, np.zeros_like(values))
            half_width = half_width if len(values) > 1 else np.nan
            row += [mean, mean - half_width, mean + half_width]
        rows.append(row)
    table = pd.DataFrame(rows, columns=_FEATURE_COLUMNS)
    return table.sort_values("effect", ascending=False, ignore_index=True)


class Regaining:
    """The cost of being as strong as before the rules changed, from a checkpoint and from nothing.

    A design's old strength is what its origins score under their own rules. Its curve is the mean
    over its seeds under this study's rules, as is that of its twin with `init_from: none`.

    The costs are those of a trial's own training, since its origin's were spent before. Energy is
    that time at the training's mean power.
    """

    def __init__(self, pooled: PooledResults) -> None:
        self._pooled, self._study = pooled, pooled.study
        self._rows = pooled.of_complete_trials(pooled.own_rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each design that has an origin, and one for its twin that has none.

        A cost is null if the old strength was not reached in the training that there was.
        """
        rows = [self._row(*start) for start in self._starts()]
        return pd.DataFrame(rows, columns=_REGAINING_COLUMNS)

    def curve(self, trials: list[int]) -> tuple[FloatArray, MeanEstimates]:
        """Returns the mean training node-hours and strength of `trials` at each checkpoint."""
        rows = self._rows[self._rows.trial.isin(trials)]
        costs, strengths, games = _curves(rows, "train_node_hours", "strength", "games")
        curve = mean_over_seeds(strengths, rate_variances(strengths, games))
        return np.nan_to_num(costs).mean(0), curve

    def _starts(self) -> Iterator[tuple[int, str, list[int], MeanEstimates]]:
        """Yields a design, how it starts, the trials that start so, and the old strength."""
        study, pooled = self._study, self._pooled
        games = study.matches[study.matches.purpose == ORIGIN]
        games = games[(games.opponent == study.opponent) & games.trial.isin(self._rows.trial)]
        if games.empty:
            return
        games = games.merge(study.trials[["trial", "attempt"]])
        origins = with_rates(games.groupby("trial")[COUNT_COLUMNS].sum())
        values = to_records(pooled.parameters)
        twins = {
            _twin_key(values[design]): trials
            for design, trials in pooled.designs.trials.items()
            if "init_from" in values[design] and (values[design]["init_from"] or "none") == "none"
        }
        for design, rows in origins.groupby(pooled.design_of):
            rates, counts = rows[[study.metric]].to_numpy(), rows[["games"]].to_numpy(float)
            old = mean_over_seeds(rates, rate_variances(rates, counts))
            yield design, FROM_CHECKPOINT, rows.index.tolist(), old
            if trials := twins.get(_twin_key(values[design])):
                yield design, FROM_NOTHING, trials, old

    def _row(self, design: int, start: str, trials: list[int], old: MeanEstimates) -> list[Any]:
        costs, curve = self.curve(trials)
        ledger = self._study.ledger
        training = ledger[ledger.trial.isin(trials) & ledger.phase.isin(_TRAINING_PHASES)]
        mwh_per_hour = training.energy_mwh.sum(skipna=False) / training.node_hours.sum()
        hours = np.array(cost_to_reach(costs, curve, old))
        hours[np.isinf(hours)] = np.nan
        strengths = [*old.clipped()[:, 0], *curve.clipped()[:, 0], *curve.clipped()[:, -1]]
        spent = [*hours, *hours * mwh_per_hour, costs[-1], costs[-1] * mwh_per_hour]
        return [design, start, len(trials), trials, *strengths, *spent]


def _curves(rows: pd.DataFrame, *columns: str) -> list[FloatArray]:
    """Returns each column as [trials, checkpoints]. A skipped checkpoint is as the one before."""
    grid = rows.pivot(index="trial", columns="checkpoint")
    return [grid[name].astype(float).ffill(axis=1).to_numpy() for name in columns]


def _twin_key(parameters: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(value for name, value in parameters.items() if name != "init_from")
