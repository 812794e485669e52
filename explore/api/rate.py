"""`rate`: plays more of the leaders' confirmation and ladder games, charged to the ledger."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from explore.api.study_data import load_study_data, stored_space
from explore.errors import InputError, SweepError
from explore.space.games import require_playable
from explore.space.references import parse_opponent
from explore.store.database import Database, study_lock
from explore.store.ledger import stored_meters
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath
from explore.store.matches import MatchStore
from explore.sweep.backend import WorkerRequirements, connect
from explore.sweep.limits import parse_caps
from explore.sweep.matches import MatchSource, RatingOptions
from explore.sweep.pairings import DEFAULT_LEADERS
from explore.sweep.progress import ProgressDisplay
from explore.sweep.runner import Session
from explore.units import check_count, parse_flag
from measure.results import CONFIRMATION, LADDER, TRANSFER
from reports.findings import Findings, Goals
from reports.report import ratings_json

MOST_ROUNDS, MOST_LEADERS = 1000, 100


def rate(
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
    rounds: int = 1,
    leaders: int = DEFAULT_LEADERS,
    opponents: Sequence[str] = (),
    workers: int | None = None,
    max_time: float | str | None = None,
    max_node_hours: float | None = None,
    max_energy: str | None = None,
    max_money: float | None = None,
    cluster: StrPath | None = None,
    mix_nodes: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Plays the games, and returns what `rate --json` prints.

    The options are the command's flags, and `quiet` hides the progress. After Ctrl-C the games
    so far are kept, and the result's `stopped_by` is "interrupted".
    """
    called = time.monotonic()
    check_count("--workers", workers)
    check_count("--rounds", rounds, MOST_ROUNDS)
    check_count("--leaders", leaders, MOST_LEADERS)
    caps = parse_caps(None, max_time, max_node_hours, max_energy, max_money)
    database = Database(db)
    with study_lock(database, name := database.playable_study(study).name):
        found = database.study(name)
        require_playable(found.game)
        space, read = stored_space(found), partial(parse_opponent, found.spec)
        wanted = RatingOptions(
            leaders, [parse_flag("--opponent", name, read) for name in opponents], rounds
        )
        if found.fingerprint["rules_version"] != space.fingerprint()["rules_version"]:
            raise InputError(f"study '{name}' was played under another version of the rules")
        display = ProgressDisplay(space.objective["opponent"], quiet=quiet)
        matches = MatchSource(MatchStore(database, found), wanted, Path(out).expanduser(), display)
        matches.plan()
        if not matches.waiting and matches.is_league:
            raise InputError(f"study '{name}': a league needs two complete designs, or --opponent")
        if not matches.waiting:
            raise InputError(
                f"study '{name}' has no complete trial to rate; `explore run` makes some"
            )
        matches.check_weights()
        with connect(cluster, WorkerRequirements(space.devices, 1, workers)) as backend:
            backend.set_profile(None, stored_meters(database, found))
            session = Session(
                database, found, backend, display, caps.priced(backend.profile), called
            )
            if not mix_nodes:
                session.require_same_node_type("Pool them all the same with --mix-nodes.")
            workers = min(backend.workers, matches.waiting)
            seconds_left, cap = session.caps.nearest(session.spend(workers))
            stopped_by = (
                session.run([matches], matches.warm_up(), workers) if seconds_left > 0 else cap
            )
    if matches.failures and not matches.games:
        raise SweepError(f"no game could be played: {matches.failures[0]}")
    findings = Findings(load_study_data(database, found, space), Goals())
    purposes = CONFIRMATION, LADDER, *[TRANSFER] * bool(found.spec.transfer_setting)
    return {
        **findings.study.status,
        "objective": dict(space.objective),
        "axes": list(space.axes),
        "games": {purpose: matches.games[purpose] for purpose in purposes},
        "best": findings.to_json_rows(findings.designs.head(leaders)),
        "ratings": ratings_json(findings),
        "failures": matches.failures,
        "stopped_by": stopped_by,
    }
