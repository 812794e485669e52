"""Puts a sweep's parts together, and takes them apart again however it ends."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from explore.errors import InputError
from explore.planning import trial_seconds
from explore.space.space import Space
from explore.store.frames import Frames
from explore.store.journal import Journal
from explore.store.recorder import Recorder
from explore.store.trials import timings
from explore.sweep.agenda import Agenda
from explore.sweep.books import Books
from explore.sweep.caps import Caps, Spend
from explore.sweep.driver import Driver
from explore.sweep.executor import LocalExecutor
from explore.sweep.progress import Display
from measure.meter import EnergyCounter, NoCounter
from measure.node import Node
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR
from reports.summary import spent


def codecarbon_counter(gpus: Sequence[str]) -> EnergyCounter:
    from measure.carbon import CodeCarbonCounter  # slow to import

    return CodeCarbonCounter(gpus)


def sweep(
    space: Space,
    recorder: Recorder,
    *,
    node: Node,
    caps: Caps,
    workers: int | None,
    display: Display,
    called: float,
    open_counter: Callable[[Sequence[str]], EnergyCounter] = codecarbon_counter,
) -> str | None:
    """Runs what is left of the space. Returns what ended it early, as `Driver.run` does.

    `called` is the `time.monotonic` from which the cap on time counts.
    """
    database, study = recorder.database, recorder.study
    agenda = Agenda(
        space, recorder.trials, caps.trials, timings(database, study), sum(trial_seconds(space))
    )
    trial_cap = "max-trials" if agenda.is_capped else None
    workers = agenda.waiting(workers or node.usual_workers)
    if workers == 0:
        return trial_cap
    share, total = node.worker_share(workers), spent(Frames(database, study).ledger)
    joules = None if total.energy_mwh is None else total.energy_mwh * JOULES_PER_MWH
    before = Spend(total.node_hours * SECONDS_PER_HOUR, joules, nodes=workers * share)
    seconds_left, cap = caps.nearest(before._replace(call_seconds=time.monotonic() - called))
    if not agenda.fits(seconds_left):
        return cap

    gpus = node.usable_gpus[:workers]
    with (
        closing(_counter(partial(open_counter, gpus), display)) as counter,
        _interruptible() as interrupt,
    ):
        if caps.joules is not None and (joules is None or not counter.methods):
            raise InputError("--max-energy cannot be kept: some of this study's energy is unknown")
        display.say(
            f"Study {space.name}: {agenda.finished:,} of {space.runs:,} runs are done. "
            f"Starting {workers} worker{'s' * (workers > 1)}."
        )
        journal = Journal(database, study, node, workers, counter.methods)
        before = before._replace(call_seconds=time.monotonic() - called)
        driver = Driver(
            space=space,
            agenda=agenda,
            caps=caps,
            workers=workers,
            executor=LocalExecutor(space.warm_up_jobs(), gpus),
            recorder=recorder,
            books=Books(journal, counter, before, workers, share, holds_gpus=bool(gpus)),
            display=display,
            interrupt=interrupt,
        )
        with display.showing():
            return driver.run() or trial_cap


def _counter(open_counter: Callable[[], EnergyCounter], display: Display) -> EnergyCounter:
    try:
        return open_counter()
    except Exception as error:  # whatever a sensor or its driver raises, trials can still run
        display.say(f"Energy will be recorded as unknown: {error}")
        return NoCounter()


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
