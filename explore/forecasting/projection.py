"""The cost model, summed over the runs of a space that are still to do."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from engines.settings import Value, Values
from explore.forecasting.measurements import MeasuredJob, MeasurementSet, workload_of
from explore.space.grid import WeightedDesigns
from explore.space.space import Run, Space
from measure.cost_model import CostModel, CostPrediction, TrialWorkload
from measure.meter import ESTIMATED, MEASURED, overall_method
from measure.node import Node
from measure.regression import POSTERIOR_DRAWS, Vector

MAX_DESIGNS = 2000  # that differ in cost; of more, so many are sampled


class SpaceProjection:
    """Seconds are those of one worker with a seat to itself, and amounts are arrays of draws."""

    def __init__(
        self, space: Space, evidence: MeasurementSet, node: Node, most_designs: int = MAX_DESIGNS
    ) -> None:
        self.space, self.evidence, self.node = space, evidence, node
        self.measurements = evidence.measurements()
        self.model = CostModel(self.measurements)
        self.axes = [
            name for name in space.axes if name not in space.agent_spec.cost_neutral_parameters
        ]
        self.weighted_designs = space.grid.weighted_designs(self.axes, most_designs)
        self.designs = list(self.weighted_designs)
        self.workloads = [self._workload(design) for design in self.designs]
        fitted = self.model.predict(self.workloads, drawn=False)
        self.fitted = {phase: seconds[:, 0] for phase, seconds in fitted.seconds.items()}
        self._known = dict(zip(map(self._key, self.designs), fitted.total[:, 0], strict=True))

    @cached_property
    def drawn(self) -> CostPrediction:
        return self.model.predict(self.workloads)

    def left(self, done: Sequence[Run], copies: int) -> tuple[Vector, Vector | None]:
        """The seconds and joules of so many runs of each design, less these."""
        weights = copies * self.weighted_designs.weights
        if self.weighted_designs.is_exact:
            names = list(self.weighted_designs.indices)
            counts = Counter(tuple(map(run.design.get, names)) for run in done)
            weights -= [counts[tuple(map(design.get, names))] for design in self.designs]
        else:
            weights *= max(0, 1 - len(done) / (copies * self.space.configurations))
        phases = {
            p: weighted_total(self.weighted_designs, weights, each)
            for p, each in self.drawn.seconds.items()
        }
        seconds = sum(phases.values(), np.zeros(1))
        if self.stated_watts is not None:
            return seconds, self.stated_watts * seconds
        powers = [(self.model.watts(phase), each) for phase, each in phases.items()]
        joules = [watts * each for watts, each in powers if watts is not None]
        return seconds, sum(joules, np.zeros(1)) if joules else None

    def joules_of(self, record: MeasuredJob) -> Vector:
        """Where energy is known at all, if not for this record."""
        if self.stated_watts is not None:
            return self.stated_watts * record.seconds
        return self.model.watts(None) * record.seconds if record.joules is None else record.joules

    def seconds_in(self, weighted_designs: WeightedDesigns) -> float:
        """The fit's sum over another census of the same axes."""
        designs = list(weighted_designs)
        keys = [self._key(design) for design in designs]
        if new := {k: d for k, d in zip(keys, designs, strict=True) if k not in self._known}:
            fitted = self.model.predict(list(map(self._workload, new.values())), drawn=False)
            self._known |= zip(new, fitted.total[:, 0], strict=True)
        return float(weighted_designs.weights @ [self._known[key] for key in keys])

    @cached_property
    def stated_watts(self) -> float | None:
        """A worker's part of the profile's power, unless counters have measured such a node."""
        node, meters = self.node, self.evidence.meters
        if all(m.methods.get("cpu") == MEASURED and m.node.is_same_type(node) for m in meters):
            return None
        watts = node.profile.watts(node.slots / node.cores, node.gpus)
        return None if watts is None else watts / node.slots

    @property
    def energy_method(self) -> str | None:
        if self.stated_watts is not None:
            return ESTIMATED
        return overall_method(
            way for meter in self.evidence.meters for way in meter.methods.values()
        )

    def _workload(self, design: Values) -> TrialWorkload:
        return workload_of(self.space.job(Run(design, 0)), self.node)

    def _key(self, design: Values) -> tuple[Value | None, ...]:
        return tuple(map(design.get, self.axes))


def weighted_total(weighted_designs: WeightedDesigns, weights: Vector, amounts: Vector) -> Vector:
    """Sums [rows, draws] or [rows, 1]. A sample's own error is added by the bootstrap."""
    if weighted_designs.is_exact or not math.fsum(weights):
        return weights @ amounts
    resampled = weights[:, None] * np.random.default_rng(3).exponential(
        size=(len(weights), POSTERIOR_DRAWS)
    )
    total: Vector = (resampled * amounts).sum(0) * weights.sum() / resampled.sum(0)
    return total
