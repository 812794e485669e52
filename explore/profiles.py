"""Reads a node profile, and names all its mistakes at once."""

import re

from engines.settings import Setting
from engines.words import identifier
from explore.errors import suggestion
from explore.shipped import PROFILES, shipped_or_own
from explore.space.document import MAX_BYTES, Checker, Node, parse_document
from explore.store.location import Location
from explore.text import read_text
from explore.values import parse_name, parse_power, parse_setting
from measure.countries import Country, countries
from measure.profile import Profile

_KEYS = ("name", "cores", "gpus", "power", "pue", "country", "grid_intensity", "price")
_POWER_KEYS = ("idle", "busy", "gpu")
_PRICE_KEYS = ("node_hour", "kwh", "currency")
_CORES, _GPUS = Setting(1, "", low=1, high=100_000), Setting(0, "", low=0, high=1000)
_PUE, _INTENSITY = Setting(1.0, "", low=1, high=10), Setting(0.0, "", low=0, high=2000)
_PRICE = Setting(0.0, "", low=0, high=1e12)


def load_profile(location: Location) -> Profile:
    path, checker = shipped_or_own(location, PROFILES), Checker()
    root = parse_document(read_text(path, MAX_BYTES), path, checker, "a node profile", "pue: 1.2")
    checker.homes = dict.fromkeys(_KEYS, "at the top level, with no indentation")
    checker.homes |= dict.fromkeys(_POWER_KEYS, "under 'power'")
    checker.homes |= dict.fromkeys(_PRICE_KEYS, "under 'price'")
    keys = checker.mapping(root, "a node profile", _KEYS)
    power = checker.mapping(keys.get("power"), "power", _POWER_KEYS)
    price = checker.mapping(keys.get("price"), "price", _PRICE_KEYS)

    def number(nodes: dict[str, Node], key: str, declaration: Setting) -> float | None:
        return checker.optional(nodes, key, lambda text: float(parse_setting(text, declaration)))

    idle, busy, gpu = (checker.optional(power, key, parse_power) for key in _POWER_KEYS)
    if power and "busy" not in power:
        checker.note(keys["power"].place, "power: 'busy' is missing; add one like 'busy: 300W'")
    if idle and busy and idle > busy:
        checker.note(power["idle"].place, "idle: it is above 'busy'; swap them")
    country = checker.optional(keys, "country", _parse_country)
    intensity = checker.optional(keys, "grid_intensity", _parse_intensity)
    profile = Profile(
        name=checker.optional(keys, "name", parse_name) or path.stem,
        cores=int(number(keys, "cores", _CORES) or 0) or None,
        gpus=int(number(keys, "gpus", _GPUS) or 0) or None,
        idle_watts=idle,
        busy_watts=busy,
        gpu_watts=gpu,
        pue=number(keys, "pue", _PUE) or 1.0,
        country=country.name if country and intensity is None else None,
        grid_intensity=country.grid_intensity if country and intensity is None else intensity,
        node_hour_price=number(price, "node_hour", _PRICE),
        kwh_price=number(price, "kwh", _PRICE),
        currency=checker.optional(price, "currency", parse_name),
    )
    checker.finish()
    return profile


def _parse_country(text: str) -> Country:
    known = countries()
    by_key = {identifier(name): country for name, country in known.items()}
    if found := by_key.get(identifier(text).removeprefix("the_")):
        return found
    names = [country.name for country in known.values()]
    fix = suggestion(text.strip().title(), names, "write its English name or its ISO code")
    raise ValueError(f"unknown country {text!r}; {fix} (or give grid_intensity instead)")


def _parse_intensity(text: str) -> float:
    """`270`, `270 g/kWh` or `270 gCO2e/kWh`."""
    bare = re.sub(r"(?i)\s*g\s*(co[2₂][-\s]?(e|eq)?)?\s*(/|per)\s*kwh\s*$", "", text)
    return float(parse_setting(bare, _INTENSITY))
