"""The interface to a pool of workers, and the pool of long-lived processes on this host."""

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
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import psutil

from engines.command import USER_PYTHONPATH, USER_TMPDIR
from engines.events import Event, Message, PhaseSpan
from engines.jobs import CommandJob, Job
from engines.settings import Value
from explore.errors import InputError
from measure.allocation import has_slurm_gpus
from measure.node import Node, holding_gpus, installed_gpus, visible_gpus

WORKER_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    # Left alone, glibc may hand a batch's tensors back to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as the meter numbers them
}
_SPARE_MEMORY_SHARE, _MAX_SPARE_BYTES = 0.08, 4e9  # what a worker may take between two checks
_COUNT_GPUS = "import torch; print(torch.cuda.is_available() and torch.cuda.device_count() or 0)"


@dataclass(frozen=True)
class WorkerLost:
    """The last event of a worker, which has died or been stopped."""

    reason: str


class ProcessStats(NamedTuple):
    """What a worker uses."""

    resident_bytes: int  # with its child processes
    cpu_seconds: float  # its own, since it started
    exhausts_host: bool = False  # its host is nearly out of memory, and it holds a large part


class Executor(Protocol):
    """A pool of workers that each run one job at a time.

    A `worker` is the number that `start` returned. Each sends `JobEnded` when it is ready for its
    first job, and after each job.
    """

    @property
    def slots(self) -> int:
        """The most workers that it is worth asking for at present."""

    def start(self) -> int:
        """Starts a worker as soon as there is room, and returns its number at once."""

    def is_open(self, worker: int) -> bool:
        """Returns whether `worker` takes another job. If not, a `WorkerLost` will follow."""

    def submit(self, worker: int, job: Job | Message) -> None:
        """Sends a `job` to an idle `worker`, or a message to a busy one, without waiting."""

    def receive(self, timeout: float) -> tuple[int, Event | WorkerLost] | None:
        """Returns a worker and its next event, or None if none comes in `timeout` seconds."""

    def process_stats(self, worker: int) -> ProcessStats | None:
        """Returns what `worker` uses, or None if that is not known."""

    def stop(self, worker: int) -> None:
        """Kills `worker`. A `WorkerLost` follows."""

    def close(self) -> None:
        """Kills every worker. What they had sent can still be received."""


class LocalExecutor:
    """The `Executor` whose workers are processes that run `explore.sweep.worker`.

    It is not a `ProcessPoolExecutor`, which can neither kill one worker nor stream its events.
    There is room for `slots` workers. A new one sees whichever of the `node`'s GPUs has the fewest
    workers, and runs the `warm_up` jobs before it is ready.
    """

    def __init__(self, warm_up: Sequence[Job], node: Node, slots: int) -> None:
        self._warm_up, self._gpus, self.slots = warm_up, node.usable_gpus[:slots], slots
        self._gpu_ids = dict(zip(self._gpus, node.gpu_ids(slots), strict=True))
        runs_programs = any(isinstance(job, CommandJob) for job in warm_up)
        # Listing a worker's child processes is slow, so it is done only if it may have some.
        self._has_children = node.worker_cores > 1 or runs_programs
        # With -P and our own path, a worker imports what we did, whatever its folder holds.
        self._command = [sys.executable, "-P", "-m", "explore.sweep.worker", str(os.getpid())]
        paths = {"PYTHONPATH": os.pathsep.join(folder or "." for folder in sys.path)}
        paths[USER_PYTHONPATH] = os.environ.get("PYTHONPATH", "")
        self._environment = dict(os.environ) | WORKER_ENVIRONMENT | paths
        self._cleanup = contextlib.ExitStack()
        if self._has_children:  # a fork server that is killed leaves a folder behind
            self._environment[USER_TMPDIR] = tempfile.gettempdir()
            self._environment["TMPDIR"] = self._cleanup.enter_context(tempfile.TemporaryDirectory())
        self._events: queue.SimpleQueue[tuple[int, Event | WorkerLost]] = queue.SimpleQueue()
        # These have an entry for every worker that was ever started.
        self._processes: list[subprocess.Popen[bytes]] = []
        self._listeners: list[threading.Thread] = []
        self._outboxes: list[queue.SimpleQueue[object]] = []
        self._worker_gpus: list[str] = []  # "" for none

    def start(self) -> int:
        worker = len(self._processes)
        pairs = zip(self._worker_gpus, self._processes, strict=True)
        in_use = [gpu for gpu, process in pairs if process.poll() is None]
        self._worker_gpus.append(gpu := min(self._gpus, key=in_use.count, default=""))
        self._processes.append(self._spawn(self._environment | {"CUDA_VISIBLE_DEVICES": gpu}))
        self._outboxes.append(queue.SimpleQueue())
        threading.Thread(target=self._send, args=[worker], daemon=True).start()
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

    def submit(self, worker: int, job: Job | Message | Sequence[Job]) -> None:
        self._outboxes[worker].put(job)

    def _send(self, worker: int) -> None:
        """Writes to a worker on a thread, since weights do not fit in the pipe, and it may hang."""
        pipe, outbox = self._processes[worker].stdin, self._outboxes[worker]
        assert pipe
        with contextlib.suppress(OSError, ValueError):  # its listener reports a dead worker
            while (message := outbox.get()) is not None:
                pickle.dump(message, pipe)
                pipe.flush()
                del message  # with its snapshot

    def receive(self, timeout: float) -> tuple[int, Event | WorkerLost] | None:
        try:
            return self._events.get(timeout=timeout)
        except queue.Empty:
            return None

    def process_stats(self, worker: int) -> ProcessStats | None:
        try:
            process = psutil.Process(self._processes[worker].pid)
            memory = process.memory_info().rss
            for child in process.children(recursive=True) if self._has_children else ():
                with contextlib.suppress(psutil.Error):
                    memory += child.memory_info().rss
            host = psutil.virtual_memory()
            is_short = host.available < min(_SPARE_MEMORY_SHARE * host.total, _MAX_SPARE_BYTES)
            is_large = memory > host.total / self.slots / 2
            return ProcessStats(memory, sum(process.cpu_times()[:2]), is_short and is_large)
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
        self._cleanup.close()

    def _listen(self, worker: int) -> None:
        """Queues a worker's events as they come, and `WorkerLost` when it has ended."""
        process, gpu = self._processes[worker], self._gpu_ids.get(self._worker_gpus[worker])
        assert process.stdout
        with contextlib.suppress(EOFError, pickle.UnpicklingError):  # perhaps in mid-batch
            while True:
                for event in pickle.load(process.stdout):
                    if gpu and isinstance(event, PhaseSpan):
                        event = replace(event, gpu=gpu)
                    self._events.put((worker, event))
        status = process.wait()
        self._outboxes[worker].put(None)
        if self._has_children:  # a child that has hung would not find its pipe closed
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        self._events.put((worker, WorkerLost(f"the worker {cause}{hint}")))


def with_gpus(node: Node, devices: set[Value], *, assume_usable: bool = False) -> Node:
    """Returns this machine's `node` with its GPUs, if trials on these `devices` would use them.

    `assume_usable` takes every visible GPU to be usable, since asking PyTorch takes seconds.
    Raises InputError if the trials need a GPU and there is none, or if only some would use one.
    """
    installed = installed_gpus() if devices - {"cpu"} else []
    count = _count_torch_gpus() if installed and not assume_usable else len(installed)
    usable = visible_gpus(count)
    if "cuda" in devices and not usable and not assume_usable:
        cause = "PyTorch can use none of this machine's GPUs" if installed else "there is no GPU"
        raise InputError(
            f"device is cuda, but {cause}; use auto or cpu, or for a command drop needs.gpu"
        )
    if "auto" in devices and has_slurm_gpus() and not (usable or assume_usable):
        raise InputError(
            "device is auto and this job holds GPUs, but PyTorch can use none of them. Install a "
            "build of PyTorch that fits the driver, or ask for no GPU and set device: cpu"
        )
    if "cpu" in devices and usable:
        raise InputError(
            "device: trials on the CPU would be charged for the GPUs that their workers hold; "
            "give each device its own study, with --study NAME --set device=cpu"
        )
    return holding_gpus(node, installed, usable)


def needs_other_gpus(node: Node, devices: set[Value]) -> bool:
    """Returns whether trials on these `devices` are meant for GPUs that `node` lacks."""
    is_meant = "cuda" in devices or ("auto" in devices and bool(node.profile.gpus))
    return is_meant and not node.hardware.gpus


def _count_torch_gpus() -> int:
    """Asks PyTorch in another process, as only it knows whether it works with the GPU driver."""
    result = subprocess.run([sys.executable, "-P", "-c", _COUNT_GPUS], capture_output=True)
    return int(result.stdout.split()[-1]) if result.returncode == 0 else 0
