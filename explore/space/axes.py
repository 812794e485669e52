"""The axes of a space, which span its grid of designs. A value has a position from 0 to 1."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from engines.settings import Value

MAX_AXIS_VALUES = 10_000
DEFAULT_POINTS = 5  # that stand for a continuous range, where a space is counted or priced


class ContinuousRange(NamedTuple):
    """A range in which a strategy may choose any number, from `low` to `high` inclusive."""

    low: float
    high: float
    log: bool  # positions are evenly spaced in the logarithm
    is_whole: bool  # the numbers are integers

    def at(self, position: float) -> float:
        """Returns the number at a `position` from 0 to 1.

        It is rounded, to be readable, to a thousandth of the range or of the number.
        """
        value = _interpolate(self.low, self.high, position, self.log)
        if self.is_whole:
            return round(value)
        scale = min(self.high - self.low, value if self.log else math.inf)
        digits = 3 - math.floor(math.log10(scale))
        return min(max(round(value, digits), self.low), self.high)

    def position_of(self, value: float) -> float:
        """Returns the position of `value`, from 0 at `low` to 1 at `high`."""
        low, high, at = (math.log(x) if self.log else x for x in (self.low, self.high, value))
        return (at - low) / (high - low)


@dataclass(frozen=True)
class Axis:
    """A parameter that a space varies.

    The axis applies only while each parameter in `when` applies, and has one of the values there.
    """

    name: str
    values: tuple[Value, ...]  # as they were listed, or a few that stand for a continuous range
    when: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    continuous_range: ContinuousRange | None = None  # if any number in it is allowed

    @cached_property
    def is_ordered(self) -> bool:
        """Whether the values are numbers."""
        return not any(isinstance(value, bool | str) for value in self.values)

    def __contains__(self, value: Any) -> bool:
        if self.continuous_range:
            return bool(self.continuous_range.low <= value <= self.continuous_range.high)
        return value in self._positions

    def position_of(self, value: Any) -> float:
        """Returns the position of `value`, from 0 to 1.

        Listed values are evenly spaced, and numbers are in ascending order.
        """
        if self.continuous_range:
            return self.continuous_range.position_of(value)
        return self._positions[value]

    def at(self, position: float) -> Value:
        """Returns the value at a `position` from 0 to 1. Each listed value has an equal share."""
        if self.continuous_range:
            return self.continuous_range.at(float(position))
        return self._in_order[min(int(position * len(self.values)), len(self.values) - 1)]

    @cached_property
    def _in_order(self) -> list[Value]:
        return sorted(self.values) if self.is_ordered else list(self.values)

    @cached_property
    def _positions(self) -> dict[Value, float]:
        return {value: n / max(1, len(self.values) - 1) for n, value in enumerate(self._in_order)}


def spaced_numbers(
    low: float, high: float, points: int, step: float | None, log: bool
) -> list[float]:
    """Returns numbers from `low` to `high`: `step` apart if that is given, else `points` of them.

    With `log` they are in equal ratios. Raises ValueError if the arguments do not go together.
    """
    if low > high:
        raise ValueError(f"low ({low}) is above high ({high}); swap them")
    if log and (step is not None or low <= 0):
        raise ValueError("a log range needs a low above 0, and takes 'points' but no 'step'")
    if step is not None:
        steps = (high - low) / step + 1e-9  # so that 0.1 fits three times into 0.3
        if steps >= MAX_AXIS_VALUES:
            limit = f"the limit of {MAX_AXIS_VALUES:,} values"
            raise ValueError(f"more than {limit}; use a larger step")
        return [low + step * index for index in range(math.floor(steps) + 1)]
    if points == 1 and low < high:
        raise ValueError("one point cannot span a range; give a single value, or more points")
    return [_interpolate(low, high, index / max(1, points - 1), log) for index in range(points)]


def _interpolate(low: float, high: float, position: float, log: bool) -> float:
    return float(low ** (1 - position) * high**position) if log else low + (high - low) * position
