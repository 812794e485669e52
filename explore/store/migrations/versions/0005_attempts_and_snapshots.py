"""How each attempt began and ended, and the snapshots that trials go on from."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _key(*names: str) -> list[sa.Column[int]]:
    study = sa.Column("study_id", sa.Integer, sa.ForeignKey("az_studies.id"), primary_key=True)
    return [study, *(sa.Column(name, sa.Integer, primary_key=True) for name in names)]


def upgrade() -> None:
    op.create_table(
        "az_attempts",
        *_key("trial", "attempt"),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("from_checkpoint", sa.Integer, nullable=False),
        sa.Column("from_iterations", sa.Integer, nullable=False),
        sa.Column("from_train_seconds", sa.Double, nullable=False),
    )
    op.create_table(
        "az_snapshots",
        *_key("trial"),
        sa.Column("checkpoint", sa.Integer, nullable=False),
        sa.Column("iterations", sa.Integer, nullable=False),
        sa.Column("train_seconds", sa.Double, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
    )
    op.create_index("ix_az_matches_trial", "az_matches", ["study_id", "trial"])
    # All attempts so far started afresh, and all but a trial's latest were paused.
    op.execute(
        """
        WITH RECURSIVE made(study_id, trial, attempt, state, reason) AS (
            SELECT study_id, trial, attempt, state, failure FROM az_trials
            UNION ALL
            SELECT study_id, trial, attempt - 1, 'paused', NULL FROM made WHERE attempt > 1
        )
        INSERT INTO az_attempts SELECT *, 0, 0, 0 FROM made
        """
    )
