"""A trial as a pipeline on two cores, against the same in one thread: its speed and its energy.

Each seed is trained with every number of actors in turn, and compared with itself, so that the
machine's drift cancels.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from benchmarks.comparison import Comparison
from benchmarks.training import training_costs

_SEEDS = 5
_ITERATIONS = {"hive-fast": 30, "minichess-fast": 8}  # 10 to 15 seconds in one thread


def compare() -> Iterator[Comparison]:
    """Yields the speed and energy of one and two actors, and the speed of one through Dask."""
    for name in _ITERATIONS:
        costs = _costs(name, [0, 1, 2], workers=1)
        for actors in (1, 2):
            what = f"{name}, actors: {actors}"
            ours, alone = _median_pair(costs.speed, actors)
            yield Comparison(f"{what}: samples a second", ours, "one thread", alone, min_ratio=1.7)
            ours, alone = _median_pair(costs.joules, actors)
            yield Comparison(f"{what}: joules for 1,000 samples", ours, "one thread", alone)
    costs = _costs("hive-fast", [0, 1], cluster="dask-local")
    ours, alone = _median_pair(costs.speed, 1)
    yield Comparison("hive-fast, an actor through Dask: samples a second", ours, "none", alone)


def _costs(name: str, actors: list[int], **options: Any) -> pd.DataFrame:
    """Returns the `training_costs` of space `name`, by actors and repeat."""
    overrides = {"budget": {"iterations": _ITERATIONS[name]}, "actors": actors, "repeats": _SEEDS}
    return training_costs(name, overrides, **options).set_index(["actors", "repeat"])


def _median_pair(figures: pd.Series, actors: int) -> tuple[float, float]:
    """Returns the figures with `actors` and with none, of the seed that has the median ratio."""
    repeat = (figures[actors] / figures[0]).sort_values().index[_SEEDS // 2]
    return figures[actors, repeat], figures[0, repeat]
