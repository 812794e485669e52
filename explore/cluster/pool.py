"""Sends outposts to as many Dask workers as the driver needs, and has more of those started."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from explore.cluster.accounting import ClusterCostTracker, reporting_interval
from explore.cluster.batch import Autoscaler
from explore.cluster.client import DaskConnection, DaskWorkerJoined, ManagerRegistered
from explore.cluster.protocol import Configure, ManagerState, MeterSample, ReadMeter, Shutdown
from explore.errors import InputError
from explore.sweep.backend import SessionContext, WorkerRequirements
from measure.node import Node


class ManagerLauncher:
    def __init__(
        self,
        link: DaskConnection,
        present: Sequence[DaskWorkerJoined],
        supply: Autoscaler | None,
        needs: WorkerRequirements,
        notify: Callable[[str], None],
    ) -> None:
        self._link, self.supply, self._needs, self._say = link, supply, needs, notify
        self._usable: dict[str, int] = {}  # the seats of each Dask worker, by its address
        self.tickets: dict[str, str] = {}  # the address that each went to, while it holds good
        for each in present:
            self.arrive(each)

    @property
    def slots(self) -> int:
        if self.supply:
            return min(self.supply.slots, self._needs.workers or self.supply.slots)
        return self._needs.workers or max(1, sum(self._usable.values()))

    def arrive(self, arrived: DaskWorkerJoined) -> None:
        if arrived.flaw:
            self.pass_over(arrived.address, arrived.flaw)
        else:
            self._usable[arrived.address] = arrived.slots(self._needs.cores)

    def leave(self, address: str) -> list[str]:
        """Returns the tickets that had gone there."""
        self._usable.pop(address, None)
        return [token for token, there in self.tickets.items() if there == address]

    def pass_over(self, address: str, reason: str, *, is_its_own: bool = False) -> None:
        """One bad machine does not stop a sweep that has others. Our jobs are all set up alike."""
        for token in self.leave(address):
            self.revoke(token)
        if not self._usable or (self.supply and not is_its_own):
            raise InputError(reason)
        self._say(f"{reason}\nThe Dask worker at {address} is not used.")

    def revoke(self, token: str, *, for_good: bool = False) -> None:
        address = self.tickets.pop(token)
        self._link.forget(token)
        if for_good or self.supply:
            self._usable.pop(address, None)

    def recruit(self, lacking: int, posts: Collection[ManagerState]) -> None:
        """`lacking` is the count of workers for which these posts have no room."""
        invited = set(self.tickets.values())
        awaited = invited - {self.tickets[post.token] for post in posts if post.slots}
        expected = sum(self._usable.get(address, 0) for address in awaited)
        for address, slots in self._usable.items():
            if address not in invited and (self.supply or expected < lacking):
                self.tickets[self._link.launch_manager(address, self._needs.devices)] = address
                expected += slots
        if self.supply:
            self.supply.want(lacking)


# Takes outposts in and lets them go, and keeps one on each host reading its meter.

IDLE_SECONDS = 30  # after which an outpost with no work is given back


class ManagerPool:
    """A job that we submitted is held whole, from its start. Elsewhere only the seats are held."""

    def __init__(
        self,
        link: DaskConnection,
        recruiter: ManagerLauncher,
        cost_tracker: ClusterCostTracker,
        terms: SessionContext,
        admit: Callable[[Node], Node],
    ) -> None:
        """`admit` fits a node for the study, or raises InputError."""
        self._link, self._recruiter, self._cost_tracker = link, recruiter, cost_tracker
        self._terms, self._admit, self._supply = terms, admit, recruiter.supply
        self.posts: dict[str, ManagerState] = {}  # by ticket, the eldest first
        self._offsets: dict[str, float] = {}  # from each host's clock to ours
        self._readers: dict[str, ManagerState] = {}

    def greet(self, greeted: ManagerRegistered) -> None:
        """A ticket is good once, so a task that Dask runs again is sent away."""
        hello, now = greeted
        if hello.token not in self._recruiter.tickets or hello.token in self.posts:
            self._link.send(hello.outpost, Shutdown())
            return
        try:
            node = self._admit(hello.node)
        except InputError as error:
            self._link.send(hello.outpost, Shutdown())
            address = self._recruiter.tickets[hello.token]
            self._recruiter.pass_over(address, str(error), is_its_own=True)
            if self._supply:
                self._supply.decline(hello.name)
            return
        offset = self._offsets.setdefault(hello.host, now - hello.clock)
        since = hello.job_start + offset if self._supply and hello.job_start else now
        names = hello.outpost, hello.token, hello.name, hello.host
        self.posts[hello.token] = ManagerState(
            *names, node, since, hello.job_end + offset, heard=now
        )

    def meter_sample(self, post: ManagerState, meter_sample: MeterSample) -> None:
        """Workers start from a host's second reading, so that its idle power has been seen."""
        if self._cost_tracker.meter_sample(
            post, meter_sample, is_reader=self._readers.get(post.host) is post
        ):
            for other in self._on(post.host):
                if not other.is_metered:
                    self._cost_tracker.enter(other)
                    other.is_metered = True

    def adjust(self, wanted: int) -> None:
        """Gives back what is not needed, and sees to seats for so many more workers."""
        now = time.monotonic()
        for post in list(self.posts.values()):
            is_starting = post.slots and not post.is_metered
            if is_starting or any(seat.is_busy for seat in post.workers.values()):
                post.idle_since = math.inf
            elif post.is_spent or now - post.idle_since > IDLE_SECONDS:
                self.dismiss(post)
            else:
                post.idle_since = min(post.idle_since, now)
        lacking = wanted - sum(post.room for post in self.posts.values())
        for post in self.posts.values():
            if not post.slots and (lacking > 0 or self._supply):
                self._welcome(post, lacking)
                lacking -= post.slots
        self._recruiter.recruit(lacking, self.posts.values())

    def dismiss(self, post: ManagerState) -> None:
        """It stays until its farewell, if it has been welcomed."""
        if not post.is_dismissed:
            post.is_dismissed = True
            self._link.send(post.id, Shutdown())
        if not post.slots:
            self.remove(post, "it was dismissed")

    def remove(self, post: ManagerState, reason: str) -> None:
        """All that it has reported is in the books."""
        del self.posts[post.token]
        self._recruiter.revoke(post.token, for_good=post.is_spent)
        if not post.is_dismissed:
            self._link.send(post.id, Shutdown())
        if self._readers.get(post.host) is post:
            del self._readers[post.host]
        if post.slots:
            self._cost_tracker.leave(post, is_last=not self._on(post.host))
            self._choose_reader(post.host)
        if self._supply and post.is_spent:
            self._supply.release(post.name, "the wall time was too short to start a trial")
        elif self._supply:
            self._supply.release(post.name, None if post.is_dismissed else reason)

    def _welcome(self, post: ManagerState, lacking: int) -> None:
        """Unless other outposts hold all of its host's cores."""
        if (free := post.node.cores - sum(other.cores for other in self._on(post.host))) <= 0:
            return
        post.node = node = replace(post.node, allowed_cores=min(post.node.allowed_cores, free))
        post.slots = node.default_workers if self._supply else min(node.default_workers, lacking)
        post.nodes = post.slots * node.worker_share(post.slots)
        if self._supply:
            post.nodes = max(post.nodes, node.usable_cores / node.cores)
            self._supply.arrive(post.name)
        else:
            post.since = time.monotonic()
        interval, offset = reporting_interval(self._terms.workers), self._offsets[post.host]
        self._link.send(post.id, Configure(node, post.slots, self._terms.warm_up, offset, interval))
        self._choose_reader(post.host)

    def _choose_reader(self, host: str) -> None:
        if posts := self._on(host):
            reader = self._readers.setdefault(host, posts[0])
            if not reader.is_dismissed:
                self._link.send(reader.id, ReadMeter(sum(post.cores for post in posts)))

    def _on(self, host: str) -> list[ManagerState]:
        return [post for post in self.posts.values() if post.host == host and post.slots]
