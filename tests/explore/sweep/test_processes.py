"""A sweep as a real process: watched, interrupted, suspended, and robbed of its workers or disk."""

import os
import pty
import select
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from explore import report, status
from explore.store.queries import MAX_LOST_ATTEMPTS
from measure.node import this_node
from tests.helpers import (
    PATIENCE_SECONDS,
    TINY_SPACE,
    command,
    is_gone,
    states,
    table,
    wait_for,
    wait_for_phase,
    workers_of,
)

pytestmark = pytest.mark.slow

HOUR_LONG = ("--budget", "1h")
OFTEN = ("--snapshot-every", "0.2s")


@pytest.fixture
def start(launch, tmp_path):
    """Starts a sweep of hour-long trials, and returns it and its worker once one is training."""

    def start(*flags, attempt=1, **options):
        driver = launch(*HOUR_LONG, *flags, **options)
        wait_for_phase(tmp_path, "train", attempt)
        (worker,) = workers_of(driver)
        return driver, worker

    return start


def seconds_stalled(folder):
    return table(folder, "ledger").query("phase == 'stalled' and trial == 0").wall_seconds.sum()


def snapshots(folder):
    return list(folder.glob("out/*/*/trial-0/snapshot-*.safetensors"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_trial_is_paused_and_stays_in_the_ledger(start, tmp_path, number):
    driver, worker = start(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    assert status(db=tmp_path / "studies.db")[0]["running"] == 1
    during = report(db=tmp_path / "studies.db", out=tmp_path / "elsewhere")
    assert (during["running"], during["best"], during["pareto"]) == (1, [], [])
    driver.send_signal(number)
    assert driver.wait(PATIENCE_SECONDS) == 130
    assert not worker.is_running()
    assert [path.name for path in tmp_path.glob("studies.db-*")] == []
    assert states(tmp_path) == table(tmp_path, "attempts").state.tolist() == ["paused"]
    assert table(tmp_path, "trials").node_hours[0] > 0
    assert "1 paused" in (tmp_path / "out" / "tiny" / "report.html").read_text()


def test_a_killed_driver_takes_even_a_stopped_worker_along_and_its_trial_goes_on(start, tmp_path):
    driver, worker = start(*OFTEN)
    wait_for_phase(tmp_path, "snapshot")
    worker.suspend()
    driver.kill()
    wait_for(lambda: is_gone(worker))
    assert states(tmp_path) == ["paused"]
    first = table(tmp_path, "ledger").query("attempt == 1").node_hours.sum()

    start(attempt=2)
    lost, going = table(tmp_path, "attempts").itertuples()
    assert (lost.state, lost.node_hours, going.state) == ("lost", pytest.approx(first), "running")
    assert "driver" in lost.reason and going.from_train_seconds >= 0.2
    assert table(tmp_path, "checkpoints").checkpoint.tolist() == [0]
    assert "evaluate" not in set(table(tmp_path, "ledger").query("attempt == 2").phase)


def test_a_trial_whose_workers_keep_dying_fails_in_the_end(start, tmp_path):
    driver, _ = start("--snapshot-every", "1h")
    for attempt in range(1, MAX_LOST_ATTEMPTS + 1):
        wait_for_phase(tmp_path, "train", attempt)
        (worker,) = workers_of(driver)
        worker.kill()
    wait_for(lambda: states(tmp_path) == ["failed", "running"])
    attempts = table(tmp_path, "attempts").query("trial == 0")
    assert attempts.state.tolist() == ["lost"] * (MAX_LOST_ATTEMPTS - 1) + ["failed"]
    assert attempts.reason.str.contains("killed by signal 9").all()
    assert (attempts.node_hours > 0).all()


def test_a_hung_trial_is_stopped_and_pays_for_its_silence(start, tmp_path):
    _, worker = start("--hang-limit", "4s")
    worker.suspend()
    wait_for(lambda: states(tmp_path) == ["failed", "running"])
    assert is_gone(worker) and "it hung" in table(tmp_path, "trials").failure[0]
    wait_for(lambda: seconds_stalled(tmp_path) > 3.5)


def test_a_suspended_sweep_is_not_taken_for_hung_and_uses_no_budget(start, tmp_path):
    driver, worker = start("--hang-limit", "8s")
    both = psutil.Process(driver.pid), worker
    for process in both:
        process.suspend()
    time.sleep(10)
    for process in both:
        process.resume()
    wait_for(lambda: seconds_stalled(tmp_path) > 9)  # in a phase that no budget counts
    assert states(tmp_path) == ["running"]


def test_a_damaged_snapshot_costs_only_its_trials_progress(start, tmp_path):
    driver, _ = start(*OFTEN, "--no-report")
    wait_for_phase(tmp_path, "snapshot")
    driver.terminate()
    driver.wait(PATIENCE_SECONDS)
    (snapshot,) = snapshots(tmp_path)
    snapshot.write_bytes(snapshot.read_bytes()[:-1])
    start("--snapshot-every", "1h", attempt=3)
    paused, lost, afresh = table(tmp_path, "attempts").itertuples()
    assert "snapshot cannot be used" in lost.reason and afresh.from_iterations == 0
    assert paused.lost_node_hours == pytest.approx(paused.node_hours)
    assert (states(tmp_path), snapshots(tmp_path)) == (["running"], [])


@pytest.mark.parametrize(
    ("limit", "flags", "file"),
    [
        (50_000, ("--snapshot-every", "1h"), "studies.db"),
        (20_000_000, ("--set", "heads=dense", "--set", "head_width=2048", *OFTEN), "safetensors"),
    ],
    ids=["for the database", "for a snapshot"],
)
def test_a_full_disk_stops_the_sweep_and_it_ends_once_there_is_room(
    launch, tmp_path, limit, flags, file
):
    """Weights are within either limit. With Adam's moments, the dense network's are not."""
    flags += ("--set", "depth=1", "--budget", "3s", "--rating", "0")
    driver = launch(*flags, stderr=subprocess.PIPE)
    wait_for(lambda: workers_of(driver))
    (worker,) = workers_of(driver)
    if file == "studies.db":
        wait_for_phase(tmp_path, "train")
    psutil.Process(driver.pid).rlimit(psutil.RLIMIT_FSIZE, (limit, limit))
    stderr = driver.communicate(timeout=PATIENCE_SECONDS)[1]
    assert driver.returncode == 1 and is_gone(worker)
    assert (
        f"{file}: cannot be written" in stderr
        and "make room" in stderr
        and "Traceback" not in stderr
    )
    assert not list(tmp_path.glob("out/**/*.partial"))

    command("run", "tiny.yaml", *flags, "--no-report", cwd=tmp_path)
    assert states(tmp_path) == ["complete"] * 2
    assert table(tmp_path, "attempts").state.tolist().count("complete") == 2


def test_two_studies_share_a_new_file_and_the_hosts_energy_and_a_reader_holds_up_neither(
    launch, tmp_path
):
    """Each takes the node for one core of its own, which draws 100 W whatever it does."""
    (tmp_path / "node.yaml").write_text("cores: 1\npower: {idle: 100W, busy: 100W}")
    names, flags = ("one", "two"), (*HOUR_LONG, "--node", "node.yaml", "--no-report")
    drivers = [launch(*flags, "--study", name) for name in names]

    def joules_and_seconds(name):
        ledger = table(tmp_path, "ledger", name)
        return ledger[["energy_mwh", "wall_seconds"]].sum().to_numpy() * [3.6e9, 1]

    for name in names:
        wait_for_phase(tmp_path, "train", study=name)
    refused = command("run", "tiny.yaml", *flags, "--study", "one", cwd=tmp_path, status=2)
    assert "being run by another process" in refused.stderr
    with closing(sqlite3.connect(tmp_path / "studies.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM az_ledger").fetchone()
        before = {name: joules_and_seconds(name) for name in names}
        wait_for(lambda: all(joules_and_seconds(n)[1] > before[n][1] + 3 for n in names))
    for name in names:
        joules, seconds = joules_and_seconds(name) - before[name]
        assert joules / seconds == pytest.approx(50, rel=0.05)
    assert [driver.poll() for driver in drivers] == [None, None]


@pytest.mark.alone
def test_a_cap_on_time_counts_as_done(tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    flags = ["--set", "budget.iterations=1e6", "--max-time", "20s"]
    done = command("run", "tiny.yaml", *flags, cwd=tmp_path)
    assert "--max-time" in done.stdout
    assert set(states(tmp_path)) == {"paused"}


def test_a_terminal_gets_a_live_display(start):
    screen, terminal = pty.openpty()
    start(stderr=terminal, env=os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"})
    shown = bytearray()

    def shows_a_trial():
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return b"trial 0, " in shown

    wait_for(shows_a_trial)
    os.close(screen)
    os.close(terminal)
    assert b"\x1b[2K" in shown  # lines are redrawn in place
    assert b"0/4 trials" in shown
    assert b"node-hours" in shown


def test_a_pipeline_is_charged_for_its_cores_and_a_hung_actor_goes_with_it(launch, tmp_path):
    driver = launch(*HOUR_LONG, "--set", "actors=1", "--hang-limit", "5s")
    wait_for_phase(tmp_path, "train")
    (worker,) = workers_of(driver)
    (actor,) = (child for server in worker.children() for child in server.children())
    actor.suspend()
    wait_for(lambda: states(tmp_path)[0] == "failed" and is_gone(actor))
    assert "it hung" in table(tmp_path, "trials").failure[0]
    own = table(tmp_path, "ledger").query("trial == 0 and phase in ['self_play', 'train']")
    share = min(2, this_node().usable_cores) / this_node().cores
    assert (3600 * own.node_hours / own.wall_seconds).tolist() == pytest.approx([share] * 2)
