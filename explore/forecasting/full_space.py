"""Prices a study's own space for its report: what it has spent, and what is left."""

import math
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from explore.forecasting.measurements import MeasurementSet, load_measurements
from explore.forecasting.projection import SpaceProjection
from explore.forecasting.totals import summarize_draws, with_error
from explore.space.space import Space
from explore.store.database import Database
from explore.store.frames import StudyFrames
from explore.store.queries import stored_trials
from explore.store.schema import COMPLETE, FAILED
from explore.store.study import RecordedStudy
from measure.features import MAX_LEVELS
from measure.intervals import FloatArray
from measure.regression import missing_runs_cost
from measure.results import design_numbers, total_cost
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_HOUR

_Amount: TypeAlias = FloatArray | float  # draws, or one number if it is certain
_MAX_FITTED = 240  # jobs, and designs; `forecast` takes more, and longer
_GRID_CAVEAT = (
    "It takes every combination of the values in the file, with its usual number of repeats."
)
_NO_GRID_CAVEAT = (
    "That needs each run's cost, and axes with few values, no gaps, and a complete trial for "
    "each value."
)


def price_full_space(
    database: Database, frames: StudyFrames, space: Space | None
) -> tuple[dict[str, Any] | None, list[str]]:
    """Returns the `full_space` of a study's report, and the caveats about it or its absence.

    `space` is that of the study whose `frames` these are, or None if it cannot be read.
    """
    study = frames.study
    if not isinstance(study, RecordedStudy):  # the cost model needs to know the agent
        if (price := _price_imported(frames)) is None:
            return None, [_NO_GRID_CAVEAT]
        return price, [_GRID_CAVEAT] if study.axes else []
    if space is None:
        return None, ["This version cannot read the study's space file."]
    if (price := _price_recorded(database, study, frames, space)) is None:
        return None, ["That needs a complete trial. `explore forecast --probe` does not."]
    caveats = ["It includes the study's overhead so far.", *space.grid.range_caveats]
    plays_all_games = space.agent_spec.can_play and not study.strategy
    if plays_all_games and (frames.checkpoints.games < space.evaluation.games).any():
        caveats.append("Some trials played fewer games, under another strategy, and so cost less.")
    if space.evaluation.league_games:
        caveats.append("A league's games count only once they have been played.")
    if space.multiplier > 1:
        caveats.append(f"`explore forecast` also counts its multiplier of {space.multiplier:,}.")
    return price, caveats


def _price_recorded(
    database: Database, study: RecordedStudy, frames: StudyFrames, space: Space
) -> dict[str, Any] | None:
    """Returns what the study has spent plus a forecast of the rest, on its latest hardware.

    An adaptive strategy's trials are not those of a grid, so then only its overhead counts as
    spent. Returns None if no trial is complete.
    """
    trials, nodes = frames.trials, list(frames.nodes.values())
    complete = int((frames.in_space(trials).state == COMPLETE).sum())
    if not complete or not nodes:
        return None
    numbers = set(trials.trial[trials.state.isin([COMPLETE, FAILED])])
    stored = stored_trials(database, study)
    finished = [trial.run for trial in stored if trial.number in numbers and trial.run in space]
    ledger = frames.in_space(frames.ledger)
    if study.strategy:
        finished, ledger = [], ledger[ledger.trial.isna()]
    spent = total_cost(ledger)
    if len(finished) >= space.runs:
        return _price_json(space.runs, complete, True, spent.node_hours or 0.0, spent.energy_mwh)

    measured = load_measurements(database, [study], space, nodes[-1].hardware)
    if not measured.jobs:
        return None
    node = measured.node.with_profile(nodes[-1].profile)
    recent = MeasurementSet(measured.jobs[-_MAX_FITTED:])
    projection = SpaceProjection(space, recent, node, _MAX_FITTED)
    seconds, joules = projection.remaining(finished, space.repeats)
    hours = (spent.node_hours or 0.0) + seconds / node.slots / SECONDS_PER_HOUR
    mwh = None
    if spent.energy_mwh is not None and joules is not None:
        mwh = spent.energy_mwh + node.profile.pue * joules / JOULES_PER_MWH
        mwh = with_error(mwh, frames.energy_error_factor or 1)
    return _price_json(space.runs, complete, False, hours, mwh)


def _price_imported(frames: StudyFrames) -> dict[str, Any] | None:
    """Returns the cost of every combination of the values that occur in an imported study.

    Each is taken as often as is usual in the study. Returns None if costs are unknown, or if an
    axis has so many values that it was surely no grid.
    """
    trials, axes = frames.trials, list(frames.study.axes)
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

    def grid_total(column: str) -> _Amount | None:
        costs: FloatArray = counted[column].to_numpy(float)
        if not (costs > 0).all():
            return None
        if np.ptp(costs) == 0 or len(costs) == runs:
            return float(costs.mean() * runs)
        return float(costs.sum()) + missing_runs_cost(levels, costs, repeats)

    if (hours := grid_total("node_hours")) is None:
        return None
    return _price_json(runs, len(complete), len(counted) == runs, hours, grid_total("energy_mwh"))


def _price_json(
    runs: int, trials: int, is_complete: bool, hours: _Amount, mwh: _Amount | None
) -> dict[str, Any]:
    figures = summarize_draws(node_hours=hours, node_years=hours / HOURS_PER_YEAR, energy_mwh=mwh)
    return {"runs": runs, "trials": trials, "is_complete": is_complete, **figures}
