"""The cost model, summed over the runs of a space that are still to do."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from engines.settings import Value, Values
from explore.forecasting.bill import weigh
from explore.forecasting.evidence import Evidence, Record, workload_of
from explore.space.census import Census
from explore.space.space import Run, Space
from measure.cost_model import CostModel, Prediction
from measure.meter import ESTIMATED, MEASURED, overall_method
from measure.node import Node
from measure.regression import Vector
from measure.work import Workload

MAX_DESIGNS = 2000  # that differ in cost; of more, so many are sampled


class Projection:
    """Seconds are those of one worker with a seat to itself, and amounts are arrays of draws."""

    def __init__(
        self, space: Space, evidence: Evidence, node: Node, most_designs: int = MAX_DESIGNS
    ) -> None:
        self.space, self.evidence, self.node = space, evidence, node
        self.measurements = evidence.measurements()
        self.model = CostModel(self.measurements)
        self.axes = [name for name in space.axes if name not in space.agent_spec.free_parameters]
        self.census = space.grid.census(self.axes, most_designs)
        self.designs = list(self.census)
        self.workloads = [self._workload(design) for design in self.designs]
        fitted = self.model.predict(self.workloads, drawn=False)
        self.fitted = {phase: seconds[:, 0] for phase, seconds in fitted.seconds.items()}
        self._known = dict(zip(map(self._key, self.designs), fitted.total[:, 0], strict=True))

    @cached_property
    def drawn(self) -> Prediction:
        return self.model.predict(self.workloads)

    def left(self, done: Sequence[Run], copies: int) -> tuple[Vector, Vector | None]:
        """The seconds and joules of so many runs of each design, less these."""
        weights = copies * self.census.weights
        if self.census.is_exact:
            names = list(self.census.indices)
            counts = Counter(tuple(map(run.design.get, names)) for run in done)
            weights -= [counts[tuple(map(design.get, names))] for design in self.designs]
        else:
            weights *= max(0, 1 - len(done) / (copies * self.space.configurations))
        phases = {p: weigh(self.census, weights, each) for p, each in self.drawn.seconds.items()}
        seconds = sum(phases.values(), np.zeros(1))
        if self.stated_watts is not None:
            return seconds, self.stated_watts * seconds
        powers = [(self.model.watts(phase), each) for phase, each in phases.items()]
        joules = [watts * each for watts, each in powers if watts is not None]
        return seconds, sum(joules, np.zeros(1)) if joules else None

    def joules_of(self, record: Record) -> Vector:
        """Where energy is known at all, if not for this record."""
        if self.stated_watts is not None:
            return self.stated_watts * record.seconds
        return self.model.watts(None) * record.seconds if record.joules is None else record.joules

    def seconds_in(self, census: Census) -> float:
        """The fit's sum over another census of the same axes."""
        designs = list(census)
        keys = [self._key(design) for design in designs]
        if new := {k: d for k, d in zip(keys, designs, strict=True) if k not in self._known}:
            fitted = self.model.predict(list(map(self._workload, new.values())), drawn=False)
            self._known |= zip(new, fitted.total[:, 0], strict=True)
        return float(census.weights @ [self._known[key] for key in keys])

    @cached_property
    def stated_watts(self) -> float | None:
        """A worker's part of the profile's power, unless counters have measured such a node."""
        node, meters = self.node, self.evidence.meters
        if all(m.methods.get("cpu") == MEASURED and m.node.is_like(node) for m in meters):
            return None
        watts = node.profile.watts(node.seats / node.cores, node.gpus)
        return None if watts is None else watts / node.seats

    @property
    def energy_method(self) -> str | None:
        if self.stated_watts is not None:
            return ESTIMATED
        return overall_method(
            way for meter in self.evidence.meters for way in meter.methods.values()
        )

    def _workload(self, design: Values) -> Workload:
        return workload_of(self.space.job(Run(design, 0)), self.node)

    def _key(self, design: Values) -> tuple[Value | None, ...]:
        return tuple(map(design.get, self.axes))
