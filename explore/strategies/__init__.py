"""Ways to spend a cap on a space. A strategy sees only a `History`, live or in a replay."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from explore.strategies.base import Strategy
    from explore.strategies.history import History


def create_strategy(name: str, history: "History", seed: int) -> "Strategy":
    module, _, kind = STRATEGIES[name].partition(".")
    strategy: Strategy = getattr(import_module(f"{__name__}.{module}"), kind)(history, seed)
    return strategy


# The strategies that a space may name, and where in `explore.strategies` each one is.

GRID = "grid"
# Named, not imported, so that reading a space file needs no SciPy or Optuna.
STRATEGIES = {
    GRID: "grid.Exhaustive",
    "random": "samplers.Random",
    "tpe": "samplers.Tpe",
    "nsga2": "samplers.Nsga2",
    "halving": "halving.Halving",
    "thrifty": "thrifty.Thrifty",
}
