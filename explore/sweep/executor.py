"""What runs jobs, and the simplest such thing: long-lived worker processes on this host."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import psutil

from engines.command.program import USER_PYTHONPATH
from engines.events import Event
from engines.jobs import CommandJob, Job
from measure.node import Node

WORKER_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    # Left alone, glibc may hand a batch's tensors back to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as the meter numbers them
}


@dataclass(frozen=True)
class WorkerLost:
    """The worker is gone."""

    reason: str


class ProcessStats(NamedTuple):
    memory: int  # resident bytes
    cpu_seconds: float


class Executor(Protocol):
    """Workers that take one job at a time. Each sends Ended when ready, and after each job."""

    @property
    def slots(self) -> int:
        """The most workers that it is worth asking for."""

    def start(self) -> int:
        """Starts a worker as soon as there is room, and returns its number."""

    def is_open(self, worker: int) -> bool:
        """Whether it takes another job. If not, it will be Lost."""

    def submit(self, worker: int, job: Job) -> None: ...

    def receive(self, timeout: float) -> tuple[int, Event | WorkerLost] | None:
        """The next event and its worker, or None if none comes in time."""

    def process_stats(self, worker: int) -> ProcessStats | None:
        """None if it is gone."""

    def stop(self, worker: int) -> None:
        """It is then Lost."""

    def close(self) -> None:
        """Stops every worker. What they had sent can still be received."""


class LocalExecutor:
    """Each worker sees one of the node's GPUs: whichever has the fewest living workers."""

    def __init__(self, warm_up: Sequence[Job], node: Node, slots: int) -> None:
        self._warm_up, self._gpus, self.slots = warm_up, node.usable_gpus[:slots], slots
        runs_programs = any(isinstance(job, CommandJob) for job in warm_up)
        self._has_helpers = node.worker_cores > 1 or runs_programs  # which are slow to look for
        self._held: list[str] = []  # each worker's GPU, or ""
        # With -P and our own path, a worker imports what we did, whatever its folder holds.
        self._command = [sys.executable, "-P", "-m", "explore.sweep.worker", str(os.getpid())]
        path = {"PYTHONPATH": os.pathsep.join(folder or "." for folder in sys.path)}
        path[USER_PYTHONPATH] = os.environ.get("PYTHONPATH", "")
        self._environment = dict(os.environ) | WORKER_ENVIRONMENT | path
        self._scratch = contextlib.ExitStack()
        if self._has_helpers:  # their server leaves a folder when it is killed
            self._environment["TMPDIR"] = self._scratch.enter_context(tempfile.TemporaryDirectory())
        self._events: queue.SimpleQueue[tuple[int, Event | WorkerLost]] = queue.SimpleQueue()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._listeners: list[threading.Thread] = []

    def start(self) -> int:
        worker = len(self._processes)
        pairs = zip(self._held, self._processes, strict=True)
        in_use = [gpu for gpu, process in pairs if process.poll() is None]
        self._held.append(min(self._gpus, key=in_use.count, default=""))
        environment = self._environment | {"CUDA_VISIBLE_DEVICES": self._held[worker]}
        self._processes.append(self._spawn(environment))
        self._listeners.append(threading.Thread(target=self._listen, args=[worker], daemon=True))
        self._listeners[-1].start()
        self.submit(worker, self._warm_up)
        return worker

    def _spawn(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        """Starts a worker process, with pipes for its jobs and its events."""
        return subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the driver, which then stops its workers
        )

    def is_open(self, worker: int) -> bool:
        return True

    def submit(self, worker: int, job: Job | Sequence[Job]) -> None:
        """From a thread: weights do not fit in the pipe, and the worker may have hung."""
        threading.Thread(target=self._send, args=[worker, job], daemon=True).start()

    def _send(self, worker: int, message: object) -> None:
        pipe = self._processes[worker].stdin
        assert pipe
        with contextlib.suppress(OSError, ValueError):  # its listener reports a dead worker
            pickle.dump(message, pipe)
            pipe.flush()

    def receive(self, timeout: float) -> tuple[int, Event | WorkerLost] | None:
        try:
            return self._events.get(timeout=timeout)
        except queue.Empty:
            return None

    def process_stats(self, worker: int) -> ProcessStats | None:
        try:
            process = psutil.Process(self._processes[worker].pid)
            memory = process.memory_info().rss
            for helper in process.children(recursive=True) if self._has_helpers else ():
                with contextlib.suppress(psutil.Error):
                    memory += helper.memory_info().rss
            return ProcessStats(memory, sum(process.cpu_times()[:2]))
        except psutil.Error:
            return None

    def stop(self, worker: int) -> None:
        self._processes[worker].kill()

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process, listener in zip(self._processes, self._listeners, strict=True):
            listener.join()
            with contextlib.suppress(OSError), process:  # closes its pipes
                pass
        self._scratch.close()

    def _listen(self, worker: int) -> None:
        process = self._processes[worker]
        assert process.stdout
        with contextlib.suppress(EOFError, pickle.UnpicklingError):  # the end, or half a lot
            while True:
                for event in pickle.load(process.stdout):
                    self._events.put((worker, event))
        status = process.wait()
        if self._has_helpers:  # one that has hung would not find its pipe closed
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        hint = ", perhaps for lack of memory" if status == -9 else ""
        self._events.put((worker, WorkerLost(f"the worker {cause}{hint}")))
