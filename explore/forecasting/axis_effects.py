"""What each axis does to the bill."""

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
    whole, effects = price(grid.census(costly, limit)), []
    for name, axis in grid.axes.items():
        count = len(axis.values)
        tried = range(count) if count <= _MOST_VALUES_TRIED else (0, count - 1)
        parts = ((index, grid.census(costly, limit, only=(name, index))) for index in tried)
        bills = {
            index: (price(part), part.weights.sum()) for index, part in parts if part.weights.any()
        }
        means = {index: float(f"{bill / designs:.12g}") for index, (bill, designs) in bills.items()}
        if count > 1 and means and min(means.values()) > 0:
            cheapest, dearest = min(means, key=means.__getitem__), max(means, key=means.__getitem__)
            effects.append(
                {
                    "axis": name,
                    "values": count,
                    "multiplies_by": whole / bills[cheapest][0],
                    "run_ratio": means[dearest] / means[cheapest],
                    "cheapest": axis.values[cheapest],
                    "dearest": axis.values[dearest],
                }
            )
    return sorted(effects, key=lambda effect: -effect["run_ratio"])
