"""Chooses probes for a space, and runs them.

A probe builds the real network, and runs each phase for a moment at its real batch size, on
positions from all stages of random games. So it takes seconds to time a design whose first
iteration would take an hour. It measures rates, but not how long games will last. Probes are
charged to a study's ledger as the overhead phase `probe`.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from engines.events import JobEnded, PhaseTiming, ResultEvent
from engines.settings import Values
from explore.forecasting.measurements import MeasurementSet, measurements_for
from explore.forecasting.projection import SpaceProjection
from explore.space.space import Run, Space
from explore.store.database import Database
from explore.store.ledger import stored_meters, with_stored_profile
from explore.store.writer import open_for_probes
from explore.sweep.backend import LocalBackend
from explore.sweep.driver import INTERRUPTED, JobHandle, JobSource, Submit
from explore.sweep.progress import ProgressDisplay
from explore.sweep.runner import Session
from measure.cost_model import choose_probes
from measure.node import Node, NodeProfile
from measure.text import format_params
from measure.units import format_duration

# A worker's time is cut into probes of about this length, but into no fewer or more than these.
_SECONDS_PER_PROBE, _MIN_PROBES, _MAX_PROBES = 5, 2, 12


def run_probes(
    space: Space,
    database: Database,
    name: str | None,
    here: Node,
    profile: NodeProfile | None,
    seconds: float,
    workers: int | None,
    *,
    quiet: bool,
) -> None:
    """Times the designs that tell the most about a space's cost, and stores the timings.

    Args:
        space: The space.
        database: Its database.
        name: The study that pays, which is made if need be. None is the space's own.
        here: This machine.
        profile: The profile that the forecast is for. It is applied only if it fits this machine.
        seconds: For how long to probe, once the workers have started.
        workers: Probes at once, or None for as many as there is room for.
        quiet: Whether to hide the progress.
    """
    display = ProgressDisplay(space.objective["opponent"], quiet=quiet)
    with open_for_probes(database, space, name or space.name) as study:
        node = with_stored_profile(here, None, stored_meters(database, study))
        if profile and here.with_profile(profile).is_same_type(node):
            node = here.with_profile(profile)
        backend = LocalBackend(node, workers)
        session, workers = Session(database, study, backend, display), backend.workers
        session.require_same_node_type("Give the probes a study of their own with --study NAME.")
        count = workers * min(max(round(seconds / _SECONDS_PER_PROBE), _MIN_PROBES), _MAX_PROBES)
        measured = measurements_for(space, database, name, here.hardware)
        designs = _choose_designs(space, measured, node, count)
        display.notify(f"Probing for {format_duration(seconds)}, charged to study {study.name}.")
        probes = ProbeSource(space, designs, backend, display, seconds=seconds, workers=workers)
        stopped_by = session.run([probes], space.warm_up_jobs(), workers)
    if stopped_by == INTERRUPTED:
        display.notify("Interrupted. What was timed is kept, and `forecast` will use it.")
        raise KeyboardInterrupt


def _choose_designs(space: Space, measured: MeasurementSet, node: Node, count: int) -> list[Values]:
    if any(meter.node.hardware != node.hardware for meter in measured.meters):
        measured = MeasurementSet()  # they say nothing of this machine
    projection = SpaceProjection(space, measured, node)
    rows = choose_probes(projection.draws.total, projection.weighted_designs.weights, count)
    return [projection.designs[row] for row in rows]


_MIN_PROBE_FRACTION = 0.5  # of the quickest probe's time: with less left, another is not started


class ProbeSource(JobSource):
    """The probe jobs, whose timings are stored with the host's meter.

    Args:
        space: The space that the designs are of.
        designs: The designs to probe, in order.
        backend: The backend that runs them.
        display: The display that gets a line for each.
        seconds: The wall time for all, which counts from the start of the first.
        workers: The number of workers that share them.
    """

    def __init__(
        self,
        space: Space,
        designs: Sequence[Values],
        backend: LocalBackend,
        display: ProgressDisplay,
        *,
        seconds: float,
        workers: int,
    ) -> None:
        self._space, self._backend, self._display = space, backend, display
        self._designs, self._seconds = deque(designs), seconds
        self._seconds_each = seconds * workers / len(designs)
        self._first_started: float | None = None
        self._durations: list[float] = []

    def prepare(self, seconds_left: float) -> bool:
        needed = _MIN_PROBE_FRACTION * min(self._durations, default=0)
        return bool(self._designs) and self._own_seconds_left() > needed

    def start(self, submit: Submit) -> JobHandle:
        self._first_started = self._first_started or time.monotonic()
        design, left = self._designs.popleft(), self._own_seconds_left()
        job = self._space.job(Run(design, repeat=len(self._designs)))  # for a seed of its own
        submit(job.as_probe(min(self._seconds_each, left), max_seconds=left))
        return _RunningProbe(self, design)

    def workers_wanted(self, limit: int) -> int:
        return min(limit, len(self._designs))

    def finish(self, probe: "_RunningProbe", failure: str | None, *, was_stopped: bool) -> None:
        """Stores and shows a `probe` that has ended, with its `failure` if it had one."""
        self._durations.append(time.monotonic() - probe.started)
        fingerprint = self._space.design_fingerprint(probe.design)
        self._backend.ledger_writer.add_probe(fingerprint, probe.timings, failure)
        outcome = format_duration(self._durations[-1])
        if failure:
            outcome = f"failed: {failure}"
        elif was_stopped:
            outcome = f"stopped after {outcome}"
        number, design = len(self._durations), format_params(probe.design)
        self._display.notify(f"probe {number}: {outcome}  {design}")

    def _own_seconds_left(self) -> float:
        now = time.monotonic()
        return self._seconds - (now - (self._first_started or now))


@dataclass
class _RunningProbe(JobHandle):
    source: ProbeSource
    design: Values
    started: float = field(default_factory=time.monotonic)
    timings: list[PhaseTiming] = field(default_factory=list)

    def record(self, event: ResultEvent) -> None:
        if isinstance(event, PhaseTiming):
            self.timings.append(event)

    def end(self, event: JobEnded) -> None:
        self.source.finish(self, event.failure, was_stopped=False)

    def lose(self, reason: str) -> None:
        self.source.finish(self, reason, was_stopped=False)

    def pause(self) -> None:
        self.source.finish(self, None, was_stopped=True)  # its timings so far are valid
