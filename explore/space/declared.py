"""A space's `cost` section: what a run is said to cost, with nothing measured."""

from dataclasses import dataclass
from typing import NamedTuple

from engines.protocol import Budget
from engines.settings import Setting, Values
from explore.space.document import Checker, Node, Place
from explore.space.expressions import Formula
from explore.values import parse_energy, parse_name, parse_power

_TIME_UNITS = {"node_seconds": 1, "node_minutes": 60, "node_hours": 3600}
_ENERGY_PARSERS = {"energy": parse_energy, "power": parse_power}
_BUDGET_NAMES = dict.fromkeys(["iterations", "budget_seconds"], Setting(1.0, ""))
COST_KEYS = (*_TIME_UNITS, *_ENERGY_PARSERS, "source")


class Time(NamedTuple):
    formula: Formula
    unit_seconds: float
    place: Place


@dataclass(frozen=True)
class DeclaredCost:
    time: Time  # of one run
    joules: float | None  # of any run, however long
    watts: float | None  # of a node
    source: str | None

    def unmet(self, budget: Budget) -> list[str]:
        """What its formula needs of a budget, and this one lacks."""
        return sorted(self.time.formula.names & _BUDGET_NAMES.keys() - budget_values(budget).keys())


def budget_values(budget: Budget) -> Values:
    """What a formula may use beside the parameters."""
    limits = zip(_BUDGET_NAMES, [budget.iterations, budget.seconds], strict=True)
    return {name: limit for name, limit in limits if limit}


def read_cost(
    node: Node | None, parameters: dict[str, Setting], checker: Checker
) -> DeclaredCost | None:
    if node is None or node.value == "":
        return None
    before, keys = len(checker), checker.mapping(node, "cost", COST_KEYS)
    known = parameters | _BUDGET_NAMES
    times = [
        Time(formula, unit, keys[key].place)
        for key, unit in _TIME_UNITS.items()
        if key in keys and (formula := checker.parsed(keys[key], key, lambda t: Formula(t, known)))
    ]
    if len(times) != 1 and len(checker) == before:
        checker.note(node.place, f"cost: give a run's time as one of {', '.join(_TIME_UNITS)}")
    if keys.keys() >= _ENERGY_PARSERS.keys():
        checker.note(node.place, "cost: give 'energy' or 'power', not both")
    joules, watts = (checker.optional(keys, key, parse) for key, parse in _ENERGY_PARSERS.items())
    source = checker.optional(keys, "source", parse_name)
    return DeclaredCost(times[0], joules, watts, source) if times else None
