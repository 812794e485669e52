"""`status` and `export`: they only read, and work while a sweep runs."""

from typing import Any

import pandas as pd

from explore.errors import InputError, suggestion
from explore.store import schema
from explore.store.database import Database
from explore.store.frames import Frames
from explore.store.location import DEFAULT_DB, Location
from explore.values import identifier
from measure.profile import Profile
from reports.results import best_designs
from reports.summary import spent

TABLES = ("trials", "checkpoints", "matches", "ledger", "iterations", "meters", "probes")
_STATES = (schema.COMPLETE, schema.FAILED, schema.PAUSED, schema.RUNNING)


def export(table: str, *, db: Location = DEFAULT_DB, study: str | None = None) -> pd.DataFrame:
    """One of a study's tables. `study` may be left out if the database holds only one."""
    name = identifier(table)
    if name not in TABLES:
        raise InputError(f"there is no table '{table}'; {suggestion(name, TABLES)}")
    database = Database(db)
    return getattr(Frames(database, database.study(study)), name)


def status(*, db: Location = DEFAULT_DB, study: str | None = None) -> list[dict[str, Any]]:
    """The progress and spend of one study or of all: what `status --json` prints."""
    database = Database(db)
    studies = database.studies().values() if study is None else [database.study(study)]
    return [describe(Frames(database, found)) for found in studies]


def leaders(db: Location, study: str | None, count: int) -> tuple[str, list[int]]:
    """The study's game, and a trial of each of its best designs."""
    database = Database(db)
    found = database.study(study)
    objective = found.section("objective")
    frames = Frames(database, found, objective["opponent"])
    best = best_designs(
        frames.inside(frames.checkpoints), [*found.space["axes"]], objective["metric"]
    )
    return found.fingerprint["game"], [trials[0] for trials in best.trials[:count]]


def describe(frames: Frames) -> dict[str, Any]:
    """CO2 and money are the whole study's, at the latest profile's intensity and prices."""
    states, total = frames.inside(frames.trials).state, spent(frames.ledger)
    nodes = list(frames.nodes.values())
    profile = nodes[-1].profile if nodes else Profile()
    return {
        "study": frames.study.name,
        "game": frames.study.fingerprint["game"],
        "runs": frames.study.space["runs"],
        **{state: int((states == state).sum()) for state in _STATES},
        "outside": len(frames.trials) - len(states),
        **total._asdict(),
        "co2_kg": profile.co2_kg(total.joules),
        "money": profile.money(total.node_seconds, total.joules),
        "currency": profile.currency,
        "node_kinds": list(dict.fromkeys(map(str, nodes))),
    }


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows of plain values, with None for what is unknown."""
    rows: list[dict[str, Any]] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return rows
