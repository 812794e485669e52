"""The machine that a sweep runs on, and the share of it that a worker reserves."""

import math
import os
import socket
from dataclasses import dataclass, field, replace
from pathlib import Path

from measure.hardware import Hardware, this_hardware
from measure.profile import Profile

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class Node:
    """Its size is its profile's, where that gives one, and else its hardware's."""

    host: str
    hardware: Hardware
    allowed_cores: int  # under this process's affinity and its container's quota
    usable_gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    profile: Profile = field(default_factory=Profile)
    worker_cores: int = 1  # that the widest job needs

    @property
    def cores(self) -> int:
        return self.profile.cores or self.hardware.cores

    @property
    def gpus(self) -> int:
        """0 where the work wants none."""
        return (self.profile.gpus or len(self.hardware.gpus)) if self.hardware.gpus else 0

    @property
    def seats(self) -> int:
        """The workers that fill it."""
        return min(self.gpus or self.cores, self.cores)

    @property
    def usable_cores(self) -> int:
        return min(self.allowed_cores, self.cores)

    @property
    def usual_workers(self) -> int:
        """One a GPU, or with none as many as the cores allow."""
        return len(self.usable_gpus) or max(1, self.usable_cores // self.worker_cores)

    def worker_share(self, workers: int, cores: int | None = None) -> float:
        """Its cores and one GPU each, or equal parts if there are too few: the larger share.

        With `cores`, it is the share of a job that needs only those.
        """
        of_cores = min(cores or self.worker_cores, self.usable_cores / workers) / self.cores
        return max(of_cores, min(1, len(self.usable_gpus) / workers) / max(1, self.gpus))

    def crowding(self, workers: int) -> float:
        """The processes to a core."""
        return max(1, workers * self.worker_cores / self.usable_cores)

    def with_profile(self, profile: Profile) -> "Node":
        return replace(self, profile=profile, usable_gpus=self.usable_gpus[: profile.gpus])

    def is_like(self, other: "Node") -> bool:
        """Whether an hour of one is worth an hour of the other."""
        return (self.hardware, self.seats) == (other.hardware, other.seats)

    def __str__(self) -> str:
        is_resized = (self.cores, self.gpus) != (self.hardware.cores, len(self.hardware.gpus))
        return f"{self.hardware}{f', counted as a node for {self.seats} workers' * is_resized}"


def this_node() -> Node:
    hardware = this_hardware()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else hardware.cores
    return Node(socket.gethostname(), hardware, min(cores, _quota_cores() or cores))


def _quota_cores() -> int | None:
    try:
        quota, period = _CPU_QUOTA.read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no control group, or a quota of "max"
        return None
