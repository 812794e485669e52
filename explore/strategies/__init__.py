"""The search strategies, which choose what to run next, and their registry.

To add a strategy, subclass `base.Strategy` in a new module and add a line to `STRATEGIES`. The
same class then serves a live sweep (`explore.sweep.scheduler`) and a replay (`replay`).
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from explore.strategies.base import Strategy

GRID = "grid"
# The classes are named, not imported, so that reading a space file needs no SciPy or Optuna.
STRATEGIES = {
    GRID: "base.GridSearch",
    "random": "samplers.RandomSearch",
    "tpe": "samplers.Tpe",
    "nsga2": "samplers.Nsga2",
    "halving": "halving.Halving",
    "thrifty": "thrifty.Thrifty",
}


def strategy_class(name: str) -> "type[Strategy]":
    """Imports and returns the class of the strategy called `name`."""
    module, _, class_name = STRATEGIES[name].partition(".")
    found: type[Strategy] = getattr(import_module(f"{__name__}.{module}"), class_name)
    return found
