"""Metering any code, and pricing a study for another machine."""

import json
import subprocess
import sys
import time

import optuna
import pytest

import explore
from explore import InputError
from explore.space.profiles import load_node_profile
from explore.store.database import Database
from explore.store.frames import read_frames
from measure.node import this_node
from tests.helpers import TINY_SPACE, command, execute, table

BURN = "import time\nwhile time.process_time() < 0.3: pass"
CORES = this_node().cores


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A core draws 10 W when it is held, and 30 W more when it is busy. The PUE is 2."""
    monkeypatch.setattr("measure.counters.POWERCAP", tmp_path)
    monkeypatch.setattr("explore.api.meter.installed_gpus", list)
    text = f"power: {{idle: {10 * CORES}W, busy: {40 * CORES}W}}\npue: 2\nprice: {{kwh: 3600000}}"
    (path := tmp_path / "node.yaml").write_text(f"{text}\ngrid_intensity: 250")
    return path


def joules_of(node_hours, cpu_seconds):
    return 2 * (10 * CORES * 3600 * node_hours + 30 * cpu_seconds)


def test_a_block_is_charged_for_its_children_by_phase_even_if_it_raises(node):
    with pytest.raises(KeyError), explore.meter(node=node) as cost:
        with cost.phase("wait"):
            time.sleep(0.3)
            with cost.phase("child"):
                subprocess.run([sys.executable, "-c", BURN], check=True)
        raise KeyError
    wait, child = cost.phases["wait"], cost.phases["child"]
    assert wait.cpu_seconds < 0.15 and child.cpu_seconds > 0.27 and wait.wall_seconds >= 0.3
    assert wait.node_hours * 3600 == pytest.approx(wait.wall_seconds / CORES, rel=0.1)
    assert cost.energy_mwh * 3.6e9 == pytest.approx(joules_of(cost.node_hours, cost.cpu_seconds))
    assert sum(each.energy_mwh for each in cost.phases.values()) == pytest.approx(cost.energy_mwh)
    figures = cost.as_dict()
    assert figures["energy_mwh_low"] < cost.energy_mwh < figures["energy_mwh_high"]
    assert (cost.energy_method, figures["money"]) == (
        "estimated",
        pytest.approx(cost.energy_mwh * 3.6e9),
    )


@pytest.mark.slow
def test_a_program_keeps_its_status_and_may_be_charged_to_a_study(swept_copy):
    (before,) = explore.status(db=swept_copy / "studies.db")
    flags = "--json", "--study", "tiny"
    program = sys.executable, "-c", f"{BURN}\nexit(3)"
    cost = json.loads(command("meter", *flags, "--", *program, cwd=swept_copy, status=3).stderr)
    (row,) = table(swept_copy, "ledger").query("phase == 'meter:other'").itertuples()
    assert (row.energy_mwh, row.cpu_seconds) == pytest.approx(
        (cost["energy_mwh"], cost["cpu_seconds"]), abs=0
    )
    after = explore.report(db=swept_copy / "studies.db", out=swept_copy / "out")
    assert after["node_hours"] == pytest.approx(before["node_hours"] + cost["node_hours"])
    assert "cannot be run" in command("meter", "no such program", cwd=swept_copy, status=2).stderr


def test_a_child_is_charged_after_its_parent_has_ended(node, tmp_path):
    child = f"import sys\nprint(), sys.stdin.readline()\n{BURN}\nprint(), sys.stdin.read()"
    script = '"$0" -uc "$1" <&3 & until [ -e leave ]; do sleep 0.05; done'
    arguments = ["sh", "-c", f"exec 3<&0; {script}", sys.executable, child]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with explore.meter(node=node) as cost, subprocess.Popen(arguments, cwd=tmp_path, **pipes) as sh:
        sh.stdout.readline()
        with cost.phase("orphan"):
            (tmp_path / "leave").touch()
            sh.wait(), sh.stdin.write(b"\n"), sh.stdout.readline()
    assert cost.phases["orphan"].cpu_seconds > 0.2


@pytest.mark.slow
def test_a_programs_daemon_is_charged_to_a_study_that_is_made_for_it(load, node, tmp_path):
    program = "sh", "-c", '("$0" -c "$1" &) | cat', sys.executable, BURN
    for _ in range(2):
        command("meter", "--study", "tiny", "--node", node, "--", *program, cwd=tmp_path)
    ledger = table(tmp_path, "ledger")
    assert ledger.cpu_seconds.sum() > 2 * 0.27
    places = {"db": tmp_path / "studies.db", "out": tmp_path}
    assert explore.report(**places)["node_hours"] == pytest.approx(ledger.node_hours.sum())
    assert explore.run(load(TINY_SPACE), **places, max_trials=1, rating=0, quiet=True)["complete"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_anybodys_optuna_study_gets_costs_and_stops_at_a_cap(node, jobs):
    def objective(trial):
        time.sleep(0.05)
        if trial.number == 1:
            raise optuna.TrialPruned
        return trial.suggest_float("x", 0, 1)

    study, stop = optuna.create_study(), explore.stop_at(max_energy="10J")
    study.optimize(explore.metered(objective, node=node), 100, n_jobs=jobs, callbacks=[stop])
    joules = [trial.user_attrs["energy_mwh"] * 3.6e9 for trial in study.trials]
    assert sum(sorted(joules)[:-jobs]) < 10 <= sum(joules)
    with pytest.raises(InputError, match="has no money"):
        study.optimize(explore.metered(objective), 1, callbacks=[explore.stop_at(max_money=1)])


@pytest.mark.slow
def test_a_report_prices_the_stored_seconds_again_and_stores_nothing(node, swept_copy):
    db = swept_copy / "studies.db"
    execute(db, "UPDATE az_meters SET cpu_method = 'estimated'")  # whatever this machine has
    stored, ledger = db.read_bytes(), table(swept_copy, "ledger")
    found = explore.report(db=db, out=swept_copy / "out", node=node)
    joules = joules_of(ledger.node_hours.sum(), ledger.cpu_seconds.sum())
    assert (found["energy_mwh"] * 3.6e9, found["money"]) == pytest.approx((joules, joules))
    assert found["energy_mwh_high"] / found["energy_mwh"] == pytest.approx(1.25)
    for part in ("4 trials", "failed, pruned and lost", "plausibly", "PUE of 2", "250 g per kWh"):
        assert part in found["cost_statement"]
    assert db.read_bytes() == stored
    node.write_text(f"cores: {CORES + 1}")
    with pytest.raises(InputError, match="another size"):
        explore.report(db=db, node=node)


def test_phases_may_end_in_another_order_than_they_began(node):
    with explore.meter(node=node) as cost:
        first, second = cost.phase("first"), cost.phase("second")
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        time.sleep(0.2)
    assert cost.phases["other"].wall_seconds >= 0.2


def test_a_gpus_estimate_is_priced_again_and_a_counters_figure_is_not(swept_copy):
    db, node = swept_copy / "studies.db", swept_copy / "node.yaml"
    node.write_text("power: {gpu: 250W}")
    hardware = json.dumps({"processor": "any", "cores": CORES, "gpus": ["a GPU"] * 2})
    execute(db, f"UPDATE az_meters SET hardware = '{hardware}', gpu_meter_j = 9, gpu_other_j = 0")
    execute(db, "UPDATE az_ledger SET gpu_j = 100 * wall_seconds")
    seconds, database = table(swept_copy, "ledger").wall_seconds.sum(), Database(db)
    for method, more_watts in {"estimated": 150, "mixed": 0, "measured": 0}.items():
        execute(db, f"UPDATE az_meters SET gpu_method = '{method}'")
        before, after = (
            read_frames(database, database.study(None), profile=profile).ledger.energy_mwh.sum()
            for profile in (None, load_node_profile(node))
        )
        assert (after - before) * 3.6e9 == pytest.approx(more_watts * seconds, abs=1e-6)


def test_gpu_runs_are_priced_on_a_machine_that_has_none(load, tmp_path, monkeypatch):
    monkeypatch.setattr("explore.sweep.executor.installed_gpus", list)
    (node := tmp_path / "node.yaml").write_text("cores: 64\ngpus: 4\nprice: {node_hour: 10}")
    space = load(TINY_SPACE, {"device": "cuda", "budget": "1h", "repeats": 15})
    options = {"db": tmp_path / "none.db", "node": node}
    plan, forecast = explore.plan(space, **options), explore.forecast(space, **options, nodes=8)
    assert plan["assumed_gpus"] == 4 and forecast["basis"] == "budget"
    assert [plan["estimate"]["node_hours"], forecast["node_hours"]] == pytest.approx([15, 15], 0.01)
    # Two rounds on the 32 GPUs of eight nodes.
    assert [forecast["money"], forecast["reserved_money"]] == pytest.approx([150, 160], rel=0.01)
    arguments = "space.yaml", "--set", "budget=1h", "--node", node
    assert "Nothing has been measured" in command("forecast", *arguments, cwd=tmp_path).stdout


def test_a_forecast_from_the_cpu_says_that_it_leaves_a_nodes_gpus_idle(load, swept, tmp_path):
    (node := tmp_path / "node.yaml").write_text("cores: 64\ngpus: 4\npower: {busy: 300W}")
    found = explore.forecast(load(TINY_SPACE, {"device": "auto"}), db=swept.db, node=node)
    assert any("none of its 4 GPUs" in warning for warning in found["warnings"])
    assert found["energy_mwh_high"] / found["energy_mwh"] > 1.2


@pytest.mark.usefixtures("held_up_trials_count")
@pytest.mark.slow
def test_trials_that_were_held_up_are_forecast_and_compared_by_their_cpu_time(load, swept_copy):
    db, space = swept_copy / "studies.db", load(TINY_SPACE, {"repeats": 100})
    execute(db, f"UPDATE az_ledger SET cpu_seconds = node_seconds * {CORES}")

    def figures():
        spent = explore.status(db=db)[0]["node_hours"]
        return spent, explore.forecast(space, db=db)["node_hours"], *explore.front(db=db).node_hours

    spent, *needed = figures()
    execute(db, "UPDATE az_ledger SET node_seconds = node_seconds / 0.3")
    assert figures() == pytest.approx((spent / 0.3, *needed))
    answer = explore.report(db=db, out=swept_copy / "out")["answer"]
    assert any("held up 4 trials, to a mean of 30%" in each["text"] for each in answer)


@pytest.mark.slow
def test_probes_may_be_taken_on_a_cluster_and_their_file_used_elsewhere(
    load, tmp_path, monkeypatch
):
    (cluster := tmp_path / "cluster.yaml").write_text("kind: local\ndask_workers: 1")
    space, db = load(TINY_SPACE), tmp_path / "probes.db"
    there = explore.forecast(space, db=db, probe=3, cluster=cluster, workers=1, quiet=True)
    assert there["measured"]["probes"] >= 2
    monkeypatch.setattr("measure.node._processor_model", lambda: "a laptop's")
    here = explore.forecast(space, db=db.rename(tmp_path / "sent.db"))
    assert here["node_hours"] == there["node_hours"]
    assert any("this machine is" in warning for warning in here["warnings"])
