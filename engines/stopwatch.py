"""Divides a process's time into spans by phase, with no gaps, and emits them as it goes."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol, TypeAlias

from engines.events import BUDGETED_PHASES, Emit, Phase, PhaseSpan

# Long computations call this after each small piece of work, with the units of work done, which
# may be 0. The callback may raise, which is how budgets and clocks interrupt them.
ProgressFn: TypeAlias = Callable[[int], None]

REPORT_SECONDS = 0.5  # between spans, and so the most time that a killed process leaves unreported
_STALL_SECONDS, _STALL_CPU_SHARE = 5, 0.1  # a span this long with this little CPU time is a stall


def no_progress(work: int) -> None:
    """The ProgressFn for work that is not timed."""


_charged_seconds = 0.0


def charge_cpu(seconds: float) -> None:
    """Counts CPU time that another process used while this one waited for it, as this one's."""
    global _charged_seconds
    _charged_seconds += seconds


def _cpu_time() -> float:
    return time.process_time() + _charged_seconds


class ChildProcesses(Protocol):
    """The other processes of a job, whose time is charged to it."""

    def on_phase(self, phase: Phase) -> None:
        """Is called whenever the job's main process enters `phase`."""

    def add_usage(self, span: PhaseSpan) -> PhaseSpan:
        """Returns the main process's `span`, with what the children used since the last one."""


class Stopwatch:
    """Times one job, starting in `phase`, and passes its PhaseSpans to `emit`."""

    def __init__(self, emit: Emit, phase: Phase) -> None:
        self.phase = phase
        self.checkpoint = 0  # that the current work leads to
        self.resumed_seconds = 0.0  # of training, that the trial had used before this job
        # Waits for queued GPU work, so that it is charged to the right span.
        self.synchronise: Callable[[], None] = lambda: None
        self.children: ChildProcesses | None = None
        self._emit = emit
        self._seconds: dict[Phase, float] = defaultdict(float)
        self._start, self._start_cpu, self._work = time.monotonic(), _cpu_time(), 0

    def enter(self, phase: Phase) -> None:
        """Ends the current span, and starts one in `phase`."""
        self.report()
        self.phase = phase
        if self.children:
            self.children.on_phase(phase)

    def on_progress(self, work: int) -> None:
        """Adds `work` to the current span, and emits the span if it is long enough."""
        self._work += work
        if time.monotonic() - self._start >= REPORT_SECONDS:
            self.report()

    def report(self) -> None:
        """Emits the current span and starts the next.

        If the process was suspended, the idle time gets a STALLED span and uses no budget. At
        start-up it may only have waited for a child process, so that counts as start-up.
        """
        self.synchronise()
        now, cpu = time.monotonic(), _cpu_time()
        seconds, cpu_seconds = now - self._start, cpu - self._start_cpu
        was_idle = seconds > _STALL_SECONDS and cpu_seconds < _STALL_CPU_SHARE * seconds
        if was_idle and self.phase != Phase.STARTUP:
            stall_end = now - cpu_seconds
            self._send(PhaseSpan(Phase.STALLED, self.checkpoint, self._start, stall_end, 0, 0))
            self._start = stall_end
        span = PhaseSpan(self.phase, self.checkpoint, self._start, now, cpu_seconds, self._work)
        self._seconds[self.phase] += now - self._start
        self._start, self._start_cpu, self._work = now, cpu, 0
        self._send(span)

    def train_seconds(self) -> float:
        """Returns the time so far that counts against the trial's budget."""
        running = time.monotonic() - self._start if self.phase in BUDGETED_PHASES else 0.0
        finished = sum(self._seconds[phase] for phase in BUDGETED_PHASES)
        return self.resumed_seconds + running + finished

    def _send(self, span: PhaseSpan) -> None:
        self._emit(self.children.add_usage(span) if self.children else span)
