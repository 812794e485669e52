"""The cost model's error on measurements that it was not fitted to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from measure.cost_model import CostModel
from measure.work import Measurement

_FOLDS = 5


class HeldOut(NamedTuple):
    """Errors are the predicted seconds over the measured, less 1."""

    of: str  # "trials" or "probes"
    tested: int
    median_error: float  # of their sizes
    largest_error: float
    error_of_sum: float


def held_out(measurements: Sequence[Measurement]) -> HeldOut | None:
    """Of complete trials if there are any, else of probes. Each fifth is left out in turn."""
    trials = [measurement for measurement in measurements if measurement.completed]
    tested = trials or [measurement for measurement in measurements if measurement.is_probe]
    if not tested or len(measurements) < 2:
        return None
    predicted = np.empty(len(tested))
    for fold in range(min(_FOLDS, len(tested))):
        left_out = tested[fold::_FOLDS]
        identities = set(map(id, left_out))
        model = CostModel([each for each in measurements if id(each) not in identities], quick=True)
        if workloads := [each.completed for each in left_out if each.completed]:
            predicted[fold::_FOLDS] = model.predict(workloads, drawn=False).total[:, 0]
        else:
            predicted[fold::_FOLDS] = [_probe_seconds(model, probe) for probe in left_out]
    measured = np.array([each.seconds for each in tested])
    errors = np.abs(predicted / measured - 1)
    return HeldOut(
        of="trials" if trials else "probes",
        tested=len(tested),
        median_error=float(np.median(errors)),
        largest_error=float(errors.max()),
        error_of_sum=float(predicted.sum() / measured.sum() - 1),
    )


def _probe_seconds(model: CostModel, probe: Measurement) -> float:
    rates = model.rates.logarithms([t.load for t in probe.timings], drawn=False, as_probe=True)
    return float(np.exp(rates[:, 0]) @ [timing.work for timing in probe.timings])
