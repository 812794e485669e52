"""`rate`: plays more of the leaders' confirmation and ladder games, charged to the ledger."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from explore.agent_names import parse_opponent
from explore.errors import InputError, SweepError
from explore.flags import at_least_one, optional
from explore.reporting import gather, space_of
from explore.sites import reach
from explore.space.games import runnable
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location
from explore.store.locks import locked
from explore.store.meters import stored_meters
from explore.store.scorebook import Scorebook
from explore.sweep.bouts import Bouts, Wanted
from explore.sweep.caps import read_caps
from explore.sweep.fixtures import LEADERS
from explore.sweep.progress import Display
from explore.sweep.site import Needs
from explore.sweep.sitting import Sitting
from reports.findings import Findings, Goals
from reports.report import ratings
from reports.study import CONFIRMATION, LADDER, TRANSFER

MOST_ROUNDS, MOST_LEADERS = 1000, 100


def rate(
    *,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    out: Location = DEFAULT_OUT,
    rounds: int = 1,
    leaders: int = LEADERS,
    opponents: Sequence[str] = (),
    workers: int | None = None,
    max_time: float | str | None = None,
    max_node_hours: float | None = None,
    max_energy: str | None = None,
    max_money: float | None = None,
    cluster: Location | None = None,
    mix_nodes: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Plays the games, and returns what `rate --json` prints.

    The options are the command's flags, and `quiet` hides the progress. After Ctrl-C the games
    so far are kept, and the result's `stopped_by` is "interrupted".
    """
    called = time.monotonic()
    at_least_one("--workers", workers)
    at_least_one("--rounds", rounds, MOST_ROUNDS)
    at_least_one("--leaders", leaders, MOST_LEADERS)
    caps = read_caps(None, max_time, max_node_hours, max_energy, max_money)
    database = Database(db)
    with locked(database, name := database.playable_study(study).name):
        found = database.study(name)
        runnable(found.game)
        space, read = space_of(found), partial(parse_opponent, found.spec)
        wanted = Wanted(leaders, [optional("--opponent", name, read) for name in opponents], rounds)
        if found.fingerprint["rules_version"] != space.fingerprint()["rules_version"]:
            raise InputError(f"study '{name}' was played under another version of the rules")
        display = Display(space.objective["opponent"], quiet=quiet)
        bouts = Bouts(Scorebook(database, found), wanted, Path(out).expanduser(), display)
        bouts.plan()
        if not bouts.waiting and bouts.is_league:
            raise InputError(f"study '{name}': a league needs two complete designs, or --opponent")
        if not bouts.waiting:
            raise InputError(
                f"study '{name}' has no complete trial to rate; `explore run` makes some"
            )
        bouts.check_weights()
        with reach(cluster, Needs(space.devices, 1, workers)) as site:
            site.recall(None, stored_meters(database, found))
            sitting = Sitting(database, found, site, display, caps.priced(site.profile), called)
            if not mix_nodes:
                sitting.refuse_unlike_nodes("Pool them all the same with --mix-nodes.")
            workers = min(site.workers, bouts.waiting)
            seconds_left, cap = sitting.caps.nearest(sitting.spend(workers))
            stopped_by = sitting.run([bouts], bouts.warm_up(), workers) if seconds_left > 0 else cap
    if bouts.failures and not bouts.games:
        raise SweepError(f"no game could be played: {bouts.failures[0]}")
    findings = Findings(gather(database, found, space), Goals())
    purposes = CONFIRMATION, LADDER, *[TRANSFER] * bool(found.spec.transfer_setting)
    return {
        **findings.study.status,
        "objective": dict(space.objective),
        "axes": list(space.axes),
        "games": {purpose: bouts.games[purpose] for purpose in purposes},
        "best": findings.rows(findings.designs.head(leaders)),
        "ratings": ratings(findings),
        "failures": bouts.failures,
        "stopped_by": stopped_by,
    }
