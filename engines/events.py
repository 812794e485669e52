"""What goes into a worker, and the stream of events that comes out.

All are small picklable records, so a trial can run in another process with no disk in common.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeAlias

EITHER_SIDE = -1  # in a result that does not tell them apart


class ResumePoint(NamedTuple):
    """How far a trial has come."""

    checkpoint: int = 0  # the next
    iterations: int = 0
    train_seconds: float = 0.0


@dataclass
class Snapshot:
    """All that a trial needs to go on from the end of an iteration."""

    resume_point: ResumePoint
    state: bytes  # the trial that goes on from it empties this, to free the memory
    digest: str  # of the state as it was made


class JobFailure(Exception):
    """Its text is all that there is to say."""


class DeadlineReached(Exception):
    """The trial has left a snapshot, and can go on elsewhere."""


class UnusableSnapshot(Exception):
    """The trial can still be run from its start."""


class Phase(StrEnum):
    STARTUP = "startup"  # imports and compilation
    SETUP = "setup"  # building one trial's network
    SELF_PLAY = "self_play"
    TRAIN = "train"
    GATE = "gate"
    EVALUATE = "evaluate"
    SNAPSHOT = "snapshot"
    STALLED = "stalled"  # the process was suspended, or had hung
    THINK = "think"  # a search player's own moves in its evaluation
    PROBE = "probe"  # timing a moment of each of the above
    CONFIRMATION = "confirmation"  # a leader's fresh games
    LADDER = "ladder"
    TRANSFER = "transfer"  # the best design's games under rules that it was not trained on


BUDGETED_PHASES = (Phase.SELF_PLAY, Phase.TRAIN, Phase.GATE)


@dataclass(frozen=True)
class PhaseSpan:
    """A stretch of time in one phase. Times are the host's `time.monotonic`."""

    phase: Phase
    checkpoint: int  # the checkpoint that this work leads to
    start: float
    end: float
    cpu_seconds: float
    work: int  # positions evaluated, samples trained on, or games simulated
    cores: int = 1  # that its job holds
    share: float = 1.0  # of those cores' time, which went on this phase
    others: tuple["PhaseSpan", ...] = ()  # the rest of that time

    @property
    def parts(self) -> tuple["PhaseSpan", ...]:
        return self, *self.others


@dataclass(frozen=True)
class IterationStats:
    """Diagnostics of one round of self-play, training and gating."""

    iteration: int
    games: int
    samples: int
    game_plies: float  # mean
    draw_share: float
    policy_loss: float
    value_loss: float
    policy_entropy: float  # of the network's policy on the training samples, in nats
    overflow_share: float  # of those samples' legal moves that shared the overflow logit
    gate_score: float | None  # None with no gate
    gate_accepted: bool | None
    self_play_work: int  # as a Span counts it
    train_work: int
    gate_work: int


@dataclass(frozen=True)
class PhaseTiming:
    """What a probe timed of one phase."""

    phase: Phase
    seconds: float
    work: int


@dataclass(frozen=True)
class SideResult:
    """One player's games on one side of a match."""

    side: int
    wins: int
    draws: int
    losses: int
    moves: int
    think_seconds: float


class GameCounts(NamedTuple):
    wins: int
    draws: int
    losses: int

    @classmethod
    def of(cls, *results: SideResult) -> "GameCounts":
        return cls(*(sum(getattr(result, count) for result in results) for count in cls._fields))

    @property
    def games(self) -> int:
        return sum(self)

    @property
    def score(self) -> float:
        return (self.wins + self.draws / 2) / self.games


class CheckpointReading(NamedTuple):
    """Something that was measured so many times at a checkpoint, other than its results."""

    kind: str
    name: str
    total: float
    times: int


@dataclass(frozen=True)
class Checkpoint:
    checkpoint: int  # 0 is the model that the trial starts with
    iterations: int  # completed
    train_steps: int  # optimiser steps behind these weights
    train_seconds: float
    results: Mapping[str, Sequence[SideResult]]  # by opponent
    weights: bytes  # safetensors; empty if the agent does not learn
    readings: Sequence[CheckpointReading] = ()
    # If these are the weights of the job's origin: their results under its rules.
    old_results: dict[str, tuple[SideResult, SideResult]] = field(default_factory=dict)


@dataclass(frozen=True)
class ProgramOutput:
    """A program's."""

    text: bytes = b""  # more of its log
    files: bytes = b""  # all of them, packed


@dataclass(frozen=True)
class MatchResult:
    results: tuple[SideResult, SideResult]  # a match's, for its player


@dataclass(frozen=True)
class JobEnded:
    """The last event of a job, or of a worker's start-up."""

    failure: str | None = None
    is_snapshot_unusable: bool = False
    is_deadline_reached: bool = False


ResultEvent: TypeAlias = (
    IterationStats | PhaseTiming | Checkpoint | Snapshot | ProgramOutput | MatchResult
)
Event: TypeAlias = PhaseSpan | ResultEvent | JobEnded
Emit: TypeAlias = Callable[[Event], None]
