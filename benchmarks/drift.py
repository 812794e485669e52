"""Forecasts from a 2% pilot in one call, each checked by running the whole space in another."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.comparison import Comparison
from explore import export, forecast, load_space, run

_SPACE = Path(__file__).with_name("hive-costs.yaml")
_FORECASTS, _FORECASTS_PER_CHECK, _PILOT_SHARE = 20, 10, 0.02
_SMALLER = {"filters": [8, 12, 16, 20, 24], "simulations": [4, 6, 8, 12, 16], "episodes": 8}
_REPEATS = 4  # so that 2% is twelve trials, and lasts for some seconds
_SMALLER_STILL = {"budget.iterations": 2, "evaluate.games": 10, "evaluate.checkpoints": 1}


def compare() -> Iterator[Comparison]:
    outcomes = [o for seed in range(0, _FORECASTS, _FORECASTS_PER_CHECK) for o in _outcomes(seed)]
    errors = [100 * abs(middle - 1) for middle, _, _ in outcomes]
    yield Comparison("Median error, %", median(errors), "the limit", 5, max_ratio=1)
    yield Comparison("Largest error, %", max(errors), "the median", median(errors))
    held = sum(low <= 1 <= high for _, low, high in outcomes)
    yield Comparison("Intervals that hold the total", held, "all", _FORECASTS, min_ratio=0.8)
    width = median(50 * (high - low) / middle for middle, low, high in outcomes)
    yield Comparison("Median interval, ±%", width, "the median error", median(errors))


def _outcomes(first_seed: int) -> list[list[float]]:
    """Returns some forecasts with their intervals' ends, as shares of what the space then took."""
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"out": folder, "rating": 0, "report": False, "quiet": True}
        forecasts = []
        for seed in range(first_seed, first_seed + _FORECASTS_PER_CHECK):
            space = load_space(
                _SPACE, {**_SMALLER, **_SMALLER_STILL, "repeats": _REPEATS, "seed": seed}
            )
            pilot = Path(folder, f"pilot-{seed}.db")
            run(space, db=pilot, max_trials=round(_PILOT_SHARE * space.runs), **options)
            forecasts.append(forecast(space, db=pilot))
        run(space, db=(whole := Path(folder, "whole.db")), **options)
        total = export("trials", db=whole).node_hours.sum()
    return [
        [each[f"node_hours{end}"] / total for end in ("", "_low", "_high")] for each in forecasts
    ]
