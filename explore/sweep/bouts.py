"""The programme of `rate`, and of the end of `run`: fresh games for the leaders, as overhead."""

import hashlib
import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engines.events import Ended, Finding, MatchJob, Phase, Played, Span, Tally, Trained
from engines.rehearsal import rehearsed_bout
from engines.settings import Values, declared
from explore.errors import InputError
from explore.store.database import Study
from explore.store.scorebook import Meeting, Scorebook
from explore.store.trials import MOST_LOSSES
from explore.sweep.caps import Spend
from explore.sweep.fixtures import (
    LEADERS,
    Fixture,
    Place,
    confirmations,
    interleaved,
    ladder,
    ladder_opponents,
    league,
    portrait,
    unplayed,
)
from explore.sweep.programme import Submit
from explore.sweep.progress import Display
from measure.ledger import Account
from reports.words import counted

_SECONDS_BETWEEN_LINES = 20


@dataclass(frozen=True)
class Wanted:
    leaders: int = LEADERS  # designs
    opponents: Sequence[str] = ()  # fixed ones, beside the usual
    more_rounds: int = 0  # with none, only what is missing from the first


class Bouts:
    def __init__(self, scorebook: Scorebook, wanted: Wanted, out: Path, display: Display) -> None:
        self._scorebook, self._wanted, self._out, self._display = scorebook, wanted, out, display
        self.study: Study = scorebook.study
        self._opponents = ladder_opponents(self.study.spec, self.study.evaluation, wanted.opponents)
        self._waiting: deque[Fixture] = deque()
        self._played = scorebook.games_played()  # with those that are being played
        self.games, self.failures = Counter[str](), list[str]()
        self._losses = Counter[Meeting]()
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

    def _league(self) -> list[Fixture]:
        designs, finalists = self._scorebook.entrants()
        places = [[Place(*place) for place in seeds] for seeds in designs]
        return league(places, finalists, self._wanted.opponents, self.study.evaluation.league_games)

    def _for_leaders(self) -> list[Fixture]:
        wanted, games = self._wanted, self.study.evaluation.games
        leaders = [
            [[Place(trial, number) for number in numbers] for trial, numbers in seeds.items()]
            for seeds in self._scorebook.leaders(wanted.leaders)
        ]
        opponents, closer = self.study.evaluation.opponents, list[Fixture]()
        if leaders:
            closer = portrait(leaders[0], opponents, self._new_setups(leaders[0][0][0]), games)
        rungs = ladder(leaders, self._opponents, games, wanted.leaders)
        return interleaved(
            confirmations(leaders, self.study.section("objective")["opponent"], games),
            [fixture for fixture in rungs if fixture not in closer],
            closer,
        )

    def check_weights(self) -> None:
        """Raises unless all that the fixtures need are there."""
        names = {name for each in self._waiting for name in (each.player, each.opponent)}
        for place in (name for name in names if isinstance(name, Place)):
            self._scorebook.weights(*place, self._out)

    def warm_up(self) -> list[MatchJob]:
        """Moments of each opponent, and of the first to play, so that no bout waits for code."""
        first = self._entrant(self._waiting[0].player) if self._waiting else self._opponents[0]
        game, evaluation = self.study.game, self.study.evaluation
        bouts = (
            MatchJob(game, evaluation, first, name, 0, Phase.LADDER) for name in self._opponents
        )
        return list(map(rehearsed_bout, bouts))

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
            left = counted(self.waiting + 1, "match", "matches")
            what = "league" if self.is_league else "leaders on fresh games and the ladder"
            self._display.say(f"Playing the {what}: up to {left} left.")
            self._said = time.monotonic()
        return _Playing(self, fixture)

    def show(self, spend: Spend, seconds_left: float) -> None:
        pass

    def keep(self, fixture: Fixture, played: Played) -> None:
        opponent, rules = str(fixture.opponent), self._rules(fixture)
        self._scorebook.add(fixture.purpose, fixture.player, opponent, rules, played.results)
        self.games[fixture.purpose] += Tally.of(*played.results).games

    def put_back(self, fixture: Fixture, reason: str) -> None:
        self._losses[fixture.key] += 1
        if self._losses[fixture.key] < MOST_LOSSES:
            self._played[fixture.key] -= fixture.games
            self._waiting.appendleft(fixture)
        else:
            self.fail(fixture, reason)

    def fail(self, fixture: Fixture, failure: str) -> None:
        if failure not in self.failures:
            self.failures.append(failure)
            self._display.say(f"{fixture.player} could not play {fixture.opponent}: {failure}")

    def _bout(self, fixture: Fixture) -> MatchJob:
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

    def _new_setups(self, place: Place) -> list[str]:
        """The choices of the game's transfer setting, but for the one that this trial knows."""
        spec = self.study.spec
        if not (name := spec.transfer_setting):
            return []
        known = {**self.study.evaluation.rules, **self._scorebook.parameters(*place)}[name]
        return [choice for choice in declared(spec.rule_settings)[name].choices if choice != known]

    def _rules(self, fixture: Fixture) -> Values:
        rules, name = self.study.evaluation.rules, self.study.spec.transfer_setting
        return {**rules, name: fixture.setup} if name and fixture.setup else rules

    def _entrant(self, name: Place | str) -> Trained | str:
        return name if isinstance(name, str) else self._scorebook.trained(*name, self._out)


@dataclass
class _Playing:
    programme: Bouts
    fixture: Fixture
    is_kept: bool = False

    def account(self, span: Span) -> Account:
        return Account(span.phase.value)

    def record(self, event: Finding) -> None:
        if isinstance(event, Played):
            self.programme.keep(self.fixture, event)
            self.is_kept = True

    def end(self, ending: Ended) -> None:
        if ending.failure:
            self.programme.fail(self.fixture, ending.failure)

    def lose(self, reason: str) -> None:
        if not self.is_kept:
            self.programme.put_back(self.fixture, reason)

    def pause(self) -> None:
        pass
