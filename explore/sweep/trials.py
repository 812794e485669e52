"""The programme of `run`: the agenda's runs, recorded as trials."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from engines.events import (
    Bookmark,
    Checkpoint,
    CommandJob,
    Ended,
    Finding,
    Iteration,
    Output,
    RunJob,
    Snapshot,
    Span,
    TrialJob,
)
from engines.settings import Values
from explore.errors import InputError
from explore.space.space import Run
from explore.store.location import make_folder
from explore.store.origins import Origins
from explore.store.outputs import keep_output
from explore.store.recorder import Recorder, Source
from explore.store.trials import Trial
from explore.sweep.agenda import Agenda
from explore.sweep.caps import Spend
from explore.sweep.programme import Submit
from explore.sweep.progress import Display, Progress
from measure.ledger import Account

OMENS = 5  # if so many of a call's first trials fail, and none is complete, no more are started
_FLUSH_SECONDS = 1


class Trials:
    def __init__(
        self,
        agenda: Agenda,
        recorder: Recorder,
        origins: Origins,
        display: Display,
        workers: int,
        usable: Callable[[float], float],
        snapshot_seconds: float | None,
    ) -> None:
        """`usable` gives the part of the time until a cap that trials may take."""
        self._agenda, self._display, self._workers = agenda, display, workers
        self.recorder, self._usable, self.completed = recorder, usable, 0
        self._origins, self._snapshot_seconds = origins, snapshot_seconds
        self._next: tuple[RunJob, Source | None]  # with what it starts from
        self.running: list[_Attempt] = []
        self._omens: dict[int, bool] = {}  # the first trials, and whether each has failed
        self.spend, self._seconds_left = Spend(0, None), 0.0
        self._flush_due = 0.0

    @property
    def is_hopeless(self) -> bool:
        """It goes by the order of starting, because failures tend to end first."""
        return not self.completed and sum(self._omens.values()) == OMENS

    @property
    def is_busy(self) -> bool:
        return bool(self.running) or self._agenda.is_busy

    def has_more(self) -> bool:
        """That can start now. A run fails here if the trial that it starts from has failed."""
        while not self.is_hopeless and (run := self._agenda.advance(self._origins.is_ready)):
            try:
                is_under_way = self.recorder.bookmark(run).iterations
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
        return self._agenda.fits(self.recorder.bookmark)

    def start(self, submit: Submit) -> "_Attempt":
        run, (job, source) = self._agenda.take(), self._next
        snapshot = self.recorder.snapshot(run)
        if isinstance(job, CommandJob):
            make_folder(folder := self.recorder.folder(run).resolve())
            job = replace(job, folder=str(folder))
            old_rules = None
        else:
            job = replace(job, snapshot_seconds=self._snapshot_seconds)
            old_rules = job.origin.rules if job.origin else None
        # First, so that the worker does not wait for our writes.
        submit(replace(job, snapshot=snapshot))
        attempt = self._begin(run, old_rules)
        if source:
            self.recorder.add_origin(attempt.trial, source)
        return attempt

    def _begin(self, run: Run, old_rules: Values | None) -> "_Attempt":
        started, bookmark = time.monotonic(), self.recorder.bookmark(run)
        is_retry = (earlier := self.recorder.trials.get(run.key)) and earlier.is_finished
        trial = self.recorder.begin(run)
        if len(self._omens) < OMENS and not is_retry:  # whose failing again would tell nothing
            self._omens[trial.number] = False
        self.running.append(_Attempt(self, trial, started, bookmark, old_rules))
        return self.running[-1]

    def show(self, spend: Spend, seconds_left: float) -> None:
        self.spend, self._seconds_left = spend, seconds_left
        self._agenda.allow(self._usable(seconds_left))
        self._display.update(self._progress)
        if time.monotonic() >= self._flush_due:
            self.recorder.flush()
            self._flush_due = time.monotonic() + _FLUSH_SECONDS

    def finish(self, attempt: "_Attempt", failure: str | None) -> None:
        self.recorder.end(attempt.trial, failure)
        self._retire(attempt, failure)

    def set_aside(self, attempt: "_Attempt") -> None:
        """It has come to the stop that it was given."""
        self.recorder.pause(attempt.trial)
        self.running.remove(attempt)
        self._agenda.finish(attempt.trial.run, None)
        self._display.trial_paused(attempt.trial, attempt.checkpoints, self._progress())

    def lose(self, attempt: "_Attempt", reason: str) -> None:
        if failure := self.recorder.lose(attempt.trial, reason):
            self._retire(attempt, failure)
        else:
            self._put_back(attempt, reason)

    def hand_on(self, attempt: "_Attempt") -> None:
        self.recorder.pause(attempt.trial)
        self._put_back(attempt, "its job's wall time is nearly over")

    def _put_back(self, attempt: "_Attempt", reason: str) -> None:
        self.running.remove(attempt)
        self._agenda.put_back(run := attempt.trial.run)
        self._display.trial_lost(attempt.trial, reason, self.recorder.bookmark(run))

    def _retire(self, attempt: "_Attempt", failure: str | None) -> None:
        self.running.remove(attempt)
        self.completed += not failure
        if attempt.trial.number in self._omens:
            self._omens[attempt.trial.number] = bool(failure)
        is_whole = not failure and not attempt.bookmark.iterations
        self._agenda.finish(
            attempt.trial.run, time.monotonic() - attempt.started if is_whole else None
        )
        self._display.trial_ended(attempt.trial, attempt.checkpoints, failure, self._progress())

    def _progress(self) -> Progress:
        agenda, now = self._agenda, time.monotonic()
        running = [(a.trial, a.bookmark.train_seconds + now - a.started) for a in self.running]
        needed = agenda.seconds_left([seconds for _, seconds in running], self._workers)
        seconds_left = max(0, min(needed, self._seconds_left))
        return Progress(agenda.finished, agenda.total, self.spend, seconds_left, running)


@dataclass(eq=False)
class _Attempt:
    programme: Trials
    trial: Trial
    started: float
    bookmark: Bookmark  # where it took the trial up
    old_rules: Values | None  # its origin's
    checkpoints: list[Checkpoint] = field(default_factory=list)  # the first and the latest
    is_saved: bool = False  # whether its latest finding was a snapshot

    def account(self, span: Span) -> Account:
        return Account(span.phase.value, self.trial.number, self.trial.attempt, span.checkpoint)

    def record(self, event: Finding) -> None:
        recorder, self.is_saved = self.programme.recorder, isinstance(event, Snapshot)
        match event:
            case Iteration():
                recorder.add_iteration(self.trial, event)
            case Output():
                keep_output(recorder.folder(self.trial.run), self.trial.attempt, event)
            case Snapshot():
                recorder.add_snapshot(self.trial, event)
            case Checkpoint():
                recorder.add_checkpoint(self.trial, event, self.old_rules)
                self.checkpoints[1:] = [event]

    def end(self, ending: Ended) -> None:
        if ending.failure and ending.blames_snapshot:
            self.programme.recorder.snapshots.drop(self.trial)
            self.lose(ending.failure)
        elif ending.is_lease_over:
            self.programme.hand_on(self)
        elif self.is_saved and not ending.failure:
            self.programme.set_aside(self)
        else:
            self.programme.finish(self, ending.failure)

    def lose(self, reason: str) -> None:
        self.programme.lose(self, reason)

    def pause(self) -> None:
        self.programme.recorder.pause(self.trial)
