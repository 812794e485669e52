"""What a user knows of a node that cannot be read from it: its power, its building, its prices."""

from dataclasses import dataclass
from typing import Any

from measure.units import JOULES_PER_KWH, SECONDS_PER_HOUR


@dataclass(frozen=True)
class Profile:
    """None is unknown, or for `cores` and `gpus`, as found."""

    name: str | None = None
    cores: int | None = None
    gpus: int | None = None
    idle_watts: float | None = None  # of the whole node but its GPUs, like the next
    busy_watts: float | None = None
    gpu_watts: float | None = None  # of one at work
    pue: float = 1.0
    country: str | None = None
    grid_intensity: float | None = None  # grams of CO2-equivalent for a kWh
    node_hour_price: float | None = None
    kwh_price: float | None = None
    currency: str | None = None

    def watts(self, busy_share: float, gpus: int = 0) -> float | None:
        """Before PUE, with this share of the cores and this many GPUs at work."""
        if self.busy_watts is None or (gpus and self.gpu_watts is None):
            return None
        idle = self.busy_watts if self.idle_watts is None else self.idle_watts
        return idle + (self.busy_watts - idle) * busy_share + gpus * (self.gpu_watts or 0)

    @property
    def has_prices(self) -> bool:
        return self.node_hour_price is not None or self.kwh_price is not None

    def money(self, node_seconds: Any, joules: Any) -> Any:
        """Of numbers or arrays, with PUE. A price that is left out is nothing, unless both are."""
        if not self.has_prices or node_seconds is None or (self.kwh_price and joules is None):
            return None
        rent = (self.node_hour_price or 0) * node_seconds / SECONDS_PER_HOUR
        return rent + (self.kwh_price * joules / JOULES_PER_KWH if self.kwh_price else 0)

    def co2_kg(self, joules: Any) -> Any:
        if joules is None or self.grid_intensity is None:
            return None
        return joules / JOULES_PER_KWH * self.grid_intensity / 1000
