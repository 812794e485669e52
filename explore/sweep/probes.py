"""The programme of `forecast --probe`: moments of chosen designs, charged as overhead."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from engines.events import JobEnded, PhaseSpan, PhaseTiming, ResultEvent
from engines.settings import Values
from explore.space.space import Run, Space
from explore.sweep.backend import LocalBackend
from explore.sweep.driver import Submit
from explore.sweep.limits import Spend
from explore.sweep.progress import ProgressDisplay
from measure.ledger import Account
from measure.text import format_params
from measure.units import format_duration

_LEAST_SHARE = 0.5  # of the quickest probe's time: with less left, another is not started


class ProbeSource:
    """Takes the designs in order. The time counts from the first probe, like a trial's budget."""

    def __init__(
        self,
        space: Space,
        designs: Sequence[Values],
        host: LocalBackend,
        display: ProgressDisplay,
        *,
        seconds: float,
        workers: int,
    ) -> None:
        self._space, self._host, self._display = space, host, display
        self._designs, self._seconds = deque(designs), seconds
        self._seconds_each = seconds * workers / len(designs)
        self._first_started: float | None = None
        self._durations: list[float] = []

    def has_more(self) -> bool:
        least = _LEAST_SHARE * min(self._durations, default=0)
        return bool(self._designs) and self._seconds_left() > least

    def wants(self, most: int) -> int:
        return min(most, len(self._designs))

    def fits(self, seconds: float) -> bool:
        return True

    def start(self, submit: Submit) -> "_Probe":
        self._first_started = self._first_started or time.monotonic()
        design, left = self._designs.popleft(), self._seconds_left()
        job = self._space.job(Run(design, repeat=len(self._designs)))  # for a seed of its own
        submit(job.as_probe(min(self._seconds_each, left), max_seconds=left))
        return _Probe(self, design)

    def show(self, spend: Spend, seconds_left: float) -> None:
        pass

    def finish(self, probe: "_Probe", failure: str | None, *, was_stopped: bool = False) -> None:
        self._durations.append(time.monotonic() - probe.started)
        self._host.ledger_writer.add_probe(self._space.terms(probe.design), probe.laps, failure)
        outcome = f"{'stopped after ' * was_stopped}{format_duration(self._durations[-1])}"
        outcome = f"failed: {failure}" if failure else outcome
        self._display.notify(
            f"probe {len(self._durations)}: {outcome}  {format_params(probe.design)}"
        )

    def _seconds_left(self) -> float:
        now = time.monotonic()
        return self._seconds - (now - (self._first_started or now))


@dataclass
class _Probe:
    programme: ProbeSource
    design: Values
    started: float = field(default_factory=time.monotonic)
    laps: list[PhaseTiming] = field(default_factory=list)

    def account(self, span: PhaseSpan) -> Account:
        return Account(span.phase.value)

    def record(self, event: ResultEvent) -> None:
        if isinstance(event, PhaseTiming):
            self.laps.append(event)

    def end(self, ending: JobEnded) -> None:
        self.programme.finish(self, ending.failure)

    def lose(self, reason: str) -> None:
        self.programme.finish(self, reason)

    def pause(self) -> None:
        self.programme.finish(self, None, was_stopped=True)  # its laps hold good
