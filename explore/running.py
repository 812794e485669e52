"""`run`: runs or resumes a space, and sums up its study."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from explore.errors import InputError
from explore.flags import at_least_one, optional
from explore.forecasting.bill import intervals
from explore.forecasting.evidence import gather
from explore.forecasting.projection import Projection
from explore.profiles import load_profile
from explore.space.space import Space
from explore.store.database import Database
from explore.store.files import folder_name
from explore.store.frames import Frames
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location, database_path, make_folder
from explore.store.meters import profiled, reprice, stored_meters
from explore.store.recorder import Recorder, recording
from explore.store.schema import COMPLETE, FAILED
from explore.studies import describe, records
from explore.sweep.caps import Caps
from explore.sweep.gpus import with_gpus
from explore.sweep.progress import Display
from explore.sweep.sitting import Sitting
from explore.sweep.sweep import sweep
from explore.values import parse_amount, parse_duration, parse_energy
from measure.hardware import Hardware
from measure.node import this_node
from measure.profile import Profile
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_HOUR
from reports.pareto_plot import draw_pareto
from reports.results import best_designs, pareto_front
from reports.summary import spent

_BEST_SHOWN = 5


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
    mix_nodes: bool = False,
    smoke: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs what is left of the space, and returns what `run --json` prints.

    The options are the command's flags, and `quiet` hides the progress. Ctrl-C ends the sweep
    cleanly, and the result's `stopped_by` is then "interrupted".
    """
    called = time.monotonic()
    at_least_one("--workers", workers)
    caps = Caps(
        trials=optional("--max-trials", max_trials, lambda text: int(parse_amount(text))),
        seconds=optional("--max-time", max_time, parse_duration),
        node_hours=optional("--max-node-hours", max_node_hours, parse_amount),
        joules=optional("--max-energy", max_energy, parse_energy),
        money=optional("--max-money", max_money, parse_amount),
    )
    profile = None if node is None else load_profile(node)
    if profile or smoke or not database_path(db).exists():  # else the study may have prices
        _check_prices(caps, profile or Profile())
    here = with_gpus(this_node(), space)
    display = Display(space.objective["opponent"], quiet=quiet)

    def run_in(space: Space, db: Location, out: Path) -> dict[str, Any]:
        database, folder = Database(db, create=True), out / folder_name(space.name)
        make_folder(folder)
        with recording(database, space, out) as recorder:
            ours = profiled(here, profile, stored_meters(database, recorder.study))
            _check_prices(caps, ours.profile)
            priced = replace(caps, prices=ours.profile)
            sitting = Sitting(database, recorder.study, ours, display, priced, called)
            stopped_by = sweep(space, recorder, sitting, workers=workers, mix_nodes=mix_nodes)
            if profile:  # even if there was nothing to run
                reprice(database, recorder.study, profile)
            summary = _summary(space, recorder, folder, here.hardware)
            return summary | {"stopped_by": stopped_by, "smoke": smoke}

    if not smoke:
        return run_in(space, db, Path(out).expanduser())
    with tempfile.TemporaryDirectory(prefix="az-explore-") as scratch:
        rehearsal = replace(space, is_rehearsal=True, repeats=1)
        summary = run_in(rehearsal, Path(scratch, DEFAULT_DB), Path(scratch))
    return summary | {"best": [], "pareto": [], "full_space": None, "plot": None}


def _check_prices(caps: Caps, profile: Profile) -> None:
    if caps.money is not None and not profile.has_prices:
        raise InputError("--max-money needs prices: give --node FILE, with a 'price' in it")


def _summary(space: Space, recorder: Recorder, folder: Path, here: Hardware) -> dict[str, Any]:
    frames = Frames(recorder.database, recorder.study, space.objective["opponent"])
    trials, checkpoints = frames.inside(frames.trials), frames.inside(frames.checkpoints)
    complete, failed = trials[trials.state == COMPLETE], trials[trials.state == FAILED]
    starved = trials[trials.starved.fillna(False)] if space.budget.seconds else trials[:0]
    axes, metric = list(space.axes), space.objective["metric"]
    front = pareto_front(checkpoints, metric)
    plot = folder / "pareto.png"
    if len(front):
        draw_pareto(checkpoints, front, axes, plot, study=space.name, **space.objective)
    return describe(frames) | {
        "objective": dict(space.objective),
        "axes": axes,
        "best": records(best_designs(checkpoints, axes, metric).head(_BEST_SHOWN)),
        "pareto": records(front),
        "full_space": _full_space(space, recorder, frames, here) if len(complete) else None,
        "failures": records(failed[["trial", "failure"]]),
        "starved": starved.trial.tolist(),
        "untrained": complete.trial[complete.train_steps == 0].tolist(),
        "plot": str(plot) if len(front) else None,
    }


def _full_space(
    space: Space, recorder: Recorder, frames: Frames, here: Hardware
) -> dict[str, Any] | None:
    """What the study has spent on the space, and the forecast for the runs that it has left."""
    evidence = gather(recorder.database, [recorder.study], space, here)
    if not evidence.records:
        return None
    finished = [t.run for t in recorder.trials.values() if t.is_finished and t.run in space]
    so_far, node = spent(frames.inside(frames.ledger)), evidence.meters[-1].node
    seconds, joules = Projection(space, evidence, node).left(finished, space.repeats)
    hours, mwh = so_far.node_hours + seconds / node.seats / SECONDS_PER_HOUR, None
    if so_far.energy_mwh is not None and joules is not None:
        mwh = so_far.energy_mwh + node.profile.pue * joules / JOULES_PER_MWH
    return {
        "trials": int((frames.trials.state == COMPLETE).sum()),
        "is_complete": len(finished) >= space.runs,
        **intervals(node_hours=hours, node_years=hours / HOURS_PER_YEAR, energy_mwh=mwh),
    }
