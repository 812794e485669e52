"""What goes into a worker, and the stream of events that comes out.

All are small picklable records, so a trial can run in another process with no disk in common.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, TypeAlias

from engines.command.program import Program
from engines.protocol import Budget, Evaluation
from engines.settings import Values

EITHER_SIDE = -1  # in a result that does not tell them apart


class Origin(NamedTuple):
    """Another trial's checkpoint, which a trial starts from."""

    parameters: Values  # that trial's
    weights: bytes
    rules: Values  # those under which it had its old strength


class Bookmark(NamedTuple):
    """How far a trial has come."""

    checkpoint: int = 0  # the next
    iterations: int = 0
    train_seconds: float = 0.0


@dataclass
class Snapshot:
    """All that a trial needs to go on from the end of an iteration."""

    bookmark: Bookmark
    state: bytes  # the trial that goes on from it empties this, to free the memory
    digest: str  # of the state as it was made


class Failure(Exception):
    """Its text is all that there is to say."""


class LeaseOver(Exception):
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


BUDGETED = (Phase.SELF_PLAY, Phase.TRAIN, Phase.GATE)


class Trained(NamedTuple):
    agent: str
    parameters: Values
    weights: bytes


@dataclass(frozen=True)
class TrialSpec:
    """The design and seed of one trial, which every job but a match is about."""

    game: str
    agent: str
    parameters: Values
    seed: int  # the trial's own
    budget: Budget
    evaluation: Evaluation
    opening_seed: int  # the study's, so that all its trials are tested on the same openings

    phase: ClassVar[Phase] = Phase.SETUP  # the phase that the job starts in

    def as_command(self, program: Program) -> "CommandJob":
        """Returns a job that runs this trial with an external `program`."""
        return CommandJob(**self._spec_fields(), program=program)

    def as_probe(self, seconds: float, max_seconds: float) -> "ProbeJob":
        """Returns a job that times this trial for `seconds`, or at most `max_seconds`."""
        return ProbeJob(**self._spec_fields(), seconds=seconds, max_seconds=max_seconds)

    def as_evaluation(self, checkpoint: int, weights: bytes, games: range) -> "EvaluationJob":
        """Returns a job that plays `games` of the evaluation with a checkpoint's `weights`."""
        spec = self._spec_fields()
        return EvaluationJob(**spec, checkpoint=checkpoint, weights=weights, games=games)

    def _spec_fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(TrialSpec)}


@dataclass(frozen=True, kw_only=True)
class _ResumableJob(TrialSpec):
    snapshot: Snapshot | None = None  # to resume from; None starts the trial afresh
    # Once this checkpoint or a later one is evaluated, the job ends with a snapshot.
    pause_at_checkpoint: int | None = None


@dataclass(frozen=True, kw_only=True)
class TrialJob(_ResumableJob):
    """A job that trains a built-in agent, if it learns, and evaluates its checkpoints."""

    origin: Origin | None = None  # another trial's checkpoint to start from
    games: range | None = None  # the evaluation games to play; None plays them all
    snapshot_seconds: float | None = None  # of training between snapshots; None lets it choose
    deadline_seconds: float = math.inf  # that the worker has left; the job pauses before then
    num_workers: int = 1  # that send their snapshots to the same driver


@dataclass(frozen=True, kw_only=True)
class CommandJob(_ResumableJob):
    """A job that runs a trial with an external program."""

    program: Program
    folder: str | None = None  # for the program's files, on the driver's host; None in a warm-up


@dataclass(frozen=True, kw_only=True)
class ProbeJob(TrialSpec):
    """A job that times a moment of each phase of a trial, without running the trial."""

    seconds: float  # that the probe aims to take
    max_seconds: float  # that it may take, to time a whole batch of each phase

    phase: ClassVar[Phase] = Phase.PROBE


@dataclass(frozen=True, kw_only=True)
class EvaluationJob(TrialSpec):
    """A job that plays more evaluation games with one of a trial's checkpoints."""

    checkpoint: int
    weights: bytes  # safetensors; empty if the agent does not learn
    games: range  # the evaluation games to play


@dataclass(frozen=True)
class MatchJob:
    """A job that plays a match outside any trial. A classic opponent is given by its name."""

    game: str
    evaluation: Evaluation
    player: Trained | str
    opponent: Trained | str
    seed: int
    phase: Phase


@dataclass(frozen=True)
class Span:
    """A stretch of time in one phase. Times are the host's `time.monotonic`."""

    phase: Phase
    checkpoint: int  # the checkpoint that this work leads to
    start: float
    end: float
    cpu_seconds: float
    work: int  # positions evaluated, samples trained on, or games simulated
    cores: int = 1  # that its job holds
    share: float = 1.0  # of those cores' time, which went on this phase
    others: tuple["Span", ...] = ()  # the rest of that time

    @property
    def parts(self) -> tuple["Span", ...]:
        return self, *self.others


@dataclass(frozen=True)
class Iteration:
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
class Lap:
    """What a probe timed of one phase."""

    phase: Phase
    seconds: float
    work: int


@dataclass(frozen=True)
class Result:
    """One player's games on one side of a match."""

    side: int
    wins: int
    draws: int
    losses: int
    moves: int
    think_seconds: float


class Tally(NamedTuple):
    wins: int
    draws: int
    losses: int

    @classmethod
    def of(cls, *results: Result) -> "Tally":
        return cls(*(sum(getattr(result, count) for result in results) for count in cls._fields))

    @property
    def games(self) -> int:
        return sum(self)

    @property
    def score(self) -> float:
        return (self.wins + self.draws / 2) / self.games


class Reading(NamedTuple):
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
    results: Mapping[str, Sequence[Result]]  # by opponent
    weights: bytes  # safetensors; empty if the agent does not learn
    readings: Sequence[Reading] = ()
    # If these are the weights of the job's origin: their results under its rules.
    old_results: dict[str, tuple[Result, Result]] = field(default_factory=dict)


@dataclass(frozen=True)
class Output:
    """A program's."""

    text: bytes = b""  # more of its log
    files: bytes = b""  # all of them, packed


@dataclass(frozen=True)
class Played:
    results: tuple[Result, Result]  # a match's, for its player


@dataclass(frozen=True)
class Ended:
    """The last event of a job, or of a worker's start-up."""

    failure: str | None = None
    blames_snapshot: bool = False
    is_lease_over: bool = False


RunJob: TypeAlias = TrialJob | CommandJob  # what a space makes of one of its runs
Job: TypeAlias = TrialJob | CommandJob | ProbeJob | EvaluationJob | MatchJob
Finding: TypeAlias = Iteration | Lap | Checkpoint | Snapshot | Output | Played
Event: TypeAlias = Span | Finding | Ended
Emit: TypeAlias = Callable[[Event], None]
