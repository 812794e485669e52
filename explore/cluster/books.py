"""The books of a cluster: one meter for each host, for as long as it has any outpost."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from engines.events import Span
from explore.cluster.messages import Gauge
from explore.cluster.meter import JoinedMeter
from explore.cluster.posts import Post, Seat
from explore.sweep.books import READING_SECONDS, HostBooks, Opening, usage_of
from explore.sweep.caps import Spend
from explore.sweep.site import Terms
from measure.ledger import Account, Tenure

_WORKERS_A_SECOND = 200  # whose costs the driver takes in and posts


def reporting_interval(workers: int) -> float:
    return max(READING_SECONDS, workers / _WORKERS_A_SECOND)


@dataclass
class _Host:
    meter: JoinedMeter
    books: HostBooks
    due: float = 0.0
    tenures: dict[Post, Tenure] = field(default_factory=dict)


class ClusterBooks:
    """Books."""

    def __init__(self, terms: Terms, seats: Mapping[int, Seat]) -> None:
        self._terms, self._seats = terms, seats
        self._opening = Opening(terms.before(), time.monotonic())
        self._hosts: dict[str, _Host] = {}
        self._closed = Spend(0, 0, nodes=0)  # of the hosts that have gone

    @property
    def seconds_until_due(self) -> float:
        due = min((host.due for host in self._hosts.values()), default=math.inf)
        return max(0, due - time.monotonic())

    def gauge(self, post: Post, gauge: Gauge, *, is_reader: bool) -> bool:
        """Returns whether the host's books were open before."""
        host = self._hosts.get(post.host)
        if host and is_reader:
            host.books.add_reading(host.meter.add(post, gauge.reading))
        elif host:
            host.meter.add_gpus(post, gauge.reading)
        elif is_reader:
            journal = self._terms.journal(post.node, post.seats, gauge.methods)
            books = HostBooks(journal, gauge.reading, post.node)
            self._hosts[post.host] = _Host(JoinedMeter(post, gauge.reading), books)
        return bool(host)

    def enter(self, post: Post) -> None:
        """Its host's books are open."""
        host = self._hosts[post.host]
        start = max(post.since, host.meter.latest.time)
        host.books.add_unmetered(post.seats, post.nodes, start - post.since)
        host.tenures[post] = host.books.reserve(post.seats, post.nodes, start)

    def leave(self, post: Post, *, is_last: bool) -> None:
        """All its workers' spans are in."""
        if not (host := self._hosts.get(post.host)):
            return
        if tenure := host.tenures.pop(post, None):
            tenure.end = max(tenure.start, post.heard)
        if is_last:
            self._close(post.host)

    def add(self, worker: int, account: Account, span: Span) -> None:
        post = self._seats[worker].post
        self._hosts[post.host].books.add_usage(usage_of(span, account, post.node, post.seats))

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        """One host at a time, so that no worker waits long for a job."""
        if self.seconds_until_due:
            return
        name, host = min(self._hosts.items(), key=lambda each: each[1].due)
        seated = ((self._seats.get(worker), until) for worker, until in reported)
        own = (until for seat, until in seated if seat and seat.post.host == name)
        began = time.monotonic()
        host.books.post(min(own, default=math.inf))
        took = time.monotonic() - began  # a slow database leaves time over
        host.due = began + max(reporting_interval(len(self._seats)), 2 * took * len(self._hosts))

    def spend(self) -> Spend:
        now = time.monotonic()
        hosts = [host.books.spend(now) for host in self._hosts.values()]
        return self._opening.plus([self._closed, *hosts], now)

    def close(self) -> None:
        for name, host in list(self._hosts.items()):
            for post, tenure in host.tenures.items():
                tenure.end = max(tenure.start, post.heard)
            self._close(name)

    def _close(self, name: str) -> None:
        host = self._hosts[name]
        host.books.add_reading(last := host.meter.carried_to(host.books.held_until))
        host.books.post(math.inf)
        spend = host.books.spend(last.time)._replace(nodes=0, watts=0)
        self._closed = Opening(self._closed, 0).plus([spend], 0)
        del self._hosts[name]
