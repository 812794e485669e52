"""The time to import 100,000 rows, beside that of release 0.1.0, which git provides."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.comparison import SPACES, Comparison
from benchmarks.release import extract_release

_ROWS, _ROUNDS = 100_000, 3


def made_up_tables() -> dict[str, pd.DataFrame]:
    """Returns a table of 100,000 runs, and one of as many checkpoints."""
    rng, numbers = np.random.default_rng(0), np.arange(_ROWS)
    wins = rng.binomial(100, 0.6, _ROWS)
    results = {"wins": wins, "draws": 0, "losses": 100 - wins}

    def designs(runs: np.ndarray) -> dict[str, np.ndarray]:
        boards = np.array(["simple", "hybrid", "original"])[runs // 10 % 3]
        return {"depth": runs % 10, "board": boards, "lr": 1e-4 * (1 + runs // 30 % 50)}

    hours = rng.uniform(1, 1.1, _ROWS)
    tables = {
        "runs": designs(numbers) | {"seed": numbers // 1500, "node_hours": hours},
        "checkpoints": designs(numbers // 4)
        | {"seed": numbers // 6000, "checkpoint": numbers % 4, "node_hours": hours + numbers % 4},
    }
    return {kind: pd.DataFrame(columns | results) for kind, columns in tables.items()}


def compare() -> Iterator[Comparison]:
    """Yields the whole command's seconds, for a table of runs and for one of checkpoints."""
    with tempfile.TemporaryDirectory() as name:
        sources = SPACES.parent, extract_release(Path(name, "release"))
        for kind, table in made_up_tables().items():
            table.to_csv(file := Path(name, f"{kind}.csv"), index=False)
            rounds = [[_seconds(source, file) for source in sources] for _ in range(_ROUNDS)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            yield Comparison(f"Seconds to import {_ROWS:,} {kind}", ours, "0.1.0", theirs, 0, 1)


def _seconds(source: Path, file: Path) -> float:
    (db := file.with_suffix(".db")).unlink(missing_ok=True)
    command = [sys.executable, "-m", "explore", "import", str(file), f"--db={db}"]
    environment = os.environ | {"PYTHONPATH": str(source.absolute())}
    started = time.perf_counter()
    subprocess.run(command, cwd=source, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":  # writes the table of runs, for the benchmark of the report
    made_up_tables()["runs"].to_csv(sys.argv[1], index=False)
