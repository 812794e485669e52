import multiprocessing
import operator
import os
import signal
import time
from functools import partial

import optuna
import pandas as pd
import pytest

import explore
from engines.events import Checkpoint, SideResult
from explore import InputError, export
from explore.store.checkpoints import OriginResolver
from explore.store.database import Database
from explore.store.writer import StudyWriter, open_writer
from explore.sweep.backend import LocalBackend
from explore.sweep.file_guard import FileGuard
from explore.sweep.limits import Caps
from explore.sweep.progress import ProgressDisplay, format_result
from explore.sweep.runner import Session, run_sweep
from explore.sweep.trials import MAX_INITIAL_FAILURES
from explore.tracking import Tracking
from measure.counters import HostCounter
from measure.node import Hardware, Node, NodeProfile, this_node
from measure.objective import Objective
from tests import forks
from tests.helpers import TINY_SPACE, command, execute, last_weights, states, table

OUTCOME = ["board", "depth", "repeat", "seed", "wins", "draws", "losses"]
run = partial(explore.run, rating=0, report=False)


class FakeCounter:
    """A processor that draws 30 W and 70 W by turns, and memory at 5 W."""

    def __init__(self):
        self.methods, self.estimates = {"cpu": "measured", "ram": "estimated"}, {}
        self.joules, self.watts, self.time = dict.fromkeys(self.methods, 0.0), 70, None

    def read(self):
        now = time.monotonic()
        seconds, self.time = now - (self.time or now), now
        for component, watts in {"cpu": self.watts, "ram": 5}.items():
            self.joules[component] += watts * seconds
        self.watts = 100 - self.watts
        return dict(self.joules)


def sweep_with(open_counter, space, folder, workers=1, node=None, **caps):
    node, display = node or this_node(), ProgressDisplay(quiet=True)
    with open_writer(Database(folder / "studies.db", create=True), space, folder) as writer:
        backend, limits = (
            LocalBackend(node, workers, open_counter),
            Caps(**caps, prices=node.profile),
        )
        session = Session(writer.database, writer.study, backend, display, limits)
        origins = OriginResolver(space, writer, folder / "studies.db", folder)
        guard = FileGuard(space, writer, accept_edits=False)
        return run_sweep(space, writer, session, origins, guard, Tracking(writer, []))


def test_trials_overhead_and_other_add_up_to_the_meter(load, tmp_path):
    counter, db = FakeCounter(), tmp_path / "studies.db"
    space = load(TINY_SPACE, {"budget": "0.7s", "learning_rate": [1e-3, 1e30]})
    sweep_with(lambda *_: counter, space, tmp_path, workers=3)
    trials, ledger, meters = (export(table, db=db) for table in ("trials", "ledger", "meters"))

    overhead = ledger[ledger.trial.isna()]
    parts = [trials.energy_mwh.sum(), overhead.energy_mwh.sum(), meters.other_energy_mwh.sum()]
    assert min(parts) > 0
    assert sum(parts) * 3.6e9 == pytest.approx(sum(counter.joules.values()), rel=1e-9)
    reserved = 3 * this_node().worker_share(3) * counter.joules["ram"] / 5 / 3600
    assert trials.node_hours.sum() + overhead.node_hours.sum() == pytest.approx(reserved, rel=0.01)
    assert set(overhead.phase) == {"startup", "idle"}
    assert set(trials.energy_method) == {"mixed"}

    failed = trials[trials.learning_rate > 1]  # they cost something, and stopped nothing
    assert set(failed.state) == {"failed"}
    assert failed.failure.str.startswith("FloatingPointError").all()
    assert failed.wins.isna().all()
    assert (failed.energy_mwh > 0).all()
    assert list(trials.drop(failed.index).state) == ["complete"] * 4


def test_checkpoints_hold_the_cost_so_far(swept):
    trials, checkpoints, ledger = (
        export(t, db=swept.db) for t in ("trials", "checkpoints", "ledger")
    )
    for trial in trials.itertuples():
        own = checkpoints[checkpoints.trial == trial.trial]
        assert (list(own.checkpoint), list(own.iterations)) == ([0, 1, 2], [0, 1, 2])
        assert own.node_hours.diff().dropna().gt(0).all()
        assert own.energy_mwh.iloc[-1] == pytest.approx(trial.energy_mwh, rel=1e-9, abs=0)
        rows = ledger[ledger.trial == trial.trial].set_index("phase")
        assert set(rows.index) == {"setup", "self_play", "train", "snapshot", "evaluate"}
        assert rows.wall_seconds[["self_play", "train"]].sum() == pytest.approx(trial.train_seconds)
        assert rows.node_hours.sum() == pytest.approx(own.node_hours.iloc[-1])
    assert swept.summary["full_space"]["node_hours"] == pytest.approx(ledger.node_hours.sum())
    assert set(export("matches", db=swept.db).eval("wins + draws + losses")) == {5}


@pytest.mark.slow
def test_a_resumed_sweep_gives_the_results_of_an_unbroken_one(swept, load, tmp_path):
    db, options = tmp_path / "studies.db", {"out": tmp_path / "out", "workers": 1, "quiet": True}
    part = run(load(TINY_SPACE), db=db, max_trials=1, **options)
    assert (part["complete"], part["stopped_by"]) == (1, "max-trials")
    assert part["full_space"]["node_hours"] > part["node_hours"]
    whole = run(load(TINY_SPACE), db=db, **options)
    assert (whole["complete"], whole["stopped_by"]) == (4, None)
    assert run(load(TINY_SPACE), db=db, **options) == whole  # nothing is left, so nothing is spent

    ours, theirs = (export("checkpoints", db=path) for path in (db, swept.db))
    pd.testing.assert_frame_equal(*(export("trials", db=path)[OUTCOME] for path in (db, swept.db)))
    for mine, other in zip(ours.weights, theirs.weights, strict=True):
        assert mine != other  # two databases never share weights
        assert (tmp_path / mine).read_bytes() == (swept.folder / other).read_bytes()


@pytest.mark.skipif(not forks.IS_SAFE, reason="it forks the test process")
@pytest.mark.slow
def test_a_killed_sweep_goes_on_from_its_snapshot_to_the_same_weights(load, tmp_path):
    space = load(TINY_SPACE, {"depth": [1], "board": ["simple"], "budget.iterations": 6})
    unbroken, killed = tmp_path / "unbroken", tmp_path / "killed"

    def run_in(folder):
        folder.mkdir(exist_ok=True)
        options = {"workers": 1, "snapshot_every": "1ms", "quiet": True}
        run(space, db=folder / "studies.db", out=folder, **options)

    def run_until_a_snapshot():
        add_snapshot = StudyWriter.add_snapshot

        def add_and_die(*arguments):
            add_snapshot(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)

        StudyWriter.add_snapshot = add_and_die
        run_in(killed)

    run_in(unbroken)
    driver = multiprocessing.get_context("fork").Process(target=run_until_a_snapshot)
    driver.start()
    driver.join()
    assert (driver.exitcode, states(killed)) == (-signal.SIGKILL, ["paused"])
    run_in(killed)
    lost, resumed = table(killed, "attempts").itertuples()
    assert (lost.state, resumed.state) == ("lost", "complete") and resumed.from_iterations > 0
    assert last_weights(killed) == last_weights(unbroken)


def test_more_values_or_repeats_extend_a_study(swept_copy, load):
    db = swept_copy / "studies.db"
    space = load(TINY_SPACE, {"depth": [2, 3], "board": ["hybrid"], "repeats": 2})
    summary = run(space, db=db, out=swept_copy, workers=1, quiet=True)
    added = export("trials", db=db)[4:]
    assert sorted(zip(added.depth, added.repeat, strict=True)) == [(2, 1), (3, 0), (3, 1)]
    assert summary["full_space"]["is_complete"]
    assert (summary["runs"], summary["complete"], summary["outside"]) == (4, 4, 3)
    assert {(row["board"], row["games"]) for row in summary["best"]} == {("hybrid", 20)}
    outside = export("trials", db=db).query("board == 'simple' or depth == 1").node_hours.sum()
    assert summary["full_space"]["node_hours"] == pytest.approx(summary["node_hours"] - outside)


@pytest.mark.parametrize(
    ("overrides", "difference"),
    [
        ({"budget.iterations": 3}, "budget.iterations: 2 in the study, 3 now"),
        ({"filters": 8}, "parameters.filters: 4 in the study, 8 now"),
        ({"depth": 1}, "parameters.depth: an axis in the study, 1 now"),
        ({"evaluate.rules.surround": 5}, "evaluate.rules.surround: 6 in the study, 5 now"),
    ],
)
def test_a_study_is_not_resumed_with_other_settings(swept_copy, load, overrides, difference):
    db = swept_copy / "studies.db"
    before = db.read_bytes()
    with pytest.raises(InputError, match=f"{difference}\n(.*--extend-budget.*\n)?.*--study"):
        run(load(TINY_SPACE, overrides), db=db, out=swept_copy)
    assert db.read_bytes() == before


@pytest.mark.parametrize(
    ("cap", "name"),
    [
        ({"max_node_hours": 1e-6}, "max-node-hours"),
        ({"max_energy": "1J"}, "max-energy"),
        ({"max_trials": 4}, "max-trials"),
        ({"max_time": "1ms"}, "max-time"),
    ],
)
def test_a_cap_that_is_already_reached_starts_nothing(swept, swept_copy, load, cap, name):
    summary = run(
        load(TINY_SPACE, {"repeats": 2}), db=swept_copy / "studies.db", out=swept_copy, **cap
    )
    assert (summary["stopped_by"], summary["node_hours"]) == (name, swept.summary["node_hours"])


def test_a_trial_is_not_started_if_its_budget_outlasts_the_cap(load, tmp_path):
    with pytest.raises(InputError, match=r"too small for one trial.* Use --max-time 7300s"):
        run(load(TINY_SPACE, {"budget": "1h"}), db=tmp_path / "s.db", out=tmp_path, max_time="50m")
    assert export("ledger", db=tmp_path / "s.db").empty


@pytest.mark.slow
def test_a_cap_on_energy_stops_a_sweep_in_mid_course(load, tmp_path):
    space = load(TINY_SPACE, {"budget.iterations": 10**6})

    class FreeStartUp(FakeCounter):
        """However slowly the worker starts, the cap falls within its trial."""

        def read(self):
            return super().read() if states(tmp_path) else dict(self.joules)

    counter = FreeStartUp()
    assert sweep_with(lambda *_: counter, space, tmp_path, joules=150) == "max-energy"
    assert states(tmp_path) == ["paused"]
    # By the meter: what a stopped worker had not yet reported is not all charged to the study.
    assert counter.joules["cpu"] + counter.joules["ram"] > 75


@pytest.mark.slow
def test_a_profile_gives_power_and_prices_and_stays_with_its_study(load, tmp_path):
    space, db = load(TINY_SPACE, {"repeats": 1000}), tmp_path / "studies.db"
    profile = NodeProfile("rack", 1, busy_watts=100, pue=1.5, grid_intensity=3.6e6, kwh_price=3.6e6)
    node = this_node().with_profile(profile)  # so a joule costs 1, and emits a gram
    priced = partial(
        sweep_with, lambda node, gpus, warn: HostCounter(node, gpus, {}), space, tmp_path, node=node
    )
    assert priced(trials=1) == "max-trials"  # so that no cap is too small for the study
    spent = export("meters", db=db).meter_energy_mwh.sum() * 3.6e9
    assert priced(money=spent + 300) == "max-money"
    meters = export("meters", db=db)
    assert meters[["profile", "pue", "cores"]].to_numpy().tolist() == [["rack", 1.5, 1]] * 2
    meter = meters.sum(numeric_only=True)
    assert meter.meter_energy_mwh * 3.6e9 == pytest.approx(150 * meter.wall_seconds, rel=0.01)

    summary = run(space, db=db, out=tmp_path, max_money=spent)
    assert summary["stopped_by"] == "max-money"
    assert summary["money"] == pytest.approx(summary["energy_mwh"] * 3.6e9)
    assert summary["money"] == pytest.approx(1000 * summary["co2_kg"])
    assert summary["energy_mwh"] + meter.other_energy_mwh == pytest.approx(meter.meter_energy_mwh)


@pytest.mark.slow
def test_energy_that_cannot_be_read_is_unknown(load, tmp_path):
    def broken(node, gpus, warn):
        return HostCounter(node, ["a GPU with no counter"], {})

    space = load(TINY_SPACE, {"depth": {"choices": [2], "when": {"board": "hybrid"}}})
    sweep_with(broken, space, tmp_path)
    trials = export("trials", db=tmp_path / "studies.db").sort_values("board")
    assert trials[["energy_mwh", "energy_method"]].isna().all(axis=None)
    assert (trials.node_hours > 0).all()
    assert trials.depth.fillna(0).tolist() == [2, 0]  # an axis that does not apply is empty
    summary = run(space, db=tmp_path / "studies.db", out=tmp_path)
    assert summary["energy_mwh"] is summary["full_space"]["energy_mwh"] is None
    assert len(summary["best"]) == 2


@pytest.mark.slow
def test_workers_that_hold_gpus_pay_for_them(load, tmp_path):
    """Two workers hold two of four GPUs: half the node, though only two of its 64 cores."""
    db, watts = tmp_path / "studies.db", {"gpu:GPU-7": 300, "gpu:GPU-8": 60}
    sensors = {device: partial(operator.mul, power) for device, power in watts.items()}
    hardware, uuids = Hardware("a processor", 64, ("a GPU",) * 4), ("GPU-7", "GPU-8", "GPU-9")
    node = Node("host", hardware, 64, usable_gpus=("7", "8", "9"), gpu_uuids=uuids)
    space = load(TINY_SPACE, {"device": "auto", "budget": "1s"})
    sweep_with(lambda node, gpus, _: HostCounter(node, gpus, sensors), space, tmp_path, 2, node)
    ledger, meters = export("ledger", db=db), export("meters", db=db)
    assert set(ledger.energy_method) == {"mixed"}
    assert ledger.node_hours.sum() == pytest.approx(meters.wall_seconds.sum() / 3600 / 2, rel=0.01)
    ((charged,),) = execute(db, "SELECT sum(gpu_j) FROM az_ledger")
    assert charged == pytest.approx(360 * meters.wall_seconds.sum(), rel=0.01)
    by_trial = (
        "SELECT sum(gpu_j) / sum(wall_seconds) FROM az_ledger WHERE trial >= 0 GROUP BY trial"
    )
    assert {round(power / 60) for (power,) in execute(db, by_trial)} == {1, 5}


def test_a_study_can_rank_by_a_stronger_opponent(load, tmp_path):
    overrides = {"objective.opponent": "Minimax", "evaluate.opponents": "[uct:simulations=3]"}
    space, db = load(TINY_SPACE, overrides | {"depth": 1, "board": "cells"}), tmp_path / "s.db"
    summary = run(space, db=db, out=tmp_path, quiet=True)
    matches = export("matches", db=db)
    assert set(matches.opponent) == {"random", "uct:simulations=3", "minimax:depth=2"}
    last = matches[matches.checkpoint == matches.checkpoint.max()].groupby("opponent").sum()
    ranked, (trial,) = last.loc["minimax:depth=2"], export("trials", db=db).itertuples()
    assert summary["best"][0]["losses"] == ranked.losses > last.losses["random"] == trial.losses
    assert trial.objective == ranked.wins / trial.games < trial.win_rate


@pytest.mark.slow
def test_a_sweep_whose_trials_all_fail_stops_early_and_says_why(tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    flags = ["--set", "learning_rate=1e30", "--set", "repeats=10", "--workers", 1, "--no-report"]
    done = command("run", "tiny.yaml", *flags, cwd=tmp_path, status=1)
    assert "first trials all failed" in done.stdout and "FloatingPointError" in done.stderr
    assert (
        export("trials", db=tmp_path / "studies.db").state.tolist()
        == ["failed"] * MAX_INITIAL_FAILURES
    )
    command("run", "tiny.yaml", *flags, "--retry-failed", cwd=tmp_path, status=1)
    assert (
        export("trials", db=tmp_path / "studies.db").attempt.tolist()
        == [2] * MAX_INITIAL_FAILURES + [1] * MAX_INITIAL_FAILURES
    )


@pytest.mark.slow
@pytest.mark.spawns
@pytest.mark.slow
@pytest.mark.spawns
def test_a_trial_past_the_memory_limit_fails_and_can_be_retried(load, tmp_path):
    """The wide network has 100 million weights, and a worker starts with about 400 MB."""
    changes = {"board": "simple", "depth": 1, "heads": "dense", "head_width": [8, 14_000]}
    space = load(TINY_SPACE, changes | {"budget.iterations": 1, "evaluate.checkpoints": 1})
    options = {"db": tmp_path / "studies.db", "out": tmp_path, "workers": 1, "quiet": True}
    found = run(space, **options, memory_limit="1GB")
    (failure,) = found["failures"]
    assert found["complete"] == 1 and "past the --memory-limit of 1,000 MB" in failure["failure"]
    assert run(space, **options)["node_hours"] == found["node_hours"]

    assert run(space, **options, retry_failed=True)["complete"] == 2
    attempts = export("attempts", db=options["db"]).query(f"trial == {failure['trial']}")
    assert attempts.state.tolist() == ["failed", "complete"]
    assert export("trials", db=options["db"]).failure.isna().all()
    theirs = optuna.load_study(study_name="tiny", storage=f"sqlite:///{options['db']}").trials
    retried = [each.state.name for each in theirs if each.user_attrs["trial"] == failure["trial"]]
    assert retried == ["FAIL", "COMPLETE"]


@pytest.mark.spawns
@pytest.mark.slow
def test_a_memory_limit_that_no_worker_can_start_in_fails_no_trial(load, tmp_path):
    options = {"db": tmp_path / "studies.db", "out": tmp_path, "quiet": True}
    with pytest.raises(explore.SweepError, match=r"could not start: .* --memory-limit of 50 MB"):
        run(load(TINY_SPACE), **options, memory_limit="50 mb")
    assert export("trials", db=options["db"]).empty
    with pytest.raises(InputError, match="--memory-limit: '4' is not a size"):
        run(load(TINY_SPACE), **options, memory_limit="4")


def test_a_sweep_in_an_exclusive_job_is_charged_for_the_whole_node(load, tmp_path):
    node = Node("host", Hardware("a processor", 64), 64, job_cores=64)
    sweep_with(lambda *_: FakeCounter(), load(TINY_SPACE), tmp_path, node=node, trials=1)
    ledger, meters = (export(table, db=tmp_path / "studies.db") for table in ("ledger", "meters"))
    assert ledger.node_hours.sum() * 3600 == pytest.approx(meters.wall_seconds.sum())


@pytest.mark.parametrize(("opponent", "named"), [("random", ""), ("greedy", " against greedy")])
def test_a_trials_line_names_any_opponent_but_random(opponent, named):
    results = {opponent: [SideResult(0, 8, 0, 2, moves=100, think_seconds=1)]}
    line = format_result([Checkpoint(1, 1, 1, 1, results, b"")], Objective(opponent=opponent))
    assert line == f"win rate 80% (49%-94%){named}"
