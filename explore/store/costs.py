"""How much of what a trial has cost went into an attempt's results.

The attempt's own work did, and that of those before it as far as the snapshots that they handed on.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from engines.events import BUDGETED_PHASES, Phase, ResumePoint
from measure.regression import Vector


class RetainedCosts:
    def __init__(self, attempts: pd.DataFrame) -> None:
        """By trial and attempt, it keeps the starts of those that went on from a snapshot."""
        self._starts: dict[int, dict[int, ResumePoint]] = defaultdict(dict)
        columns = ["trial", "attempt", *(f"from_{name}" for name in ResumePoint._fields)]
        heirs = attempts[(attempts.from_iterations > 0) & (attempts.from_train_seconds > 0)]
        for trial, attempt, *start in heirs[columns].to_numpy():
            self._starts[trial][attempt] = ResumePoint(*start)

    def shares(self, entries: pd.DataFrame, heirs: pd.Series) -> pd.Series:
        """Of each ledger entry, for the attempt that `heirs` gives its trial. Stalls give none."""
        is_own = (entries.attempt == entries.trial.map(heirs)).fillna(False)
        shares, places = is_own.to_numpy(float, copy=True), entries.groupby("trial").indices
        for trial in self._starts.keys() & places.keys():
            own = entries.iloc[places[trial]]
            shares[places[trial]] = _handed_on(own, heirs[trial], self._starts[trial])
        return (entries.phase != Phase.STALLED) * shares


def _handed_on(entries: pd.DataFrame, attempt: int, starts: Mapping[int, ResumePoint]) -> Vector:
    attempts, checkpoints, seconds = (
        entries[name].to_numpy(float) for name in ("attempt", "checkpoint", "wall_seconds")
    )
    training = seconds * entries.phase.isin(BUDGETED_PHASES).to_numpy()
    shares: Vector = (attempts == attempt).astype(float)
    while end := starts.get(attempt):
        attempt -= 1
        before = (attempts == attempt) & (checkpoints < end.checkpoint)
        # The snapshot fell somewhere in these, and before their checkpoint's evaluation.
        around = (attempts == attempt) & (checkpoints == end.checkpoint)
        around &= (entries.phase != Phase.EVALUATE).to_numpy()
        saved = end.train_seconds - starts.get(attempt, ResumePoint()).train_seconds
        shares[before] = 1
        if whole := training[around].sum():
            shares[around] = np.clip((saved - training[before].sum()) / whole, 0, 1)
    return shares.round(9)  # so that rounding leaves no crumbs of a loss
