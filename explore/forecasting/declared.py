"""The forecast from a space's own `cost` section."""

from typing import Any

import numpy as np

from explore.errors import InputError
from explore.forecasting.axis_effects import axis_effects
from explore.forecasting.bill import Bill, Terms, figures, weigh
from explore.space.census import Census
from explore.space.declared import DeclaredCost, budget_values
from explore.space.space import Space
from explore.values import show_values
from measure.regression import Vector

_MAX_EXACT, _SAMPLE = 1_000_000, 10_000  # combinations of the axes that the formula reads


def declared_forecast(space: Space, cost: DeclaredCost, terms: Terms) -> dict[str, Any]:
    """Each run takes a whole node."""
    names, limit = cost.time.formula.names, _MAX_EXACT
    if not (census := space.grid.census(names, limit)).is_exact:
        census = space.grid.census(names, limit := _SAMPLE)
    seconds, runs = _seconds(space, cost, census), space.runs * space.multiplier
    total = weigh(census, space.repeats * space.multiplier * census.weights, seconds[:, None])
    watts = cost.watts or terms.profile.watts(1, terms.profile.gpus or 0)
    joules = np.array([runs * cost.joules]) if cost.joules else watts * total if watts else None
    return figures(Bill(runs, 1, total, joules, seconds.max()), terms) | {
        "source": cost.source,
        "is_sampled": not census.is_exact,
        "axes": axis_effects(
            space.grid, names, limit, lambda part: float(part.weights @ _seconds(space, cost, part))
        ),
    }


def _seconds(space: Space, cost: DeclaredCost, census: Census) -> Vector:
    formula, unit_seconds, place = cost.time
    values: dict[str, Any] = {**space.grid.fixed, **budget_values(space.budget)}
    varied = {
        name: census.column(name, space.declarations[name].default)
        for name in sorted(formula.names & space.axes.keys())
    }
    amounts = np.broadcast_to(formula.value(values | varied), census.weights.shape)
    if len(wrong := np.flatnonzero(~((amounts >= 0) & (amounts < 1e100)))):
        where = show_values({name: column[wrong[0]] for name, column in varied.items()})
        raise InputError(
            f"{place}: the cost comes to {amounts[wrong[0]]:g}{f' at {where}' * bool(where)}; "
            "it must be a finite amount, and not negative"
        )
    return unit_seconds * amounts
