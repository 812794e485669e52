"""A forecast's figures: node time and energy, and what follows from them."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from explore.errors import InputError
from explore.forecasting.measurements import MeasuredJob
from explore.forecasting.projection import MAX_DESIGNS, SpaceProjection, weighted_total
from explore.space.expressions import DeclaredCost, budget_values
from explore.space.grid import Grid, WeightedDesigns
from explore.space.space import Run, Space
from explore.store.usage import AttemptUsage
from measure.cost_model import cross_validate
from measure.node import NodeProfile, world_intensity
from measure.regression import Vector
from measure.text import format_params
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_DAY, SECONDS_PER_HOUR

FORECAST_CONFIDENCE = 0.9


class CostForecast(NamedTuple):
    """Each amount is an array of draws."""

    runs: int
    slots: int  # runs at once on a node
    node_seconds: Vector
    joules: Vector | None  # before PUE
    longest_seconds: Vector  # of one run


@dataclass(frozen=True)
class ForecastAssumptions:
    profile: NodeProfile
    nodes: int
    person_joules: float  # in a year


def cost_figures(bill: CostForecast, terms: ForecastAssumptions) -> dict[str, Any]:
    """Each with its `_low` and `_high`."""
    profile, hours = with_default_intensity(terms.profile), bill.node_seconds / SECONDS_PER_HOUR
    joules = None if bill.joules is None else profile.pue * bill.joules
    rounds = -(-bill.runs // (terms.nodes * bill.slots))
    calendar = np.maximum(rounds * bill.slots / bill.runs * bill.node_seconds, bill.longest_seconds)
    return summarize_draws(
        node_hours=hours,
        node_years=hours / HOURS_PER_YEAR,
        energy_mwh=None if joules is None else joules / JOULES_PER_MWH,
        person_years=None if joules is None else joules / terms.person_joules,
        co2_kg=profile.co2_kg(joules),
        money=profile.money(bill.node_seconds, joules),
        calendar_days=calendar / SECONDS_PER_DAY,
    )


def with_default_intensity(profile: NodeProfile) -> NodeProfile:
    if profile.grid_intensity is not None:
        return profile
    return replace(profile, country="the world's average", grid_intensity=world_intensity())


def summarize_draws(**amounts: Vector | None) -> dict[str, Any]:
    """The median of each amount's draws, and the ends of their middle 90%."""
    shares, found = (
        [0.5, (1 - FORECAST_CONFIDENCE) / 2, (1 + FORECAST_CONFIDENCE) / 2],
        dict[str, Any](),
    )
    for key, draws in amounts.items():
        values = [None] * 3 if draws is None else np.quantile(draws, shares).tolist()
        found |= zip([key, f"{key}_low", f"{key}_high"], values, strict=True)
    return found


# What each axis does to the bill.

_MOST_VALUES_TRIED = 12  # of a longer axis, only the ends


def axis_effects(
    grid: Grid, costly: Collection[str], limit: int, price: Callable[[WeightedDesigns], float]
) -> list[dict[str, Any]]:
    """The axes that most change a run's cost come first. `price` reads only the `costly` axes.

    `multiplies_by` is the whole bill over what it would be if the axis had only the value whose
    runs are cheapest. `run_ratio` is the mean run's cost at the dearest value, over that one's.
    """
    whole, effects = grid.weighted_designs(costly, limit), []
    bill, constrained = price(whole), {name for each in grid.constraints for name in each.names}
    for name, axis in grid.axes.items():
        allowed_indices = grid.allowed_indices(name)
        tried = (
            allowed_indices
            if len(allowed_indices) <= _MOST_VALUES_TRIED
            else [allowed_indices[0], allowed_indices[-1]]
        )
        parts = {index: grid.weighted_designs(costly, limit, only=(name, index)) for index in tried}
        # A constraint leaves each value other designs, and like must be compared with like.
        compared = {i: whole.with_value(name, i) for i in tried} if name in constrained else parts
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


# The forecast from a space's own `cost` section.

_MAX_EXACT, _SAMPLE = 1_000_000, 10_000  # combinations of the axes that the formula reads


def declared_forecast(
    space: Space, cost: DeclaredCost, terms: ForecastAssumptions
) -> dict[str, Any]:
    """Each run takes a whole node."""
    names, limit = cost.time.formula.names, _MAX_EXACT
    if not (weighted_designs := space.grid.weighted_designs(names, limit)).is_exact:
        weighted_designs = space.grid.weighted_designs(names, limit := _SAMPLE)

    def seconds_in(part: WeightedDesigns) -> Vector:
        values = {**space.grid.fixed, **budget_values(space.budget), **_varied(space, names, part)}
        amounts = np.broadcast_to(cost.time.formula.value(values), part.weights.shape)
        return cost.time.unit_seconds * amounts

    seconds, runs = seconds_in(weighted_designs), space.runs * space.multiplier
    if len(wrong := np.flatnonzero(~((seconds >= 0) & (seconds < 1e100)))):
        where = format_params(
            {n: each[wrong[0]] for n, each in _varied(space, names, weighted_designs).items()}
        )
        raise InputError(
            f"{cost.time.place}: the cost comes to {seconds[wrong[0]] / cost.time.unit_seconds:g}"
            f"{f' at {where}' * bool(where)}; it must be a finite amount, and not negative"
        )
    total = weighted_total(
        weighted_designs,
        space.repeats * space.multiplier * weighted_designs.weights,
        seconds[:, None],
    )
    gpus = 0 if space.devices == {"cpu"} else terms.profile.gpus or 0
    watts = cost.watts or terms.profile.watts(1, gpus)
    joules = np.array([runs * cost.joules]) if cost.joules else watts * total if watts else None
    return cost_figures(CostForecast(runs, 1, total, joules, seconds.max()), terms) | {
        "source": cost.source,
        "is_sampled": not weighted_designs.is_exact,
        "axes": axis_effects(
            space.grid, names, limit, lambda part: float(part.weights @ seconds_in(part))
        ),
    }


def _varied(space: Space, names: set[str], weighted_designs: WeightedDesigns) -> dict[str, Any]:
    axes = sorted(names & space.grid.axes.keys())
    return {name: weighted_designs.column(name, space.declarations[name].default) for name in axes}


# The forecast from measurements.

_SAMPLE_FOR_EFFECTS = 64


def measured_forecast(projection: SpaceProjection, terms: ForecastAssumptions) -> dict[str, Any]:
    space, weighted_designs = projection.space, projection.weighted_designs
    done = projection.evidence.runs_of(space)
    bill = forecast_cost(projection, done)
    phases = {
        phase: weighted_designs.weights @ seconds for phase, seconds in projection.fitted.items()
    }
    records = projection.evidence.records
    attempts = [record.usage for record in records if isinstance(record.usage, AttemptUsage)]
    complete = sum(attempt.is_complete for attempt in attempts)
    hours_a_second = 1 / bill.slots / SECONDS_PER_HOUR
    errors = cross_validate(projection.measurements)
    limit = MAX_DESIGNS if weighted_designs.is_exact else _SAMPLE_FOR_EFFECTS
    return cost_figures(bill, terms) | {
        "is_sampled": not weighted_designs.is_exact,
        "energy_method": None if bill.joules is None else projection.energy_method,
        "axes": axis_effects(space.grid, projection.axes, limit, projection.seconds_in),
        "phases": {phase: float(each / sum(phases.values())) for phase, each in phases.items()},
        "held_out": errors and errors._asdict(),
        "mean_times_count_node_hours": (
            fmean(record.seconds for _, record in done) * bill.runs * hours_a_second
            if done
            else None
        ),
        "measured": {
            "studies": list(dict.fromkeys(record.study.name for record in records)),
            "hardware": str(projection.node.hardware),
            "workers_a_node": bill.slots,
            "complete_trials": complete,
            "other_attempts": len(attempts) - complete,
            "probes": len(records) - len(attempts),
            "runs_counted": len(done),
        },
    }


def forecast_cost(
    projection: SpaceProjection, done: Sequence[tuple[Run, MeasuredJob]]
) -> CostForecast:
    """The space's runs that are done count at what they cost."""
    space, slots = projection.space, projection.node.slots
    seconds, joules = projection.left([run for run, _ in done], space.repeats * space.multiplier)
    if joules is not None:
        joules = joules + sum(projection.joules_of(record) for _, record in done)
    longest = max((record.seconds for _, record in done), default=0)
    if len(done) < space.runs * space.multiplier:
        longest = projection.drawn.total.max(0).clip(longest)
    return CostForecast(
        runs=space.runs * space.multiplier,
        slots=slots,
        node_seconds=(seconds + sum(record.seconds for _, record in done)) / slots,
        joules=joules,
        longest_seconds=longest,
    )
