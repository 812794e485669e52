"""What a benchmark reports, and how two rates are compared fairly on a noisy machine."""

import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from explore.sweep.executor import WORKER_ENVIRONMENT

SPACES = Path(__file__).parent.parent / "spaces"
_ROUNDS = 9


class Comparison(NamedTuple):
    """One of our figures, beside a peer's figure or a limit."""

    what: str
    ours: float
    peer: str
    theirs: float
    min_ratio: float = 0  # the target: bounds on ours / theirs
    max_ratio: float = math.inf

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def is_met(self) -> bool:
        return self.min_ratio <= self.ratio <= self.max_ratio


def restart_as_worker() -> None:
    """Restarts this program in a worker's environment, some of which is read only at start."""
    if not WORKER_ENVIRONMENT.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, dict(os.environ) | WORKER_ENVIRONMENT)


def measure_rates(
    *contestants: Callable[[], int],
    rounds: int = _ROUNDS,
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """Returns each contestant's work a second, in the round with the first two's median ratio.

    Each contestant does some work and says how much. They take turns, after one untimed turn each.
    """

    def rate(contestant: Callable[[], int]) -> float:
        started = clock()
        return contestant() / (clock() - started)

    for contestant in contestants:
        contestant()
    timed = sorted((list(map(rate, contestants)) for _ in range(rounds)), key=lambda r: r[0] / r[1])
    return timed[rounds // 2]
