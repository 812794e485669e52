"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# The statements of a released version never change, so nothing here is taken from schema.py.
_TABLES = {
    "az_studies": "id:key name:text uid:text created:time fingerprint:json space:json",
    "az_trials": "study_id:key trial:key optuna_number:int repeat:int attempt:int seed:big "
    "design:json state:text failure:text?",
    "az_iterations": "study_id:key trial:key attempt:key iteration:key games:int samples:int "
    "game_plies:real draw_share:real policy_loss:real value_loss:real policy_entropy:real "
    "overflow_share:real gate_score:real? gate_accepted:flag?",
    "az_checkpoints": "study_id:key trial:key attempt:key checkpoint:key iterations:big "
    "train_steps:big train_seconds:real weights:text",
    "az_matches": "id:key study_id:int trial:int attempt:int checkpoint:int side:int wins:int "
    "draws:int losses:int opponent:text purpose:text rules:json moves:big think_seconds:real",
    "az_meters": "id:key study_id:int host:text started:time cores:int workers:int "
    "wall_seconds:real cpu_method:text? ram_method:text? gpu_method:text? cpu_meter_j:real? "
    "ram_meter_j:real? gpu_meter_j:real? cpu_other_j:real? ram_other_j:real? gpu_other_j:real?",
    "az_ledger": "id:bigkey study_id:int meter_id:int trial:int? attempt:int? checkpoint:int? "
    "phase:text wall_seconds:real cpu_seconds:real node_seconds:real work:big cpu_j:real? "
    "ram_j:real? gpu_j:real?",
}
_TYPES: dict[str, Any] = {
    "key": sa.Integer,
    "bigkey": sa.BigInteger().with_variant(sa.Integer, "sqlite"),
    "int": sa.Integer,
    "big": sa.BigInteger,
    "real": sa.Double,
    "flag": sa.Boolean,
    "text": sa.Text,
    "json": sa.JSON,
    "time": sa.DateTime,
}
_REFERENCES = {"study_id": "az_studies.id", "meter_id": "az_meters.id"}


def upgrade() -> None:
    for table, columns in _TABLES.items():
        op.create_table(table, *(_column(*written.split(":")) for written in columns.split()))
    for table in ("az_matches", "az_meters", "az_ledger"):
        op.create_index(f"ix_{table}_study_id", table, ["study_id"])


def _column(name: str, kind: str) -> sa.Column[Any]:
    """A kind that ends in `?` may be null."""
    return sa.Column(
        name,
        _TYPES[kind.removesuffix("?")],
        *([sa.ForeignKey(_REFERENCES[name])] if name in _REFERENCES else []),
        primary_key=kind.endswith("key"),
        nullable=kind.endswith("?"),
        unique=name == "name",
    )
