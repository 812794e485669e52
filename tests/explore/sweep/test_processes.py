"""A sweep as a real process: watched on a terminal, interrupted, and robbed of its workers."""

import contextlib
import os
import pty
import signal
import subprocess
import time

import psutil
import pytest

from explore import InputError, export, report, status
from tests.helpers import EXPLORE, TINY_SPACE, command

PATIENCE_SECONDS = 180


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(InputError):  # the study may not exist yet
            if condition():
                return
        time.sleep(0.2)
    pytest.fail("waited in vain")


@pytest.fixture
def start(tmp_path):
    """Starts a sweep of hour-long trials, and returns it and its worker once one is training."""
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    started = []

    def start(attempt=1, **options):
        arguments = [*EXPLORE, "run", "tiny.yaml", "--budget", "1h", "--workers", "1"]
        driver = subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.DEVNULL, **options)
        started.append(driver)
        wait_for(lambda: len(ledger(tmp_path).query(f"phase == 'train' and attempt == {attempt}")))
        (worker,) = psutil.Process(driver.pid).children()
        return driver, worker

    yield start
    for driver in started:
        driver.kill()
        driver.wait()


def ledger(folder):
    return export("ledger", db=folder / "studies.db")


def states(folder):
    return list(export("trials", db=folder / "studies.db").state)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_trial_is_paused_and_stays_in_the_ledger(start, tmp_path, number):
    driver, worker = start()
    assert status(db=tmp_path / "studies.db")[0]["running"] == 1
    during = report(db=tmp_path / "studies.db", out=tmp_path / "out")
    assert (during["running"], during["best"], len(during["pareto"])) == (1, [], 1)
    driver.send_signal(number)
    assert driver.wait(PATIENCE_SECONDS) == 130
    assert not worker.is_running()
    assert states(tmp_path) == ["paused"]
    assert export("trials", db=tmp_path / "studies.db").node_hours[0] > 0


def test_a_killed_driver_leaves_no_worker_and_its_trial_is_tried_again(start, tmp_path):
    driver, worker = start()
    driver.kill()

    def is_gone():
        with contextlib.suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(is_gone)
    first = ledger(tmp_path).query("attempt == 1").node_hours.sum()
    start(attempt=2)
    assert states(tmp_path) == ["running"]
    assert ledger(tmp_path).query("attempt == 1").node_hours.sum() == first > 0


def test_a_killed_worker_fails_its_trial_and_is_replaced(start, tmp_path):
    _, worker = start()
    worker.kill()
    wait_for(lambda: states(tmp_path) == ["failed", "running"])
    assert "killed by signal 9" in export("trials", db=tmp_path / "studies.db").failure[0]


def test_a_cap_on_time_counts_as_done(tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    done = command(
        "run", "tiny.yaml", "--set", "budget.iterations=1e6", "--max-time", "8s", cwd=tmp_path
    )
    assert "--max-time" in done.stdout
    assert set(states(tmp_path)) <= {"paused"}


def test_a_terminal_gets_a_live_display(start):
    screen, terminal = pty.openpty()
    start(stderr=terminal, env=os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"})
    shown = bytearray()
    wait_for(lambda: shown.extend(os.read(screen, 65536)) or b"trial 0, " in shown)
    os.close(screen)
    os.close(terminal)
    assert b"\x1b[2K" in shown  # lines are redrawn in place
    assert b"0/4 trials" in shown
    assert b"node-hours" in shown
