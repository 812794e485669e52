"""The time and memory that `report` takes, from the process's start, as a study grows."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.comparison import Comparison


def compare() -> Iterator[Comparison]:
    """Yields the figures for 1,000 and 10,000 recorded trials, and for 100,000 imported ones."""
    small, large = (_report([["benchmarks.made_up", ".", str(n)]]) for n in (1000, 10_000))
    yield Comparison("Seconds for a report on 1,000 trials", small.seconds, "the limit", 15, 0, 1)
    yield Comparison("Seconds for 10,000", large.seconds, "those for 1,000", small.seconds, 0, 10)
    yield Comparison("Its peak memory, MB", large.peak_mb, "the limit", 1000, 0, 1)
    table = _report([["benchmarks.importing", "runs.csv"], ["explore", "import", "runs.csv"]])
    yield Comparison(
        "Seconds for 100,000 imported", table.seconds, "10,000 recorded", large.seconds
    )
    yield Comparison("Its peak memory, MB", table.peak_mb, "the limit", 1000, 0, 1)
    yield Comparison("Its page, MB", table.page_mb, "the limit", 5, 0, 1)


class _Usage(NamedTuple):
    seconds: float
    peak_mb: float
    page_mb: float


def _report(modules: list[list[str]]) -> _Usage:
    """Measures a report on the study that these `modules` make, each with its arguments."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1].absolute())}
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL}
        for words in modules:  # in processes of their own, as a child's peak counts its parent's
            subprocess.run([sys.executable, "-m", *words], check=True, **options)
        started = time.monotonic()
        process = subprocess.Popen([sys.executable, "-m", "explore", "report"], **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        (page,) = Path(folder).glob("out/*/report.html")
        return _Usage(seconds, usage.ru_maxrss * 1024 / 1e6, page.stat().st_size / 1e6)
