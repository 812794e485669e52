"""Units of cost, and how amounts are written for people."""

from typing import NamedTuple

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
HOURS_PER_YEAR = 8760
JOULES_PER_KWH = 3.6e6
JOULES_PER_MWH = 3.6e9
MAX_DOUBLINGS = 20  # of a study's budget, to which a learning curve is continued
MIN_CURVE_CHECKPOINTS = 3  # two give a slope, and the third tests it
PERSON_YEAR = "6MWh"  # AZ-Hive's slides call 603 MWh a year's energy for about 100 people


class TrainingLength(NamedTuple):
    """An amount of training: a multiple of a study's budget, or else a time."""

    multiple: float | None = None
    seconds: float | None = None


def format_duration(seconds: float) -> str:
    """Formats a time in the largest unit of which there are at least two."""
    units = [
        ("years", HOURS_PER_YEAR * SECONDS_PER_HOUR),
        ("days", SECONDS_PER_DAY),
        ("h", 3600),
        ("min", 60),
    ]
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{format_number(seconds / size)} {name}"


def format_node_time(hours: float) -> str:
    """Formats node-hours as such, unless they are very few or very many."""
    if 0 < hours < 0.1:
        name, size = ("minutes", 1 / 60) if hours >= 1 / 60 else ("seconds", 1 / SECONDS_PER_HOUR)
    else:
        name, size = ("years", HOURS_PER_YEAR) if hours >= 2 * HOURS_PER_YEAR else ("hours", 1)
    return f"{format_number(hours / size)} node-{name}"


def energy_unit(mwh: float) -> tuple[str, float]:
    """Returns the unit that suits an amount of energy, and that unit's size in MWh."""
    return next((unit for unit in [("MWh", 1), ("kWh", 1e-3)] if mwh >= unit[1]), ("Wh", 1e-6))


def format_energy(mwh: float | None) -> str:
    """Formats an energy in Wh, kWh or MWh. None is an unknown energy."""
    if mwh is None:
        return "unknown energy"
    name, size = energy_unit(mwh)
    return f"{format_number(mwh / size)} {name}"


def format_mass(kg: float) -> str:
    """Formats a mass in grams, kilograms or tonnes."""
    name, size = next((unit for unit in [("t", 1000), ("kg", 1)] if kg >= unit[1]), ("g", 1e-3))
    return f"{format_number(kg / size)} {name}"


def format_number(number: float) -> str:
    """Formats three significant figures, or all the digits of a number from 100 to a billion."""
    return f"{number:,.0f}" if 100 <= number < 1e9 else f"{number:.3g}"
