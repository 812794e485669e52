"""How values and lists are written for people. It imports nothing slow."""

from collections.abc import Mapping, Sequence

MAX_LISTED = 8


def show(value: object) -> str:
    """A value as a space file would have it."""
    if value is None:
        return "not set"
    return str(value).lower() if isinstance(value, bool) else str(value)


def show_some(values: Sequence[object]) -> str:
    if len(values) <= MAX_LISTED:
        return ", ".join(map(show, values))
    return f"{', '.join(map(show, values[:3]))}, ..., {show(values[-1])} ({len(values):,} in all)"


def show_values(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in values.items())


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def listed(parts: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
