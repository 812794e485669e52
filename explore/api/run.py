"""`run`: runs or resumes a space, with its finals, and gives the answer."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from explore.api.report import load_study_data, recipe_path, write_study_report
from explore.errors import InputError
from explore.space.profiles import load_node_profile
from explore.space.space import Space
from explore.store.artifacts import folder_name
from explore.store.checkpoints import OriginResolver
from explore.store.database import Database
from explore.store.extension import extend_study, extended
from explore.store.filesystem import make_folder
from explore.store.ledger import reprice, stored_meters
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath, may_exist
from explore.store.queries import continued_space
from explore.store.schema import COMPLETE, FAILED
from explore.store.writer import open_writer
from explore.sweep.backend import WorkerRequirements, connect
from explore.sweep.file_guard import FileGuard
from explore.sweep.limits import FINALS_SHARE, parse_caps, parse_worker_limits
from explore.sweep.progress import ProgressDisplay
from explore.sweep.runner import Session, outliving_terminal, run_sweep
from explore.tracking import open_tracking, parse_trackers
from explore.units import check_count, parse_flag, parse_share
from measure.node import NodeProfile
from measure.results import to_records
from reports.findings import Findings, Goals
from reports.report import report_json

_BEST_SHOWN = 5
_REPORT_KEYS: tuple[str, ...] = (
    "objective",
    "axes",
    "answer",
    "pareto",
    "full_space",
    "pick",
    "is_self_reported",
)
_REPORT_KEYS += ("recommendation", "playoff", "horizon")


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
    mix_scoring: bool = False,
    accept_edits: bool = False,
    retry_failed: bool = False,
    hang_limit: float | str | None = None,
    memory_limit: str | None = None,
    snapshot_every: float | str | None = None,
    extend_budget: float | str | None = None,
    rating: float | str = FINALS_SHARE,
    track: Sequence[str] | str = (),
    report: bool = True,
    smoke: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs or resumes a space, plays its finals or its league, and reports.

    A trial that fails keeps its reason and its cost, and the sweep goes on. An interrupt ends the
    sweep cleanly, and the same call goes on with it. Workers are processes of their own, so a
    script needs no `__main__` guard.

    Args:
        space: The space, from `load_space`. Its name is the study's.
        db: An SQLite file, `sqlite:///PATH` or `postgresql://USER@HOST/NAME`.
        out: The report and the weights go to a folder in this one, named for the study.
        workers: Trials at once. By default, as many as the usable cores have room for, or one for
            each GPU.
        max_trials: A cap on the trials of the whole study.
        max_time: A cap on this call's work, in seconds or as in `5m`. The report comes after it.
        max_node_hours: A cap on the node-hours of the whole study.
        max_energy: A cap on the energy of the whole study, as in `2kWh`.
        max_money: A cap on the money of the whole study. It needs a node profile with prices.
        node: A node profile. By default, the study's last.
        cluster: A cluster profile, to run the workers on Dask.
        mix_nodes: Whether to go on with a study that ran on another kind of node.
        mix_scoring: Whether to add to results that an earlier version may have scored wrongly.
        accept_edits: Whether edits to your network, boards or command change no result.
        retry_failed: Whether to run the study's failed trials again.
        hang_limit: Fails a trial that is silent for this long. By default, `10m`.
        memory_limit: Fails a trial whose worker passes this size, as in `4GB`. `4G` and `4GiB` are
            powers of 1,024. With or without it, a trial fails if it leaves its machine short.
        snapshot_every: The training time between snapshots. By default, `5s`, rising to `1m`.
        extend_budget: A longer budget for a study that has trials, as in `1m`, to which they go on.
            It is a number of iterations if the budget has no time.
        rating: The finals' share of the cost, up to 80%. The leaders' fresh games get a quarter as
            much again, and 5% at most. 0 plays neither, and no league.
        track: The trackers to stream to: `tensorboard` and `mlflow`, or with a place of your own,
            as in `tensorboard=runs` or `mlflow=http://localhost:5000`.
        report: Whether to write the report.
        smoke: Whether to try each design once instead, with one iteration and a few short games,
            in a temporary study.
        quiet: Whether to hide the progress.

    Returns:
        What `status` gives for the study, and:

        - `objective`, `axes`, `answer`, `is_self_reported`, `recommendation`, `playoff`,
          `horizon`, `pick`, `pareto`, `full_space` and the first five of `best`, as `report` gives
          them.
        - `stopped_by`: a cap's name, `interrupted`, `failures`, `edited` (a file that the command
          names), or null if nothing is left to run.
        - `failures`: the `trial` and `failure` of each failed trial.
        - `starved`: the timed trials that got under 90% of their CPU time.
        - `untrained`: the complete trials that ended with their untrained model.
        - `snapshots` and `snapshot_bytes`: what is kept for paused trials to go on from.
        - `report`, `plot` and `space_file`: the paths of the page, the Pareto plot and the
          recommended design, if they were written.
        - `smoke` and `cluster`: whether the call used those options.
    """
    started = time.monotonic()
    check_count("--workers", workers)
    caps = parse_caps(max_trials, max_time, max_node_hours, max_energy, max_money)
    worker_limits = parse_worker_limits(hang_limit, memory_limit, snapshot_every)
    rating_share = parse_flag("--rating", rating, parse_share)
    trackers = parse_trackers([track] if isinstance(track, str) else track)
    profile = None if node is None else load_node_profile(node)
    if profile or smoke or not may_exist(db):  # else the study may have prices
        caps.priced(profile or NodeProfile())  # fails early if a cap on money lacks prices
    if smoke:
        space = space.for_smoke_test()
    elif space.grid.continuous_axes and caps.is_unlimited:
        raise InputError(
            f"{space.grid.continuous_axes[0]} is a continuous range, so {space.strategy} needs a "
            "cap, such as --max-time 1h or --max-trials 100"
        )
    worker_cores = 1 if cluster and space.can_span_hosts else space.cores
    requirements = WorkerRequirements(space.devices, worker_cores, workers)
    display = ProgressDisplay(quiet=quiet)
    out = Path(out).expanduser()

    with ExitStack() as cleanup:
        study_db, study_out = db, out
        if smoke:
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="az-explore-"))
            study_db, study_out = Path(scratch, DEFAULT_DB), Path(scratch)
        with connect(cluster, requirements) as backend:  # first, so that a failure leaves no study
            database = Database(study_db, create=True)
            space = _continue_study(
                database, space, extend_budget, study_out, display, accept_edits
            )
            make_folder(study_out / folder_name(space.name))
            with (
                open_writer(database, space, study_out, accept_edits=accept_edits) as writer,
                open_tracking({} if smoke else trackers, writer, display.notify) as tracking,
            ):
                study = writer.study
                backend.set_profile(profile, stored_meters(database, study))
                caps = caps.priced(backend.profile)
                stopped_by = run_sweep(
                    space,
                    writer,
                    Session(database, study, backend, display, caps, started, worker_limits),
                    OriginResolver(space, writer, db, out),
                    FileGuard(space, writer, accept_edits=accept_edits),
                    tracking,
                    mix_nodes=mix_nodes,
                    mix_scoring=mix_scoring,
                    rating_share=0 if smoke else rating_share,
                    retry_failed=retry_failed,
                )
                cleanup.enter_context(outliving_terminal())
                unfinished = (t for t in writer.trials.values() if t.state != COMPLETE)
                snapshot_sizes = [*filter(None, map(writer.snapshots.size, unfinished))]
                if profile:  # even if there was nothing to run
                    reprice(database, study, profile)
        findings = Findings(
            load_study_data(database, database.study(space.name), space, study_out), Goals()
        )
        summary = _summarize(findings, space, smoke=smoke)
        page = write_study_report(database, findings, out, space) if report and not smoke else None
    plot = page and page.with_name("figures") / "pareto.png"
    return summary | {
        "stopped_by": stopped_by,
        "smoke": smoke,
        "cluster": cluster is not None,
        "report": page and str(page),
        "space_file": recipe_path(page),
        "plot": str(plot) if plot and plot.exists() else None,
        "snapshots": len(snapshot_sizes),
        "snapshot_bytes": sum(snapshot_sizes),
    }


def _continue_study(
    database: Database,
    space: Space,
    extend_budget: object,
    out: Path,
    display: ProgressDisplay,
    accept_edits: bool,
) -> Space:
    """Returns `space` as it goes on in its study, after any extension of its budget."""
    continued = continued_space(database, space)
    if continued.grid is not space.grid:
        display.notify("This study goes on with `inference: pytorch`, as it was begun.")
    if (
        extend_budget is not None
        and (longer := extended(continued, extend_budget)) is not continued
    ):
        extend_study(database, continued, longer, out, accept_edits=accept_edits)
        return longer
    if continued.budget != space.budget:
        display.notify("This study goes on with the budget that it was extended to.")
    return continued


def _summarize(findings: Findings, space: Space, *, smoke: bool) -> dict[str, Any]:
    """Returns the part of `run`'s result that describes the study."""
    trials, report = findings.study.trials, report_json(findings)
    complete, failed = trials[trials.state == COMPLETE], trials[trials.state == FAILED]
    is_timed = space.budget.seconds or not findings.study.learns
    summary = {
        **findings.study.status,
        **{key: report[key] for key in _REPORT_KEYS},
        "strategy": space.strategy,
        "best": report["best"][:_BEST_SHOWN],
        "failures": to_records(failed[["trial", "failure"]]),
        "starved": trials.trial[trials.starved.fillna(False)].tolist() if is_timed else [],
        "untrained": complete.trial[(complete.train_steps == 0).fillna(False)].tolist(),
    }
    if smoke:  # so few games say nothing, and only the spend holds good
        spent = [statement for statement in report["answer"] if statement["topic"] == "Spent"]
        summary |= {"answer": spent, "best": [], "pareto": [], "full_space": None}
        summary["recommendation"] = None
    return summary
