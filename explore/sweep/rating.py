"""Shares a call's time among the trials, the finals and the rating matches that come last."""

import math
import time
from collections.abc import Callable

from explore.sweep.driver import JobHandle, JobSource, Submit
from explore.sweep.finals import Finals
from explore.sweep.limits import Spend
from explore.sweep.matches import MatchSource
from explore.sweep.trials import TrialSource

_MATCHES_PART, _MAX_MATCHES_SHARE = 0.25, 0.05  # of the finals' share, and of the whole
_MIN_MATCH_SECONDS = 2


class TimeShares:
    """Keeps `share` of a session's time for the finals, and a little more for rating matches.

    All that a cap counts grows with that time, so the shares hold for every cap. The finals get
    nothing if their share is too short for their fewest seeds, which take `min_finals_seconds()`.
    """

    def __init__(
        self, share: float, min_finals_seconds: Callable[[], float], *, has_matches: bool
    ) -> None:
        self._share, self._min_finals_seconds = share, min_finals_seconds
        self._has_matches = has_matches
        self._started = self._updated = time.monotonic()

    def update(self, spend: Spend) -> None:
        """Leaves out the time since the last call if `spend` holds no node, as in a batch queue."""
        now = time.monotonic()
        if not spend.nodes:
            self._started += now - self._updated
        self._updated = now

    def for_matches(self, seconds_left: float = 0) -> float:
        """Returns the time for rating matches, if the session goes on for `seconds_left`."""
        seconds = min(_MATCHES_PART * self._share, _MAX_MATCHES_SHARE) * self._total(seconds_left)
        return max(_MIN_MATCH_SECONDS, seconds) if self._has_matches else 0

    def left_for_finals(self, seconds_left: float) -> float:
        """Returns the part of the `seconds_left` until a cap that the finals may take."""
        return (
            seconds_left - self.for_matches(seconds_left) if seconds_left < math.inf else math.inf
        )

    def left_for_trials(self, seconds_left: float) -> float:
        """Returns the part of the `seconds_left` until a cap that the space's trials may take."""
        left = self.left_for_finals(seconds_left)
        if left == math.inf:
            return left
        kept = self._share * self._total(seconds_left)
        return left - kept if kept >= self._min_finals_seconds() else left

    def _total(self, seconds_left: float) -> float:
        return time.monotonic() - self._started + seconds_left


class RatingMatches(JobSource):
    """The rating `matches` of `run`, for workers that the `trials` and the `finals` leave idle.

    Workers that wait for the last trial begin with the leaders so far, and the matches' time counts
    only once it has ended. A league ranks its study, so it is played to its end unless a cap has
    held trials back.
    """

    def __init__(
        self, trials: TrialSource, finals: Finals | None, matches: MatchSource, shares: TimeShares
    ) -> None:
        self._trials, self._finals, self._matches, self._shares = trials, finals, matches, shares
        # Leaders play only if this session completes a trial, but a league is always planned.
        self._completed_at_plan = -1 if matches.is_league else 0
        self._deadline = math.inf

    def prepare(self, seconds_left: float) -> bool:
        trials, finals, matches = self._trials, self._finals, self._matches
        if finals and finals.is_busy:  # a match could hold up their next round
            return False
        done = trials.completed + (finals.seeds.completed if finals else 0)
        if self._completed_at_plan < done:
            self._completed_at_plan = done
            matches.plan()
        if not trials.scheduler.is_busy and (trials.has_more or not matches.is_league):
            self._deadline = min(self._deadline, time.monotonic() + self._shares.for_matches())
        return time.monotonic() < self._deadline and matches.prepare(seconds_left)

    def start(self, submit: Submit) -> JobHandle:
        return self._matches.start(submit)

    def workers_wanted(self, limit: int) -> int:
        return self._matches.workers_wanted(limit)

    def on_tick(self, spend: Spend, seconds_left: float) -> None:
        self._shares.update(spend)
