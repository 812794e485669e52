"""Adds what the second release stores.

A released script never changes, so nothing here is taken from schema.py.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    """Adds the new columns, and stores what the first release took for granted."""
    op.add_column("az_attempts", sa.Column("folder", sa.Text))
    op.add_column("az_attempts", sa.Column("traceback", sa.Text))
    op.add_column("az_trials", sa.Column("finals_stage", sa.Text))
    op.add_column("az_trials", _with_default("doublings", sa.Integer, "0"))
    op.add_column("az_checkpoints", sa.Column("digest", sa.Text))
    op.add_column("az_snapshots", _with_default("stage_seconds", sa.Double, "0"))
    op.add_column("az_snapshots", sa.Column("weights_only", sa.JSON))
    op.add_column("az_matches", _with_default("duplicates", sa.Integer, "0"))
    op.add_column("az_matches", _with_default("scoring_version", sa.Integer, "1"))
    _record_inference("az_studies", "fingerprint", "space")
    _record_inference("az_probes", "terms")
    _move_manifests()
    _name_opponents()
    op.create_index("ix_az_ledger_trial", "az_ledger", ["study_id", "trial"])


def _name_opponents() -> None:
    """Says that a command's or an import's results are against random, as they had to be."""
    columns = (sa.column(name, sa.JSON) for name in ("fingerprint", "space"))
    studies, connection = sa.table("az_studies", sa.column("id"), *columns), op.get_bind()
    for key, fingerprint, space in connection.execute(sa.select(studies)).all():
        if fingerprint["agent"] in ("command", None):
            update = studies.update().where(studies.c.id == key)
            connection.execute(update.values(space=space | {"opponent": "random"}))


def _move_manifests() -> None:
    """Gives each study of an external game its manifest, which was among the shared tables."""
    tables = sa.table("az_tables", sa.column("label"), sa.column("content"))
    studies = sa.table("az_studies", sa.column("id"), sa.column("space", sa.JSON))
    connection = op.get_bind()
    contents = {label: json.loads(text) for label, text in connection.execute(sa.select(tables))}
    manifests = {label: each for label, each in contents.items() if isinstance(each, dict)}
    for key, space in connection.execute(sa.select(studies)).all():
        if labels := manifests.keys() & space.get("tables", {}).values():
            space["manifests"] = {label: _as_variants(label, manifests[label]) for label in labels}
            connection.execute(studies.update().where(studies.c.id == key).values(space=space))
    connection.execute(tables.delete().where(tables.c.label.in_(manifests)))


def _as_variants(label: str, old: dict[str, Any]) -> dict[str, Any]:
    """Returns a manifest with one variant and one board, whose digest the label ends with."""
    digest = label.rpartition("#")[2]
    variant = {"values": {}, "max_plies": old["max_plies"], "plies": old["plies"]}
    variant |= {"shapes": {"": {"": old["shape"]}}, "rules": digest, "boards": {"": digest}}
    variant |= {"action_encodings": {"": ""}, "symmetry": ""}
    kept = ("kind", "name", "sides", "typical_moves", "is_compiled", "has_squares")
    added = {"call": "", "rules": {}, "features": {}, "variants": [variant]}
    return {key: old[key] for key in kept} | added


def _record_inference(name: str, *columns: str) -> None:
    """Sets `inference: pytorch` in each fingerprint that trains a network, and in its space."""
    table = sa.table(name, sa.column("id"), *(sa.column(each, sa.JSON) for each in columns))
    connection = op.get_bind()
    for key, fingerprint, *spaces in connection.execute(sa.select(table)).all():
        has_budget = fingerprint.get("budget.time") or fingerprint.get("budget.iterations")
        if has_budget and fingerprint["agent"] != "command":
            fingerprint["parameters.inference"] = "pytorch"
            for space in spaces:
                space["overrides"]["inference"] = "pytorch"
            values = dict(zip(columns, [fingerprint, *spaces], strict=True))
            connection.execute(table.update().where(table.c.id == key).values(values))


def _with_default(name: str, kind: Any, default: str) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default)
