"""The machine that a sweep runs on, and the share of it that a worker reserves."""

import math
import os
import socket
from dataclasses import dataclass
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class Node:
    host: str
    cores: int  # logical
    usable_cores: int  # under this process's affinity and its container's quota

    def worker_share(self, workers: int) -> float:
        """One core each, or equal parts of the usable cores if there are too few."""
        return min(1, self.usable_cores / workers) / self.cores


def this_node() -> Node:
    cores = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return Node(socket.gethostname(), cores, min(allowed, _quota_cores() or cores))


def _quota_cores() -> int | None:
    try:
        quota, period = _CPU_QUOTA.read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no control group, or a quota of "max"
        return None
