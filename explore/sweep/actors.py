"""Gives a trial on a cluster its actors, and passes requests and replies between them.

A request holds all that its result depends on (`engines/alphazero/remote.py`). So one whose actor
is lost, or is very late, is simply given to another, and the first reply counts.
"""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from engines import events
from engines.alphazero import process_count
from engines.events import ActorReply, ActorRequest
from engines.jobs import TrialJob
from explore.sweep.driver import JobHandle, JobSource, Submit
from explore.sweep.limits import Spend
from measure.ledger import Account

# An actor is late after this long, or this multiple of the slowest reply so far if that is longer.
_MIN_PATIENCE_SECONDS, _PATIENCE_FACTOR = 10, 5
# After so many failures a trial gets no new actors, and after so many losses the trainer gets the
# request, which may be what kills them.
_MAX_FAILURES = 3


class ActorGroup:
    """The actors of one attempt at the trial of this `job`, whose own worker `submit` reaches.

    Their time is charged to the `account` that the attempt gives for a span.
    """

    def __init__(
        self, job: TrialJob, submit: Submit, account: Callable[[events.PhaseSpan], Account]
    ) -> None:
        self.job, self.account, self._reply = job.as_actor(), account, submit
        self._size = process_count(job.parameters) - 1
        self._actors: list[_Actor] = []
        self._unanswered: dict[str, ActorRequest] = {}  # by key
        self._queue: deque[str] = deque()  # the keys of those that need an actor
        self._losses = Counter[str]()  # by key, of the actors that were playing it
        self._slowest_seconds, self._failures, self.is_closed = 0.0, 0, False

    @property
    def vacancies(self) -> int:
        """How many more actors it can use."""
        is_open = not self.is_closed and self._failures < _MAX_FAILURES
        return self._size - len(self._actors) if is_open else 0

    def add_actor(self, submit: Submit) -> JobHandle:
        """Starts an actor on the worker that `submit` reaches, and returns its handle."""
        submit(self.job)
        self._actors.append(actor := _Actor(self, submit))
        self._assign()
        return actor

    def request(self, request: ActorRequest) -> None:
        """Has the trainer's `request` played."""
        self._unanswered[request.key] = request
        self._queue.append(request.key)
        self._assign()

    def answer(self, actor: "_Actor", reply: ActorReply) -> None:
        """Passes on the `reply` of an `actor`, unless another's came first."""
        if not actor.is_late:
            self._slowest_seconds = max(self._slowest_seconds, time.monotonic() - actor.asked_at)
        actor.key, actor.is_late = None, False
        if self._unanswered.pop(reply.key, None):
            self._reply(reply)
        self._assign()

    def remove(self, actor: "_Actor", *, has_failed: bool) -> None:
        """Forgets an `actor` whose job is over, and has another play its request."""
        self._actors.remove(actor)
        self._failures += has_failed
        if actor.key and not actor.is_late:
            self._losses[actor.key] += 1
            if self._losses[actor.key] < _MAX_FAILURES:
                self._queue.appendleft(actor.key)
            else:
                self._give_back(actor.key)
        self._assign()

    def replace_late_actors(self) -> None:
        """Has others play the requests of those that are late, as behind a broken link."""
        if not self._slowest_seconds:  # nothing says yet how long a request takes
            return
        patience = max(_MIN_PATIENCE_SECONDS, _PATIENCE_FACTOR * self._slowest_seconds)
        for actor in self._actors:
            if actor.key and not actor.is_late and time.monotonic() - actor.asked_at > patience:
                actor.is_late = True
                self._queue.appendleft(actor.key)
        self._assign()

    def close(self) -> None:
        """Dismisses the actors."""
        self.is_closed = True
        self._unanswered.clear()
        for actor in self._actors:
            actor.submit(events.Dismissal())

    def _assign(self) -> None:
        """Gives the queued requests to idle actors, or back to the trainer if there is no actor."""
        idle = [actor for actor in self._actors if actor.key is None]
        has_actors = any(not actor.is_late for actor in self._actors)
        while self._queue and (idle or not has_actors):
            if (key := self._queue.popleft()) not in self._unanswered:
                continue
            if idle:
                actor = idle.pop()
                actor.key, actor.asked_at = key, time.monotonic()
                actor.submit(self._unanswered[key])
            else:
                self._give_back(key)

    def _give_back(self, key: str) -> None:
        if self._unanswered.pop(key, None):
            self._reply(ActorReply(key, None))


@dataclass(eq=False)
class _Actor(JobHandle):
    """One worker's job as an actor of a `group`."""

    group: ActorGroup
    submit: Submit
    key: str | None = None  # of the request that it is playing
    asked_at: float = 0.0
    is_late: bool = False  # and so another has been given that request
    is_auxiliary = True

    def account(self, span: events.PhaseSpan) -> Account:
        return self.group.account(span)

    def record(self, event: events.ResultEvent) -> None:
        if isinstance(event, ActorReply):
            self.group.answer(self, event)

    def end(self, event: events.JobEnded) -> None:
        self.group.remove(self, has_failed=bool(event.failure))

    def lose(self, reason: str) -> None:
        self.group.remove(self, has_failed=False)


class ActorSource(JobSource):
    """The jobs of the actors that running trials lack. It goes ahead of any new trial."""

    def __init__(self) -> None:
        self.groups: list[ActorGroup] = []

    def prepare(self, seconds_left: float) -> bool:
        self.groups = [group for group in self.groups if not group.is_closed]
        return any(group.vacancies for group in self.groups)

    def start(self, submit: Submit) -> JobHandle:
        return next(group for group in self.groups if group.vacancies).add_actor(submit)

    def workers_wanted(self, limit: int) -> int:
        return min(limit, sum(group.vacancies for group in self.groups))

    def on_tick(self, spend: Spend, seconds_left: float) -> None:
        for group in self.groups:
            group.replace_late_actors()
