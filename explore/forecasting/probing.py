"""Chooses probes for a space, and runs them.

A probe builds the real network, and runs each phase for a moment at its real batch size, on
positions from all stages of random games. So it takes seconds to time a design whose first
iteration would take an hour. It measures rates, but not how long games will last. Probes are
charged to a study's ledger as the overhead phase `probe`.
"""

import time
from collections import deque
from dataclasses import dataclass, field

from engines.events import JobEnded, PhaseTiming, ResultEvent
from engines.settings import Values
from explore.forecasting.measurements import MeasurementSet, measurements_for
from explore.forecasting.projection import SpaceProjection
from explore.space.space import Run, Space
from explore.store.database import Database
from explore.store.ledger import LedgerWriter, stored_meters
from explore.store.writer import open_for_probes
from explore.sweep.backend import ExecutionBackend, LocalBackend
from explore.sweep.driver import INTERRUPTED, JobHandle, JobSource, Submit
from explore.sweep.progress import ProgressDisplay
from explore.sweep.runner import Session
from measure.cost_model import choose_probes
from measure.node import Hardware, NodeProfile, this_node
from measure.text import format_params
from measure.units import format_duration

# A worker's time is cut into probes of about this length, but into no fewer or more than these.
_SECONDS_PER_PROBE, _MIN_PROBES, _MAX_PROBES = 5, 2, 12
_MIN_PROBE_FRACTION = 0.5  # of the quickest probe's time: with less left, another is not started


def run_probes(
    space: Space,
    database: Database,
    name: str | None,
    backend: ExecutionBackend,
    profile: NodeProfile | None,
    seconds: float,
    *,
    quiet: bool,
) -> Hardware:
    """Times the designs that tell the most about the cost of `space`, and stores the timings.

    The study `name`, or else the space's own, pays, and is made if need be. On this machine, the
    forecast's `profile` is applied only if it fits. The `seconds` count from when the `backend`'s
    first worker has started. Returns the hardware that was probed.
    """
    display = ProgressDisplay(quiet=quiet)
    with open_for_probes(database, space, name or space.name) as study:
        meters = stored_meters(database, study)
        backend.set_profile(None, meters)
        measured, node = MeasurementSet(), this_node()  # a cluster's nodes are not known yet
        if isinstance(backend, LocalBackend):
            node = backend.node
            if profile and not node.with_profile(profile).is_same_type(node):
                profile = None
            measured = measurements_for(space, database, name, node.hardware)
            if any(meter.node.hardware != node.hardware for meter in measured.meters):
                measured = MeasurementSet()  # they say nothing of this machine
        backend.set_profile(profile, meters)
        session, workers = Session(database, study, backend, display), backend.workers
        session.require_same_node_type("Give the probes a study of their own with --study NAME.")
        count = workers * min(max(round(seconds / _SECONDS_PER_PROBE), _MIN_PROBES), _MAX_PROBES)
        projection = SpaceProjection(space, measured, node)
        rows = choose_probes(projection.draws.total, projection.weighted_designs.weights, count)
        designs = deque(projection.designs[row] for row in rows)
        display.notify(f"Probing for {format_duration(seconds)}, charged to study {study.name}.")
        probes = _ProbeSource(space, designs, display, seconds, seconds * workers / count)
        stopped_by = session.run([probes], space.warm_up_jobs(), workers)
    if stopped_by == INTERRUPTED:
        display.notify("Interrupted. What was timed is kept, and `forecast` will use it.")
        raise KeyboardInterrupt
    return stored_meters(database, study)[-1].node.hardware


@dataclass(eq=False)
class _ProbeSource(JobSource):
    """The probe jobs, whose timings are stored with the host's meter."""

    space: Space
    designs: deque[Values]  # those still to probe, in order
    display: ProgressDisplay
    seconds: float  # of wall time for all, from the start of the first
    seconds_each: float
    first_started: float | None = None
    durations: list[float] = field(default_factory=list)  # of the probes that have ended

    def prepare(self, seconds_left: float) -> bool:
        needed = _MIN_PROBE_FRACTION * min(self.durations, default=0)
        return bool(self.designs) and self._own_seconds_left() > needed

    def start(self, submit: Submit) -> JobHandle:
        self.first_started = self.first_started or time.monotonic()
        design, left = self.designs.popleft(), self._own_seconds_left()
        job = self.space.job(Run(design, repeat=len(self.designs)))  # for a seed of its own
        submit(job.as_probe(min(self.seconds_each, left), max_seconds=left))
        return _RunningProbe(self, design)

    def workers_wanted(self, limit: int) -> int:
        return min(limit, len(self.designs))

    def finish(self, probe: "_RunningProbe", failure: str | None, *, was_stopped: bool) -> None:
        """Stores and shows a `probe` that has ended, with its `failure` if it had one."""
        self.durations.append(time.monotonic() - probe.started)
        fingerprint = self.space.design_fingerprint(probe.design)
        probe.ledger_writer.add_probe(fingerprint, probe.timings, failure)
        outcome = format_duration(self.durations[-1])
        if failure:
            outcome = f"failed: {failure}"
        elif was_stopped:
            outcome = f"stopped after {outcome}"
        design = format_params(probe.design)
        self.display.notify(f"probe {len(self.durations)}: {outcome}  {design}")

    def _own_seconds_left(self) -> float:
        now = time.monotonic()
        return self.seconds - (now - (self.first_started or now))


@dataclass
class _RunningProbe(JobHandle):
    source: _ProbeSource
    design: Values
    started: float = field(default_factory=time.monotonic)
    timings: list[PhaseTiming] = field(default_factory=list)

    def placed(self, ledger_writer: LedgerWriter) -> None:
        self.ledger_writer = ledger_writer

    def record(self, event: ResultEvent) -> None:
        if isinstance(event, PhaseTiming):
            self.timings.append(event)

    def end(self, event: JobEnded) -> None:
        self.source.finish(self, event.failure, was_stopped=False)

    def lose(self, reason: str) -> None:
        self.source.finish(self, reason, was_stopped=False)

    def pause(self) -> None:
        self.source.finish(self, None, was_stopped=True)  # its timings so far are valid
