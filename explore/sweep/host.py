"""The site that is this machine: its worker processes, and its meter."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from engines.events import Span
from explore.store.journal import Journal
from explore.store.meters import Meter, profiled
from explore.sweep.books import READING_SECONDS, Books, HostBooks, Opening, usage_of
from explore.sweep.caps import Spend
from explore.sweep.counters import Opener, codecarbon_counter, counter_for
from explore.sweep.executor import Executor, LocalExecutor
from explore.sweep.site import Terms
from measure.ledger import MIN_POWER_SAMPLE_SECONDS, Account
from measure.meter import Reading, take_reading
from measure.neighbours import Neighbourhood
from measure.node import Node
from measure.profile import Profile


class Host:
    """A Site."""

    journal: Journal  # once it is open

    def __init__(
        self, node: Node, workers: int | None, opener: Opener = codecarbon_counter
    ) -> None:
        self._node, self._workers, self._opener = node, workers, opener

    @property
    def workers(self) -> int:
        return self._workers or self._node.usual_workers

    @property
    def crowding(self) -> float:
        return self._node.crowding(self.workers)

    @property
    def profile(self) -> Profile:
        return self._node.profile

    def recall(self, profile: Profile | None, meters: Sequence[Meter]) -> None:
        self._node = profiled(self._node, profile, meters)

    def nodes(self, workers: int) -> float:
        return workers * self._node.worker_share(workers)

    def insist(self, check: Callable[[Node], None]) -> None:
        check(self._node)

    @contextmanager
    def open(self, terms: Terms) -> Iterator[tuple[Executor, Books]]:
        node, workers = self._node, terms.workers
        with (
            closing(counter_for(node, workers, terms.say, self._opener)) as counter,
            self._sharing(workers, terms.say) as neighbourhood,
        ):

            def read() -> Reading:
                return take_reading(counter, neighbourhood.claims())

            self.journal = terms.journal(node, workers, counter.methods)
            books = OwnBooks(self.journal, read, terms.before(), node, workers)
            yield LocalExecutor(terms.warm_up, node, workers), books

    @contextmanager
    def _sharing(self, workers: int, say: Callable[[str], None]) -> Iterator[Neighbourhood]:
        node = self._node
        cores = min(workers * node.worker_cores, node.usable_cores)
        neighbourhood = Neighbourhood(cores, node.usable_gpus[:workers])
        try:
            neighbourhood.join()
        except OSError as error:
            say(f"Another sweep on this host might claim the same energy: {error}")
        try:
            theirs = sum(card.cores for card in neighbourhood.others())
            if theirs and theirs + cores > node.hardware.cores:
                say(
                    f"Other sweeps use {theirs} of this host's {node.hardware.cores} cores. "
                    "Its energy is shared out, but a time budget will buy less training."
                )
            yield neighbourhood
        finally:
            neighbourhood.leave()


class OwnBooks:
    """Books for workers that are reserved from start to end, on a meter that is read here."""

    def __init__(
        self, journal: Journal, read: Callable[[], Reading], before: Spend, node: Node, workers: int
    ) -> None:
        self._read, self._node, self._workers = read, node, workers
        self._host = HostBooks(journal, first := read(), node)
        self._host.reserve(workers, workers * node.worker_share(workers), first.time)
        self._opening, self._due = Opening(before, first.time), 0.0
        time.sleep(2 * MIN_POWER_SAMPLE_SECONDS)  # to see the power with no worker running
        self._post(math.inf)

    @property
    def seconds_until_due(self) -> float:
        return max(0, self._due - time.monotonic())

    def add(self, worker: int, account: Account, span: Span) -> None:
        self._host.add_usage(usage_of(span, account, self._node, self._workers))

    def update(self, reported: Iterable[tuple[int, float]]) -> None:
        if not self.seconds_until_due:
            self._post(min((until for _, until in reported), default=math.inf))

    def spend(self) -> Spend:
        return self._opening.plus([self._host.spend(now := time.monotonic())], now)

    def close(self) -> None:
        self._post(math.inf)

    def _post(self, reported_until: float) -> None:
        self._host.add_reading(reading := self._read())
        self._host.post(reported_until)
        read, now = reading.time, time.monotonic()
        self._due = max(read + READING_SECONDS, now + (now - read))  # a slow disk leaves time over
