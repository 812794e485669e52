"""Parses the numbers, amounts and words that people type, in files and in flags.

Each `parse_` function of text raises ValueError with what is wrong and the likely fix. The
functions for flags raise InputError, which names the flag, in the Python API too.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from engines.settings import Setting, Value
from engines.tables import identifier
from explore.errors import InputError, suggestion
from measure.objective import MAXIMIZE, MINIMIZE
from measure.units import TrainingLength

MAX_NAME_LENGTH = 100

BOOLEANS = dict.fromkeys(["true", "yes", "on", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "off", "n", "0"], False
)
JOULES_PER_UNIT = {"j": 1, "kj": 1e3, "mj": 1e6, "wh": 3.6e3, "kwh": 3.6e6, "mwh": 3.6e9}
JOULES_PER_UNIT |= {"gj": 1e9, "gwh": 3.6e12}
_SECONDS_PER_UNIT = {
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
_WATTS_PER_UNIT = {"": 1, "w": 1, "watt": 1, "watts": 1, "kw": 1e3}
_BYTES_PER_UNIT = {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in [("b", 1000), ("ib", 1024), ("", 1024)]  # 4G is as Slurm means it
}

_MINUS = "[-−–]"  # numbers that are copied from a paper have a typeset minus sign
_UNSIGNED = rf"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e(?:\+|{_MINUS})?\d+)?"
_SIGNED = rf"(?:\+|{_MINUS})?{_UNSIGNED}"


def parse_number(text: str) -> float:
    """Returns the finite number in text such as `16`, `0.25` or `1e-4`."""
    written = text.strip().lower()
    if re.fullmatch(r"0\d+", written):
        raise ValueError(
            f"{written} starts with 0: a comma separates values, so write 1000 for 1,000 "
            "and 0.001 for 0,001"
        )
    if re.fullmatch(_SIGNED, written) and math.isfinite(number := _to_float(written)):
        return number
    if "," in written:
        raise ValueError(
            f"{text!r} is not a number; write decimals with a point, thousands with no "
            "separator, and several values as a list such as [4, 6]"
        )
    raise ValueError(f"{text!r} is not a number; write one like 16, 0.25 or 1e-4")


def _to_float(number: str) -> float:
    return float(re.sub(_MINUS, "-", number))


def parse_setting(text: str, declaration: Setting) -> Value:
    """Returns the value of `text` as the type of `declaration`, within its range or choices.

    The declared type decides what a word means: `no` is false for a flag, and text for a name.
    """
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
    is_whole = isinstance(declaration.default, int)
    if is_whole and not re.search(r"\d", text):
        raise ValueError(f"{text!r} is not a number; use {describe_range(declaration)}")
    number = parse_number(text)
    low, high = declaration.low, declaration.high
    is_unlisted = declaration.numbers and number not in declaration.numbers
    if is_unlisted or (low is not None and number < low) or (high is not None and number > high):
        raise ValueError(f"{text.strip()} is out of range; use {describe_range(declaration)}")
    if is_whole and number != int(number):
        raise ValueError(f"{text.strip()} is not a whole number; try {round(number)}")
    return type(declaration.default)(number)


def describe_range(declaration: Setting) -> str:
    """Returns the values that `declaration` allows, in words."""
    if isinstance(declaration.default, bool):
        return "true, false"
    if listed := declaration.choices or declaration.numbers:
        return ", ".join(map(str, listed))
    if isinstance(declaration.default, str):
        return "a file" if declaration.table_schema else "text"
    if declaration.high is None:
        return f"{declaration.low} or more"
    return f"{declaration.low} to {declaration.high}"


def parse_name(text: str) -> str:
    """Returns one line of free text, with its accents in composed form (NFC)."""
    name = unicodedata.normalize("NFC", text.strip())
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
    if has_controls or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"use 1 to {MAX_NAME_LENGTH} characters, on one line")
    return name


def parse_amount(text: str) -> float:
    """Returns a number of 0 or more."""
    return float(parse_setting(text, Setting(0.0, low=0)))


def parse_rate(text: str) -> float:
    """Returns a fraction above 0 and up to 1, from `0.9` or `90%`."""
    if not 0 < (rate := _parse_fraction(text)) <= 1:
        raise ValueError(f"{text.strip()} is out of range; write a rate like 0.9 or 90%")
    return rate


def parse_direction(text: str) -> str:
    """Returns MAXIMIZE or MINIMIZE, which may also be spelled with an s, or cut to `max`."""
    word = text.strip().lower().replace("ise", "ize")
    spelled = {"max": MAXIMIZE, "min": MINIMIZE}.get(word, word)
    return str(parse_setting(spelled, Setting(MAXIMIZE, choices=(MAXIMIZE, MINIMIZE))))


def parse_share(text: str) -> float:
    """Returns a fraction of 0 to 0.8, from `0.1` or `10%`."""
    if not 0 <= (share := _parse_fraction(text)) <= 0.8:
        raise ValueError(f"{text.strip()} is out of range; use 0 to 80%")
    return share


def _parse_fraction(text: str) -> float:
    number = text.strip().removesuffix("%")
    return round(parse_number(number) / (1 if number == text.strip() else 100), 15)


def parse_duration(text: str) -> float:
    """Returns seconds, from `90`, `90 s`, `1.5min` or `1h30m`."""
    units = _SECONDS_PER_UNIT
    if re.fullmatch(_SIGNED, text.strip().lower()):  # the 30 of `1h30` needs a unit
        units = {"": 1}
    return _parse_quantity(text, units, "a time", "90s, 1.5min or 2h")


def parse_training_length(text: str) -> TrainingLength:
    """Returns the training in `8x` or `4h`."""
    written, fix = text.strip().lower(), "write a multiple of the budget like 8x, or a time like 4h"
    if re.fullmatch(_SIGNED, written):
        raise ValueError(f"{written} has no unit; {fix}")
    try:
        if written.endswith(("x", "×")):
            return TrainingLength(multiple=_parse_quantity(written[:-1], {"": 1}, "", ""))
        return TrainingLength(seconds=parse_duration(text))
    except ValueError:
        raise ValueError(f"{text!r} is no amount of training; {fix}") from None


def parse_energy(text: str) -> float:
    """Returns joules, from `2kWh` or `50 kJ`."""
    reject_milli_prefix(text)
    return _parse_quantity(text, JOULES_PER_UNIT, "an energy", "500Wh, 2kWh or 1MWh")


def reject_milli_prefix(text: str) -> None:
    """Raises ValueError for mWh or mJ, which would read as mega since units ignore case."""
    if re.search("m(Wh|J)", text):
        raise ValueError(f"{text!r} may mean milli or mega; write Wh, kWh or MWh")


def parse_power(text: str, *, may_be_zero: bool = False) -> float:
    """Returns watts, from `300`, `300 W` or `1.2kW`."""
    return _parse_quantity(text, _WATTS_PER_UNIT, "a power", "300W or 1.2kW", may_be_zero)


def parse_size(text: str) -> float:
    """Returns bytes, from `4GB`, `1.5 GiB` or `500M`."""
    return _parse_quantity(text, _BYTES_PER_UNIT, "a size", "500MB or 4GB")


def _parse_quantity(
    text: str, units: Mapping[str, float], kind: str, examples: str, may_be_zero: bool = False
) -> float:
    """Returns the sum of one or more numbers with units, which must not be negative."""
    is_negative = re.match(_MINUS, text.strip())
    total, rest = 0.0, re.sub(rf"^(\+|{_MINUS})+", "", text.strip().lower())
    while True:
        match = re.match(rf"({_UNSIGNED})\s*([a-z]*)\s*", rest)
        if not match or match[2] not in units:
            raise ValueError(f"{text!r} is not {kind}; write one like {examples}")
        total += _to_float(match[1]) * units[match[2]]
        if not (rest := rest[match.end() :]):
            break
    if is_negative or total == math.inf or not (total or may_be_zero):
        raise ValueError(f"{text!r} must be a positive amount, like {examples}")
    return total


def parse_flag(flag: str, value: object, parse: Callable[[str], Any]) -> Any:
    """Returns `value` as `parse` reads its text, or None for None. A mistake names `flag`."""
    try:
        return None if value is None else parse(str(value))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def parse_argument(name: str, value: object, declaration: Setting) -> Any:
    """Returns the `value` of the required argument `name`, checked against `declaration`."""
    return parse_flag(name, str(value), lambda text: parse_setting(text, declaration))


def check_count(flag: str, count: int | None, limit: int | None = None) -> None:
    """Raises InputError, which names `flag`, unless `count` is None or from 1 to `limit`."""
    if count is not None and count < 1:
        raise InputError(f"{flag}: {count} is too few; use 1 or more")
    if count is not None and limit is not None and count > limit:
        raise InputError(f"{flag}: {count:,} is too many; the limit is {limit:,}")
