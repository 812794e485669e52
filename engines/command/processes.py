"""Starts an external program under a supervisor, reads its output, and meters its processes."""

import os
import resource
import selectors
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from engines import events
from engines.command import USER_PYTHONPATH, supervisor

_READ_BYTES = 64 * 1024
_CPU_SAMPLE_SECONDS = 0.1  # finding the descendants means reading every process of the host


def describe_exit(status: int, name: str) -> str:
    """Returns why the program called `name` failed, from its supervisor's exit `status`."""
    if status == supervisor.NOT_STARTED:
        return f"{name} could not be started, or could not start another"
    with suppress(ValueError):  # it is negative if the supervisor itself was killed
        number = -status if status < 0 else status - supervisor.SIGNALLED
        return f"it was killed by {signal.Signals(number).name}"
    return f"it exited with status {status}"


class ProcessTree:
    """A running program with all its descendants, under a supervisor: the job's ChildProcesses."""

    def __init__(self, command: Sequence[str], cwd: Path | None, cores: int) -> None:
        self._cores, self._reaped_before = cores, reaped_cpu_seconds()
        self._charged_seconds = self._sampled_at = 0.0
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", supervisor.__file__, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd=cwd,
            env=_environment(cores),
            start_new_session=True,  # or it would be killed with its worker, and clean up nothing
        )
        assert self._supervisor.stdin and self._supervisor.stdout and self._supervisor.stderr
        self._stdin, self._pipes = self._supervisor.stdin, selectors.DefaultSelector()
        self._pipes.register(self._supervisor.stdout, selectors.EVENT_READ, data=True)
        self._pipes.register(self._supervisor.stderr, selectors.EVENT_READ, data=False)

    @property
    def is_running(self) -> bool:
        """Whether any process is left. The supervisor keeps both pipes open until none is."""
        return bool(self._pipes.get_map())

    def read(self, timeout_seconds: float) -> Iterator[tuple[bool, bytes]]:
        """Yields (is_stdout, chunk) for the output that comes in time. An empty chunk is EOF."""
        for pipe, _ in self._pipes.select(timeout_seconds):
            if not (chunk := os.read(pipe.fd, _READ_BYTES)):
                self._pipes.unregister(pipe.fileobj)
            yield pipe.data, chunk

    def terminate(self) -> None:
        """Has the supervisor send SIGTERM to all the processes."""
        with suppress(OSError):
            self._stdin.write(b".")

    def kill(self) -> None:
        """Has the supervisor send SIGKILL to all the processes."""
        self._stdin.close()

    def close(self) -> int:
        """Kills any processes that are left, and returns the supervisor's exit status."""
        with self._supervisor, self._pipes:
            self.kill()
        return self._supervisor.returncode

    def on_phase(self, phase: events.Phase) -> None:
        pass

    def add_usage(self, span: events.PhaseSpan) -> events.PhaseSpan:
        before, has_ended = self._charged_seconds, self._supervisor.returncode is not None
        if has_ended or span.end - self._sampled_at >= _CPU_SAMPLE_SECONDS:
            self._charged_seconds, self._sampled_at = max(before, self._cpu_seconds()), span.end
        cpu_seconds = span.cpu_seconds + self._charged_seconds - before
        return replace(span, cpu_seconds=cpu_seconds, cores=self._cores)

    def _cpu_seconds(self) -> float:
        """Returns the CPU time that all the processes have used so far."""
        if self._supervisor.returncode is not None:
            return reaped_cpu_seconds() - self._reaped_before
        seconds, root = 0.0, psutil.Process(self._supervisor.pid)
        # A process's time passes to whoever waits for it, so parents are read first.
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])  # user and system, own and children's
        return seconds


def reaped_cpu_seconds() -> float:
    """Returns the CPU time of all the child processes that this one has waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _environment(cores: int) -> dict[str, str]:
    """Returns the program's environment. If no other `python` is on the path, it finds ours."""
    environment = dict(os.environ)
    environment["PYTHONPATH"] = environment.pop(USER_PYTHONPATH, "")
    environment["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    threads = {name: str(cores) for name in environment if name.endswith("_NUM_THREADS")}
    return environment | threads | {"PYTHONUNBUFFERED": "1"}
