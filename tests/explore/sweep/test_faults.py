"""Kills workers and drivers at random moments. `make faults` sets KILLS to 50."""

import contextlib
import os
import random
import sqlite3
import subprocess
import time

import optuna
import psutil
import pytest

from explore import InputError, export, forecast, load_space
from explore.store.queries import MAX_LOST_ATTEMPTS
from explore.sweep.accounting import METER_INTERVAL_SECONDS
from tests.helpers import (
    EXPLORE,
    PATIENCE_SECONDS,
    TINY_SPACE,
    is_gone,
    last_weights,
    wait_for,
    workers_of,
)

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("KILLS", 4))
MAX_STUDIES = 5
ITERATIONS = 300
FLAGS = ["--workers", "2", "--snapshot-every", "0.3s", "--no-report"]
OVERRIDES = {"budget.iterations": ITERATIONS, "dropout": 0.1}
FLAGS += [f"--set={key}={value}" for key, value in OVERRIDES.items()]


class Call:
    """One `run`, and a clock of our own for the time in which it has workers."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / "tiny.yaml").write_text(TINY_SPACE)
        self.folder, self.workers, self.sightings = folder, set(), []
        self.before = self.charged()
        with (folder / "log").open("a") as log:
            arguments = [*EXPLORE, "run", "tiny.yaml", *FLAGS]
            self.driver = subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log)

    def watch(self, seconds, until=lambda: True):
        """Returns whether it is still running."""
        end = time.monotonic() + seconds
        while self.driver.poll() is None:
            if living := workers_of(self.driver):
                self.workers.update(living)
                self.sightings.append(time.monotonic())
            if time.monotonic() >= end and until():
                return True
            time.sleep(0.02)
        return False

    def charged(self):
        """The ledger's seconds, and the workers of the latest call."""
        try:
            ledger, meters = (
                export(t, db=self.folder / "studies.db") for t in ("ledger", "meters")
            )
        except InputError:  # it was killed before it had made its study
            return 0, 1
        return ledger.wall_seconds.sum(), [1, *meters.workers][-1]

    def error(self):
        """The ledger's, in seconds, once no process is left."""
        self.driver.wait(PATIENCE_SECONDS)
        wait_for(lambda: all(map(is_gone, self.workers)))
        (seconds, workers), seen = self.charged(), self.sightings or [0]
        return (seconds - self.before[0]) / workers - (seen[-1] - seen[0])


def finish_despite_kills(folder, kills, longest_wait, rng):
    """Returns who was killed, and the ledger's error in each call."""
    victims, errors = [], []
    while True:
        call = Call(folder)
        try:
            kill_in_turn(call, victims, kills, longest_wait, rng)
            assert not call.watch(PATIENCE_SECONDS)
        finally:
            call.driver.kill()
        errors.append(call.error())
        assert call.driver.returncode in (0, -9), (folder / "log").read_text()
        if call.driver.returncode == 0:
            return victims, errors


def kill_in_turn(call, victims, kills, longest_wait, rng):
    while len(victims) < kills:
        victim, wait = rng.choice(["driver", "worker"]), rng.uniform(0, longest_wait)
        if not call.watch(wait, lambda: victim == "driver" or workers_of(call.driver)):  # noqa: B023
            return
        if victim == "driver":
            victims.append(victim)
            call.driver.kill()
            return
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):  # the call is just ending
            rng.choice(workers_of(call.driver)).kill()
            victims.append(victim)


def check(folder, unbroken):
    db = folder / "studies.db"
    with contextlib.closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    trials, attempts, iterations, ledger = (
        export(table, db=db) for table in ("trials", "attempts", "iterations", "ledger")
    )
    assert trials.state.tolist() == ["complete"] * 4
    assert attempts.query("state != 'lost'").trial.tolist() == [0, 1, 2, 3]
    assert not any("snapshot" in reason for reason in attempts.reason.dropna())
    assert last_weights(folder) == last_weights(unbroken)
    same = ["board", "depth", "checkpoint", "iterations", "wins", "draws"]
    assert export("checkpoints", db=db)[same].equals(
        export("checkpoints", db=unbroken / "studies.db")[same]
    )
    kept = iterations.merge(trials[["trial", "attempt"]])
    assert kept.iteration.tolist() == [*range(1, ITERATIONS + 1)] * 4
    theirs = optuna.load_study(study_name="tiny", storage=f"sqlite:///{db}").trials
    assert [each.value for each in theirs if each.state.name != "FAIL"] == trials.win_rate.tolist()
    assert not [path for path in folder.glob("out/*/*/*/*") if "checkpoint" not in path.name]
    assert "Traceback" not in (folder / "log").read_text()

    # What the checkpoints are said to have cost is the training that they had, but for what a
    # killed driver had not yet posted.
    training = ledger[ledger.phase.isin(["self_play", "train"])]
    useful = training.wall_seconds * (1 - training.lost_node_hours / training.node_hours)
    short = trials.train_seconds - useful.groupby(training.trial).sum().to_numpy()
    assert short.between(-1e-6, 2 * METER_INTERVAL_SECONDS * (trials.attempt - 1) + 1e-6).all()
    found = forecast(load_space(folder / "tiny.yaml", OVERRIDES), db=db)
    own = ledger.dropna(subset="trial")
    assert found["measured"]["runs_counted"] == 4
    assert found["node_hours"] == pytest.approx(own.node_hours.sum() - own.lost_node_hours.sum())
    return int((attempts.from_iterations > 0).sum())


@pytest.mark.alone
@pytest.mark.timeout(max(600, 60 * KILLS))
@pytest.mark.usefixtures("swept")  # so that nothing is left to compile
def test_every_run_is_done_once_and_the_ledger_holds_whatever_is_killed_and_when(tmp_path):
    rng, started = random.Random(0), time.monotonic()
    finish_despite_kills(unbroken := tmp_path / "unbroken", 0, 0, rng)
    longest_wait = 0.8 * (time.monotonic() - started)
    victims, errors, resumed, studies = [], [], 0, 0
    # A few kills may all fall before any snapshot, so there are more until one has not.
    while len(victims) < KILLS or (not resumed and studies < MAX_STUDIES):
        studies += 1
        wanted = KILLS - len(victims) if len(victims) < KILLS else KILLS
        kills = min(MAX_LOST_ATTEMPTS - 1, wanted)
        killed, found = finish_despite_kills(tmp_path / str(studies), kills, longest_wait, rng)
        victims, errors = victims + killed, errors + found
        resumed += check(tmp_path / str(studies), unbroken)
        assert max(map(abs, found)) <= METER_INTERVAL_SECONDS
    assert resumed
    print(
        f"\n{victims.count('driver')} drivers and {victims.count('worker')} workers were killed in "
        f"{studies} studies, and {resumed} attempts went on from a snapshot. In each of "
        f"{len(errors)} calls the ledger less the clock was {min(errors):+.2f} to "
        f"{max(errors):+.2f} s."
    )
