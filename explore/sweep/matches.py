"""The programme of `rate`, and of the end of `run`: fresh games for the leaders, as overhead."""

import hashlib
import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from engines.events import GameCounts, JobEnded, MatchResult, Phase, PhaseSpan, ResultEvent
from engines.jobs import MatchJob, TrainedAgent
from engines.settings import Values, declared_settings
from engines.smoke import smoke_match_job
from explore.errors import InputError
from explore.store.matches import MatchKey, MatchStore
from explore.store.queries import MAX_LOST_ATTEMPTS
from explore.store.study import RecordedStudy
from explore.sweep.driver import JobHandle, Submit
from explore.sweep.limits import Spend
from explore.sweep.pairings import (
    DEFAULT_LEADERS,
    CheckpointId,
    Pairing,
    best_design_round,
    confirmation_round,
    interleaved,
    ladder_opponents,
    ladder_round,
    league_round,
    unplayed,
)
from explore.sweep.progress import ProgressDisplay
from explore.sweep.trials import TrialSource
from measure.ledger import Account
from measure.text import pluralize

_SECONDS_BETWEEN_LINES = 20


@dataclass(frozen=True)
class RatingOptions:
    leaders: int = DEFAULT_LEADERS  # designs
    opponents: Sequence[str] = ()  # fixed ones, beside the usual
    more_rounds: int = 0  # with none, only what is missing from the first


class MatchSource:
    def __init__(
        self, match_store: MatchStore, wanted: RatingOptions, out: Path, display: ProgressDisplay
    ) -> None:
        self._match_store, self._wanted, self._out, self._display = (
            match_store,
            wanted,
            out,
            display,
        )
        self.study: RecordedStudy = match_store.study
        self._opponents = ladder_opponents(self.study.spec, self.study.evaluation, wanted.opponents)
        self._waiting: deque[Pairing] = deque()
        self._played = match_store.games_played()  # with those that are being played
        self.games, self.failures = Counter[str](), list[str]()
        self._losses = Counter[MatchKey]()
        self._said = -math.inf

    def plan(self) -> None:
        """Draws up the fixtures for those who lead now, or for a league of all."""
        fixtures = self._league() if self.is_league else self._for_leaders()
        if rounds := self._wanted.more_rounds:  # as many bouts, but pairs that are behind go first
            queue = unplayed(itertools.cycle(fixtures), self._played)
            self._waiting = deque(itertools.islice(queue, rounds * len(fixtures)))
        else:
            self._waiting = deque(unplayed(fixtures, self._played))

    @property
    def is_league(self) -> bool:
        return self.study.evaluation.league_games > 0

    def _league(self) -> list[Pairing]:
        designs, finalists = self._match_store.league_designs()
        places = [[CheckpointId(*place) for place in seeds] for seeds in designs]
        return league_round(
            places, finalists, self._wanted.opponents, self.study.evaluation.league_games
        )

    def _for_leaders(self) -> list[Pairing]:
        wanted, games = self._wanted, self.study.evaluation.games
        leaders = [
            [
                [CheckpointId(trial, number) for number in numbers]
                for trial, numbers in seeds.items()
            ]
            for seeds in self._match_store.leaders(wanted.leaders)
        ]
        opponents, closer = self.study.evaluation.opponents, list[Pairing]()
        if leaders:
            closer = best_design_round(
                leaders[0], opponents, self._new_setups(leaders[0][0][0]), games
            )
        rungs = ladder_round(leaders, self._opponents, games, wanted.leaders)
        return interleaved(
            confirmation_round(leaders, self.study.section("objective")["opponent"], games),
            [fixture for fixture in rungs if fixture not in closer],
            closer,
        )

    def check_weights(self) -> None:
        """Raises unless all that the fixtures need are there."""
        names = {name for each in self._waiting for name in (each.player, each.opponent)}
        for place in (name for name in names if isinstance(name, CheckpointId)):
            self._match_store.weights(*place, self._out)

    def warm_up(self) -> list[MatchJob]:
        """Moments of each opponent, and of the first to play, so that no bout waits for code."""
        first = self._entrant(self._waiting[0].player) if self._waiting else self._opponents[0]
        game, evaluation = self.study.game, self.study.evaluation
        bouts = (
            MatchJob(game, evaluation, first, name, 0, Phase.LADDER) for name in self._opponents
        )
        return list(map(smoke_match_job, bouts))

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def has_more(self) -> bool:
        while self._waiting:
            try:
                self._next = self._bout(self._waiting[0])
                return True
            except InputError as error:  # weights may be deleted to save room
                self.fail(self._waiting.popleft(), str(error))
        return False

    def wants(self, most: int) -> int:
        return min(most, self.waiting)

    def fits(self, seconds: float) -> bool:
        return seconds > 0

    def start(self, submit: Submit) -> "_Playing":
        submit(self._next)
        fixture = self._waiting.popleft()
        self._played[fixture.key] += fixture.games
        if time.monotonic() - self._said >= _SECONDS_BETWEEN_LINES:
            left = pluralize(self.waiting + 1, "match", "matches")
            what = "league" if self.is_league else "leaders on fresh games and the ladder"
            self._display.notify(f"Playing the {what}: up to {left} left.")
            self._said = time.monotonic()
        return _Playing(self, fixture)

    def show(self, spend: Spend, seconds_left: float) -> None:
        pass

    def keep(self, fixture: Pairing, played: MatchResult) -> None:
        opponent, rules = str(fixture.opponent), self._rules(fixture)
        self._match_store.add(fixture.purpose, fixture.player, opponent, rules, played.results)
        self.games[fixture.purpose] += GameCounts.of(*played.results).games

    def put_back(self, fixture: Pairing, reason: str) -> None:
        self._losses[fixture.key] += 1
        if self._losses[fixture.key] < MAX_LOST_ATTEMPTS:
            self._played[fixture.key] -= fixture.games
            self._waiting.appendleft(fixture)
        else:
            self.fail(fixture, reason)

    def fail(self, fixture: Pairing, failure: str) -> None:
        if failure not in self.failures:
            self.failures.append(failure)
            self._display.notify(f"{fixture.player} could not play {fixture.opponent}: {failure}")

    def _bout(self, fixture: Pairing) -> MatchJob:
        """Its seed depends on the games that the pair has played, so that each bout is fresh."""
        terms, played = self.study.fingerprint, self._played[fixture.key]
        digest = hashlib.sha256(f"{terms['seed']} {tuple(fixture.key)} {played}".encode())
        return MatchJob(
            game=self.study.game,
            evaluation=replace(
                self.study.evaluation, games=fixture.games, rules=self._rules(fixture)
            ),
            player=self._entrant(fixture.player),
            opponent=self._entrant(fixture.opponent),
            seed=int.from_bytes(digest.digest()[:6]),
            phase=Phase(fixture.purpose),
        )

    def _new_setups(self, place: CheckpointId) -> list[str]:
        """The choices of the game's transfer setting, but for the one that this trial knows."""
        spec = self.study.spec
        if not (name := spec.transfer_setting):
            return []
        known = {**self.study.evaluation.rules, **self._match_store.parameters(*place)}[name]
        return [
            choice
            for choice in declared_settings(spec.rule_settings)[name].choices
            if choice != known
        ]

    def _rules(self, fixture: Pairing) -> Values:
        rules, name = self.study.evaluation.rules, self.study.spec.transfer_setting
        return {**rules, name: fixture.setup} if name and fixture.setup else rules

    def _entrant(self, name: CheckpointId | str) -> TrainedAgent | str:
        return name if isinstance(name, str) else self._match_store.trained(*name, self._out)


@dataclass
class _Playing:
    programme: MatchSource
    fixture: Pairing
    is_kept: bool = False

    def account(self, span: PhaseSpan) -> Account:
        return Account(span.phase.value)

    def record(self, event: ResultEvent) -> None:
        if isinstance(event, MatchResult):
            self.programme.keep(self.fixture, event)
            self.is_kept = True

    def end(self, ending: JobEnded) -> None:
        if ending.failure:
            self.programme.fail(self.fixture, ending.failure)

    def lose(self, reason: str) -> None:
        if not self.is_kept:
            self.programme.put_back(self.fixture, reason)

    def pause(self) -> None:
        pass


# The part of a `run` that is kept for its leaders' fresh games.

_LEAST_SECONDS = 2


@dataclass
class EvalTimeBudget:
    """A share of a sitting's time. All that a cap counts grows with that time."""

    share: float
    _started: float = field(default_factory=time.monotonic, init=False)
    _seen: float = field(default_factory=time.monotonic, init=False)

    def follow(self, spend: Spend) -> None:
        """Time in a cluster's queue does not count."""
        seconds = time.monotonic() - self._seen
        self._seen += seconds
        self._started += 0 if spend.nodes else seconds

    def seconds(self, seconds_left: float = 0) -> float:
        """If the sitting went on for so much longer."""
        whole = time.monotonic() - self._started + seconds_left
        return max(_LEAST_SECONDS, self.share * whole) if self.share else 0

    def leaves(self, seconds_left: float) -> float:
        """For trials."""
        return seconds_left - (self.seconds(seconds_left) if math.isfinite(seconds_left) else 0)


class FinalEvaluation:
    """Bouts, for workers that have no trial to start. Its time counts once the last has ended.

    Until then they would have been idle, so they begin with the leaders so far. A league is what
    ranks its study, so after the last trial it is played to its end.
    """

    def __init__(self, trials: TrialSource, matches: MatchSource, reserve: EvalTimeBudget) -> None:
        self._trials, self._bouts, self._reserve = trials, matches, reserve
        self._planned_at, self._deadline = -1 if matches.is_league else 0, math.inf

    def has_more(self) -> bool:
        if self._planned_at < self._trials.completed:
            self._planned_at = self._trials.completed
            self._bouts.plan()
        if not self._trials.is_busy and (self._trials.has_more() or not self._bouts.is_league):
            self._deadline = min(self._deadline, time.monotonic() + self._reserve.seconds())
        return time.monotonic() < self._deadline and self._bouts.has_more()

    def wants(self, most: int) -> int:
        return self._bouts.wants(most)

    def fits(self, seconds: float) -> bool:
        return self._bouts.fits(seconds)

    def start(self, submit: Submit) -> JobHandle:
        return self._bouts.start(submit)

    def show(self, spend: Spend, seconds_left: float) -> None:
        self._reserve.follow(spend)
        self._bouts.show(spend, seconds_left)
