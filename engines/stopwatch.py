"""Cuts a process's time into spans by phase, with no gaps, and reports them as it goes."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol, TypeAlias

from engines.events import BUDGETED_PHASES, Emit, Phase, PhaseSpan

# Called after each small piece of work, with its size. Budgets are enforced by raising from it.
ProgressFn: TypeAlias = Callable[[int], None]

REPORT_SECONDS = 0.5  # what a killed process can lose, if its pieces of work are shorter
_STALL_SECONDS, _STALL_CPU_SHARE = 5, 0.1  # so long a span with so little CPU time was downtime


def no_progress(work: int) -> None:
    """For work that nobody times."""


class ChildProcesses(Protocol):
    """The other processes of a job."""

    def follow(self, phase: Phase) -> None:
        """Is told each change of this process's phase."""

    def joined(self, span: PhaseSpan) -> PhaseSpan:
        """This process's span, with what they did meanwhile."""


class Stopwatch:
    def __init__(self, emit: Emit, phase: Phase) -> None:
        self.phase = phase
        self.checkpoint = 0
        self.earlier_seconds = 0.0  # of the budget, which other processes used
        self.synchronise: Callable[[], None] = lambda: None  # waits for work that a GPU has queued
        self.crew: ChildProcesses | None = None
        self._emit = emit
        self._seconds: dict[Phase, float] = defaultdict(float)
        self._start, self._start_cpu, self._work = time.monotonic(), time.process_time(), 0

    def enter(self, phase: Phase) -> None:
        self.report()
        self.phase = phase
        if self.crew:
            self.crew.follow(phase)

    def on_progress(self, work: int) -> None:
        self._work += work
        if time.monotonic() - self._start >= REPORT_SECONDS:
            self.report()

    def report(self) -> None:
        """Ends the current span and starts the next."""
        self.synchronise()
        now, cpu = time.monotonic(), time.process_time()
        seconds, cpu_seconds = now - self._start, cpu - self._start_cpu
        if seconds > _STALL_SECONDS and cpu_seconds < _STALL_CPU_SHARE * seconds:
            self._send(
                PhaseSpan(Phase.STALLED, self.checkpoint, self._start, now - cpu_seconds, 0, 0)
            )
            self._start = now - cpu_seconds
        span = PhaseSpan(self.phase, self.checkpoint, self._start, now, cpu_seconds, self._work)
        self._seconds[self.phase] += now - self._start
        self._start, self._start_cpu, self._work = now, cpu, 0
        self._send(span)

    def train_seconds(self) -> float:
        """The time so far that counts against the budget."""
        running = time.monotonic() - self._start if self.phase in BUDGETED_PHASES else 0.0
        return (
            self.earlier_seconds + running + sum(self._seconds[phase] for phase in BUDGETED_PHASES)
        )

    def _send(self, span: PhaseSpan) -> None:
        self._emit(self.crew.joined(span) if self.crew else span)
