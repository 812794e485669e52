"""A worker process: reads pickled jobs on stdin, and writes pickled lists of events on stdout.

It ends when either pipe closes, so it does not outlive its driver by more than one report.
"""

import gc
import os
import pickle
import sys
import time
from typing import BinaryIO

from engines.agents import AGENTS
from engines.events import Bout, Checkpoint, Emit, Ended, Event, Phase, Work
from engines.stopwatch import REPORT_SECONDS, Stopwatch


def serve(jobs: BinaryIO, emit: Emit) -> None:
    """The first message is a list of jobs to warm up with, and each later one is a job."""
    startup = Stopwatch(emit, Phase.STARTUP)
    unheard = Stopwatch(lambda event: startup.pulse(0), Phase.SETUP)
    failures = (_attempt(job, unheard, lambda event: None) for job in pickle.load(jobs))
    failure = next(filter(None, failures), None)
    gc.collect()
    gc.freeze()  # what is left stays for good, and need not be searched again
    startup.report()
    emit(Ended(failure))
    while True:
        job = pickle.load(jobs)
        stopwatch = Stopwatch(emit, job.phase)
        failure = _attempt(job, stopwatch, emit)
        gc.collect()  # a trial and its learner refer to each other, and may hold gigabytes
        stopwatch.report()
        emit(Ended(failure))


def _attempt(job: Work, stopwatch: Stopwatch, emit: Emit) -> str | None:
    """Runs the job, and returns why it failed, if it did."""
    try:
        if isinstance(job, Bout):
            from engines import bouts  # here, so that the stopwatch counts its imports

            bouts.play(job, stopwatch, emit)
        else:
            AGENTS[job.agent].run(job, stopwatch, emit)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
    return None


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
        if isinstance(event, Checkpoint | Ended) or now - self._sent >= REPORT_SECONDS / 2:
            pickle.dump(self._waiting, self._pipe)
            self._pipe.flush()
            self._waiting, self._sent = [], now


def main() -> None:
    events = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not reach the pipe

    try:
        serve(sys.stdin.buffer, _Outbox(events).send)
    except (EOFError, BrokenPipeError):
        os._exit(0)  # nobody is left to flush anything to


if __name__ == "__main__":
    main()
