"""Our tables. They hold counts, seconds and joules; rates and totals are derived when read.

A change here needs a script in migrations/versions, and its name in REVISION.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)

from measure.meter import COMPONENTS

REVISION = "0005"
VERSION_TABLE, OPTUNAS_TABLE = "az_version", "version_info"
STATES = COMPLETE, FAILED, PRUNED, PAUSED, RUNNING = (
    "complete",
    "failed",
    "pruned",
    "paused",
    "running",
)
LOST = "lost"  # an attempt's state, never a trial's: its worker or its driver died

metadata = MetaData()


def _required(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names.split()]


def _key(names: str) -> list[Column[Any]]:
    """A primary key that starts with the study."""
    study = Column("study_id", Integer, ForeignKey("az_studies.id"), primary_key=True)
    return [study, *(Column(name, Integer, primary_key=True) for name in names.split())]


def _by_component(kind: Any, template: str) -> list[Column[Any]]:
    """Null where a component is absent or unknown."""
    return [Column(template.format(component), kind) for component in COMPONENTS]


studies = Table(
    "az_studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("uid", Text, nullable=False),  # names the weights' folder, so no two databases share one
    Column("created", DateTime, nullable=False),  # UTC
    Column("fingerprint", JSON, nullable=False),
    # As last run: its text, overrides, strategy, axes and runs, the axes that are continuous
    # (`spans`), the trials that now lie outside it, and the label of each file that it names.
    # An imported study has `imported`, its file's name and renamed columns, in place of a text.
    Column("space", JSON, nullable=False),
)

# The rows of the files that any study's settings name. A label holds a digest of its content.
tables = Table(
    "az_tables",
    metadata,
    Column("label", Text, primary_key=True),
    Column("content", Text, nullable=False),
)

trials = Table(
    "az_trials",
    metadata,
    *_key("trial"),
    *_required(Integer, "optuna_number repeat attempt"),  # `attempt` is the latest, from 1
    Column("seed", BigInteger, nullable=False),
    Column("design", JSON, nullable=False),  # its axes' values; the fingerprint has the rest
    Column("state", Text, nullable=False),
    Column("failure", Text),
)


def _bookmark(prefix: str = "") -> list[Column[Any]]:
    counts = _required(Integer, f"{prefix}checkpoint {prefix}iterations")
    return [*counts, *_required(Double, f"{prefix}train_seconds")]


# An attempt that goes on from a snapshot takes over the results up to there from the one before.
# The ledger is never rewritten.
attempts = Table(
    "az_attempts",
    metadata,
    *_key("trial attempt"),
    Column("state", Text, nullable=False),
    Column("reason", Text),  # why it failed or was lost
    *_bookmark("from_"),  # zeros if it started afresh
)

# The latest of each trial that is not complete.
snapshots = Table(
    "az_snapshots",
    metadata,
    *_key("trial"),
    *_bookmark(),
    *_required(Text, "path digest"),  # a path as `files.save` gives it
)

iterations = Table(
    "az_iterations",
    metadata,
    *_key("trial attempt iteration"),
    *_required(Integer, "games samples"),
    *_required(
        Double, "game_plies draw_share policy_loss value_loss policy_entropy overflow_share"
    ),
    Column("gate_score", Double),
    Column("gate_accepted", Boolean),
    *(Column(f"{phase}_work", BigInteger) for phase in ("self_play", "train", "gate")),
)

checkpoints = Table(
    "az_checkpoints",
    metadata,
    *_key("trial attempt checkpoint"),
    *_required(BigInteger, "iterations train_steps"),
    Column("train_seconds", Double, nullable=False),
    Column("weights", Text, nullable=False),  # a path as `files.save` gives it, or empty
)

# What was measured at a checkpoint, other than its results.
readings = Table(
    "az_readings",
    metadata,
    *_key("trial attempt checkpoint"),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("total", Double, nullable=False),
    Column("times", BigInteger, nullable=False),
)

# The checkpoint that an attempt started from, if any.
origins = Table(
    "az_origins",
    metadata,
    *_key("trial attempt"),
    Column("source_study", Text, nullable=False),
    *_required(Integer, "source_trial source_attempt source_checkpoint"),
)

# One row for a checkpoint's games on one side against one opponent.
matches = Table(
    "az_matches",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", Integer, ForeignKey("az_studies.id"), nullable=False, index=True),
    *_required(Integer, "trial attempt checkpoint side wins draws losses"),
    *_required(Text, "opponent purpose"),
    Column("rules", JSON, nullable=False),
    Column("moves", BigInteger, nullable=False),
    Column("think_seconds", Double, nullable=False),
    Index("ix_az_matches_trial", "study_id", "trial"),
)

# One row for each host in each call of `run`. Its ledger rows and `other` add up to its meter.
meters = Table(
    "az_meters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", Integer, ForeignKey("az_studies.id"), nullable=False, index=True),
    Column("host", Text, nullable=False),
    Column("started", DateTime, nullable=False),  # UTC
    *_required(Integer, "cores workers"),
    Column("wall_seconds", Double, nullable=False),
    *_by_component(Text, "{}_method"),
    *_by_component(Double, "{}_meter_j"),
    *_by_component(Double, "{}_other_j"),
    # Null where they were not recorded.
    Column("hardware", JSON),  # a measure.node.Hardware
    Column("profile", JSON),  # a measure.profile.Profile
    Column("versions", JSON),  # of Python, the product and its libraries
)

# What probes found. What they cost is in the ledger.
probes = Table(
    "az_probes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", Integer, ForeignKey("az_studies.id"), nullable=False, index=True),
    Column("meter_id", Integer, ForeignKey("az_meters.id"), nullable=False),
    Column(
        "terms", JSON, nullable=False
    ),  # like a fingerprint, with no axes: it may be any space's
    Column("laps", JSON, nullable=False),  # {phase: [wall seconds, work]}
    Column("failure", Text),
)

# The rows of an imported file, in order of trial and checkpoint. Such a study has no others.
imported = Table(
    "az_imported",
    metadata,
    *_key("place"),
    Column("design", JSON, nullable=False),
    Column("facts", JSON, nullable=False),  # by the names of our exported columns
)

ledger = Table(
    "az_ledger",
    metadata,
    # What is foreseen takes new ids at each post. SQLite's own integer has 64 bits.
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("study_id", Integer, ForeignKey("az_studies.id"), nullable=False, index=True),
    Column("meter_id", Integer, ForeignKey("az_meters.id"), nullable=False),
    Column("trial", Integer),  # null for overhead, like the next two
    Column("attempt", Integer),
    Column("checkpoint", Integer),  # the one that this work led to
    Column("phase", Text, nullable=False),
    *_required(Double, "wall_seconds cpu_seconds node_seconds"),
    Column("work", BigInteger, nullable=False),  # as a span counts it
    *_by_component(Double, "{}_j"),
)
