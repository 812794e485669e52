"""The programme of `run`: the agenda's runs, recorded as trials."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from engines.events import Checkpoint, Finding, Iteration, Job, Origin, Span
from engines.settings import Values
from explore.errors import InputError
from explore.space.space import Run, Space
from explore.store.origins import Origins
from explore.store.recorder import Recorder, Source
from explore.store.trials import Trial
from explore.sweep.agenda import Agenda
from explore.sweep.caps import Spend
from explore.sweep.programme import Submit
from explore.sweep.progress import Display, Progress
from measure.ledger import Account


class Trials:
    def __init__(
        self,
        space: Space,
        agenda: Agenda,
        recorder: Recorder,
        origins: Origins,
        display: Display,
        workers: int,
        usable: Callable[[float], float],
    ) -> None:
        """`usable` gives the part of the time until a cap that trials may take."""
        self._space, self._agenda, self._display, self._workers = space, agenda, display, workers
        self.recorder, self._usable, self.completed = recorder, usable, 0
        self._origins = origins
        self._next: tuple[Source, Origin] | None = None  # what the next run starts from
        self.running: list[_Attempt] = []
        self._spend, self._seconds_left = Spend(0, None), 0.0

    def has_more(self) -> bool:
        """That can start now. A run fails here if the trial that it starts from has failed."""
        while run := self._agenda.advance(self._origins.is_ready):
            try:
                found = self._origins.find(run)
                self._next = found and (found.source, found.origin())
                return True
            except InputError as error:
                self.finish(self._begin(self._space.job(self._agenda.take()), run), str(error))
        return False

    def fits(self, seconds: float) -> bool:
        return self._agenda.fits(self._usable(seconds))

    def start(self, submit: Submit) -> "_Attempt":
        job = self._space.job(run := self._agenda.take())
        source, origin = self._next or (None, None)
        submit(job := replace(job, origin=origin))  # first, so that it does not wait for the disk
        attempt = self._begin(job, run)
        if source:
            self.recorder.add_origin(attempt.trial, source)
        return attempt

    def _begin(self, job: Job, run: Run) -> "_Attempt":
        started, old_rules = time.monotonic(), job.origin.rules if job.origin else None
        self.running.append(_Attempt(self, self.recorder.begin(run, job.seed), started, old_rules))
        return self.running[-1]

    def show(self, spend: Spend, seconds_left: float) -> None:
        self._spend, self._seconds_left = spend, seconds_left
        self._display.update(self._progress)

    def finish(self, attempt: "_Attempt", failure: str | None) -> None:
        self.running.remove(attempt)
        self.recorder.end(attempt.trial, failure)
        self.completed += not failure
        seconds = None if failure else time.monotonic() - attempt.started
        self._agenda.finish(attempt.trial.run, seconds)
        self._display.trial_ended(attempt.trial, attempt.checkpoints, failure, self._progress())

    def _progress(self) -> Progress:
        agenda, now = self._agenda, time.monotonic()
        running = [(attempt.trial, now - attempt.started) for attempt in self.running]
        needed = agenda.seconds_left([seconds for _, seconds in running], self._workers)
        seconds_left = max(0, min(needed, self._seconds_left))
        return Progress(agenda.finished, agenda.total, self._spend, seconds_left, running)


@dataclass(eq=False)
class _Attempt:
    programme: Trials
    trial: Trial
    started: float
    old_rules: Values | None  # its origin's
    checkpoints: list[Checkpoint] = field(default_factory=list)  # the first and the latest

    def account(self, span: Span) -> Account:
        return Account(span.phase.value, self.trial.number, self.trial.attempt, span.checkpoint)

    def record(self, event: Finding) -> None:
        if isinstance(event, Iteration):
            self.programme.recorder.add_iteration(self.trial, event)
        elif isinstance(event, Checkpoint):
            self.programme.recorder.add_checkpoint(self.trial, event, self.old_rules)
            self.checkpoints[1:] = [event]

    def end(self, failure: str | None) -> None:
        self.programme.finish(self, failure)

    def pause(self) -> None:
        self.programme.recorder.pause(self.trial)
