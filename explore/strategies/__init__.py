"""Ways to spend a cap on a space. A strategy sees only a `History`, live or in a replay."""

from importlib import import_module
from typing import TYPE_CHECKING

from explore.space.strategies import STRATEGIES

if TYPE_CHECKING:
    from explore.strategies.history import History
    from explore.strategies.strategy import Strategy


def strategy_named(name: str, history: "History", seed: int) -> "Strategy":
    module, _, kind = STRATEGIES[name].partition(".")
    strategy: Strategy = getattr(import_module(f"{__name__}.{module}"), kind)(history, seed)
    return strategy
