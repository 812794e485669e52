"""Keeps one host's books during a sweep: reads its meter, settles, and posts to the ledger."""

import math
import time

from explore.store.journal import Journal
from explore.sweep.caps import Spend
from measure.ledger import MIN_POWER_SAMPLE_SECONDS, Accountant, Usage
from measure.meter import EnergyCounter, take_reading
from measure.node import Node

READING_SECONDS = 1.0


class Books:
    def __init__(
        self, journal: Journal, counter: EnergyCounter, before: Spend, node: Node, workers: int
    ) -> None:
        """`before` is the spend up to now."""
        self._journal, self._counter, self._before = journal, counter, before
        self._pue = node.profile.pue
        self._first = self._latest = take_reading(counter)
        self._accountant = Accountant(
            self._first,
            workers=workers,
            worker_share=node.worker_share(workers),
            holds_gpus=bool(node.usable_gpus),
        )
        self._settled_joules = 0.0
        self._joules = self._watts = 0.0  # at the latest reading, settled or not
        time.sleep(2 * MIN_POWER_SAMPLE_SECONDS)  # to see the power with no worker running
        self._read(reported_until=math.inf)

    def add_usage(self, usage: Usage) -> None:
        self._accountant.add_usage(usage)

    def update(self, reported_until: float) -> None:
        if time.monotonic() - self._latest.time >= READING_SECONDS:
            self._read(reported_until)

    def close(self) -> None:
        self._read(reported_until=math.inf)

    def spend(self) -> Spend:
        """Up to this moment. The energy since the latest reading is taken at the latest power."""
        now, before = time.monotonic(), self._before
        joules = self._pue * (self._joules + self._watts * (now - self._latest.time))
        is_known = before.joules is not None and self._counter.methods
        return Spend(
            node_seconds=before.node_seconds + (now - self._first.time) * before.nodes,
            joules=(before.joules or 0) + joules if is_known else None,
            call_seconds=before.call_seconds + now - self._first.time,
            nodes=before.nodes,
            watts=self._pue * self._watts,
        )

    def _read(self, reported_until: float) -> None:
        """A cap cannot wait for a silent worker, so what is not settled is foreseen."""
        self._latest = take_reading(self._counter)
        self._accountant.add_reading(self._latest)
        settled = self._accountant.settle(reported_until)
        if settled.wall_seconds:
            self._journal.post(settled)
            self._settled_joules += settled.charged_joules
        foreseen = self._accountant.foresee()
        self._joules = self._settled_joules + foreseen.charged_joules
        if (recent := foreseen if foreseen.wall_seconds else settled).wall_seconds:
            self._watts = recent.charged_joules / recent.wall_seconds
