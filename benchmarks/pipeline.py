"""A trial as a pipeline on two cores, against the same in one thread: its speed and its energy.

Each seed is trained with every number of actors in turn, and compared with itself, so that the
machine's drift cancels.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import explore
from benchmarks.comparison import SPACES, Comparison
from engines.events import BUDGETED_PHASES
from measure.units import JOULES_PER_MWH

_SEEDS = 5
_OVERRIDES = {"evaluate.games": 2, "evaluate.checkpoints": 1, "evaluate.opponents": "[random]"}
_OVERRIDES |= {"objective.opponent": "random", "repeats": _SEEDS}
_ITERATIONS = {"hive-fast": 30, "minichess-fast": 8}  # 10 to 15 seconds in one thread


def compare() -> Iterator[Comparison]:
    """Yields the speed and energy of one and two actors, and the speed of one through Dask."""
    for name in _ITERATIONS:
        costs = _training_costs(name, [0, 1, 2], workers=1)
        for actors in (1, 2):
            what = f"{name}, actors: {actors}"
            ours, alone = _median_pair(costs.speed, actors)
            yield Comparison(f"{what}: samples a second", ours, "one thread", alone, min_ratio=1.7)
            ours, alone = _median_pair(costs.joules, actors)
            yield Comparison(f"{what}: joules for 1,000 samples", ours, "one thread", alone)
    costs = _training_costs("hive-fast", [0, 1], cluster="dask-local")
    ours, alone = _median_pair(costs.speed, 1)
    yield Comparison("hive-fast, an actor through Dask: samples a second", ours, "none", alone)


def _training_costs(name: str, actors: list[int], **options: Any) -> pd.DataFrame:
    """Returns `speed` in samples a second, and `joules` for 1,000 samples, by actors and repeat."""
    overrides = _OVERRIDES | {"budget": {"iterations": _ITERATIONS[name]}, "actors": actors}
    space = explore.load_space(SPACES / f"{name}.yaml", overrides)
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "studies.db")
        explore.run(space, db=db, out=folder, rating=0, report=False, quiet=True, **options)
        trials, iterations, ledger = (
            explore.export(table, db=db) for table in ("trials", "iterations", "ledger")
        )
    trials = trials.set_index("trial")
    samples = iterations.groupby("trial").samples.sum()
    mwh = ledger[ledger.phase.isin(BUDGETED_PHASES)].groupby("trial").energy_mwh.sum()
    joules = 1000 * JOULES_PER_MWH * mwh / samples
    costs = trials.assign(speed=samples / trials.train_seconds, joules=joules)
    return costs.set_index(["actors", "repeat"])


def _median_pair(figures: pd.Series, actors: int) -> tuple[float, float]:
    """Returns the figures with `actors` and with none, of the seed that has the median ratio."""
    repeat = (figures[actors] / figures[0]).sort_values().index[_SEEDS // 2]
    return figures[actors, repeat], figures[0, repeat]
