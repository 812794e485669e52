"""Finds the GPUs that a sweep will hold, without PyTorch in the driver."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import takewhile

from engines.settings import Value
from explore.errors import InputError
from measure.node import Node, installed_gpus

_COUNT_USABLE = "import torch; print(torch.cuda.is_available() and torch.cuda.device_count() or 0)"


def with_gpus(node: Node, devices: set[Value], *, quickly: bool = False) -> Node:
    """The node with its GPUs, if trials on these devices would take them.

    Asking PyTorch takes seconds. With `quickly`, it is assumed to work with all that are visible.
    """
    installed = installed_gpus() if devices - {"cpu"} else ()
    usable = _visible(len(installed) if quickly or not installed else _count_usable())
    if "cuda" in devices and not usable and not quickly:
        cause = "PyTorch can use none of this machine's GPUs" if installed else "there is no GPU"
        raise InputError(
            f"device is cuda, but {cause}; use auto or cpu, or for a command drop needs.gpu"
        )
    if "cpu" in devices and usable:
        raise InputError(
            "device: trials on the CPU would be charged for the GPUs that their workers hold; "
            "give each device its own study, with --study NAME --set device=cpu"
        )
    hardware = node.hardware._replace(gpus=installed if usable else ())
    return replace(node, hardware=hardware, usable_gpus=usable)


def _count_usable() -> int:
    """Only PyTorch knows whether it and the driver agree."""
    done = subprocess.run([sys.executable, "-P", "-c", _COUNT_USABLE], capture_output=True)
    return int(done.stdout.split()[-1]) if done.returncode == 0 else 0


def _visible(count: int) -> tuple[str, ...]:
    """The first GPUs, as CUDA_VISIBLE_DEVICES names them. CUDA stops at a negative number."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    names = (name.strip() for name in listed.split(",")[:count])
    return tuple(takewhile(lambda name: name and not name.startswith("-"), names))
