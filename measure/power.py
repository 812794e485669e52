"""Estimates the power of a machine that has no counter, and says how far out that may be."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from measure.node import Node, NodeProfile

MEASURED, MIXED, ESTIMATED = "measured", "mixed", "estimated"  # the methods of getting an energy

# Cloud Carbon Footprint's watts for one logical core of a whole server, idle and busy, which it
# derives from SPECpower results (cloudcarbonfootprint.org/docs/methodology). The keys are the
# family and model in /proc/cpuinfo.
_PUBLISHED_WATTS = {
    "6.45": (2.17, 8.58),  # Sandy Bridge
    "6.62": (3.04, 8.25),  # Ivy Bridge
    "6.63": (1.00, 4.74),  # Haswell
    "6.79": (0.71, 3.69),  # Broadwell
    "6.85": (0.65, 4.26),  # Skylake; Cascade Lake has the same number, and 0.64 and 3.97
    "6.158": (1.14, 5.42),  # Coffee Lake
    "23.1": (0.82, 2.55),  # EPYC, first generation
    "23.49": (0.47, 1.69),  # EPYC, second generation
}
_AVERAGE_WATTS = 0.74, 3.5  # its figures for an unknown processor
MEMORY_WATTS_PER_BYTE = 0.392e-9  # from the same source

# The factors by which an estimate may be too high or too low. They are our judgement: the first
# spans the table's processors since 2014, around its average.
_PUBLISHED_ERROR, _PROFILE_ERROR = 2.0, 1.25


class LinearPower(NamedTuple):
    """A power that is linear in the CPU time used. The profile's and the table's both are."""

    idle_watts: float
    watts_per_core: float = 0.0  # that each busy core adds

    def joules(self, node_seconds: float, cpu_seconds: float) -> float:
        """Returns the energy of holding the node for `node_seconds`, and using `cpu_seconds`."""
        return self.idle_watts * node_seconds + self.watts_per_core * cpu_seconds


def estimated_power(node: Node) -> LinearPower:
    """Returns the power of all of `node` but its GPUs, by its profile or by published figures."""
    idle, busy = node.profile.watts(0), node.profile.watts(1)
    if idle is None or busy is None:
        model = re.search(r"\(model (.*)\)$", node.hardware.processor)
        per_core = _PUBLISHED_WATTS.get(model[1] if model else "", _AVERAGE_WATTS)
        idle, busy = (node.cores * watts for watts in per_core)
    return LinearPower(idle, (busy - idle) / node.cores)


def error_factor(
    joules: Mapping[str, float], methods: Mapping[str, str], profile: NodeProfile
) -> float:
    """Returns the factor by which the sum of `joules` may be out. It is 1 if all were measured.

    `joules` and `methods` are by component, and `profile` is that of the node.
    """

    def factor(component: str) -> float:
        if methods.get(component) == MEASURED:
            return 1
        is_stated = component == "gpu" or (component == "cpu" and profile.busy_watts is not None)
        return _PROFILE_ERROR if is_stated else _PUBLISHED_ERROR

    total = sum(joules.values())
    return sum(factor(part) * amount for part, amount in joules.items()) / total if total else 1
