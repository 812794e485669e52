"""The time and memory that `report` takes, from the process's start, as a study grows."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.comparison import Comparison


def compare() -> Iterator[Comparison]:
    """Yields the seconds for 1,000 and 10,000 trials, and the peak memory for 10,000."""
    (small, _), (large, megabytes) = _report(1000), _report(10_000)
    yield Comparison("Seconds for a report on 1,000 trials", small, "the limit", 15, max_ratio=1)
    yield Comparison("Seconds for 10,000", large, "those for 1,000", small, max_ratio=10)
    yield Comparison("Its peak memory, MB", megabytes, "the limit", 1000, max_ratio=1)


def _report(trials: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, as a child's peak memory counts its parent's.
        subprocess.run(
            [sys.executable, "-m", "benchmarks.made_up", folder, str(trials)], check=True
        )
        places = ["--db", str(Path(folder, "studies.db")), "--out", folder]
        started = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, "-m", "explore", "report", *places], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
    return seconds, usage.ru_maxrss * 1024 / 1e6
