"""Jobs that each bring a scheduler one Dask worker: on this machine, or through Slurm."""

import contextlib
import math
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from dask_jobqueue.slurm import SLURMJob
from distributed import Client

from explore.cluster.profile import Slurm
from explore.cluster.scheduler import CALM, LOOPBACK, NO_DASHBOARD
from explore.errors import InputError
from explore.store.location import make_folder
from measure.node import Node

_FLAGS = ["--no-dashboard", "--dashboard-address", NO_DASHBOARD]
_ORPHAN_SECONDS = "60"  # that a job looks for its scheduler


class Jobs(Protocol):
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


def seats_of(jobs: Jobs, cores_a_worker: int) -> int:
    return jobs.gpus or max(1, jobs.cores // cores_a_worker)


def _environment(client: Client) -> dict[str, str]:
    """The certificates go with the job, as there may be no disk in common."""
    tls = client.security.get_tls_config_for_role("worker")
    settings: Mapping[str, Any] = CALM | {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": tls["ca_file"],
        "distributed.comm.tls.worker.cert": tls["cert"],
        "distributed.comm.tls.worker.key": tls["key"],
    }
    return {
        f"DASK_{key.upper().replace('.', '__').replace('-', '_')}": str(value)
        for key, value in settings.items()
    }


class LocalJobs:
    """Each ends when its scheduler does."""

    poll_seconds = 0.5

    def __init__(self, client: Client, node: Node, count: int, folder: Path) -> None:
        self._client, self._folder, self._gpus = client, folder, node.usable_gpus
        self.most = min(count, node.usual_workers)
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


class SlurmJobs:
    poll_seconds = 10.0

    def __init__(self, client: Client, profile: Slurm) -> None:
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
