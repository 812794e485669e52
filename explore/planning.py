"""`plan`: counts and prices a space, and starts nothing."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from engines.agents import AGENTS
from engines.training.workload import Seconds
from explore.errors import InputError
from explore.space.space import Space
from explore.store.location import DEFAULT_DB, Location, database_path
from explore.sweep.gpus import with_gpus
from measure.node import this_node
from measure.units import HOURS_PER_YEAR, SECONDS_PER_HOUR

# The grid's order makes any prefix a fair sample. Designs are slow to find if it is not exact.
_PRICED_RUNS, _PRICED_RUNS_IF_SLOW = 120, 10


class _Past(NamedTuple):
    """What the space's study has done already."""

    finished: int = 0
    timings: Sequence[float] = ()
    conflict: str | None = None


def plan(space: Space, *, db: Location = DEFAULT_DB, workers: int | None = None) -> dict[str, Any]:
    """The size of a space, and an estimate of what running it here would take.

    The result is what `plan --json` prints. Nothing is written, and `db` need not exist.
    """
    check_workers(workers)
    node, past = with_gpus(this_node(), space, quickly=True), _past(space, db)
    workers = min(workers or node.usual_workers, space.runs)
    crowding = max(1, workers / node.usable_cores)  # slows all but a time budget
    training, evaluation = (seconds * crowding for seconds in trial_seconds(space))
    training = min(training, space.budget.seconds or math.inf)
    each = fmean(past.timings) if past.timings else training + evaluation
    seconds = math.ceil(space.runs / workers) * each
    node_hours = seconds * workers * node.worker_share(workers) / SECONDS_PER_HOUR
    return {
        "study": space.name,
        "game": space.game,
        "configurations": space.configurations,
        "count_is_exact": space.grid.count.is_exact,
        "repeats": space.repeats,
        "runs": space.runs,
        "axes": space.axes,
        "fixed": dict(space.grid.fixed),
        "evaluation_rules": dict(space.evaluation.rules),
        "workers": workers,
        "usable_cores": node.usable_cores,
        "finished": past.finished,
        "conflict": past.conflict,
        "estimate": {
            "measured_trials": len(past.timings),
            "trial_train_seconds": training,
            "trial_evaluation_seconds": evaluation,
            "wall_seconds": seconds,
            "wall_seconds_left": math.ceil((space.runs - past.finished) / workers) * each,
            "node_hours": node_hours,
            "node_years": node_hours / HOURS_PER_YEAR,
        },
    }


def _past(space: Space, db: Location) -> _Past:
    if not database_path(db).exists():
        return _Past()
    from explore.store.database import Database  # SQLAlchemy is slow to import
    from explore.store.trials import stored_trials, timings

    database = Database(db)
    study = database.studies().get(space.name)
    if study is None:
        return _Past()
    if conflict := study.conflict(space):
        return _Past(conflict=conflict)
    finished = sum(t.is_finished and t.run in space for t in stored_trials(database, study))
    return _Past(finished, timings(database, study))


def trial_seconds(space: Space) -> Seconds:
    """An estimate of the mean trial's time."""
    estimate = AGENTS[space.agent].estimate_seconds
    count = _PRICED_RUNS if space.grid.count.is_exact else _PRICED_RUNS_IF_SLOW
    sample = [estimate(space.job(run)) for run in itertools.islice(space, count)]
    return Seconds(*map(fmean, zip(*sample, strict=True)))


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"--workers: {workers} is too few; use 1 or more")
