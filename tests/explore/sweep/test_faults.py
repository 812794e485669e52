"""Kills workers and drivers at random moments. `make faults` sets KILLS to 150 for each agent."""

import contextlib
import itertools
import json
import os
import random
import sqlite3
import subprocess
import time

import optuna
import psutil
import pytest

from explore import InputError, export, forecast, load_space
from explore.sweep.accounting import METER_INTERVAL_SECONDS
from tests.helpers import (
    EXPLORE,
    PATIENCE_SECONDS,
    TINY_SPACE,
    is_gone,
    last_weights,
    states,
    wait_for,
    workers_of,
)

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("KILLS", 4))
MAX_STUDIES, KILLS_PER_STUDY = 5, 15
ITERATIONS = 300
FLAGS = ["--workers", "2", "--snapshot-every", "0.3s", "--no-report", "--retry-failed"]
OVERRIDES = {"budget.iterations": ITERATIONS, "dropout": 0.1}
SECONDS = 3  # a command's budget
COMMAND_SPACE = f"""\
name: tiny
agent: command
command: [python, train.py, "{{x}}", "{{resume_dir}}", "{{budget_seconds}}"]
parameters: {{x: [1, 2, 3, 4]}}
budget: {SECONDS}s
"""
TRAINER = """\
import json, pathlib, sys, time
x, steps, seconds = int(sys.argv[1]), pathlib.Path(sys.argv[2], "steps"), float(sys.argv[3])
done, end = steps.stat().st_size if steps.exists() else 0, time.monotonic() + seconds
print(json.dumps([x, done, seconds]), file=open("starts", "a"), flush=True)
while time.monotonic() < end:
    print(end=".", file=steps.open("a"), flush=True)
    print(json.dumps({"wins": 0, "losses": 1}))
    time.sleep(0.2)
print(json.dumps({"wins": x, "losses": 1}))
"""


class Call:
    """One `run`, and a clock of our own for the time in which it has workers."""

    def __init__(self, folder, agent):
        folder.mkdir(exist_ok=True)
        (folder / "tiny.yaml").write_text(COMMAND_SPACE if agent == "command" else TINY_SPACE)
        (folder / "train.py").write_text(TRAINER)
        overrides = {} if agent == "command" else OVERRIDES
        self.folder, self.workers, self.sightings = folder, set(), []
        self.before = self.charged()
        with (folder / "log").open("a") as log:
            arguments = [*EXPLORE, "run", "tiny.yaml", *FLAGS]
            arguments += [f"--set={key}={value}" for key, value in overrides.items()]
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


def finish_despite_kills(folder, agent, kills, longest_wait, rng):
    """Returns who was killed, and the ledger's error in each call."""
    victims, errors = [], []
    while True:
        call = Call(folder, agent)
        try:
            kill_in_turn(call, victims, kills, longest_wait, rng)
            assert not call.watch(PATIENCE_SECONDS)
        finally:
            call.driver.kill()
        errors.append(call.error())
        log = (folder / "log").read_text()
        # A trial fails if it is lost too often in a row, and the next call retries it.
        assert call.driver.returncode in (0, -9) or "in a row" in log.splitlines()[-1], log
        if call.driver.returncode == 0 and set(states(folder)) == {"complete"}:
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
            # A worker's own child looks like a worker, until it has started its program.
            rng.choice([w for w in workers_of(call.driver) if w.ppid() == call.driver.pid]).kill()
            victims.append(victim)


def check_records(folder):
    """Checks what holds for any agent, and returns the attempts that went on from a snapshot."""
    db = folder / "studies.db"
    with contextlib.closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    trials, attempts, ledger = (export(table, db=db) for table in ("trials", "attempts", "ledger"))
    assert trials.state.tolist() == ["complete"] * 4
    was_killed = (attempts.state == "lost") | attempts.reason.str.contains("in a row", na=False)
    assert attempts.trial[~was_killed].tolist() == [0, 1, 2, 3]
    assert attempts.groupby("trial").size().tolist() == trials.attempt.tolist()
    assert attempts.node_hours[~was_killed].gt(0).all()
    assert not any("snapshot" in reason for reason in attempts.reason.dropna())
    theirs = optuna.load_study(study_name="tiny", storage=f"sqlite:///{db}").trials
    values = [(t.user_attrs["trial"], t.value) for t in theirs if t.state.name != "FAIL"]
    assert sorted(values) == list(enumerate(trials.win_rate))
    assert "Traceback" not in (folder / "log").read_text()

    # What the checkpoints are said to have cost is the training that they had, but for what a
    # killed driver had not yet posted.
    training = ledger[ledger.phase.isin(["self_play", "train"])]
    useful = training.wall_seconds * (1 - training.lost_node_hours / training.node_hours)
    short = trials.train_seconds - useful.groupby(training.trial).sum().to_numpy()
    ending = 0.5 * ("x" in trials)  # of a program, after its last result
    assert short.between(
        -1e-6 - ending, 2 * METER_INTERVAL_SECONDS * (trials.attempt - 1) + 1e-6
    ).all()
    return int((attempts.from_train_seconds > 0).sum())


def check_alphazero(folder, unbroken):
    db = folder / "studies.db"
    trials, iterations, ledger = (export(t, db=db) for t in ("trials", "iterations", "ledger"))
    assert last_weights(folder) == last_weights(unbroken)
    same = ["board", "depth", "checkpoint", "iterations", "wins", "draws"]
    assert export("checkpoints", db=db)[same].equals(
        export("checkpoints", db=unbroken / "studies.db")[same]
    )
    kept = iterations.merge(trials[["trial", "attempt"]])
    assert kept.iteration.tolist() == [*range(1, ITERATIONS + 1)] * 4
    for trial in folder.glob("out/*/*/trial-*"):  # each keeps what a larger budget goes on from
        claim, snapshot = sorted(p.name for p in trial.iterdir() if "checkpoint" not in p.name)
        assert claim == ".claim" and snapshot.endswith(f"-{ITERATIONS}.safetensors")
    found = forecast(load_space(folder / "tiny.yaml", OVERRIDES), db=db)
    own = ledger.dropna(subset="trial")
    assert found["measured"]["runs_counted"] == 4
    assert found["node_hours"] == pytest.approx(own.node_hours.sum() - own.lost_node_hours.sum())


def check_command(folder, unbroken):
    db = folder / "studies.db"
    trials, attempts = export("trials", db=db), export("attempts", db=db)
    assert trials.wins.tolist() == export("trials", db=unbroken / "studies.db").x.tolist()
    starts = [json.loads(line) for line in (folder / "starts").read_text().splitlines()]
    for trial in trials.itertuples():
        own = [(done, seconds) for x, done, seconds in starts if x == trial.x]
        recorded = iter(SECONDS - attempts.from_train_seconds[attempts.trial == trial.trial])
        # Each start of the program is one of the attempts, in order, with the rest of the budget.
        assert all(pytest.approx(seconds) in recorded for _, seconds in own)
        # It finds an empty folder with the whole budget, and else all the steps that it had made.
        for (before, given), (done, seconds) in itertools.pairwise([(0, SECONDS), *own]):
            has_run = given - seconds > 1.5  # for longer than Python takes to start
            assert done == 0 if seconds == SECONDS else done >= before + has_run


@pytest.mark.alone
@pytest.mark.timeout(max(600, 60 * KILLS))
@pytest.mark.usefixtures("swept")  # so that nothing is left to compile
@pytest.mark.parametrize(
    ("agent", "check"), [("alphazero", check_alphazero), ("command", check_command)]
)
def test_every_run_is_done_once_and_the_ledger_holds_whatever_is_killed_and_when(
    tmp_path, agent, check
):
    rng, started = random.Random(0), time.monotonic()
    finish_despite_kills(unbroken := tmp_path / "unbroken", agent, 0, 0, rng)
    longest_wait = 0.5 * (time.monotonic() - started)
    victims, errors, resumed, studies = [], [], 0, 0
    # A few kills may all fall before any snapshot, so there are more until one has not.
    while len(victims) < KILLS or (not resumed and studies < MAX_STUDIES):
        studies += 1
        wanted = KILLS - len(victims) if len(victims) < KILLS else KILLS
        folder, kills = tmp_path / str(studies), min(KILLS_PER_STUDY, wanted)
        killed, found = finish_despite_kills(folder, agent, kills, longest_wait, rng)
        victims, errors = victims + killed, errors + found
        resumed += check_records(folder)
        check(folder, unbroken)
        assert max(map(abs, found)) <= METER_INTERVAL_SECONDS
    assert resumed
    print(
        f"\n{agent}: {victims.count('driver')} drivers and {victims.count('worker')} workers were "
        f"killed in {studies} studies, and {resumed} attempts went on from a snapshot. In each of "
        f"{len(errors)} calls the ledger less the clock was {min(errors):+.2f} to "
        f"{max(errors):+.2f} s."
    )
