"""The forecast from measurements."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from explore.forecasting.axis_effects import axis_effects
from explore.forecasting.bill import Bill, Terms, figures
from explore.forecasting.evidence import Record
from explore.forecasting.projection import MAX_DESIGNS, Projection
from explore.space.space import Run
from explore.store.usage import Attempt
from measure.held_out import held_out
from measure.units import SECONDS_PER_HOUR

_SAMPLE_FOR_EFFECTS = 64


def measured_forecast(projection: Projection, terms: Terms) -> dict[str, Any]:
    space, census = projection.space, projection.census
    done = projection.evidence.runs_of(space)
    bill = measured_bill(projection, done)
    phases = {phase: census.weights @ seconds for phase, seconds in projection.fitted.items()}
    records = projection.evidence.records
    attempts = [record.usage for record in records if isinstance(record.usage, Attempt)]
    complete = sum(attempt.is_complete for attempt in attempts)
    hours_a_second = 1 / bill.seats / SECONDS_PER_HOUR
    errors = held_out(projection.measurements)
    limit = MAX_DESIGNS if census.is_exact else _SAMPLE_FOR_EFFECTS
    return figures(bill, terms) | {
        "is_sampled": not census.is_exact,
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
            "workers_a_node": bill.seats,
            "complete_trials": complete,
            "other_attempts": len(attempts) - complete,
            "probes": len(records) - len(attempts),
            "runs_counted": len(done),
        },
    }


def measured_bill(projection: Projection, done: Sequence[tuple[Run, Record]]) -> Bill:
    """The space's runs that are done count at what they cost."""
    space, seats = projection.space, projection.node.seats
    seconds, joules = projection.left([run for run, _ in done], space.repeats * space.multiplier)
    if joules is not None:
        joules = joules + sum(projection.joules_of(record) for _, record in done)
    longest = max((record.seconds for _, record in done), default=0)
    if len(done) < space.runs * space.multiplier:
        longest = projection.drawn.total.max(0).clip(longest)
    return Bill(
        runs=space.runs * space.multiplier,
        seats=seats,
        node_seconds=(seconds + sum(record.seconds for _, record in done)) / seats,
        joules=joules,
        longest_seconds=longest,
    )
