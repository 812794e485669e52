"""One call's work on one node: puts its parts together, and takes them apart however it ends."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from engines.events import Work
from explore.errors import InputError
from explore.store.database import Database, Study
from explore.store.frames import Frames
from explore.store.journal import Journal
from explore.store.meters import stored_meters
from explore.sweep.books import Books
from explore.sweep.caps import Caps, Spend
from explore.sweep.driver import Driver
from explore.sweep.executor import LocalExecutor
from explore.sweep.programme import Programme
from explore.sweep.progress import Display
from measure.meter import EnergyCounter, counter_or_none
from measure.node import Node
from measure.stated_power import with_stated_power
from reports.summary import Spent, spent


def codecarbon_counter(gpus: Sequence[str]) -> EnergyCounter:
    from measure.carbon import CodeCarbonCounter  # slow to import

    return CodeCarbonCounter(gpus)


@dataclass(frozen=True)
class Sitting:
    database: Database
    study: Study
    node: Node
    display: Display
    caps: Caps = field(default_factory=Caps)
    called: float = field(default_factory=time.monotonic)  # the cap on time counts from then
    open_counter: Callable[[Sequence[str]], EnergyCounter] = codecarbon_counter

    def refuse_unlike_nodes(self, remedy: str) -> None:
        """Raises unless the study is new, or has run on a node like this one."""
        earlier = [meter.node for meter in stored_meters(self.database, self.study)]
        if earlier and not any(map(self.node.is_like, earlier)):
            raise InputError(
                f"Study '{self.study.name}' was run on another kind of node, so its costs would "
                f"not compare:\n  then: {earlier[-1]}\n  now:  {self.node}\n{remedy}"
            )

    def spend(self, workers: int) -> Spend:
        """The study's, before this sitting's meter starts."""
        total, nodes = self._spent_before, workers * self.node.worker_share(workers)
        return Spend(total.node_seconds or 0, total.joules, time.monotonic() - self.called, nodes)

    def run(
        self,
        programmes: Callable[[Journal], Sequence[Programme]],
        warm_up: Sequence[Work],
        workers: int,
    ) -> str | None:
        """Returns what ended the work early, as `Driver.run` does."""
        gpus = self.node.usable_gpus[:workers]
        with closing(self._counter(gpus)) as counter, _interruptible() as interrupt:
            before = self.spend(workers)
            if (cap := self.caps.on_energy) and (before.joules is None or not counter.methods):
                raise InputError(f"--{cap} cannot be kept: some of this study's energy is unknown")
            journal = Journal(self.database, self.study, self.node, workers, counter.methods)
            driver = Driver(
                programmes=programmes(journal),
                caps=self.caps,
                workers=workers,
                executor=LocalExecutor(warm_up, gpus),
                books=Books(journal, counter, before, self.node, workers),
                interrupt=interrupt,
            )
            with self.display.showing():
                return driver.run()

    @cached_property
    def _spent_before(self) -> Spent:
        return spent(Frames(self.database, self.study).ledger)

    def _counter(self, gpus: Sequence[str]) -> EnergyCounter:
        counter = counter_or_none(partial(self.open_counter, gpus), self.display.say)
        return with_stated_power(counter, self.node.profile, self.node.cores, len(gpus))


@contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that they never land in the middle of a write."""
    flag = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    previous = {number: signal.signal(number, lambda *_: flag.set()) for number in numbers}
    try:
        yield flag
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
