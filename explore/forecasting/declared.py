"""The forecast from a space's own `cost` section."""

from typing import Any

import numpy as np

from explore.errors import InputError
from explore.forecasting.axis_effects import axis_effects
from explore.forecasting.bill import Bill, Terms, figures, weigh
from explore.space.census import Census
from explore.space.declared import DeclaredCost, budget_values
from explore.space.space import Space
from measure.regression import Vector
from reports.words import show_values

_MAX_EXACT, _SAMPLE = 1_000_000, 10_000  # combinations of the axes that the formula reads


def declared_forecast(space: Space, cost: DeclaredCost, terms: Terms) -> dict[str, Any]:
    """Each run takes a whole node."""
    names, limit = cost.time.formula.names, _MAX_EXACT
    if not (census := space.grid.census(names, limit)).is_exact:
        census = space.grid.census(names, limit := _SAMPLE)

    def seconds_in(part: Census) -> Vector:
        values = {**space.grid.fixed, **budget_values(space.budget), **_varied(space, names, part)}
        amounts = np.broadcast_to(cost.time.formula.value(values), part.weights.shape)
        return cost.time.unit_seconds * amounts

    seconds, runs = seconds_in(census), space.runs * space.multiplier
    if len(wrong := np.flatnonzero(~((seconds >= 0) & (seconds < 1e100)))):
        where = show_values(
            {n: each[wrong[0]] for n, each in _varied(space, names, census).items()}
        )
        raise InputError(
            f"{cost.time.place}: the cost comes to {seconds[wrong[0]] / cost.time.unit_seconds:g}"
            f"{f' at {where}' * bool(where)}; it must be a finite amount, and not negative"
        )
    total = weigh(census, space.repeats * space.multiplier * census.weights, seconds[:, None])
    gpus = 0 if space.devices == {"cpu"} else terms.profile.gpus or 0
    watts = cost.watts or terms.profile.watts(1, gpus)
    joules = np.array([runs * cost.joules]) if cost.joules else watts * total if watts else None
    return figures(Bill(runs, 1, total, joules, seconds.max()), terms) | {
        "source": cost.source,
        "is_sampled": not census.is_exact,
        "axes": axis_effects(
            space.grid, names, limit, lambda part: float(part.weights @ seconds_in(part))
        ),
    }


def _varied(space: Space, names: set[str], census: Census) -> dict[str, Any]:
    axes = sorted(names & space.grid.axes.keys())
    return {name: census.column(name, space.declarations[name].default) for name in axes}
