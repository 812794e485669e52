"""The seconds that a unit of work takes on the measured machine.

    rate = Σ demand × its correction  ×  speed × effects of traits × sitting × noise

The fit is in logarithms. The spreads are priors on those: 0.1 is about 10%.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from measure.regression import Noise, Posterior, Scale, Term, Vector, mode
from measure.work import Load, Measurement, effects, indicators

_SPEED = Term(("speed",), 2.0)
_KIND, _PHASE, _DEMAND = 0.15, 0.04, 0.4
_EFFECT = 0.025  # once for all phases, and again for each kind
_PROBING = 0.06  # how far a probe's rate may be from a trial's
_DRIFT, _DRIFT_OF_NOISE = 0.02, 0.4  # of a machine's speed, from one sitting to another
_NOISE = 0.08  # between one trial and the next
_PHASE_NOISE = 0.7  # the part of each phase's own, as a multiple of that
_JITTER_SECONDS = 0.1  # a timing this short has twice as much of that as a long one
_LINEARISATIONS = 3
_TO_COME = "a sitting still to come"


class Rates:
    def __init__(self, measurements: Sequence[Measurement], *, quick: bool) -> None:
        rows = [(n, m, t) for n, m in enumerate(measurements) for t in m.timings if t.work]
        loads = [timing.load for _, _, timing in rows]
        work = np.array([timing.work for _, _, timing in rows], float)
        seconds = np.array([timing.seconds for _, _, timing in rows], float)
        own = _PHASE_NOISE * (1 + _JITTER_SECONDS / seconds)
        noise = Noise(own, np.ones(len(rows)), np.array([n for n, _, _ in rows], int), _NOISE)
        others = _columns(loads, [m.sitting for _, m, _ in rows], [m.is_probe for _, m, _ in rows])

        # Gauss–Newton: near the corrections so far, each counts by its demand's share of the rate.
        self._corrections: dict[Term, float] = {}
        for turn in range(_LINEARISATIONS + 1):
            offsets, shares = self._linearised(loads)
            problem = others | shares, np.log(seconds / work) - offsets, noise
            if turn < _LINEARISATIONS:
                self._corrections = mode(*problem)
        self._posterior = Posterior(*problem, quick=quick)

    @property
    def noise(self) -> Vector:
        """In each draw, the spread of a trial's logarithm about the fit."""
        return self._posterior.noise * np.sqrt(1 + _PHASE_NOISE**2 / 2)

    def logarithms(self, loads: Sequence[Load], *, drawn: bool, as_probe: bool = False) -> Vector:
        """[loads, draws], or the mean as one draw."""
        offsets, shares = self._linearised(loads)
        columns = _columns(loads, [_TO_COME] * len(loads), [as_probe] * len(loads)) | shares
        fit = self._posterior.draw(columns) if drawn else self._posterior.mean(columns)[:, None]
        return offsets[:, None] + fit

    def _linearised(self, loads: Sequence[Load]) -> tuple[Vector, dict[Term, Vector]]:
        demands: dict[tuple[str, str], Vector] = defaultdict(lambda: np.zeros(len(loads)))
        for row, load in enumerate(loads):
            for cause, seconds in load.demands.items():
                demands[load.kind, cause][row] = seconds
        terms = [Term(("demand", *key), _DEMAND) for key in demands]
        corrections = np.array([self._corrections.get(term, 0.0) for term in terms])
        parts = np.array(list(demands.values())).reshape(len(terms), len(loads))
        parts *= np.exp(corrections)[:, None]
        shares = parts / parts.sum(0)
        return np.log(parts.sum(0)) - corrections @ shares, dict(zip(terms, shares, strict=True))


def _columns(
    loads: Sequence[Load], sittings: Sequence[Hashable], are_probes: Sequence[bool]
) -> dict[Term, Vector]:
    kinds = indicators([load.kind for load in loads], _KIND, "kind")
    moods = indicators(sittings, _DRIFT, "drift")
    shared = effects([load.rate_traits for load in loads], _EFFECT, "rate")
    columns = {_SPEED: np.ones(len(loads)), **kinds, **moods, **shared}
    columns |= indicators([load.phase for load in loads], _PHASE, "phase")
    for term, column in moods.items():
        columns[Term(("noisy", *term.name), _DRIFT_OF_NOISE, Scale.DRIFT)] = column
    for kind, is_kind in kinds.items():
        columns[Term(("probing", *kind.name), _PROBING)] = is_kind * are_probes
        for term, column in shared.items():
            if (part := column * is_kind).any():
                columns[term._replace(name=(*kind.name, *term.name))] = part
    return columns
