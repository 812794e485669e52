"""Runs a trial of an external program, and turns the results that it prints into checkpoints.

The CPU time of the program and all its descendants is added to the job's spans, and its folder is
its snapshot. So the ledger, the strategies and a cluster treat it like any other trial.
"""

import bisect
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from engines import events
from engines.command import (
    BUDGET_SECONDS,
    DIR,
    FILES_FOLDER,
    RESUME_DIR,
    SEED,
    USER_TMPDIR,
    WORK_PER_TRIAL,
    pack_folder,
    unpack_folder,
)
from engines.command.output import OutputLog, PrintedResult, ResultParser
from engines.command.processes import ProcessTree, describe_exit
from engines.jobs import CommandJob
from engines.player_specs import RANDOM
from engines.stopwatch import REPORT_SECONDS, Stopwatch

_KILL_DELAY_SECONDS = 2  # between SIGTERM and SIGKILL
# Recording more checkpoints than these would hold the program up, at its own cost.
_FREE_CHECKPOINTS, _CHECKPOINTS_PER_SECOND = 50, 10
# Snapshots come at this share of the budget, within these limits in seconds. Files that must be
# sent go ten times less often, and take up no more than that share of the time.
_SNAPSHOT_SHARE, _SNAPSHOT_SECONDS, _SENDING_FACTOR = 0.01, (0.5, 30), 10


def run_trial(job: CommandJob, stopwatch: Stopwatch, emit: events.Emit) -> None:
    """Runs the job's program, and emits its checkpoints and output, and any snapshot."""
    _Segment(job, stopwatch, emit).run()


class _Segment:
    """One run of the program: a whole trial, or under a strategy the part up to the next pause.

    Stage n is the training up to the nth of the evaluation's checkpoint fractions. If the job
    pauses, checkpoint n is the latest result of stage n. If not, every result is a checkpoint.

    A snapshot's `iterations` is the number of stages done when the job paused last. A program that
    can resume also gets snapshots while it runs, with the `stage_seconds` since then. A snapshot
    with no state stands for the files as they lie in the trial's folder.
    """

    def __init__(self, job: CommandJob, stopwatch: Stopwatch, emit: events.Emit) -> None:
        assert job.budget.seconds
        self._job, self._program, self._stopwatch, self._emit = job, job.program, stopwatch, emit
        self._budget_seconds = job.budget.seconds
        has_progress = job.snapshot and job.snapshot.resume_point.has_progress
        self._snapshot = job.snapshot if has_progress else None
        self._start = self._snapshot.resume_point if self._snapshot else events.ResumePoint()
        self._fractions = [0.0, *job.evaluation.checkpoint_fractions()]  # of the budget, by stage
        self._final_stage = len(self._fractions) - 1
        self._end_stage = min(job.pause_at_checkpoint or self._final_stage, self._final_stage)
        self._stages_done = min(self._start.iterations, self._final_stage - 1)
        # A program that cannot resume starts again, with a longer budget.
        self._start_fraction = self._fractions[self._stages_done] if job.program.can_resume else 0
        self._start_fraction += self._start.stage_seconds / self._budget_seconds
        # The attempt that was cut short may have been let run further than this one is.
        while self._end_stage < self._final_stage and self._segment_budget <= 0:
            self._end_stage += 1
        self._is_shared = os.access(job.folder or "", os.W_OK)  # the driver's disk, with this host
        self._deadline = time.monotonic() + job.deadline_seconds
        low, high = _SNAPSHOT_SECONDS
        interval = min(max(low, _SNAPSHOT_SHARE * self._budget_seconds), high)
        self._snapshot_interval = interval * (1 if self._is_shared else _SENDING_FACTOR)
        self._snapshot_due = self._snapshot_interval  # in seconds of this segment
        self._log, self._parser = (
            OutputLog(emit),
            ResultParser(job.program.metric, job.program.opponent),
        )
        self._untrained_opponents: set[str] = set()  # against which checkpoint 0 has a result
        self._pending: events.Checkpoint | None = None  # the latest result, until it is emitted
        self._result_seconds: float | None = None  # when the latest result came
        self._seconds_by_opponent: dict[str, float] = {}  # when the latest against each came
        stopwatch.resumed_seconds = self._start.train_seconds
        stopwatch.checkpoint = self._start.checkpoint

    @property
    def _seconds(self) -> float:
        """The training time so far in this segment."""
        return self._stopwatch.train_seconds() - self._start.train_seconds

    @property
    def _segment_budget(self) -> float:
        """The seconds from this segment's start to the end of its last stage."""
        return (self._fractions[self._end_stage] - self._start_fraction) * self._budget_seconds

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
        folder = Path(self._job.folder if self._is_shared else tempfile.mkdtemp(), FILES_FOLDER)
        if not saved or saved.state or not self._program.can_resume:
            unpack_folder(saved.state if saved else b"", folder)
        elif not self._is_shared and self._job.files:
            unpack_folder(self._job.files, folder)
        elif not folder.is_dir():
            raise events.UnusableSnapshot(f"the program's files are not in {self._job.folder}")
        try:
            yield folder
        finally:
            if not self._is_shared:
                self._send_folder(folder)

    def _send_folder(self, folder: Path) -> None:
        try:
            self._emit(events.ProgramOutput(files=pack_folder(folder)))
            shutil.rmtree(folder.parent, ignore_errors=True)
        except (ValueError, OSError) as error:
            kept = tempfile.mkdtemp(prefix="az-explore-files-", dir=os.environ.get(USER_TMPDIR))
            shutil.move(folder, kept)
            message = f"Its files stay in {kept} on {os.uname().nodename}: {error}\n"
            self._emit(events.ProgramOutput(message.encode()))

    def _train(self, folder: Path) -> None:
        """Runs the program to its end. Raises ValueError, with the reason, if it failed."""
        job, program, stopwatch = self._job, self._program, self._stopwatch
        seconds = max(0, self._segment_budget)
        built_in = {SEED: str(job.seed), BUDGET_SECONDS: f"{seconds:.12g}"}
        built_in |= {DIR: str(folder), RESUME_DIR: str(folder)}
        command = program.command_line({**job.parameters, **built_in})
        stopwatch.enter(events.Phase.TRAIN)
        cwd = Path(program.cwd) if Path(program.cwd).is_dir() else None
        stopwatch.children = processes = ProcessTree(command, cwd, program.needs.cores)
        stopwatch.checkpoint = self._start.checkpoint or 1
        try:
            was_stopped = self._follow(processes, folder, seconds + program.grace_seconds)
        finally:
            status = processes.close()
            stopwatch.report()
        if was_stopped and self._is_past_deadline:
            self._save_progress(folder)
            raise events.DeadlineReached
        last_result = self._ranked_result_seconds
        if self._parser.divergence:
            raise ValueError(f"it diverged: {self._parser.divergence}")
        if was_stopped and (last_result is None or last_result < self._seconds / 2):
            silence = f"no result in its last {self._seconds - (last_result or 0):.0f} s"
            raise ValueError(f"it hung: it was stopped after its budget and grace, with {silence}")
        if status and not was_stopped:
            raise ValueError(describe_exit(status, command[0]))
        # A program that was cut short may find too little time left for another result.
        has_earlier = self._start.stage_seconds and self._start.checkpoint > 1
        if last_result is None and (job.pause_at_checkpoint or not has_earlier):
            raise ValueError(self._parser.describe_absence())
        stage_seconds = seconds + self._start.stage_seconds  # a segment cut short counts no work
        stopwatch.on_progress(round(WORK_PER_TRIAL * stage_seconds / self._budget_seconds))
        if self._pending:
            self._emit_pending(self._end_stage if job.pause_at_checkpoint else stopwatch.checkpoint)

    @property
    def _ranked_result_seconds(self) -> float | None:
        """When the latest result came that the trial may be ranked by."""
        times = self._seconds_by_opponent
        if self._program.opponent:
            return times.get(self._program.opponent)
        return times.get(RANDOM, self._result_seconds)

    @property
    def _is_past_deadline(self) -> bool:
        """Whether the program should stop now, and spend the rest of its budget on another host."""
        has_budget = self._program.can_resume and self._seconds < self._segment_budget
        return has_budget and time.monotonic() >= self._deadline

    def _follow(self, processes: ProcessTree, folder: Path, limit_seconds: float) -> bool:
        """Reads the program's output until it ends, and returns whether it had to be stopped."""
        stopped_at: float | None = None
        while processes.is_running:
            limit = limit_seconds
            if self._result_seconds is None:
                limit = max(limit, self._program.patience_seconds)
            if stopped_at is None and (self._seconds >= limit or self._is_past_deadline):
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
            self._emit_if_allowed()  # a result that came too soon after others
            self._stopwatch.on_progress(0)
            is_due = self._snapshot_due <= self._seconds < self._segment_budget
            if is_due and self._program.can_resume:
                self._save_progress(folder)
        return stopped_at is not None

    def _save_progress(self, folder: Path) -> None:
        """Emits a snapshot in mid-stage, unless the files cannot be sent at present."""
        self._emit_if_allowed(is_forced=True)  # the files may be as new as that result
        stopwatch, start, began = self._stopwatch, self._start, self._seconds
        with suppress(ValueError, OSError):  # the program may be renaming a file
            state = b"" if self._is_shared else pack_folder(folder)
            stopwatch.report()
            seconds = start.train_seconds + began, start.stage_seconds + began
            resume_point = events.ResumePoint(stopwatch.checkpoint, start.iterations, *seconds)
            self._emit(events.Snapshot(resume_point, state, hashlib.sha256(state).hexdigest()))
        wait = max(self._snapshot_interval, _SENDING_FACTOR * (self._seconds - began))
        self._snapshot_due = self._seconds + wait

    def _on_result(self, printed: PrintedResult) -> None:
        stopwatch = self._stopwatch
        opponent = printed.opponent or self._program.opponent or RANDOM
        checkpoint = _checkpoint_of(printed, opponent, stopwatch.train_seconds())
        if printed.is_untrained and self._start.checkpoint <= 1 and self._result_seconds is None:
            if not self._snapshot and opponent not in self._untrained_opponents:
                self._emit(replace(checkpoint, train_seconds=0))
            self._untrained_opponents.add(opponent)
            return
        last_stage, stage = self._stage_at(self._result_seconds or 0), self._stage_at(self._seconds)
        pauses = bool(self._job.pause_at_checkpoint)
        if pauses and self._pending and self._stages_done < last_stage < stage:
            self._emit_pending(last_stage)  # that result turns out to be its stage's last
        self._pending = _superseding(checkpoint, self._pending) if self._pending else checkpoint
        self._result_seconds = self._seconds_by_opponent[opponent] = self._seconds
        self._emit_if_allowed()

    def _emit_if_allowed(self, *, is_forced: bool = False) -> None:
        """Emits the latest result of a job that does not pause, unless results come too fast."""
        number = self._stopwatch.checkpoint
        if not self._pending or self._job.pause_at_checkpoint:
            return
        is_allowed = number <= _FREE_CHECKPOINTS + _CHECKPOINTS_PER_SECOND * self._seconds
        is_new = self._stage_at(self._result_seconds or 0) > self._stages_done
        if is_new and (is_allowed or is_forced):
            self._emit_pending(number)
            if self._is_shared:  # so that the result is not lost, if it turns out to be the last
                self._snapshot_due = 0

    def _stage_at(self, seconds: float) -> int:
        """Returns the stage that the trial is in after `seconds` of this segment."""
        fraction = self._start_fraction + seconds / self._budget_seconds
        return min(bisect.bisect_left(self._fractions, fraction), self._end_stage)

    def _emit_pending(self, number: int) -> None:
        """Emits the latest result as checkpoint `number`, or the next if that one is taken."""
        assert self._pending
        self._stopwatch.checkpoint = number = max(number, self._stopwatch.checkpoint)
        self._stopwatch.report()
        self._emit(replace(self._pending, checkpoint=number))
        self._pending, self._stopwatch.checkpoint = None, number + 1

    def _take_snapshot(self, folder: Path) -> events.Snapshot:
        """Returns a snapshot. If the program cannot resume, it keeps only the count of stages."""
        self._stopwatch.enter(events.Phase.SNAPSHOT)
        state, seconds = b"", 0.0
        if self._program.can_resume:
            seconds = self._stopwatch.train_seconds()
            state = b"" if self._is_shared else pack_folder(folder)
        checkpoint = max(self._end_stage + 1, self._stopwatch.checkpoint)
        resume_point = events.ResumePoint(checkpoint, self._end_stage, seconds)
        return events.Snapshot(resume_point, state, hashlib.sha256(state).hexdigest())


def _checkpoint_of(printed: PrintedResult, opponent: str, seconds: float) -> events.Checkpoint:
    """Returns a result against `opponent`, after so many `seconds`, with no number yet."""
    results = {}
    if printed.counts:
        results[opponent] = (events.SideResult(events.EITHER_SIDE, *printed.counts, 0, 0),)
    readings = [
        events.CheckpointReading(events.METRIC, *each, 1) for each in printed.numbers.items()
    ]
    named = (opponent,) if printed.opponent else ()
    return events.Checkpoint(0, 0, 0, seconds, results, b"", readings, named_opponents=named)


def _superseding(later: events.Checkpoint, earlier: events.Checkpoint) -> events.Checkpoint:
    """Returns `later`, with what only `earlier` has if the two are against other opponents."""
    if not earlier.results.keys() - later.results.keys() or not later.results:
        return later
    readings = {reading.name: reading for reading in [*earlier.readings, *later.readings]}
    return replace(
        later,
        results={**earlier.results, **later.results},
        readings=list(readings.values()),
        named_opponents=tuple(dict.fromkeys(earlier.named_opponents + later.named_opponents)),
    )
