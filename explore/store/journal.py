"""Writes settled costs to the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from engines.events import Lap
from explore.store import schema
from explore.store.database import Database, Study
from explore.store.meters import these_versions
from measure.ledger import Account, Settlement
from measure.node import Node


class Journal:
    """One meter's rows: its own, one in the ledger for each account, and those of its probes."""

    def __init__(
        self, database: Database, study: Study, node: Node, workers: int, methods: Mapping[str, str]
    ) -> None:
        self._database, self._study_id = database, study.id
        self._rows: dict[Account, int] = {}
        row: dict[str, Any] = {
            "host": node.host,
            "cores": node.cores,
            "workers": workers,
            "wall_seconds": 0.0,
        }
        row |= {"hardware": node.hardware._asdict(), "profile": asdict(node.profile)}
        row |= {"versions": these_versions()}
        row |= {"started": datetime.now(UTC)} | _columns("{}_method", methods)
        with database.transaction(write=True) as connection:
            self._meter_id = self._insert(connection, schema.meters, row)

    def post(self, settlement: Settlement) -> None:
        """In one transaction, so that the books balance whenever they are read."""
        opened = {}
        with self._database.transaction(write=True) as connection:
            totals = {"wall_seconds": settlement.wall_seconds}
            totals |= _columns("{}_meter_j", settlement.meter_joules)
            totals |= _columns("{}_other_j", settlement.other_joules)
            _increase(connection, schema.meters, self._meter_id, totals)
            for account, cost in settlement.costs.items():
                amounts = vars(cost) | _columns("{}_j", cost.joules)
                del amounts["joules"]
                if account in self._rows:
                    _increase(connection, schema.ledger, self._rows[account], amounts)
                else:
                    row = account._asdict() | amounts | {"meter_id": self._meter_id}
                    opened[account] = self._insert(connection, schema.ledger, row)
        self._rows |= opened

    def add_probe(self, terms: dict[str, Any], laps: Sequence[Lap], failure: str | None) -> None:
        timed = {lap.phase.value: [lap.seconds, lap.work] for lap in laps}
        row = {"meter_id": self._meter_id, "terms": terms, "laps": timed, "failure": failure}
        with self._database.transaction(write=True) as connection:
            self._insert(connection, schema.probes, row)

    def _insert(self, connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> int:
        statement = table.insert().returning(table.c.id)
        row_id: int = connection.scalar(statement, row | {"study_id": self._study_id})
        return row_id


def _columns(template: str, by_component: Mapping[str, Any]) -> dict[str, Any]:
    return {template.format(component): value for component, value in by_component.items()}


def _increase(
    connection: sa.Connection, table: sa.Table, row_id: int, amounts: Mapping[str, float]
) -> None:
    sums = {name: sa.func.coalesce(table.c[name], 0) + amount for name, amount in amounts.items()}
    connection.execute(table.update().filter_by(id=row_id).values(sums))
