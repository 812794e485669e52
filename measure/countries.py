"""The carbon intensity of each country's electricity, from the tables that CodeCarbon ships."""

import functools
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple


class Country(NamedTuple):
    name: str
    grid_intensity: float  # grams of CO2-equivalent for a kWh


def countries() -> dict[str, Country]:
    """By name, and by ISO code of two letters or of three."""
    import pycountry  # slow to import

    known: dict[str, Country] = {}
    for code, entry in _table("global_energy_mix").items():
        if entry.get("carbon_intensity") is not None:
            listed = pycountry.countries.get(alpha_3=code)
            aliases = [listed.alpha_2, listed.name] if listed else []
            country = Country(entry["country_name"], float(entry["carbon_intensity"]))
            known |= dict.fromkeys([country.name, code, *aliases], country)
    return known | {"UK": known["GBR"]}


def world_intensity() -> float:
    return float(_table("carbon_intensity_per_source")["world_average"])


@functools.cache
def _table(name: str) -> Any:
    """Finds the file without importing CodeCarbon, which takes a second."""
    spec = find_spec("codecarbon")
    assert spec and spec.origin
    return json.loads(
        Path(spec.origin).with_name("data").joinpath(f"private_infra/{name}.json").read_bytes()
    )
