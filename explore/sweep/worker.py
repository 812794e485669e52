"""A worker process, which reads pickled jobs on stdin and writes pickled events on stdout.

Its one argument is the driver's process id. It never outlives that process: on Linux the kernel
sees to it, and on any system it ends when it finds a pipe closed.
"""

import gc
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from engines.agents import agent_of, execute_job
from engines.events import (
    DeadlineReached,
    Emit,
    Event,
    IterationStats,
    JobEnded,
    JobFailure,
    Message,
    Phase,
    PhaseSpan,
    Receive,
    UnusableSnapshot,
)
from engines.jobs import Job, ProbeJob, TrialJob
from engines.stopwatch import REPORT_SECONDS, Stopwatch
from explore.streams import ignoring_write_errors
from measure import system
from measure.allocation import total_memory

_START_UP_ALLOCATIONS = 200_000  # between collections, which else take a tenth of the start-up


def main() -> None:
    """Serves jobs until the driver closes the pipes or dies."""
    system.die_with(int(sys.argv[1]))
    system.be_first_to_die()
    events = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not reach the pipe
    sys.stdout, sys.stderr = map(ignoring_write_errors, (sys.stdout, sys.stderr))
    try:
        _serve(_Inbox(sys.stdin.buffer), _EventBatcher(events).send)
    except BrokenPipeError:
        os._exit(0)  # nobody is left to flush anything to


def _serve(inbox: "_Inbox", emit: Emit) -> None:
    """Warms up with the first message, which is a list of jobs, and then runs each later one."""
    startup = Stopwatch(emit, Phase.STARTUP)
    warm_up = Stopwatch(lambda event: startup.on_progress(0), Phase.SETUP)  # all counts as start-up
    thresholds = gc.get_threshold()
    gc.set_threshold(_START_UP_ALLOCATIONS)
    endings = (run_job(job, warm_up, lambda event: None) for job in inbox.next_job())
    ending = next((each for each in endings if each.failure), JobEnded())
    gc.set_threshold(*thresholds)
    gc.collect()
    gc.freeze()  # what is left stays for good, and need not be searched again
    startup.report()
    emit(ending)
    while True:
        job = inbox.next_job()
        stopwatch = Stopwatch(emit, job.phase)
        ending = run_job(job, stopwatch, emit, inbox.receive)
        del job  # with its snapshot
        gc.collect()  # a trial and its learner refer to each other, and may hold gigabytes
        stopwatch.report()
        emit(ending)


def run_job(job: Job, stopwatch: Stopwatch, emit: Emit, receive: Receive | None = None) -> JobEnded:
    """Runs `job`, timed by `stopwatch`, passes its events to `emit`, and returns how it ended."""
    try:
        _check_memory(job)
        execute_job(job, stopwatch, emit, receive)
    except DeadlineReached:
        return JobEnded(is_deadline_reached=True)
    except JobFailure as error:
        return JobEnded(str(error))
    except Exception as error:
        message = " ".join(str(error).split())
        if isinstance(error, UnusableSnapshot):
            return JobEnded(f"its snapshot cannot be used: {message}", is_snapshot_unusable=True)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        failure = f"{type(error).__name__}: {message} (in {place})"
        has_diverged = isinstance(error, FloatingPointError)
        return JobEnded(failure, traceback=traceback.format_exc(), spoils_worker=not has_diverged)
    return JobEnded()


def _check_memory(job: Job) -> None:
    """Raises JobFailure, before anything is allocated, if `job` cannot fit in this host."""
    if not isinstance(job, TrialJob | ProbeJob):
        return
    if (needed := agent_of(job).min_memory_bytes(job)) > (total := total_memory()):
        raise JobFailure(
            f"its network needs at least {needed / 1e9:,.1f} GB of memory to train, and this "
            f"machine has {total / 1e9:,.1f} GB"
        )


class _Inbox:
    """Reads jobs, and the messages for a running one, from a pipe. Its end ends the worker."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=[pipe], daemon=True).start()

    def next_job(self) -> Any:
        """Waits for the next job. It drops any message that came too late for the last."""
        while isinstance(arrival := self._arrivals.get(), Message):
            pass
        return arrival

    def receive(self, timeout: float) -> Message | None:
        """Returns the next message, or None if none comes in `timeout` seconds."""
        try:
            message: Message = self._arrivals.get(timeout=timeout)
        except queue.Empty:
            return None
        return message

    def _read(self, pipe: BinaryIO) -> None:
        try:
            while True:
                self._arrivals.put(pickle.load(pipe))
        except EOFError:
            os._exit(0)  # nobody is left to flush anything to
        except BaseException:
            traceback.print_exc()
            os._exit(1)


class _EventBatcher:
    """Writes events to a pipe as lists, and holds back the frequent kinds for a moment.

    A trial may change phase a hundred times a second, and each message wakes the driver on a core
    that some worker has reserved.
    """

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._batch, self._sent_at = pipe, list[Event](), time.monotonic()

    def send(self, event: Event) -> None:
        self._batch.append(event)
        now, can_wait = time.monotonic(), isinstance(event, PhaseSpan | IterationStats)
        if not can_wait or now - self._sent_at >= REPORT_SECONDS / 2:
            pickle.dump(self._batch, self._pipe)
            self._pipe.flush()
            self._batch, self._sent_at = [], now


if __name__ == "__main__":
    main()
