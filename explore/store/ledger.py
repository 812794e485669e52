"""Writes costs to the ledger, and reads the meters that say where they were measured.

Each host has one meter in each call of `run`, `rate` or `forecast --probe`. The meter's ledger
rows, with the energy that it charged to no study, add up to its readings.
"""

import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from engines.events import PhaseTiming
from explore.store import schema
from explore.store.database import Database
from explore.store.queries import select_rows
from explore.store.study import StoredStudy
from measure.ledger import Account, AccountCost, IntervalCosts
from measure.node import Hardware, Node, NodeProfile
from measure.power import error_factor

_PACKAGES = ("az-explore", "torch", "numba", "numpy", "codecarbon")
_PRICE_FIELDS = ("country", "grid_intensity", "node_hour_price", "kwh_price", "currency")
_CACHED_ROWS_PER_WORKER = 50  # an account that comes back after more others gets a new row


class StoredMeter(NamedTuple):
    """A row of `schema.meters`."""

    id: int
    node: Node
    workers: int  # the most that the host had at once
    versions: dict[str, str]  # of Python and the packages that affect costs
    methods: dict[str, str]  # measured or estimated, by component that the workers were charged for
    error_factor: float  # by which the energy that it charged may be out; 1 if all was measured


def stored_meters(database: Database, study: StoredStudy) -> list[StoredMeter]:
    """Returns the meters of `study`, oldest first."""
    return [meter_from_row(row) for row in database.read(select_rows(schema.meters, study))]


def meter_from_row(row: Any) -> StoredMeter:
    """Converts a `row` of `schema.meters`, which may come from SQLAlchemy or from pandas."""
    stored = row.hardware
    hardware = Hardware(stored["processor"], stored["cores"], tuple(stored["gpus"]))
    methods = {"cpu": row.cpu_method, "ram": row.ram_method}
    if hardware.gpus:
        methods["gpu"] = row.gpu_method
    methods = {name: method for name, method in methods.items() if isinstance(method, str)}
    totals = {
        name: [getattr(row, f"{name}_{part}_j") for part in ("meter", "other")] for name in methods
    }
    charged = {
        name: read - other for name, (read, other) in totals.items() if read and read > other
    }
    profile = NodeProfile(**row.profile)
    return StoredMeter(
        id=row.id,
        node=Node(row.host, hardware, row.cores, profile=profile),
        workers=row.workers,
        versions=row.versions,
        methods=methods,
        error_factor=error_factor(charged, methods, profile),
    )


def with_stored_profile(
    node: Node, profile: NodeProfile | None, meters: Sequence[StoredMeter]
) -> Node:
    """Returns `node` with `profile`, or if that is None, with its hardware's last in `meters`."""
    earlier = (m.node.profile for m in reversed(meters) if m.node.hardware == node.hardware)
    return node.with_profile(profile or next(earlier, NodeProfile()))


def reprice(database: Database, study: StoredStudy, profile: NodeProfile) -> None:
    """Copies the prices and carbon intensity of `profile` to the latest meter of `study`.

    Neither is a measurement, so both may be corrected afterwards.
    """
    if meters := stored_meters(database, study):
        corrected = asdict(with_prices(meters[-1].node.profile, profile))
        database.write(schema.meters.update().filter_by(id=meters[-1].id), {"profile": corrected})


def with_prices(profile: NodeProfile, source: NodeProfile) -> NodeProfile:
    """Returns `profile` with the prices and carbon intensity of `source`."""
    return replace(profile, **{name: getattr(source, name) for name in _PRICE_FIELDS})


def installed_versions() -> dict[str, str]:
    """Returns the versions of Python and of the installed packages that affect costs."""
    from importlib import metadata  # slow to import

    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in _PACKAGES)
    versions = {name: package.version for name, package in found if package}
    return {"python": platform.python_version(), **versions}


class LedgerWriter:
    """Adds a meter to a study, and writes its totals, a ledger row for each account, and probes.

    The meter reads `node`, and `methods` says whether each component's energy is measured or
    estimated. The caller holds the lock of `study` in `database`, and keeps `workers` at the most
    that the host has had at once.
    """

    def __init__(
        self,
        database: Database,
        study: StoredStudy,
        node: Node,
        workers: int,
        methods: Mapping[str, str],
    ) -> None:
        self._database, self.workers = database, workers
        self._row_ids: dict[Account, int] = {}  # the least recently used first
        self._final_totals: dict[str, float] = {}  # by column of the meter's row
        self._last_final_id = 0  # this meter's ledger rows with higher ids are provisional
        row = {
            "study_id": study.id,
            "host": node.host,
            "started": datetime.now(UTC),
            "cores": node.cores,
            "workers": workers,
            "wall_seconds": 0.0,
            "hardware": node.hardware._asdict(),
            "profile": asdict(node.profile),
            "versions": installed_versions(),
            **_format_keys("{}_method", methods),
        }
        with database.transaction(write=True) as connection:
            self._meter_id = _insert(connection, schema.meters, row)
        self._key = {"study_id": study.id, "meter_id": self._meter_id}

    def write_costs(self, final: IntervalCosts, provisional: IntervalCosts) -> None:
        """Writes costs in one transaction, so that the ledger adds up whenever it is read.

        `final` has those that have become final since the last call. `provisional` estimates the
        costs after them, and stands until the next call, or for good if the driver is killed.
        """
        ledger, cached = schema.ledger, self._row_ids
        row_ids = {account: cached[account] for account in final.costs if account in cached}
        totals = _add_totals(self._final_totals, final)
        with self._database.transaction(write=True) as connection:
            meter = schema.meters.update().filter_by(id=self._meter_id)
            connection.execute(meter, _add_totals(totals, provisional) | {"workers": self.workers})
            own_rows = ledger.delete().filter_by(meter_id=self._meter_id)
            connection.execute(own_rows.where(ledger.c.id > self._last_final_id))
            _increment(connection, {row: final.costs[account] for account, row in row_ids.items()})
            for account, cost in final.costs.items():
                if account not in row_ids:
                    row_ids[account] = _insert(connection, ledger, self._row(account, cost))
            if rows := [self._row(account, cost) for account, cost in provisional.costs.items()]:
                connection.execute(ledger.insert(), rows)
        unused = [(account, row) for account, row in cached.items() if account not in row_ids]
        self._row_ids = dict(unused[-_CACHED_ROWS_PER_WORKER * self.workers :]) | row_ids
        self._final_totals = totals
        self._last_final_id = max([self._last_final_id, *row_ids.values()])

    def add_probe(
        self, fingerprint: dict[str, Any], timings: Sequence[PhaseTiming], failure: str | None
    ) -> None:
        """Stores the `timings` or the `failure` of a probe of the design in `fingerprint`."""
        laps = {timing.phase.value: [timing.seconds, timing.work] for timing in timings}
        row = {"terms": fingerprint, "laps": laps, "failure": failure}
        self._database.write(schema.probes.insert(), self._key | row)

    def _row(self, account: Account, cost: AccountCost) -> dict[str, Any]:
        return self._key | account._asdict() | _cost_columns(cost)


def _insert(connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> int:
    row_id: int = connection.scalar(table.insert().returning(table.c.id), row)
    return row_id


def _format_keys(template: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {template.format(key): value for key, value in values.items()}


def _add_totals(totals: Mapping[str, float], costs: IntervalCosts) -> dict[str, float]:
    more = {"wall_seconds": costs.wall_seconds}
    more |= _format_keys("{}_meter_j", costs.meter_joules)
    more |= _format_keys("{}_other_j", costs.other_joules)
    return {name: totals.get(name, 0) + more.get(name, 0) for name in {*totals, *more}}


def _cost_columns(cost: AccountCost) -> dict[str, float]:
    columns = vars(cost) | _format_keys("{}_j", cost.joules)
    del columns["joules"]
    return columns


def _increment(connection: sa.Connection, costs: Mapping[int, AccountCost]) -> None:
    """Adds `costs` to the ledger rows with those ids, in a statement for each set of columns."""
    batches = defaultdict(list)
    for row_id, cost in costs.items():
        columns = _cost_columns(cost)
        batches[tuple(columns)].append({"row": row_id} | _format_keys("more_{}", columns))
    for names, rows in batches.items():
        connection.execute(_increment_statement(names), rows)


@cache
def _increment_statement(names: tuple[str, ...]) -> sa.Update:
    row = schema.ledger.c
    sums = {name: sa.func.coalesce(row[name], 0) + sa.bindparam(f"more_{name}") for name in names}
    return schema.ledger.update().where(row.id == sa.bindparam("row")).values(sums)
