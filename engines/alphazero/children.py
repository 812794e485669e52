"""Runs a pipeline's actors as child processes of its trainer, and charges their time to it."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from engines.alphazero.actors import Actor, ActorProxy, Gatekeeper, Proxy
from engines.alphazero.snapshots import StateDict
from engines.events import BUDGETED_PHASES, Phase, PhaseSpan
from engines.settings import Values
from engines.stopwatch import REPORT_SECONDS, ProgressFn, Stopwatch, no_progress

# A Mac offers a fork server too, but its libraries do not survive a fork.
_START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
_POLL_SECONDS = 0.01
_HANG_SECONDS = 5  # a child that uses no CPU time for this long may have hung


class _SharedCounters(ctypes.Structure):
    """A child's totals so far, and the flag that pauses it, in memory shared with the trainer."""

    _fields_ = (
        ("cpu_seconds", ctypes.c_double),
        ("work", ctypes.c_int64),
        ("is_paused", ctypes.c_bool),
    )


class _Child:
    """A process that holds one object, and calls its methods on request, one at a time.

    The child calls `build` with the ProgressFn that the object must call, and its first response
    says that it is ready. Its work is charged to `phase`. On Linux it is forked from a server that
    has imported PyTorch and has never touched a GPU. It ends when it finds its pipe closed.
    """

    def __init__(self, phase: Phase, build: Callable[[ProgressFn], object]) -> None:
        context: Any = multiprocessing.get_context(_START_METHOD)
        context.set_forkserver_preload([__name__])
        self.phase, self.counters = phase, context.RawValue(_SharedCounters)
        self._pipe, child_pipe = context.Pipe()
        arguments = [build, child_pipe, self.counters]
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        child_pipe.close()
        self._counted = 0.0, 0

    def request(self, *arguments: Any) -> None:
        self._start_call("play", *arguments)

    def state(self) -> StateDict:
        self._start_call("state")
        state: StateDict = self.response(no_progress)
        return state

    def restore(self, state: StateDict) -> None:
        self._start_call("restore", state)
        self.response(no_progress)

    def _start_call(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # `response` reports a dead child
            self._pipe.send((method, arguments))

    def response(self, on_progress: ProgressFn) -> Any:
        """Waits for the call to end, and returns its result or raises its exception.

        It reports progress only while the child uses CPU time, so a hung child hangs the trial.
        """
        last_active, cpu_seconds = time.monotonic(), self.counters.cpu_seconds
        while not self._pipe.poll(_POLL_SECONDS):
            if cpu_seconds != self.counters.cpu_seconds:
                last_active, cpu_seconds = time.monotonic(), self.counters.cpu_seconds
            if time.monotonic() - last_active < _HANG_SECONDS:
                on_progress(0)
        try:
            result = self._pipe.recv()
        except (EOFError, OSError):
            cause = f"its process for {self.phase} died, perhaps for lack of memory"
            raise ChildProcessError(cause) from None
        if isinstance(result, Exception):
            raise result
        return result

    def take_usage(self) -> tuple[float, int]:
        """Returns the child's CPU seconds and work since the last call."""
        before = self._counted
        self._counted = cpu_seconds, work = self.counters.cpu_seconds, self.counters.work
        return cpu_seconds - before[0], work - before[1]

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(
    build: Callable[[ProgressFn], object], pipe: Connection, counters: _SharedCounters
) -> None:
    """The main function of a _Child."""
    for number in (signal.SIGINT, signal.SIGTERM):  # its death would fail a trial that only pauses
        signal.signal(number, signal.SIG_IGN)
    last_poll = time.monotonic()

    def on_progress(work: int) -> None:
        nonlocal last_poll
        counters.cpu_seconds, counters.work = time.process_time(), counters.work + work
        while counters.is_paused or time.monotonic() - last_poll > REPORT_SECONDS:
            last_poll = time.monotonic()
            # No request comes during another, so a readable pipe is a closed one.
            if pipe.poll(_POLL_SECONDS if counters.is_paused else 0):
                os._exit(0)

    with contextlib.suppress(EOFError, OSError):
        try:
            target, result = build(on_progress), None
            while True:
                counters.cpu_seconds = time.process_time()
                pipe.send(result)
                method, arguments = pipe.recv()
                result = getattr(target, method)(*arguments)
        except Exception as error:
            pipe.send(error)


@dataclass
class ChildLauncher:
    """A Launcher of child processes, which work only while the budget's clock runs.

    The trial of the `stopwatch` is charged a core for each throughout, whether that works or waits.
    """

    game: str
    parameters: Values
    stopwatch: Stopwatch
    children: list[_Child] = field(default_factory=list)

    def start(self, seeds: list[int], *, has_gate: bool) -> tuple[list[ActorProxy], Proxy | None]:
        game, parameters, children = self.game, self.parameters, self.children
        children += (
            _Child(Phase.SELF_PLAY, partial(Actor, game, parameters, seed)) for seed in seeds
        )
        if has_gate:
            children.append(_Child(Phase.GATE, partial(Gatekeeper, game, parameters)))
        self.stopwatch.children = self
        for child in children:
            child.response(self.stopwatch.on_progress)
        return [*children[: len(seeds)]], children[-1] if has_gate else None

    def close(self) -> None:
        for child in self.children:
            child.close()

    def on_phase(self, phase: Phase) -> None:
        for child in self.children:
            child.counters.is_paused = phase not in BUDGETED_PHASES

    def add_usage(self, span: PhaseSpan) -> PhaseSpan:
        """Charges each child to its own phase, or outside the budget to the trainer's phase."""
        usage = defaultdict(list, {span.phase: [(span.cpu_seconds, span.work)]})
        for child in self.children:
            cpu_seconds, work = child.take_usage()
            if span.phase in BUDGETED_PHASES:
                usage[child.phase].append((cpu_seconds, work))
            else:
                usage[span.phase].append((cpu_seconds, 0))
        cores = 1 + len(self.children)
        first, *others = (
            replace(
                span,
                phase=phase,
                cpu_seconds=sum(cpu_seconds for cpu_seconds, _ in processes),
                work=sum(work for _, work in processes),
                cores=cores,
                share=len(processes) / cores,
            )
            for phase, processes in usage.items()
        )
        return replace(first, others=tuple(others))
