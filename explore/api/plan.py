"""`plan`: counts and prices a space, and starts nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from explore.estimator import RuntimeEstimator
from explore.space.profiles import load_node_profile
from explore.space.space import Run, Space
from explore.store.location import DEFAULT_DB, StrPath, may_exist
from explore.sweep.gpus import with_gpus
from explore.units import check_count
from measure.node import Node, NodeProfile, this_node
from measure.units import HOURS_PER_YEAR, SECONDS_PER_HOUR


class _Past(NamedTuple):
    """What the space's study has done already."""

    node: Node  # with the study's profile, unless another is given
    finished: int = 0
    timings: Sequence[tuple[Run, float]] = ()
    conflict: str | None = None


def plan(
    space: Space,
    *,
    db: StrPath = DEFAULT_DB,
    workers: int | None = None,
    node: StrPath | None = None,
) -> dict[str, Any]:
    """The size of a space, and an estimate of what running it here would take.

    The result is what `plan --json` prints. Nothing is written, and `db` need not exist.
    """
    check_count("--workers", workers)
    past = _past(space, db, None if node is None else load_node_profile(node))
    workers = min(workers or past.node.default_workers, space.runs)
    estimator = RuntimeEstimator(space, past.timings, past.node.oversubscription(workers))
    (training, evaluation), league = estimator.mean, estimator.league_seconds / workers
    each, runs_left = training + evaluation, space.runs - past.finished
    seconds = math.ceil(space.runs / workers) * each + league
    node_hours = seconds * workers * past.node.worker_share(workers) / SECONDS_PER_HOUR
    return {
        "study": space.name,
        "game": space.game,
        "is_compiled": space.game_spec.is_compiled,
        "command": space.program and list(space.program.words),
        "configurations": space.configurations,
        "count_is_exact": space.grid.count.is_exact,
        "continuous": space.grid.continuous_axes,
        "strategy": space.strategy,
        "repeats": space.repeats,
        "runs": space.runs,
        "multiplier": space.multiplier,
        "axes": space.axes,
        "fixed": dict(space.grid.fixed),
        "evaluation_rules": dict(space.evaluation.rules),
        "workers": workers,
        "worker_cores": space.cores,
        "usable_cores": past.node.usable_cores,
        "finished": past.finished,
        "conflict": past.conflict,
        "estimate": {
            "measured_trials": len(past.timings),
            "trial_train_seconds": training,
            "trial_evaluation_seconds": evaluation,
            "wall_seconds": seconds,
            "wall_seconds_left": math.ceil(runs_left / workers) * each + league * bool(runs_left),
            "league_seconds": league,
            "node_hours": node_hours,
            "node_years": node_hours / HOURS_PER_YEAR,
        },
    }


def _past(space: Space, db: StrPath, profile: NodeProfile | None) -> _Past:
    here = with_gpus(this_node(), space.devices, quickly=True)
    here = replace(here, worker_cores=space.cores)
    nothing = _Past(here.with_profile(profile or NodeProfile()))
    if not may_exist(db):
        return nothing
    from explore.store.database import Database  # SQLAlchemy is slow to import
    from explore.store.ledger import stored_meters, with_stored_profile
    from explore.store.queries import stored_trials, trial_durations

    database = Database(db)
    study = database.studies().get(space.name)
    if study is None:
        return nothing
    trials, node = (
        stored_trials(database, study),
        with_stored_profile(here, profile, stored_meters(database, study)),
    )
    if (trials or study.is_imported) and (conflict := study.conflict(space)):
        return _Past(node, conflict=conflict)
    finished = sum(trial.is_finished and trial.run in space for trial in trials)
    return _Past(node, finished, trial_durations(database, study))
