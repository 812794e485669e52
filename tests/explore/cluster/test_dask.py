"""What only a cluster can do, or suffer."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from distributed import Client, Security

from explore import InputError, run
from tests.dask import Dask, free_port
from tests.helpers import (
    PATIENCE_SECONDS,
    ROOT,
    TINY_SPACE,
    is_gone,
    last_weights,
    states,
    table,
    wait_for,
    wait_for_phase,
)

pytestmark = pytest.mark.slow

LOCAL = ROOT / "configs" / "dask-local.yaml"
ENDLESS = ["--budget", "1h", "--snapshot-every", "0.2s", "--no-report"]


@pytest.fixture
def refusal(load, tmp_path):
    def refusal(profile):
        with pytest.raises(InputError) as raised:
            run(load(TINY_SPACE), db=tmp_path / "studies.db", out=tmp_path / "out", cluster=profile)
        assert not list(tmp_path.glob("studies.db*"))
        return str(raised.value)

    return refusal


def test_the_shipped_local_cluster_keeps_to_loopback_and_leaves_nothing(launch, swept, tmp_path):
    driver = launch("--cluster", LOCAL, "--workers", 2, "--json", stdout=subprocess.PIPE)
    family, addresses = {psutil.Process(driver.pid)}, set()
    while driver.poll() is None:
        family.update(child for each in list(family) for child in _unless_gone(each.children))
        for each in (each for process in family for each in _unless_gone(process.net_connections)):
            addresses.update(end.ip for end in (each.laddr, each.raddr) if end)
        time.sleep(0.3)
    summary = json.loads(driver.communicate()[0])
    assert addresses == {"127.0.0.1"} and len(family) >= 3 and all(map(is_gone, family))
    assert last_weights(tmp_path) == last_weights(swept.folder)
    assert 0 < summary["used_node_hours"] < summary["node_hours"]
    assert len(table(tmp_path, "meters")) == 1


def _unless_gone(query):
    try:
        return query()
    except psutil.NoSuchProcess:
        return []


def test_workers_come_and_go_and_a_task_that_dask_reruns_is_refused(dask, launch, tmp_path):
    """The driver sleeps through a worker's restart, so Dask gives the new one the old task."""
    driver = launch(*ENDLESS, "--cluster", dask.profile)
    wait_for(lambda: states(tmp_path) == [])
    dask.add_workers(port := free_port())
    wait_for_phase(tmp_path, "snapshot")
    with Client(dask.address, set_as_default=False) as client:
        (first,) = client.processing().values()
        psutil.Process(driver.pid).suspend()
        dask.workers[port].kill()
        wait_for(lambda: not client.nthreads())
        dask.add_workers(port)
        wait_for(lambda: [*client.processing().values()] == [first])
        time.sleep(3)
        assert not dask.our_workers()
        psutil.Process(driver.pid).resume()
        wait_for_phase(tmp_path, "train", attempt=2)
        (second,) = client.processing().values()
    assert len(second) == len(dask.our_workers()) == 1 and second != first
    lost, going = table(tmp_path, "attempts").itertuples()
    assert (lost.state, lost.reason) == ("lost", "its Dask worker has gone")
    assert lost.node_hours > 0 and going.from_train_seconds > 0


def test_a_lost_scheduler_pauses_the_sweep(dask, launch, tmp_path):
    dask.add_workers(free_port())
    driver = launch(*ENDLESS, "--cluster", dask.profile, stderr=subprocess.PIPE)
    wait_for_phase(tmp_path, "train")
    (worker,) = dask.our_workers()
    dask.scheduler.kill()
    message = driver.communicate(timeout=PATIENCE_SECONDS)[1]
    assert f"{dask.address} is lost" in message and "Traceback" not in message
    assert (driver.returncode, states(tmp_path)) == (1, ["paused"])
    wait_for(lambda: is_gone(worker))


def test_a_scheduler_with_no_workers_or_with_another_version_is_refused(dask, refusal, tmp_path):
    assert "has no workers" in refusal(dask.profile)
    for package in ("engines", "explore", "measure"):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / package, tmp_path / "other" / package, ignore=skipped)
    with (tmp_path / "other" / "engines" / "arena.py").open("a") as file:
        file.write("# changed\n")
    dask.add_workers(good := free_port())
    dask.add_workers(bad := free_port(), code=tmp_path / "other")
    message = refusal(dask.profile)
    assert f":{bad} has az-explore" in message and f":{good} " not in message


def test_a_scheduler_that_is_not_there_is_named(refusal, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    (tmp_path / "cluster.yaml").write_text(f"kind: scheduler\naddress: {address}\ntimeout: 1s")
    assert f"{address} cannot be reached" in refusal(tmp_path / "cluster.yaml")


def test_without_the_extra_the_user_is_told_of_it(refusal, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("explore.cluster.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "extra 'cluster'" in refusal(LOCAL)


def test_a_scheduler_behind_tls_takes_its_own_certificates_only(launch, refusal, tmp_path):
    for name in ("ours", "theirs"):
        security = Security.temporary()
        (tmp_path / f"{name}.pem").write_text(security.tls_client_cert)
        (tmp_path / f"{name}.key").write_text(security.tls_client_key)
    flags = ["--protocol", "tls", "--tls-key", tmp_path / "ours.key"]
    flags += ["--tls-ca-file", tmp_path / "ours.pem", "--tls-cert", tmp_path / "ours.pem"]
    with closing(Dask(tmp_path / "dask", *flags)) as dask:
        dask.add_workers(free_port())

        def profile(ca, own):
            lines = f"ca_file: {ca}.pem\ncert: {own}.pem\nkey: {own}.key\ntimeout: 3s"
            (tmp_path / "cluster.yaml").write_text(dask.profile.read_text() + lines)
            return tmp_path / "cluster.yaml"

        assert "certificate" in refusal(profile("theirs", "ours")).lower()
        assert "certificate" in refusal(profile("ours", "theirs")).lower()
        driver = launch("--cluster", profile("ours", "ours"), "--max-trials", 1, "--no-report")
        assert (driver.wait(PATIENCE_SECONDS), states(tmp_path)) == (0, ["complete"])
