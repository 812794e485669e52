"""Caps, on a clock and a meter that the tests move by hand."""

from types import SimpleNamespace

import pytest

from explore.sweep import accounting
from explore.sweep.limits import Caps, Spend
from measure.meter import MeterReading
from measure.node import Hardware, Node, NodeProfile

PRICES = NodeProfile(node_hour_price=3600, kwh_price=3.6e6, pue=2)  # 1 a node-second, and 1 a joule


@pytest.mark.parametrize(
    ("caps", "nearest"),
    [
        (Caps(seconds=7, node_hours=1), (2, "max-time")),
        (Caps(seconds=99, node_hours=13 / 3600), (6, "max-node-hours")),
        (Caps(joules=140, money=999, prices=PRICES), (4, "max-energy")),
        (Caps(joules=999, money=131, prices=PRICES), (2, "max-money")),
        (Caps(money=110, prices=PRICES), (0, "max-money")),
    ],
)
def test_the_nearest_cap_is_found(caps, nearest):
    spend = Spend(node_seconds=10, joules=100, call_seconds=5, nodes=0.5, watts=10)
    assert caps.nearest(spend) == pytest.approx(nearest)


def test_energy_is_counted_against_a_cap_while_the_workers_are_silent(monkeypatch):
    """As when they compile. The node draws 10 W, and 100 W once they start."""
    now = 0.0

    def read():
        busy = max(0, now - 1)
        return MeterReading(now, {"cpu": 10 * now + 90 * busy}, 2 * busy, 0)

    def sleep(seconds):
        nonlocal now
        now = 1.0

    monkeypatch.setattr(accounting, "time", SimpleNamespace(monotonic=lambda: now, sleep=sleep))
    ledger_writer = SimpleNamespace(write_costs=lambda final, provisional: None, workers=2)
    node = Node("host", Hardware("a processor", 2), 2, profile=PRICES)
    tracker = accounting.LocalCostTracker(ledger_writer, read, Spend(0, 0), node, workers=2)
    for now in (quarter / 4 for quarter in range(5, 100)):  # noqa: B007
        tracker.update([(0, 1)])
        if Caps(joules=2 * 1010).nearest(tracker.spend())[0] <= 0:
            break
    assert now == pytest.approx(11, abs=0.25)
