"""`run`: runs or resumes a space, and sums up its study."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from explore.errors import InputError
from explore.flags import at_least_one, optional
from explore.profiles import load_profile
from explore.reporting import gather, write
from explore.sites import reach
from explore.space.space import Space
from explore.store.database import Database
from explore.store.files import folder_name
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location, make_folder, may_exist
from explore.store.meters import reprice, stored_meters
from explore.store.origins import Origins
from explore.store.recorder import recording
from explore.store.schema import COMPLETE, FAILED
from explore.sweep.caps import read_caps
from explore.sweep.progress import Display
from explore.sweep.safeguards import read_safeguards
from explore.sweep.site import Needs
from explore.sweep.sitting import Sitting
from explore.sweep.sweep import sweep
from explore.values import parse_share
from measure.profile import Profile
from reports.findings import Findings, Goals
from reports.report import summary
from reports.results import records

RATING_SHARE = 0.05
_BEST_SHOWN = 5
_FROM_THE_REPORT = (
    "objective",
    "axes",
    "answer",
    "pareto",
    "full_space",
    "pick",
    "is_self_reported",
)


def run(
    space: Space,
    *,
    db: Location = DEFAULT_DB,
    out: Location = DEFAULT_OUT,
    workers: int | None = None,
    max_trials: int | None = None,
    max_time: float | str | None = None,
    max_node_hours: float | None = None,
    max_energy: str | None = None,
    max_money: float | None = None,
    node: Location | None = None,
    cluster: Location | None = None,
    mix_nodes: bool = False,
    retry_failed: bool = False,
    hang_limit: float | str | None = None,
    memory_limit: str | None = None,
    snapshot_every: float | str | None = None,
    rating: float | str = RATING_SHARE,
    report: bool = True,
    smoke: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs what is left of the space, and returns what `run --json` prints.

    The options are the command's flags, and `quiet` hides the progress. Ctrl-C ends the sweep
    cleanly, and the result's `stopped_by` is then "interrupted".
    """
    called = time.monotonic()
    at_least_one("--workers", workers)
    caps = read_caps(max_trials, max_time, max_node_hours, max_energy, max_money)
    safeguards = read_safeguards(hang_limit, memory_limit, snapshot_every)
    share = optional("--rating", rating, parse_share) * (space.agent_spec.can_play and not smoke)
    profile = None if node is None else load_profile(node)
    if profile or smoke or not may_exist(db):  # else the study may have prices
        caps.priced(profile or Profile())
    space = space.rehearsed() if smoke else space
    if space.grid.spans and caps.is_unlimited and not smoke:
        raise InputError(
            f"{space.grid.spans[0]} is a continuous range, so {space.strategy} needs a cap, "
            "such as --max-time 1h or --max-trials 100"
        )
    needs, usual_out = Needs(space.devices, space.cores, workers), Path(out).expanduser()
    display = Display(space.objective["opponent"], quiet=quiet)

    def run_in(space: Space, own_db: Location, out: Path) -> dict[str, Any]:
        with ExitStack() as held:
            site = held.enter_context(reach(cluster, needs))  # first, so that it leaves no study
            database = Database(own_db, create=True)
            make_folder(out / folder_name(space.name))
            study = (recorder := held.enter_context(recording(database, space, out))).study
            site.recall(profile, stored_meters(database, study))
            limits = caps.priced(site.profile)
            sitting = Sitting(database, study, site, display, limits, called, safeguards)
            options: dict[str, Any] = {"mix_nodes": mix_nodes}
            options |= {"rating_share": share, "retry_failed": retry_failed}
            origins = Origins(space, recorder, db, usual_out)
            stopped_by = sweep(space, recorder, sitting, origins, **options)
            saved = recorder.snapshots.sizes()
            if profile:  # even if there was nothing to run
                reprice(database, study, profile)
        findings = Findings(gather(database, recorder.study, space), Goals())
        page = write(findings, out) if report and not smoke else None
        plot = page and page.with_name("figures") / "pareto.png"
        files: dict[str, Any] = {
            "report": page and str(page),
            "plot": str(plot) if plot and plot.exists() else None,
        }
        files |= {"snapshots": len(saved), "snapshot_bytes": sum(saved)}
        call = {"stopped_by": stopped_by, "smoke": smoke, "cluster": cluster is not None}
        return _summary(findings, space) | call | files

    if not smoke:
        return run_in(space, db, usual_out)
    with tempfile.TemporaryDirectory(prefix="az-explore-") as scratch:
        found = run_in(space, Path(scratch, DEFAULT_DB), Path(scratch))
    spend = [each for each in found["answer"] if each["topic"] == "Spent"]  # all that holds good
    return found | {"answer": spend, "best": [], "pareto": [], "full_space": None}


def _summary(findings: Findings, space: Space) -> dict[str, Any]:
    trials, found = findings.study.trials, summary(findings)
    complete, failed = trials[trials.state == COMPLETE], trials[trials.state == FAILED]
    is_timed = space.budget.seconds or not findings.study.learns
    starved = trials[trials.starved.fillna(False)] if is_timed else trials[:0]
    return {**findings.study.status, **{key: found[key] for key in _FROM_THE_REPORT}} | {
        "strategy": space.strategy,
        "best": found["best"][:_BEST_SHOWN],
        "failures": records(failed[["trial", "failure"]]),
        "starved": starved.trial.tolist(),
        "untrained": complete.trial[(complete.train_steps == 0).fillna(False)].tolist(),
    }
