"""The price of a study's own space: what it has spent, and a forecast of what is left."""

import math
from typing import Any

import numpy as np
import pandas as pd

from explore.forecasting.bill import intervals
from explore.forecasting.evidence import Evidence, gather
from explore.forecasting.projection import Projection
from explore.space.space import Run, Space
from explore.store.database import Database
from explore.store.frames import Frames
from explore.store.schema import COMPLETE, FAILED
from explore.store.trials import stored_trials
from measure.grid_cost import cost_of_missing
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_HOUR
from reports.levels import MOST_WORDS
from reports.results import design_numbers
from reports.summary import spent

_MOST_FITTED = 240  # trials, and designs. `forecast` takes more, and longer.


def price_of_space(database: Database, frames: Frames, space: Space) -> dict[str, Any] | None:
    """On the hardware that the study last ran on. None if no trial is complete.

    Another strategy's trials are not those of a grid, so then only its overhead counts as spent.
    """
    trials, nodes = frames.trials, list(frames.nodes.values())
    complete = int((frames.inside(trials).state == COMPLETE).sum())
    if not complete or not nodes:
        return None
    numbers = set(trials.trial[trials.state.isin([COMPLETE, FAILED])])
    stored = stored_trials(database, frames.study)
    finished: list[Run] = [t.run for t in stored if t.number in numbers and t.run in space]
    ledger = frames.inside(frames.ledger)
    if frames.study.strategy:
        finished, ledger = [], ledger[ledger.trial.isna()]
    so_far = spent(ledger)
    hours, mwh = so_far.node_hours or 0.0, so_far.energy_mwh
    if len(finished) < space.runs:
        evidence = gather(database, [frames.study], space, nodes[-1].hardware)
        if not evidence.records:
            return None
        node = evidence.meters[-1].node
        recent = Evidence(evidence.records[-_MOST_FITTED:])
        seconds, joules = Projection(space, recent, node, _MOST_FITTED).left(
            finished, space.repeats
        )
        hours += seconds / node.seats / SECONDS_PER_HOUR
        mwh = (
            None
            if mwh is None or joules is None
            else mwh + node.profile.pue * joules / JOULES_PER_MWH
        )
    return _price(space.runs, complete, len(finished) >= space.runs, hours, mwh)


def price_of_grid(frames: Frames) -> dict[str, Any] | None:
    """An imported study's space is every combination of the values that occur in it.

    Each is taken as often as is usual in the study. None if costs are unknown, or if an axis has
    so many values that it was surely no grid.
    """
    trials, axes = frames.trials, list(frames.study.space["axes"])
    complete = trials[trials.state == COMPLETE]
    sizes = [trials[axis].nunique(dropna=False) for axis in axes]
    if complete.empty or max(sizes, default=0) > MOST_WORDS or trials[axes].isna().any(axis=None):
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
        return costs.sum() + cost_of_missing(levels, costs, repeats)

    hours = whole("node_hours")
    if hours is None:
        return None
    return _price(runs, len(complete), len(counted) == runs, hours, whole("energy_mwh"))


def _price(runs: int, trials: int, is_complete: bool, hours: Any, mwh: Any) -> dict[str, Any]:
    figures = intervals(node_hours=hours, node_years=hours / HOURS_PER_YEAR, energy_mwh=mwh)
    return {"runs": runs, "trials": trials, "is_complete": is_complete, **figures}
