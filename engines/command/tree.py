"""A running program with all that it starts: their output, their CPU time, and their end."""

import contextlib
import os
import resource
import selectors
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from engines.command import keeper
from engines.events import Phase, Span

OWN_PYTHONPATH = "AZ_EXPLORE_USERS_PYTHONPATH"  # where a worker keeps what it was started under
_CHUNK = 64 * 1024
_LOOK_SECONDS = 0.1  # finding the tree means reading every process of the host


class Tree:
    """A Crew."""

    def __init__(self, words: Sequence[str], home: Path | None, cores: int) -> None:
        self._cores, self._reaped_before, self._counted = cores, _reaped_seconds(), 0.0
        self._looked = 0.0
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", keeper.__file__, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd=home,
            env=_environment(cores),
            start_new_session=True,  # or it would be killed with its worker, and tidy nothing
        )
        self._pipes = selectors.DefaultSelector()
        for pipe in (self._keeper.stdout, self._keeper.stderr):
            assert pipe
            self._pipes.register(pipe, selectors.EVENT_READ, pipe is self._keeper.stdout)

    @property
    def is_running(self) -> bool:
        """The keeper holds both pipes until the last of them has gone."""
        return bool(self._pipes.get_map())

    def read(self, timeout: float) -> Iterator[tuple[bool, bytes]]:
        """Whatever comes in time, and whether it is from stdout. Its end is an empty piece."""
        for pipe, _ in self._pipes.select(timeout):
            if not (piece := os.read(pipe.fd, _CHUNK)):
                self._pipes.unregister(pipe.fileobj)
            yield pipe.data, piece

    def ask_to_stop(self) -> None:
        assert self._keeper.stdin
        with contextlib.suppress(OSError):
            self._keeper.stdin.write(b".")

    def kill(self) -> None:
        assert self._keeper.stdin
        self._keeper.stdin.close()

    def close(self) -> int:
        """Kills what is left, and returns the keeper's exit status."""
        with self._keeper, self._pipes:
            self.kill()
        return self._keeper.returncode

    def follow(self, phase: Phase) -> None:
        pass

    def joined(self, span: Span) -> Span:
        before = self._counted
        if span.end - self._looked >= _LOOK_SECONDS or self._keeper.returncode is not None:
            self._counted, self._looked = max(before, self._cpu_seconds()), span.end
        cpu_seconds = span.cpu_seconds + self._counted - before
        return replace(span, cpu_seconds=cpu_seconds, cores=self._cores)

    def _cpu_seconds(self) -> float:
        """A process's time passes to whoever waits for it, so parents are read first."""
        if self._keeper.returncode is not None:
            return _reaped_seconds() - self._reaped_before
        seconds, top = 0.0, psutil.Process(self._keeper.pid)
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
        return seconds


def _reaped_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _environment(cores: int) -> dict[str, str]:
    """If no other `python` is on the path, ours is."""
    found = dict(os.environ)
    found["PYTHONPATH"] = found.pop(OWN_PYTHONPATH, "")
    found["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    threads = {name: str(cores) for name in found if name.endswith("_NUM_THREADS")}
    return found | threads | {"PYTHONUNBUFFERED": "1"}
