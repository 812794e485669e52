"""What the cost model is told: the work that a trial will do, and what some trials have done.

Seconds are those of one worker with a core, or a GPU, to itself.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from measure.regression import Scale, Term, Vector

Traits: TypeAlias = Mapping[str, bool | int | float | str]


class Load(Protocol):
    """One phase's work, as `engines.workload` describes it."""

    phase: str
    kind: str
    units: float
    demands: Mapping[str, float]
    rate_traits: Traits
    leeway: tuple[float, float]
    work_traits: Traits
    is_budgeted: bool


class Workload(NamedTuple):
    """One trial's."""

    loads: Sequence[Load]
    time_limit: float | None = None  # on the budgeted loads together
    fills_time: bool = False  # they are repeated until that limit


class Timing(NamedTuple):
    """So much work took so long. It need not be all of the load."""

    load: Load
    work: float
    seconds: float
    joules: float | None


class Count(NamedTuple):
    """The work that the whole of this load turned out to be."""

    load: Load
    work: float


@dataclass(frozen=True)
class Measurement:
    """An attempt at a trial, or a probe."""

    timings: Sequence[Timing]
    counts: Sequence[Count]
    sitting: Hashable  # those of one sitting met the machine in one mood
    is_probe: bool = False
    completed: Workload | None = None  # if the attempt ran to its end

    @property
    def seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings)


def indicators(labels: Sequence[Hashable], spread: float, *name: Hashable) -> dict[Term, Vector]:
    """A term for each label."""
    return {
        Term((*name, str(label)), spread): np.array([each == label for each in labels], float)
        for label in dict.fromkeys(labels)
    }


def effects(rows: Sequence[Traits], spread: float, *name: Hashable) -> dict[Term, Vector]:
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
    return {Term((*name, *key), spread, Scale.EFFECTS): c for key, c in columns.items()}


def flattened(groups: Iterable[Sequence[Load]]) -> tuple[list[Load], list[int]]:
    """The loads of all the groups, and the number of each one's group."""
    pairs = [(load, number) for number, loads in enumerate(groups) for load in loads]
    return [load for load, _ in pairs], [number for _, number in pairs]
