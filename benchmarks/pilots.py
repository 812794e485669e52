"""Runs a whole space, and then forecasts its cost from each of fifty pilots drawn from it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from benchmarks.comparison import Comparison
from explore import load_space, run
from explore.forecasting.measurements import MeasuredJob, MeasurementSet, measurements_for
from explore.forecasting.projection import SpaceProjection
from explore.forecasting.totals import forecast_cost, summarize_draws
from explore.space.space import Space
from explore.store.database import Database
from measure.node import this_hardware

_PILOTS, _PILOT_SHARE = 50, 0.1


class _Outcome(NamedTuple):
    """One pilot's forecast, with its interval, as shares of the measured total."""

    forecast: float
    low: float
    high: float
    mean_times_count: float
    trials: int


def compare() -> Iterator[Comparison]:
    space = load_space(Path(__file__).with_name("hive-costs.yaml"))
    with tempfile.TemporaryDirectory() as folder:
        run(space, db=Path(folder, "studies.db"), out=folder, rating=0, report=False, quiet=True)
        yield from judge(space, Database(Path(folder, "studies.db")))


def judge(space: Space, database: Database) -> Iterator[Comparison]:
    """Compares the forecasts of pilots with the total of `space`, which `database` has whole."""
    jobs = measurements_for(space, database, space.name, this_hardware()).jobs
    costs = [job.seconds for job in jobs]
    yield Comparison("Seconds of the dearest trial", max(costs), "the cheapest", min(costs), 20)
    outcomes = [_outcome(space, pilot, sum(costs)) for pilot in _pilots(jobs)]
    errors = [100 * abs(each.forecast - 1) for each in outcomes]
    naive = [100 * abs(each.mean_times_count - 1) for each in outcomes]
    widths = [100 * (each.high - each.low) / 2 / each.forecast for each in outcomes]
    sizes = [each.trials for each in outcomes]
    yield Comparison("Trials in the median pilot", median(sizes), "the space's", len(jobs))
    yield Comparison("Median error, %", median(errors), "the limit", 10, max_ratio=1)
    yield Comparison("The same", median(errors), "mean × count", median(naive))
    yield Comparison("Largest error, %", max(errors), "mean × count", max(naive))
    within = (sum(error <= 10 for error in each) for each in (errors, naive))
    yield Comparison("Pilots within 10%", next(within), "mean × count", next(within) or np.nan)
    held = sum(each.low <= 1 <= each.high for each in outcomes)
    yield Comparison("Intervals that hold the total", held, "all", _PILOTS, min_ratio=0.8)
    narrow = sum(width < 20 for width in widths)
    yield Comparison("Intervals narrower than ±20%", narrow, "all", _PILOTS, min_ratio=0.52)
    yield Comparison("Median interval, ±%", median(widths), "the limit", 20, max_ratio=1)

    first = jobs[: np.searchsorted(np.cumsum(costs), _PILOT_SHARE * sum(costs), side="right")]
    error = 100 * abs(_outcome(space, first, sum(costs)).forecast - 1)
    yield Comparison(
        f"Error of the sweep's own first {len(first)} trials, %", error, "the limit", 10
    )


def _pilots(jobs: list[MeasuredJob]) -> list[list[MeasuredJob]]:
    """Returns pilots that take trials in a random order, skipping those that break the cap."""
    rng, cap = np.random.default_rng(0), _PILOT_SHARE * sum(job.seconds for job in jobs)
    pilots: dict[frozenset[int], list[MeasuredJob]] = {}
    while len(pilots) < _PILOTS:
        chosen, spent = [], 0.0
        for index in rng.permutation(len(jobs)).tolist():
            if spent + jobs[index].seconds <= cap:
                chosen.append(index)
                spent += jobs[index].seconds
        if len(chosen) > 1:
            pilots[frozenset(chosen)] = [jobs[index] for index in chosen]
    return list(pilots.values())


def _outcome(space: Space, pilot: list[MeasuredJob], total: float) -> _Outcome:
    measured = MeasurementSet(pilot)
    projection = SpaceProjection(space, measured, pilot[0].meter.node)
    projection.drift_std = 0  # the pilot and the total are of one call
    cost = forecast_cost(projection, measured.complete_runs(space))
    middle, low, high = summarize_draws(share=cost.node_seconds * cost.slots / total).values()
    naive = fmean(job.seconds for job in pilot) * space.runs / total
    return _Outcome(middle, low, high, naive, len(pilot))
