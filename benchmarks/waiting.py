"""Wall time from a cold process with a warm cache, beside the limits that we hold it to."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.comparison import SPACES, Comparison
from benchmarks.workers import ready_workers
from explore import load_space

_REPEATS = 5


def compare() -> Iterator[Comparison]:
    for name in ("hive", "hive-fast"):
        seconds = _seconds(partial(_start_worker, name))
        yield Comparison(
            f"Seconds until a {name} worker is ready", seconds, "the limit", 6, max_ratio=1
        )
    libraries = _seconds(partial(_python, ".", "-c", "import numba, torch"))
    yield Comparison("The same", seconds, "importing PyTorch and Numba", libraries)

    space = str(SPACES / "hive.yaml")
    with tempfile.TemporaryDirectory() as folder:
        explore = partial(_python, folder, "-m", "explore")
        timed = {"--help": _seconds(partial(explore, "--help"))}
        timed["plan"] = _seconds(partial(explore, "plan", space))
        explore("run", space, "--max-trials", "0")
        timed["plan, with a study"] = _seconds(partial(explore, "plan", space))
    for name, seconds in timed.items():
        yield Comparison(f"Seconds for {name}", seconds, "the limit", 1, max_ratio=1)


def _seconds(action: Callable[[], object]) -> float:
    """Returns the median time of `action`, after one call that fills the caches."""
    action()
    times = []
    for _ in range(_REPEATS):
        started = time.monotonic()
        action()
        times.append(time.monotonic() - started)
    return median(times)


def _start_worker(name: str) -> None:
    with ready_workers(load_space(SPACES / f"{name}.yaml"), 1):
        pass


def _python(folder: str, *arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
