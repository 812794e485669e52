"""The nodes that a study has run on."""

import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from engines.events import PhaseTiming
from explore.store import schema
from explore.store.database import Database
from explore.store.study import RecordedStudy
from measure.ledger import Account, AccountCost, IntervalCosts
from measure.node import Hardware, Node, NodeProfile

_PACKAGES = ("az-explore", "torch", "numba", "numpy", "codecarbon")
_TARIFF = ("country", "grid_intensity", "node_hour_price", "kwh_price", "currency")


class StoredMeter(NamedTuple):
    id: int
    node: Node
    workers: int
    versions: dict[str, str]
    methods: dict[str, str]  # for the components that its workers were charged for


def stored_meters(database: Database, study: RecordedStudy) -> list[StoredMeter]:
    """Oldest first."""
    query = schema.meters.select().filter_by(study_id=study.id).order_by(schema.meters.c.id)
    with database.transaction() as connection:
        return [meter_of(row) for row in connection.execute(query)]


def meter_of(row: Any) -> StoredMeter:
    stored = row.hardware or {"processor": "an unrecorded processor", "cores": row.cores}
    hardware = Hardware(stored["processor"], stored["cores"], tuple(stored.get("gpus", ())))
    methods = {"cpu": row.cpu_method, "ram": row.ram_method}
    methods |= {"gpu": row.gpu_method} if hardware.gpus else {}
    return StoredMeter(
        id=row.id,
        node=Node(row.host, hardware, row.cores, profile=NodeProfile(**row.profile or {})),
        workers=row.workers,
        versions=row.versions or {},
        methods={part: method for part, method in methods.items() if isinstance(method, str)},
    )


def with_stored_profile(
    node: Node, profile: NodeProfile | None, meters: Sequence[StoredMeter]
) -> Node:
    """The node with this profile, or else with the one that such hardware was last given."""
    earlier = (m.node.profile for m in reversed(meters) if m.node.hardware == node.hardware)
    return node.with_profile(profile or next(earlier, NodeProfile()))


def reprice(database: Database, study: RecordedStudy, profile: NodeProfile) -> None:
    """Gives the study's latest profile this one's prices and grid. Neither is a measurement."""
    if meters := stored_meters(database, study):
        latest, given = meters[-1], asdict(profile)
        corrected = asdict(latest.node.profile) | {key: given[key] for key in _TARIFF}
        with database.transaction(write=True) as connection:
            connection.execute(
                schema.meters.update().filter_by(id=latest.id), {"profile": corrected}
            )


def installed_versions() -> dict[str, str]:
    from importlib import metadata  # slow to import

    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in _PACKAGES)
    versions = {name: package.version for name, package in found if package}
    return {"python": platform.python_version(), **versions}


# Writes settled costs to the ledger.

_ROWS_A_WORKER = 50  # that are remembered; an account that comes back after more gets a new row


class LedgerWriter:
    """One meter's rows: its own, one in the ledger for each account, and those of its probes."""

    def __init__(
        self,
        database: Database,
        study: RecordedStudy,
        node: Node,
        workers: int,
        methods: Mapping[str, str],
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
        row |= {"versions": installed_versions()}
        row |= {"started": datetime.now(UTC)} | _columns("{}_method", methods)
        with database.transaction(write=True) as connection:
            self._meter_id = self._insert(connection, schema.meters, row)

    def post(self, settled: IntervalCosts, foreseen: IntervalCosts) -> None:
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

    def add_probe(
        self, terms: dict[str, Any], laps: Sequence[PhaseTiming], failure: str | None
    ) -> None:
        timed = {lap.phase.value: [lap.seconds, lap.work] for lap in laps}
        row = {"meter_id": self._meter_id, "terms": terms, "laps": timed, "failure": failure}
        with self._database.transaction(write=True) as connection:
            self._insert(connection, schema.probes, row)

    def _entry(self, account: Account, cost: AccountCost) -> dict[str, Any]:
        owners = {"study_id": self._study_id, "meter_id": self._meter_id}
        return account._asdict() | _amounts(cost) | owners

    def _insert(self, connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> int:
        statement = table.insert().returning(table.c.id)
        row_id: int = connection.scalar(statement, row | {"study_id": self._study_id})
        return row_id


def _columns(template: str, by_component: Mapping[str, Any]) -> dict[str, Any]:
    return {template.format(component): value for component, value in by_component.items()}


def _with_totals(totals: Mapping[str, float], settlement: IntervalCosts) -> dict[str, float]:
    more = {"wall_seconds": settlement.wall_seconds}
    more |= _columns("{}_meter_j", settlement.meter_joules)
    more |= _columns("{}_other_j", settlement.other_joules)
    return {name: totals.get(name, 0) + more.get(name, 0) for name in {*totals, *more}}


def _amounts(cost: AccountCost) -> dict[str, float]:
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
