"""Turns what people type into values. The declared type decides what a word means.

Each parser raises ValueError with what is wrong and the likely fix.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from engines.settings import Setting, Value
from engines.tables import identifier
from explore.errors import InputError, suggestion

MAX_NAME_LENGTH = 100

BOOLEANS = dict.fromkeys(["true", "yes", "on", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "off", "n", "0"], False
)
_NUMBER = r"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_SECONDS = {
    name: seconds
    for names, seconds in [
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
    ]
    for name in names.split()
}
JOULES_PER_UNIT = {"j": 1, "kj": 1e3, "mj": 1e6, "wh": 3.6e3, "kwh": 3.6e6, "mwh": 3.6e9}
JOULES_PER_UNIT |= {"gj": 1e9, "gwh": 3.6e12}
_WATTS = {"": 1, "w": 1, "watt": 1, "watts": 1, "kw": 1e3}
_BYTES = {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in [("b", 1000), ("ib", 1024), ("", 1024)]  # 4G is as Slurm means it
}


def parse_setting(text: str, declaration: Setting) -> Value:
    if isinstance(declaration.default, bool):
        if identifier(text) not in BOOLEANS:
            raise ValueError(f"{text!r} is not a flag; write true or false")
        return BOOLEANS[identifier(text)]
    if isinstance(declaration.default, str):
        if not declaration.choices:
            return parse_name(text)
        if identifier(text) not in declaration.choices:
            fix = suggestion(identifier(text), declaration.choices)
            raise ValueError(f"unknown value {text!r}; {fix}")
        return identifier(text)
    number = _number(text)
    if isinstance(declaration.default, int) and number != int(number):
        raise ValueError(f"{text.strip()} is not a whole number; try {round(number)}")
    low, high = declaration.low, declaration.high
    if (low is not None and number < low) or (high is not None and number > high):
        raise ValueError(f"{text.strip()} is out of range; use {describe_range(declaration)}")
    return type(declaration.default)(number)


def describe_range(declaration: Setting) -> str:
    if isinstance(declaration.default, bool):
        return "true, false"
    if declaration.choices:
        return ", ".join(declaration.choices)
    if isinstance(declaration.default, str):
        return "a file" if declaration.layout else "text"
    if declaration.high is None:
        return f"{declaration.low} or more"
    return f"{declaration.low} to {declaration.high}"


def parse_name(text: str) -> str:
    """Any text, with its accents in one form."""
    name = unicodedata.normalize("NFC", text.strip())
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
    if has_controls or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"use 1 to {MAX_NAME_LENGTH} characters, on one line")
    return name


def parse_amount(text: str) -> float:
    return float(parse_setting(text, Setting(0.0, "", low=0)))


def parse_rate(text: str) -> float:
    """From `0.9` or `90%`."""
    if not 0 < (rate := _fraction(text)) <= 1:
        raise ValueError(f"{text.strip()} is out of range; write a rate like 0.9 or 90%")
    return rate


def parse_share(text: str) -> float:
    if not 0 <= (share := _fraction(text)) <= 0.5:
        raise ValueError(f"{text.strip()} is out of range; use 0 to 50%")
    return share


def _fraction(text: str) -> float:
    number = text.strip().removesuffix("%")
    return _number(number) / (1 if number == text.strip() else 100)


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90 s`, `1.5min` or `1h30m`."""
    bare = re.fullmatch(rf"[-+]?{_NUMBER}", text.strip().lower())
    return _amount(text, _SECONDS | ({"": 1} if bare else {}), "a time", "90s, 1.5min or 2h")


def reject_milli_prefix(text: str) -> None:
    """Units are read in any letter case, so an mWh would be taken for an MWh."""
    if re.search("m(Wh|J)", text):
        raise ValueError(f"{text!r} may mean milli or mega; write Wh, kWh or MWh")


def parse_energy(text: str) -> float:
    """Joules, from `2kWh` or `50 kJ`."""
    reject_milli_prefix(text)
    return _amount(text, JOULES_PER_UNIT, "an energy", "500Wh, 2kWh or 1MWh")


def parse_power(text: str) -> float:
    """Watts, from `300`, `300 W` or `1.2kW`."""
    return _amount(text, _WATTS, "a power", "300W or 1.2kW")


def parse_size(text: str) -> float:
    """Bytes, from `4GB`, `1.5 GiB` or `500M`."""
    return _amount(text, _BYTES, "a size", "500MB or 4GB")


def _amount(text: str, units: Mapping[str, float], kind: str, examples: str) -> float:
    term = rf"({_NUMBER})\s*([a-z]*)\s*"
    rest = text.strip().lower()
    total, is_negative, rest = 0.0, rest.startswith("-"), rest.lstrip("+-")
    while True:
        match = re.match(term, rest)
        if not match or match[2] not in units:
            raise ValueError(f"{text!r} is not {kind}; write one like {examples}")
        total += float(match[1]) * units[match[2]]
        if not (rest := rest[match.end() :]):
            break
    if is_negative or not 0 < total < math.inf:
        raise ValueError(f"{text!r} must be a positive amount, like {examples}")
    return total


def _number(text: str) -> float:
    written = text.strip().lower()
    if re.fullmatch(r"0\d+", written):
        raise ValueError(
            f"{written} starts with 0: a comma separates values, so write 1000 for 1,000 "
            "and 0.001 for 0,001"
        )
    if re.fullmatch(rf"[-+]?{_NUMBER}", written) and math.isfinite(float(written)):
        return float(written)
    if "," in written:
        raise ValueError(
            f"{text!r} is not a number; write decimals with a point, thousands with no "
            "separator, and several values as a list such as [4, 6]"
        )
    raise ValueError(f"{text!r} is not a number; write one like 16, 0.25 or 1e-4")


# Checks the values of flags. A mistake is named by its flag, from the API too.


def parse_flag(flag: str, value: object, parse: Callable[[str], Any]) -> Any:
    try:
        return None if value is None else parse(str(value))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def check_count(flag: str, count: int | None, most: int | None = None) -> None:
    if count is not None and count < 1:
        raise InputError(f"{flag}: {count} is too few; use 1 or more")
    if count is not None and most is not None and count > most:
        raise InputError(f"{flag}: {count:,} is too many; the limit is {most:,}")
