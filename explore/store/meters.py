"""The nodes that a study has run on."""

import platform
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from explore.store import schema
from explore.store.database import Database, Study
from measure.hardware import Hardware
from measure.node import Node
from measure.profile import Profile

_PACKAGES = ("az-explore", "torch", "numba", "numpy", "codecarbon")
_TARIFF = ("country", "grid_intensity", "node_hour_price", "kwh_price", "currency")


class Meter(NamedTuple):
    id: int
    node: Node
    workers: int
    versions: dict[str, str]
    methods: dict[str, str]  # for the components that its workers were charged for


def stored_meters(database: Database, study: Study) -> list[Meter]:
    """Oldest first."""
    query = schema.meters.select().filter_by(study_id=study.id).order_by(schema.meters.c.id)
    with database.transaction() as connection:
        return [meter_of(row) for row in connection.execute(query)]


def meter_of(row: Any) -> Meter:
    stored = row.hardware or {"processor": "an unrecorded processor", "cores": row.cores}
    hardware = Hardware(stored["processor"], stored["cores"], tuple(stored.get("gpus", ())))
    methods = {"cpu": row.cpu_method, "ram": row.ram_method}
    methods |= {"gpu": row.gpu_method} if hardware.gpus else {}
    return Meter(
        id=row.id,
        node=Node(row.host, hardware, row.cores, profile=Profile(**row.profile or {})),
        workers=row.workers,
        versions=row.versions or {},
        methods={part: method for part, method in methods.items() if isinstance(method, str)},
    )


def profiled(node: Node, profile: Profile | None, meters: Sequence[Meter]) -> Node:
    """The node with this profile, or else with the one that such hardware was last given."""
    earlier = (m.node.profile for m in reversed(meters) if m.node.hardware == node.hardware)
    return node.with_profile(profile or next(earlier, Profile()))


def reprice(database: Database, study: Study, profile: Profile) -> None:
    """Gives the study's latest profile this one's prices and grid. Neither is a measurement."""
    if meters := stored_meters(database, study):
        latest, given = meters[-1], asdict(profile)
        corrected = asdict(latest.node.profile) | {key: given[key] for key in _TARIFF}
        with database.transaction(write=True) as connection:
            connection.execute(
                schema.meters.update().filter_by(id=latest.id), {"profile": corrected}
            )


def these_versions() -> dict[str, str]:
    from importlib import metadata  # slow to import

    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in _PACKAGES)
    versions = {name: package.version for name, package in found if package}
    return {"python": platform.python_version(), **versions}
