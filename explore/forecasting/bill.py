"""A forecast's figures: node time and energy, and what follows from them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from explore.space.census import Census
from measure.countries import world_intensity
from measure.profile import Profile
from measure.regression import DRAWS, Vector
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_DAY, SECONDS_PER_HOUR

CONFIDENCE = 0.9


class Bill(NamedTuple):
    """Each amount is an array of draws."""

    runs: int
    seats: int  # runs at once on a node
    node_seconds: Vector
    joules: Vector | None  # before PUE
    longest_seconds: Vector  # of one run


@dataclass(frozen=True)
class Terms:
    profile: Profile
    nodes: int
    person_joules: float  # in a year


def figures(bill: Bill, terms: Terms) -> dict[str, Any]:
    """Each with its `_low` and `_high`."""
    profile, hours = with_an_intensity(terms.profile), bill.node_seconds / SECONDS_PER_HOUR
    joules = None if bill.joules is None else profile.pue * bill.joules
    rounds = -(-bill.runs // (terms.nodes * bill.seats))
    calendar = np.maximum(rounds * bill.seats / bill.runs * bill.node_seconds, bill.longest_seconds)
    return intervals(
        node_hours=hours,
        node_years=hours / HOURS_PER_YEAR,
        energy_mwh=None if joules is None else joules / JOULES_PER_MWH,
        person_years=None if joules is None else joules / terms.person_joules,
        co2_kg=profile.co2_kg(joules),
        money=profile.money(bill.node_seconds, joules),
        calendar_days=calendar / SECONDS_PER_DAY,
    )


def with_an_intensity(profile: Profile) -> Profile:
    if profile.grid_intensity is not None:
        return profile
    return replace(profile, country="the world's average", grid_intensity=world_intensity())


def intervals(**amounts: Vector | None) -> dict[str, Any]:
    """The median of each amount's draws, and the ends of their middle 90%."""
    shares, found = [0.5, (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], dict[str, Any]()
    for key, draws in amounts.items():
        values = [None] * 3 if draws is None else np.quantile(draws, shares).tolist()
        found |= zip([key, f"{key}_low", f"{key}_high"], values, strict=True)
    return found


def weigh(census: Census, weights: Vector, amounts: Vector) -> Vector:
    """Sums [rows, draws] or [rows, 1]. A sample's own error is added by the bootstrap."""
    if census.is_exact or not math.fsum(weights):
        return weights @ amounts
    resampled = weights[:, None] * np.random.default_rng(3).exponential(size=(len(weights), DRAWS))
    total: Vector = (resampled * amounts).sum(0) * weights.sum() / resampled.sum(0)
    return total
