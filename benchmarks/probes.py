"""Forecasts a run from probes alone, and then makes the run."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.comparison import SPACES, Comparison
from explore import export, forecast, load_space, run
from measure.node import this_node

_PROBE_SECONDS, _TIMES_LONGER = 10, 20
_SIZING_ITERATIONS = 20
# Each changes spaces/hive.yaml, with its axes fixed.
_FIXED = {"action_encoding": "absolute", "board": "binary_planes", "depth": 4, "symmetry": True}
_FIXED |= {"simulations": 16, "learning_rate": 0.002, "evaluate.games": 40}
_CHANGES: dict[str, dict[str, Any]] = {
    "a small grid": {},
    "a wide grid": {"filters": 64, "depth": 6, "episodes": 32, "epochs": 2},
    "dense heads, PUCT and a gate": {"heads": "dense", "head_width": 512, "filters": 32}
    | {"search": "puct", "simulations": 25, "gate_threshold": 0.5},
    "cells, interleaved": {"board": "cells", "train_every": 4, "episodes": 64, "simulations": 4},
    "many simulations": {"simulations": 100, "board": "hybrid", "action_encoding": "tile_relative"},
}
DESIGNS = {name: _FIXED | change for name, change in _CHANGES.items()}


def compare() -> Iterator[Comparison]:
    errors = []
    for name, design in DESIGNS.items():
        settings = design | {"repeats": this_node().default_workers}
        with tempfile.TemporaryDirectory() as folder:
            predicted, measured, probed = _trial(settings, Path(folder))
        errors.append(100 * abs(predicted / measured - 1))
        yield Comparison(f"Node-seconds predicted for {name}", predicted, "its run", measured)
        yield Comparison("Its run", measured, "its probes", probed, min_ratio=_TIMES_LONGER)
    yield Comparison("Median error, %", median(errors), "the limit", 15, max_ratio=1)


def _trial(settings: dict[str, Any], folder: Path) -> tuple[float, float, float]:
    """Returns the predicted and the measured node-seconds of a run, and those of its probes.

    The iterations are set from the probes, with room to spare for their error.
    """
    db, path = folder / "studies.db", SPACES / "hive.yaml"
    sizing = load_space(path, settings | {"budget": {"iterations": _SIZING_ITERATIONS}})
    seconds = 3600 * forecast(sizing, db=db, probe=_PROBE_SECONDS, quiet=True)["node_hours"]
    probed = 3600 * export("ledger", db=db).query("phase == 'probe'").node_hours.sum()
    iterations = 1 + int(1.4 * _TIMES_LONGER * probed / seconds * _SIZING_ITERATIONS)
    space = load_space(path, settings | {"budget": {"iterations": iterations}})
    predicted = 3600 * forecast(space, db=db)["node_hours"]
    run(space, db=db, out=folder, rating=0, report=False, quiet=True)
    return predicted, 3600 * export("trials", db=db).node_hours.sum(), probed
