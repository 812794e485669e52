"""`plan`: counts and prices a space, and starts nothing."""

import itertools
import math
from statistics import fmean
from typing import Any

from engines.agents import AGENTS
from engines.training.workload import Seconds
from explore.errors import InputError
from explore.space.space import Space
from measure.node import this_node
from measure.units import HOURS_PER_YEAR, SECONDS_PER_HOUR

_PRICED_RUNS = 120  # the grid's order makes any prefix a fair sample


def plan(space: Space, *, workers: int | None = None) -> dict[str, Any]:
    """The size of a space, and an estimate of what running all of it here would take.

    The result is what `plan --json` prints.
    """
    check_workers(workers)
    node = this_node()
    workers = min(workers or node.usable_cores, space.runs)
    share = node.worker_share(workers)
    training, evaluation = trial_seconds(space)
    seconds = math.ceil(space.runs / workers) * (training + evaluation)
    node_hours = seconds * workers * share / SECONDS_PER_HOUR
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
        "estimate": {
            "trial_train_seconds": training,
            "trial_evaluation_seconds": evaluation,
            "wall_seconds": seconds,
            "node_hours": node_hours,
            "node_years": node_hours / HOURS_PER_YEAR,
        },
    }


def trial_seconds(space: Space) -> Seconds:
    """An estimate of the mean trial's time."""
    estimate = AGENTS[space.agent].estimate_seconds
    sample = [estimate(space.job(run)) for run in itertools.islice(space, _PRICED_RUNS)]
    return Seconds(*map(fmean, zip(*sample, strict=True)))


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"--workers: {workers} is too few; use 1 or more")
