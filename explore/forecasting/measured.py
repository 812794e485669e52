"""The forecast from measurements."""

from statistics import fmean
from typing import Any

import numpy as np

from explore.forecasting.axis_effects import axis_effects
from explore.forecasting.bill import Bill, Terms, figures
from explore.forecasting.projection import MAX_DESIGNS, Projection
from explore.store.usage import Attempt
from measure.held_out import held_out
from measure.units import SECONDS_PER_HOUR

_SAMPLE_FOR_EFFECTS = 64


def measured_forecast(projection: Projection, terms: Terms) -> dict[str, Any]:
    space, census = projection.space, projection.census
    bill, counted = measured_bill(projection)
    phases = {phase: census.weights @ seconds for phase, seconds in projection.fitted.items()}
    records = projection.evidence.records
    attempts = [record for record in records if isinstance(record.usage, Attempt)]
    complete = [r.seconds for r in attempts if isinstance(r.usage, Attempt) and r.usage.is_complete]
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
            fmean(complete) * bill.runs * hours_a_second if complete else None
        ),
        "measured": {
            "studies": list(dict.fromkeys(record.study.name for record in records)),
            "hardware": str(projection.node.hardware),
            "workers_a_node": bill.seats,
            "complete_trials": len(complete),
            "other_attempts": len(attempts) - len(complete),
            "probes": len(records) - len(attempts),
            "runs_counted": counted,
        },
    }


def measured_bill(projection: Projection) -> tuple[Bill, int]:
    """With the number of the space's runs that are complete. Those count at what they cost."""
    space, seats = projection.space, projection.node.seats
    done = projection.evidence.runs_of(space)
    seconds, joules = projection.left([run for run, _ in done], space.repeats * space.multiplier)
    if joules is not None:
        joules = joules + sum(projection.joules_of(record) for _, record in done)
    bill = Bill(
        runs=space.runs * space.multiplier,
        seats=seats,
        node_seconds=(seconds + sum(record.seconds for _, record in done)) / seats,
        joules=joules,
        longest_seconds=float(np.sum(list(projection.fitted.values()), axis=0).max()),
    )
    return bill, len(done)
