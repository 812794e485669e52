"""Writes settled costs to the ledger."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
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
        self.workers = workers  # the most that the host has had at once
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
        ledger, rows = schema.ledger, self._rows
        used = {account: rows[account] for account in settled.costs if account in rows}
        totals = _with_totals(self._totals, settled)
        with self._database.transaction(write=True) as connection:
            meter = schema.meters.update().filter_by(id=self._meter_id)
            connection.execute(meter, _with_totals(totals, foreseen) | {"workers": self.workers})
            ours = ledger.delete().filter_by(meter_id=self._meter_id)
            connection.execute(ours.where(ledger.c.id > self._last_settled))
            _increase(connection, {row: _amounts(settled.costs[a]) for a, row in used.items()})
            for account, cost in settled.costs.items():
                if account not in used:
                    used[account] = self._insert(connection, ledger, self._entry(account, cost))
            if entries := [self._entry(*each) for each in foreseen.costs.items()]:
                connection.execute(ledger.insert(), entries)
        unused = [entry for entry in self._rows.items() if entry[0] not in used]
        self._rows = dict(unused[-_ROWS_A_WORKER * self.workers :]) | used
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


def _increase(connection: sa.Connection, amounts: Mapping[int, Mapping[str, float]]) -> None:
    """By row. Those that have the same components share a statement."""
    alike = defaultdict(list)
    for row_id, own in amounts.items():
        alike[tuple(own)].append({"row": row_id} | _columns("more_{}", own))
    for names, rows in alike.items():
        connection.execute(_increasing(names), rows)


@cache
def _increasing(names: tuple[str, ...]) -> sa.Update:
    row = schema.ledger.c
    sums = {name: sa.func.coalesce(row[name], 0) + sa.bindparam(f"more_{name}") for name in names}
    return schema.ledger.update().where(row.id == sa.bindparam("row")).values(sums)
