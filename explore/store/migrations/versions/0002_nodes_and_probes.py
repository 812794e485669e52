"""Each meter's node, the work in each iteration, and probes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("hardware", "profile", "versions"):
        op.add_column("az_meters", sa.Column(name, sa.JSON))
    for name in ("self_play_work", "train_work", "gate_work"):
        op.add_column("az_iterations", sa.Column(name, sa.BigInteger))
    op.create_table(
        "az_probes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study_id", sa.Integer, sa.ForeignKey("az_studies.id"), nullable=False),
        sa.Column("meter_id", sa.Integer, sa.ForeignKey("az_meters.id"), nullable=False),
        sa.Column("terms", sa.JSON, nullable=False),
        sa.Column("laps", sa.JSON, nullable=False),
        sa.Column("failure", sa.Text),
    )
    op.create_index("ix_az_probes_study_id", "az_probes", ["study_id"])
