"""Sends outposts to as many Dask workers as the driver needs, and has more of those started."""

from collections.abc import Callable, Collection, Sequence

from explore.cluster.link import Arrived, Link
from explore.cluster.posts import Post
from explore.cluster.supply import Supply
from explore.errors import InputError
from explore.sweep.site import Needs


class Recruiter:
    def __init__(
        self,
        link: Link,
        present: Sequence[Arrived],
        supply: Supply | None,
        needs: Needs,
        say: Callable[[str], None],
    ) -> None:
        self._link, self.supply, self._needs, self._say = link, supply, needs, say
        self._usable: dict[str, int] = {}  # the seats of each Dask worker, by its address
        self.tickets: dict[str, str] = {}  # the address that each went to, while it holds good
        for each in present:
            self.arrive(each)

    @property
    def seats(self) -> int:
        if self.supply:
            return min(self.supply.seats, self._needs.workers or self.supply.seats)
        return self._needs.workers or max(1, sum(self._usable.values()))

    def arrive(self, arrived: Arrived) -> None:
        if arrived.flaw:
            self.pass_over(arrived.address, arrived.flaw)
        else:
            self._usable[arrived.address] = arrived.seats(self._needs.cores)

    def leave(self, address: str) -> list[str]:
        """Returns the tickets that had gone there."""
        self._usable.pop(address, None)
        return [ticket for ticket, there in self.tickets.items() if there == address]

    def pass_over(self, address: str, reason: str, *, is_its_own: bool = False) -> None:
        """One bad machine does not stop a sweep that has others. Our jobs are all set up alike."""
        for ticket in self.leave(address):
            self.revoke(ticket)
        if not self._usable or (self.supply and not is_its_own):
            raise InputError(reason)
        self._say(f"{reason}\nThe Dask worker at {address} is not used.")

    def revoke(self, ticket: str, *, for_good: bool = False) -> None:
        address = self.tickets.pop(ticket)
        self._link.forget(ticket)
        if for_good or self.supply:
            self._usable.pop(address, None)

    def recruit(self, lacking: int, posts: Collection[Post]) -> None:
        """`lacking` is the count of workers for which these posts have no room."""
        invited = set(self.tickets.values())
        awaited = invited - {self.tickets[post.ticket] for post in posts if post.seats}
        expected = sum(self._usable.get(address, 0) for address in awaited)
        for address, seats in self._usable.items():
            if address not in invited and (self.supply or expected < lacking):
                self.tickets[self._link.invite(address, self._needs.devices)] = address
                expected += seats
        if self.supply:
            self.supply.want(lacking)
