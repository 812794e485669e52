"""The price of a study's own space: what it has spent, and a forecast of what is left."""

import math
from typing import Any

import numpy as np
import pandas as pd

from explore.forecasting.measurements import MeasurementSet, load_measurements
from explore.forecasting.projection import SpaceProjection
from explore.forecasting.totals import summarize_draws
from explore.space.space import Run, Space
from explore.store.database import Database
from explore.store.frames import RecordedFrames
from explore.store.queries import stored_trials
from explore.store.schema import COMPLETE, FAILED
from measure.regression import missing_runs_cost
from measure.results import design_numbers, total_cost
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_HOUR
from reports.pooling import MAX_LEVELS

_MOST_FITTED = 240  # trials, and designs. `forecast` takes more, and longer.


def price_of_space(
    database: Database, frames: RecordedFrames, space: Space
) -> dict[str, Any] | None:
    """On the hardware that the study last ran on. None if no trial is complete.

    Another strategy's trials are not those of a grid, so then only its overhead counts as spent.
    """
    trials, nodes = frames.trials, list(frames.nodes.values())
    complete = int((frames.in_space(trials).state == COMPLETE).sum())
    if not complete or not nodes:
        return None
    numbers = set(trials.trial[trials.state.isin([COMPLETE, FAILED])])
    stored = stored_trials(database, frames.study)
    finished: list[Run] = [t.run for t in stored if t.number in numbers and t.run in space]
    ledger = frames.in_space(frames.ledger)
    if frames.study.strategy:
        finished, ledger = [], ledger[ledger.trial.isna()]
    so_far = total_cost(ledger)
    hours, mwh = so_far.node_hours or 0.0, so_far.energy_mwh
    if len(finished) < space.runs:
        evidence = load_measurements(database, [frames.study], space, nodes[-1].hardware)
        if not evidence.records:
            return None
        node = evidence.meters[-1].node
        recent = MeasurementSet(evidence.records[-_MOST_FITTED:])
        seconds, joules = SpaceProjection(space, recent, node, _MOST_FITTED).left(
            finished, space.repeats
        )
        hours += seconds / node.slots / SECONDS_PER_HOUR
        mwh = (
            None
            if mwh is None or joules is None
            else mwh + node.profile.pue * joules / JOULES_PER_MWH
        )
    return _price(space.runs, complete, len(finished) >= space.runs, hours, mwh)


def price_of_grid(frames: RecordedFrames) -> dict[str, Any] | None:
    """An imported study's space is every combination of the values that occur in it.

    Each is taken as often as is usual in the study. None if costs are unknown, or if an axis has
    so many values that it was surely no grid.
    """
    trials, axes = frames.trials, list(frames.study.space["axes"])
    complete = trials[trials.state == COMPLETE]
    sizes = [trials[axis].nunique(dropna=False) for axis in axes]
    if complete.empty or max(sizes, default=0) > MAX_LEVELS or trials[axes].isna().any(axis=None):
        return None
    designs = pd.Series(design_numbers(complete, axes), complete.index)
    repeats = math.ceil(designs.value_counts().median())
    counted = complete[designs.groupby(designs).cumcount() < repeats]
    runs = repeats * math.prod(sizes)
    levels = {axis: pd.factorize(counted[axis])[0] for axis in axes}
    if any(codes.max() + 1 < size for codes, size in zip(levels.values(), sizes, strict=True)):
        return None  # a value that no complete trial has could cost anything

    def whole(cost: str) -> Any:
        costs = counted[cost].to_numpy(float)
        if not (costs > 0).all():
            return None
        if np.ptp(costs) == 0 or len(costs) == runs:
            return costs.mean() * runs
        return costs.sum() + missing_runs_cost(levels, costs, repeats)

    hours = whole("node_hours")
    if hours is None:
        return None
    return _price(runs, len(complete), len(counted) == runs, hours, whole("energy_mwh"))


def _price(runs: int, trials: int, is_complete: bool, hours: Any, mwh: Any) -> dict[str, Any]:
    figures = summarize_draws(node_hours=hours, node_years=hours / HOURS_PER_YEAR, energy_mwh=mwh)
    return {"runs": runs, "trials": trials, "is_complete": is_complete, **figures}
