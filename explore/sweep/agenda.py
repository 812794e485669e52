"""What a sweep has still to do, and how long that will take."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from engines.events import Bookmark, RunJob
from explore.pace import Pace
from explore.space.space import Run, Space
from explore.store.schema import FAILED
from explore.store.trials import Trial

_MOST_PASSED = 1000  # runs that wait for another, in the search for one that does not


class Agenda(Protocol):
    """The grid's is below. Any other strategy's is a `Campaign`."""

    @property
    def finished(self) -> int: ...

    @property
    def total(self) -> int: ...

    @property
    def is_capped(self) -> bool:
        """Whether the cap on trials holds any back."""

    @property
    def is_busy(self) -> bool:
        """Whether it awaits a result, from which more runs may follow."""

    def allow(self, seconds: float) -> None:
        """Is told the time that trials may still take."""

    def waiting(self, most: int) -> int:
        """How many workers it could use, up to `most`."""

    def advance(self, is_ready: Callable[[Run], bool]) -> Run | None:
        """Makes a run that is ready the next, and returns it."""

    def fits(self, saved: Callable[[Run], Bookmark]) -> bool:
        """Whether there is time for the next."""

    def job(self, run: Run) -> RunJob:
        """For the next, before it is taken."""

    def take(self) -> Run: ...

    def put_back(self, run: Run) -> None:
        """Its worker was lost."""

    def finish(self, run: Run, seconds: float | None) -> None:
        """Its job has ended. The time is None unless it ran whole, in one go."""

    def seconds_left(self, running: Sequence[float], workers: int) -> float:
        """Until the last trial ends, given the seconds that the running ones have had."""

    def close(self) -> None:
        """The call is over."""


class GridAgenda:
    """The space's unfinished runs, in its order, as far as the cap on trials allows."""

    is_busy = False

    def __init__(
        self,
        space: Space,
        trials: Mapping[str, Trial],
        max_trials: int | None,
        pace: Pace,
        *,
        retry_failed: bool = False,
    ) -> None:
        ours = [trial for trial in trials.values() if trial.run in space]
        stopped = [t.run for t in ours if not t.is_finished or (retry_failed and t.state == FAILED)]
        self.finished = len(ours) - len(stopped)
        unstarted = max(0, space.runs - len(ours))
        room = None if max_trials is None else max(0, max_trials - len(trials))
        to_start = unstarted if room is None else min(room, unstarted)
        self.is_capped, self.total = to_start < unstarted, len(ours) + to_start
        started = set(trials)
        fresh = itertools.islice((run for run in space if run.key not in started), room)
        self._runs: Iterator[Run] = itertools.chain(stopped, fresh)
        self._ahead: deque[Run] = deque()
        self._space, self._pace, self._allowed = space, pace, math.inf

    def allow(self, seconds: float) -> None:
        self._allowed = seconds

    def waiting(self, most: int) -> int:
        self._ahead.extend(itertools.islice(self._runs, max(0, most - len(self._ahead))))
        return min(most, len(self._ahead))

    def advance(self, is_ready: Callable[[Run], bool]) -> Run | None:
        for place in range(_MOST_PASSED):
            if self.waiting(place + 1) <= place:
                break
            if is_ready(run := self._ahead[place]):
                del self._ahead[place]
                self._ahead.appendleft(run)
                return run
        return None

    def job(self, run: Run) -> RunJob:
        return self._space.job(run)

    def take(self) -> Run:
        self.waiting(1)
        return self._ahead.popleft()

    def put_back(self, run: Run) -> None:
        self._ahead.appendleft(run)

    def finish(self, run: Run, seconds: float | None) -> None:
        self.finished += 1
        if seconds is not None:
            self._pace.add(run, seconds)

    def seconds_left(self, running: Sequence[float], workers: int) -> float:
        each, waiting = sum(self._pace.mean), self.total - self.finished - len(running)
        free_in = sorted(max(0, each - seconds) for seconds in running)
        free_in = [0.0] * (workers - len(running)) + free_in
        if waiting <= 0:
            return free_in[-1]
        rounds, last_worker = divmod(waiting - 1, workers)
        return free_in[last_worker] + (rounds + 1) * each

    def fits(self, saved: Callable[[Run], Bookmark]) -> bool:
        """A mere guess holds none back."""
        self.waiting(1)
        budget, done = self._space.job(run := self._ahead[0]).budget, saved(run)
        share_left = 1 - budget.share_used(done.train_seconds, done.iterations)
        if self._pace.is_measured:
            return self._allowed > share_left * sum(self._pace.of(run))
        return self._allowed > share_left * (budget.seconds or 0) * budget.fills_time

    def close(self) -> None:
        pass
