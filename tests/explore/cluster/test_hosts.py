"""A sweep and a spanning trial over a real network, with faults. `make hosts` runs them."""

import os
import subprocess
from contextlib import closing, contextmanager

import pytest
from safetensors.numpy import load as load_tensors

from tests.helpers import EXPLORE, TINY_SPACE, last_weights, states, sweep, table, wait_for
from tests.hosts import Hosts

pytestmark = [
    pytest.mark.slow,
    pytest.mark.spawns,
    pytest.mark.timeout(900),
    pytest.mark.skipif("AZ_EXPLORE_TEST_HOSTS" not in os.environ, reason="run `make hosts`"),
]
SPANNING = {"board": "simple", "depth": 1, "actors": 3, "train_every": 3}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with closing(Hosts(tmp_path_factory.mktemp("hosts") / "cluster", 4)) as cluster:
        yield cluster


@contextmanager
def running(hosts, folder, overrides):
    folder.mkdir()
    (folder / "tiny.yaml").write_text(TINY_SPACE)
    flags = ["--cluster", hosts.profile, "--rating", "0", "--no-report", "--snapshot-every", "1s"]
    flags += [f"--set={name}={value}" for name, value in overrides.items()]
    with subprocess.Popen(
        [*EXPLORE, "run", "tiny.yaml", *flags, "--out", "."], cwd=folder
    ) as driver:
        try:
            yield
            assert driver.wait(600) == 0
        finally:
            driver.kill()


def hosts_in(folder, phase):
    ledger = table(folder, "ledger")
    return sorted(set(ledger.host[(ledger.phase == phase) & (ledger.work > 0)]))


def check(folder, alone, space, iterations):
    """Holds a study to the same one on one host, and each host's ledger to its meter."""
    sweep(space, alone, workers=2)
    ours, theirs = (
        {
            key: {name: each.tobytes() for name, each in load_tensors(data).items()}
            for key, data in last_weights(where).items()
        }
        for where in (folder, alone)
    )
    assert ours == theirs and states(folder) == ["complete"] * space.runs
    assert table(folder, "trials").iterations.tolist() == [iterations] * space.runs
    assert not table(folder, "checkpoints").duplicated(["trial", "checkpoint"]).any()
    ledger, meters = (
        table(folder, name).groupby("host").sum(numeric_only=True) for name in ("ledger", "meters")
    )
    assert len(meters) >= 4
    charged = ledger.energy_mwh + meters.other_energy_mwh
    assert charged.tolist() == pytest.approx(meters.meter_energy_mwh.tolist(), rel=1e-6)
    held = meters.wall_seconds / 3600 / os.cpu_count()  # each host has one worker
    assert ledger.node_hours.tolist() == pytest.approx(held.tolist(), rel=0.05)


def test_a_sweep_outlasts_a_dead_host_and_a_cut_link(hosts, load, tmp_path):
    overrides, folder = {"budget": "{iterations: 150}", "repeats": 2}, tmp_path / "spread"
    with running(hosts, folder, overrides):
        wait_for(lambda: len(hosts_in(folder, "train")) == 4)
        hosts.kill("host1")
        hosts.cut_link("host2", 8)
    check(folder, tmp_path / "alone", load(TINY_SPACE, overrides), 150)
    assert "lost" in set(table(folder, "attempts").state)
    hosts.boot()


def test_a_trial_spans_hosts_and_outlasts_its_actors_and_its_trainer(hosts, load, tmp_path):
    overrides, folder = SPANNING | {"budget": "{iterations: 400}"}, tmp_path / "spread"
    with running(hosts, folder, overrides):
        wait_for(lambda: len({*hosts_in(folder, "self_play")} - {*hosts_in(folder, "train")}) >= 2)
        (trainer,) = hosts_in(folder, "train")
        first, second, *_ = (name for name in hosts_in(folder, "self_play") if name != trainer)
        hosts.kill(first)
        joined = hosts.boot()
        hosts.cut_link(second, 15)
        wait_for(lambda: joined in hosts_in(folder, "self_play"))
        assert len(table(folder, "attempts")) == 1
        hosts.kill(trainer)
    check(folder, tmp_path / "alone", load(TINY_SPACE, overrides), 400)
    lost, resumed = table(folder, "attempts").itertuples()
    assert lost.state == "lost" and resumed.from_train_seconds > 0
    ledger = table(folder, "ledger")
    assert ledger.host[ledger.trial == 0].nunique() >= 4
