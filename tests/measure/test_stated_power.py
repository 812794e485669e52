from types import SimpleNamespace

from measure import meter
from measure import meter as stated_power
from measure.meter import NullCounter
from measure.node import NodeProfile

PROFILE = NodeProfile(idle_watts=100, busy_watts=300, gpu_watts=250)


def counter(**methods):
    return SimpleNamespace(methods=methods, read=lambda: dict.fromkeys(methods, 7.0))


def ten_seconds_at_quarter_load(monkeypatch, found, gpus):
    monkeypatch.setattr(stated_power, "time", SimpleNamespace(monotonic=iter([5, 15]).__next__))
    monkeypatch.setattr(stated_power, "host_cpu_seconds", iter([3, 23]).__next__)
    stated = meter.with_profile_power(found, PROFILE, cores=8, gpus_held=gpus)
    return stated.read(), stated.methods


def test_stated_power_replaces_guesses_and_never_a_counter(monkeypatch):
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
