"""Works out a forecast's figures and the effect of each axis, from measurements or a formula."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

import numpy as np

from explore.errors import InputError
from explore.forecasting.measurements import MeasuredJob
from explore.forecasting.projection import MAX_DESIGNS, SpaceProjection, weighted_total
from explore.space.expressions import DeclaredCost, budget_values
from explore.space.grid import Grid, WeightedDesigns
from explore.space.space import Run, Space
from explore.store.costs import AttemptUsage
from measure.cost_model import cross_validate
from measure.intervals import FloatArray
from measure.node import NodeProfile, world_intensity
from measure.regression import POSTERIOR_DRAWS
from measure.text import format_list, format_params, format_value
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_DAY, SECONDS_PER_HOUR

FORECAST_CONFIDENCE = 0.9
_QUANTILES = 0.5, (1 - FORECAST_CONFIDENCE) / 2, (1 + FORECAST_CONFIDENCE) / 2
_MAX_VALUES_TRIED = 12  # of a longer axis, only the ends are tried
_DESIGNS_FOR_EFFECTS = 64  # the sample for the axes' effects, if the space is sampled
# Combinations of the axes that a declared formula reads: the most to sum, and else the sample.
_MAX_DECLARED_EXACT, _DECLARED_SAMPLE = 1_000_000, 10_000


class CostForecast(NamedTuple):
    """The cost of all of a space's runs. Each array is [draws], or [1] if it is certain."""

    runs: int
    slots: int  # runs at once on a node
    node_seconds: FloatArray
    joules: FloatArray | None  # before PUE
    longest_seconds: FloatArray | float  # of one run


@dataclass(frozen=True)
class ForecastAssumptions:
    """What turns time and energy into the other figures."""

    profile: NodeProfile
    nodes: int  # for the calendar time
    person_year_joules: float


def measured_forecast(
    projection: SpaceProjection, assumptions: ForecastAssumptions
) -> dict[str, Any]:
    """Returns the part of `forecast`'s result that follows from a `projection`."""
    designs, jobs = projection.weighted_designs, projection.measured.jobs
    done = projection.measured.complete_runs(projection.space)
    cost = forecast_cost(projection, done)
    phases = {phase: designs.weights @ each for phase, each in projection.mean_seconds.items()}
    attempts = [job.usage for job in jobs if isinstance(job.usage, AttemptUsage)]
    complete = sum(attempt.is_complete for attempt in attempts)
    errors = cross_validate(projection.measurements) if jobs else None
    grid, limit = projection.space.grid, MAX_DESIGNS if designs.is_exact else _DESIGNS_FOR_EFFECTS
    node_hours_per_second = 1 / cost.slots / SECONDS_PER_HOUR
    mean_times_count = None
    if done:
        mean_times_count = fmean(job.seconds for _, job in done) * cost.runs * node_hours_per_second
    return cost_figures(cost, assumptions) | {
        "is_sampled": not designs.is_exact,
        "energy_method": None if cost.joules is None else projection.energy_method,
        "axes": axis_effects(grid, projection.axes, limit, projection.total_seconds),
        "phases": {phase: float(each / sum(phases.values())) for phase, each in phases.items()},
        "held_out": errors and errors._asdict(),
        "mean_times_count_node_hours": mean_times_count,
        "measured": {
            "studies": list(dict.fromkeys(job.study.name for job in jobs)),
            "hardware": str(projection.node.hardware),
            "workers_a_node": cost.slots,
            "complete_trials": complete,
            "other_attempts": len(attempts) - complete,
            "probes": len(jobs) - len(attempts),
            "runs_counted": len(done),
        },
    }


def forecast_cost(
    projection: SpaceProjection, done: Sequence[tuple[Run, MeasuredJob]]
) -> CostForecast:
    """Returns the cost of the projection's space, with the runs in `done` at what they cost."""
    space, slots = projection.space, projection.node.slots
    runs, copies = space.runs * space.multiplier, space.repeats * space.multiplier
    seconds, joules = projection.remaining([run for run, _ in done], copies)
    if joules is not None:
        joules = joules + sum(projection.joules_of(job) for _, job in done)
        joules = with_error(joules, projection.energy_error_factor)
    longest = max((job.seconds for _, job in done), default=0)
    if len(done) < runs:
        longest = projection.draws.total.max(0).clip(longest)
    node_seconds = (seconds + sum(job.seconds for _, job in done)) / slots
    return CostForecast(runs, slots, node_seconds, joules, longest)


def declared_forecast(
    space: Space, cost: DeclaredCost, assumptions: ForecastAssumptions
) -> dict[str, Any]:
    """Returns the figures that follow from the `cost` section of `space`.

    Each run takes a whole node. There is no interval, except from sampling a very large space.
    """
    names, limit = cost.time.formula.names, _MAX_DECLARED_EXACT
    if not (designs := space.grid.weighted_designs(names, limit)).is_exact:
        designs = space.grid.weighted_designs(names, limit := _DECLARED_SAMPLE)

    def axis_values(part: WeightedDesigns) -> dict[str, Any]:
        axes = sorted(names & space.grid.axes.keys())
        return {name: part.column(name, space.declarations[name].default) for name in axes}

    def run_seconds(part: WeightedDesigns) -> FloatArray:
        values = {**space.grid.fixed, **budget_values(space.budget), **axis_values(part)}
        amounts = np.broadcast_to(cost.time.formula.value(values), part.weights.shape)
        return np.asarray(cost.time.unit_seconds * amounts, float)

    seconds, runs = run_seconds(designs), space.runs * space.multiplier
    if len(wrong := np.flatnonzero(~((seconds >= 0) & (seconds < 1e100)))):
        values = {name: each[wrong[0]] for name, each in axis_values(designs).items()}
        design = format_params(values)
        amount, where = seconds[wrong[0]] / cost.time.unit_seconds, design and f" at {design}"
        raise InputError(
            f"{cost.time.location}: the cost comes to {amount:g}{where}; it must be a finite "
            "amount, and not negative"
        )
    weights = space.repeats * space.multiplier * designs.weights
    total = weighted_total(seconds[:, None], weights, is_exact=designs.is_exact)
    gpus = 0 if space.devices == {"cpu"} else assumptions.profile.gpus or 0
    joules = None
    if cost.joules:
        joules = np.array([runs * cost.joules])
    elif watts := cost.watts or assumptions.profile.watts(1, gpus):
        joules = watts * total
    return cost_figures(CostForecast(runs, 1, total, joules, seconds.max()), assumptions) | {
        "source": cost.source,
        "is_sampled": not designs.is_exact,
        "axes": axis_effects(
            space.grid, names, limit, lambda part: float(part.weights @ run_seconds(part))
        ),
    }


def with_error(energies: FloatArray, factor: float) -> FloatArray:
    """Returns draws of `energies` whose power may be out by `factor`, with the same median.

    The error is log-normal, and lies within that factor in `FORECAST_CONFIDENCE` of the draws.
    """
    if factor <= 1 or not (median := np.median(energies)):
        return energies
    normal, rng = NormalDist(), np.random.default_rng(4)
    scores = [normal.inv_cdf((n + 0.5) / POSTERIOR_DRAWS) for n in rng.permutation(POSTERIOR_DRAWS)]
    draws = energies * factor ** (np.array(scores) / normal.inv_cdf(_QUANTILES[2]))
    return np.asarray(draws * median / np.median(draws))


def summarize_draws(**amounts: FloatArray | float | None) -> dict[str, Any]:
    """Returns each amount's median, and the `_low` and `_high` of its 90% interval."""
    summary: dict[str, Any] = {}
    for key, draws in amounts.items():
        values = [None] * 3 if draws is None else np.quantile(draws, _QUANTILES).tolist()
        summary |= zip([key, f"{key}_low", f"{key}_high"], values, strict=True)
    return summary


def with_default_intensity(profile: NodeProfile) -> NodeProfile:
    """Returns `profile`, with the world's carbon intensity if it gives none."""
    if profile.grid_intensity is not None:
        return profile
    return replace(profile, country="the world's average", grid_intensity=world_intensity())


def cost_figures(cost: CostForecast, assumptions: ForecastAssumptions) -> dict[str, Any]:
    """Returns each figure of `forecast` that follows from a `cost`, with its interval."""
    profile = with_default_intensity(assumptions.profile)
    hours = cost.node_seconds / SECONDS_PER_HOUR
    joules = None if cost.joules is None else profile.pue * cost.joules
    rounds = -(-cost.runs // (assumptions.nodes * cost.slots))  # rounded up, in whole numbers
    calendar = np.maximum(rounds * cost.slots / cost.runs * cost.node_seconds, cost.longest_seconds)
    return summarize_draws(
        node_hours=hours,
        node_years=hours / HOURS_PER_YEAR,
        energy_mwh=None if joules is None else joules / JOULES_PER_MWH,
        person_years=None if joules is None else joules / assumptions.person_year_joules,
        co2_kg=profile.co2_kg(joules),
        money=profile.money(cost.node_seconds, joules),
        calendar_days=calendar / SECONDS_PER_DAY,
        reserved_node_hours=assumptions.nodes * calendar / SECONDS_PER_HOUR,
        reserved_money=profile.money(assumptions.nodes * calendar, joules),
    )


def axis_effects(
    grid: Grid, axes: Collection[str], limit: int, price: Callable[[WeightedDesigns], float]
) -> list[dict[str, Any]]:
    """Returns what each axis does to the cost, as `forecast` documents under `axes`.

    `price` gives the total cost of some designs, and reads only `axes`. It is given at most `limit`
    designs at once: of more, that many are sampled.
    """
    whole, effects = grid.weighted_designs(axes, limit), []
    total, constrained = price(whole), {name for each in grid.constraints for name in each.names}
    for name, axis in grid.axes.items():
        indices = grid.allowed_indices(name)
        if len(indices) > _MAX_VALUES_TRIED:
            indices = [indices[0], indices[-1]]
        parts = {index: grid.weighted_designs(axes, limit, only=(name, index)) for index in indices}
        # A constraint leaves each value other designs. To compare like with like, such an axis is
        # moved over all designs, allowed or not.
        compared = {i: whole.with_value(name, i) for i in indices} if name in constrained else parts
        means = {
            index: float(f"{price(part) / part.weights.sum():.12g}")  # so that equals are equal
            for index, part in compared.items()
        }
        if len(means) > 1 and all(0 < mean < math.inf for mean in means.values()):
            cheapest, dearest = min(means, key=means.__getitem__), max(means, key=means.__getitem__)
            only_cheapest = price(parts[cheapest])
            effects.append(
                {
                    "axis": name,
                    "values": len(axis.values),
                    "multiplies_by": total / only_cheapest if only_cheapest else None,
                    "run_ratio": means[dearest] / means[cheapest],
                    "cheapest": axis.values[cheapest],
                    "dearest": axis.values[dearest],
                }
            )
    return sorted(effects, key=lambda effect: -effect["run_ratio"])


def describe_outside(wanted: list[Any], seen: list[Any]) -> str | None:
    """Says which wanted values were not seen. A number between two seen ones counts as seen."""
    if any(isinstance(value, bool | str) for value in [*wanted, *seen]):
        missing, known = [value for value in wanted if value not in seen], format_list(seen)
    else:
        low, high = min(seen), max(seen)
        missing = [value for value in wanted if not low <= value <= high]
        known = format_value(low) if low == high else f"{low} to {high}"
    verb = "lie" if len(missing) > 1 else "lies"
    return f"{format_list(missing)} {verb} outside what was measured ({known})" if missing else None
