"""Creates the tables of the first release.

A released script never changes, so nothing here is taken from schema.py.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = None


def upgrade() -> None:
    """Creates every table and index."""
    op.create_table(
        "az_studies",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("created", sa.DateTime, nullable=False),
        *_required(sa.JSON, "fingerprint", "space"),
    )
    op.create_table(
        "az_tables",
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_table(
        "az_trials",
        *_primary_key("trial"),
        *_required(sa.Integer, "optuna_number", "repeat", "attempt"),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("design", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("failure", sa.Text),
    )
    op.create_table(
        "az_attempts",
        *_primary_key("trial", "attempt"),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        *_required(sa.Integer, "from_checkpoint", "from_iterations"),
        sa.Column("from_train_seconds", sa.Double, nullable=False),
    )
    op.create_table(
        "az_snapshots",
        *_primary_key("trial"),
        *_required(sa.Integer, "checkpoint", "iterations"),
        sa.Column("train_seconds", sa.Double, nullable=False),
        *_required(sa.Text, "path", "digest"),
    )
    op.create_table(
        "az_iterations",
        *_primary_key("trial", "attempt", "iteration"),
        *_required(sa.Integer, "games", "samples"),
        *_required(sa.Double, "game_plies", "draw_share", "policy_loss", "value_loss"),
        *_required(sa.Double, "policy_entropy", "overflow_share"),
        sa.Column("gate_score", sa.Double),
        sa.Column("gate_accepted", sa.Boolean),
        *_optional(sa.BigInteger, "self_play_work", "train_work", "gate_work"),
    )
    op.create_table(
        "az_checkpoints",
        *_primary_key("trial", "attempt", "checkpoint"),
        *_required(sa.BigInteger, "iterations", "train_steps"),
        sa.Column("train_seconds", sa.Double, nullable=False),
        sa.Column("weights", sa.Text, nullable=False),
    )
    op.create_table(
        "az_readings",
        *_primary_key("trial", "attempt", "checkpoint"),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("total", sa.Double, nullable=False),
        sa.Column("times", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "az_origins",
        *_primary_key("trial", "attempt"),
        sa.Column("source_study", sa.Text, nullable=False),
        *_required(sa.Integer, "source_trial", "source_attempt", "source_checkpoint"),
    )
    op.create_table(
        "az_matches",
        *_serial_key(sa.Integer),
        *_required(sa.Integer, "trial", "attempt", "checkpoint", "side", "wins", "draws", "losses"),
        *_required(sa.Text, "opponent", "purpose"),
        sa.Column("rules", sa.JSON, nullable=False),
        sa.Column("moves", sa.BigInteger, nullable=False),
        sa.Column("think_seconds", sa.Double, nullable=False),
    )
    op.create_table(
        "az_meters",
        *_serial_key(sa.Integer),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("started", sa.DateTime, nullable=False),
        *_required(sa.Integer, "cores", "workers"),
        sa.Column("wall_seconds", sa.Double, nullable=False),
        *_optional(sa.Text, "cpu_method", "ram_method", "gpu_method"),
        *_optional(sa.Double, "cpu_meter_j", "ram_meter_j", "gpu_meter_j"),
        *_optional(sa.Double, "cpu_other_j", "ram_other_j", "gpu_other_j"),
        *_optional(sa.JSON, "hardware", "profile", "versions"),
    )
    op.create_table(
        "az_probes",
        *_serial_key(sa.Integer),
        sa.Column("meter_id", sa.Integer, sa.ForeignKey("az_meters.id"), nullable=False),
        *_required(sa.JSON, "terms", "laps"),
        sa.Column("failure", sa.Text),
    )
    op.create_table("az_imported", *_primary_key("place"), *_required(sa.JSON, "design", "facts"))
    op.create_table(
        "az_ledger",
        *_serial_key(sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("meter_id", sa.Integer, sa.ForeignKey("az_meters.id"), nullable=False),
        *_optional(sa.Integer, "trial", "attempt", "checkpoint"),
        sa.Column("phase", sa.Text, nullable=False),
        *_required(sa.Double, "wall_seconds", "cpu_seconds", "node_seconds"),
        sa.Column("work", sa.BigInteger, nullable=False),
        *_optional(sa.Double, "cpu_j", "ram_j", "gpu_j"),
    )
    for table in ("az_matches", "az_meters", "az_probes", "az_ledger"):
        op.create_index(f"ix_{table}_study_id", table, ["study_id"])
    op.create_index("ix_az_matches_trial", "az_matches", ["study_id", "trial"])


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _primary_key(*names: str) -> list[sa.Column[Any]]:
    study = sa.Column("study_id", sa.Integer, sa.ForeignKey("az_studies.id"), primary_key=True)
    return [study, *(sa.Column(name, sa.Integer, primary_key=True) for name in names)]


def _serial_key(kind: Any) -> list[sa.Column[Any]]:
    study = sa.Column("study_id", sa.Integer, sa.ForeignKey("az_studies.id"), nullable=False)
    return [sa.Column("id", kind, primary_key=True), study]
