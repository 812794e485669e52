"""A running program with all that it starts: their output, their CPU time, and their end."""

import contextlib
import json
import os
import re
import resource
import selectors
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil

from engines.command import supervisor as keeper
from engines.command.program import USER_PYTHONPATH
from engines.events import Emit, GameCounts, Phase, PhaseSpan, ProgramOutput
from engines.stopwatch import REPORT_SECONDS

_CHUNK = 64 * 1024
_LOOK_SECONDS = 0.1  # finding the tree means reading every process of the host


class ProcessTree:
    """A Crew."""

    def __init__(self, words: Sequence[str], cwd: Path | None, cores: int) -> None:
        self._cores, self._reaped_before, self._counted = cores, _reaped_seconds(), 0.0
        self._looked = 0.0
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", keeper.__file__, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd=cwd,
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

    def joined(self, span: PhaseSpan) -> PhaseSpan:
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
    found["PYTHONPATH"] = found.pop(USER_PYTHONPATH, "")
    found["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    threads = {name: str(cores) for name in found if name.endswith("_NUM_THREADS")}
    return found | threads | {"PYTHONUNBUFFERED": "1"}


# Passes a program's output on to the driver, within a limit, and keeps its end.

MOST_BYTES, MORE_BYTES_A_SECOND = 16 * 2**20, 10 * 2**10
_END_BYTES, _END_LINES, _LINE_LENGTH = 8192, 10, 200
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class OutputLog:
    def __init__(self, emit: Emit) -> None:
        self._emit, self._unsent, self._end, self._size = emit, bytearray(), b"", 0
        self._started = self._sent = time.monotonic()

    def add(self, piece: bytes) -> None:
        """Raises ValueError for a flood."""
        self._unsent += piece
        self._end, self._size = (self._end + piece)[-_END_BYTES:], self._size + len(piece)
        if self._size > MOST_BYTES + MORE_BYTES_A_SECOND * (time.monotonic() - self._started):
            limit = f"{MOST_BYTES >> 20} MiB and {MORE_BYTES_A_SECOND >> 10} KiB a second"
            raise ValueError(f"it flooded its output, past the limit of {limit}")

    def send(self, *, now: bool = False) -> None:
        if self._unsent and (now or time.monotonic() - self._sent >= REPORT_SECONDS):
            self._emit(ProgramOutput(bytes(self._unsent)))
            self._unsent, self._sent = bytearray(), time.monotonic()

    @property
    def end(self) -> str:
        """To follow the reason for a failure."""
        lines = (
            _CONTROLS.sub("", each) for each in self._end.decode(errors="replace").splitlines()
        )
        last = [f"\n  {line[:_LINE_LENGTH]}" for line in lines if line.strip()][-_END_LINES:]
        return f"Its log ends:{''.join(last)}" if last else "Its log is empty."


# Picks a program's results out of its output.

EXAMPLE = '{"wins": 61, "draws": 4, "losses": 35}'
MOST_RESULTS, MOST_GAMES = 10_000, 100_000_000
_LONGEST_LINE = 64 * 1024  # a longer one is only logged
_LOOKS_LIKE_ONE = re.compile(r"""\{.*["']wins["']\s*:""", re.IGNORECASE)


class PrintedResult(NamedTuple):
    tally: GameCounts
    is_untrained: bool


class ResultParser:
    def __init__(self) -> None:
        self._unended, self._count = b"", 0

    def read(self, piece: bytes) -> Iterator[PrintedResult]:
        """An empty piece ends the last line. Raises ValueError for a result that is none."""
        *lines, rest = re.split(rb"[\r\n]", self._unended + (piece or b"\n"))
        self._unended = rest if len(rest) <= _LONGEST_LINE else b"."
        for line in lines:
            if b"{" in line and (report := _report(line.decode("utf-8-sig", "replace").strip())):
                if (count := self._count + 1) > MOST_RESULTS:
                    raise ValueError(f"it printed more than the limit of {MOST_RESULTS:,} results")
                self._count = count
                yield report


def _report(line: str) -> PrintedResult | None:
    if len(line) > _LONGEST_LINE or not _LOOKS_LIKE_ONE.match(line):
        return None
    fault = f"it printed {line[:200]}, but a result is JSON like {EXAMPLE}"
    try:
        given = {key.lower(): value for key, value in json.loads(line).items()}
    except (ValueError, RecursionError):
        raise ValueError(fault) from None
    if "wins" not in given:
        return None
    counts = [given["wins"], given.get("draws", 0), given.get("losses", -1)]
    if not all(type(n) in (int, float) and 0 <= n <= MOST_GAMES and n == int(n) for n in counts):
        raise ValueError(f"{fault}, with whole numbers from 0 to {MOST_GAMES:,}")
    if not sum(counts):
        raise ValueError(f"{fault}, of at least one game")
    return PrintedResult(GameCounts(*map(int, counts)), given.get("checkpoint") == 0)
