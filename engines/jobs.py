"""The jobs that a driver sends to its workers, with the budget and evaluation that they carry.

A job is a picklable record that holds everything it needs, weights included, so a worker needs
no disk in common with the driver.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, TypeAlias

from engines.command import Program
from engines.events import Phase, Snapshot
from engines.search import SEARCHES, SearchSettings
from engines.settings import Values, setting

SEARCH_SETTINGS = ("search", "simulations", "c_puct", "fpu_reduction", "solver")  # an Evaluation's
# The settings of an Evaluation that mean nothing to an agent that does not learn.
LEARNER_SETTINGS = (*SEARCH_SETTINGS, "checkpoints")


@dataclass(frozen=True)
class Budget:
    """The limits on a trial's training, which ends at whichever comes first.

    An agent that learns has at least one limit, and an agent that does not has none.
    """

    seconds: float | None = None
    iterations: int | None = None
    reference_seconds: float | None = None  # of work, at the fixed prices of the reference core

    @property
    def limits(self) -> dict[str, float | None]:
        """The three limits, by their keys in a space file."""
        keys = "time", "iterations", "reference_time"
        return dict(zip(keys, (self.seconds, self.iterations, self.reference_seconds), strict=True))

    @property
    def fills_time(self) -> bool:
        """Whether only the clock ends training."""
        return bool(self.seconds and not (self.iterations or self.reference_seconds))

    def fraction_used(self, seconds: float, iterations: int, reference_seconds: float = 0) -> float:
        """Returns how much of the budget so much training uses. At 1 it is spent."""
        return max(
            seconds / self.seconds if self.seconds else 0.0,
            iterations / self.iterations if self.iterations else 0.0,
            reference_seconds / self.reference_seconds if self.reference_seconds else 0.0,
        )


@dataclass(frozen=True)
class Evaluation:
    """How a study tests its checkpoints. All its trials share one, whatever they train with."""

    games: int = setting(
        100,
        "Games against each opponent at each checkpoint, half on each side.",
        low=1,
        high=1_000_000,
        smoke_limit=2,
    )
    search: str = setting("puct", "The search, whatever the trial trained with.", choices=SEARCHES)
    simulations: int = setting(
        16,
        "Simulations a move, whatever the trial trained with.",
        low=1,
        high=10_000,
        smoke_limit=4,
    )
    c_puct: float = setting(0.8, "PUCT's exploration constant.", low=0, high=100)
    fpu_reduction: float = setting(0.0, "PUCT's reduction for an untried move.", low=0, high=2)
    solver: bool = setting(False, "Whether the search passes proven wins and losses up its tree.")
    opening_plies: int = setting(
        2,
        "Random plies that start each game. In voronoi the default is 0.",
        low=0,
        high=100,
    )
    checkpoints: int = setting(
        3,
        "Checkpoints after the untrained one. Each has twice the training of the one before.",
        low=1,
        high=20,
        smoke_limit=1,
    )
    league_games: int = setting(
        0,
        "Games in each pairing of a league of all designs, which are then ranked by Elo. 0 is no "
        "league.",
        low=0,
        high=100_000,
    )
    opponents: tuple[str, ...] = ("random",)  # as `baseline_name` writes them
    rules: Values = field(default_factory=dict)  # the game's rule settings

    def search_settings(self) -> SearchSettings:
        """Returns the search that a network plays its evaluation games with."""
        return SearchSettings(**{name: getattr(self, name) for name in SEARCH_SETTINGS})

    def checkpoint_fractions(self) -> list[float]:
        """Returns the fractions of the budget at which checkpoints fall: ..., 1/4, 1/2, 1."""
        return [0.5**halvings for halvings in reversed(range(self.checkpoints))]


class Origin(NamedTuple):
    """A checkpoint of another trial, whose weights a trial starts from (`init_from`)."""

    parameters: Values  # of that other trial
    weights: bytes
    rules: Values  # under which that other trial was evaluated


class TrainedAgent(NamedTuple):
    """A checkpoint that plays in a match, as `AgentSpec.load` needs it."""

    agent: str  # a key of AGENTS
    parameters: Values
    weights: bytes


@dataclass(frozen=True)
class TrialSpec:
    """The design and seed of one trial. Every job but a match is one of these."""

    game: str
    agent: str  # a key of AGENTS
    parameters: Values
    seed: int  # the trial's own
    budget: Budget
    evaluation: Evaluation
    opening_seed: int  # the study's, so that all runs of its space meet the same openings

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
    deadline_seconds: float = math.inf  # that the worker has left; the job pauses before then


@dataclass(frozen=True, kw_only=True)
class TrialJob(_ResumableJob):
    """A job that trains a built-in agent, if it learns, and evaluates its checkpoints."""

    origin: Origin | None = None  # another trial's checkpoint to start from
    games: range | None = None  # the evaluation games to play; None plays them all
    snapshot_seconds: float | None = None  # of training between snapshots; None lets it choose
    keeps_last_state: bool = False  # whether a snapshot comes just before the last checkpoint
    num_workers: int = 1  # that send their snapshots to the same driver
    has_remote_actors: bool = False  # whether its actors are ActorJobs, and not its own processes

    def as_actor(self) -> "ActorJob":
        """Returns a job for one of this trial's actors."""
        return ActorJob(**self._spec_fields())


@dataclass(frozen=True)
class ActorJob(TrialSpec):
    """A job that answers a trial's ActorRequests, until it is dismissed."""


@dataclass(frozen=True, kw_only=True)
class CommandJob(_ResumableJob):
    """A job that runs a trial with an external program."""

    program: Program
    folder: str | None = None  # for the program's files, on the driver's host; None in a warm-up
    files: bytes = b""  # those to go on from, as a tar archive, for a host that cannot see `folder`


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
    """A job that plays a match outside any trial. A baseline is given by its name."""

    game: str
    evaluation: Evaluation
    player: TrainedAgent | str
    opponent: TrainedAgent | str
    seed: int  # for the openings and both players
    phase: Phase  # that the match is charged to


RunJob: TypeAlias = TrialJob | CommandJob  # what a space makes of one of its runs
Job: TypeAlias = TrialJob | ActorJob | CommandJob | ProbeJob | EvaluationJob | MatchJob


@dataclass
class PhaseLoad:
    """The work in one phase of a trial, as far as it can be counted before the trial runs.

    The cost model corrects both `units` and `demands` from measurements, and uses the traits to
    tell which measured trials resemble this one.
    """

    phase: str
    kind: str  # phases of one kind run the same code, and so have related rates
    units: float  # of PhaseSpan.work, if games have their typical length
    demands: Mapping[str, float]  # a unit's seconds on the reference core, by their cause
    rate_traits: Values = field(default_factory=dict)  # what else a unit's time may depend on
    # The factors on `units` if games are as short, or as long, as they can be on average.
    length_range: tuple[float, float] = (1.0, 1.0)
    work_traits: Values = field(default_factory=dict)  # what the games' length may depend on
    is_budgeted: bool = False  # whether a time budget counts this phase

    @property
    def reference_seconds(self) -> float:
        """The time that the whole phase would take on the reference core."""
        return self.units * sum(self.demands.values())
