"""Adds what the second release stores.

A released script never changes, so nothing here is taken from schema.py.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    """Adds the new columns."""
    op.add_column("az_attempts", sa.Column("folder", sa.Text))
    op.add_column("az_attempts", sa.Column("traceback", sa.Text))
    op.add_column("az_checkpoints", sa.Column("digest", sa.Text))
    op.add_column("az_snapshots", _with_default("stage_seconds", sa.Double, "0"))
    op.add_column("az_matches", _with_default("duplicates", sa.Integer, "0"))
    op.add_column("az_matches", _with_default("scoring_version", sa.Integer, "1"))


def _with_default(name: str, kind: Any, default: str) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default)
