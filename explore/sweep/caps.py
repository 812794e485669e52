"""Limits on what a sweep may spend."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from measure.units import SECONDS_PER_HOUR


class Spend(NamedTuple):
    """The study's spend so far, and how fast it grows."""

    node_seconds: float
    joules: float | None  # None if unknown
    call_seconds: float = 0.0  # the time that this call has taken
    nodes: float = 1.0  # reserved
    watts: float = 0.0  # 0 until measured


@dataclass(frozen=True)
class Caps:
    """`seconds` counts this call. The others count the whole study."""

    trials: int | None = None
    seconds: float | None = None
    node_hours: float | None = None
    joules: float | None = None

    def nearest(self, spend: Spend) -> tuple[float, str]:
        """The seconds until the first cap on spending is reached, and that cap's name."""
        left = [(math.inf, "")]
        if self.seconds is not None:
            left.append((self.seconds - spend.call_seconds, "max-time"))
        if self.node_hours is not None:
            node_seconds = self.node_hours * SECONDS_PER_HOUR - spend.node_seconds
            left.append((node_seconds / spend.nodes, "max-node-hours"))
        if self.joules is not None and spend.joules is not None:
            joules = self.joules - spend.joules
            if spend.watts or joules <= 0:
                left.append((joules / spend.watts if joules > 0 else 0.0, "max-energy"))
        return min(left)
