"""How far a sweep goes past each cap, when the cap falls in the middle of its trials."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.comparison import SPACES, Comparison
from explore import export, status

_SECONDS = 20
_PROFILE = "power: {idle: 20W, busy: 100W}\npue: 1.5\nprice: {node_hour: 18, kwh: 120}\n"
# At full load that is 150 W, and a cent a second.
_CAPS = {
    "node_hours": ("--max-node-hours", _SECONDS / 3600, ""),
    "energy_mwh": ("--max-energy", 150 * _SECONDS / 3.6e9, "MWh"),
    "money": ("--max-money", _SECONDS / 100, ""),
}


def compare() -> Iterator[Comparison]:
    for key, (flag, cap, unit) in _CAPS.items():
        with tempfile.TemporaryDirectory() as folder:
            _run(folder, flag, f"{cap}{unit}")
            (study,) = status(db=Path(folder, "studies.db"))
            seconds = export("meters", db=Path(folder, "studies.db")).wall_seconds.sum()
        over = (study[key] - cap) / study[key] * seconds
        yield Comparison(f"Seconds of work past {flag}", over, "the limit", 2, -1, max_ratio=1)
    with tempfile.TemporaryDirectory() as folder:
        started = time.time()
        _run(folder, "--max-time", f"{_SECONDS}s")
        written = Path(folder, "studies.db").stat().st_mtime - started - _SECONDS
        returned = time.time() - started - _SECONDS
    yield Comparison("Seconds past --max-time at the last write", written, "the limit", 2, -1, 1)
    yield Comparison("The same when the command returns", returned, "the limit", 2, -1)


def _run(folder: str, *cap: str) -> None:
    Path(folder, "node.yaml").write_text(_PROFILE)
    endless = ["--set", "budget={iterations: 1000000}", "--node", "node.yaml", "--no-report"]
    command = [sys.executable, "-m", "explore", "run", str(SPACES / "hive.yaml"), *endless, *cap]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
