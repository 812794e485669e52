"""Our tables. They hold counts, seconds and joules; rates and totals are derived when read.

A change here needs a script in migrations/versions, whose id becomes `REVISION`, and a study of
the new format from `python -m tests.data.stored.make`.
"""

from typing import Any

from sqlalchemy import Column, ForeignKey, Index, MetaData, Table
from sqlalchemy.types import JSON, BigInteger, Boolean, DateTime, Double, Integer, Text

from measure.meter import COMPONENTS

REVISION = "0006"
VERSION_TABLE = "az_version"
OPTUNA_VERSION_TABLE = "version_info"

# A trial's states. An attempt is never pruned, but is lost if its worker or its driver dies.
COMPLETE, FAILED, PRUNED, PAUSED, RUNNING = "complete", "failed", "pruned", "paused", "running"
STATES = COMPLETE, FAILED, PRUNED, PAUSED, RUNNING
LOST = "lost"

# Versions of how openings are drawn, and outcomes and result lines are read. See CHANGELOG.md.
FIRST_SCORING, SCORING = 1, 2

# What an imported row may hold beside its parameters, by the names of our exported columns.
IMPORTED_FACTS: dict[str, type] = {
    **dict.fromkeys(["trial", "checkpoint", "repeat", "attempt", "seed"], int),
    **dict.fromkeys(["wins", "draws", "losses", "games", "duplicates"], int),
    **dict.fromkeys(["iterations", "train_steps"], int),
    **dict.fromkeys(["win_rate", "score", "objective", "think_seconds_per_move"], float),
    **dict.fromkeys(["train_seconds", "node_hours", "train_node_hours", "energy_mwh"], float),
    **dict.fromkeys(["cpu_share", "games_per_second", "joules_per_game"], float),
    **dict.fromkeys(["state", "energy_method", "failure", "weights"], str),
}

metadata = MetaData()


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _primary_key(*names: str) -> list[Column[Any]]:
    """Returns a primary key of the study and the integer columns `names`."""
    study = Column("study_id", Integer, ForeignKey("az_studies.id"), primary_key=True)
    return [study, *(Column(name, Integer, primary_key=True) for name in names)]


def _serial_key(kind: Any = Integer) -> list[Column[Any]]:
    """Returns a primary key that counts up, and an indexed column for the study."""
    study = Column("study_id", Integer, ForeignKey("az_studies.id"), nullable=False, index=True)
    return [Column("id", kind, primary_key=True), study]


def _by_component(kind: Any, template: str) -> list[Column[Any]]:
    """Returns a column each for the CPU, RAM and GPU, null where one is absent or unknown."""
    return [Column(template.format(component), kind) for component in COMPONENTS]


studies = Table(
    "az_studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("uid", Text, nullable=False),  # names the weights' folder, so no two databases share one
    Column("created", DateTime, nullable=False),  # UTC
    # The settings that all its trials share, by dotted key, as `Space.fingerprint` gives them.
    Column("fingerprint", JSON, nullable=False),
    # The space as last run: its `text`, `overrides`, `strategy`, `axes` and number of `runs`, the
    # continuous axes (`spans`), the trials that now lie `outside` it, and the label of each file
    # that it names (`tables`), and the digests of a command's `files`. `strategy`, `spans` and
    # `files` may be absent, and so may its `file` and `folder`, the opponents of a `playoff`, the
    # budgets and checkpoints that it was `extended` from, and by label the `manifests` of a user's
    # game and networks. A command's or an import's `opponent` is the name of the objective's, which
    # is empty or absent if nobody has named it. An imported study has only that, `axes`, `runs`,
    # `outside`, the names of its `metrics`, and in `imported` the file's name and the options
    # that read it.
    Column("space", JSON, nullable=False),
)

# The record tables, such as rosters, that any study's settings name.
tables = Table(
    "az_tables",
    metadata,
    Column("label", Text, primary_key=True),  # holds a digest of the content
    Column("content", Text, nullable=False),
)

trials = Table(
    "az_trials",
    metadata,
    *_primary_key("trial"),
    *_required(Integer, "optuna_number", "repeat", "attempt"),  # `attempt` is the latest, from 1
    Column("seed", BigInteger, nullable=False),
    Column("design", JSON, nullable=False),  # its axes' values; the fingerprint has the rest
    Column("state", Text, nullable=False),
    Column("failure", Text),
    Column("finals_stage", Text),  # "race" or "confirmation"; null for a run of the space
    Column("doublings", Integer, nullable=False, server_default="0"),  # of the budget, if long
)

# An attempt that goes on from a snapshot takes over the results up to there from the one before.
# Its costs stay where they were spent, and `RetainedCosts` adds them up.
attempts = Table(
    "az_attempts",
    metadata,
    *_primary_key("trial", "attempt"),
    Column("state", Text, nullable=False),
    Column("reason", Text),  # why it failed or was lost
    *_required(Integer, "from_checkpoint", "from_iterations"),  # its ResumePoint, or zeros
    Column("from_train_seconds", Double, nullable=False),
    Column("folder", Text),  # of its files, as `artifacts.stored_path` gives it, if it has any
    Column("traceback", Text),  # of the exception that made it fail, if any
)

# The latest snapshot of each trial that may still be resumed, and of the best complete ones.
snapshots = Table(
    "az_snapshots",
    metadata,
    *_primary_key("trial"),
    *_required(Integer, "checkpoint", "iterations"),  # its ResumePoint
    Column("train_seconds", Double, nullable=False),
    *_required(Text, "path", "digest"),  # a path as `artifacts.stored_path` gives it
    Column("stage_seconds", Double, nullable=False, server_default="0"),
    # As in `Snapshot`, if `path` is a checkpoint's.
    Column("weights_only", JSON(none_as_null=True)),
)

# The fields of `IterationStats`.
iterations = Table(
    "az_iterations",
    metadata,
    *_primary_key("trial", "attempt", "iteration"),
    *_required(Integer, "games", "samples"),
    *_required(Double, "game_plies", "draw_share", "policy_loss", "value_loss"),
    *_required(Double, "policy_entropy", "overflow_share"),
    Column("gate_score", Double),
    Column("gate_accepted", Boolean),
    *(Column(f"{phase}_work", BigInteger) for phase in ("self_play", "train", "gate")),
)

checkpoints = Table(
    "az_checkpoints",
    metadata,
    *_primary_key("trial", "attempt", "checkpoint"),
    *_required(BigInteger, "iterations", "train_steps"),
    Column("train_seconds", Double, nullable=False),
    Column("weights", Text, nullable=False),  # as `artifacts.stored_path` gives it, or empty
    Column("digest", Text),  # the weights' SHA-256; null if they were stored before 0006
)

# What was measured at a checkpoint, other than its results.
readings = Table(
    "az_readings",
    metadata,
    *_primary_key("trial", "attempt", "checkpoint"),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("total", Double, nullable=False),
    Column("times", BigInteger, nullable=False),
)

# The checkpoint that an attempt started from, if any.
origins = Table(
    "az_origins",
    metadata,
    *_primary_key("trial", "attempt"),
    Column("source_study", Text, nullable=False),
    *_required(Integer, "source_trial", "source_attempt", "source_checkpoint"),
)

# One row for a checkpoint's games on one side against one opponent.
matches = Table(
    "az_matches",
    metadata,
    *_serial_key(),
    *_required(Integer, "trial", "attempt", "checkpoint", "side", "wins", "draws", "losses"),
    *_required(Text, "opponent", "purpose"),
    Column("rules", JSON, nullable=False),
    Column("moves", BigInteger, nullable=False),
    Column("think_seconds", Double, nullable=False),
    Column("duplicates", Integer, nullable=False, server_default="0"),
    Column("scoring_version", Integer, nullable=False, default=SCORING, server_default="1"),
    Index("ix_az_matches_trial", "study_id", "trial"),
)

# One row for each host in each call. Its ledger rows and `*_other_j` add up to `*_meter_j`.
meters = Table(
    "az_meters",
    metadata,
    *_serial_key(),
    Column("host", Text, nullable=False),
    Column("started", DateTime, nullable=False),  # UTC
    *_required(Integer, "cores", "workers"),
    Column("wall_seconds", Double, nullable=False),
    *_by_component(Text, "{}_method"),
    *_by_component(Double, "{}_meter_j"),
    *_by_component(Double, "{}_other_j"),
    Column("hardware", JSON),  # the fields of Hardware
    Column("profile", JSON),  # the fields of NodeProfile
    Column("versions", JSON),  # of Python, az-explore and its libraries
)

# What probes timed. What they cost is in the ledger.
probes = Table(
    "az_probes",
    metadata,
    *_serial_key(),
    Column("meter_id", Integer, ForeignKey("az_meters.id"), nullable=False),
    Column("terms", JSON, nullable=False),  # a fingerprint with no axes, which may be any space's
    Column("laps", JSON, nullable=False),  # {phase: [wall seconds, work]}
    Column("failure", Text),
)

# The rows of an imported file. An imported study has no rows in any other table.
imported = Table(
    "az_imported",
    metadata,
    *_primary_key("place"),  # in order of trial and checkpoint
    Column("design", JSON, nullable=False),
    Column("facts", JSON, nullable=False),  # the known IMPORTED_FACTS, and any `metrics` by name
)

ledger = Table(
    "az_ledger",
    metadata,
    # Provisional rows take new ids at each write. SQLite's own integer has 64 bits.
    *_serial_key(BigInteger().with_variant(Integer, "sqlite")),
    Column("meter_id", Integer, ForeignKey("az_meters.id"), nullable=False),
    Column("trial", Integer),  # null for overhead, like the next two
    Column("attempt", Integer),
    Column("checkpoint", Integer),  # the one that this work led to
    Column("phase", Text, nullable=False),
    *_required(Double, "wall_seconds", "cpu_seconds", "node_seconds"),
    Column("work", BigInteger, nullable=False),  # as a PhaseSpan counts it
    *_by_component(Double, "{}_j"),
    Index("ix_az_ledger_trial", "study_id", "trial"),
)
