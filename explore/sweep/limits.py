"""The caps on what a sweep may spend, and the watchdog that enforces each worker's limits."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from explore.errors import InputError
from explore.space.space import Space
from explore.sweep.executor import Executor
from explore.units import parse_amount, parse_duration, parse_energy, parse_flag, parse_size
from measure.node import NodeProfile
from measure.units import SECONDS_PER_HOUR, format_duration

DEFAULT_HANG_SECONDS = 600
FINALS_SHARE = 0.2  # by default, of the cost of all trials, their own included
MIN_FINALS_SEEDS = 2  # fewer are not worth starting
_CHECK_SECONDS = 0.25
# After a longer gap between checks, the driver itself was held up, and perhaps the workers with it.
_MAX_COUNTED_GAP_SECONDS = 2


class Spend(NamedTuple):
    """The study's spend so far, and how fast it grows. Energy and power include the PUE."""

    node_seconds: float
    joules: float | None  # None if unknown
    call_seconds: float = 0.0  # the time that this call has taken
    nodes: float = 1.0  # that are reserved now
    watts: float = 0.0  # 0 until measured


@dataclass(frozen=True)
class Caps:
    """The --max flags, each None if it is not set.

    `seconds` counts this call. The others count all that the study has spent, overhead included.
    A cap's name is its flag without the dashes, such as "max-time".
    """

    trials: int | None = None
    seconds: float | None = None
    node_hours: float | None = None
    joules: float | None = None
    money: float | None = None
    prices: NodeProfile = field(default_factory=NodeProfile)  # for `money`

    @property
    def is_unlimited(self) -> bool:
        """Whether no cap is set."""
        return self == Caps(prices=self.prices)

    @property
    def needing_energy(self) -> str | None:
        """The name of a cap that cannot be kept unless the energy is known, if one is set."""
        if self.joules is not None:
            return "max-energy"
        return "max-money" if self.money is not None and self.prices.kwh_price else None

    def priced(self, profile: NodeProfile) -> Self:
        """Returns the caps with the prices of `profile`, or raises if it lacks needed ones."""
        if self.money is not None and not profile.has_prices:
            raise InputError(
                "--max-money needs prices: give `run` a --node FILE with a 'price' in it"
            )
        return replace(self, prices=profile)

    def nearest(self, spend: Spend) -> tuple[float, str]:
        """Returns the seconds from `spend` until the first cap on spending, and that cap's name."""
        return min((_seconds_until(*usage), name) for name, usage in self._usage(spend).items())

    def suggest(self, name: str, spend: Spend, seconds: float) -> str:
        """Returns a flag's value for the cap `name` that would last `seconds` beyond `spend`."""
        if not spend.watts and spend.joules:  # this call has measured none, but another has
            spend = spend._replace(watts=spend.joules / spend.node_seconds * spend.nodes)
        _, spent, rate = self._usage(spend)[name]
        amount = (rate or 0) * seconds + (0 if name == "max-time" else spent or 0)
        step = 10 ** (math.floor(math.log10(amount or 1)) - 1)
        unit = {"max-time": "s", "max-energy": "J"}.get(name, "")
        return f"{math.ceil(amount / step) * step:.12g}{unit}"

    def _usage(self, spend: Spend) -> dict[str, tuple[float | None, float | None, float | None]]:
        """Returns, by name, each cap, what is spent of it, and how much more each second."""
        price, hour = self.prices.money, SECONDS_PER_HOUR
        money_spent = price(spend.node_seconds, spend.joules)
        return {
            "max-time": (self.seconds, spend.call_seconds, 1),
            "max-node-hours": (self.node_hours, spend.node_seconds / hour, spend.nodes / hour),
            "max-energy": (self.joules, spend.joules, spend.watts),
            "max-money": (self.money, money_spent, price(spend.nodes, spend.watts)),
        }


def parse_caps(
    trials: object, time: object, node_hours: object, energy: object, money: object
) -> Caps:
    """Returns the caps that the values of the five --max flags set. None sets no cap."""
    return Caps(
        trials=parse_flag("--max-trials", trials, lambda text: int(parse_amount(text))),
        seconds=parse_flag("--max-time", time, parse_duration),
        node_hours=parse_flag("--max-node-hours", node_hours, parse_amount),
        joules=parse_flag("--max-energy", energy, parse_energy),
        money=parse_flag("--max-money", money, parse_amount),
    )


def max_finals_seeds(space: Space) -> int:
    """Returns how many seeds of average cost the finals of `space` may have by default."""
    seeds = math.floor(space.runs * FINALS_SHARE / (1 - FINALS_SHARE))
    return seeds if space.has_finals and seeds >= MIN_FINALS_SEEDS else 0


def _seconds_until(cap: float | None, spent: float | None, rate: float | None) -> float:
    if cap is None or spent is None:
        return math.inf
    if spent >= cap:
        return 0
    return (cap - spent) / rate if rate else math.inf


@dataclass(frozen=True)
class WorkerLimits:
    """The limits that keep one bad trial, or one crash, from costing a sweep much."""

    hang_seconds: float = DEFAULT_HANG_SECONDS  # that a busy worker may be silent
    memory_bytes: float = math.inf  # for each worker
    snapshot_seconds: float | None = None  # of training between snapshots; None lets a trial choose


def parse_worker_limits(
    hang_limit: object, memory_limit: object, snapshot_every: object
) -> WorkerLimits:
    """Returns the limits that the values of these three flags set. None gives the default."""
    return WorkerLimits(
        hang_seconds=parse_flag("--hang-limit", hang_limit, parse_duration) or DEFAULT_HANG_SECONDS,
        memory_bytes=parse_flag("--memory-limit", memory_limit, parse_size) or math.inf,
        snapshot_seconds=parse_flag("--snapshot-every", snapshot_every, parse_duration),
    )


class KillReason(NamedTuple):
    """Why the watchdog killed a worker."""

    reason: str
    silent_cpu_seconds: float  # that the worker used after its last event


@dataclass
class _Activity:
    silent_seconds: float = 0.0
    silent_cpu_seconds: float = 0.0
    cpu_seconds: float = 0.0  # in all, at the latest check


class Watchdog:
    """Kills the workers of an `executor` that hang or take more memory than the `limits` allow."""

    def __init__(self, executor: Executor, limits: WorkerLimits) -> None:
        self._executor, self._limits = executor, limits
        self._activity: dict[int, _Activity] = defaultdict(_Activity)
        self._checked_at = time.monotonic()
        self.killed: dict[int, KillReason] = {}  # by worker

    def heartbeat(self, worker: int) -> None:
        """Notes that an event has come from `worker`."""
        activity = self._activity[worker]
        activity.silent_seconds = activity.silent_cpu_seconds = 0.0

    def check(self, busy: Iterable[tuple[int, bool]]) -> None:
        """Checks the `busy` workers, each given with whether it is starting, if a check is due."""
        if (gap := time.monotonic() - self._checked_at) < _CHECK_SECONDS:
            return
        self._checked_at += gap
        exhausting: dict[int, int] = {}  # resident bytes, by worker
        for worker, is_starting in busy:
            if worker in self.killed or not (stats := self._executor.process_stats(worker)):
                continue
            activity = self._activity[worker]
            activity.silent_seconds += min(gap, _MAX_COUNTED_GAP_SECONDS)
            activity.silent_cpu_seconds += stats.cpu_seconds - activity.cpu_seconds
            activity.cpu_seconds = stats.cpu_seconds
            if reason := self._violation(activity, stats.resident_bytes, is_starting=is_starting):
                self._kill(worker, reason)
            elif stats.exhausts_host:
                exhausting[worker] = stats.resident_bytes
        if exhausting:  # only the largest, since that may leave enough for the others
            worker = max(exhausting, key=exhausting.__getitem__)
            taken = f"{exhausting[worker] / 1e6:,.0f} MB"
            self._kill(worker, f"it took {taken} of memory, and left its machine with almost none")

    def _kill(self, worker: int, reason: str) -> None:
        self.killed[worker] = KillReason(reason, self._activity[worker].silent_cpu_seconds)
        self._executor.stop(worker)

    def _violation(self, activity: _Activity, memory: int, *, is_starting: bool) -> str | None:
        """Returns why a worker with this silence and resident `memory` must be killed, or None."""
        max_memory, seconds = self._limits.memory_bytes, self._limits.hang_seconds
        if memory > max_memory:
            taken, limit = (f"{size / 1e6:,.0f} MB" for size in (memory, max_memory))
            return f"it took {taken} of memory, past the --memory-limit of {limit}"
        if is_starting:  # it may have to compile
            seconds = max(seconds, DEFAULT_HANG_SECONDS)
        if activity.silent_seconds > seconds:
            return f"it hung, and was silent for the --hang-limit of {format_duration(seconds)}"
        return None
