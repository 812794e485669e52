"""`run`: runs or resumes a space, and sums up its study."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from explore.errors import InputError
from explore.planning import check_workers
from explore.space.space import Space
from explore.store.database import Database
from explore.store.files import folder_name
from explore.store.frames import Frames
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location, make_folder
from explore.store.recorder import Recorder, recording
from explore.store.schema import COMPLETE, FAILED
from explore.studies import describe, records
from explore.sweep.caps import Caps
from explore.sweep.gpus import with_gpus
from explore.sweep.progress import Display
from explore.sweep.sweep import sweep
from explore.values import parse_duration, parse_energy
from measure.node import this_node
from reports.pareto_plot import draw_pareto
from reports.results import best_designs, pareto_front
from reports.summary import full_space_cost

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
    smoke: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs what is left of the space, and returns what `run --json` prints.

    The options are the command's flags, and `quiet` hides the progress. Ctrl-C ends the sweep
    cleanly, and the result's `stopped_by` is then "interrupted".
    """
    called = time.monotonic()
    check_workers(workers)
    caps = Caps(
        trials=_cap("--max-trials", max_trials, _not_negative),
        seconds=_cap("--max-time", max_time, lambda value: parse_duration(str(value))),
        node_hours=_cap("--max-node-hours", max_node_hours, _not_negative),
        joules=_cap("--max-energy", max_energy, lambda value: parse_energy(str(value))),
    )
    node = with_gpus(this_node(), space)
    display = Display(space.objective["opponent"], quiet=quiet)

    def run_in(space: Space, db: Location, out: Path) -> dict[str, Any]:
        database, folder = Database(db, create=True), out / folder_name(space.name)
        make_folder(folder)
        with recording(database, space, out) as recorder:
            stopped_by = sweep(
                space,
                recorder,
                node=node,
                caps=caps,
                workers=workers,
                display=display,
                called=called,
            )
            return _summary(space, recorder, folder) | {"stopped_by": stopped_by, "smoke": smoke}

    if not smoke:
        return run_in(space, db, Path(out).expanduser())
    with tempfile.TemporaryDirectory(prefix="az-explore-") as scratch:
        rehearsal = replace(space, is_rehearsal=True, repeats=1)
        summary = run_in(rehearsal, Path(scratch, DEFAULT_DB), Path(scratch))
    return summary | {"best": [], "pareto": [], "full_space": None, "plot": None}


def _cap(flag: str, value: Any, parse: Callable[[Any], Any]) -> Any:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _not_negative(number: float) -> float:
    if not number >= 0:
        raise ValueError(f"{number} is out of range; use 0 or more")
    return number


def _summary(space: Space, recorder: Recorder, folder: Path) -> dict[str, Any]:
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
        "full_space": full_space_cost(
            frames.inside(frames.ledger), complete.trial.tolist(), space.runs - len(failed)
        ),
        "failures": records(failed[["trial", "failure"]]),
        "starved": starved.trial.tolist(),
        "untrained": complete.trial[complete.train_steps == 0].tolist(),
        "plot": str(plot) if len(front) else None,
    }
