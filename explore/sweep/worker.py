"""A worker process: reads pickled jobs on stdin, and writes pickled lists of events on stdout.

Its one argument is its driver's process number. It never outlives that process: on Linux the kernel
sees to it, and anywhere it ends when it finds a pipe closed.
"""

import ctypes
import gc
import os
import pickle
import signal
import sys
import time
from typing import BinaryIO

from engines.agents import AGENTS
from engines.events import (
    DeadlineReached,
    Emit,
    Event,
    IterationStats,
    JobEnded,
    JobFailure,
    Phase,
    PhaseSpan,
    UnusableSnapshot,
)
from engines.jobs import Job, MatchJob
from engines.stopwatch import REPORT_SECONDS, Stopwatch

_PR_SET_PDEATHSIG = 1


def serve(jobs: BinaryIO, emit: Emit) -> None:
    """The first message is a list of jobs to warm up with, and each later one is a job."""
    startup = Stopwatch(emit, Phase.STARTUP)
    unheard = Stopwatch(lambda event: startup.on_progress(0), Phase.SETUP)
    endings = (run_job(job, unheard, lambda event: None) for job in pickle.load(jobs))
    ending = next((each for each in endings if each.failure), JobEnded())
    gc.collect()
    gc.freeze()  # what is left stays for good, and need not be searched again
    startup.report()
    emit(ending)
    while True:
        job = pickle.load(jobs)
        stopwatch = Stopwatch(emit, job.phase)
        ending = run_job(job, stopwatch, emit)
        del job  # with its snapshot
        gc.collect()  # a trial and its learner refer to each other, and may hold gigabytes
        stopwatch.report()
        emit(ending)


def run_job(job: Job, stopwatch: Stopwatch, emit: Emit) -> JobEnded:
    try:
        if isinstance(job, MatchJob):
            from engines import arena as bouts  # here, so that the stopwatch counts its imports

            bouts.run_match_job(job, stopwatch, emit)
        else:
            AGENTS[job.agent].run(job, stopwatch, emit)
    except Exception as error:
        if isinstance(error, DeadlineReached):
            return JobEnded(is_deadline_reached=True)
        if isinstance(error, JobFailure):
            return JobEnded(str(error))
        told = " ".join(str(error).split())
        if isinstance(error, UnusableSnapshot):
            return JobEnded(f"its snapshot cannot be used: {told}", is_snapshot_unusable=True)
        return JobEnded(f"{type(error).__name__}: {told}")
    return JobEnded()


class _Outbox:
    """Sends events in lots.

    A trial may change phase a hundred times a second, and each message wakes the driver on a core
    that some worker has reserved.
    """

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._waiting, self._sent = pipe, list[Event](), time.monotonic()

    def send(self, event: Event) -> None:
        self._waiting.append(event)
        now = time.monotonic()
        if (
            not isinstance(event, PhaseSpan | IterationStats)
            or now - self._sent >= REPORT_SECONDS / 2
        ):
            pickle.dump(self._waiting, self._pipe)
            self._pipe.flush()
            self._waiting, self._sent = [], now


def _die_with(driver: int) -> None:
    """Even if it is stopped, or stuck in compiled code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != driver:  # it was already too late
            os._exit(0)


def main() -> None:
    _die_with(int(sys.argv[1]))
    events = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not reach the pipe

    try:
        serve(sys.stdin.buffer, _Outbox(events).send)
    except (EOFError, BrokenPipeError):
        os._exit(0)  # nobody is left to flush anything to


if __name__ == "__main__":
    main()
