"""Job scripts are run by stand-ins for Slurm's commands, or under `make slurm` by a real one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from explore.cluster.batch import SlurmBatchSystem
from explore.cluster.client import LOOPBACK, start_scheduler
from explore.space.profiles import load_cluster_profile
from measure.node import this_node
from measure.power import estimated_power
from tests.helpers import ROOT, TINY_SPACE, command, last_weights, table, wait_for
from tests.helpers import sweep as sweep_here

pytestmark = pytest.mark.slow

PROFILE = f"kind: slurm\nhost: {LOOPBACK}\ncores: 1\nmemory: 2GB\n"
STAND_IN = Path(__file__).with_name("stand_in_slurm.py")


@pytest.fixture(autouse=True)
def _slurm(tmp_path, monkeypatch):
    if not os.environ.get("AZ_EXPLORE_TEST_SLURM"):
        (folder := tmp_path / "bin").mkdir()
        for name in ("sbatch", "squeue", "scancel"):
            (folder / name).write_text(f"#!{sys.executable}\n{STAND_IN.read_text()}")
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    yield
    wait_for(lambda: not subprocess.check_output(["squeue", "--me", "--noheader"]).strip())


@pytest.fixture
def sweep(tmp_path):
    def sweep(lines, *flags, status=0):
        (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
        (tmp_path / "slurm.yaml").write_text(PROFILE + lines)
        flags = "--cluster", "slurm.yaml", "--no-report", "--json", *flags
        return command("run", "tiny.yaml", *flags, cwd=tmp_path, status=status)

    return sweep


def test_two_jobs_on_one_host_find_what_local_workers_do_on_one_meter(sweep, swept, tmp_path):
    summary = json.loads(sweep("jobs: 2\nwalltime: 1h\nlogs: a b%j").stdout)
    assert last_weights(tmp_path) == last_weights(swept.folder)
    assert table(tmp_path, "meters").workers.tolist() == [2]
    assert 0 < summary["used_node_hours"] < summary["node_hours"]
    logs = [path.read_text() for path in (tmp_path / "a b%j").iterdir()]
    assert logs and not any("PRIVATE KEY" in log for log in logs)


@pytest.mark.spawns
def test_a_trial_spans_two_jobs_with_the_weights_of_one_host(sweep, load, tmp_path):
    one = {"depth": 1, "board": "simple", "actors": 1, "budget": "{iterations: 150}"}
    flags = [word for pair in one.items() for word in ("--set", "{}={}".format(*pair))]
    sweep("jobs: 2\nwalltime: 1h", *flags)
    sweep_here(load(TINY_SPACE, one), tmp_path / "here")
    assert last_weights(tmp_path) == last_weights(tmp_path / "here")
    played = table(tmp_path, "ledger").query("phase == 'self_play'")
    assert played.cpu_seconds.sum() > played.wall_seconds.sum()  # the other job played


@pytest.mark.alone
def test_a_trial_that_would_outlast_its_job_goes_on_in_the_next(sweep, tmp_path):
    one_trial = "--set", "depth=1", "--set", "board=[simple]", "--rating", "0"
    done = sweep("jobs: 1\nwalltime: 1m", *one_trial, "--budget", "50s")
    assert "wall time is nearly over" in done.stderr
    attempts = table(tmp_path, "attempts")
    assert set(attempts.state[:-1]) == {"paused"} and attempts.state.iloc[-1] == "complete"
    trained = table(tmp_path, "ledger").query("phase in ['self_play', 'train']")
    assert trained.wall_seconds.sum() == pytest.approx(50, abs=1)  # none of it twice


@pytest.mark.parametrize(
    ("lines", "status", "cause"),
    [
        ("partition: none", 2, "Slurm refused the job: sbatch: error: invalid partition"),
        ("gpus: 1", 2, "GPUs that this space would not use"),
        ("python: /bin/false", 1, "3 jobs in a row did no work"),
    ],
)
def test_jobs_that_cannot_work_end_the_call(sweep, lines, status, cause):
    assert cause in sweep(f"jobs: 1\nwalltime: 1h\n{lines}", status=status).stderr


def test_the_shipped_profile_asks_for_what_it_says():
    with start_scheduler(LOOPBACK) as client:
        script = SlurmBatchSystem(
            client, load_cluster_profile(ROOT / "configs" / "slurm.yaml")
        ).script("name")
    wanted = {"--gres=gpu:4", "--cpus-per-task=8", "-t 240", "--mem=60G", "--no-requeue"}
    assert wanted <= {line.removeprefix("#SBATCH ") for line in script.splitlines()}


@pytest.mark.skipif("AZ_EXPLORE_TEST_SLURM" in os.environ, reason="a real sbatch answers")
def test_an_sbatch_that_never_answers_is_named_and_leaves_no_job(sweep, monkeypatch):
    monkeypatch.setattr("explore.cluster.batch._SLURM_TIMEOUT_SECONDS", 3)
    done = sweep("jobs: 1\nwalltime: 1h\ndirectives: [--hold]\nprologue: [sleep 600]", status=1)
    assert "sbatch gave no answer in 3 s; any job that it had queued is cancelled" in done.stderr


@pytest.mark.parametrize("is_exclusive", [False, True])
def test_a_job_is_charged_for_what_it_holds_at_the_power_of_the_whole_node(
    sweep, tmp_path, is_exclusive
):
    directives = "\ndirectives: [--exclusive]" * is_exclusive
    sweep(f"jobs: 1\nwalltime: 1h{directives}", "--max-trials", 1, "--rating", 0)
    ledger, (meter,) = table(tmp_path, "ledger"), table(tmp_path, "meters").itertuples()
    share = ledger.node_hours.sum() * 3600 / ledger.wall_seconds.sum()
    assert share == pytest.approx(1 if is_exclusive else 1 / meter.cores, rel=0.02)
    if meter.cpu_method == "estimated":
        (row,) = ledger.query("phase == 'self_play'").itertuples()
        joules = estimated_power(this_node()).joules(3600 * row.node_hours, row.cpu_seconds)
        assert row.energy_mwh * 3.6e9 == pytest.approx(joules, rel=0.01)
