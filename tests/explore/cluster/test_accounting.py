"""What is done to spans and readings on their way from many managers to one ledger."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.events import JobEnded, Phase, PhaseSpan
from explore.cluster.accounting import CombinedMeter
from explore.cluster.node_manager import merge_spans
from measure.meter import MeterReading

STEP = st.tuples(
    st.sampled_from([Phase.SELF_PLAY, Phase.TRAIN, Phase.EVALUATE]),
    st.integers(0, 2),
    st.integers(0, 50),
    st.sampled_from([1, 3]),
)


def totals_by_job(events):
    jobs = [Counter()]
    for event in events:
        if isinstance(event, JobEnded):
            jobs.append(Counter())
        for part in event.parts if isinstance(event, PhaseSpan) else ():
            amounts = part.cores * part.share * (part.end - part.start), part.cpu_seconds, part.work
            jobs[-1].update({(part.phase, part.checkpoint, k): x for k, x in enumerate(amounts)})
    return jobs


@given(st.lists(STEP | st.just(JobEnded()), max_size=30))
def test_merging_spans_changes_no_jobs_totals(steps):
    events, now = [], 0
    for step in steps:
        if isinstance(step, JobEnded):
            events.append(step)
            continue
        phase, checkpoint, seconds, cores = step
        events.append(PhaseSpan(phase, checkpoint, now, now + seconds, seconds / 4, 7, cores))
        now += seconds
    merged = list(merge_spans(events, clock_offset=100))
    for ours, theirs in zip(totals_by_job(merged), totals_by_job(events), strict=True):
        assert dict(ours) == pytest.approx(dict(theirs))
    ends = [event.end for event in merged if isinstance(event, PhaseSpan)]
    assert ends[-1:] in ([], [now + 100])


def test_a_hosts_energy_is_counted_once_while_its_readers_change():
    """It draws 100 W. Each manager's counter starts where it likes, and each GPU draws 10 W."""

    def read(time, zero):
        joules = {"cpu": zero + 100 * time, f"gpu:{zero}": zero + 10 * time}
        return MeterReading(time, joules, time, 0)

    meter = CombinedMeter("a", read(0, 0))
    for time in (0, 1, 2):
        meter.add_gpus("b", read(time, 5000))
    assert meter.add("a", read(2, 0)).joules == {"cpu": 200, "gpu:0": 20, "gpu:5000": 20}
    assert meter.add("b", read(5, 5000)).joules["cpu"] == 500
    assert meter.add("b", read(6, 5000)).joules == {"cpu": 600, "gpu:0": 50, "gpu:5000": 30}
    assert meter.extrapolate(7).joules == {"cpu": 700, "gpu:0": 50, "gpu:5000": 40}
