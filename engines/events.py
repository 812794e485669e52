"""The events that a job emits as it runs, and the exceptions that can end it.

Events are small picklable records, so a job can run in a process that shares no disk with the
driver. The fields of ResumePoint, IterationStats, SideResult and CheckpointReading are stored as
columns of the same names.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, TypeAlias

EITHER_SIDE = -1  # the `side` of a result that does not tell the two sides apart
METRIC = "metric"  # the `kind` of a reading that is a number on a program's result line


class Phase(StrEnum):
    """What a worker spends its time on. Every cost is charged to one phase."""

    STARTUP = "startup"  # imports and compilation
    SETUP = "setup"  # building one trial's network
    SELF_PLAY = "self_play"
    TRAIN = "train"
    GATE = "gate"
    EVALUATE = "evaluate"
    SNAPSHOT = "snapshot"
    STALLED = "stalled"  # the process was suspended, or had hung
    THINK = "think"  # a baseline agent's own moves in its evaluation games
    PROBE = "probe"  # timing a moment of each of the phases above
    CONFIRMATION = "confirmation"  # a leading design's fresh games
    LADDER = "ladder"  # rating games
    PLAYOFF = "playoff"  # games against stronger opponents, which rank the designs
    TRANSFER = "transfer"  # the best design's games under rules that it was not trained on


BUDGETED_PHASES = (Phase.SELF_PLAY, Phase.TRAIN, Phase.GATE)  # which a time budget counts


@dataclass(frozen=True)
class PhaseSpan:
    """A stretch of time in one phase. `start` and `end` are the host's `time.monotonic`."""

    phase: Phase
    checkpoint: int  # the checkpoint that this work leads to
    start: float
    end: float
    cpu_seconds: float
    work: int  # positions evaluated, samples trained on, or games simulated
    cores: int = 1  # reserved by the job
    share: float = 1.0  # the fraction of those cores' time that went on this phase
    others: tuple["PhaseSpan", ...] = ()  # the phases that the job's other processes were in
    gpu: str | None = None  # the UUID of the one that the worker holds, which its executor fills in
    is_auxiliary: bool = False  # whether it runs beside its trial's own worker; the driver says

    @property
    def parts(self) -> tuple["PhaseSpan", ...]:
        """This span and its `others`, whose shares add up to 1."""
        return self, *(replace(other, gpu=self.gpu) for other in self.others)


@dataclass(frozen=True)
class PhaseTiming:
    """A probe's measurement of one phase: `work` units took `seconds`."""

    phase: Phase
    seconds: float
    work: int


@dataclass(frozen=True)
class IterationStats:
    """The diagnostics of one iteration of self-play, training and gating."""

    iteration: int  # counted from 1
    games: int
    samples: int  # that those games added to the replay buffer
    game_plies: float  # the games' mean length
    draw_share: float
    policy_loss: float
    value_loss: float
    policy_entropy: float  # of the network's policy on the training samples, in nats
    overflow_share: float  # of those samples' legal moves that shared the overflow logit
    gate_score: float | None  # None with no gate
    gate_accepted: bool | None
    self_play_work: int  # these three are in the units of PhaseSpan.work
    train_work: int
    gate_work: int


@dataclass(frozen=True)
class SideResult:
    """One player's results in the games of a match that it played on one side."""

    side: int  # 0, 1 or EITHER_SIDE
    wins: int
    draws: int
    losses: int
    moves: int  # that this player made
    think_seconds: float  # that this player took over them
    duplicates: int = 0  # games that copy another, from an opening whose games are all alike


def distinct_games(results: Iterable[SideResult]) -> int:
    """Returns the number of games in `results` that add evidence, for an interval to rest on."""
    return sum(each.wins + each.draws + each.losses - each.duplicates for each in results)


class GameCounts(NamedTuple):
    """One player's wins, draws and losses."""

    wins: int
    draws: int
    losses: int

    @classmethod
    def of(cls, *results: SideResult) -> "GameCounts":
        """Returns the sum of `results`."""
        return cls(*(sum(getattr(result, count) for result in results) for count in cls._fields))

    @property
    def games(self) -> int:
        return sum(self)

    @property
    def score(self) -> float:
        """The fraction of games won, counting a draw as half."""
        return (self.wins + self.draws / 2) / self.games


@dataclass(frozen=True)
class MatchResult:
    """The outcome of a MatchJob."""

    results: tuple[SideResult, SideResult]  # for the job's `player`


class CheckpointReading(NamedTuple):
    """A statistic of how a checkpoint plays, other than its results. Its mean is total / times."""

    kind: str  # such as `feature_effect`
    name: str  # what was measured, such as a piece's feature
    total: float
    times: int


@dataclass(frozen=True)
class Checkpoint:
    """A model at one point in its training, with its results in the evaluation games."""

    checkpoint: int  # 0 is the model that the trial starts with
    iterations: int  # completed so far
    train_steps: int  # optimiser steps behind these weights
    train_seconds: float
    results: Mapping[str, Sequence[SideResult]]  # by opponent
    weights: bytes  # safetensors; empty if the agent does not learn
    readings: Sequence[CheckpointReading] = ()
    # If these weights came from the job's origin: their results under the origin's own rules.
    origin_results: dict[str, tuple[SideResult, SideResult]] = field(default_factory=dict)
    named_opponents: tuple[str, ...] = ()  # that a program's results named

    @property
    def metrics(self) -> dict[str, float]:
        """The numbers that a program reported with it, by name."""
        return {reading.name: reading.total for reading in self.readings if reading.kind == METRIC}


class ResumePoint(NamedTuple):
    """How far a trial had come when a snapshot was taken."""

    checkpoint: int = 0  # the next one to be taken
    iterations: int = 0
    train_seconds: float = 0.0
    stage_seconds: float = 0.0  # of a command's training, since the last stage that it completed

    @property
    def has_progress(self) -> bool:
        """Whether there is any training to go on from."""
        return bool(self.iterations or self.stage_seconds)


@dataclass
class Snapshot:
    """Everything that a trial needs in order to resume from the end of an iteration."""

    resume_point: ResumePoint
    state: bytes  # the trial that resumes from it empties this field, to free the memory
    digest: str  # the SHA-256 of `state` when it was taken
    # If `state` is only a checkpoint's weights: the `train_steps` and `reference_seconds` so far.
    weights_only: Mapping[str, float] | None = None


@dataclass(frozen=True)
class ProgramOutput:
    """Output of an external program, for the driver to write into the trial's folder."""

    text: bytes = b""  # to append to the log
    files: bytes = b""  # the program's whole folder, as a tar archive


@dataclass(frozen=True)
class JobEnded:
    """The last event of a job, or of a worker's start-up."""

    failure: str | None = None  # the message for the user, if the job failed
    is_snapshot_unusable: bool = False  # the failure was an UnusableSnapshot
    is_deadline_reached: bool = False  # the job paused with DeadlineReached
    traceback: str | None = None  # if the failure was an exception that no code expected
    spoils_worker: bool = False  # the failure may recur in the worker's later jobs, as CUDA's do


@dataclass(frozen=True)
class ActorRequest:
    """A piece of a trial's self-play, or a match of its gate, for any of its actors to play.

    It holds all that its result depends on, so it may be played twice, and by any worker.
    """

    key: str  # unique
    phase: Phase
    checkpoint: int  # that the work leads to
    payload: bytes


@dataclass(frozen=True)
class ActorReply:
    """The result of the ActorRequest with this `key`."""

    key: str
    payload: bytes | None  # None if no actor can play it, so that the trainer must


@dataclass(frozen=True)
class Dismissal:
    """Tells an actor that its trial's attempt is over."""


Message: TypeAlias = ActorRequest | ActorReply | Dismissal  # from the driver to a running job
Receive: TypeAlias = Callable[[float], Message | None]  # waits at most so many seconds for one
ResultEvent: TypeAlias = (
    IterationStats | PhaseTiming | Checkpoint | Snapshot | ProgramOutput | MatchResult
) | (ActorRequest | ActorReply)
Event: TypeAlias = PhaseSpan | ResultEvent | JobEnded
Emit: TypeAlias = Callable[[Event], None]  # sends an event to the driver


class JobFailure(Exception):
    """A job failed, and the exception's text is the whole message for the user."""


class DeadlineReached(Exception):
    """A trial stopped before its worker's deadline, and left a snapshot to resume from."""


class UnusableSnapshot(Exception):
    """A snapshot cannot be restored. The trial can still be run from its start."""
