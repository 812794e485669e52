"""What `--track` adds to a sweep that keeps every core busy.

Two sweeps differ by more than 2% from noise alone, so this counts what tracking takes within one:
all the CPU time of the tracker's process, and all the time that the driver spends on it, as if the
workers had to wait for both.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import explore
from benchmarks.comparison import Comparison
from engines.command.processes import reaped_cpu_seconds
from explore import tracking
from measure.node import this_node

_SWEEP = "270s"  # as long as `make run`


def compare() -> Iterator[Comparison]:
    """Yields the core-seconds of a sweep with each tracker's added, beside those of the sweep."""
    close, driver_seconds = tracking._TrackerProcess.close, list[float]()
    cores, process_seconds = this_node().usable_cores, {}

    def metered_close(process: tracking._TrackerProcess) -> None:
        before, started = reaped_cpu_seconds(), time.perf_counter()
        close(process)
        waited = time.perf_counter() - started
        process_seconds[process._name] = reaped_cpu_seconds() - before + cores * waited

    def timed(method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            started = time.perf_counter()
            method(*arguments)
            driver_seconds.append(time.perf_counter() - started)

        return call

    methods: dict[str, Any] = {
        n: timed(m) for n, m in vars(tracking.Tracking).items() if not n.startswith("_")
    }
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.object(tracking._TrackerProcess, "close", metered_close),
        mock.patch.multiple(tracking.Tracking, **methods),
    ):
        space, started = explore.load_space("hive"), time.perf_counter()
        explore.run(
            space,
            db=Path(name, "studies.db"),
            out=name,
            track=tracking.TRACKERS,
            max_time=_SWEEP,
            report=False,
            quiet=True,
        )
        sweep = cores * (time.perf_counter() - started)
    driver = sum(driver_seconds)
    for tracker, seconds in process_seconds.items():
        yield Comparison(
            f"Core-seconds with {tracker}", sweep + seconds + driver, "without", sweep, 0, 1.02
        )
