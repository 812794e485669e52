"""The programme of `run`: the agenda's runs, recorded as trials."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from engines.events import Checkpoint, Finding, Iteration, Span
from explore.space.space import Space
from explore.store.recorder import Recorder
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
        display: Display,
        workers: int,
        usable: Callable[[float], float],
    ) -> None:
        """`usable` gives the part of the time until a cap that trials may take."""
        self._space, self._agenda, self._display, self._workers = space, agenda, display, workers
        self.recorder, self._usable, self.completed = recorder, usable, 0
        self.running: list[_Attempt] = []
        self._spend, self._seconds_left = Spend(0, None), 0.0

    def has_more(self) -> bool:
        return self._agenda.waiting(1) > 0

    def fits(self, seconds: float) -> bool:
        return self._agenda.fits(self._usable(seconds))

    def start(self, submit: Submit) -> "_Attempt":
        run, started = self._agenda.take(), time.monotonic()
        job = self._space.job(run)
        submit(job)  # first, so that the worker does not wait for the disk
        self.running.append(_Attempt(self, self.recorder.begin(run, job.seed), started))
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
    checkpoints: list[Checkpoint] = field(default_factory=list)  # the first and the latest

    def account(self, span: Span) -> Account:
        return Account(span.phase.value, self.trial.number, self.trial.attempt, span.checkpoint)

    def record(self, event: Finding) -> None:
        if isinstance(event, Iteration):
            self.programme.recorder.add_iteration(self.trial, event)
        elif isinstance(event, Checkpoint):
            self.programme.recorder.add_checkpoint(self.trial, event)
            self.checkpoints[1:] = [event]

    def end(self, failure: str | None) -> None:
        self.programme.finish(self, failure)

    def pause(self) -> None:
        self.programme.recorder.pause(self.trial)
