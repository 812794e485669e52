"""Fake node managers, which replay one real trial's events to a driver and compute nothing."""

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
from explore.cluster.node_manager import (
    SHUT_DOWN_BY_DRIVER,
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
from measure.meter import MeterReading
from measure.node import Hardware, Node
from measure.power import ESTIMATED

SLOTS = 50  # on each host
_WATTS = 400


class SampleEvents(NamedTuple):
    """One event of each kind from a real trial, and the time that its iterations took."""

    iteration: IterationStats
    iteration_seconds: float
    checkpoint: Checkpoint
    snapshot: Snapshot


@dataclass
class _Trial:
    job: TrialJob
    sample: SampleEvents
    start: float
    reported_until: float
    checkpoint: int = 0
    iterations: int = 0
    snapshot_seconds: float = 0.0  # of training, at the latest snapshot

    def __post_init__(self) -> None:
        self.snapshot_seconds = self.reported_until - self.start - random.uniform(0, 60)
        self.iterations = int((self.reported_until - self.start) / self.sample.iteration_seconds)
        self.end = self.start + (self.job.budget.seconds or 0)

    def events(self, now: float) -> list[Event]:
        """Returns the events since the previous call."""
        sample, seconds, cpu = self.sample, now - self.start, (now - self.reported_until) / 2
        train = PhaseSpan(
            Phase.TRAIN, self.checkpoint, self.reported_until, now, cpu, 1000, share=0.5
        )
        events: list[Event] = [replace(train, others=(replace(train, phase=Phase.SELF_PLAY),))]
        self.reported_until = now
        while self.iterations < seconds // sample.iteration_seconds:
            self.iterations += 1
            events.append(replace(sample.iteration, iteration=self.iterations))
        fractions = [0, *self.job.evaluation.checkpoint_fractions()]
        used = self.job.budget.fraction_used(seconds, 0)
        while self.checkpoint < len(fractions) and used >= fractions[self.checkpoint]:
            events.append(replace(sample.checkpoint, checkpoint=self.checkpoint))
            self.checkpoint += 1
        if self.checkpoint == len(fractions):
            return [*events, JobEnded()]
        size = len(sample.snapshot.state)
        if seconds - self.snapshot_seconds >= snapshot_interval_seconds(
            seconds, size, self.job.num_workers
        ):
            self.snapshot_seconds, resume_point = (
                seconds,
                ResumePoint(self.checkpoint, self.iterations, seconds),
            )
            events.append(replace(sample.snapshot, resume_point=resume_point))
        return events


@dataclass
class FakeManager:
    """A manager of `SLOTS` workers, with a meter that draws constant power.

    Each worker's first trial starts at a random point, so that trials end at an even rate.
    """

    token: str
    sample: SampleEvents
    events: int = 0  # sent so far
    waits: list[float] = field(default_factory=list)  # from a trial's end to the next job
    has_ended: bool = False
    trials: dict[int, _Trial] = field(default_factory=dict)
    _idle_since: dict[int, float] = field(default_factory=dict)
    _ready: list[int] = field(default_factory=list)
    _report_seconds: float = 1.0
    _due_time: float = float("inf")
    _is_shutting_down: bool = False

    def register(self) -> bytes:
        """Returns the pickled `Register` message."""
        node = Node(self.token, Hardware("a fake processor", SLOTS), SLOTS)
        names = [self.token] * 4
        return pickle.dumps(Register._make([*names, node, time.monotonic(), None, float("inf")]))

    def execute(self, command: ManagerCommand) -> None:
        """Acts on one of the driver's commands."""
        now = time.monotonic()
        match command:
            case Configure():
                self._report_seconds = command.report_seconds
            case ReadMeter():
                self._due_time = now + random.uniform(0, self._report_seconds)
            case StartWorker(worker):
                self._ready.append(worker)
            case SubmitJob(worker, TrialJob() as job):
                if is_later := worker in self._idle_since:
                    self.waits.append(now - self._idle_since[worker])
                done = 0 if is_later else random.uniform(0, job.budget.seconds or 0)
                self.trials[worker] = _Trial(job, self.sample, now - done, now)
            case Shutdown():
                self._is_shutting_down, self._due_time = True, now

    def report(self) -> bytes | None:
        """Returns a pickled `ManagerReport`, or None if there is nothing to report."""
        now, meter_sample = time.monotonic(), None
        events: list[tuple[int, Event]] = [(worker, JobEnded()) for worker in self._ready]
        self._ready.clear()
        if now >= self._due_time:
            reading = MeterReading(now, {"cpu": _WATTS * now}, SLOTS * now, 0)
            meter_sample, self._due_time = (
                MeterSample(reading, {"cpu": ESTIMATED}),
                now + self._report_seconds,
            )
        for worker, trial in list(self.trials.items()):
            if meter_sample or now >= trial.end:
                events += [(worker, event) for event in trial.events(now)]
                if isinstance(events[-1][1], JobEnded):
                    self._idle_since[worker] = self.trials.pop(worker).end
        if self.has_ended or not (events or meter_sample):
            return None
        self.events, self.has_ended = self.events + len(events), self._is_shutting_down
        process_stats = dict.fromkeys(self.trials if meter_sample else (), ProcessStats(2**29, now))
        exit_reason = SHUT_DOWN_BY_DRIVER if self.has_ended else None
        return pickle.dumps(
            ManagerReport(self.token, now, events, process_stats, meter_sample, [], exit_reason)
        )
