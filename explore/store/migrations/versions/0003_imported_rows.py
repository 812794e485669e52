"""Results that were made elsewhere."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "az_imported",
        sa.Column("study_id", sa.Integer, sa.ForeignKey("az_studies.id"), primary_key=True),
        sa.Column("place", sa.Integer, primary_key=True),
        sa.Column("design", sa.JSON, nullable=False),
        sa.Column("facts", sa.JSON, nullable=False),
    )
