"""The division of a process's time into spans."""

import time

import pytest

from engines import stopwatch
from engines.events import Phase


@pytest.mark.parametrize(
    ("phase", "charged"), [(Phase.TRAIN, Phase.STALLED), (Phase.STARTUP, Phase.STARTUP)]
)
def test_a_long_wait_is_a_stall_except_at_start_up(monkeypatch, phase, charged):
    monkeypatch.setattr(stopwatch, "_STALL_SECONDS", 0.1)
    monkeypatch.setattr(stopwatch, "_cpu_time", lambda: 0)
    spans = []
    watch = stopwatch.Stopwatch(spans.append, phase)
    time.sleep(0.2)
    watch.report()
    assert max(spans, key=lambda span: span.end - span.start).phase == charged
