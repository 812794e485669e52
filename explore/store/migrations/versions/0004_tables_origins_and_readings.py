"""Files that settings name, the checkpoints that trials start from, and readings."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _key(*names: str) -> list[sa.Column[int]]:
    study = sa.Column("study_id", sa.Integer, sa.ForeignKey("az_studies.id"), primary_key=True)
    return [study, *(sa.Column(name, sa.Integer, primary_key=True) for name in names)]


def upgrade() -> None:
    op.create_table(
        "az_tables",
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_table(
        "az_origins",
        *_key("trial", "attempt"),
        sa.Column("source_study", sa.Text, nullable=False),
        sa.Column("source_trial", sa.Integer, nullable=False),
        sa.Column("source_attempt", sa.Integer, nullable=False),
        sa.Column("source_checkpoint", sa.Integer, nullable=False),
    )
    op.create_table(
        "az_readings",
        *_key("trial", "attempt", "checkpoint"),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("total", sa.Double, nullable=False),
        sa.Column("times", sa.BigInteger, nullable=False),
    )
