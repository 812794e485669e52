"""The paths for a Mac and for Windows, on Linux with what those lack taken away."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from measure import allocation, counters, system
from measure.meter import HOST_DIR_VARIABLE
from tests.helpers import TINY_SPACE, last_weights, sweep, table

WINDOWS = """
import runpy, signal, sys
import measure.system
measure.system.IS_WINDOWS, sys.modules["resource"] = True, None
del signal.SIGHUP, signal.SIGKILL
runpy.run_module("explore", run_name="__main__")
"""


@pytest.mark.slow
def test_a_sweep_and_its_report_need_nothing_of_linux(monkeypatch, load, swept, tmp_path):
    nowhere = tmp_path / "nowhere"
    for module, names in {
        system: ["PROC", "SHARED_MEMORY"],
        allocation: ["CGROUPS", "OWN_CGROUPS"],
        counters: ["POWERCAP"],
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, nowhere)
    monkeypatch.setattr(system, "IS_LINUX", False)
    monkeypatch.setattr(platform, "processor", lambda: "arm")  # as on Apple Silicon
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.delattr(psutil.Process, "cpu_affinity")
    monkeypatch.delenv(HOST_DIR_VARIABLE)
    found = sweep(load(TINY_SPACE), tmp_path, report=True)
    assert Path(found["report"]).exists() and last_weights(tmp_path) == last_weights(swept.folder)
    assert table(tmp_path, "meters").hardware.tolist() == ["8 × arm"]
    trials = table(tmp_path, "trials")
    watts = 1e6 * trials.energy_mwh.sum() / trials.node_hours.sum()
    assert 6 < watts < 30  # of a whole busy laptop, and not CodeCarbon's 85


def test_on_windows_run_says_at_once_to_use_wsl(tmp_path):
    words = [sys.executable, "-c", WINDOWS, "run", "hive"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "WSL" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])
