"""What the cost model is told: the work that a trial will do, and what some trials have done.

Seconds are those of one worker with a core, or a GPU, to itself.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from measure.regression import (
    POSTERIOR_DRAWS,
    NoiseStructure,
    PriorScale,
    RegressionPosterior,
    RegressionTerm,
    Vector,
    posterior_mode,
)

Traits: TypeAlias = Mapping[str, bool | int | float | str]


class LoadLike(Protocol):
    """One phase's work, as `engines.jobs` describes it."""

    phase: str
    kind: str
    units: float
    demands: Mapping[str, float]
    rate_traits: Traits
    length_range: tuple[float, float]
    work_traits: Traits
    is_budgeted: bool


class TrialWorkload(NamedTuple):
    """One trial's."""

    loads: Sequence[LoadLike]
    time_limit: float | None = None  # on the budgeted loads together
    fills_time: bool = False  # they are repeated until that limit


class TimedWork(NamedTuple):
    """So much work took so long. It need not be all of the load."""

    load: LoadLike
    work: float
    seconds: float
    joules: float | None


class WorkCount(NamedTuple):
    """The work that the whole of this load turned out to be."""

    load: LoadLike
    work: float


@dataclass(frozen=True)
class Measurement:
    """An attempt at a trial, or a probe."""

    timings: Sequence[TimedWork]
    counts: Sequence[WorkCount]
    sitting: Hashable  # those of one sitting met the machine in one mood
    is_probe: bool = False
    completed: TrialWorkload | None = None  # if the attempt ran to its end

    @property
    def seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings)


def indicators(
    labels: Sequence[Hashable], spread: float, *name: Hashable
) -> dict[RegressionTerm, Vector]:
    """A term for each label."""
    return {
        RegressionTerm((*name, str(label)), spread): np.array(
            [each == label for each in labels], float
        )
        for label in dict.fromkeys(labels)
    }


def effects(rows: Sequence[Traits], spread: float, *name: Hashable) -> dict[RegressionTerm, Vector]:
    """A term for each value of a choice, and a random walk with drift along each number.

    The walk has a step for each doubling. So the further a value lies from those that were
    measured, the less is known of it.
    """
    columns: dict[tuple[Hashable, ...], Vector] = defaultdict(lambda: np.zeros(len(rows)))
    numbers: dict[str, Vector] = defaultdict(lambda: np.zeros(len(rows)))
    alike = defaultdict(list)
    for row, traits in enumerate(rows):
        alike[tuple(traits)].append(row)
    for names, places in alike.items():
        table = zip(*(rows[row].values() for row in places), strict=True)
        for trait, values in zip(names, table, strict=True):
            if isinstance(values[0], bool | str):
                for value in dict.fromkeys(values):
                    columns[trait, "is", value][places] = [each == value for each in values]
            else:
                numbers[trait][places] = np.abs(values)
    for trait, sizes in numbers.items():
        doublings = np.log2(1 + sizes)
        columns[trait, "drift"] = doublings / 2
        for step in range(int(np.ceil(doublings.max()))):
            columns[trait, "step", step] = np.clip(doublings - step, 0, 1)
    return {
        RegressionTerm((*name, *key), spread, PriorScale.EFFECTS): c for key, c in columns.items()
    }


def flattened(groups: Iterable[Sequence[LoadLike]]) -> tuple[list[LoadLike], list[int]]:
    """The loads of all the groups, and the number of each one's group."""
    pairs = [(load, number) for number, loads in enumerate(groups) for load in loads]
    return [load for load, _ in pairs], [number for _, number in pairs]


# The seconds that a unit of work takes on the measured machine.
#
#     rate = Σ demand × its correction  ×  speed × effects of traits × sitting × noise
#
# The fit is in logarithms. The spreads are priors on those: 0.1 is about 10%.

_SPEED = RegressionTerm(("speed",), 2.0)
_KIND, _RATE_PHASE_STD, _DEMAND = 0.15, 0.04, 0.4
_RATE_EFFECT_STD = 0.025  # once for all phases, and again for each kind
_PROBING = 0.06  # how far a probe's rate may be from a trial's
_DRIFT, _DRIFT_OF_NOISE = 0.02, 0.4  # of a machine's speed, from one sitting to another
_RATE_NOISE_STD = 0.08  # between one trial and the next
_PHASE_NOISE = 0.7  # the part of each phase's own, as a multiple of that
_JITTER_SECONDS = 0.1  # a timing this short has twice as much of that as a long one
_LINEARISATIONS = 3
_TO_COME = "a sitting still to come"


class RateModel:
    def __init__(self, measurements: Sequence[Measurement], *, quick: bool) -> None:
        rows = [(n, m, t) for n, m in enumerate(measurements) for t in m.timings if t.work]
        loads = [timing.load for _, _, timing in rows]
        work = np.array([timing.work for _, _, timing in rows], float)
        seconds = np.array([timing.seconds for _, _, timing in rows], float)
        own = _PHASE_NOISE * (1 + _JITTER_SECONDS / seconds)
        noise = NoiseStructure(
            own, np.ones(len(rows)), np.array([n for n, _, _ in rows], int), _RATE_NOISE_STD
        )
        others = _rate_columns(
            loads, [m.sitting for _, m, _ in rows], [m.is_probe for _, m, _ in rows]
        )

        # Gauss–Newton: near the corrections so far, each counts by its demand's share of the rate.
        self._corrections: dict[RegressionTerm, float] = {}
        for turn in range(_LINEARISATIONS + 1):
            offsets, shares = self._linearised(loads)
            problem = others | shares, np.log(seconds / work) - offsets, noise
            if turn < _LINEARISATIONS:
                self._corrections = posterior_mode(*problem)
        self._posterior = RegressionPosterior(*problem, quick=quick)

    @property
    def noise(self) -> Vector:
        """In each draw, the spread of a trial's logarithm about the fit."""
        return self._posterior.noise * np.sqrt(1 + _PHASE_NOISE**2 / 2)

    def logarithms(
        self, loads: Sequence[LoadLike], *, drawn: bool, as_probe: bool = False
    ) -> Vector:
        """[loads, draws], or the mean as one draw."""
        offsets, shares = self._linearised(loads)
        columns = _rate_columns(loads, [_TO_COME] * len(loads), [as_probe] * len(loads)) | shares
        fit = self._posterior.draw(columns) if drawn else self._posterior.mean(columns)[:, None]
        return offsets[:, None] + fit

    def _linearised(self, loads: Sequence[LoadLike]) -> tuple[Vector, dict[RegressionTerm, Vector]]:
        demands: dict[tuple[str, str], Vector] = defaultdict(lambda: np.zeros(len(loads)))
        for row, load in enumerate(loads):
            for cause, seconds in load.demands.items():
                demands[load.kind, cause][row] = seconds
        terms = [RegressionTerm(("demand", *key), _DEMAND) for key in demands]
        corrections = np.array([self._corrections.get(term, 0.0) for term in terms])
        parts = np.array(list(demands.values())).reshape(len(terms), len(loads))
        parts *= np.exp(corrections)[:, None]
        shares = parts / parts.sum(0)
        return np.log(parts.sum(0)) - corrections @ shares, dict(zip(terms, shares, strict=True))


def _rate_columns(
    loads: Sequence[LoadLike], sittings: Sequence[Hashable], are_probes: Sequence[bool]
) -> dict[RegressionTerm, Vector]:
    kinds = indicators([load.kind for load in loads], _KIND, "kind")
    moods = indicators(sittings, _DRIFT, "drift")
    shared = effects([load.rate_traits for load in loads], _RATE_EFFECT_STD, "rate")
    columns = {_SPEED: np.ones(len(loads)), **kinds, **moods, **shared}
    columns |= indicators([load.phase for load in loads], _RATE_PHASE_STD, "phase")
    for term, column in moods.items():
        columns[RegressionTerm(("noisy", *term.name), _DRIFT_OF_NOISE, PriorScale.DRIFT)] = column
    for kind, is_kind in kinds.items():
        columns[RegressionTerm(("probing", *kind.name), _PROBING)] = is_kind * are_probes
        for term, column in shared.items():
            if (part := column * is_kind).any():
                columns[term._replace(name=(*kind.name, *term.name))] = part
    return columns


# The work that a load turns out to be, as a multiple of what was counted beforehand.
#
# The count is nearly exact but for the length of the games. So all but a small error is scaled by
# how far that length can range: little under a short ply limit, and much under a long one.

_MISCOUNT = 0.03
_LEAST_RANGE = 0.15
# Spreads, as shares of the logarithm of that range.
_LENGTH, _PHASE, _EFFECT, _NOISE = 0.3, 0.05, 0.03, 0.1


class WorkModel:
    def __init__(self, counts: Sequence[Sequence[WorkCount]], *, quick: bool) -> None:
        """Takes each measurement's counts."""
        loads, groups = flattened([count.load for count in each] for each in counts)
        targets = np.log([count.work / count.load.units for each in counts for count in each])
        ranges = _ranges(loads)
        noise = NoiseStructure(ranges, ranges, np.array(groups, int), _NOISE)
        self._posterior = RegressionPosterior(_columns(loads), targets, noise, quick=quick)
        self._extremes = [targets.min(initial=0) - _MISCOUNT, targets.max(initial=0) + _MISCOUNT]

    def logarithms(self, loads: Sequence[LoadLike], luck: Vector | None) -> Vector:
        """[loads, draws], given standard normals of that shape. With None, the mean as one draw."""
        if luck is None:
            fit = self._posterior.mean(_columns(loads))[:, None]
        else:
            fit = self._posterior.draw(_columns(loads))
            fit += _ranges(loads)[:, None] * self._posterior.noise * luck
        bounds = np.log([load.length_range for load in loads]) + self._extremes
        return np.clip(fit, bounds[:, :1], bounds[:, 1:])  # no game outlasts the ply limit


def _ranges(loads: Sequence[LoadLike]) -> Vector:
    ranges = np.log([load.length_range[1] / load.length_range[0] for load in loads])
    return np.maximum(_LEAST_RANGE, ranges)


def _columns(loads: Sequence[LoadLike]) -> dict[RegressionTerm, Vector]:
    phases, traits = [load.phase for load in loads], [load.work_traits for load in loads]
    ranges = _ranges(loads)
    # Games under a short limit say little of those under a long one.
    of_length = indicators(ranges.round().tolist(), _LENGTH, "range")
    of_length |= indicators(phases, _PHASE, "length") | effects(traits, _EFFECT, "length")
    return indicators(phases, _MISCOUNT, "miscount") | {t: c * ranges for t, c in of_length.items()}


# A trial's cost: for each phase, the amount of work × the rate × the power.


class CostPrediction(NamedTuple):
    """[trials, draws] for each phase."""

    seconds: dict[str, Vector]

    @property
    def total(self) -> Vector:
        return sum(self.seconds.values(), np.zeros(1))


class CostModel:
    """With no measurements, it knows only the reference core's rates, and doubts them widely."""

    def __init__(self, measurements: Sequence[Measurement], *, quick: bool = False) -> None:
        """A quick one is only for predictions that are not drawn."""
        self._measurements, self.rates = measurements, RateModel(measurements, quick=quick)
        # Games in training and games against a fixed opponent have lengths of their own.
        self._amounts = {
            is_budgeted: WorkModel(
                [[c for c in m.counts if c.load.is_budgeted == is_budgeted] for m in measurements],
                quick=quick,
            )
            for is_budgeted in (False, True)
        }

    def predict(self, workloads: Sequence[TrialWorkload], *, drawn: bool = True) -> CostPrediction:
        """A draw is one way in which all these trials might go. Undrawn, it is just the fit."""
        loads, owners = flattened(workload.loads for workload in workloads)
        rng, shape = np.random.default_rng(1), (len(workloads), POSTERIOR_DRAWS if drawn else 1)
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
        return CostPrediction(dict(seconds))

    def watts(self, phase: str | None) -> Vector:
        """A worker's power in each draw, by the bootstrap, or None if energy is unknown.

        A phase that was not measured gets the mean of all.
        """
        known = [t for m in self._measurements for t in m.timings if t.joules is not None]
        if not (timings := [t for t in known if t.load.phase == phase] or known):
            return None
        weights = np.random.default_rng(2).exponential(size=(POSTERIOR_DRAWS, len(timings)))
        joules, seconds = (
            weights @ [t.joules for t in timings],
            weights @ [t.seconds for t in timings],
        )
        watts: Vector = joules / seconds
        return watts


def _keep_to_limits(workloads: Sequence[TrialWorkload], budgeted: list[Vector]) -> None:
    limits = np.array([[workload.time_limit or np.inf] for workload in workloads])
    most = np.array([[np.inf if workload.fills_time else 1] for workload in workloads])
    scales = np.minimum(most, limits / sum(budgeted, np.zeros(1))) if budgeted else 1
    for seconds in budgeted:
        seconds *= scales


# The cost model's error on measurements that it was not fitted to.

_FOLDS = 5


class HeldOutErrors(NamedTuple):
    """Errors are the predicted seconds over the measured, less 1."""

    of: str  # "trials" or "probes"
    tested: int
    median_error: float  # of their sizes
    largest_error: float
    error_of_sum: float


def cross_validate(measurements: Sequence[Measurement]) -> HeldOutErrors | None:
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
    return HeldOutErrors(
        of="trials" if trials else "probes",
        tested=len(tested),
        median_error=float(np.median(errors)),
        largest_error=float(errors.max()),
        error_of_sum=float(predicted.sum() / measured.sum() - 1),
    )


def _probe_seconds(model: CostModel, probe: Measurement) -> float:
    rates = model.rates.logarithms([t.load for t in probe.timings], drawn=False, as_probe=True)
    return float(np.exp(rates[:, 0]) @ [timing.work for timing in probe.timings])


# Which trials to probe, to learn the most about a total.

_PROBE_NOISE = 0.1  # of a logarithm


def choose_probes(seconds: Vector, weights: Vector, count: int) -> list[int]:
    """Rows of `seconds`, which is [trials, draws], for the total `weights @ seconds`.

    Each is the one that explains the most of the total's variance, given those before it. Trials
    that make up much of the bill come first, and then those that are unlike them.
    """
    logarithms = np.log(np.vstack([seconds, weights @ seconds]))
    logarithms -= logarithms.mean(1, keepdims=True)
    rng, chosen = np.random.default_rng(0), []
    for _ in range(count):
        trials, total = logarithms[:-1], logarithms[-1]
        gains = (trials @ total) ** 2 / (trials.var(1) + _PROBE_NOISE**2)
        chosen.append(int(gains.argmax()))
        seen = trials[chosen[-1]] + rng.normal(0, _PROBE_NOISE, len(total))
        logarithms -= np.outer(logarithms @ seen / (seen @ seen), seen)
    return chosen
