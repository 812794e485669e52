"""Real worker processes for the benchmarks to time, with no study around them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from engines.events import Event, JobEnded
from explore.space.space import Space
from explore.sweep.executor import LocalExecutor, WorkerLost
from measure.node import this_node


@contextmanager
def ready_workers(space: Space, count: int) -> Iterator[LocalExecutor]:
    """Starts `count` workers, and yields their executor once they have warmed up for `space`."""
    with closing(LocalExecutor(space.warm_up_jobs(), this_node(), count)) as executor:
        for _ in range(count):
            executor.start()
        for _ in events(executor, count):
            pass
        yield executor


def events(executor: LocalExecutor, jobs: int) -> Iterator[Event]:
    """Yields what the workers send until this many `jobs` have ended."""
    while jobs:
        if received := executor.receive(1):
            _, event = received
            if isinstance(event, WorkerLost) or (isinstance(event, JobEnded) and event.failure):
                raise RuntimeError(event)
            jobs -= isinstance(event, JobEnded)
            yield event
