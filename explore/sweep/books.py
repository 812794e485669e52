"""The books of a sweep: for each host, they settle its meter's readings and post to the ledger."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from engines.events import Span
from explore.store.journal import Journal
from explore.sweep.caps import Spend
from measure.ledger import IDLE, Account, Accountant, Settlement, Tenure, Usage
from measure.meter import Reading
from measure.node import Node

READING_SECONDS = 1.0  # all that the ledger loses if the driver is killed


class Books(Protocol):
    @property
    def seconds_until_due(self) -> float: ...

    def add(self, worker: int, account: Account, span: Span) -> None: ...

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        """Posts what is due. It is given each busy worker, and the end of its latest span."""

    def spend(self) -> Spend:
        """The study's, up to this moment."""

    def close(self) -> None: ...


def usage_of(span: Span, account: Account, node: Node, workers: int) -> Usage:
    nodes = node.worker_share(workers, span.cores)
    return Usage(account, span.start, span.end, span.cpu_seconds, span.work, nodes, span.share)


class Opening(NamedTuple):
    """The study's spend when the books were opened."""

    spend: Spend
    time: float

    def plus(self, hosts: Sequence[Spend], now: float) -> Spend:
        parts = [self.spend, *hosts]
        joules = [part.joules for part in parts]
        return Spend(
            node_seconds=sum(part.node_seconds for part in parts),
            joules=None if None in joules else sum(filter(None, joules)),
            call_seconds=self.spend.call_seconds + now - self.time,
            nodes=sum(host.nodes for host in hosts),
            watts=sum(host.watts for host in hosts),
        )


class HostBooks:
    def __init__(self, journal: Journal, first: Reading, node: Node) -> None:
        self._journal, self._pue = journal, node.profile.pue
        self._accountant = Accountant(first, holds_gpus=bool(node.usable_gpus))
        self._unposted = Settlement()  # kept for the next try, if a write fails
        self._posted_joules = self._unmetered_node_seconds = 0.0
        self._joules = self._watts = 0.0  # at the latest post, settled or not
        self._posted_at = first.time

    @property
    def held_until(self) -> float:
        return max((tenure.end for tenure in self._accountant.tenures), default=-math.inf)

    def reserve(self, workers: int, nodes: float, start: float) -> Tenure:
        """Whoever ends the tenure sets its end."""
        tenures = self._accountant.tenures
        tenures.append(Tenure(workers, nodes, start))
        at_once = sum(each.workers for each in tenures if each.end == math.inf)
        self._journal.workers = max(self._journal.workers, at_once)
        return tenures[-1]

    def add_unmetered(self, workers: int, nodes: float, seconds: float) -> None:
        """Idle time before the meter could be read."""
        cost = self._unposted.costs[IDLE]
        cost.wall_seconds += workers * seconds
        cost.node_seconds += nodes * seconds
        cost.joules |= {part: cost.joules[part] for part in self._accountant.latest.joules}
        self._unmetered_node_seconds += nodes * seconds

    def add_reading(self, reading: Reading) -> None:
        self._accountant.add_reading(reading)

    def add_usage(self, usage: Usage) -> None:
        self._accountant.add_usage(usage)

    def post(self, reported_until: float) -> None:
        """Neither a cap nor a kill waits for a silent worker, so the unsettled is foreseen."""
        settled = self._accountant.settle(reported_until, self._unposted)
        foreseen = self._accountant.foresee()
        self._journal.post(settled, foreseen)
        self._unposted, self._posted_at = Settlement(), self._accountant.latest.time
        self._posted_joules += settled.charged_joules
        self._joules = self._posted_joules + foreseen.charged_joules
        if (recent := foreseen if foreseen.wall_seconds else settled).wall_seconds:
            self._watts = recent.charged_joules / recent.wall_seconds

    def spend(self, now: float) -> Spend:
        """The energy since the latest post is taken at the latest power."""
        tenures = self._accountant.tenures
        held = sum(tenure.nodes * tenure.seconds(-math.inf, now) for tenure in tenures)
        joules = self._pue * (self._joules + self._watts * (now - self._posted_at))
        return Spend(
            node_seconds=self._unmetered_node_seconds + held,
            joules=joules if self._accountant.latest.joules else None,
            nodes=sum(tenure.nodes for tenure in tenures if tenure.end > now),
            watts=self._pue * self._watts,
        )
