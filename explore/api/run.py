"""`run`: runs or resumes a space, and sums up its study."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from explore.api.report import write_study_report
from explore.api.study_data import load_study_data
from explore.errors import InputError
from explore.space.profiles import load_node_profile
from explore.space.space import Space
from explore.store.artifacts import folder_name
from explore.store.database import Database
from explore.store.filesystem import make_folder
from explore.store.ledger import reprice, stored_meters
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath, may_exist
from explore.store.origins import OriginResolver
from explore.store.schema import COMPLETE, FAILED
from explore.store.writer import open_writer
from explore.sweep.backend import WorkerRequirements, connect
from explore.sweep.limits import parse_caps, parse_worker_limits
from explore.sweep.progress import ProgressDisplay
from explore.sweep.runner import Session, run_sweep
from explore.units import check_count, parse_flag, parse_share
from measure.node import NodeProfile
from measure.results import to_records
from reports.findings import Findings, Goals
from reports.report import report_json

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
    db: StrPath = DEFAULT_DB,
    out: StrPath = DEFAULT_OUT,
    workers: int | None = None,
    max_trials: int | None = None,
    max_time: float | str | None = None,
    max_node_hours: float | None = None,
    max_energy: str | None = None,
    max_money: float | None = None,
    node: StrPath | None = None,
    cluster: StrPath | None = None,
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
    check_count("--workers", workers)
    caps = parse_caps(max_trials, max_time, max_node_hours, max_energy, max_money)
    worker_limits = parse_worker_limits(hang_limit, memory_limit, snapshot_every)
    share = parse_flag("--rating", rating, parse_share) * (space.agent_spec.can_play and not smoke)
    profile = None if node is None else load_node_profile(node)
    if profile or smoke or not may_exist(db):  # else the study may have prices
        caps.priced(profile or NodeProfile())
    space = space.for_smoke_test() if smoke else space
    if space.grid.continuous_axes and caps.is_unlimited and not smoke:
        raise InputError(
            f"{space.grid.continuous_axes[0]} is a continuous range, so {space.strategy} needs a cap, "
            "such as --max-time 1h or --max-trials 100"
        )
    needs, usual_out = (
        WorkerRequirements(space.devices, space.cores, workers),
        Path(out).expanduser(),
    )
    display = ProgressDisplay(space.objective["opponent"], quiet=quiet)

    def run_in(space: Space, own_db: StrPath, out: Path) -> dict[str, Any]:
        with ExitStack() as held:
            backend = held.enter_context(
                connect(cluster, needs)
            )  # first, so that it leaves no study
            database = Database(own_db, create=True)
            make_folder(out / folder_name(space.name))
            study = (writer := held.enter_context(open_writer(database, space, out))).study
            backend.set_profile(profile, stored_meters(database, study))
            limits = caps.priced(backend.profile)
            session = Session(database, study, backend, display, limits, called, worker_limits)
            options: dict[str, Any] = {"mix_nodes": mix_nodes}
            options |= {"rating_share": share, "retry_failed": retry_failed}
            origins = OriginResolver(space, writer, db, usual_out)
            stopped_by = run_sweep(space, writer, session, origins, **options)
            saved = writer.snapshots.sizes()
            if profile:  # even if there was nothing to run
                reprice(database, study, profile)
        findings = Findings(load_study_data(database, writer.study, space), Goals())
        page = write_study_report(findings, out) if report and not smoke else None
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
    trials, found = findings.study.trials, report_json(findings)
    complete, failed = trials[trials.state == COMPLETE], trials[trials.state == FAILED]
    is_timed = space.budget.seconds or not findings.study.learns
    starved = trials[trials.starved.fillna(False)] if is_timed else trials[:0]
    return {**findings.study.status, **{key: found[key] for key in _FROM_THE_REPORT}} | {
        "strategy": space.strategy,
        "best": found["best"][:_BEST_SHOWN],
        "failures": to_records(failed[["trial", "failure"]]),
        "starved": starved.trial.tolist(),
        "untrained": complete.trial[(complete.train_steps == 0).fillna(False)].tolist(),
    }
