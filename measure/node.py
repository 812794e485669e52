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
    gpus: int = 0  # 0 where the work wants none
    usable_gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them

    @property
    def usual_workers(self) -> int:
        """One a GPU, or with none one a core."""
        return len(self.usable_gpus) or self.usable_cores

    def worker_share(self, workers: int) -> float:
        """One core and one GPU each, or equal parts if there are too few: the larger share."""
        of_cores = min(1, self.usable_cores / workers) / self.cores
        return max(of_cores, min(1, len(self.usable_gpus) / workers) / max(1, self.gpus))


def this_node() -> Node:
    cores = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return Node(socket.gethostname(), cores, min(allowed, _quota_cores() or cores))


def installed_gpus() -> int:
    import pynvml  # slow to import

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return 0
    try:
        return int(pynvml.nvmlDeviceGetCount())
    finally:
        pynvml.nvmlShutdown()


def _quota_cores() -> int | None:
    try:
        quota, period = _CPU_QUOTA.read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no control group, or a quota of "max"
        return None
