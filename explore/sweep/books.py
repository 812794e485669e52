"""Keeps one host's books during a sweep: reads its meter, settles, and posts to the ledger."""

import math
import time

from explore.store.journal import Journal
from explore.sweep.caps import Spend
from measure.ledger import MIN_POWER_SAMPLE_SECONDS, Accountant, Usage
from measure.meter import EnergyCounter, take_reading

READING_SECONDS = 1.0


class Books:
    def __init__(
        self,
        journal: Journal,
        counter: EnergyCounter,
        before: Spend,
        workers: int,
        share: float,
        *,
        holds_gpus: bool,
    ) -> None:
        """`before` is the spend up to now, and `share` the part of the node that a worker has."""
        self._journal, self._counter, self._before = journal, counter, before
        self._nodes = workers * share
        self._first = self._latest = take_reading(counter)
        self._accountant = Accountant(
            self._first, workers=workers, worker_share=share, holds_gpus=holds_gpus
        )
        self._settled_seconds = self._settled_joules = self._watts = 0.0
        time.sleep(2 * MIN_POWER_SAMPLE_SECONDS)  # to see the power with no worker running
        self._read()

    def add_usage(self, usage: Usage) -> None:
        self._accountant.add_usage(usage)

    def update(self, reported_until: float) -> None:
        if time.monotonic() - self._latest.time >= READING_SECONDS:
            self._read()
            self._settle(reported_until)

    def close(self) -> None:
        self._read()
        self._settle(math.inf)

    def spend(self) -> Spend:
        """Up to this moment. Energy that is not yet settled is taken at the latest power."""
        seconds, before = time.monotonic() - self._first.time, self._before
        joules = self._settled_joules + self._watts * (seconds - self._settled_seconds)
        return Spend(
            node_seconds=before.node_seconds + seconds * self._nodes,
            joules=before.joules + joules if before.joules is not None and self._watts else None,
            call_seconds=before.call_seconds + seconds,
            nodes=self._nodes,
            watts=self._watts,
        )

    def _read(self) -> None:
        self._latest = take_reading(self._counter)
        self._accountant.add_reading(self._latest)

    def _settle(self, reported_until: float) -> None:
        settlement = self._accountant.settle(reported_until)
        if settlement.wall_seconds:
            self._journal.post(settlement)
            joules = sum(sum(cost.joules.values()) for cost in settlement.costs.values())
            self._settled_seconds += settlement.wall_seconds
            self._settled_joules += joules
            self._watts = joules / settlement.wall_seconds
