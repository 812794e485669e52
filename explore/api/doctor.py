"""`doctor`: what can be measured on this machine, what is guessed, and how to do better."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from explore.space.profiles import load_node_profile
from explore.store.ledger import installed_versions
from explore.store.location import StrPath
from measure import meter
from measure.node import NodeProfile, installed_gpus, this_node

_POWERCAP = Path("/sys/class/powercap")
_SAMPLE_SECONDS = 1.0
_PROFILE_SOURCES = {"cpu": "the node profile, memory included"}
_CODECARBON_SOURCES = {
    "cpu": "CodeCarbon's guess from the processor's name and load",
    "ram": "CodeCarbon's guess from its size",
}


def doctor(*, node: StrPath | None = None) -> dict[str, Any]:
    """Says what is measured on this machine, what is guessed, and how to get real counters.

    It reads the energy meter for a second.

    Args:
        node: A node profile, to see what that changes.

    Returns:
        A mapping with these keys:

        - `host`, `processor`, `cores`, `usable_cores`, `gpus`, and the libraries' `versions`.
        - `energy_method`: how the energy as a whole is known.
        - `components`: each `component`'s `method`, its `source`, and its `watts` now.
        - `profile`: the node profile's values. `advice`: what would improve the figures.
    """
    here = this_node().with_profile(NodeProfile() if node is None else load_node_profile(node))
    advice: list[str] = []
    opened = meter.open_counter_or_warn(meter.CodeCarbonCounter, advice.append)
    counter = meter.with_profile_power(opened, here.profile, here.cores, gpus_held=0)
    with closing(counter):
        before = meter.take_reading(counter, {})
        time.sleep(_SAMPLE_SECONDS)
        after = meter.take_reading(counter, {})
    sources = _CODECARBON_SOURCES if counter is opened else _PROFILE_SOURCES
    return {
        "host": here.host,
        "processor": here.hardware.processor,
        "cores": here.cores,
        "usable_cores": here.usable_cores,
        "gpus": list(installed_gpus()),
        "versions": installed_versions(),
        "energy_method": meter.overall_method(counter.methods.values()),
        "components": [
            {
                "component": part,
                "method": method,
                "source": "a hardware counter" if method == meter.MEASURED else sources.get(part),
                "watts": (after.joules[part] - before.joules[part]) / (after.time - before.time),
            }
            for part, method in counter.methods.items()
        ],
        "profile": asdict(here.profile),
        "advice": [*advice, *_advice(counter.methods, here.profile)],
    }


def _advice(methods: Mapping[str, str], profile: NodeProfile) -> Iterator[str]:
    if methods.get("cpu") != meter.MEASURED:
        yield counter_advice(_POWERCAP, sys.platform)
        if profile.busy_watts is None:
            yield (
                "With no counter, read the node's power from a wall meter or its BMC, idle and "
                "busy, and give it under `power` in a node profile (--node FILE)."
            )
    if profile.grid_intensity is None:
        yield "For CO2, give `country` or `grid_intensity` in a node profile."
    if not profile.has_prices:
        yield "For money, give `price` in a node profile."
    ignored = [name for name in os.environ if name.upper().startswith("CODECARBON_")]
    files = (folder / ".codecarbon.config" for folder in {Path.cwd(), Path.home()})
    if ignored := sorted([*ignored, *(str(file) for file in files if file.exists())]):
        yield f"These have no effect here: {', '.join(ignored)}."


def counter_advice(powercap: Path, platform: str) -> str:
    """Returns how to get the processor's counter on `platform`, by what is in `powercap`."""
    if platform != "linux":
        return "The processor's counter is tested only on Linux, where it is read through RAPL."
    files = sorted(powercap.glob("*rapl*/energy_uj"))
    if not files:
        return (
            f"There is no RAPL counter in {powercap}. On real hardware, `sudo modprobe "
            "intel_rapl_msr` loads it, for AMD too. A container needs the host's "
            "/sys/devices/virtual/powercap mounted. A virtual machine seldom has one."
        )
    return (
        f"There is a RAPL counter, but it cannot be read. Until the next boot, `sudo chmod a+r "
        f"{powercap}/*rapl*/energy_uj` allows that. It is closed by default as a side channel, so "
        "ask first on a shared machine."
    )
