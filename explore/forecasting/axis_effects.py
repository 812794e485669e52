"""What each axis does to the bill."""

import math
from collections.abc import Callable, Collection
from typing import Any

from explore.space.census import Census
from explore.space.grid import Grid

_MOST_VALUES_TRIED = 12  # of a longer axis, only the ends


def axis_effects(
    grid: Grid, costly: Collection[str], limit: int, price: Callable[[Census], float]
) -> list[dict[str, Any]]:
    """The axes that most change a run's cost come first. `price` reads only the `costly` axes.

    `multiplies_by` is the whole bill over what it would be if the axis had only the value whose
    runs are cheapest. `run_ratio` is the mean run's cost at the dearest value, over that one's.
    """
    whole, effects = grid.census(costly, limit), []
    bill, constrained = price(whole), {name for each in grid.constraints for name in each.names}
    for name, axis in grid.axes.items():
        allowed = grid.allowed(name)
        tried = allowed if len(allowed) <= _MOST_VALUES_TRIED else [allowed[0], allowed[-1]]
        parts = {index: grid.census(costly, limit, only=(name, index)) for index in tried}
        # A constraint leaves each value other designs, and like must be compared with like.
        compared = {i: whole.moved(name, i) for i in tried} if name in constrained else parts
        means = {
            index: float(f"{price(part) / part.weights.sum():.12g}")  # so that equals are equal
            for index, part in compared.items()
        }
        if len(means) > 1 and all(0 < mean < math.inf for mean in means.values()):
            cheapest, dearest = min(means, key=means.__getitem__), max(means, key=means.__getitem__)
            least = price(parts[cheapest])
            effects.append(
                {
                    "axis": name,
                    "values": len(axis.values),
                    "multiplies_by": bill / least if least else None,
                    "run_ratio": means[dearest] / means[cheapest],
                    "cheapest": axis.values[cheapest],
                    "dearest": axis.values[dearest],
                }
            )
    return sorted(effects, key=lambda effect: -effect["run_ratio"])
