"""A worker's resident memory over one trial with ten times its space's budget."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.comparison import SPACES, Comparison
from benchmarks.workers import events, ready_workers
from engines.events import IterationStats
from engines.jobs import Budget
from explore import load_space

_MEGABYTE = 1e6
_LARGEST = {
    "hive": {"action_encoding": "tile_relative", "board": "binary_planes", "depth": 8},
    "hive-fast": {},
}


def compare() -> Iterator[Comparison]:
    for name, design in _LARGEST.items():
        space = load_space(SPACES / f"{name}.yaml", design)
        job = space.job(next(iter(space)))
        assert job.budget.seconds
        others = set(psutil.Process().children())
        with ready_workers(space, 1) as executor:
            (worker,) = set(psutil.Process().children()) - others
            executor.submit(0, replace(job, budget=Budget(10 * job.budget.seconds)))
            ended = (event for event in events(executor, 1) if isinstance(event, IterationStats))
            sizes = [worker.memory_info().rss / _MEGABYTE for _ in ended]
            peak = _peak_bytes(worker) / _MEGABYTE
        yield Comparison(f"Peak MB of a {name} worker", peak, "the limit", 1000, max_ratio=1)
        # The replay buffer is full within the first tenth, which is the usual budget.
        tenth = max(1, len(sizes) // 10)
        first, last = max(sizes[:tenth]), max(sizes[-tenth:])
        yield Comparison("MB in its last tenth", last, "its first tenth", first, max_ratio=1.05)


def _peak_bytes(process: psutil.Process) -> int:
    """Returns the kernel's record of peak memory, which misses no spike between our samples."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
