"""The host's energy from CodeCarbon's offline tracker, which connects to nothing."""

import logging
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

from codecarbon import OfflineEmissionsTracker

from measure.meter import ESTIMATED, MEASURED, Joules
from measure.units import JOULES_PER_KWH

_CPU_COUNTERS = ("intel_rapl", "windows_emi", "intel_power_gadget")

# CodeCarbon fills whatever is left out from CODECARBON_* variables and .codecarbon.config, which
# could make it post data, change a figure or fail. So it is shown neither.
_READS_SETTINGS = "codecarbon.emissions_tracker.get_hierarchical_config"
_ARGUMENTS: dict[str, Any] = {
    "allow_multiple_runs": True,
    "api_call_interval": -1,
    "electricitymaps_api_token": "",
    "emissions_endpoint": None,
    "force_carbon_intensity_g_co2e_kwh": 0,  # only energy is read, so no grid is looked up
    "log_level": "critical",
    "output_methods": [],
    "pue": 1.0,  # a profile's is applied when the ledger is read
    "tracking_mode": "machine",
    "use_national_grid_eso_api": False,
}


class CodeCarbonCounter:
    """An EnergyCounter. Run one a host: each tracker counts the whole machine."""

    def __init__(self, gpus: Sequence[str] = ()) -> None:
        """Reads these GPUs, or if none is named all that this process can see."""
        logging.getLogger("codecarbon").disabled = True  # it logs before it reads `log_level`
        self._handler = _Handler()
        with patch(_READS_SETTINGS, dict):
            self._tracker = OfflineEmissionsTracker(
                output_handlers=[self._handler], gpu_ids=",".join(gpus) or None, **_ARGUMENTS
            )
        self._tracker.start()
        self._tracker.flush()
        if self._handler.totals is None:  # start and flush swallow their errors
            self._tracker.stop()
            raise RuntimeError("CodeCarbon gave no reading")
        self.methods = methods_of(self._tracker._hardware)

    def read(self) -> Joules:
        self._tracker.flush()
        totals = self._handler.totals
        return {part: getattr(totals, f"{part}_energy") * JOULES_PER_KWH for part in self.methods}

    def close(self) -> None:
        self._tracker.stop()


def methods_of(hardware: list[Any]) -> dict[str, str]:
    """Tells counters from guesses, which only CodeCarbon's private fields can do."""
    methods = {}
    for device in hardware:
        kind = type(device).__name__
        if kind == "CPU":
            methods["cpu"] = MEASURED if device._mode in _CPU_COUNTERS else ESTIMATED
        elif kind == "RAM":
            methods["ram"] = ESTIMATED
        else:  # a GPU, or a chip with power sensors of its own
            methods[getattr(device, "chip_part", kind).lower()] = MEASURED
    return methods


class _Handler:
    """Keeps the totals that `flush` hands out."""

    totals: Any = None

    def out(self, total: Any, delta: Any) -> None:
        self.totals = total

    def exit(self) -> None:
        pass
