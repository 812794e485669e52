"""`rate`: plays more games with a study's stored checkpoints, and charges the study for them."""

import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from explore.api.report import load_study_data
from explore.errors import InputError, SweepError
from explore.space.games import require_playable
from explore.space.references import parse_opponent
from explore.space.space import Space
from explore.store.database import Database, study_lock
from explore.store.ledger import stored_meters
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath
from explore.store.matches import MatchStore
from explore.sweep.backend import WorkerRequirements, connect
from explore.sweep.limits import parse_caps
from explore.sweep.matches import DEFAULT_LEADERS, CheckpointId, MatchSource, RatingOptions
from explore.sweep.progress import ProgressDisplay
from explore.sweep.runner import Session
from explore.units import check_count, parse_flag
from measure.results import CONFIRMATION, LADDER, PLAYOFF, TRANSFER
from measure.standings import Standings
from reports.data import SPACE_FILE
from reports.findings import Findings, Goals
from reports.report import ratings_json

_MAX_ROUNDS, _MAX_LEADERS = 1000, 100


def rate(
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
    rounds: int = 1,
    leaders: int = DEFAULT_LEADERS,
    opponents: Sequence[str] = (),
    all_designs: bool = False,
    workers: int | None = None,
    max_time: float | str | None = None,
    max_node_hours: float | None = None,
    max_energy: str | None = None,
    max_money: float | None = None,
    cluster: StrPath | None = None,
    mix_nodes: bool = False,
    mix_scoring: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Plays more confirmation, ladder and transfer games, and charges them to a study as overhead.

    Pairs that are behind play first, and an interrupt keeps the games so far. It cannot share a
    study with a running sweep.

    Args:
        db: The database.
        study: The study. By default, the database's only one.
        out: The folder that `run` was given, if the weights have moved.
        rounds: How many rounds to add, up to 1,000. Each gives every leader the same games.
        leaders: How many of the best designs play, up to 100.
        opponents: More fixed opponents for the ladder, as in `minimax:depth=3`.
        all_designs: Whether every complete trial plays the `opponents` instead, in a play-off that
            ranks the study from then on.
        workers: Matches at once. By default, one for each core or GPU.
        max_time: A cap on this call, in seconds or as in `5m`.
        max_node_hours: A cap on the node-hours of the whole study.
        max_energy: A cap on the energy of the whole study, as in `2kWh`.
        max_money: A cap on the money of the whole study.
        cluster: A cluster profile, to run the workers on Dask.
        mix_nodes: Whether to go on with a study that ran on another kind of node.
        mix_scoring: Whether to add to results that an earlier version may have scored wrongly.
        quiet: Whether to hide the progress.

    Returns:
        What `status` gives for the study, and:

        - `objective`, `axes`, `playoff`, `horizon`, `ratings` and the leaders in `best`, as in
          `report`.
        - `games`: how many were played, by purpose.
        - `failures`: the reason for each match that failed.
        - `stopped_by`: a cap's name, `interrupted`, or null.
    """
    started = time.monotonic()
    check_count("--workers", workers)
    check_count("--rounds", rounds, _MAX_ROUNDS)
    check_count("--leaders", leaders, _MAX_LEADERS)
    caps = parse_caps(None, max_time, max_node_hours, max_energy, max_money)
    database = Database(db)
    name = database.playable_study(study).name
    with study_lock(database, name):
        stored = database.playable_study(name)  # a sweep may have changed it before the lock
        require_playable(stored.game, stored.evaluation.rules)
        space, parse = stored.parse_space(SPACE_FILE), partial(parse_opponent, stored.spec)
        opponents = [parse_flag("--opponent", opponent, parse) for opponent in opponents]
        if stored.fingerprint["rules_version"] != space.fingerprint()["rules_version"]:
            raise InputError(f"study '{name}' was played under another version of the rules")
        display = ProgressDisplay(quiet=quiet)
        options, out = RatingOptions(leaders, opponents, rounds), Path(out).expanduser()
        matches = MatchSource(MatchStore(database, stored), options, out, display)
        if not all_designs:
            matches.plan()
        elif not opponents:
            raise InputError("--all: name the --opponent to rank against")
        elif matches.is_league or stored.horizon > 1:
            cause = "a league" if matches.is_league else "objective.at"
            raise InputError(f"--all: {cause} ranks this study")
        elif not _plan_playoff(matches, opponents):
            return _rating_summary(database, space, matches, leaders, None)
        if not matches.waiting and matches.is_league:
            raise InputError(f"study '{name}': a league needs two complete designs, or --opponent")
        if not matches.waiting:
            raise InputError(
                f"study '{name}' has no complete trial to rate; `explore run` makes some"
            )
        if not matches.prepare(math.inf):  # no player has its weights
            raise InputError(matches.failures[0])
        with connect(cluster, WorkerRequirements(space.devices, 1, workers)) as backend:
            backend.set_profile(None, stored_meters(database, stored))
            caps = caps.priced(backend.profile)
            session = Session(database, stored, backend, display, caps, started)
            if not mix_nodes:
                session.require_same_node_type("Pool them all the same with --mix-nodes.")
            session.check_scoring(mix_scoring=mix_scoring)
            workers = min(backend.workers, matches.waiting)
            seconds_left, cap = caps.nearest(session.spend(workers))
            has_room = seconds_left > 0
            stopped_by = session.run([matches], matches.warm_up(), workers) if has_room else cap
    if matches.failures and not matches.games:
        raise SweepError(f"no game could be played: {matches.failures[0]}")
    return _rating_summary(database, space, matches, leaders, stopped_by)


def _plan_playoff(matches: MatchSource, opponents: Sequence[str]) -> bool:
    """Sets a play-off of every complete trial. Returns False if it has been played already."""
    last = Standings(matches.store.frames().results).ranked_ends
    if len(last):
        matches.store.set_playoff(list(dict.fromkeys(opponents)))
        matches.plan_playoff(map(CheckpointId, last.trial.tolist(), last.checkpoint.tolist()))
    return bool(matches.waiting or last.empty)


def _rating_summary(
    database: Database, space: Space, matches: MatchSource, leaders: int, stopped_by: str | None
) -> dict[str, Any]:
    stored = matches.store.study
    findings = Findings(load_study_data(database, stored, space), Goals())
    purposes = [CONFIRMATION, LADDER, *([PLAYOFF] if stored.playoff else [])]
    if stored.transfer_setting:
        purposes.append(TRANSFER)
    return {
        **findings.study.status,
        "objective": {"metric": space.objective.metric, "opponent": space.objective.opponent},
        "axes": list(space.axes),
        "playoff": findings.playoff,
        "horizon": stored.horizon,
        "games": {purpose: matches.games[purpose] for purpose in purposes},
        "best": findings.to_json_rows(findings.designs.head(leaders)),
        "ratings": ratings_json(findings),
        "failures": matches.failures,
        "stopped_by": stopped_by,
    }
