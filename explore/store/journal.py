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
from measure.ledger import Account, Cost, Settlement
from measure.node import Node

_ROWS_A_WORKER = 50  # that are remembered; an account that comes back after more gets a new row


class Journal:
    """One meter's rows: its own, one in the ledger for each account, and those of its probes."""

    def __init__(
        self, database: Database, study: Study, node: Node, workers: int, methods: Mapping[str, str]
    ) -> None:
        self._database, self._study_id = database, study.id
        self._rows: dict[Account, int] = {}  # the least recently used first
        self._most_rows = _ROWS_A_WORKER * workers
        self._totals: dict[str, float] = {}  # the meter's, as far as they are settled
        self._last_settled = 0  # a row's id. Those of ours after it are foreseen.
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

    def post(self, settled: Settlement, foreseen: Settlement) -> None:
        """In one transaction, so that the books balance whenever they are read.

        What is foreseen stands until the next post, or for good if the driver is killed.
        """
        ledger, used = schema.ledger, {}
        totals = _with_totals(self._totals, settled)
        with self._database.transaction(write=True) as connection:
            meter = schema.meters.update().filter_by(id=self._meter_id)
            connection.execute(meter, _with_totals(totals, foreseen))
            ours = ledger.delete().filter_by(meter_id=self._meter_id)
            connection.execute(ours.where(ledger.c.id > self._last_settled))
            for account, cost in settled.costs.items():
                if account in self._rows:
                    used[account] = self._rows[account]
                    _increase(connection, used[account], _amounts(cost))
                else:
                    used[account] = self._insert(connection, ledger, self._entry(account, cost))
            if foreseen.costs:
                connection.execute(
                    ledger.insert(), [self._entry(*e) for e in foreseen.costs.items()]
                )
        unused = [entry for entry in self._rows.items() if entry[0] not in used]
        self._rows = dict(unused[-self._most_rows :]) | used
        self._totals, self._last_settled = totals, max([self._last_settled, *used.values()])

    def add_probe(self, terms: dict[str, Any], laps: Sequence[Lap], failure: str | None) -> None:
        timed = {lap.phase.value: [lap.seconds, lap.work] for lap in laps}
        row = {"meter_id": self._meter_id, "terms": terms, "laps": timed, "failure": failure}
        with self._database.transaction(write=True) as connection:
            self._insert(connection, schema.probes, row)

    def _entry(self, account: Account, cost: Cost) -> dict[str, Any]:
        owners = {"study_id": self._study_id, "meter_id": self._meter_id}
        return account._asdict() | _amounts(cost) | owners

    def _insert(self, connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> int:
        statement = table.insert().returning(table.c.id)
        row_id: int = connection.scalar(statement, row | {"study_id": self._study_id})
        return row_id


def _columns(template: str, by_component: Mapping[str, Any]) -> dict[str, Any]:
    return {template.format(component): value for component, value in by_component.items()}


def _with_totals(totals: Mapping[str, float], settlement: Settlement) -> dict[str, float]:
    more = {"wall_seconds": settlement.wall_seconds}
    more |= _columns("{}_meter_j", settlement.meter_joules)
    more |= _columns("{}_other_j", settlement.other_joules)
    return {name: totals.get(name, 0) + more.get(name, 0) for name in {*totals, *more}}


def _amounts(cost: Cost) -> dict[str, float]:
    amounts = vars(cost) | _columns("{}_j", cost.joules)
    del amounts["joules"]
    return amounts


def _increase(connection: sa.Connection, row_id: int, amounts: Mapping[str, float]) -> None:
    table = schema.ledger
    sums = {name: sa.func.coalesce(table.c[name], 0) + amount for name, amount in amounts.items()}
    connection.execute(table.update().filter_by(id=row_id).values(sums))
