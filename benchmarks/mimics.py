"""Outposts that send what real ones would, from a recording of one trial, and compute nothing."""

import pickle
import random
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from engines.alphazero.snapshots import snapshot_interval_seconds
from engines.events import (
    Checkpoint,
    Event,
    IterationStats,
    JobEnded,
    Phase,
    PhaseSpan,
    ResumePoint,
    Snapshot,
)
from engines.jobs import TrialJob
from explore.cluster.protocol import (
    Configure,
    ManagerCommand,
    ManagerReport,
    MeterSample,
    ReadMeter,
    Register,
    Shutdown,
    StartWorker,
    SubmitJob,
)
from explore.sweep.executor import ProcessStats
from measure.meter import ESTIMATED, MeterReading
from measure.node import Hardware, Node

SEATS = 50  # on each host
_WATTS = 400


class Sample(NamedTuple):
    """Of a real trial's events."""

    iteration: IterationStats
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
        train = PhaseSpan(Phase.TRAIN, self.checkpoint, self.reported, now, cpu, 1000, share=0.5)
        events: list[Event] = [replace(train, others=(replace(train, phase=Phase.SELF_PLAY),))]
        self.reported = now
        while self.iterations < seconds // sample.iteration_seconds:
            self.iterations += 1
            events.append(replace(sample.iteration, iteration=self.iterations))
        marks, used = [0, *self.job.evaluation.marks()], self.job.budget.fraction_used(seconds, 0)
        while self.checkpoint < len(marks) and used >= marks[self.checkpoint]:
            events.append(replace(sample.checkpoint, checkpoint=self.checkpoint))
            self.checkpoint += 1
        if self.checkpoint == len(marks):
            return [*events, JobEnded()]
        size = len(sample.snapshot.state)
        if seconds - self.saved >= snapshot_interval_seconds(seconds, size, self.job.num_workers):
            self.saved, resume_point = (
                seconds,
                ResumePoint(self.checkpoint, self.iterations, seconds),
            )
            events.append(replace(sample.snapshot, resume_point=resume_point))
        return events


@dataclass
class Mimic:
    """Each worker's first trial is taken up at a random point, so that they end at an even pace."""

    token: str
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
        node = Node(self.token, Hardware("a mimic", SEATS), SEATS)
        names = [self.token] * 4
        return pickle.dumps(Register._make([*names, node, time.monotonic(), None, float("inf")]))

    def obey(self, order: ManagerCommand) -> None:
        now = time.monotonic()
        match order:
            case Configure():
                self._interval = order.interval
            case ReadMeter():
                self._due = now + random.uniform(0, self._interval)
            case StartWorker(worker):
                self._ready.append(worker)
            case SubmitJob(worker, TrialJob() as job):
                if is_later := worker in self._idle_since:
                    self.waits.append(now - self._idle_since[worker])
                done = 0 if is_later else random.uniform(0, job.budget.seconds or 0)
                self.trials[worker] = _Trial(job, self.sample, now - done, now)
            case Shutdown():
                self._is_dismissed, self._due = True, now

    def report(self) -> bytes | None:
        now, meter_sample = time.monotonic(), None
        events: list[tuple[int, Event]] = [(worker, JobEnded()) for worker in self._ready]
        self._ready.clear()
        if now >= self._due:
            reading = MeterReading(now, {"cpu": _WATTS * now}, SEATS * now, 0)
            meter_sample, self._due = MeterSample(reading, {"cpu": ESTIMATED}), now + self._interval
        for worker, trial in list(self.trials.items()):
            if meter_sample or now >= trial.end:
                events += [(worker, event) for event in trial.events(now)]
                if isinstance(events[-1][1], JobEnded):
                    self._idle_since[worker] = self.trials.pop(worker).end
        if self.has_ended or not (events or meter_sample):
            return None
        self.events, self.has_ended = self.events + len(events), self._is_dismissed
        process_stats = dict.fromkeys(self.trials if meter_sample else (), ProcessStats(2**29, now))
        exit_reason = "it was dismissed" if self.has_ended else None
        return pickle.dumps(
            ManagerReport(self.token, now, events, process_stats, meter_sample, [], exit_reason)
        )
