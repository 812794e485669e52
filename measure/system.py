"""What only Linux offers, each with what stands in for it on a Mac.

Control groups (`allocation.py`) and RAPL (`counters.py`) are files that are simply absent there. A
command's supervisor is a script that imports nothing of ours, and makes its own check.
"""

import contextlib
import ctypes
import os
import signal
import sys
import tempfile
from pathlib import Path

import psutil

IS_LINUX, IS_WINDOWS = sys.platform == "linux", sys.platform == "win32"
PROC, SHARED_MEMORY = Path("/proc"), Path("/dev/shm")
_PR_SET_PDEATHSIG = 1


def allowed_cores() -> int:
    """Returns the number of cores that this process may run on."""
    return len(psutil.Process().cpu_affinity()) if IS_LINUX else os.cpu_count() or 1


def can_fork() -> bool:
    """Returns whether a process that has loaded NumPy may fork. A Mac's libraries forbid it."""
    return IS_LINUX


def cpu_info() -> dict[str, str]:
    """Returns what Linux says of the first processor, or elsewhere nothing."""
    try:
        with (PROC / "cpuinfo").open() as file:
            lines = [line.partition(":") for line in file.readlines(4096)]
    except OSError:
        return {}
    return {key.strip(): " ".join(value.split()) for key, _, value in reversed(lines)}


def boot_id() -> str:
    """Returns a text that tells two machines of one name apart, where there is one."""
    with contextlib.suppress(OSError):
        return (PROC / "sys/kernel/random/boot_id").read_text()
    return ""


def host_folder() -> Path:
    """Returns a folder that all of this host's jobs share. Slurm may give each its own `/tmp`."""
    return SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else Path(tempfile.gettempdir())


def die_with(parent_pid: int) -> None:
    """Has Linux kill this process when its parent ends, even if it is stopped or stuck."""
    if IS_LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent_pid:  # it was already too late
            os._exit(0)


def be_first_to_die() -> None:
    """Has Linux end this process before others if memory runs out."""
    with contextlib.suppress(OSError):
        (PROC / "self/oom_score_adj").write_text("1000")
