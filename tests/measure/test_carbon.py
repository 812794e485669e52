import socket
import time

import pytest
from codecarbon.external.hardware import CPU
from codecarbon.external.ram import RAM

from measure.carbon import CodeCarbonCounter, methods_of
from measure.meter import overall_method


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
    assert methods_of([RAM(), counter]) == {"ram": "estimated", "cpu": "measured"}
    assert methods_of([guess]) == {"cpu": "estimated"}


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
