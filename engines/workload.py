"""The work in a trial, as far as it can be counted before the trial runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from engines.settings import Values


@dataclass
class Load:
    """One phase's work: how much there is, and what a unit of it asks of the machine.

    The cost model corrects both from measurements, and uses the traits to tell which measurements
    are like which trials.
    """

    phase: str
    kind: str  # phases of one kind run the same code, and so have related rates
    units: float  # as the ledger counts them, if games last as long as is typical
    demands: Mapping[str, float]  # a unit's seconds on the reference core, by their cause
    rate_traits: Values = field(default_factory=dict)  # what else a unit's time may depend on
    leeway: tuple[float, float] = (1.0, 1.0)  # `units` is off by this with short or long games
    work_traits: Values = field(default_factory=dict)  # what the games' length may depend on
    is_budgeted: bool = False

    @property
    def reference_seconds(self) -> float:
        return self.units * sum(self.demands.values())
