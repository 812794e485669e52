"""`plan`: counts a space and estimates its time. It starts nothing, and imports nothing slow."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from engines.agents import agent_of
from explore.actor_scaling import actor_scaling
from explore.estimator import RuntimeEstimator
from explore.space.profiles import load_node_profile
from explore.space.space import Run, Space
from explore.store.location import DEFAULT_DB, StrPath, may_exist
from explore.sweep.executor import needs_other_gpus, with_gpus
from explore.sweep.limits import max_finals_seeds
from explore.units import check_count
from measure.allocation import total_memory
from measure.node import Node, NodeProfile, this_node
from measure.units import HOURS_PER_YEAR, SECONDS_PER_HOUR

_MAX_SIZED_DESIGNS = 200


class _StudyProgress(NamedTuple):
    """What the space's study has done already."""

    node: Node  # this one, with the study's profile unless another is given
    finished: int = 0
    durations: Sequence[tuple[Run, float]] = ()  # the seconds of each complete trial
    conflict: str | None = None  # why the study could not be resumed


def plan(
    space: Space,
    *,
    db: StrPath = DEFAULT_DB,
    workers: int | None = None,
    node: StrPath | None = None,
) -> dict[str, Any]:
    """Counts a space, and estimates how long it would take on this machine. It writes nothing.

    A time budget is taken as it stands. The rest is priced on a reference core, and scaled by the
    pace of the study's complete trials. With none, the estimate may be well off on another machine.
    `forecast` is slower, and says how sure it is.

    Args:
        space: The space, from `load_space`.
        db: The database, which need not exist.
        workers: Trials at once. By default, one for each core or GPU.
        node: A node profile. By default, the study's last.

    Returns:
        A mapping with these keys:

        - `study`, `game`, `strategy`, `axes`, `fixed` and `evaluation_rules`: what the space says.
        - `configurations`, `repeats`, `runs` and `multiplier`: its size. `count_is_exact` is false
          if it was counted by sampling, and `continuous` names the axes that are ranges.
        - `is_compiled`: whether the game's rules are. `command`: what each trial runs, if any.
        - `workers`, `worker_cores`, `usable_cores` and `memory_bytes`: what the estimate assumes.
        - `assumed_gpus`: a node's GPUs, if the trials would use some and this machine has none.
        - `finished`: the runs that are done. `conflict`: why the study could not be resumed.
        - `pipeline`: for a space of one design or with actors, `useful_actors`, and for each of
          some `options` the `actors`, and the `wall_seconds`, `node_hours` and `energy_mwh` that
          they take for what one thread trains in an hour. `is_measured` is false, since these are
          at a reference core's speeds. For any other space it is null.
        - `estimate`: `wall_seconds`, `wall_seconds_left`, `league_seconds`, `node_hours`,
          `node_years`, the mean `trial_train_seconds` and `trial_evaluation_seconds`, and the
          number of `measured_trials` that set the pace. `trial_memory_bytes` is the least that
          the largest network needs. The finals come on top, with at most `finals_seeds`,
          `finals_seconds` and `finals_node_hours`.
    """
    check_count("--workers", workers)
    space, progress = _read_progress(space, db, None if node is None else load_node_profile(node))
    assumes_gpus = needs_other_gpus(progress.node, space.devices)
    if assumes_gpus:
        progress = progress._replace(node=progress.node.with_stated_gpus())
    workers = min(workers or progress.node.default_workers, space.runs)
    estimator = RuntimeEstimator(space, progress.durations, progress.node.oversubscription(workers))
    train_seconds, evaluation_seconds = estimator.mean
    league_seconds = estimator.league_seconds / workers

    def wall_seconds(runs: int) -> float:
        trials = math.ceil(runs / workers) * (train_seconds + evaluation_seconds)
        return trials + league_seconds if runs else 0.0

    seconds = wall_seconds(space.runs)
    nodes, finals_seeds = workers * progress.node.worker_share(workers), max_finals_seeds(space)
    node_hours = seconds * nodes / SECONDS_PER_HOUR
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
        "usable_cores": progress.node.usable_cores,
        "assumed_gpus": progress.node.gpus if assumes_gpus else 0,
        "memory_bytes": total_memory(),
        "finished": progress.finished,
        "conflict": progress.conflict,
        "pipeline": actor_scaling(space, progress.node),
        "estimate": {
            "measured_trials": len(progress.durations),
            "trial_memory_bytes": _largest_memory_bytes(space),
            "trial_train_seconds": train_seconds,
            "trial_evaluation_seconds": evaluation_seconds,
            "wall_seconds": seconds,
            "wall_seconds_left": wall_seconds(space.runs - progress.finished),
            "league_seconds": league_seconds,
            "finals_seeds": finals_seeds,
            "finals_seconds": wall_seconds(finals_seeds),
            "finals_node_hours": wall_seconds(finals_seeds) * nodes / SECONDS_PER_HOUR,
            "node_hours": node_hours,
            "node_years": node_hours / HOURS_PER_YEAR,
        },
    }


def _largest_memory_bytes(space: Space) -> int:
    """Returns the memory that the largest design needs at least, of a sample if they are many."""
    sizing = space.axes.keys() - space.agent_spec.cost_neutral_parameters
    designs = space.grid.weighted_designs(sizing, _MAX_SIZED_DESIGNS)
    jobs = (space.job(Run(design, 0)) for design in designs)
    return max((agent_of(job).min_memory_bytes(job) for job in jobs), default=0)


def _read_progress(
    space: Space, db: StrPath, profile: NodeProfile | None
) -> tuple[Space, _StudyProgress]:
    """Returns the space as it would go on in its study, and what that has done."""
    here = with_gpus(this_node(), space.devices, assume_usable=True)
    here = replace(here, worker_cores=space.cores)
    not_started = space, _StudyProgress(here.with_profile(profile or NodeProfile()))
    if not may_exist(db):
        return not_started
    from explore.store.database import Database  # SQLAlchemy is slow to import
    from explore.store.ledger import stored_meters, with_stored_profile
    from explore.store.queries import continued_space, stored_trials, trial_durations, trials_in
    from explore.store.study import RecordedStudy

    database = Database(db)
    study = database.studies().get(space.name)
    if study is None:
        return not_started
    trials = stored_trials(database, study)
    node = with_stored_profile(here, profile, stored_meters(database, study))
    if conflict := study.conflict(space, trials):
        return space, _StudyProgress(node, conflict=conflict)
    assert isinstance(study, RecordedStudy)
    space = continued_space(database, space)
    trials = trials_in(database, study, space)
    finished = sum(trial.is_finished and trial.run in space for trial in trials)
    durations = trial_durations(database, study)
    if values := study.new_axes(space):
        durations = [(Run({**run.design, **values}, run.repeat), took) for run, took in durations]
    return space, _StudyProgress(node, finished, durations)
