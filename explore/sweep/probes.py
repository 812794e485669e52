"""The jobs of `forecast --probe`, which time a moment of some designs as overhead."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from engines.events import JobEnded, PhaseTiming, ResultEvent
from engines.settings import Values
from explore.space.space import Run, Space
from explore.sweep.backend import LocalBackend
from explore.sweep.driver import JobHandle, JobSource, Submit
from explore.sweep.progress import ProgressDisplay
from measure.text import format_params
from measure.units import format_duration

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
