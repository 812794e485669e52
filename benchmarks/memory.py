"""A worker's resident memory over one trial with ten times its space's budget."""

from collections.abc import Iterator
from dataclasses import replace

import psutil

from benchmarks.comparison import SPACES, Comparison
from benchmarks.workers import events, ready_workers
from engines.events import Iteration
from engines.protocol import Budget
from explore import load_space

_MEGABYTE = 1e6


def compare() -> Iterator[Comparison]:
    for name in ("hive", "hive-fast"):
        space = load_space(SPACES / f"{name}.yaml")
        job = space.job(next(iter(space)))
        assert job.budget.seconds
        others = set(psutil.Process().children())
        with ready_workers(space, 1) as executor:
            (worker,) = set(psutil.Process().children()) - others
            executor.submit(0, replace(job, budget=Budget(10 * job.budget.seconds)))
            sizes = [
                (isinstance(event, Iteration), worker.memory_info().rss / _MEGABYTE)
                for event in events(executor, 1)
            ]
        peak = max(size for _, size in sizes)
        yield Comparison(f"Peak MB of a {name} worker", peak, "the limit", 1000, most=1)
        # The replay buffer is full within the first tenth, which is the usual budget.
        settled = [size for ends_iteration, size in sizes if ends_iteration]
        tenth = len(settled) // 10
        first, last = max(settled[:tenth]), max(settled[-tenth:])
        yield Comparison("MB in its last tenth", last, "its first tenth", first, most=1.05)
