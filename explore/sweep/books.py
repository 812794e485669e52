"""Keeps one host's books during a sweep: reads its meter, settles, and posts to the ledger."""

import math
import time
from collections.abc import Callable, Mapping

from explore.store.journal import Journal
from explore.sweep.caps import Spend
from measure.ledger import MIN_POWER_SAMPLE_SECONDS, Accountant, Settlement, Usage
from measure.meter import EnergyCounter, take_reading
from measure.node import Node

READING_SECONDS = 1.0  # all that the ledger loses if the driver is killed


class Books:
    def __init__(
        self,
        journal: Journal,
        counter: EnergyCounter,
        claims: Callable[[], Mapping[str, float]],
        before: Spend,
        node: Node,
        workers: int,
    ) -> None:
        """`before` is the spend up to now."""
        self._journal, self._counter, self._claims, self._before = journal, counter, claims, before
        self._pue = node.profile.pue
        self._first = take_reading(counter, claims())
        self._accountant = Accountant(
            self._first,
            workers=workers,
            worker_share=node.worker_share(workers),
            holds_gpus=bool(node.usable_gpus),
        )
        self._unposted = Settlement()  # kept for the next try, if a write fails
        self._posted_joules = self._due = 0.0
        self._joules = self._watts = 0.0  # at the latest reading, settled or not
        time.sleep(2 * MIN_POWER_SAMPLE_SECONDS)  # to see the power with no worker running
        self._read(reported_until=math.inf)

    @property
    def seconds_until_due(self) -> float:
        return max(0, self._due - time.monotonic())

    def add_usage(self, usage: Usage) -> None:
        self._accountant.add_usage(usage)

    def update(self, reported_until: float) -> None:
        if not self.seconds_until_due:
            self._read(reported_until)

    def close(self) -> None:
        self._read(reported_until=math.inf)

    def spend(self) -> Spend:
        """Up to this moment. The energy since the latest reading is taken at the latest power."""
        now, before = time.monotonic(), self._before
        joules = self._pue * (self._joules + self._watts * (now - self._accountant.latest.time))
        is_known = before.joules is not None and self._counter.methods
        return Spend(
            node_seconds=before.node_seconds + (now - self._first.time) * before.nodes,
            joules=(before.joules or 0) + joules if is_known else None,
            call_seconds=before.call_seconds + now - self._first.time,
            nodes=before.nodes,
            watts=self._pue * self._watts,
        )

    def _read(self, reported_until: float) -> None:
        """Neither a cap nor a kill waits for a silent worker, so the unsettled is foreseen."""
        self._accountant.add_reading(take_reading(self._counter, self._claims()))
        settled = self._accountant.settle(reported_until, self._unposted)
        foreseen = self._accountant.foresee()
        self._journal.post(settled, foreseen)
        self._unposted, read, now = Settlement(), self._accountant.latest.time, time.monotonic()
        self._due = max(read + READING_SECONDS, now + (now - read))  # a slow disk leaves time over
        self._posted_joules += settled.charged_joules
        self._joules = self._posted_joules + foreseen.charged_joules
        if (recent := foreseen if foreseen.wall_seconds else settled).wall_seconds:
            self._watts = recent.charged_joules / recent.wall_seconds
