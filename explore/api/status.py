"""`status` and `export`: they only read, and work while a sweep runs."""

from typing import Any

import pandas as pd

from engines.player_specs import RANDOM
from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.store import schema
from explore.store.database import Database
from explore.store.frames import RecordedFrames
from explore.store.imported import ImportedFrames
from explore.store.location import DEFAULT_DB, StrPath
from explore.store.matches import MatchStore
from explore.store.study import RecordedStudy
from explore.strategies import GRID
from measure.ledger import IDLE
from measure.node import NodeProfile
from measure.results import total_cost

EXPORTED_TABLES: tuple[str, ...] = (
    "trials",
    "checkpoints",
    "matches",
    "ledger",
    "iterations",
    "meters",
)
EXPORTED_TABLES += ("attempts", "probes", "origins", "readings")


def export(table: str, *, db: StrPath = DEFAULT_DB, study: str | None = None) -> pd.DataFrame:
    """One of a study's tables. `study` may be left out if the database holds only one."""
    name = identifier(table)
    if name not in EXPORTED_TABLES:
        raise InputError(f"there is no table '{table}'; {suggestion(name, EXPORTED_TABLES)}")
    database = Database(db)
    return getattr(frames_of(database, database.study(study)), name)


def status(*, db: StrPath = DEFAULT_DB, study: str | None = None) -> list[dict[str, Any]]:
    """The progress and spend of one study or of all: what `status --json` prints."""
    database = Database(db)
    studies = database.studies().values() if study is None else [database.study(study)]
    return [study_status(frames_of(database, found)) for found in studies]


def frames_of(database: Database, study: RecordedStudy, opponent: str = RANDOM) -> RecordedFrames:
    return (ImportedFrames if study.is_imported else RecordedFrames)(database, study, opponent)


def best_trials(db: StrPath, study: str | None, count: int) -> tuple[str, list[int]]:
    """The study's game, and a trial of each of its best designs."""
    database = Database(db)
    found = database.playable_study(study)
    designs = MatchStore(database, found).leaders(count)
    return found.game, [next(iter(trials)) for trials in designs]


def study_status(frames: RecordedFrames) -> dict[str, Any]:
    """CO2 and money are the whole study's, at the latest profile's intensity and prices."""
    states, total = frames.in_space(frames.trials).state, total_cost(frames.ledger)
    nodes = list(frames.nodes.values())
    profile = nodes[-1].profile if nodes else NodeProfile()
    return {
        "study": frames.study.name,
        "game": frames.study.fingerprint["game"],
        "strategy": frames.study.strategy or (None if frames.study.is_imported else GRID),
        "runs": frames.study.space["runs"],
        **{state: int((states == state).sum()) for state in schema.STATES},
        "outside": len(frames.trials) - len(states),
        **total._asdict(),
        "used_node_hours": total_cost(frames.ledger[frames.ledger.phase != IDLE.phase]).node_hours,
        "co2_kg": profile.co2_kg(total.joules),
        "money": profile.money(total.node_seconds, total.joules),
        "currency": profile.currency,
        "node_kinds": list(dict.fromkeys(map(str, nodes))),
    }
