"""Whole sweeps with two workers and with one: the same trials, by the wall clock."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import explore
from benchmarks.comparison import SPACES, Comparison

_REPEATS = 5
_OVERRIDES = {"budget": "{iterations: 8}", "evaluate.games": 20, "evaluate.checkpoints": 1}


def compare() -> Iterator[Comparison]:
    pairs = sorted(((_rate(2), _rate(1)) for _ in range(_REPEATS)), key=lambda r: r[0] / r[1])
    two, one = pairs[_REPEATS // 2]
    yield Comparison("Trials a minute with two workers", two, "one worker", one, min_ratio=1.8)


def _rate(workers: int) -> float:
    """Returns the trials a minute on the same four trials, once the workers are ready."""
    space = explore.load_space(SPACES / "hive-fast.yaml", _OVERRIDES | {"repeats": 4})
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "studies.db")
        summary = explore.run(
            space, db=db, out=folder, workers=workers, rating=0, report=False, quiet=True
        )
        ledger = explore.export("ledger", db=db)
    seconds = ledger.wall_seconds[ledger.phase != "startup"].sum() / workers
    return float(60 * summary["complete"] / seconds)
