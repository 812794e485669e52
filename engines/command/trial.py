"""One trial of a program, or under a strategy one leg of it."""

import bisect
import hashlib
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from engines.agents import WHOLE
from engines.command import program, supervisor
from engines.command.process import EXAMPLE, OutputLog, PrintedResult, ProcessTree, ResultParser
from engines.command.program import BUDGET_SECONDS, DIR, RESUME_DIR, SEED
from engines.events import (
    EITHER_SIDE,
    Checkpoint,
    Emit,
    JobFailure,
    Phase,
    ProgramOutput,
    ResumePoint,
    SideResult,
    Snapshot,
    UnusableSnapshot,
)
from engines.jobs import CommandJob
from engines.player_specs import RANDOM
from engines.stopwatch import REPORT_SECONDS, Stopwatch

_LAST_WORDS_SECONDS = 2  # between SIGTERM and SIGKILL
_BURST, _CHECKPOINTS_A_SECOND = 50, 10  # recording more would hold the program up, at its cost


def run(job: CommandJob, stopwatch: Stopwatch, emit: Emit) -> None:
    if job.folder:  # else it is a worker's warm-up, and this module is all there was to load
        _Leg(job, stopwatch, emit).run()


class _Leg:
    """In a grid each result is a checkpoint. A strategy gets the latest at each of its marks."""

    def __init__(self, job: CommandJob, stopwatch: Stopwatch, emit: Emit) -> None:
        assert job.budget.seconds
        self._job, self._program, self._stopwatch, self._emit = job, job.program, stopwatch, emit
        self._saved = (
            job.snapshot if job.snapshot and job.snapshot.resume_point.iterations else None
        )
        self._start = self._saved.resume_point if self._saved else ResumePoint()
        self._marks = marks = [0.0, *job.evaluation.marks()]
        self._stop = min(job.pause_at_checkpoint or len(marks), len(marks) - 1)
        self._done = min(self._start.iterations, len(marks) - 2)  # stages that have their result
        self._since = marks[self._done] if job.program.can_resume else 0
        self._share, self._budget = marks[self._stop] - self._since, job.budget.seconds
        self._log, self._results = OutputLog(emit), ResultParser()
        self._held: Checkpoint | None = None
        self._heard: float | None = None  # when its latest result came
        stopwatch.earlier_seconds = self._start.train_seconds
        stopwatch.checkpoint = self._start.checkpoint

    def run(self) -> None:
        try:
            with self._folder() as folder:
                self._train(folder)
                is_pausing = self._stop < len(self._marks) - 1
                snapshot = self._snapshot(folder) if is_pausing else None
        except ValueError as error:
            raise JobFailure(f"{error}. {self._log.end}") from None
        finally:
            self._log.send(now=True)
        if snapshot:
            self._emit(snapshot)

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        """The trial's own if this host has it, or else one whose content is sent there."""
        assert self._job.folder
        if (saved := self._saved) and hashlib.sha256(saved.state).hexdigest() != saved.digest:
            raise UnusableSnapshot("it is damaged or missing")
        is_here = os.access(self._job.folder, os.W_OK)
        folder = Path(self._job.folder if is_here else tempfile.mkdtemp(), program.FILES_FOLDER)
        program.unpack_folder(saved.state if saved else b"", folder)
        try:
            yield folder
        finally:
            if not is_here:
                self._send_home(folder)

    def _send_home(self, folder: Path) -> None:
        try:
            self._emit(ProgramOutput(files=program.pack_folder(folder)))
            shutil.rmtree(folder.parent, ignore_errors=True)
        except (ValueError, OSError) as error:
            self._emit(
                ProgramOutput(f"Its files stay on {os.uname().nodename}: {error}\n".encode())
            )

    def _train(self, folder: Path) -> None:
        job, program, seconds = self._job, self._program, self._share * self._budget
        given = {SEED: str(job.seed), BUDGET_SECONDS: f"{seconds:.12g}"}
        words = program.filled(
            {**job.parameters, **given, DIR: str(folder), RESUME_DIR: str(folder)}
        )
        self._stopwatch.enter(Phase.TRAIN)
        cwd = Path(program.cwd) if Path(program.cwd).is_dir() else None
        self._stopwatch.crew = tree = ProcessTree(words, cwd, program.needs.cores)
        self._stopwatch.checkpoint = self._start.checkpoint or 1
        try:
            is_stopped = self._watch(tree, seconds + program.grace_seconds)
        finally:
            status = tree.close()
            self._stopwatch.report()
        if is_stopped and (self._heard is None or self._heard < self._seconds / 2):
            silence = f"no result in its last {self._seconds - (self._heard or 0):.0f} s"
            raise ValueError(f"it hung: it was stopped after its budget and grace, with {silence}")
        if status and not is_stopped:
            raise ValueError(_death(status, words[0]))
        if self._heard is None:
            raise ValueError(f"it printed no result, which is a line on stdout like {EXAMPLE}")
        self._stopwatch.on_progress(round(WHOLE * self._share))
        if self._held:
            self._release(self._stop if job.pause_at_checkpoint else self._stopwatch.checkpoint)

    def _watch(self, tree: ProcessTree, usual: float) -> bool:
        """Until it has ended. Returns whether it had to be stopped."""
        asked: float | None = None
        while tree.is_running:
            limit = usual if self._heard is not None else max(usual, self._program.patience_seconds)
            if asked is None and self._seconds >= limit:
                tree.ask_to_stop()
                asked = self._seconds
            elif asked is not None and self._seconds >= asked + _LAST_WORDS_SECONDS:
                tree.kill()
            wait = limit - self._seconds if asked is None else REPORT_SECONDS
            for is_stdout, piece in tree.read(max(0, min(wait, REPORT_SECONDS / 2))):
                self._log.add(piece)
                for report in self._results.read(piece) if is_stdout else ():
                    self._take(report)
            self._log.send()
            self._stopwatch.on_progress(0)
        return asked is not None

    def _take(self, report: PrintedResult) -> None:
        stopwatch, is_first = self._stopwatch, self._stopwatch.checkpoint == 1
        result = SideResult(EITHER_SIDE, *report.tally, moves=0, think_seconds=0)
        found = Checkpoint(0, 0, 0, stopwatch.train_seconds(), {RANDOM: (result,)}, weights=b"")
        if report.is_untrained and is_first and self._heard is None:
            self._emit(replace(found, train_seconds=0))
            return
        before, now = self._stage(self._heard or 0), self._stage(self._seconds)
        if self._job.pause_at_checkpoint and self._held and self._done < before < now:
            self._release(before)
        self._held, self._heard = found, self._seconds
        has_room = stopwatch.checkpoint <= _BURST + _CHECKPOINTS_A_SECOND * self._seconds
        if not self._job.pause_at_checkpoint and now > self._done and has_room:
            self._release(stopwatch.checkpoint)

    def _stage(self, seconds: float) -> int:
        """That of the first mark which so long a leg has not passed."""
        stage = bisect.bisect_left(self._marks, self._since + seconds / self._budget)
        return min(stage, self._stop)

    def _release(self, number: int) -> None:
        assert self._held
        self._stopwatch.checkpoint = number
        self._stopwatch.report()
        self._emit(replace(self._held, checkpoint=number))
        self._held, self._stopwatch.checkpoint = None, number + 1

    def _snapshot(self, folder: Path) -> Snapshot:
        """One that cannot resume hands on its results, but none of its training."""
        self._stopwatch.enter(Phase.SNAPSHOT)
        state = program.pack_folder(folder) if self._program.can_resume else b""
        seconds = self._stopwatch.train_seconds() if self._program.can_resume else 0
        resume_point = ResumePoint(self._stop + 1, self._stop, seconds)
        return Snapshot(resume_point, state, hashlib.sha256(state).hexdigest())

    @property
    def _seconds(self) -> float:
        return self._stopwatch.train_seconds() - self._start.train_seconds


def _death(status: int, name: str) -> str:
    if status == supervisor.NOT_STARTED:
        return f"{name} could not be started, or could not start another"
    with suppress(ValueError):
        return f"it was killed by {signal.Signals(status - supervisor.SIGNALLED).name}"
    return f"it exited with status {status}"
