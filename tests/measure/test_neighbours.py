import json
import os

import pytest

from measure.meter import HOST_DIR_VARIABLE, HostRegistry


@pytest.fixture(autouse=True)
def _an_empty_host(monkeypatch, tmp_path):
    monkeypatch.setenv(HOST_DIR_VARIABLE, str(tmp_path))


def test_sweeps_share_the_processor_by_cores_and_a_gpu_by_holders(tmp_path):
    sweeps = [HostRegistry(1, ["0"]), HostRegistry(2, ["0", "1"]), HostRegistry(5, ["2"])]
    for sweep in sweeps:
        sweep.join()
    claims = [(sweep.claims()["cpu"], sweep.claims()["gpu"]) for sweep in sweeps]
    assert claims == [(1 / 8, 1 / 2), (2 / 8, 1 / 2), (5 / 8, 1)]
    for sweep in sweeps[1:]:
        sweep.leave()
    assert set(sweeps[0].claims().values()) == {1}
    assert len(list(tmp_path.iterdir())) == 1


def test_the_card_of_a_dead_sweep_is_removed_and_rubbish_is_ignored(tmp_path):
    rubbish = ["", "{", "[1, 2]", '["a", 0, 1, []]', "[-1, 0, 1, []]", "null", "[1e999, 0, 1, []]"]
    for number, text in enumerate(rubbish):
        (tmp_path / f"az-explore-{number}.sweep").write_text(text)
    dead = tmp_path / "az-explore-dead.sweep"
    dead.write_text(json.dumps([os.getpid(), 0, 8, []]))  # an earlier process with our number
    assert HostRegistry(1, []).claims()["cpu"] == 1
    assert not dead.exists()
