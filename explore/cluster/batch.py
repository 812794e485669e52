"""Starts Dask workers on demand, each in a batch job: a local process or a Slurm job."""

import contextlib
import math
import os
import queue
import shlex
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, TypeAlias

from dask_jobqueue.slurm import SLURMJob
from distributed import Client

from explore.cluster.client import DASHBOARD_ADDRESS, LOOPBACK, LOW_OVERHEAD_CONFIG, BatchJobEnded
from explore.errors import InputError, SweepError
from explore.space.profiles import SlurmProfile
from explore.store.filesystem import make_folder
from measure.node import Node

_DASK_WORKER_FLAGS = ["--no-dashboard", "--dashboard-address", DASHBOARD_ADDRESS]
_SLURM_TIMEOUT_SECONDS = 300
_DEATH_TIMEOUT_SECONDS = "60"  # after which a Dask worker that finds no scheduler exits
# The sweep fails once so many batch jobs in a row, beyond `max_jobs`, end with no work done.
_MAX_EXTRA_FAILURES = 2

_EventSink: TypeAlias = Callable[[BatchJobEnded | Exception], None]


class BatchSystem(Protocol):
    """Runs batch jobs that each hold one Dask worker of the same name. Any method may be slow."""

    max_jobs: int  # at once
    cores: int  # of each job
    gpus: int  # of each job
    poll_seconds: float  # between calls of `poll_ended`

    def submit(self, name: str) -> None:
        """Starts or queues a job called `name`."""

    def cancel(self, name: str) -> None:
        """Ends the job called `name`, unless it has ended."""

    def poll_ended(self) -> list[str]:
        """Returns the names of the jobs that have ended by themselves since the previous call."""

    def log(self, name: str) -> str:
        """Returns the end of the output of the job called `name`, or says where to find it."""


class Autoscaler:
    """Keeps as many batch jobs going as the driver needs. A thread makes the slow calls."""

    def __init__(self, system: BatchSystem, slots_per_job: int, emit: _EventSink) -> None:
        """Starts the thread, which calls `emit` with each ended job and each exception."""
        self._system, self._emit, self._max_jobs = system, emit, system.max_jobs
        self._slots_per_job = slots_per_job
        self._jobs: dict[str, bool] = {}  # the live jobs, and whether each has been given work
        self._pending: set[str] = set()  # the live jobs whose managers have no slots yet
        self._submitted = self._failures_in_a_row = 0
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def slots(self) -> int:
        """Returns the slots that there would be with the most jobs running."""
        return self._max_jobs * self._slots_per_job

    def request(self, slots: int) -> None:
        """Submits jobs, up to the limit, until the pending ones would bring `slots` more slots."""
        while len(self._pending) * self._slots_per_job < slots and len(self._jobs) < self._max_jobs:
            self._submitted += 1
            name = f"az-explore-{self._submitted}"
            self._pending.add(name)
            self._jobs[name] = False
            self._calls.put(partial(self._submit, name))

    def mark_running(self, name: str) -> None:
        """Records that the manager in the job called `name` has its slots."""
        self._pending.discard(name)

    def mark_used(self, name: str) -> None:
        """Records that a worker in the job called `name` has been given work."""
        self._jobs[name], self._failures_in_a_row = True, 0

    def release(self, name: str, reason: str | None = None) -> None:
        """Cancels the job `name`, which is over for `reason`, or else is merely no longer needed.

        Raises SweepError if too many jobs in a row have failed with no work done.
        """
        if name not in self._jobs:
            return
        self._pending.discard(name)
        self._calls.put(partial(self._system.cancel, name))
        was_used = self._jobs.pop(name)
        if was_used or reason is None:
            return
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _MAX_EXTRA_FAILURES + self._max_jobs:
            raise SweepError(
                f"{self._failures_in_a_row} jobs in a row did no work. In the last, {reason}: "
                f"{self._system.log(name)}"
            )

    def reject(self, name: str) -> None:
        """Cancels the job called `name`, whose node does not suit the study.

        A replacement might be given the same node, so the limit on jobs is lowered.
        """
        self._max_jobs = max(1, self._max_jobs - 1)
        self.release(name)

    def close(self) -> None:
        """Cancels every job, and waits until that is done."""
        for name in list(self._jobs):
            self._calls.put(partial(self._system.cancel, name))
        self._jobs.clear()
        self._calls.put(None)
        self._thread.join()

    def _submit(self, name: str) -> None:
        if name in self._jobs:  # else the sweep has ended meanwhile
            self._system.submit(name)

    def _run(self) -> None:
        """Makes the queued calls until one is None, and polls for ended jobs in between."""
        poll_time = 0.0
        while True:
            try:
                if time.monotonic() >= poll_time:
                    poll_time = time.monotonic() + self._system.poll_seconds
                    for name in self._system.poll_ended() if self._jobs else ():
                        self._emit(BatchJobEnded(name))
                if (call := self._calls.get(timeout=self._system.poll_seconds)) is None:
                    return
                call()
            except queue.Empty:
                pass
            except Exception as error:
                self._emit(error)


class LocalBatchSystem:
    """A `BatchSystem` whose jobs are processes on this machine, which exit with the scheduler."""

    poll_seconds = 0.5

    def __init__(self, client: Client, node: Node, max_jobs: int, folder: Path) -> None:
        """Divides `node`'s cores and GPUs among at most `max_jobs` jobs for `client`'s scheduler.

        There are no more jobs than workers that fit. Their logs and scratch files go in `folder`.
        """
        self._client, self._folder, self._all_gpus = client, folder, node.usable_gpus
        self.max_jobs = min(max_jobs, node.default_workers)
        self.cores = math.ceil(node.usable_cores / self.max_jobs)
        self.gpus = len(self._all_gpus) // self.max_jobs
        # Each job's process and GPUs, by its name.
        self._running: dict[str, tuple[subprocess.Popen[bytes], Sequence[str]]] = {}

    def submit(self, name: str) -> None:
        taken = {gpu for _, gpus in self._running.values() for gpu in gpus}
        gpus = [gpu for gpu in self._all_gpus if gpu not in taken][: self.gpus]
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker"]
        command += [self._client.scheduler.address, "--name", name, "--host", LOOPBACK]
        command += ["--nthreads", str(self.cores), "--no-nanny", "--memory-limit", "0"]
        command += ["--death-timeout", _DEATH_TIMEOUT_SECONDS, *_DASK_WORKER_FLAGS]
        command += ["--local-directory", str(self._folder)]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SLURM_JOB_")}
        environment |= _dask_environment(self._client) | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        environment |= {"PYTHONPATH": os.pathsep.join(folder or "." for folder in sys.path)}
        with (self._folder / name).open("wb") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        self._running[name] = process, gpus

    def cancel(self, name: str) -> None:
        if name in self._running:
            process, _ = self._running.pop(name)
            process.kill()
            process.wait()

    def poll_ended(self) -> list[str]:
        names = [name for name, (process, _) in self._running.items() if process.poll() is not None]
        for name in names:
            del self._running[name]
        return names

    def log(self, name: str) -> str:
        return (self._folder / name).read_text(errors="replace")[-500:]


class SlurmBatchSystem:
    """A `BatchSystem` on Slurm. dask-jobqueue writes the job scripts, but does not submit them."""

    poll_seconds = 10.0

    def __init__(self, client: Client, profile: SlurmProfile) -> None:
        """Prepares jobs as `profile` describes them, which will join `client`'s scheduler."""
        if not shutil.which("sbatch"):
            raise InputError("there is no sbatch here; run this where Slurm's jobs are submitted")
        self._client, self._profile, self._logs = client, profile, Path(profile.logs).absolute()
        self.max_jobs, self.cores, self.gpus = profile.jobs, profile.cores, profile.gpus
        self._ids: dict[str, str] = {}  # Slurm's id of every job so far, by name
        self._live_ids: dict[str, str] = {}  # the same, of the jobs that are queued or running
        self._mark = f"az-explore-{uuid.uuid4().hex}"  # tells these jobs from another driver's

    def script(self, name: str) -> str:
        """Returns the script of a job called `name`. It holds a private key."""
        profile, minutes = self._profile, round(self._profile.walltime / 60)
        logs = str(self._logs).replace("%", "%%").replace('"', '\\"')
        directives = [f'--output="{logs}/%j.log"', "--no-requeue", "--nodes=1"]
        directives.append(f"--comment={self._mark}")
        if profile.gpus:
            directives.append(f"--gres=gpu:{profile.gpus}")
        prologue = [
            # Slurm sets these two itself since version 23.02.
            "export SLURM_JOB_START_TIME=${SLURM_JOB_START_TIME:-$(date +%s)}",
            "export SLURM_JOB_END_TIME="
            f"${{SLURM_JOB_END_TIME:-$((SLURM_JOB_START_TIME + {60 * minutes}))}}",
            *(f"export {k}={shlex.quote(v)}" for k, v in _dask_environment(self._client).items()),
        ]
        job = SLURMJob(
            self._client.scheduler.address,
            name=name,
            job_name="az-explore",
            cores=profile.cores,
            processes=1,
            nanny=False,
            memory=f"{profile.memory:.0f}B",
            walltime=str(minutes),
            queue=profile.partition,
            account=profile.account,
            interface=profile.interface,
            python=f"{shlex.quote(profile.python)} -P",
            death_timeout=_DEATH_TIMEOUT_SECONDS,
            worker_extra_args=_DASK_WORKER_FLAGS,
            job_extra_directives=[*directives, *profile.directives],
            job_script_prologue=[*prologue, *profile.prologue],
        )
        return str(job.job_script())

    def submit(self, name: str) -> None:
        make_folder(self._logs)
        try:
            # The script goes to stdin, so that its key is never in a file of ours.
            output = _run_slurm("sbatch", "--parsable", stdin=self.script(name))
        except subprocess.CalledProcessError as error:
            raise InputError(f"Slurm refused the job: {error.stderr.strip()}") from None
        except subprocess.TimeoutExpired as error:
            outcome = self._cancel_marked()
            raise SweepError(f"sbatch gave no answer in {error.timeout:.0f} s; {outcome}") from None
        self._ids[name] = self._live_ids[name] = output.split()[-1].partition(";")[0]

    def _cancel_marked(self) -> str:
        """Cancels all our jobs, even one whose id never came back, and returns how that went."""
        try:
            queue = _run_slurm("squeue", "--me", "--all", "--noheader", "--format=%i %k")
            if ids := [line.split()[0] for line in queue.splitlines() if self._mark in line]:
                _run_slurm("scancel", *ids)
        except subprocess.SubprocessError:
            return f"its job may be queued: look in squeue for the comment {self._mark}"
        return "any job that it had queued is cancelled"

    def cancel(self, name: str) -> None:
        if name in self._live_ids:
            # If this fails, the job still exits once it finds the scheduler gone.
            with contextlib.suppress(subprocess.SubprocessError):
                _run_slurm("scancel", self._live_ids.pop(name))

    def poll_ended(self) -> list[str]:
        try:
            listed = _run_slurm("squeue", "--me", "--all", "--noheader", "--format=%i").split()
        except subprocess.SubprocessError:  # a busy controller is asked again later
            return []
        names = [name for name, job_id in self._live_ids.items() if job_id not in listed]
        for name in names:
            del self._live_ids[name]
        return names

    def log(self, name: str) -> str:
        return f"see {self._logs / self._ids[name]}.log"


def _run_slurm(*command: str, stdin: str = "") -> str:
    """Runs one of Slurm's commands, and returns its output."""
    return subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        text=True,
        check=True,
        timeout=_SLURM_TIMEOUT_SECONDS,
        start_new_session=True,  # Ctrl-C is for the driver, which must still cancel its jobs
    ).stdout


def _dask_environment(client: Client) -> dict[str, str]:
    """Returns the variables that configure a Dask worker for `client`'s scheduler.

    They hold the TLS certificates themselves, since there may be no shared file system.
    """
    tls = client.security.get_tls_config_for_role("worker")
    config = LOW_OVERHEAD_CONFIG | {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": tls["ca_file"],
        "distributed.comm.tls.worker.cert": tls["cert"],
        "distributed.comm.tls.worker.key": tls["key"],
    }
    return {
        f"DASK_{key.upper().replace('.', '__').replace('-', '_')}": str(value)
        for key, value in config.items()
    }
