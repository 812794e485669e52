"""One call's work on one node: puts its parts together, and takes them apart however it ends."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from engines.events import Work
from explore.errors import InputError
from explore.store.database import Database, Study
from explore.store.frames import Frames
from explore.store.journal import Journal
from explore.store.location import network_file_system
from explore.store.meters import stored_meters
from explore.store.sqlite import journal_for_a_sweep
from explore.sweep.books import Books
from explore.sweep.caps import Caps, Spend
from explore.sweep.driver import Driver
from explore.sweep.executor import LocalExecutor
from explore.sweep.programme import Programme
from explore.sweep.progress import Display
from explore.sweep.safeguards import Safeguards
from explore.sweep.watchdog import Watchdog
from measure.meter import EnergyCounter, counter_or_none
from measure.neighbours import Neighbourhood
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
    safeguards: Safeguards = field(default_factory=Safeguards)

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
        with (
            closing(self._counter(gpus)) as counter,
            _interruptible() as interrupt,
            self._sharing_the_file(),
            self._sharing_the_host(workers, gpus) as neighbourhood,
        ):
            before = self.spend(workers)
            if (cap := self.caps.on_energy) and (before.joules is None or not counter.methods):
                raise InputError(f"--{cap} cannot be kept: some of this study's energy is unknown")
            journal = Journal(self.database, self.study, self.node, workers, counter.methods)
            executor = LocalExecutor(warm_up, gpus)
            driver = Driver(
                programmes=programmes(journal),
                caps=self.caps,
                workers=workers,
                executor=executor,
                watchdog=Watchdog(executor, self.safeguards),
                books=Books(journal, counter, neighbourhood.claims, before, self.node, workers),
                interrupt=interrupt,
            )
            with self.display.showing():
                return driver.run()

    def _sharing_the_file(self) -> AbstractContextManager[None]:
        if kind := network_file_system(self.database.path):
            self.display.say(
                f"{self.database.path} is on a network file system ({kind}). It is safe there only "
                "if locks work across hosts, so use it from one host at a time. A reader that "
                "holds it for a minute stops the sweep."
            )
        return journal_for_a_sweep(self.database.path, is_local=not kind)

    @contextmanager
    def _sharing_the_host(self, workers: int, gpus: Sequence[str]) -> Iterator[Neighbourhood]:
        neighbourhood = Neighbourhood(min(workers, self.node.usable_cores), gpus)
        try:
            neighbourhood.join()
        except OSError as error:
            self.display.say(f"Another sweep on this host might claim the same energy: {error}")
        try:
            theirs = sum(card.cores for card in neighbourhood.others())
            if theirs and theirs + neighbourhood.own.cores > self.node.hardware.cores:
                self.display.say(
                    f"Other sweeps use {theirs} of this host's {self.node.hardware.cores} cores. "
                    "Its energy is shared out, but a time budget will buy less training."
                )
            yield neighbourhood
        finally:
            neighbourhood.leave()

    @cached_property
    def _spent_before(self) -> Spent:
        return spent(Frames(self.database, self.study).ledger)

    def _counter(self, gpus: Sequence[str]) -> EnergyCounter:
        counter = counter_or_none(partial(self.open_counter, gpus), self.display.say)
        return with_stated_power(counter, self.node.profile, self.node.cores, len(gpus))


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
