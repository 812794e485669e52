"""How networks play and what they weigh, from the readings at their checkpoints."""

import numpy as np
import pandas as pd

from measure.anova import NOT_APPLICABLE
from measure.ranking import mean_over_seeds
from measure.text import format_value
from reports.pooling import PooledResults

_HABIT_COLUMNS = ["habit", "group", "checkpoint", "train_seconds", "trials"]
_HABIT_COLUMNS += ["share", "share_low", "share_high", "by_chance"]
_FEATURE_COLUMNS = ["feature", "trials", "effect", "effect_low", "effect_high"]
_FEATURE_COLUMNS += ["weight", "weight_low", "weight_high"]
ALL = "all trials"


def habits(pools: PooledResults) -> pd.DataFrame:
    """At each checkpoint, for each value of the first axis.

    Trials that start from a checkpoint are at another stage, and count only if all do.
    """
    readings, rows = pools.study.readings, pools.own_rows
    rows = rows[rows.trial.isin(pools.finals.trial)]
    rows = rows if rows.has_origin.all() else rows[~rows.has_origin]
    if readings.empty or rows.empty:
        return pd.DataFrame(columns=_HABIT_COLUMNS)
    groups = np.full(len(pools.parameters), ALL, object)
    for name, axis in list(pools.levels(pools.parameters.index).items())[:1]:
        labels = dict(enumerate(axis.labels)) | {NOT_APPLICABLE: format_value(None)}
        groups = np.array([f"{name}={labels[code]}" for code in axis.codes])
    rows = rows[["trial", "checkpoint", "train_seconds"]].assign(group=groups[rows.design])
    keys = ["trial", "checkpoint", "name"]
    chances = readings[readings.kind == "habit_by_chance"].set_index(keys)["mean"].rename("chance")
    counted = readings[readings.kind == "habit"].join(chances, on=keys).merge(rows)
    found = []
    for (habit, group), own in counted.groupby(["name", "group"]):
        grid = own.pivot(index="trial", columns="checkpoint")
        shares, times, chance, seconds = (
            grid[name].astype(float).ffill(axis=1).to_numpy()
            for name in ("mean", "times", "chance", "train_seconds")
        )
        eased = (shares * times + 2) / (times + 4)
        # How much the seeds differ changes greatly as they train.
        means, radii = mean_over_seeds(shares, eased * (1 - eased) / times, pooled=False)
        ends = np.clip([means, means - radii, means + radii], 0, 1)
        points = zip(grid["mean"].columns, seconds.mean(0), *ends, chance.mean(0), strict=True)
        found += [(habit, group, at, time, len(grid), *rest) for at, time, *rest in points]
    return pd.DataFrame(found, columns=_HABIT_COLUMNS)


def features(pools: PooledResults) -> pd.DataFrame:
    """At the end of the complete trials, the most favoured first. One trial gives no interval."""
    readings = pools.study.readings
    if not (readings.kind == "feature_effect").any():
        return pd.DataFrame(columns=_FEATURE_COLUMNS)
    last = readings.merge(pools.finals[["trial", "checkpoint"]])
    found = []
    for name, own in last[last.kind.str.startswith("feature_")].groupby("name"):
        row = [name, own.trial.nunique()]
        for kind in ("feature_effect", "feature_weight"):
            values = own.loc[own.kind == kind, ["mean"]].to_numpy(float)
            ((mean,), (radius,)) = mean_over_seeds(values, np.zeros_like(values))
            row += [mean, *(mean + np.array([-1, 1]) * (radius if len(values) > 1 else np.nan))]
        found.append(row)
    table = pd.DataFrame(found, columns=_FEATURE_COLUMNS)
    return table.sort_values("effect", ascending=False, ignore_index=True)
