"""A worker process: reads pickled jobs on stdin, and writes pickled events on stdout.

It ends when either pipe closes, so it does not outlive its driver by more than one report.
"""

import gc
import os
import pickle
import sys
from typing import BinaryIO

from engines.agents import AGENTS
from engines.events import Emit, Ended, Event, Job, Phase
from engines.stopwatch import Stopwatch


def serve(jobs: BinaryIO, emit: Emit) -> None:
    """The first message is a list of jobs to warm up with, and each later one is a trial."""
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
        stopwatch = Stopwatch(emit, Phase.SETUP)
        failure = _attempt(job, stopwatch, emit)
        gc.collect()  # a trial and its learner refer to each other, and may hold gigabytes
        stopwatch.report()
        emit(Ended(failure))


def _attempt(job: Job, stopwatch: Stopwatch, emit: Emit) -> str | None:
    """Runs the job, and returns why it failed, if it did."""
    try:
        AGENTS[job.agent].run(job, stopwatch, emit)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
    return None


def main() -> None:
    events = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not reach the pipe

    def emit(event: Event) -> None:
        pickle.dump(event, events)
        events.flush()

    try:
        serve(sys.stdin.buffer, emit)
    except (EOFError, BrokenPipeError):
        os._exit(0)  # nobody is left to flush anything to


if __name__ == "__main__":
    main()
