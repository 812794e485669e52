"""Finds the GPUs that a sweep will hold, without PyTorch in the driver."""

import os
import subprocess
import sys
from dataclasses import replace

from explore.errors import InputError
from explore.space.space import Space
from measure.node import Node, installed_gpus

_COUNT_USABLE = "import torch; print(torch.cuda.is_available() and torch.cuda.device_count() or 0)"


def with_gpus(node: Node, space: Space) -> Node:
    """The node with its GPUs, if any of the space's trials would take one."""
    devices = set(space.values_of("device")) - {"cpu"}
    installed = installed_gpus() if devices else 0
    usable = _usable_gpus() if installed else ()
    if "cuda" in devices and not usable:
        cause = "PyTorch can use none of this machine's GPUs" if installed else "there is no GPU"
        raise InputError(f"device is cuda, but {cause}; use auto or cpu")
    return replace(node, gpus=installed, usable_gpus=usable)


def _usable_gpus() -> tuple[str, ...]:
    """As CUDA_VISIBLE_DEVICES names them. Only PyTorch knows whether it and the driver agree."""
    done = subprocess.run([sys.executable, "-P", "-c", _COUNT_USABLE], capture_output=True)
    count = int(done.stdout.split()[-1]) if done.returncode == 0 else 0
    listed = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))
    return tuple(name.strip() for name in listed.split(",")[:count])
