"""A trial that goes wrong fails alone and says why, and a lost terminal costs nothing."""

import logging
import os
import pty
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

import explore
from explore.sweep import worker
from tests.helpers import (
    PATIENCE_SECONDS,
    TINY_SPACE,
    command,
    states,
    table,
    wait_for,
    wait_for_phase,
)


@pytest.fixture
def spoiling_depth(monkeypatch):
    """Makes one design raise, and every later job of its worker, as a CUDA fault does."""
    execute_job, faults = worker.execute_job, []

    def execute(job, *arguments):
        if getattr(job, "parameters", {}).items() >= {("depth", 2), ("board", "hybrid")}:
            faults.append(KeyError("depth"))
        if faults:
            raise faults[0]
        execute_job(job, *arguments)

    monkeypatch.setattr(worker, "execute_job", execute)


@pytest.mark.skipif(sys.platform != "linux", reason="its workers must be forks")
@pytest.mark.usefixtures("spoiling_depth")
def test_a_spoilt_worker_is_replaced_and_its_traceback_is_kept(tmp_path, load, caplog):
    caplog.set_level("DEBUG", "explore")
    places = {"db": tmp_path / "studies.db", "out": tmp_path}
    found = explore.run(load(TINY_SPACE), **places, workers=1, rating=0, report=False, quiet=True)
    assert states(tmp_path) == ["failed", "complete", "complete", "complete"]
    assert found["failures"][0]["failure"].startswith(
        "KeyError: 'depth' (in test_failures.py, line"
    )
    (traceback,) = table(tmp_path, "attempts").traceback.dropna()
    assert "raise faults[0]" in traceback and "raise faults[0]" in caplog.text


def test_verbose_logs_each_job_and_a_cap_on_trials_has_label_reached(tmp_path, monkeypatch):
    logger = logging.getLogger("explore")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "level", logger.level)
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    flags = "--max-trials", 1, "--no-report", "--rating", 0, "--verbose"
    done = command("run", "tiny.yaml", *flags, cwd=tmp_path)
    assert "trial 0, attempt 1" in done.stderr
    assert "It has used what --max-trials allows" in done.stdout


def test_a_network_too_large_for_memory_is_foreseen_and_fails_alone(tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    sizes = "--set", "filters=[4, 4096]", "--set", "depth=[1, 256]", "--set", "board=simple"
    sizes += "--set", "constraints=['(filters == 4) == (depth == 1)']"
    plan = command("plan", "tiny.yaml", *sizes, cwd=tmp_path).stdout
    assert "needs at least 616 GB" in plan and "its trials would fail" in plan
    command("run", "tiny.yaml", *sizes, "--no-report", "--rating", 0, cwd=tmp_path)
    trials = table(tmp_path, "trials").set_index("filters")
    assert trials.state[4] == "complete" and "616.1 GB of memory" in trials.failure[4096]


@pytest.mark.slow
def test_a_trial_that_leaves_its_machine_short_of_memory_is_stopped(load, tmp_path, monkeypatch):
    def memory():  # of a machine with 3 GB, on which nothing else runs
        children = psutil.Process().children(recursive=True)
        used = max((child.memory_info().rss for child in children), default=0)
        return SimpleNamespace(total=3e9, available=0 if used > 1.5e9 else 1e9)

    monkeypatch.setattr(psutil, "virtual_memory", memory)
    code = "import json, time; x = b'x' * {bytes}; time.sleep({bytes} / 1e8)"
    code += "; print(json.dumps(dict(wins=1, losses=1)))"
    text = f'agent: command\ncommand: [python, -c, "{code}"]\nbudget: 60s\n'
    space = load(text + "parameters: {bytes: [1, 1600000000]}")
    places = {"db": tmp_path / "studies.db", "out": tmp_path}
    found = explore.run(space, **places, workers=1, report=False, quiet=True)
    assert found["complete"] == 1 and "with almost none" in found["failures"][0]["failure"]


@pytest.mark.slow
def test_a_sweep_outlives_the_reader_of_its_output(launch, tmp_path):
    driver = launch(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    driver.stdout.readline()
    driver.stdout.close()
    driver.wait(PATIENCE_SECONDS)
    assert states(tmp_path) == ["complete"] * 4 and (tmp_path / "out/tiny/report.html").exists()


@pytest.mark.slow
def test_closing_the_terminal_pauses_the_sweep_and_writes_the_report(launch, tmp_path):
    terminal, device = pty.openpty()
    streams = {"stdout": device, "stderr": device, "env": os.environ | {"TERM": "xterm"}}
    driver = launch("--budget", "10m", **streams)
    os.close(device)
    wait_for_phase(tmp_path, "self_play")
    os.close(terminal)
    driver.send_signal(signal.SIGHUP)
    wait_for(lambda: states(tmp_path) == ["paused"])
    time.sleep(0.3)
    driver.send_signal(signal.SIGHUP)  # the shell passes on its own
    driver.wait(PATIENCE_SECONDS)
    assert (tmp_path / "out/tiny/report.html").exists()
