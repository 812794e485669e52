"""Takes outposts in and lets them go, and keeps one on each host reading its meter."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from explore.cluster.books import ClusterBooks, reporting_interval
from explore.cluster.link import Greeted, Link
from explore.cluster.messages import Dismiss, Gauge, ReadMeter, Welcome
from explore.cluster.posts import Post
from explore.cluster.recruiter import Recruiter
from explore.errors import InputError
from explore.sweep.site import Terms
from measure.node import Node

IDLE_SECONDS = 30  # after which an outpost with no work is given back


class Garrison:
    """A job that we submitted is held whole, from its start. Elsewhere only the seats are held."""

    def __init__(
        self,
        link: Link,
        recruiter: Recruiter,
        books: ClusterBooks,
        terms: Terms,
        admit: Callable[[Node], Node],
    ) -> None:
        """`admit` fits a node for the study, or raises InputError."""
        self._link, self._recruiter, self._books = link, recruiter, books
        self._terms, self._admit, self._supply = terms, admit, recruiter.supply
        self.posts: dict[str, Post] = {}  # by ticket, the eldest first
        self._offsets: dict[str, float] = {}  # from each host's clock to ours
        self._readers: dict[str, Post] = {}

    def greet(self, greeted: Greeted) -> None:
        """A ticket is good once, so a task that Dask runs again is sent away."""
        hello, now = greeted
        if hello.ticket not in self._recruiter.tickets or hello.ticket in self.posts:
            self._link.send(hello.outpost, Dismiss())
            return
        try:
            node = self._admit(hello.node)
        except InputError as error:
            self._link.send(hello.outpost, Dismiss())
            address = self._recruiter.tickets[hello.ticket]
            self._recruiter.pass_over(address, str(error), is_its_own=True)
            if self._supply:
                self._supply.decline(hello.name)
            return
        offset = self._offsets.setdefault(hello.host, now - hello.clock)
        since = hello.job_start + offset if self._supply and hello.job_start else now
        names = hello.outpost, hello.ticket, hello.name, hello.host
        self.posts[hello.ticket] = Post(*names, node, since, hello.job_end + offset, heard=now)

    def gauge(self, post: Post, gauge: Gauge) -> None:
        """Workers start from a host's second reading, so that its idle power has been seen."""
        if self._books.gauge(post, gauge, is_reader=self._readers.get(post.host) is post):
            for other in self._on(post.host):
                if not other.is_metered:
                    self._books.enter(other)
                    other.is_metered = True

    def adjust(self, wanted: int) -> None:
        """Gives back what is not needed, and sees to seats for so many more workers."""
        now = time.monotonic()
        for post in list(self.posts.values()):
            is_starting = post.seats and not post.is_metered
            if is_starting or any(seat.is_busy for seat in post.workers.values()):
                post.idle_since = math.inf
            elif post.is_spent or now - post.idle_since > IDLE_SECONDS:
                self.dismiss(post)
            else:
                post.idle_since = min(post.idle_since, now)
        lacking = wanted - sum(post.room for post in self.posts.values())
        for post in self.posts.values():
            if not post.seats and (lacking > 0 or self._supply):
                self._welcome(post, lacking)
                lacking -= post.seats
        self._recruiter.recruit(lacking, self.posts.values())

    def dismiss(self, post: Post) -> None:
        """It stays until its farewell, if it has been welcomed."""
        if not post.is_dismissed:
            post.is_dismissed = True
            self._link.send(post.id, Dismiss())
        if not post.seats:
            self.remove(post, "it was dismissed")

    def remove(self, post: Post, reason: str) -> None:
        """All that it has reported is in the books."""
        del self.posts[post.ticket]
        self._recruiter.revoke(post.ticket, for_good=post.is_spent)
        if not post.is_dismissed:
            self._link.send(post.id, Dismiss())
        if self._readers.get(post.host) is post:
            del self._readers[post.host]
        if post.seats:
            self._books.leave(post, is_last=not self._on(post.host))
            self._choose_reader(post.host)
        if self._supply and post.is_spent:
            self._supply.release(post.name, "the wall time was too short to start a trial")
        elif self._supply:
            self._supply.release(post.name, None if post.is_dismissed else reason)

    def _welcome(self, post: Post, lacking: int) -> None:
        """Unless other outposts hold all of its host's cores."""
        if (free := post.node.cores - sum(other.cores for other in self._on(post.host))) <= 0:
            return
        post.node = node = replace(post.node, allowed_cores=min(post.node.allowed_cores, free))
        post.seats = node.usual_workers if self._supply else min(node.usual_workers, lacking)
        post.nodes = post.seats * node.worker_share(post.seats)
        if self._supply:
            post.nodes = max(post.nodes, node.usable_cores / node.cores)
            self._supply.arrive(post.name)
        else:
            post.since = time.monotonic()
        interval, offset = reporting_interval(self._terms.workers), self._offsets[post.host]
        self._link.send(post.id, Welcome(node, post.seats, self._terms.warm_up, offset, interval))
        self._choose_reader(post.host)

    def _choose_reader(self, host: str) -> None:
        if posts := self._on(host):
            reader = self._readers.setdefault(host, posts[0])
            if not reader.is_dismissed:
                self._link.send(reader.id, ReadMeter(sum(post.cores for post in posts)))

    def _on(self, host: str) -> list[Post]:
        return [post for post in self.posts.values() if post.host == host and post.seats]
