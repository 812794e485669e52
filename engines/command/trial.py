"""Runs a trial of an external program, and turns the results that it prints into checkpoints.

The CPU time of the program and all its descendants is added to the job's spans, and its folder is
its snapshot. So the ledger, the strategies and a cluster treat it like any other trial.
"""

import bisect
import codecs
import hashlib
import json
import os
import re
import resource
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil

from engines import events
from engines.command import (
    BUDGET_SECONDS,
    DIR,
    FILES_FOLDER,
    RESUME_DIR,
    SEED,
    USER_PYTHONPATH,
    WORK_PER_TRIAL,
    pack_folder,
    supervisor,
    unpack_folder,
)
from engines.jobs import CommandJob
from engines.player_specs import RANDOM
from engines.stopwatch import REPORT_SECONDS, Stopwatch

_KILL_DELAY_SECONDS = 2  # between SIGTERM and SIGKILL
# Recording more checkpoints than these would hold the program up, at its own cost.
_FREE_CHECKPOINTS, _CHECKPOINTS_PER_SECOND = 50, 10

_EXAMPLE = '{"wins": 61, "draws": 4, "losses": 35}'
_LOOKS_LIKE_RESULT = re.compile(r"""\{.*["']wins["']\s*:""", re.IGNORECASE)
_MAX_RESULTS, _MAX_GAMES = 10_000, 100_000_000
_MAX_LINE_LENGTH = 64 * 1024  # a longer line is only logged

_MAX_LOG_BYTES, _EXTRA_LOG_BYTES_PER_SECOND = 16 * 2**20, 10 * 2**10
_TAIL_BYTES, _TAIL_LINES, _QUOTED_LENGTH = 8192, 10, 200
_CONTROL_CODES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_READ_BYTES = 64 * 1024
_CPU_SAMPLE_SECONDS = 0.1  # finding the descendants means reading every process of the host


def run_trial(job: CommandJob, stopwatch: Stopwatch, emit: events.Emit) -> None:
    """Runs the job's program, and emits its checkpoints and output, and any snapshot."""
    _Segment(job, stopwatch, emit).run()


class _Segment:
    """One run of the program: a whole trial, or under a strategy the part up to the next pause.

    Stage n is the training up to the nth of the evaluation's checkpoint fractions. If the job
    pauses, checkpoint n is the latest result of stage n. If not, every result is a checkpoint.
    A snapshot's `iterations` is the number of stages done.
    """

    def __init__(self, job: CommandJob, stopwatch: Stopwatch, emit: events.Emit) -> None:
        assert job.budget.seconds
        self._job, self._program, self._stopwatch, self._emit = job, job.program, stopwatch, emit
        self._budget_seconds = job.budget.seconds
        has_progress = job.snapshot and job.snapshot.resume_point.iterations
        self._snapshot = job.snapshot if has_progress else None
        self._start = self._snapshot.resume_point if self._snapshot else events.ResumePoint()
        self._fractions = [0.0, *job.evaluation.checkpoint_fractions()]  # of the budget, by stage
        self._final_stage = len(self._fractions) - 1
        self._end_stage = min(job.pause_at_checkpoint or self._final_stage, self._final_stage)
        self._stages_done = min(self._start.iterations, self._final_stage - 1)
        # A program that cannot resume starts again, with a longer budget.
        self._start_fraction = self._fractions[self._stages_done] if job.program.can_resume else 0
        self._log, self._parser = _OutputLog(emit), _ResultParser()
        self._pending: events.Checkpoint | None = None  # the latest result, until it is emitted
        self._result_seconds: float | None = None  # when the latest result came
        stopwatch.resumed_seconds = self._start.train_seconds
        stopwatch.checkpoint = self._start.checkpoint

    @property
    def _seconds(self) -> float:
        """The training time so far in this segment."""
        return self._stopwatch.train_seconds() - self._start.train_seconds

    def run(self) -> None:
        try:
            with self._folder() as folder:
                self._train(folder)
                is_pausing = self._end_stage < self._final_stage
                snapshot = self._take_snapshot(folder) if is_pausing else None
        except ValueError as error:
            raise events.JobFailure(f"{error}. {self._log.tail()}") from None
        finally:
            self._log.flush()
        if snapshot:
            self._emit(snapshot)

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        """Yields the program's folder, with the snapshot's content.

        If this host cannot write to the trial's folder, it yields a temporary one, whose content
        is sent to the driver afterwards.
        """
        assert self._job.folder
        if (saved := self._snapshot) and hashlib.sha256(saved.state).hexdigest() != saved.digest:
            raise events.UnusableSnapshot("it is damaged or missing")
        is_shared = os.access(self._job.folder, os.W_OK)
        folder = Path(self._job.folder if is_shared else tempfile.mkdtemp(), FILES_FOLDER)
        unpack_folder(saved.state if saved else b"", folder)
        try:
            yield folder
        finally:
            if not is_shared:
                self._send_folder(folder)

    def _send_folder(self, folder: Path) -> None:
        try:
            self._emit(events.ProgramOutput(files=pack_folder(folder)))
            shutil.rmtree(folder.parent, ignore_errors=True)
        except (ValueError, OSError) as error:
            message = f"Its files stay on {os.uname().nodename}: {error}\n"
            self._emit(events.ProgramOutput(message.encode()))

    def _train(self, folder: Path) -> None:
        """Runs the program to its end. Raises ValueError, with the reason, if it failed."""
        job, program, stopwatch = self._job, self._program, self._stopwatch
        fraction = self._fractions[self._end_stage] - self._start_fraction
        seconds = fraction * self._budget_seconds
        built_in = {SEED: str(job.seed), BUDGET_SECONDS: f"{seconds:.12g}"}
        built_in |= {DIR: str(folder), RESUME_DIR: str(folder)}
        command = program.command_line({**job.parameters, **built_in})
        stopwatch.enter(events.Phase.TRAIN)
        cwd = Path(program.cwd) if Path(program.cwd).is_dir() else None
        stopwatch.children = processes = _ProcessTree(command, cwd, program.needs.cores)
        stopwatch.checkpoint = self._start.checkpoint or 1
        try:
            was_stopped = self._follow(processes, seconds + program.grace_seconds)
        finally:
            status = processes.close()
            stopwatch.report()
        last_result = self._result_seconds
        if was_stopped and (last_result is None or last_result < self._seconds / 2):
            silence = f"no result in its last {self._seconds - (last_result or 0):.0f} s"
            raise ValueError(f"it hung: it was stopped after its budget and grace, with {silence}")
        if status and not was_stopped:
            raise ValueError(_describe_exit(status, command[0]))
        if last_result is None:
            raise ValueError(f"it printed no result, which is a line on stdout like {_EXAMPLE}")
        stopwatch.on_progress(round(WORK_PER_TRIAL * fraction))
        if self._pending:
            self._emit_pending(self._end_stage if job.pause_at_checkpoint else stopwatch.checkpoint)

    def _follow(self, processes: "_ProcessTree", limit_seconds: float) -> bool:
        """Reads the program's output until it ends, and returns whether it had to be stopped."""
        stopped_at: float | None = None
        while processes.is_running:
            limit = limit_seconds
            if self._result_seconds is None:
                limit = max(limit, self._program.patience_seconds)
            if stopped_at is None and self._seconds >= limit:
                processes.terminate()
                stopped_at = self._seconds
            elif stopped_at is not None and self._seconds >= stopped_at + _KILL_DELAY_SECONDS:
                processes.kill()
            timeout = limit - self._seconds if stopped_at is None else REPORT_SECONDS
            for is_stdout, chunk in processes.read(max(0, min(timeout, REPORT_SECONDS / 2))):
                self._log.add(chunk)
                if is_stdout:
                    for result in self._parser.feed(chunk):
                        self._on_result(result)
            self._log.flush_if_due()
            self._stopwatch.on_progress(0)
        return stopped_at is not None

    def _on_result(self, printed: "_PrintedResult") -> None:
        stopwatch = self._stopwatch
        result = events.SideResult(events.EITHER_SIDE, *printed.counts, moves=0, think_seconds=0)
        results = {RANDOM: (result,)}
        checkpoint = events.Checkpoint(0, 0, 0, stopwatch.train_seconds(), results, weights=b"")
        if printed.is_untrained and stopwatch.checkpoint == 1 and self._result_seconds is None:
            self._emit(replace(checkpoint, train_seconds=0))
            return
        last_stage, stage = self._stage_at(self._result_seconds or 0), self._stage_at(self._seconds)
        pauses = bool(self._job.pause_at_checkpoint)
        if pauses and self._pending and self._stages_done < last_stage < stage:
            self._emit_pending(last_stage)  # that result turns out to be its stage's last
        self._pending, self._result_seconds = checkpoint, self._seconds
        allowed = _FREE_CHECKPOINTS + _CHECKPOINTS_PER_SECOND * self._seconds
        if not pauses and stage > self._stages_done and stopwatch.checkpoint <= allowed:
            self._emit_pending(stopwatch.checkpoint)

    def _stage_at(self, seconds: float) -> int:
        """Returns the stage that the trial is in after `seconds` of this segment."""
        fraction = self._start_fraction + seconds / self._budget_seconds
        return min(bisect.bisect_left(self._fractions, fraction), self._end_stage)

    def _emit_pending(self, number: int) -> None:
        """Emits the latest result as checkpoint `number`."""
        assert self._pending
        self._stopwatch.checkpoint = number
        self._stopwatch.report()
        self._emit(replace(self._pending, checkpoint=number))
        self._pending, self._stopwatch.checkpoint = None, number + 1

    def _take_snapshot(self, folder: Path) -> events.Snapshot:
        """Returns a snapshot. If the program cannot resume, it keeps only the count of stages."""
        self._stopwatch.enter(events.Phase.SNAPSHOT)
        state, seconds = b"", 0.0
        if self._program.can_resume:
            state, seconds = pack_folder(folder), self._stopwatch.train_seconds()
        resume_point = events.ResumePoint(self._end_stage + 1, self._end_stage, seconds)
        return events.Snapshot(resume_point, state, hashlib.sha256(state).hexdigest())


def _describe_exit(status: int, name: str) -> str:
    if status == supervisor.NOT_STARTED:
        return f"{name} could not be started, or could not start another"
    with suppress(ValueError):
        return f"it was killed by {signal.Signals(status - supervisor.SIGNALLED).name}"
    return f"it exited with status {status}"


class _PrintedResult(NamedTuple):
    counts: events.GameCounts  # against a random player
    is_untrained: bool  # it has "checkpoint": 0


class _ResultParser:
    """Finds the results among the lines of a program's stdout, which arrives in chunks."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._partial_line, self._count = "", 0

    def feed(self, chunk: bytes) -> Iterator[_PrintedResult]:
        """Yields the results in the lines that `chunk` completes. An empty chunk ends the last.

        Raises ValueError if a line is a malformed result, or there are too many results.
        """
        text = self._partial_line + self._decoder.decode(chunk or b"\n")
        *lines, rest = re.split(r"[\r\n]", text)
        self._partial_line = rest if len(rest) <= _MAX_LINE_LENGTH else "."  # so it is no result
        for line in lines:
            if "{" in line and (result := _parse_result(line.strip())):
                self._count += 1
                if self._count > _MAX_RESULTS:
                    raise ValueError(f"it printed more than the limit of {_MAX_RESULTS:,} results")
                yield result


def _parse_result(line: str) -> _PrintedResult | None:
    """Returns the result in `line`, or None if the line is not meant as one."""
    if len(line) > _MAX_LINE_LENGTH or not _LOOKS_LIKE_RESULT.match(line):
        return None
    problem = f"it printed {line[:_QUOTED_LENGTH]}, but a result is JSON like {_EXAMPLE}"
    try:
        fields = {key.lower(): value for key, value in json.loads(line).items()}
    except (ValueError, RecursionError):
        raise ValueError(problem) from None
    if "wins" not in fields:
        return None
    counts = [fields["wins"], fields.get("draws", 0), fields.get("losses", -1)]
    if not all(type(n) in (int, float) and 0 <= n <= _MAX_GAMES and n == int(n) for n in counts):
        raise ValueError(f"{problem}, with whole numbers from 0 to {_MAX_GAMES:,}")
    if not sum(counts):
        raise ValueError(f"{problem}, of at least one game")
    return _PrintedResult(events.GameCounts(*map(int, counts)), fields.get("checkpoint") == 0)


class _OutputLog:
    """Passes a program's output on to the driver, within a limit, and remembers its tail."""

    def __init__(self, emit: events.Emit) -> None:
        self._emit, self._unsent, self._tail, self._size = emit, bytearray(), b"", 0
        self._started = self._flushed = time.monotonic()

    def add(self, chunk: bytes) -> None:
        """Adds `chunk` to the log. Raises ValueError if the log is past its limit."""
        self._unsent += chunk
        self._tail, self._size = (self._tail + chunk)[-_TAIL_BYTES:], self._size + len(chunk)
        base, rate = _MAX_LOG_BYTES, _EXTRA_LOG_BYTES_PER_SECOND
        if self._size > base + rate * (time.monotonic() - self._started):
            limit = f"{base >> 20} MiB and {rate >> 10} KiB a second"
            raise ValueError(f"it flooded its output, past the limit of {limit}")

    def flush(self) -> None:
        if self._unsent:
            self._emit(events.ProgramOutput(bytes(self._unsent)))
            self._unsent, self._flushed = bytearray(), time.monotonic()

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed >= REPORT_SECONDS:
            self.flush()

    def tail(self) -> str:
        """Returns the last lines of the log, to follow the reason for a failure."""
        text = self._tail.decode(errors="replace")
        lines = (_CONTROL_CODES.sub("", line) for line in text.splitlines())
        last = [f"\n  {line[:_QUOTED_LENGTH]}" for line in lines if line.strip()][-_TAIL_LINES:]
        return f"Its log ends:{''.join(last)}" if last else "Its log is empty."


class _ProcessTree:
    """A running program with all its descendants, under a supervisor: the job's ChildProcesses."""

    def __init__(self, command: Sequence[str], cwd: Path | None, cores: int) -> None:
        self._cores, self._reaped_before = cores, _reaped_cpu_seconds()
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
            return _reaped_cpu_seconds() - self._reaped_before
        seconds, root = 0.0, psutil.Process(self._supervisor.pid)
        # A process's time passes to whoever waits for it, so parents are read first.
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])  # user and system, own and children's
        return seconds


def _reaped_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _environment(cores: int) -> dict[str, str]:
    """Returns the program's environment. If no other `python` is on the path, it finds ours."""
    environment = dict(os.environ)
    environment["PYTHONPATH"] = environment.pop(USER_PYTHONPATH, "")
    environment["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    threads = {name: str(cores) for name in environment if name.endswith("_NUM_THREADS")}
    return environment | threads | {"PYTHONUNBUFFERED": "1"}
