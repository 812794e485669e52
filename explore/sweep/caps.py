"""Limits on what a sweep may spend."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from explore.errors import InputError
from explore.flags import optional
from explore.values import parse_amount, parse_duration, parse_energy
from measure.profile import Profile
from measure.units import SECONDS_PER_HOUR


class Spend(NamedTuple):
    """The study's spend so far, and how fast it grows. Energy is with PUE."""

    node_seconds: float
    joules: float | None  # None if unknown
    call_seconds: float = 0.0  # the time that this call has taken
    nodes: float = 1.0  # reserved
    watts: float = 0.0  # 0 until measured


@dataclass(frozen=True)
class Caps:
    """`seconds` counts this call. The others count the whole study."""

    trials: int | None = None
    seconds: float | None = None
    node_hours: float | None = None
    joules: float | None = None
    money: float | None = None
    prices: Profile = field(default_factory=Profile)

    @property
    def is_unlimited(self) -> bool:
        return self == Caps(prices=self.prices)

    @property
    def on_energy(self) -> str | None:
        """A cap that cannot be kept unless the energy is known."""
        if self.joules is not None:
            return "max-energy"
        return "max-money" if self.money is not None and self.prices.kwh_price else None

    def priced(self, profile: Profile) -> Self:
        if self.money is not None and not profile.has_prices:
            raise InputError(
                "--max-money needs prices: give `run` a --node FILE with a 'price' in it"
            )
        return replace(self, prices=profile)

    def nearest(self, spend: Spend) -> tuple[float, str]:
        """The seconds until the first cap on spending is reached, and that cap's name."""
        return min((_seconds_until(*meter), name) for name, meter in self._meters(spend).items())

    def enough(self, name: str, spend: Spend, seconds: float) -> str:
        """A value for that cap, as its flag takes it, which would last so much longer."""
        if not spend.watts and spend.joules:  # this call has measured none, but another has
            spend = spend._replace(watts=spend.joules / spend.node_seconds * spend.nodes)
        _, spent, rate = self._meters(spend)[name]
        amount = (rate or 0) * seconds + (0 if name == "max-time" else spent or 0)
        step = 10 ** (math.floor(math.log10(amount or 1)) - 1)
        unit = {"max-time": "s", "max-energy": "J"}.get(name, "")
        return f"{math.ceil(amount / step) * step:.12g}{unit}"

    def _meters(self, spend: Spend) -> dict[str, tuple[float | None, float | None, float | None]]:
        """By name: each cap, what is spent of it, and how much more each second."""
        price, hour = self.prices.money, SECONDS_PER_HOUR
        return {
            "max-time": (self.seconds, spend.call_seconds, 1),
            "max-node-hours": (self.node_hours, spend.node_seconds / hour, spend.nodes / hour),
            "max-energy": (self.joules, spend.joules, spend.watts),
            "max-money": (
                self.money,
                price(spend.node_seconds, spend.joules),
                price(spend.nodes, spend.watts),
            ),
        }


def read_caps(
    trials: object, time: object, node_hours: object, energy: object, money: object
) -> Caps:
    """From the values of the --max flags."""
    return Caps(
        trials=optional("--max-trials", trials, lambda text: int(parse_amount(text))),
        seconds=optional("--max-time", time, parse_duration),
        node_hours=optional("--max-node-hours", node_hours, parse_amount),
        joules=optional("--max-energy", energy, parse_energy),
        money=optional("--max-money", money, parse_amount),
    )


def _seconds_until(cap: float | None, spent: float | None, rate: float | None) -> float:
    if cap is None or spent is None:
        return math.inf
    if spent >= cap:
        return 0
    return (cap - spent) / rate if rate else math.inf
