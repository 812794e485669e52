"""`doctor`: what can be measured on this machine, what is guessed, and how to do better."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from explore.space.profiles import load_node_profile
from explore.store.ledger import installed_versions
from explore.store.location import StrPath
from measure.counters import POWERCAP, EnergyCounter, component_of, open_counter
from measure.meter import overall_method, take_reading
from measure.node import NodeProfile, holding_gpus, installed_gpus, this_node, visible_gpus
from measure.power import ESTIMATED, MEASURED

_SAMPLE_SECONDS = 1.0


def doctor(*, node: StrPath | None = None) -> dict[str, Any]:
    """Says what is measured on this machine, what is guessed, and how to get real counters.

    It reads the energy meter for a second.

    Args:
        node: A node profile, to see what that changes.

    Returns:
        A mapping with these keys:

        - `host`, `processor`, `cores`, `usable_cores`, `gpus`, and the libraries' `versions`.
        - `energy_method`: how the energy as a whole is known.
        - `components`: each device's `component`, `method`, its `source`, and its `watts` now.
        - `profile`: the node profile's values. `advice`: what would improve the figures.
    """
    installed, profile = (
        installed_gpus(),
        NodeProfile() if node is None else load_node_profile(node),
    )
    here = holding_gpus(this_node(), installed, visible_gpus(len(installed))).with_profile(profile)
    advice: list[str] = []
    counter = open_counter(here, here.gpu_ids(len(installed)), advice.append)
    before = take_reading(counter, {})
    time.sleep(_SAMPLE_SECONDS)
    after = take_reading(counter, {})
    return {
        "host": here.host,
        "processor": here.hardware.processor,
        "cores": here.cores,
        "usable_cores": here.usable_cores,
        "gpus": [gpu.model for gpu in installed],
        "versions": installed_versions(),
        "energy_method": overall_method(counter.methods.values()),
        "components": [
            {
                "component": component_of(device),
                "method": ESTIMATED if device in counter.estimates else MEASURED,
                "source": _source(device, counter, profile),
                "watts": (joules - before.joules[device]) / (after.time - before.time),
            }
            for device, joules in after.joules.items()
        ],
        "profile": asdict(here.profile),
        "advice": [*advice, *_advice(counter.methods, here.profile)],
    }


def _source(device: str, counter: EnergyCounter, profile: NodeProfile) -> str:
    if device not in counter.estimates:
        return "a hardware counter"
    if component_of(device) == "gpu":
        return "the node profile"
    if device == "ram":
        return "Cloud Carbon Footprint's figure for its size"
    if profile.busy_watts is None:
        return "Cloud Carbon Footprint's figures, memory included"
    return "the node profile, memory included"


def _advice(methods: Mapping[str, str], profile: NodeProfile) -> Iterator[str]:
    if methods.get("cpu") != MEASURED:
        yield counter_advice(POWERCAP, sys.platform)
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
