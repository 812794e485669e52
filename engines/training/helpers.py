"""Processes that work for a trial, and whose time is counted as its own.

Each holds one object, and calls its methods on request. They are forked from a server that has
done the slow imports and has never touched a GPU, and they end when they find their pipe closed.
"""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from engines.events import BUDGETED, Phase, Span
from engines.stopwatch import REPORT_SECONDS, Pulse

_GLANCE_SECONDS = 0.01
_QUIET_SECONDS = 5  # after which a helper may have hung


class _Slate(ctypes.Structure):
    """In memory that a helper shares with its trial."""

    _fields_ = (("cpu_seconds", ctypes.c_double), ("work", ctypes.c_int64), ("held", ctypes.c_bool))


class Helper:
    """It has one request at a time, and its first answer says that it is ready.

    `make` is given the pulse that its object must call.
    """

    def __init__(self, phase: Phase, make: Callable[[Pulse], Any], imports: list[str]) -> None:
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        context.set_forkserver_preload(imports)
        self.phase, self.slate = phase, context.RawValue(_Slate)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=[make, theirs, self.slate], daemon=True)
        self._process.start()
        theirs.close()
        self._counted = 0.0, 0

    def ask(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # its answer tells of that
            self._pipe.send((method, arguments))

    def answer(self, pulse: Pulse) -> Any:
        """Pulses while it waits, unless the helper is stuck: the trial is then seen to hang."""
        heard, cpu_seconds = time.monotonic(), self.slate.cpu_seconds
        while not self._pipe.poll(_GLANCE_SECONDS):
            if cpu_seconds != self.slate.cpu_seconds:
                heard, cpu_seconds = time.monotonic(), self.slate.cpu_seconds
            if time.monotonic() - heard < _QUIET_SECONDS:
                pulse(0)
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            cause = f"its process for {self.phase} died, perhaps for lack of memory"
            raise ChildProcessError(cause) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def used(self) -> tuple[float, int]:
        """Its CPU seconds and work since this was last asked."""
        before = self._counted
        self._counted = cpu_seconds, work = self.slate.cpu_seconds, self.slate.work
        return cpu_seconds - before[0], work - before[1]

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


class Helpers:
    """A Crew. They work only while the budget runs, and the trial holds their cores throughout."""

    def __init__(self, helpers: Sequence[Helper]) -> None:
        self._helpers = helpers

    def follow(self, phase: Phase) -> None:
        for helper in self._helpers:
            helper.slate.held = phase not in BUDGETED

    def joined(self, span: Span) -> Span:
        """Within the budget each core is its process's phase's, whether that works or waits."""
        cores, is_budgeted = 1 + len(self._helpers), span.phase in BUDGETED
        by_phase = defaultdict(list, {span.phase: [(span.cpu_seconds, span.work)]})
        for helper in self._helpers:
            cpu_seconds, work = helper.used()
            by_phase[helper.phase if is_budgeted else span.phase].append(
                (cpu_seconds, work * is_budgeted)
            )
        own, *others = (
            replace(
                span,
                phase=phase,
                cpu_seconds=sum(cpu_seconds for cpu_seconds, _ in used),
                work=sum(work for _, work in used),
                cores=cores,
                share=len(used) / cores,
            )
            for phase, used in by_phase.items()
        )
        return replace(own, others=tuple(others))


def _serve(make: Callable[[Pulse], Any], pipe: Connection, slate: _Slate) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # its death would fail a trial that only pauses
        signal.signal(number, signal.SIG_IGN)
    glanced = time.monotonic()

    def pulse(work: int) -> None:
        nonlocal glanced
        slate.cpu_seconds, slate.work = time.process_time(), slate.work + work
        while slate.held or time.monotonic() - glanced > REPORT_SECONDS:
            glanced = time.monotonic()
            if pipe.poll(_GLANCE_SECONDS * slate.held):  # no request comes now, so it is closed
                os._exit(0)

    with contextlib.suppress(EOFError, OSError):
        try:
            server, answer = make(pulse), None
            while True:
                slate.cpu_seconds = time.process_time()
                pipe.send(answer)
                method, arguments = pipe.recv()
                answer = getattr(server, method)(*arguments)
        except Exception as error:
            pipe.send(error)
