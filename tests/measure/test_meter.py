"""The energy counters, and the sharing of one meter among sweeps."""

import json
import os
import socket
import time
from types import SimpleNamespace

import pytest
from codecarbon.external.hardware import CPU
from codecarbon.external.ram import RAM

from measure import meter
from measure.meter import (
    HOST_DIR_VARIABLE,
    CodeCarbonCounter,
    HostRegistry,
    NullCounter,
    codecarbon_methods,
    overall_method,
)
from measure.node import NodeProfile

PROFILE = NodeProfile(idle_watts=100, busy_watts=300, gpu_watts=250)


def test_codecarbons_settings_change_nothing_and_nothing_connects(monkeypatch, tmp_path):
    attempts = []
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, lambda self, *address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".codecarbon.config").write_text("[codecarbon]\npue = 1000\nsave_to_file = true\n")
    monkeypatch.setenv("CODECARBON_EMISSIONS_ENDPOINT", "http://127.0.0.1:9/")
    monkeypatch.setenv("CODECARBON_FORCE_RAM_POWER", "1000000")

    counter = CodeCarbonCounter()
    started, before = time.monotonic(), counter.read()
    time.sleep(0.3)
    after, seconds = counter.read(), time.monotonic() - started
    counter.close()

    assert set(after) == set(counter.methods) >= {"cpu", "ram"}
    assert 0.5 < (after["ram"] - before["ram"]) / seconds < 400  # watts
    assert attempts == []
    assert [path.name for path in tmp_path.iterdir()] == [".codecarbon.config"]


def test_counters_are_told_from_guesses(tmp_path):
    zone = tmp_path / "intel-rapl:0"
    zone.mkdir()
    for name, text in {"name": "package-0", "energy_uj": "1", "max_energy_range_uj": "9"}.items():
        (zone / name).write_text(text)
    counter = CPU(".", "intel_rapl", "a processor", 100, rapl_dir=str(tmp_path))
    guess = CPU(".", "cpu_load", "a processor", 100)
    assert codecarbon_methods([RAM(), counter]) == {"ram": "estimated", "cpu": "measured"}
    assert codecarbon_methods([guess]) == {"cpu": "estimated"}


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


def counter(**methods):
    return SimpleNamespace(methods=methods, read=lambda: dict.fromkeys(methods, 7.0))


def ten_seconds_at_quarter_load(monkeypatch, found, gpus):
    monkeypatch.setattr(meter, "time", SimpleNamespace(monotonic=iter([5, 15]).__next__))
    monkeypatch.setattr(meter, "host_cpu_seconds", iter([3, 23]).__next__)
    profiled = meter.with_profile_power(found, PROFILE, cores=8, gpus_held=gpus)
    return profiled.read(), profiled.methods


def test_a_profiles_power_replaces_estimates_and_never_a_counter(monkeypatch):
    guessing = counter(cpu="estimated", ram="estimated", gpu="measured")
    assert ten_seconds_at_quarter_load(monkeypatch, guessing, gpus=2) == (
        {"cpu": 1500, "gpu": 7},
        {"cpu": "estimated", "gpu": "measured"},
    )
    assert ten_seconds_at_quarter_load(monkeypatch, NullCounter(), 2)[0] == {
        "cpu": 1500,
        "gpu": 5000,
    }
    counting = counter(cpu="measured", ram="estimated")
    assert meter.with_profile_power(counting, PROFILE, 8, 0) is counting
    assert meter.with_profile_power(guessing, NodeProfile(), 8, 0) is guessing


@pytest.fixture
def host_dir(monkeypatch, tmp_path):
    monkeypatch.setenv(HOST_DIR_VARIABLE, str(tmp_path))
    return tmp_path


def test_sweeps_share_the_processor_by_cores_and_a_gpu_by_holders(host_dir):
    sweeps = [HostRegistry(1, ["0"]), HostRegistry(2, ["0", "1"]), HostRegistry(5, ["2"])]
    for sweep in sweeps:
        sweep.join()
    claims = [(sweep.claims()["cpu"], sweep.claims()["gpu"]) for sweep in sweeps]
    assert claims == [(1 / 8, 1 / 2), (2 / 8, 1 / 2), (5 / 8, 1)]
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
