"""Estimates what more actors would do for one trial: its calendar time, and its cost.

A pipeline goes at the pace of its slowest stage, and only self-play is shared among actors. The
stages' proportions are the reference core's, and the time that messages take is left out.
"""

import math
from collections import defaultdict
from typing import Any

from engines.alphazero import ACTORS, PipelineSettings
from engines.alphazero.workload import stage_seconds
from engines.baselines import ALPHAZERO
from engines.events import Phase
from engines.settings import declared_settings
from explore.space.space import Run, Space
from measure.node import Node
from measure.power import estimated_power
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

_MAX_DESIGNS = 20


def useful_actors(space: Space) -> int | None:
    """Returns the actors beyond which the trainer or the gate is the slowest stage.

    It is None unless the trials of `space` are AlphaZero's, on the CPU.
    """
    return _useful_actors(shares) if (shares := _stage_shares(space)) else None


def actor_scaling(space: Space, node: Node) -> dict[str, Any] | None:
    """Returns `useful_actors`, and `options`: what an hour of one thread's training would take.

    Each option has `actors`, `wall_seconds`, `node_hours` on such a `node`, and `energy_mwh`. It is
    None if `useful_actors` is, and for a sweep with no actors, where a trial on each core is best.
    """
    if (space.axes and space.cores == 1) or not (shares := _stage_shares(space)):
        return None
    useful, power, options = _useful_actors(shares), estimated_power(node), []
    doublings = (2**n for n in range(useful.bit_length()))
    for actors in sorted({0, *doublings, useful, 2 * useful}):
        seconds, cores = float(SECONDS_PER_HOUR), 1
        if actors:
            seconds *= max(shares[Phase.SELF_PLAY] / actors, _slowest_serial_share(shares))
            cores = actors + len(shares) - 1
        node_seconds = seconds * cores / node.cores
        joules = node.profile.pue * power.joules(node_seconds, SECONDS_PER_HOUR)
        costs = {
            "node_hours": node_seconds / SECONDS_PER_HOUR,
            "energy_mwh": joules / JOULES_PER_MWH,
        }
        options.append({"actors": actors, "wall_seconds": seconds, **costs})
    return {"useful_actors": useful, "options": options}


def _stage_shares(space: Space) -> dict[str, float]:
    """Returns each stage's share of one thread's training time, over a sample of designs."""
    if space.program or space.devices != {"cpu"}:
        return {}
    sizing = space.axes.keys() - space.agent_spec.cost_neutral_parameters
    totals: dict[str, float] = defaultdict(float)
    for design in space.grid.weighted_designs(sizing, _MAX_DESIGNS):
        if (job := space.job(Run(design, 0))).agent == ALPHAZERO:
            for phase, seconds in stage_seconds(job).items():
                totals[phase] += seconds
    return {phase: seconds / sum(totals.values()) for phase, seconds in totals.items() if seconds}


def _slowest_serial_share(shares: dict[str, float]) -> float:
    return max(share for phase, share in shares.items() if phase != Phase.SELF_PLAY)


def _useful_actors(shares: dict[str, float]) -> int:
    most = declared_settings(PipelineSettings)[ACTORS].high or math.inf
    return int(min(most, math.ceil(shares[Phase.SELF_PLAY] / _slowest_serial_share(shares))))
