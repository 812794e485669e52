"""The cost model, which predicts a trial's seconds and power from measured trials and probes.

    a trial's seconds = Σ over phases:  work counted × its correction × seconds a unit

Work is positions evaluated or samples trained on. `WorkModel` fits the correction, and `RateModel`
the seconds a unit. Both are Bayesian regressions on logarithms, so a prior standard deviation of
0.1 is about 10%. The priors were chosen on two sweeps other than those that the benchmarks judge.
Seconds are those of one worker that has a core, or a GPU, to itself.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from measure.intervals import FloatArray
from measure.regression import (
    POSTERIOR_DRAWS,
    NoiseStructure,
    PriorScale,
    RegressionPosterior,
    RegressionTerm,
    Traits,
    indicator_terms,
    posterior_mode,
    trait_terms,
)

# The priors of RateModel.
_SPEED_TERM = RegressionTerm(("speed",), 2.0)  # of the machine, against the reference core
_KIND_STD, _PHASE_STD, _DEMAND_STD = 0.15, 0.04, 0.4
_TRAIT_STD = 0.025  # once for all phases, and again for each kind of phase
_PROBE_BIAS_STD = 0.06  # of a probe's rate, against a trial's
_SESSION_STD = 0.02  # of the machine's speed, from one session to another
_SESSION_NOISE_RATIO = 0.4  # more of the same, as a multiple of the noise
_TRIAL_NOISE_STD = 0.08
_PHASE_NOISE_RATIO = 0.7  # each phase's own noise, as a multiple of the trial's
_JITTER_SECONDS = 0.1  # a timing this short has twice the phase noise of a long one
_GAUSS_NEWTON_STEPS = 3
_FUTURE_SESSION = "a sitting still to come"  # this text seeds the draws of that session's speed

# The priors of WorkModel. All but the first are shares of a load's log length range.
_MISCOUNT_STD = 0.03
_LENGTH_STD, _LENGTH_PHASE_STD, _LENGTH_TRAIT_STD, _LENGTH_NOISE_STD = 0.3, 0.05, 0.03, 0.1
_MIN_LOG_LENGTH_RANGE = 0.15

_FOLDS = 5
_PROBE_NOISE_STD = 0.1


class LoadLike(Protocol):
    """One phase's work. `engines.jobs.PhaseLoad`, which `measure` may not import, explains it."""

    phase: str
    kind: str
    units: float
    demands: Mapping[str, float]
    rate_traits: Traits
    length_range: tuple[float, float]
    work_traits: Traits
    is_budgeted: bool


class TrialWorkload(NamedTuple):
    """The work that one trial will do."""

    loads: Sequence[LoadLike]
    time_limit: float | None = None  # in seconds, on the budgeted loads together
    fills_time: bool = False  # whether those loads are repeated until that limit


class TimedWork(NamedTuple):
    """The time and energy that some of a load's work took."""

    load: LoadLike
    work: float
    seconds: float
    joules: float | None


class WorkCount(NamedTuple):
    """The work that the whole of a load turned out to be."""

    load: LoadLike
    work: float


@dataclass(frozen=True)
class Measurement:
    """What one attempt at a trial, or one probe, measured."""

    timings: Sequence[TimedWork]
    counts: Sequence[WorkCount]
    session: Hashable  # the measurements of one session share an offset in the machine's speed
    is_probe: bool = False
    completed: TrialWorkload | None = None  # the trial's workload, if the attempt ran to its end

    @property
    def seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings)


class CostPrediction(NamedTuple):
    """The predicted seconds of some trials."""

    seconds: dict[str, FloatArray]  # [trials, draws] for each phase

    @property
    def total(self) -> FloatArray:
        """The seconds of all phases together, [trials, draws]."""
        return sum(self.seconds.values(), np.zeros(1))


class CostModel:
    """Predicts costs. With no measurements it has the reference core's rates, with wide priors."""

    def __init__(self, measurements: Sequence[Measurement], *, quick: bool = False) -> None:
        """Fits the model to `measurements`. A `quick` fit is good for means, but not for draws."""
        self._measurements = measurements
        self.rates = RateModel(measurements, quick=quick)
        # Games in training and games against a fixed opponent have lengths of their own.
        self._work_models = {
            is_budgeted: WorkModel(
                [[c for c in m.counts if c.load.is_budgeted == is_budgeted] for m in measurements],
                quick=quick,
            )
            for is_budgeted in (False, True)
        }

    def predict(
        self, workloads: Sequence[TrialWorkload], *, draw: bool = True, drift_std: float = 0
    ) -> CostPrediction:
        """Predicts the seconds of each phase of some trials, from their `workloads`.

        Each posterior draw is one way in which all these trials might go. Without `draw`, the fit's
        mean is returned as a single draw. `drift_std` is of a change in the log of the machine's
        speed, beyond what the measurements show.
        """
        loads, trials = _flatten(workload.loads for workload in workloads)
        rng = np.random.default_rng(1)
        shape = len(workloads), POSTERIOR_DRAWS if draw else 1
        logs = self.rates.log_rates(loads, draw=draw)
        if draw:
            logs += (self.rates.noise * rng.normal(size=shape))[trials]
            logs += drift_std * np.random.default_rng(5).normal(size=POSTERIOR_DRAWS)
        is_budgeted = np.array([load.is_budgeted for load in loads])
        for budgeted, work_model in self._work_models.items():
            if len(rows := np.flatnonzero(is_budgeted == budgeted)):
                normals = rng.normal(size=shape)[np.take(trials, rows)] if draw else None
                logs[rows] += work_model.log_corrections([loads[row] for row in rows], normals)

        seconds: dict[str, FloatArray] = defaultdict(lambda: np.zeros(shape))
        for load, trial, log in zip(loads, trials, logs, strict=True):
            seconds[str(load.phase)][trial] = load.units * np.exp(log)
        budgeted_phases = {load.phase for load in loads if load.is_budgeted}
        _apply_time_limits(workloads, [seconds[phase] for phase in budgeted_phases])
        return CostPrediction(dict(seconds))

    def watts(self, phase: str | None) -> FloatArray | None:
        """Returns bootstrap draws of a worker's power in `phase`, or None if energy is unknown.

        A phase that was not measured gets the mean power of all phases.
        """
        metered = [t for m in self._measurements for t in m.timings if t.joules is not None]
        timings = [timing for timing in metered if timing.load.phase == phase] or metered
        if not timings:
            return None
        weights = np.random.default_rng(2).exponential(size=(POSTERIOR_DRAWS, len(timings)))
        joules = weights @ np.array([timing.joules for timing in timings], float)
        watts: FloatArray = joules / (weights @ [timing.seconds for timing in timings])
        return watts


def _apply_time_limits(workloads: Sequence[TrialWorkload], budgeted: list[FloatArray]) -> None:
    """Scales the seconds of the budgeted phases in place, to keep to each limit or to fill it."""
    if not budgeted:
        return
    limits = np.array([[workload.time_limit or np.inf] for workload in workloads])
    max_scales = np.array([[np.inf if workload.fills_time else 1] for workload in workloads])
    scales = np.minimum(max_scales, limits / sum(budgeted, np.zeros(1)))
    for seconds in budgeted:
        seconds *= scales


def _flatten(groups: Iterable[Sequence[LoadLike]]) -> tuple[list[LoadLike], list[int]]:
    """Returns the loads of all the groups, and the index of each load's group."""
    pairs = [(load, index) for index, loads in enumerate(groups) for load in loads]
    return [load for load, _ in pairs], [index for _, index in pairs]


class RateModel:
    """Fits the seconds that a unit of work takes on the measured machine.

        rate = Σ demand × its correction  ×  speed × effects of traits × session × noise

    A load's demands are its prices on the reference core: one for each position, FLOP and
    activation, and one for each batch, layer and weight, shared over the batch. A prediction is for
    a session still to come. From one session, the drift in speed between sessions is only a guess
    from the scatter between trials; from several, it is learned.
    """

    def __init__(self, measurements: Sequence[Measurement], *, quick: bool) -> None:
        rows = [(n, m, t) for n, m in enumerate(measurements) for t in m.timings if t.work]
        loads = [timing.load for _, _, timing in rows]
        work = np.array([timing.work for _, _, timing in rows], float)
        seconds = np.array([timing.seconds for _, _, timing in rows], float)
        noise = NoiseStructure(
            own=_PHASE_NOISE_RATIO * (1 + _JITTER_SECONDS / seconds),
            shared=np.ones(len(rows)),
            groups=np.array([index for index, _, _ in rows], int),
            prior_scale=_TRIAL_NOISE_STD,
        )
        sessions = [measurement.session for _, measurement, _ in rows]
        columns = _rate_columns(loads, sessions, [m.is_probe for _, m, _ in rows])

        # Gauss–Newton: near the corrections so far, each counts by its demand's share of the rate.
        self._corrections: dict[RegressionTerm, float] = {}
        for step in range(_GAUSS_NEWTON_STEPS + 1):
            offsets, shares = self._linearise(loads)
            problem = columns | shares, np.log(seconds / work) - offsets, noise
            if step < _GAUSS_NEWTON_STEPS:
                self._corrections = posterior_mode(*problem)
        self._posterior = RegressionPosterior(*problem, quick=quick)
        # The standard deviation of a trial's log rate about the fit, [draws].
        self.noise = self._posterior.noise * float(np.sqrt(1 + _PHASE_NOISE_RATIO**2 / 2))

    def log_rates(
        self, loads: Sequence[LoadLike], *, draw: bool, as_probe: bool = False
    ) -> FloatArray:
        """Returns the log of each load's seconds a unit: [loads, draws], or else [loads, 1]."""
        offsets, shares = self._linearise(loads)
        sessions, are_probes = [_FUTURE_SESSION] * len(loads), [as_probe] * len(loads)
        columns = _rate_columns(loads, sessions, are_probes) | shares
        fit = self._posterior.draw(columns) if draw else self._posterior.mean(columns)[:, None]
        return offsets[:, None] + fit

    def _linearise(
        self, loads: Sequence[LoadLike]
    ) -> tuple[FloatArray, dict[RegressionTerm, FloatArray]]:
        """Returns the offset and the slopes of log Σ demand × correction, about the corrections."""
        demands: dict[tuple[str, str], FloatArray] = defaultdict(lambda: np.zeros(len(loads)))
        for row, load in enumerate(loads):
            for cause, seconds in load.demands.items():
                demands[load.kind, cause][row] = seconds
        terms = [RegressionTerm(("demand", *key), _DEMAND_STD) for key in demands]
        corrections = np.array([self._corrections.get(term, 0.0) for term in terms])
        parts = np.array(list(demands.values())).reshape(len(terms), len(loads))
        parts *= np.exp(corrections)[:, None]
        shares = parts / parts.sum(0)
        return np.log(parts.sum(0)) - corrections @ shares, dict(zip(terms, shares, strict=True))


def _rate_columns(
    loads: Sequence[LoadLike], sessions: Sequence[Hashable], are_probes: Sequence[bool]
) -> dict[RegressionTerm, FloatArray]:
    kinds = indicator_terms([load.kind for load in loads], _KIND_STD, "kind")
    session_effects = indicator_terms(sessions, _SESSION_STD, "drift")
    traits = trait_terms([load.rate_traits for load in loads], _TRAIT_STD, "rate")
    columns = {_SPEED_TERM: np.ones(len(loads)), **kinds, **session_effects, **traits}
    columns |= indicator_terms([load.phase for load in loads], _PHASE_STD, "phase")
    for term, column in session_effects.items():
        name = "noisy", *term.name
        columns[RegressionTerm(name, _SESSION_NOISE_RATIO, PriorScale.DRIFT)] = column
    for kind, is_kind in kinds.items():
        columns[RegressionTerm(("probing", *kind.name), _PROBE_BIAS_STD)] = is_kind * are_probes
        for term, column in traits.items():
            if (interaction := column * is_kind).any():
                columns[term._replace(name=(*kind.name, *term.name))] = interaction
    return columns


class WorkModel:
    """Fits the work that a load turns out to be, as a multiple of what was counted beforehand.

    The count is nearly exact but for the length of the games. So all but a small error is scaled by
    how far that length can range: little under a short ply limit, and much under a long one.
    """

    def __init__(self, counts: Sequence[Sequence[WorkCount]], *, quick: bool) -> None:
        """Fits the model to the `counts` of each measurement."""
        loads, groups = _flatten([count.load for count in each] for each in counts)
        targets = np.log([count.work / count.load.units for each in counts for count in each])
        ranges = _log_length_ranges(loads)
        noise = NoiseStructure(ranges, ranges, np.array(groups, int), _LENGTH_NOISE_STD)
        self._posterior = RegressionPosterior(_work_columns(loads), targets, noise, quick=quick)
        lowest, highest = targets.min(initial=0), targets.max(initial=0)
        self._extremes = [lowest - _MISCOUNT_STD, highest + _MISCOUNT_STD]

    def log_corrections(self, loads: Sequence[LoadLike], normals: FloatArray | None) -> FloatArray:
        """Returns the log of each load's multiple, [loads, draws].

        `normals` are standard normals of that shape for the noise, or None for the mean alone.
        """
        if normals is None:
            fit = self._posterior.mean(_work_columns(loads))[:, None]
        else:
            fit = self._posterior.draw(_work_columns(loads))
            fit += _log_length_ranges(loads)[:, None] * self._posterior.noise * normals
        bounds = np.log([load.length_range for load in loads]) + self._extremes
        return np.clip(fit, bounds[:, :1], bounds[:, 1:])  # no game outlasts the ply limit


def _log_length_ranges(loads: Sequence[LoadLike]) -> FloatArray:
    ranges: FloatArray = np.log([load.length_range[1] / load.length_range[0] for load in loads])
    return np.maximum(_MIN_LOG_LENGTH_RANGE, ranges)


def _work_columns(loads: Sequence[LoadLike]) -> dict[RegressionTerm, FloatArray]:
    phases, ranges = [load.phase for load in loads], _log_length_ranges(loads)
    # Games under a short limit say little of those under a long one.
    lengths = indicator_terms(ranges.round().tolist(), _LENGTH_STD, "range")
    lengths |= indicator_terms(phases, _LENGTH_PHASE_STD, "length")
    lengths |= trait_terms([load.work_traits for load in loads], _LENGTH_TRAIT_STD, "length")
    miscounts = indicator_terms(phases, _MISCOUNT_STD, "miscount")
    return miscounts | {term: column * ranges for term, column in lengths.items()}


class HeldOutErrors(NamedTuple):
    """The model's relative errors in seconds. The fields are keys of `forecast --json`."""

    of: str  # "trials" or "probes"
    tested: int
    median_error: float  # of the errors' sizes
    largest_error: float
    error_of_sum: float  # above 0 if too much was predicted


def cross_validate(measurements: Sequence[Measurement]) -> HeldOutErrors | None:
    """Returns the errors of five-fold cross-validation, or None with too few `measurements`.

    The complete trials are tested, or the probes if there are none.
    """
    trials = [measurement for measurement in measurements if measurement.completed]
    tested = trials or [measurement for measurement in measurements if measurement.is_probe]
    if not tested or len(measurements) < 2:
        return None
    predicted = np.empty(len(tested))
    for fold in range(min(_FOLDS, len(tested))):
        held_out = tested[fold::_FOLDS]
        identities = set(map(id, held_out))
        model = CostModel([each for each in measurements if id(each) not in identities], quick=True)
        if workloads := [each.completed for each in held_out if each.completed]:
            predicted[fold::_FOLDS] = model.predict(workloads, draw=False).total[:, 0]
        else:
            predicted[fold::_FOLDS] = [_predict_probe(model, probe) for probe in held_out]
    measured = np.array([each.seconds for each in tested])
    errors = np.abs(predicted / measured - 1)
    return HeldOutErrors(
        of="trials" if trials else "probes",
        tested=len(tested),
        median_error=float(np.median(errors)),
        largest_error=float(errors.max()),
        error_of_sum=float(predicted.sum() / measured.sum() - 1),
    )


def _predict_probe(model: CostModel, probe: Measurement) -> float:
    logs = model.rates.log_rates([each.load for each in probe.timings], draw=False, as_probe=True)
    return float(np.exp(logs[:, 0]) @ [timing.work for timing in probe.timings])


def choose_probes(seconds: FloatArray, weights: FloatArray, count: int) -> list[int]:
    """Returns the indices of `count` designs whose timings would tell the most about the total.

    The total is `weights`, [designs], times the draws of `seconds`, [designs, draws]. Each choice
    explains the most of its variance, given those before it. So designs that make up much of the
    cost come first, and then those that are unlike them. A design may be chosen twice.
    """
    logs = np.log(np.vstack([seconds, weights @ seconds]))
    logs -= logs.mean(1, keepdims=True)
    rng, chosen = np.random.default_rng(0), []
    for _ in range(count):
        designs, total = logs[:-1], logs[-1]
        gains = (designs @ total) ** 2 / (designs.var(1) + _PROBE_NOISE_STD**2)
        chosen.append(int(gains.argmax()))
        observed = designs[chosen[-1]] + rng.normal(0, _PROBE_NOISE_STD, len(total))
        logs -= np.outer(logs @ observed / (observed @ observed), observed)
    return chosen
