"""Sweeps on one core, beside the same sweeps under release 0.1.0, which git provides."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import explore
from benchmarks.comparison import SPACES, Comparison

_RELEASE, _NAME = "333fb76fffc439d11ea5f728ccf61a7c9acf4bf1", "0.1.0"
_ROUNDS = 3
BRIEF = {"evaluate.games": 2, "evaluate.checkpoints": 1, "evaluate.opponents": "[random]"}
_ONE_GAME = {"evaluate.games": 1, "evaluate.simulations": 400, "evaluate.rules.max_plies": 24}
_WIDE_GRID = {"board": "binary_planes", "depth": 4, "filters": 64, "max_plies": 29}


def extract_release(folder: Path) -> Path:
    """Writes the release's source into `folder`, and returns that."""
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=SPACES.parent)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder


def sweep(source: Path, space: str, db: Path, overrides: Mapping[str, object], *flags: str) -> None:
    """Runs one of the spaces in `source` with the code there, on one worker."""
    command = [sys.executable, "-m", "explore", "run", f"spaces/{space}.yaml", *flags]
    command += [f"--db={db.absolute()}", f"--out={db.absolute().parent}"]
    command += ["--workers=1", "--rating=0", "--no-report"]
    command += [f"--set={key}={value}" for key, value in overrides.items()]
    cache = db.absolute().with_name("compiled")
    environment = os.environ | {"PYTHONPATH": str(source.absolute()), "NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def compare() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        sides = _Sides(Path(name))
        waits = [seconds for _, seconds in sides.run("hive", {"budget": "0.1s"}, trials=1)]
        yield Comparison("Seconds to a new install's first trial", waits[0], _NAME, waits[1], 0, 1)

        rates = sides.rates("evaluate", {"budget": "0.1s", **_ONE_GAME})
        yield Comparison("Simulations a CPU second, one game", rates[0], _NAME, rates[1], 25)
        rates = sides.rates("self_play", {"budget": "3s"})
        yield Comparison("hive-fast's positions a CPU second", rates[0], _NAME, rates[1], 2)
        rates = sides.rates("self_play", {"budget": "3s", **_WIDE_GRID})
        yield Comparison("The same on a 4 × 64 grid", rates[0], _NAME, rates[1], 2)

        runs = sides.run("hive", {"budget": "7s"}, trials=10)
        ours, theirs = (explore.export("trials", db=db).iterations.sum() for db, _ in runs)
        yield Comparison("Iterations of ten hive.yaml designs", ours, _NAME, theirs, 1.5)


class _Sides:
    """This source and the release's, which take turns. Neither has compiled anything at first."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._calls = folder, 0
        self._sources = SPACES.parent, extract_release(folder / "release")

    def run(self, space: str, overrides: dict[str, Any], trials: int) -> list[tuple[Path, float]]:
        """Returns each side's new database, and the seconds that its sweep took."""
        results = []
        for source in self._sources:
            self._calls += 1
            db, started = self._folder / f"{self._calls}.db", time.monotonic()
            sweep(source, space, db, BRIEF | overrides, f"--max-trials={trials}")
            results.append((db, time.monotonic() - started))
        return results

    def rates(self, phase: str, overrides: dict[str, Any]) -> list[float]:
        """Returns each side's work a CPU second in `phase` of `hive-fast`, as a median of seeds."""
        rates = []
        for db, _ in self.run("hive-fast", overrides, _ROUNDS):
            ledger = explore.export("ledger", db=db)
            sums = ledger[ledger.phase == phase].groupby("trial")[["work", "cpu_seconds"]].sum()
            rates.append(median(sums.work / sums.cpu_seconds))
        return rates
