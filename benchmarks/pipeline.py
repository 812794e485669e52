"""A trial as a pipeline on two cores, against the same in one thread: its speed and its energy."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import explore
from benchmarks.comparison import SPACES, Comparison
from engines.events import BUDGETED_PHASES

_SEEDS = 3
_OVERRIDES = {"evaluate.games": 2, "evaluate.checkpoints": 1, "evaluate.opponents": "[random]"}
_ITERATIONS = {"hive-fast": 30, "minichess-fast": 4}


def compare() -> Iterator[Comparison]:
    """Yields the speed and energy of one and two actors, beside those of one thread."""
    for name, iterations in _ITERATIONS.items():
        overrides = _OVERRIDES | {"budget": f"{{iterations: {iterations}}}", "repeats": _SEEDS}
        alone, *pipelines = (_costs(name, overrides | {"actors": actors}) for actors in (0, 1, 2))
        for actors, (speed, joules) in enumerate(pipelines, 1):
            what = f"{name}, actors: {actors}"
            yield Comparison(
                f"{what}: samples a second", speed, "one thread", alone[0], min_ratio=1.7
            )
            yield Comparison(f"{what}: joules for 1,000 samples", joules, "one thread", alone[1])


def _costs(name: str, overrides: dict[str, object]) -> tuple[float, float]:
    """Returns the samples a second, and the joules for 1,000 samples, as medians of the seeds."""
    space = explore.load_space(SPACES / f"{name}.yaml", overrides)
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "studies.db")
        explore.run(space, db=db, out=folder, workers=1, rating=0, report=False, quiet=True)
        trials, iterations, ledger = (
            explore.export(table, db=db) for table in ("trials", "iterations", "ledger")
        )
    samples = iterations.groupby("trial").samples.sum().to_numpy()
    mwh = ledger[ledger.phase.isin(BUDGETED_PHASES)].groupby("trial").energy_mwh.sum().to_numpy()
    return median(samples / trials.train_seconds), median(3.6e12 * mwh / samples)
