"""Whether the driver slows or grows over 10,000 trials, each of them two moves of a game."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.comparison import Comparison

_TRIALS, _WINDOW = 10_000, 1000
_SPACE = f"""\
game: voronoi
agent: players
parameters:
  player: uct
  simulations: 1
  exploration: {{low: 0.01, high: 1, points: 100}}
evaluate: {{games: 1, rules: {{game_length: 2, discretisation: 2}}}}
repeats: {_TRIALS // 100}
"""


def compare() -> Iterator[Comparison]:
    times, megabytes = zip(*_at_each_trial(), strict=True)
    assert len(times) == _TRIALS
    first, last = (
        1000 * (window[-1] - window[0]) / (_WINDOW - 1)
        for window in (times[:_WINDOW], times[-_WINDOW:])
    )
    yield Comparison(
        "Milliseconds a trial in the last 1,000", last, "the first", first, max_ratio=2
    )
    early, late = max(megabytes[:_WINDOW]), max(megabytes[-_WINDOW:])
    yield Comparison("The driver's MB in the last 1,000", late, "the first", early, max_ratio=1.05)


def _at_each_trial() -> Iterator[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trivial.yaml").write_text(_SPACE)
        flags = ["--workers", "1", "--rating", "0", "--no-report"]
        command = [sys.executable, "-m", "explore", "run", "trivial.yaml", *flags]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as driver:
            assert driver.stderr
            process = psutil.Process(driver.pid)
            for line in driver.stderr:
                if line.startswith("trial ") and "win rate" in line:
                    yield time.monotonic(), process.memory_info().rss / 1e6
        if driver.returncode:
            raise subprocess.CalledProcessError(driver.returncode, command)
