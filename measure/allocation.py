"""Reads the part of a machine that this process has been given, by control groups or by Slurm."""

import contextlib
import math
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_SCONTROL_SECONDS = 20


def quota_cores() -> int | None:
    """Returns the cores that the tightest CPU quota on this process allows, if it has one."""
    quotas = []
    for folder in _cgroup_folders("cpu"):
        numbers = _numbers(folder / "cpu.max")  # version 2; version 1 has a file for each number
        numbers += _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        if len(numbers) == 2:  # with no quota, the first is "max" or -1
            quotas.append(math.ceil(numbers[0] / numbers[1]))
    return min(quotas, default=None)


def total_memory() -> int:
    """Returns this machine's memory in bytes, or this process's limit if that is lower."""
    names = "memory.max", "memory.limit_in_bytes"
    files = (folder / name for folder in _cgroup_folders("memory") for name in names)
    return min([psutil.virtual_memory().total, *(n for file in files for n in _numbers(file))])


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's group for `controller`, and of all those above it.

    A container has its own group at the root, so some of them may not exist.
    """
    with contextlib.suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, group = CGROUPS / (controllers and controller), Path(path.lstrip("/"))
                yield from (root / each for each in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    try:
        return [int(word) for word in path.read_text().split() if word.isdecimal()]
    except OSError:
        return []


def slurm_cores() -> int:
    """Returns the cores of this node that Slurm has given this job, or 0 outside a job.

    An exclusive job is given all, however few it asked for.
    """
    text = os.environ.get("SLURM_CPUS_ON_NODE", "")
    return int(text) if text.isdecimal() else 0


def has_slurm_gpus() -> bool:
    """Returns whether this process is in a Slurm job that holds GPUs of this node."""
    return os.environ.get("SLURM_GPUS_ON_NODE", "") not in ("", "0")


def slurm_node_gpus() -> int:
    """Returns the GPUs that Slurm says this node has, or 0. A job may see only its own."""
    if not (name := os.environ.get("SLURMD_NODENAME")):
        return 0
    try:
        command = ["scontrol", "show", "node", name]
        shown = subprocess.run(command, capture_output=True, text=True, timeout=_SCONTROL_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return 0
    # As in Gres=gpu:a100:4(S:0,1),gpu:2,shard:8
    resources = re.sub(r"\(.*?\)", "", "".join(re.findall(r"\bGres=(\S+)", shown.stdout)))
    counts = (re.fullmatch(r"gpu(?::.*?)??(?::(\d+))?", each) for each in resources.split(","))
    return sum(int(count[1] or 1) for count in counts if count)
