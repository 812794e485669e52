"""Jobs that each bring a scheduler one Dask worker: on this machine, or through Slurm."""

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
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from dask_jobqueue.slurm import SLURMJob
from distributed import Client

from explore.cluster.client import (
    LOOPBACK,
    LOW_OVERHEAD_CONFIG,
    NO_DASHBOARD,
    BatchJobEnded,
    ClusterEvent,
)
from explore.errors import InputError, SweepError
from explore.space.profiles import SlurmProfile
from explore.store.filesystem import make_folder
from measure.node import Node

_FLAGS = ["--no-dashboard", "--dashboard-address", NO_DASHBOARD]
_ORPHAN_SECONDS = "60"  # that a job looks for its scheduler


class BatchSystem(Protocol):
    """A job's name is its Dask worker's. Any of these may be slow."""

    most: int  # at once
    cores: int  # of each, like the next
    gpus: int
    poll_seconds: float

    def submit(self, name: str) -> None: ...
    def cancel(self, name: str) -> None: ...

    def ended(self) -> list[str]:
        """Those that have ended by themselves since this was last asked."""

    def log(self, name: str) -> str:
        """What it wrote, or where that is."""


def slots_per_job(jobs: BatchSystem, cores_a_worker: int) -> int:
    return jobs.gpus or max(1, jobs.cores // cores_a_worker)


def _environment(client: Client) -> dict[str, str]:
    """The certificates go with the job, as there may be no disk in common."""
    tls = client.security.get_tls_config_for_role("worker")
    settings: Mapping[str, Any] = LOW_OVERHEAD_CONFIG | {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": tls["ca_file"],
        "distributed.comm.tls.worker.cert": tls["cert"],
        "distributed.comm.tls.worker.key": tls["key"],
    }
    return {
        f"DASK_{key.upper().replace('.', '__').replace('-', '_')}": str(value)
        for key, value in settings.items()
    }


class LocalBatchSystem:
    """Each ends when its scheduler does."""

    poll_seconds = 0.5

    def __init__(self, client: Client, node: Node, count: int, folder: Path) -> None:
        self._client, self._folder, self._gpus = client, folder, node.usable_gpus
        self.most = min(count, node.default_workers)
        self.cores = math.ceil(node.usable_cores / self.most)
        self.gpus = len(self._gpus) // self.most
        self._running: dict[str, tuple[subprocess.Popen[bytes], Sequence[str]]] = {}

    def submit(self, name: str) -> None:
        taken = {gpu for _, gpus in self._running.values() for gpu in gpus}
        gpus = [gpu for gpu in self._gpus if gpu not in taken][: self.gpus]
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker"]
        command += [self._client.scheduler.address, "--name", name, "--host", LOOPBACK, *_FLAGS]
        command += ["--nthreads", str(self.cores), "--no-nanny", "--memory-limit", "0"]
        command += ["--death-timeout", _ORPHAN_SECONDS, "--local-directory", str(self._folder)]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SLURM_JOB_")}
        environment |= _environment(self._client) | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        environment |= {"PYTHONPATH": os.pathsep.join(folder or "." for folder in sys.path)}
        with (self._folder / name).open("wb") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, env=environment, start_new_session=True, **streams)
        self._running[name] = process, gpus

    def cancel(self, name: str) -> None:
        if name in self._running:
            process, _ = self._running.pop(name)
            process.kill()
            process.wait()

    def ended(self) -> list[str]:
        names = [name for name, (process, _) in self._running.items() if process.poll() is not None]
        for name in names:
            del self._running[name]
        return names

    def log(self, name: str) -> str:
        return (self._folder / name).read_text(errors="replace")[-500:]


class SlurmBatchSystem:
    poll_seconds = 10.0

    def __init__(self, client: Client, profile: SlurmProfile) -> None:
        if not shutil.which("sbatch"):
            raise InputError("there is no sbatch here; run this where Slurm's jobs are submitted")
        self._client, self._profile, self._logs = client, profile, Path(profile.logs).absolute()
        self.most, self.cores, self.gpus = profile.jobs, profile.cores, profile.gpus
        self._ids: dict[str, str] = {}
        self._queued: dict[str, str] = {}

    def script(self, name: str) -> str:
        profile, minutes = self._profile, round(self._profile.walltime / 60)
        log = str(self._logs).replace("%", "%%").replace('"', '\\"')
        directives = [f'--output="{log}/%j.log"', "--no-requeue", "--nodes=1"]
        directives += [f"--gres=gpu:{profile.gpus}"] * bool(profile.gpus)
        # Slurm sets these two itself since version 23.02.
        prologue = [
            "export SLURM_JOB_START_TIME=${SLURM_JOB_START_TIME:-$(date +%s)}",
            "export SLURM_JOB_END_TIME="
            f"${{SLURM_JOB_END_TIME:-$((SLURM_JOB_START_TIME + {60 * minutes}))}}",
            *(f"export {k}={shlex.quote(v)}" for k, v in _environment(self._client).items()),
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
            death_timeout=_ORPHAN_SECONDS,
            worker_extra_args=_FLAGS,
            job_extra_directives=[*directives, *profile.directives],
            job_script_prologue=[*prologue, *profile.prologue],
        )
        return str(job.job_script())

    def submit(self, name: str) -> None:
        make_folder(self._logs)
        try:
            # Its script holds a key, so it is never in a file.
            answer = _slurm("sbatch", "--parsable", script=self.script(name))
        except subprocess.CalledProcessError as error:
            raise InputError(f"Slurm refused the job: {error.stderr.strip()}") from None
        self._ids[name] = self._queued[name] = answer.split()[-1].partition(";")[0]

    def cancel(self, name: str) -> None:
        if name in self._queued:
            with contextlib.suppress(subprocess.SubprocessError):  # it ends when it finds us gone
                _slurm("scancel", self._queued.pop(name))

    def ended(self) -> list[str]:
        try:
            listed = _slurm("squeue", "--me", "--all", "--noheader", "--format=%i").split()
        except subprocess.SubprocessError:  # a busy controller is asked again later
            return []
        names = [name for name, number in self._queued.items() if number not in listed]
        for name in names:
            del self._queued[name]
        return names

    def log(self, name: str) -> str:
        return f"see {self._logs / self._ids[name]}.log"


def _slurm(*command: str, script: str = "") -> str:
    """In a session of its own, since Ctrl-C is for the driver, which must still cancel its jobs."""
    options: dict[str, Any] = {"capture_output": True, "text": True, "start_new_session": True}
    return str(subprocess.run(command, input=script, check=True, timeout=300, **options).stdout)


# Keeps as many jobs going as the driver needs, from a thread of its own.

_MOST_DUDS = 2  # jobs in a row that end with no work done, beyond one for each that may run


class Autoscaler:
    def __init__(
        self, jobs: BatchSystem, cores_a_worker: int, tell: Callable[[ClusterEvent], None]
    ) -> None:
        self._jobs, self._tell, self._most = jobs, tell, jobs.most
        self._seats_each = slots_per_job(jobs, cores_a_worker)
        self._awaited: set[str] = set()  # whose workers have no seats yet
        self._live: dict[str, bool] = {}  # and whether each has been given any work
        self._count = self._duds = 0
        self._chores: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def slots(self) -> int:
        return self._most * self._seats_each

    def want(self, slots: int) -> None:
        """More than those that are there."""
        while len(self._awaited) * self._seats_each < slots and len(self._live) < self._most:
            self._count += 1
            self._awaited.add(name := f"az-explore-{self._count}")
            self._live[name] = False
            self._chores.put(partial(self._submit, name))

    def arrive(self, name: str) -> None:
        self._awaited.discard(name)

    def employ(self, name: str) -> None:
        self._live[name], self._duds = True, 0

    def release(self, name: str, reason: str | None = None) -> None:
        """With no reason, it was not needed."""
        if name not in self._live:
            return
        self._awaited.discard(name)
        self._chores.put(partial(self._jobs.cancel, name))
        if self._live.pop(name) or reason is None:
            return
        self._duds += 1
        if self._duds >= _MOST_DUDS + self._most:
            raise SweepError(
                f"{self._duds} jobs in a row did no work. In the last, {reason}: "
                f"{self._jobs.log(name)}"
            )

    def decline(self, name: str) -> None:
        """Its node will not do, and the next job might be given the same."""
        self._most = max(1, self._most - 1)
        self.release(name)

    def close(self) -> None:
        for name in list(self._live):
            self._chores.put(partial(self._jobs.cancel, name))
        self._live.clear()
        self._chores.put(None)
        self._thread.join()

    def _submit(self, name: str) -> None:
        if name in self._live:  # else the sweep has ended meanwhile
            self._jobs.submit(name)

    def _work(self) -> None:
        due = 0.0
        while True:
            try:
                if time.monotonic() >= due:
                    due = time.monotonic() + self._jobs.poll_seconds
                    for name in self._jobs.ended() if self._live else ():
                        self._tell(BatchJobEnded(name))
                if (chore := self._chores.get(timeout=self._jobs.poll_seconds)) is None:
                    return
                chore()
            except queue.Empty:
                pass
            except Exception as error:  # for the driver to raise
                self._tell(error)
