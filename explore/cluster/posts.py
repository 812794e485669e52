"""What the driver knows of its outposts, and of the workers in them."""

import math
import time
from dataclasses import dataclass, field

from explore.sweep.safeguards import Vitals
from measure.node import Node

# Before a batch job ends, trials have this long to leave a snapshot: a share of it, within bounds.
_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.05, 10, 120


@dataclass(eq=False)
class Post:
    """An outpost that has said hello. Times are by the driver's clock."""

    id: str
    ticket: str
    name: str
    host: str
    node: Node
    since: float  # when its cores began to be held for us
    job_end: float
    heard: float
    seats: int = 0  # none until it is welcomed
    nodes: float = 0.0  # the share of its host that is held
    is_metered: bool = False  # until then it starts no worker
    has_run_out: bool = False  # of time for one of its trials
    is_dismissed: bool = False
    is_gone: bool = False
    workers: dict[int, "Seat"] = field(default_factory=dict)
    idle_since: float = math.inf

    @property
    def lease_end(self) -> float:
        margin = _MARGIN_SHARE * (self.job_end - self.since)
        return self.job_end - min(max(margin, _LEAST_MARGIN), _MOST_MARGIN)

    @property
    def is_spent(self) -> bool:
        return self.has_run_out or time.monotonic() >= self.lease_end

    @property
    def is_open(self) -> bool:
        """To new workers and jobs."""
        return not (self.is_dismissed or self.is_gone or self.is_spent)

    @property
    def room(self) -> int:
        return self.seats - len(self.workers) if self.is_open else 0

    @property
    def cores(self) -> int:
        return min(self.node.usable_cores, self.seats * self.node.worker_cores)


@dataclass
class Seat:
    """A worker's."""

    post: Post
    is_busy: bool = True
    vitals: Vitals | None = None
