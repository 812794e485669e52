"""Stops the workers that hang, or take too much memory."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from explore.sweep.executor import Executor
from explore.sweep.safeguards import Safeguards

_PATROL_SECONDS = 0.25
_LONGEST_STEP = 2  # seconds. After longer the driver was itself held up, and cannot tell who else.


class Verdict(NamedTuple):
    reason: str
    silent_cpu_seconds: float  # since the worker was last heard


@dataclass
class _Watch:
    silence: float = 0.0
    silent_cpu_seconds: float = 0.0
    cpu_seconds: float = 0.0  # in all, at the last patrol


class Watchdog:
    def __init__(self, executor: Executor, safeguards: Safeguards) -> None:
        self._executor, self._safeguards = executor, safeguards
        self._watches: dict[int, _Watch] = defaultdict(_Watch)
        self._patrolled = time.monotonic()
        self.verdicts: dict[int, Verdict] = {}  # on the workers that it has stopped

    def hear(self, worker: int) -> None:
        watch = self._watches[worker]
        watch.silence = watch.silent_cpu_seconds = 0.0

    def patrol(self, busy: Iterable[tuple[int, bool]]) -> None:
        """`busy` has the workers that owe reports, and whether each is only starting."""
        if (step := time.monotonic() - self._patrolled) < _PATROL_SECONDS:
            return
        self._patrolled += step
        for worker, is_starting in busy:
            if worker in self.verdicts or not (vitals := self._executor.vitals(worker)):
                continue
            watch = self._watches[worker]
            watch.silence += min(step, _LONGEST_STEP)
            watch.silent_cpu_seconds += vitals.cpu_seconds - watch.cpu_seconds
            watch.cpu_seconds = vitals.cpu_seconds
            breach = self._safeguards.breach(watch.silence, vitals.memory, is_starting=is_starting)
            if breach:
                self.verdicts[worker] = Verdict(breach, watch.silent_cpu_seconds)
                self._executor.stop(worker)
