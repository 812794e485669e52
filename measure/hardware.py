"""What a machine is made of, as far as that decides whether its costs compare with another's."""

import os
import platform
from collections import Counter
from pathlib import Path
from typing import NamedTuple

_CPU_INFO = Path("/proc/cpuinfo")


class Hardware(NamedTuple):
    processor: str
    cores: int  # logical
    gpus: tuple[str, ...] = ()  # their models; none where the work holds none

    def __str__(self) -> str:
        gpus = (f", {count} × {model}" for model, count in Counter(self.gpus).items())
        return f"{self.cores} × {self.processor}{''.join(gpus)}"


def this_hardware() -> Hardware:
    return Hardware(_processor(), os.cpu_count() or 1)


def installed_gpus() -> tuple[str, ...]:
    import pynvml  # slow to import

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return ()
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return tuple(map(pynvml.nvmlDeviceGetName, handles))
    finally:
        pynvml.nvmlShutdown()


def _processor() -> str:
    """Virtual machines give one vague name to several generations, so the model is added."""
    try:
        with _CPU_INFO.open() as file:
            lines = [line.partition(":") for line in file.readlines(4096)]
    except OSError:
        lines = []
    facts = {key.strip(): " ".join(value.split()) for key, _, value in reversed(lines)}
    name = facts.get("model name") or platform.processor() or platform.machine()
    model = [facts[key] for key in ("cpu family", "model", "CPU part") if key in facts]
    return f"{name} (model {'.'.join(model)})" if model else name
