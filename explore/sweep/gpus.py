"""Finds the GPUs that a sweep's workers will hold, without importing PyTorch in the driver."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import takewhile

from engines.settings import Value
from explore.errors import InputError
from measure.node import Node, installed_gpus

_COUNT_GPUS = "import torch; print(torch.cuda.is_available() and torch.cuda.device_count() or 0)"


def with_gpus(node: Node, devices: set[Value], *, assume_usable: bool = False) -> Node:
    """Returns this machine's node with its GPUs, if the trials would use them.

    Args:
        node: This machine.
        devices: The values that the space gives `device`: "cpu", "cuda" or "auto".
        assume_usable: Takes every visible GPU to be usable, since asking PyTorch takes seconds.

    Raises:
        InputError: If the trials need a GPU and there is none, or if only some would use one.
    """
    installed = installed_gpus() if devices - {"cpu"} else ()
    count = _count_torch_gpus() if installed and not assume_usable else len(installed)
    usable = _visible_gpus(count)
    if "cuda" in devices and not usable and not assume_usable:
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


def _count_torch_gpus() -> int:
    """Asks PyTorch in another process, as only it knows whether it works with the GPU driver."""
    result = subprocess.run([sys.executable, "-P", "-c", _COUNT_GPUS], capture_output=True)
    return int(result.stdout.split()[-1]) if result.returncode == 0 else 0


def _visible_gpus(count: int) -> tuple[str, ...]:
    """Returns the first `count` names in CUDA_VISIBLE_DEVICES. CUDA stops at a negative one."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    names = (name.strip() for name in listed.split(",")[:count])
    return tuple(takewhile(lambda name: name and not name.startswith("-"), names))
