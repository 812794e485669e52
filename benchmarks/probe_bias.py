"""The error of probes with the machine's drift taken out.

A trial and a stream of probes take turns on one core, so that whatever slows one slows the other.
"""

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.comparison import SPACES, Comparison
from benchmarks.probes import DESIGNS
from benchmarks.workers import events, ready_workers
from engines.events import Event, JobEnded, PhaseSpan, PhaseTiming
from engines.jobs import Budget, RunJob
from explore import load_space
from explore.forecasting.measurements import workload_of
from explore.sweep.executor import LocalExecutor, WorkerLost
from measure.cost_model import CostModel, Measurement, TimedWork
from measure.node import this_node

_PROBE_SECONDS, _MAX_PROBE_SECONDS = 4, 20
_TRIAL_SECONDS, _SIZING_ITERATIONS = 30, 10
_TRIAL, _PROBES = 0, 1  # the workers


def compare() -> Iterator[Comparison]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        for name, design in DESIGNS.items():
            space = load_space(SPACES / "hive.yaml", design)
            with ready_workers(space, 2) as executor:
                predicted, measured = _side_by_side(executor, space.job(next(iter(space))))
            yield Comparison(
                f"Seconds predicted for {name}", predicted, "its run", measured, 0.85, 1.15
            )
    finally:
        os.sched_setaffinity(0, allowed)


def _side_by_side(executor: LocalExecutor, job: RunJob) -> tuple[float, float]:
    """Returns the seconds that the probes predict for a trial, and those that it took."""
    job = replace(job, budget=Budget(iterations=_SIZING_ITERATIONS))
    executor.submit(_PROBES, job.as_probe(_PROBE_SECONDS, _MAX_PROBE_SECONDS))
    each = _predict(job, [list(events(executor, 1))]) / _SIZING_ITERATIONS
    job = replace(job, budget=Budget(iterations=math.ceil(_TRIAL_SECONDS / each)))

    probe = job.as_probe(_PROBE_SECONDS, _MAX_PROBE_SECONDS)
    probes = (replace(probe, seed=seed) for seed in itertools.count())
    executor.submit(_TRIAL, job)
    executor.submit(_PROBES, next(probes))
    reports: list[list[Event]] = [[]]
    seconds = 0.0
    for worker, event in filter(None, map(executor.receive, itertools.repeat(1))):
        if isinstance(event, WorkerLost) or (isinstance(event, JobEnded) and event.failure):
            raise RuntimeError(event)
        if worker == _PROBES:
            reports[-1].append(event)
            if isinstance(event, JobEnded):
                executor.submit(_PROBES, next(probes))
                reports.append([])
        elif isinstance(event, PhaseSpan):
            seconds += event.end - event.start
        elif isinstance(event, JobEnded):
            break
    return _predict(job, reports[:-1]), seconds


def _predict(job: RunJob, reports: list[list[Event]]) -> float:
    workload = workload_of(job, this_node())
    loads = {load.phase: load for load in workload.loads}
    probes = [
        [
            TimedWork(loads[e.phase], e.work, e.seconds, None)
            for e in report
            if isinstance(e, PhaseTiming)
        ]
        for report in reports
    ]
    model = CostModel([Measurement(timings, [], session=0, is_probe=True) for timings in probes])
    return float(model.predict([workload], draw=False).total.sum())
