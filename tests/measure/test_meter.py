"""The methods of a sum of energies, and the sharing of one meter among sweeps."""

import json
import os

import pytest

from measure.meter import HOST_DIR_VARIABLE, HostRegistry, overall_method


@pytest.mark.parametrize(
    ("methods", "overall"),
    [
        (["measured", "measured"], "measured"),
        (["measured", "estimated"], "mixed"),
        (["mixed", "estimated"], "mixed"),
        (["estimated", None], "estimated"),
        ([None], None),
    ],
)
def test_a_sum_is_measured_only_if_all_its_parts_are(methods, overall):
    assert overall_method(methods) == overall


@pytest.fixture
def host_dir(monkeypatch, tmp_path):
    monkeypatch.setenv(HOST_DIR_VARIABLE, str(tmp_path))
    return tmp_path


def test_sweeps_share_the_processor_by_cores_and_a_gpu_by_holders(host_dir):
    sweeps = [HostRegistry(1, ["0"]), HostRegistry(2, ["0", "1"]), HostRegistry(5, ["2"])]
    for sweep in sweeps:
        sweep.join()
    assert [sweep.claims()["cpu"] for sweep in sweeps] == [1 / 8, 2 / 8, 5 / 8]
    assert sweeps[1].claims().items() >= {"gpu:0": 1 / 2, "gpu:1": 1}.items()
    for sweep in sweeps[1:]:
        sweep.leave()
    assert set(sweeps[0].claims().values()) == {1}
    assert len(list(host_dir.iterdir())) == 1


def test_the_record_of_a_dead_sweep_is_removed_and_rubbish_is_ignored(host_dir):
    rubbish = ["", "{", "[1, 2]", '["a", 0, 1, []]', "[-1, 0, 1, []]", "null", "[1e999, 0, 1, []]"]
    for number, text in enumerate(rubbish):
        (host_dir / f"az-explore-{number}.sweep").write_text(text)
    dead = host_dir / "az-explore-dead.sweep"
    dead.write_text(json.dumps([os.getpid(), 0, 8, []]))  # an earlier process with our number
    assert HostRegistry(1, []).claims()["cpu"] == 1
    assert not dead.exists()
