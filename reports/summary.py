"""What a study has cost, and what its whole space would."""

from collections.abc import Collection
from typing import Any, NamedTuple

import pandas as pd

from measure.intervals import extrapolate
from measure.meter import overall_method
from measure.units import HOURS_PER_YEAR


class Spent(NamedTuple):
    node_hours: float
    energy_mwh: float | None  # None if any part is unknown
    energy_method: str | None


def spent(ledger: pd.DataFrame) -> Spent:
    node_hours = float(ledger.node_hours.sum())
    if ledger.energy_mwh.isna().any():
        return Spent(node_hours, None, None)
    return Spent(node_hours, float(ledger.energy_mwh.sum()), overall_method(ledger.energy_method))


def full_space_cost(
    ledger: pd.DataFrame, complete: Collection[int], runs: int
) -> dict[str, Any] | None:
    """The overhead so far, the complete trials, and their mean cost for each run still to do.

    An attempt that failed or was cut short counts once, as overhead does, so `runs` leaves out
    those that failed. None if no trial is complete.
    """
    is_latest = ledger.attempt == ledger.groupby("trial").attempt.transform("max")
    is_sample = (is_latest & ledger.trial.isin(complete)).fillna(False)
    if not is_sample.any():
        return None
    cost: dict[str, Any] = {"trials": len(complete), "is_complete": len(complete) >= runs}
    for key, column, unit in [
        ("node_hours", "node_hours", 1),
        ("node_years", "node_hours", HOURS_PER_YEAR),
        ("energy_mwh", "energy_mwh", 1),
    ]:
        amounts = ledger[column] / unit
        bounds: list[float | None] = [None] * 3
        if amounts.notna().all():
            once = float(amounts[~is_sample].sum())
            total = extrapolate(amounts[is_sample].groupby(ledger.trial).sum().tolist(), runs)
            bounds = [None if bound is None else once + bound for bound in total]
        cost |= zip([key, f"{key}_low", f"{key}_high"], bounds, strict=True)
    return cost
