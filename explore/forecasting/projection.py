"""Applies the cost model to a space, and sums it over the runs that are still to do."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from engines.jobs import TrialSpec
from engines.settings import Value, Values
from explore.forecasting.measurements import MeasuredJob, MeasurementSet, workload_of
from explore.space.grid import WeightedDesigns
from explore.space.space import Run, Space
from measure.cost_model import CostModel, CostPrediction, TrialWorkload
from measure.intervals import FloatArray
from measure.meter import overall_method
from measure.node import Node
from measure.power import ESTIMATED, MEASURED, error_factor
from measure.regression import POSTERIOR_DRAWS

MAX_DESIGNS = 2000  # that differ in cost; of a space with more, this many are sampled


class SpaceProjection:
    """The cost model, fitted to some measurements and applied to the designs of a space.

    Seconds are those of one worker that has a slot to itself, and joules are before PUE.
    """

    # Of the log of a machine's speed between two calls, which one call cannot show. A shared
    # virtual machine can drift by a factor of 1.4 or more, which is about three of these.
    drift_std = 0.11

    def __init__(
        self, space: Space, measured: MeasurementSet, node: Node, max_designs: int = MAX_DESIGNS
    ) -> None:
        """Fits the model to `measured`, to price `space` on `node` by at most `max_designs`."""
        self.space, self.measured, self.node = space, measured, node
        self.measurements = measured.measurements()
        self._model = CostModel(self.measurements)
        neutral = space.agent_spec.cost_neutral_parameters
        self.axes = [name for name in space.axes if name not in neutral]  # those that bear on cost
        # The designs that differ in those axes, each with the number that it stands for.
        self.weighted_designs = space.grid.weighted_designs(self.axes, max_designs)
        self.designs = list(self.weighted_designs)
        self.workloads = [self._workload(design) for design in self.designs]
        mean = self._model.predict(self.workloads, draw=False)
        # The fit's seconds for each phase, [designs].
        self.mean_seconds = {phase: seconds[:, 0] for phase, seconds in mean.seconds.items()}
        keys = map(self._key, self.designs)
        self._seconds_by_key = dict(zip(keys, mean.total[:, 0], strict=True))

    @cached_property
    def draws(self) -> CostPrediction:
        """Posterior draws of each design's seconds."""
        calls = max(1, len(self.measured.meters))  # the more there are, the more drift the fit sees
        return self._model.predict(self.workloads, drift_std=self.drift_std / math.sqrt(calls))

    def remaining(self, done: Sequence[Run], copies: int) -> tuple[FloatArray, FloatArray | None]:
        """Returns draws of the seconds and joules of `copies` runs of each design, less `done`.

        The energy is each phase's seconds × its measured power, or × `profile_watts`.
        """
        designs = self.weighted_designs
        weights = copies * designs.weights
        if designs.is_exact:
            names = list(designs.indices)
            counts = Counter(tuple(map(run.design.get, names)) for run in done)
            weights -= [counts[tuple(map(design.get, names))] for design in self.designs]
        else:
            weights *= max(0, 1 - len(done) / (copies * self.space.configurations))
        phases = {
            phase: weighted_total(seconds, weights, is_exact=designs.is_exact)
            for phase, seconds in self.draws.seconds.items()
        }
        seconds = sum(phases.values(), np.zeros(1))
        if self.profile_watts is not None:
            return seconds, self.profile_watts * seconds
        powers = [(self._model.watts(phase), each) for phase, each in phases.items()]
        joules = [watts * each for watts, each in powers if watts is not None]
        return seconds, sum(joules, np.zeros(1)) if joules else None

    def joules_of(self, job: MeasuredJob) -> FloatArray | float:
        """Returns the energy of `job`, estimated if need be. `remaining` must have known joules."""
        if self.profile_watts is not None:
            return self.profile_watts * job.seconds
        if job.joules is not None:
            return job.joules
        watts = self._model.watts(None)
        assert watts is not None
        return watts * job.seconds

    def total_seconds(self, designs: WeightedDesigns) -> float:
        """Returns the fit's weighted sum over other `designs` with the same axes."""
        keyed = [(self._key(design), design) for design in designs]
        if new := {key: design for key, design in keyed if key not in self._seconds_by_key}:
            mean = self._model.predict(list(map(self._workload, new.values())), draw=False)
            self._seconds_by_key |= zip(new, mean.total[:, 0], strict=True)
        return float(designs.weights @ [self._seconds_by_key[key] for key, _ in keyed])

    def stage_seconds(self, job: TrialSpec) -> dict[str, float]:
        """Returns the fit's seconds for each phase of the training of `job`."""
        workload = workload_of(job, self.node)
        seconds = self._model.predict([workload], draw=False).seconds
        stages = (load.phase for load in workload.loads if load.is_budgeted)
        return {phase: float(seconds[phase][0, 0]) for phase in stages}

    @cached_property
    def profile_watts(self) -> float | None:
        """A worker's part of the profile's power, or None if counters have measured such a node."""
        node, meters = self.node, self.measured.meters
        are_counted = [
            m.methods.get("cpu") == MEASURED and m.node.is_same_type(node) for m in meters
        ]
        if meters and all(are_counted):
            return None
        watts = node.profile.watts(node.slots / node.cores, node.gpus)
        return None if watts is None else watts / node.slots

    @property
    def energy_method(self) -> str | None:
        """How the projected energy is known."""
        if self.profile_watts is not None:
            return ESTIMATED
        return overall_method(m for meter in self.measured.meters for m in meter.methods.values())

    @property
    def energy_error_factor(self) -> float:
        """The factor by which the projected power may be out."""
        if self.profile_watts is not None:
            return error_factor({"cpu": 1}, {}, self.node.profile)
        return max((meter.error_factor for meter in self.measured.meters), default=1)

    def _workload(self, design: Values) -> TrialWorkload:
        return workload_of(self.space.job(Run(design, 0)), self.node, self.measured.overrun_seconds)

    def _key(self, design: Values) -> tuple[Value | None, ...]:
        return tuple(map(design.get, self.axes))


def weighted_total(amounts: FloatArray, weights: FloatArray, *, is_exact: bool) -> FloatArray:
    """Returns draws of the sum of `amounts`, [designs, draws or 1], by `weights`, [designs].

    Unless `is_exact`, the designs are a sample, and the Bayesian bootstrap adds its error.
    """
    if is_exact or not math.fsum(weights):
        return weights @ amounts
    rng = np.random.default_rng(3)
    resampled = weights[:, None] * rng.exponential(size=(len(weights), POSTERIOR_DRAWS))
    total: FloatArray = (resampled * amounts).sum(0) * weights.sum() / resampled.sum(0)
    return total
