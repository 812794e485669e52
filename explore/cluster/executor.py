"""Runs workers in outposts, on Dask workers that come and go."""

import contextlib
import itertools
import queue
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from engines.events import Ended, Event, Job, TrialJob
from explore.cluster.books import ClusterBooks, reporting_interval
from explore.cluster.garrison import Garrison
from explore.cluster.link import Arrived, Died, Failed, Greeted, JobEnded, Left, Link, News
from explore.cluster.messages import Report, Start, Stop, Submit
from explore.cluster.posts import Post, Seat
from explore.cluster.recruiter import Recruiter
from explore.sweep.executor import Lost
from explore.sweep.safeguards import Vitals
from explore.sweep.site import Terms
from measure.node import Node

_ROUND_SECONDS = 0.1
_FAREWELL_SECONDS = 10
_STALE_INTERVALS = 3


class ClusterExecutor:
    """An Executor. All of it happens on the driver's thread, and most in `receive`."""

    def __init__(
        self, link: Link, recruiter: Recruiter, terms: Terms, admit: Callable[[Node], Node]
    ) -> None:
        self._link, self._recruiter, self._terms = link, recruiter, terms
        self._numbers = itertools.count()
        self._wanted: deque[int] = deque()  # workers that wait for a seat
        self._seated: dict[int, Seat] = {}
        self._events: deque[tuple[int, Event | Lost]] = deque()
        self._afterwards: deque[Callable[[], object]] = deque()  # once the driver has had those
        self._round_due, self._is_closed = 0.0, False
        self.books = ClusterBooks(terms, self._seated)
        self._garrison = Garrison(link, recruiter, self.books, terms, admit)

    @property
    def seats(self) -> int:
        return self._recruiter.seats

    def start(self) -> int:
        self._wanted.append(worker := next(self._numbers))
        return worker

    def is_open(self, worker: int) -> bool:
        seat = self._seated.get(worker)
        return bool(seat and worker in seat.post.workers and seat.post.is_open)

    def submit(self, worker: int, job: Job) -> None:
        post = (seat := self._seated[worker]).post
        if isinstance(job, TrialJob):
            seconds_left = post.lease_end - time.monotonic()
            job = replace(job, deadline_seconds=seconds_left, num_workers=len(self._seated))
        if self._recruiter.supply:
            self._recruiter.supply.employ(post.name)
        seat.is_busy = True
        self._link.send(post.id, Submit(worker, job))

    def receive(self, timeout: float) -> tuple[int, Event | Lost] | None:
        while not self._events:
            while self._afterwards:
                self._afterwards.popleft()()
            if not self._is_closed and time.monotonic() >= self._round_due:
                self._make_round()
            try:
                news, timeout = self._link.news.get(timeout=timeout), 0
            except queue.Empty:
                return None
            if isinstance(news, Report) or not self._is_closed:
                self._take(news)
        return self._events.popleft()

    def vitals(self, worker: int) -> Vitals | None:
        """The workers of a silent outpost have not hung. Dask will say that it is gone."""
        if not (seat := self._seated.get(worker)):
            return None
        patience = _STALE_INTERVALS * reporting_interval(self._terms.workers)
        return seat.vitals if time.monotonic() - seat.post.heard < patience else None

    def stop(self, worker: int) -> None:
        self._link.send(self._seated[worker].post.id, Stop(worker))

    def close(self) -> None:
        """It waits a little for each outpost's last report, and leaves that to be received."""
        if self._is_closed:
            return
        self._is_closed, deadline = True, time.monotonic() + _FAREWELL_SECONDS
        posts = [post for post in self._garrison.posts.values() if post.seats]
        for post in posts:
            self._garrison.dismiss(post)
        awaited, reports = {post.ticket for post in posts if not post.is_gone}, []
        with contextlib.suppress(queue.Empty):
            while awaited:
                match news := self._link.news.get(timeout=max(0, deadline - time.monotonic())):
                    case Report():
                        reports.append(news)
                        awaited -= {news.ticket} if news.farewell else set()
                    case Left(address):
                        awaited -= set(self._recruiter.leave(address))
                    case Exception():
                        break
        for report in reports:
            self._link.news.put(report)

    def _take(self, news: News) -> None:
        recruiter, posts = self._recruiter, self._garrison.posts
        match news:
            case Report() if news.ticket in posts:
                self._hear(posts[news.ticket], news)
            case Greeted(hello):
                self._garrison.greet(news)
                if hello.ticket in posts and posts[hello.ticket].id != hello.outpost:
                    self._take(Died(hello.ticket))  # or Dask would not have run it again
            case Arrived():
                recruiter.arrive(news)
            case Left(address):
                for ticket in recruiter.leave(address):
                    self._take(Died(ticket))
            case Died(ticket) if ticket in posts:
                self._lose(posts[ticket], "its Dask worker has gone")
            case Died(ticket) if ticket in recruiter.tickets:
                recruiter.revoke(ticket)
            case Failed(ticket, reason) if address := recruiter.tickets.get(ticket, ""):
                if post := posts.get(ticket):
                    self._lose(post, reason)
                if not (post and (post.is_metered or post.is_spent)):  # it would only fail again
                    told = f"On the Dask worker at {address}: {reason}"
                    self._afterwards.append(partial(recruiter.pass_over, address, told))
            case JobEnded(name) if recruiter.supply:
                if all(post.name != name for post in posts.values()):
                    recruiter.supply.release(name, "it ended before it could start")
            case Exception():
                raise news

    def _hear(self, post: Post, report: Report) -> None:
        post.heard = report.time
        for warning in report.warnings:
            self._terms.say(f"{post.node.host}: {warning}")
        if report.gauge:
            self._garrison.gauge(post, report.gauge)
        for worker in report.vitals.keys() & post.workers.keys():
            post.workers[worker].vitals = report.vitals[worker]
        for worker, event in report.events:
            self._pass_on(post, worker, event)
        if report.farewell:
            self._lose(post, report.farewell)

    def _pass_on(self, post: Post, worker: int, event: Event | Lost) -> None:
        self._events.append((worker, event))
        if isinstance(event, Ended):
            post.workers[worker].is_busy = False
            post.has_run_out |= event.is_lease_over
        elif isinstance(event, Lost):
            del post.workers[worker]
            self._afterwards.append(partial(self._seated.pop, worker))

    def _lose(self, post: Post, reason: str) -> None:
        post.is_gone = True
        for worker in list(post.workers):
            self._pass_on(post, worker, Lost(reason))
        self._afterwards.append(partial(self._garrison.remove, post, reason))

    def _make_round(self) -> None:
        self._round_due = time.monotonic() + _ROUND_SECONDS
        for post in self._garrison.posts.values():
            while self._wanted and post.is_metered and post.room:
                worker = self._wanted.popleft()
                post.workers[worker] = self._seated[worker] = Seat(post)
                self._link.send(post.id, Start(worker))
        self._garrison.adjust(len(self._wanted))
