"""One call's work at one site: puts its parts together, and takes them apart however it ends."""

import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from engines.events import Job
from explore.errors import InputError
from explore.store.database import Database, Study
from explore.store.frames import Frames
from explore.store.journal import Journal
from explore.store.meters import stored_meters
from explore.sweep.caps import Caps, Spend
from explore.sweep.driver import Driver
from explore.sweep.programme import Programme
from explore.sweep.progress import Display
from explore.sweep.safeguards import Safeguards
from explore.sweep.site import Site, Terms
from explore.sweep.watchdog import Watchdog
from measure.node import Node
from reports.summary import Spent, spent


@dataclass(frozen=True)
class Sitting:
    database: Database
    study: Study
    site: Site
    display: Display
    caps: Caps = field(default_factory=Caps)
    called: float = field(default_factory=time.monotonic)  # the cap on time counts from then
    safeguards: Safeguards = field(default_factory=Safeguards)

    def refuse_unlike_nodes(self, remedy: str) -> None:
        """The first node that a study runs on sets the kind."""
        earlier = [meter.node for meter in stored_meters(self.database, self.study)]

        def check(node: Node) -> None:
            if not earlier:
                earlier.append(node)
            elif not any(map(node.is_like, earlier)):
                raise InputError(
                    f"Study '{self.study.name}' was run on another kind of node, so its costs "
                    f"would not compare:\n  then: {earlier[-1]}\n  now:  {node}\n{remedy}"
                )

        self.site.insist(check)

    def spend(self, workers: int) -> Spend:
        """The study's, before this sitting's meters start."""
        total, nodes = self._spent_before, self.site.nodes(workers)
        return Spend(total.node_seconds or 0, total.joules, time.monotonic() - self.called, nodes)

    def run(
        self, programmes: Sequence[Programme], warm_up: Sequence[Job], workers: int
    ) -> str | None:
        """Returns what ended the work early, as `Driver.run` does."""
        self._need_energy(is_known=self._spent_before.joules is not None)
        say = self.display.say
        terms = Terms(workers, warm_up, partial(self.spend, workers), self._journal, say)
        with (
            _interruptible() as interrupt,
            self.database.backend.for_a_sweep(say),
            self.site.open(terms) as (executor, books),
            self.display.showing(),
        ):
            watchdog = Watchdog(executor, self.safeguards)
            driver = Driver(programmes, self.caps, workers, executor, watchdog, books, interrupt)
            return driver.run()

    def _journal(self, node: Node, workers: int, methods: Mapping[str, str]) -> Journal:
        self._need_energy(is_known=bool(methods))
        return Journal(self.database, self.study, node, workers, methods)

    def _need_energy(self, *, is_known: bool) -> None:
        if (cap := self.caps.on_energy) and not is_known:
            raise InputError(f"--{cap} cannot be kept: some of this study's energy is unknown")

    @cached_property
    def _spent_before(self) -> Spent:
        return spent(Frames(self.database, self.study).ledger)


@contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """Turns requests to stop into a flag, so that they never land in the middle of a write."""
    flag = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    if is_main and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        numbers.append(signal.SIGHUP)  # under nohup it stays ignored
    previous = {number: signal.signal(number, lambda *_: flag.set()) for number in numbers}
    try:
        yield flag
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
