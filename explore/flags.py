"""Checks the values of flags. A mistake is named by its flag, from the API too."""

from collections.abc import Callable
from typing import Any

from explore.errors import InputError


def optional(flag: str, value: object, parse: Callable[[str], Any]) -> Any:
    try:
        return None if value is None else parse(str(value))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def at_least_one(flag: str, count: int | None, most: int | None = None) -> None:
    if count is not None and count < 1:
        raise InputError(f"{flag}: {count} is too few; use 1 or more")
    if count is not None and most is not None and count > most:
        raise InputError(f"{flag}: {count:,} is too many; the limit is {most:,}")
