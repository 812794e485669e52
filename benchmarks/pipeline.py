"""A trial as a pipeline on two cores, against the same in one thread: its speed and its energy."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import explore
from benchmarks.comparison import SPACES, Comparison
from engines.events import BUDGETED_PHASES

_SEEDS = 3
_TERMS = {"evaluate.games": 2, "evaluate.checkpoints": 1, "evaluate.opponents": "[random]"}
_ITERATIONS = {"hive-fast": 30, "minichess-fast": 4}


def compare() -> Iterator[Comparison]:
    for name, iterations in _ITERATIONS.items():
        terms = _TERMS | {"budget": f"{{iterations: {iterations}}}", "repeats": _SEEDS}
        alone, *piped = (_costs(name, terms | {"actors": actors}) for actors in (0, 1, 2))
        for actors, (speed, joules) in enumerate(piped, 1):
            what = f"{name}, actors: {actors}"
            yield Comparison(f"{what}: samples a second", speed, "one thread", alone[0], least=1.7)
            yield Comparison(f"{what}: joules for 1,000 samples", joules, "one thread", alone[1])


def _costs(name: str, terms: dict[str, object]) -> tuple[float, float]:
    """Of samples that were played and trained on, in the budgeted phases. Medians of the seeds."""
    space = explore.load_space(SPACES / f"{name}.yaml", terms)
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "studies.db")
        explore.run(space, db=db, out=folder, workers=1, rating=0, report=False, quiet=True)
        trials, iterations, ledger = (
            explore.export(table, db=db) for table in ("trials", "iterations", "ledger")
        )
    samples = iterations.groupby("trial").samples.sum().to_numpy()
    mwh = ledger[ledger.phase.isin(BUDGETED_PHASES)].groupby("trial").energy_mwh.sum().to_numpy()
    return median(samples / trials.train_seconds), median(3.6e12 * mwh / samples)
