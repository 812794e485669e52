"""Outposts that send what real ones would, from a recording of one trial, and compute nothing."""

import pickle
import random
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from engines.events import (
    Bookmark,
    Checkpoint,
    Ended,
    Event,
    Iteration,
    Phase,
    Snapshot,
    Span,
    TrialJob,
)
from engines.training.snapshots import spacing
from explore.cluster.messages import (
    Dismiss,
    Gauge,
    Hello,
    Order,
    ReadMeter,
    Report,
    Start,
    Submit,
    Welcome,
)
from explore.sweep.safeguards import Vitals
from measure.hardware import Hardware
from measure.meter import ESTIMATED, Reading
from measure.node import Node

SEATS = 50  # on each host
_WATTS = 400


class Sample(NamedTuple):
    """Of a real trial's events."""

    iteration: Iteration
    iteration_seconds: float
    checkpoint: Checkpoint
    snapshot: Snapshot


@dataclass
class _Trial:
    job: TrialJob
    sample: Sample
    began: float
    reported: float
    checkpoint: int = 0
    iterations: int = 0
    saved: float = 0.0

    def __post_init__(self) -> None:
        self.saved = self.reported - self.began - random.uniform(0, 60)
        self.iterations = int((self.reported - self.began) / self.sample.iteration_seconds)
        self.end = self.began + (self.job.budget.seconds or 0)

    def events(self, now: float) -> list[Event]:
        """Since it last reported."""
        sample, seconds, cpu = self.sample, now - self.began, (now - self.reported) / 2
        train = Span(Phase.TRAIN, self.checkpoint, self.reported, now, cpu, 1000, share=0.5)
        events: list[Event] = [replace(train, others=(replace(train, phase=Phase.SELF_PLAY),))]
        self.reported = now
        while self.iterations < seconds // sample.iteration_seconds:
            self.iterations += 1
            events.append(replace(sample.iteration, iteration=self.iterations))
        marks, used = [0, *self.job.evaluation.marks()], self.job.budget.share_used(seconds, 0)
        while self.checkpoint < len(marks) and used >= marks[self.checkpoint]:
            events.append(replace(sample.checkpoint, checkpoint=self.checkpoint))
            self.checkpoint += 1
        if self.checkpoint == len(marks):
            return [*events, Ended()]
        size = len(sample.snapshot.state)
        if seconds - self.saved >= spacing(seconds, size, self.job.num_workers):
            self.saved, bookmark = seconds, Bookmark(self.checkpoint, self.iterations, seconds)
            events.append(replace(sample.snapshot, bookmark=bookmark))
        return events


@dataclass
class Mimic:
    """Each worker's first trial is taken up at a random point, so that they end at an even pace."""

    ticket: str
    sample: Sample
    events: int = 0  # sent so far
    waits: list[float] = field(default_factory=list)  # from a trial's end to the next job
    has_ended: bool = False
    trials: dict[int, _Trial] = field(default_factory=dict)
    _idle_since: dict[int, float] = field(default_factory=dict)
    _ready: list[int] = field(default_factory=list)
    _interval: float = 1.0
    _due: float = float("inf")
    _is_dismissed: bool = False

    def hello(self) -> bytes:
        node = Node(self.ticket, Hardware("a mimic", SEATS), SEATS)
        names = [self.ticket] * 4
        return pickle.dumps(Hello._make([*names, node, time.monotonic(), None, float("inf")]))

    def obey(self, order: Order) -> None:
        now = time.monotonic()
        match order:
            case Welcome():
                self._interval = order.interval
            case ReadMeter():
                self._due = now + random.uniform(0, self._interval)
            case Start(worker):
                self._ready.append(worker)
            case Submit(worker, TrialJob() as job):
                if is_later := worker in self._idle_since:
                    self.waits.append(now - self._idle_since[worker])
                done = 0 if is_later else random.uniform(0, job.budget.seconds or 0)
                self.trials[worker] = _Trial(job, self.sample, now - done, now)
            case Dismiss():
                self._is_dismissed, self._due = True, now

    def report(self) -> bytes | None:
        now, gauge = time.monotonic(), None
        events: list[tuple[int, Event]] = [(worker, Ended()) for worker in self._ready]
        self._ready.clear()
        if now >= self._due:
            reading = Reading(now, {"cpu": _WATTS * now}, SEATS * now, 0)
            gauge, self._due = Gauge(reading, {"cpu": ESTIMATED}), now + self._interval
        for worker, trial in list(self.trials.items()):
            if gauge or now >= trial.end:
                events += [(worker, event) for event in trial.events(now)]
                if isinstance(events[-1][1], Ended):
                    self._idle_since[worker] = self.trials.pop(worker).end
        if self.has_ended or not (events or gauge):
            return None
        self.events, self.has_ended = self.events + len(events), self._is_dismissed
        vitals = dict.fromkeys(self.trials if gauge else (), Vitals(2**29, now))
        farewell = "it was dismissed" if self.has_ended else None
        return pickle.dumps(Report(self.ticket, now, events, vitals, gauge, [], farewell))
