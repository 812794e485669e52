"""What keeps one bad trial, or one bad day, from costing a sweep much."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from explore.flags import optional
from explore.values import parse_duration, parse_size
from measure.units import format_duration

HANG_SECONDS = 600


class Vitals(NamedTuple):
    memory: int  # resident bytes
    cpu_seconds: float


@dataclass(frozen=True)
class Safeguards:
    hang_seconds: float = HANG_SECONDS
    memory: float = math.inf  # bytes, for each worker
    snapshot_seconds: float | None = None  # None lets each trial choose

    def breach(self, silence: float, memory: int, *, is_starting: bool) -> str | None:
        """Why a worker must be stopped, if it must. One that starts may have to compile."""
        if memory > self.memory:
            taken, limit = (f"{size / 1e6:,.0f} MB" for size in (memory, self.memory))
            return f"it took {taken} of memory, past the --memory-limit of {limit}"
        if silence > (patience := max(self.hang_seconds, HANG_SECONDS * is_starting)):
            return f"it hung, and was silent for the --hang-limit of {format_duration(patience)}"
        return None


def read_safeguards(hang_limit: object, memory_limit: object, snapshot_every: object) -> Safeguards:
    """From the values of those flags."""
    return Safeguards(
        hang_seconds=optional("--hang-limit", hang_limit, parse_duration) or HANG_SECONDS,
        memory=optional("--memory-limit", memory_limit, parse_size) or math.inf,
        snapshot_seconds=optional("--snapshot-every", snapshot_every, parse_duration),
    )
