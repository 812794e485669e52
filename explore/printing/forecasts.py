"""Forecasts, and the check-up of a machine."""

from collections.abc import Callable, Iterator

from explore.printing.layout import Row, print_paragraph, print_table
from measure.units import (
    SECONDS_PER_DAY,
    format_duration,
    format_energy,
    format_mass,
    format_number,
)
from reports.words import counted, show, show_values

_NOTABLE_RATIO = 1.005


def print_forecast(forecast: Row) -> None:
    factors = [counted(forecast["configurations"], "configuration")]
    factors += [counted(forecast["repeats"], "repeat")]
    factors += [f"{forecast['multiplier']:,} unlisted settings"] * (forecast["multiplier"] > 1)
    about = "" if forecast["count_is_exact"] else "about "
    runs = counted(forecast["runs"], "run")
    print(f"Space {forecast['space']}: {about}{' × '.join(factors)} = {runs}\n")
    _print_figures(forecast)
    print_paragraph(_assumptions(forecast))
    if forecast["declared"]:
        source = forecast["declared"]["source"] or "the space file"
        print_paragraph(f"The declared cost is calculated from a formula. Source: {source}.")
    if forecast["measured"]:
        print_paragraph(" ".join(_grounds(forecast)))
    if forecast["axes"]:
        _print_axes(forecast)
    if forecast["warnings"]:
        print("Warnings:" if forecast["axes"] else "\nWarnings:")
    for warning in forecast["warnings"]:
        print_paragraph(warning, "- ")


def _print_figures(forecast: Row) -> None:
    currency = forecast["profile"]["currency"]
    lines: dict[str, tuple[str, Callable[[float], str]]] = {
        "node_hours": ("node-hours", _four_figures),
        "node_years": ("node-years", _four_figures),
        "energy_mwh": (
            "energy",
            lambda x: f"{_four_figures(x)} MWh" if x >= 1 else format_energy(x),
        ),
        "person_years": ("in person-years", format_number),
        "co2_kg": ("CO2", format_mass),
        "money": ("money", lambda amount: f"{_four_figures(amount)} {currency or ''}".rstrip()),
        "calendar_days": (
            f"time on {counted(forecast['nodes'], 'node')}",
            lambda days: format_duration(days * SECONDS_PER_DAY),
        ),
    }
    sources = {"forecast": forecast["measured"] and forecast, "declared": forecast["declared"]}
    columns = [["", *(label for label, _ in lines.values())]]
    for title, figures in sources.items():
        if figures:
            values, ranges = [title], ["90% interval"]
            for key, (_, shown) in lines.items():
                value, low, high = (figures[key + end] for end in ("", "_low", "_high"))
                values.append("unknown" if value is None else shown(value))
                ranges.append("" if low == high else f"{shown(low)} to {shown(high)}")
            columns += [values, ranges] if any(ranges[1:]) else [values]
    print_table(list(zip(*columns, strict=True)))


def _four_figures(number: float) -> str:
    """Enough to set beside a published figure."""
    if 1000 <= number < 1e15:
        return f"{float(f'{number:.4g}'):,.0f}"
    return f"{number:.1f}" if 100 <= number < 1000 else format_number(number)


def _assumptions(forecast: Row) -> str:
    profile = forecast["profile"]
    where = f" ({profile['country']})" if profile["country"] else ""
    has_prices = profile["node_hour_price"] is not None or profile["kwh_price"] is not None
    return (
        f"{'Profile ' + profile['name'] if profile['name'] else 'No node profile'}: "
        f"PUE {profile['pue']:g}, {format_number(profile['grid_intensity'])} g of CO2 a kWh{where}"
        f"{'' if has_prices else ', no prices (see --node)'}. "
        f"A person-year is {format_energy(forecast['person_year_mwh'])} (see --person-year)."
    )


def _grounds(forecast: Row) -> Iterator[str]:
    measured = forecast["measured"]
    nouns = {"complete_trials": "trial", "other_attempts": "unfinished trial", "probes": "probe"}
    found = ", ".join(counted(measured[key], noun) for key, noun in nouns.items() if measured[key])
    yield f"The forecast rests on {found} (of {', '.join(measured['studies'])})"
    yield f"on {measured['hardware']}, with {counted(measured['workers_a_node'], 'worker')} a node."
    if measured["runs_counted"]:
        yield f"Complete runs of this space ({measured['runs_counted']:,}) count at what they cost."
    if forecast["is_sampled"]:
        yield "The space was sampled, and the intervals allow for that."
    if errors := forecast["held_out"]:
        yield (
            f"Held out of the fit, the {errors['of']} were missed by {errors['median_error']:.1%} "
            f"(median; at most {errors['largest_error']:.1%}), and their sum by "
            f"{errors['error_of_sum']:+.1%}."
        )
    if naive := forecast["mean_times_count_node_hours"]:
        yield f"Mean × count would give {format_number(naive)} node-hours."
    shares = sorted(forecast["phases"].items(), key=lambda phase: -phase[1])
    yield f"By phase: {', '.join(f'{name} {share:.0%}' for name, share in shares)}."


def _print_axes(forecast: Row) -> None:
    def times(factor: float | None) -> str:
        return "from nothing" if factor is None else f"× {factor:,.2f}"

    def change(axis: Row) -> str:
        if axis["run_ratio"] < _NOTABLE_RATIO:
            return "the same"
        return f"× {axis['run_ratio']:.2f} from {show(axis['cheapest'])} to {show(axis['dearest'])}"

    header = ["axis", "values", "multiplies the bill", "a run's cost"]
    rows = (
        [axis["axis"], f"{axis['values']:,}", times(axis["multiplies_by"]), change(axis)]
        for axis in forecast["axes"]
    )
    print(f"\nWhat each axis does to the {forecast['basis']} cost, against its cheapest value:\n")
    print_table([header, *rows])


def print_checkup(checkup: Row) -> None:
    print(f"Host {checkup['host']}: {checkup['processor']}")
    print(f"Cores: {checkup['cores']}, of which {checkup['usable_cores']} can be used here")
    print(f"GPUs: {', '.join(checkup['gpus']) or 'none'}")
    print(f"Versions: {show_values(checkup['versions'])}\n")
    rows = (
        [part["component"], part["method"], part["source"], f"{format_number(part['watts'])} W"]
        for part in checkup["components"]
    )
    clocks = ["time", "measured", "the system's clocks", ""]
    print_table([["what", "method", "source", "now"], clocks, *rows])
    print(f"Energy is multiplied by a PUE of {checkup['profile']['pue']:g}.\n")
    for advice in checkup["advice"]:
        print_paragraph(advice, "- ")
