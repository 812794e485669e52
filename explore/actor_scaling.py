"""Estimates what more actors would do for one trial: its calendar time, and its cost.

A pipeline goes at the pace of its slowest stage, and only self-play is shared among actors. The
stages' proportions come from a fit to measurements, or else are the reference core's. Communication
is taken to be instant.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from engines.alphazero import ACTORS, PipelineSettings
from engines.alphazero.workload import stage_seconds
from engines.baselines import ALPHAZERO
from engines.events import Phase
from engines.jobs import Budget, TrialSpec
from engines.settings import declared_settings
from explore.space.space import Run, Space
from measure.node import Node
from measure.power import estimated_power
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

_MAX_DESIGNS = 20
_SAMPLE_ITERATIONS = 10  # that are priced to find how many fill an hour

StageSeconds: TypeAlias = Callable[[TrialSpec], dict[str, float]]  # as `workload.stage_seconds`


def useful_actors(space: Space, measured: StageSeconds | None) -> int | None:
    """Returns the actors beyond which the trainer or the gate is the slowest stage.

    It is None unless the trials of `space` are AlphaZero's, on the CPU.
    """
    return _useful_actors(shares) if (shares := _stage_shares(space, measured)) else None


def actor_scaling(
    space: Space, node: Node, measured: StageSeconds | None = None
) -> dict[str, Any] | None:
    """Returns `useful_actors`, `is_measured`, and `options` for an hour of one thread's training.

    Each option has `actors`, `wall_seconds`, `node_hours` on such a `node`, and `energy_mwh`. It is
    None if `useful_actors` is, and for a sweep with no actors, where a trial on each core is best.
    """
    if (space.axes and space.cores == 1) or not (shares := _stage_shares(space, measured)):
        return None
    useful, power, options = _useful_actors(shares), estimated_power(node), []
    doublings = (2**n for n in range(useful.bit_length()))
    own = max(map(int, space.values_of(ACTORS)))
    for actors in sorted({0, *doublings, useful, 2 * useful, own}):
        seconds, cores = float(SECONDS_PER_HOUR), 1
        if actors:
            seconds *= max(shares[Phase.SELF_PLAY] / actors, _slowest_serial_share(shares))
            cores = actors + 1 + (Phase.GATE in shares)  # with the trainer and any gatekeeper
        node_seconds = seconds * cores / node.cores
        joules = node.profile.pue * power.joules(node_seconds, SECONDS_PER_HOUR)
        costs = {
            "node_hours": node_seconds / SECONDS_PER_HOUR,
            "energy_mwh": joules / JOULES_PER_MWH,
        }
        options.append({"actors": actors, "wall_seconds": seconds, **costs})
    return {"useful_actors": useful, "is_measured": measured is not None, "options": options}


def _stage_shares(space: Space, measured: StageSeconds | None) -> dict[str, float]:
    """Returns each stage's share of an hour of one thread's training, over a sample of designs."""
    if space.program or space.devices != {"cpu"}:
        return {}
    sizing = space.axes.keys() - space.agent_spec.cost_neutral_parameters
    totals: dict[str, float] = defaultdict(float)
    for design in space.grid.weighted_designs(sizing, _MAX_DESIGNS):
        if (job := space.job(Run(design, 0))).agent == ALPHAZERO:
            for phase, seconds in (measured or stage_seconds)(_an_hour_of(job)).items():
                totals[phase] += seconds
    return {phase: seconds / sum(totals.values()) for phase, seconds in totals.items() if seconds}


def _an_hour_of(job: TrialSpec) -> TrialSpec:
    """Returns `job` in one thread, with the iterations that the reference core runs in an hour."""
    alone = replace(job, parameters={**job.parameters, ACTORS: 0})
    sample = stage_seconds(replace(alone, budget=Budget(iterations=_SAMPLE_ITERATIONS)))
    iterations = math.ceil(_SAMPLE_ITERATIONS * SECONDS_PER_HOUR / sum(sample.values()))
    return replace(alone, budget=Budget(iterations=iterations))


def _slowest_serial_share(shares: dict[str, float]) -> float:
    return max(share for phase, share in shares.items() if phase != Phase.SELF_PLAY)


def _useful_actors(shares: dict[str, float]) -> int:
    most = declared_settings(PipelineSettings)[ACTORS].high or math.inf
    return int(min(most, math.ceil(shares[Phase.SELF_PLAY] / _slowest_serial_share(shares))))
