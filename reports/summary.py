"""What a study has cost."""

from typing import NamedTuple

import pandas as pd

from measure.meter import overall_method
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR


class Spent(NamedTuple):
    node_hours: float | None  # None if any part is unknown, like the next
    energy_mwh: float | None
    energy_method: str | None

    @property
    def node_seconds(self) -> float | None:
        return None if self.node_hours is None else self.node_hours * SECONDS_PER_HOUR

    @property
    def joules(self) -> float | None:
        return None if self.energy_mwh is None else self.energy_mwh * JOULES_PER_MWH


def spent(ledger: pd.DataFrame) -> Spent:
    node_hours = None if ledger.node_hours.isna().any() else float(ledger.node_hours.sum())
    if ledger.energy_mwh.isna().any():
        return Spent(node_hours, None, None)
    return Spent(node_hours, float(ledger.energy_mwh.sum()), overall_method(ledger.energy_method))
