"""The work that a load turns out to be, as a multiple of what was counted beforehand.

The count is nearly exact but for the length of the games. So all but a small error is scaled by
how far that length can range: little under a short ply limit, and much under a long one.
"""

from collections.abc import Sequence

import numpy as np

from measure.regression import Noise, Posterior, Term, Vector
from measure.work import Count, Load, effects, flattened, indicators

_MISCOUNT = 0.03
_LEAST_RANGE = 0.15
# Spreads, as shares of the logarithm of that range.
_LENGTH, _PHASE, _EFFECT, _NOISE = 0.3, 0.05, 0.03, 0.1


class Amounts:
    def __init__(self, counts: Sequence[Sequence[Count]], *, quick: bool) -> None:
        """Takes each measurement's counts."""
        loads, groups = flattened([count.load for count in each] for each in counts)
        targets = np.log([count.work / count.load.units for each in counts for count in each])
        ranges = _ranges(loads)
        noise = Noise(ranges, ranges, np.array(groups, int), _NOISE)
        self._posterior = Posterior(_columns(loads), targets, noise, quick=quick)
        self._extremes = [targets.min(initial=0) - _MISCOUNT, targets.max(initial=0) + _MISCOUNT]

    def logarithms(self, loads: Sequence[Load], luck: Vector | None) -> Vector:
        """[loads, draws], given standard normals of that shape. With None, the mean as one draw."""
        if luck is None:
            fit = self._posterior.mean(_columns(loads))[:, None]
        else:
            fit = self._posterior.draw(_columns(loads))
            fit += _ranges(loads)[:, None] * self._posterior.noise * luck
        bounds = np.log([load.leeway for load in loads]) + self._extremes
        return np.clip(fit, bounds[:, :1], bounds[:, 1:])  # no game outlasts the ply limit


def _ranges(loads: Sequence[Load]) -> Vector:
    ranges = np.log([load.leeway[1] / load.leeway[0] for load in loads])
    return np.maximum(_LEAST_RANGE, ranges)


def _columns(loads: Sequence[Load]) -> dict[Term, Vector]:
    phases, traits = [load.phase for load in loads], [load.work_traits for load in loads]
    ranges = _ranges(loads)
    # Games under a short limit say little of those under a long one.
    of_length = indicators(ranges.round().tolist(), _LENGTH, "range")
    of_length |= indicators(phases, _PHASE, "length") | effects(traits, _EFFECT, "length")
    return indicators(phases, _MISCOUNT, "miscount") | {t: c * ranges for t, c in of_length.items()}
