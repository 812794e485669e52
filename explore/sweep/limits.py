"""Limits on what a sweep may spend."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from explore.errors import InputError
from explore.sweep.executor import Executor
from explore.units import parse_amount, parse_duration, parse_energy, parse_flag, parse_size
from measure.node import NodeProfile
from measure.units import SECONDS_PER_HOUR, format_duration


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
    prices: NodeProfile = field(default_factory=NodeProfile)

    @property
    def is_unlimited(self) -> bool:
        return self == Caps(prices=self.prices)

    @property
    def on_energy(self) -> str | None:
        """A cap that cannot be kept unless the energy is known."""
        if self.joules is not None:
            return "max-energy"
        return "max-money" if self.money is not None and self.prices.kwh_price else None

    def priced(self, profile: NodeProfile) -> Self:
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


def parse_caps(
    trials: object, time: object, node_hours: object, energy: object, money: object
) -> Caps:
    """From the values of the --max flags."""
    return Caps(
        trials=parse_flag("--max-trials", trials, lambda text: int(parse_amount(text))),
        seconds=parse_flag("--max-time", time, parse_duration),
        node_hours=parse_flag("--max-node-hours", node_hours, parse_amount),
        joules=parse_flag("--max-energy", energy, parse_energy),
        money=parse_flag("--max-money", money, parse_amount),
    )


def _seconds_until(cap: float | None, spent: float | None, rate: float | None) -> float:
    if cap is None or spent is None:
        return math.inf
    if spent >= cap:
        return 0
    return (cap - spent) / rate if rate else math.inf


# What keeps one bad trial, or one bad day, from costing a sweep much.

DEFAULT_HANG_SECONDS = 600


@dataclass(frozen=True)
class WorkerLimits:
    hang_seconds: float = DEFAULT_HANG_SECONDS
    memory: float = math.inf  # bytes, for each worker
    snapshot_seconds: float | None = None  # None lets each trial choose

    def breach(self, silence: float, memory: int, *, is_starting: bool) -> str | None:
        """Why a worker must be stopped, if it must. One that starts may have to compile."""
        if memory > self.memory:
            taken, limit = (f"{size / 1e6:,.0f} MB" for size in (memory, self.memory))
            return f"it took {taken} of memory, past the --memory-limit of {limit}"
        if silence > (patience := max(self.hang_seconds, DEFAULT_HANG_SECONDS * is_starting)):
            return f"it hung, and was silent for the --hang-limit of {format_duration(patience)}"
        return None


def parse_worker_limits(
    hang_limit: object, memory_limit: object, snapshot_every: object
) -> WorkerLimits:
    """From the values of those flags."""
    return WorkerLimits(
        hang_seconds=parse_flag("--hang-limit", hang_limit, parse_duration) or DEFAULT_HANG_SECONDS,
        memory=parse_flag("--memory-limit", memory_limit, parse_size) or math.inf,
        snapshot_seconds=parse_flag("--snapshot-every", snapshot_every, parse_duration),
    )


# Stops the workers that hang, or take too much memory.

_PATROL_SECONDS = 0.25
_LONGEST_STEP = 2  # seconds. After longer the driver was itself held up, and cannot tell who else.


class KillReason(NamedTuple):
    reason: str
    silent_cpu_seconds: float  # since the worker was last heard


@dataclass
class _Watch:
    silence: float = 0.0
    silent_cpu_seconds: float = 0.0
    cpu_seconds: float = 0.0  # in all, at the last patrol


class Watchdog:
    def __init__(self, executor: Executor, worker_limits: WorkerLimits) -> None:
        self._executor, self._safeguards = executor, worker_limits
        self._watches: dict[int, _Watch] = defaultdict(_Watch)
        self._patrolled = time.monotonic()
        self.verdicts: dict[int, KillReason] = {}  # on the workers that it has stopped

    def hear(self, worker: int) -> None:
        watch = self._watches[worker]
        watch.silence = watch.silent_cpu_seconds = 0.0

    def patrol(self, busy: Iterable[tuple[int, bool]]) -> None:
        """`busy` has the workers that owe reports, and whether each is only starting."""
        if (step := time.monotonic() - self._patrolled) < _PATROL_SECONDS:
            return
        self._patrolled += step
        for worker, is_starting in busy:
            if worker in self.verdicts or not (
                process_stats := self._executor.process_stats(worker)
            ):
                continue
            watch = self._watches[worker]
            watch.silence += min(step, _LONGEST_STEP)
            watch.silent_cpu_seconds += process_stats.cpu_seconds - watch.cpu_seconds
            watch.cpu_seconds = process_stats.cpu_seconds
            breach = self._safeguards.breach(
                watch.silence, process_stats.memory, is_starting=is_starting
            )
            if breach:
                self.verdicts[worker] = KillReason(breach, watch.silent_cpu_seconds)
                self._executor.stop(worker)
