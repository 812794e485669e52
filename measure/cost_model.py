"""A trial's cost: for each phase, the amount of work × the rate × the power."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from measure.amounts import Amounts
from measure.rates import Rates
from measure.regression import DRAWS, Vector
from measure.work import Measurement, Workload, flattened


class Prediction(NamedTuple):
    """[trials, draws] for each phase."""

    seconds: dict[str, Vector]

    @property
    def total(self) -> Vector:
        return sum(self.seconds.values(), np.zeros(1))


class CostModel:
    """With no measurements, it knows only the reference core's rates, and doubts them widely."""

    def __init__(self, measurements: Sequence[Measurement], *, quick: bool = False) -> None:
        """A quick one is only for predictions that are not drawn."""
        self._measurements, self.rates = measurements, Rates(measurements, quick=quick)
        # Games in training and games against a fixed opponent have lengths of their own.
        self._amounts = {
            is_budgeted: Amounts(
                [[c for c in m.counts if c.load.is_budgeted == is_budgeted] for m in measurements],
                quick=quick,
            )
            for is_budgeted in (False, True)
        }

    def predict(self, workloads: Sequence[Workload], *, drawn: bool = True) -> Prediction:
        """A draw is one way in which all these trials might go. Undrawn, it is just the fit."""
        loads, owners = flattened(workload.loads for workload in workloads)
        rng, shape = np.random.default_rng(1), (len(workloads), DRAWS if drawn else 1)
        logarithms = self.rates.logarithms(loads, drawn=drawn)
        if drawn:
            logarithms += (self.rates.noise * rng.normal(size=shape))[owners]
        is_budgeted = np.array([load.is_budgeted for load in loads])
        for budgeted, amounts in self._amounts.items():
            if len(rows := np.flatnonzero(is_budgeted == budgeted)):
                luck = rng.normal(size=shape)[np.take(owners, rows)] if drawn else None
                logarithms[rows] += amounts.logarithms([loads[row] for row in rows], luck)

        seconds: dict[str, Vector] = defaultdict(lambda: np.zeros(shape))
        for load, owner, logarithm in zip(loads, owners, logarithms, strict=True):
            seconds[str(load.phase)][owner] = load.units * np.exp(logarithm)
        _keep_to_limits(workloads, [seconds[p] for p in {x.phase for x in loads if x.is_budgeted}])
        return Prediction(dict(seconds))

    def watts(self, phase: str | None) -> Vector:
        """A worker's power in each draw, by the bootstrap, or None if energy is unknown.

        A phase that was not measured gets the mean of all.
        """
        known = [t for m in self._measurements for t in m.timings if t.joules is not None]
        if not (timings := [t for t in known if t.load.phase == phase] or known):
            return None
        weights = np.random.default_rng(2).exponential(size=(DRAWS, len(timings)))
        joules, seconds = (
            weights @ [t.joules for t in timings],
            weights @ [t.seconds for t in timings],
        )
        watts: Vector = joules / seconds
        return watts


def _keep_to_limits(workloads: Sequence[Workload], budgeted: list[Vector]) -> None:
    limits = np.array([[workload.time_limit or np.inf] for workload in workloads])
    most = np.array([[np.inf if workload.fills_time else 1] for workload in workloads])
    scales = np.minimum(most, limits / sum(budgeted, np.zeros(1))) if budgeted else 1
    for seconds in budgeted:
        seconds *= scales
