"""The programme of `run`: the agenda's runs, recorded as trials."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from engines.events import (
    Checkpoint,
    IterationStats,
    JobEnded,
    PhaseSpan,
    ProgramOutput,
    ResultEvent,
    ResumePoint,
    Snapshot,
)
from engines.jobs import CommandJob, RunJob, TrialJob
from engines.settings import Values
from explore.errors import InputError
from explore.space.space import Run
from explore.store.artifacts import save_output
from explore.store.filesystem import make_folder
from explore.store.origins import OriginResolver
from explore.store.queries import MAX_LOST_ATTEMPTS, CheckpointKey, StoredTrial
from explore.store.writer import StudyWriter
from explore.sweep.driver import Submit
from explore.sweep.limits import Spend
from explore.sweep.progress import ProgressDisplay, SweepProgress
from explore.sweep.scheduler import AdaptiveScheduler, TrialScheduler
from measure.ledger import Account

MAX_INITIAL_FAILURES = (
    5  # if so many of a call's first trials fail, and none is complete, no more are started
)
_FLUSH_SECONDS = 1


class TrialSource:
    def __init__(
        self,
        agenda: TrialScheduler,
        writer: StudyWriter,
        origins: OriginResolver,
        display: ProgressDisplay,
        workers: int,
        usable: Callable[[float], float],
        snapshot_seconds: float | None,
    ) -> None:
        """`usable` gives the part of the time until a cap that trials may take."""
        self._agenda, self._display, self._workers = agenda, display, workers
        self.writer, self._usable, self.completed = writer, usable, 0
        self._origins, self._snapshot_seconds = origins, snapshot_seconds
        self._next: tuple[RunJob, CheckpointKey | None]  # with what it starts from
        self.running: list[_Attempt] = []
        self._omens: dict[int, bool] = {}  # the first trials, and whether each has failed
        self.spend, self._seconds_left = Spend(0, None), 0.0
        self._flush_due = 0.0

    @property
    def is_hopeless(self) -> bool:
        """It goes by the order of starting, because failures tend to end first."""
        return not self.completed and sum(self._omens.values()) == MAX_INITIAL_FAILURES

    @property
    def is_busy(self) -> bool:
        return bool(self.running) or self._agenda.is_busy

    def has_more(self) -> bool:
        """That can start now. A run fails here if the trial that it starts from has failed."""
        while not self.is_hopeless and (run := self._agenda.advance(self._origins.is_ready)):
            try:
                is_under_way = self.writer.resume_point(run).iterations
                found = None if is_under_way else self._origins.find(run)
                job = self._agenda.job(run)
                if found and isinstance(job, TrialJob):
                    job = replace(job, origin=found.origin())
                self._next = job, found.source if found else None
                return True
            except InputError as error:
                self.finish(self._begin(self._agenda.take(), None), str(error))
        return False

    def wants(self, most: int) -> int:
        return self._agenda.waiting(most)

    def fits(self, seconds: float) -> bool:
        self._agenda.allow(self._usable(seconds))
        return self._agenda.fits(self.writer.resume_point)

    def start(self, submit: Submit) -> "_Attempt":
        run, (job, source) = self._agenda.take(), self._next
        snapshot = self.writer.snapshot(run)
        if isinstance(job, CommandJob):
            make_folder(folder := self.writer.folder(run).resolve())
            job = replace(job, folder=str(folder))
            old_rules = None
        else:
            job = replace(job, snapshot_seconds=self._snapshot_seconds)
            old_rules = job.origin.rules if job.origin else None
        # First, so that the worker does not wait for our writes.
        submit(replace(job, snapshot=snapshot))
        attempt = self._begin(run, old_rules)
        if source:
            self.writer.add_origin(attempt.trial, source)
        return attempt

    def _begin(self, run: Run, old_rules: Values | None) -> "_Attempt":
        started, resume_point = time.monotonic(), self.writer.resume_point(run)
        is_retry = (earlier := self.writer.trials.get(run.key)) and earlier.is_finished
        trial = self.writer.begin(run)
        if (
            len(self._omens) < MAX_INITIAL_FAILURES and not is_retry
        ):  # whose failing again would tell nothing
            self._omens[trial.number] = False
        self.running.append(_Attempt(self, trial, started, resume_point, old_rules))
        return self.running[-1]

    def show(self, spend: Spend, seconds_left: float) -> None:
        self.spend, self._seconds_left = spend, seconds_left
        self._agenda.allow(self._usable(seconds_left))
        self._display.update(self._progress)
        if time.monotonic() >= self._flush_due:
            self.writer.flush()
            self._flush_due = time.monotonic() + _FLUSH_SECONDS

    def finish(self, attempt: "_Attempt", failure: str | None) -> None:
        self.writer.end(attempt.trial, failure)
        self._retire(attempt, failure)

    def set_aside(self, attempt: "_Attempt") -> None:
        """It has come to the stop that it was given."""
        self.writer.pause(attempt.trial)
        self.running.remove(attempt)
        self._agenda.finish(attempt.trial.run, None)
        self._display.trial_paused(attempt.trial, attempt.checkpoints, self._progress())

    def lose(self, attempt: "_Attempt", reason: str) -> None:
        if failure := self.writer.lose(attempt.trial, reason):
            self._retire(attempt, failure)
        else:
            self._put_back(attempt, reason)

    def hand_on(self, attempt: "_Attempt") -> None:
        self.writer.pause(attempt.trial)
        self._put_back(attempt, "its job's wall time is nearly over")

    def _put_back(self, attempt: "_Attempt", reason: str) -> None:
        self.running.remove(attempt)
        self._agenda.put_back(run := attempt.trial.run)
        self._display.trial_lost(attempt.trial, reason, self.writer.resume_point(run))

    def _retire(self, attempt: "_Attempt", failure: str | None) -> None:
        self.running.remove(attempt)
        self.completed += not failure
        if attempt.trial.number in self._omens:
            self._omens[attempt.trial.number] = bool(failure)
        is_whole = not failure and not attempt.resume_point.iterations
        self._agenda.finish(
            attempt.trial.run, time.monotonic() - attempt.started if is_whole else None
        )
        self._display.trial_ended(attempt.trial, attempt.checkpoints, failure, self._progress())

    def _progress(self) -> SweepProgress:
        agenda, now = self._agenda, time.monotonic()
        running = [(a.trial, a.resume_point.train_seconds + now - a.started) for a in self.running]
        needed = agenda.seconds_left([seconds for _, seconds in running], self._workers)
        seconds_left = max(0, min(needed, self._seconds_left))
        return SweepProgress(agenda.finished, agenda.total, self.spend, seconds_left, running)


@dataclass(eq=False)
class _Attempt:
    programme: TrialSource
    trial: StoredTrial
    started: float
    resume_point: ResumePoint  # where it took the trial up
    old_rules: Values | None  # its origin's
    checkpoints: list[Checkpoint] = field(default_factory=list)  # the first and the latest
    is_saved: bool = False  # whether its latest finding was a snapshot

    def account(self, span: PhaseSpan) -> Account:
        return Account(span.phase.value, self.trial.number, self.trial.attempt, span.checkpoint)

    def record(self, event: ResultEvent) -> None:
        writer, self.is_saved = self.programme.writer, isinstance(event, Snapshot)
        match event:
            case IterationStats():
                writer.add_iteration(self.trial, event)
            case ProgramOutput():
                save_output(writer.folder(self.trial.run), self.trial.attempt, event)
            case Snapshot():
                writer.add_snapshot(self.trial, event)
            case Checkpoint():
                writer.add_checkpoint(self.trial, event, self.old_rules)
                self.checkpoints[1:] = [event]

    def end(self, ending: JobEnded) -> None:
        if ending.failure and ending.is_snapshot_unusable:
            self.programme.writer.snapshots.drop(self.trial)
            self.lose(ending.failure)
        elif ending.is_deadline_reached:
            self.programme.hand_on(self)
        elif self.is_saved and not ending.failure:
            self.programme.set_aside(self)
        else:
            self.programme.finish(self, ending.failure)

    def lose(self, reason: str) -> None:
        self.programme.lose(self, reason)

    def pause(self) -> None:
        self.programme.writer.pause(self.trial)


# The programme of a strategy's later looks: more of a checkpoint's games, charged to its trial.


class EvaluationSource:
    def __init__(
        self, campaign: AdaptiveScheduler, writer: StudyWriter, display: ProgressDisplay
    ) -> None:
        self.campaign, self.writer, self._display = campaign, writer, display
        self._losses = Counter[int]()

    def has_more(self) -> bool:
        while (step := self.campaign.step) and step.look:
            try:
                self._next = self.campaign.evaluation_job(step)
                return True
            except InputError as error:  # weights may be deleted to save room
                self.fail(self.writer.trials[self.campaign.take().key], str(error))
        return False

    def wants(self, most: int) -> int:
        return self.campaign.waiting(most)

    def fits(self, seconds: float) -> bool:
        return seconds > 0

    def start(self, submit: Submit) -> "_Retest":
        submit(self._next)
        return _Retest(self, self.writer.trials[self.campaign.take().key])

    def show(self, spend: Spend, seconds_left: float) -> None:
        pass

    def lose(self, trial: StoredTrial, reason: str) -> None:
        self._losses[trial.number] += 1
        if self._losses[trial.number] < MAX_LOST_ATTEMPTS:
            self.campaign.put_back(trial.run)
        else:
            self.fail(trial, reason)

    def fail(self, trial: StoredTrial, failure: str) -> None:
        self._display.notify(f"trial {trial.number} could not play more games: {failure}")
        self.campaign.end_looks(trial.run)


@dataclass
class _Retest:
    programme: EvaluationSource
    trial: StoredTrial

    def account(self, span: PhaseSpan) -> Account:
        return Account(span.phase.value, self.trial.number, self.trial.attempt, span.checkpoint)

    def record(self, event: ResultEvent) -> None:
        if isinstance(event, Checkpoint):
            self.programme.writer.add_games(self.trial, event)

    def end(self, ending: JobEnded) -> None:
        if ending.failure:
            self.programme.fail(self.trial, ending.failure)
        else:
            self.programme.campaign.finish(self.trial.run, None)

    def lose(self, reason: str) -> None:
        self.programme.lose(self.trial, reason)

    def pause(self) -> None:
        pass
