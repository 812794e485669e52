"""The rating matches that `rate` plays, and that `run` plays after its trials. They are overhead.

The best of many noisy results is flattered, so the leading designs play fresh games, which never
change the ranking. A round of those has three parts, which get games at the same pace:

- `confirmation_round` evaluates each leader's last checkpoint again, on new openings.
- `ladder_round` connects the leaders' checkpoints and fixed opponents, for Elo ratings.
- `best_design_round` plays the best design against its own earlier checkpoints, and under the
  setups that it was not trained on.

A study with `evaluate.league_games` plays `league_round` instead, and is ranked by its Elo. A
play-off, which the finals or `rate --all` ask for, is one match with each of the same opponents.
"""

import hashlib
import heapq
import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from engines.events import GameCounts, JobEnded, MatchResult, Phase, ResultEvent
from engines.jobs import MatchJob, TrainedAgent
from engines.player_specs import RANDOM
from engines.settings import Value, Values, declared_settings
from engines.smoke import smoke_match_job
from explore.errors import InputError
from explore.store.matches import MatchKey, MatchStore
from explore.store.queries import MAX_LOST_ATTEMPTS
from explore.sweep.driver import JobHandle, JobSource, Submit
from explore.sweep.progress import ProgressDisplay
from measure.league import league_pairs
from measure.results import CONFIRMATION, LADDER, PLAYOFF, TRANSFER, TRIAL_PREFIX, player_name
from measure.text import pluralize

DEFAULT_LEADERS = 5
_CONFIRMATION_MATCHES = 4  # of each design in a round, each as long as an evaluation
_MAX_CONFIRMED_SEEDS = 8  # of each design
_MAX_BEST_DESIGN_SEEDS = 3
_MAX_LADDER_GAMES = 40  # in a match
_NOTIFY_SECONDS = 20  # between lines of progress


class CheckpointId(NamedTuple):
    """A checkpoint of one of the study's trials, as a player."""

    trial: int
    checkpoint: int

    def __str__(self) -> str:
        return player_name(*self)

    @classmethod
    def or_baseline(cls, name: str) -> "CheckpointId | str":
        """Returns the checkpoint that `name` is the text of, or else `name` itself."""
        if not name.startswith(TRIAL_PREFIX):
            return name
        return cls(*map(int, name.removeprefix(TRIAL_PREFIX).split("@")))


class Pairing(NamedTuple):
    """A match that is to be played."""

    purpose: str  # CONFIRMATION, LADDER, PLAYOFF or TRANSFER
    player: CheckpointId
    opponent: CheckpointId | str  # a fixed opponent goes by its name
    games: int
    setup: Value | None = None  # for TRANSFER, the value of the game's transfer setting

    @property
    def key(self) -> MatchKey:
        """The key under which the store counts its games."""
        return MatchKey(self.purpose, str(self.player), str(self.opponent), self.setup)


DesignCheckpoints: TypeAlias = Sequence[Sequence[CheckpointId]]  # by seed, and then in order


def confirmation_round(
    leaders: Sequence[DesignCheckpoints], opponent: str, games: int
) -> list[Pairing]:
    """Returns matches of `games` games between the `leaders`' last checkpoints and `opponent`.

    Each design's seeds take equal turns, and every design plays before any plays again.
    """
    turns = []
    for rank, seeds in enumerate(leaders):
        finals = [checkpoints[-1] for checkpoints in seeds[:_MAX_CONFIRMED_SEEDS]]
        finals *= max(1, _CONFIRMATION_MATCHES // len(finals))
        turns += [(turn // len(seeds), rank, final) for turn, final in enumerate(finals)]
    return [Pairing(CONFIRMATION, final, opponent, games) for *_, final in sorted(turns)]


def ladder_round(
    leaders: Sequence[DesignCheckpoints], opponents: Sequence[str], games: int, max_trials: int
) -> list[Pairing]:
    """Returns matches of each checkpoint with the fixed opponents, and with one of the next trial.

    `max_trials` trials play: a seed of each of the `leaders` (best first), and then second seeds.
    The better a trial, the sooner it meets all the `opponents`, so a round that is cut short is
    still one connected ladder. No match has more than `games` games.
    """
    trials = [*filter(None, itertools.chain(*itertools.zip_longest(*leaders)))][:max_trials]
    turns = []
    for rank, checkpoints in enumerate(trials):
        # Last first. Each meets the one before it, so the chain runs through all strengths.
        peers = itertools.cycle(reversed(trials[(rank + 1) % len(trials)]))
        next(peers)
        for player, peer in zip(reversed(checkpoints), peers, strict=False):
            rivals: list[CheckpointId | str] = [*opponents]
            if peer != player:
                rivals.insert(2, peer)
            turns += [(rank + turn, player, rival) for turn, rival in enumerate(rivals)]
    turns.sort(key=lambda turn: turn[0])
    games = min(games, _MAX_LADDER_GAMES)
    return [Pairing(LADDER, player, rival, games) for _, player, rival in turns]


def best_design_round(
    best: DesignCheckpoints, opponents: Sequence[str], setups: Sequence[Value], games: int
) -> list[Pairing]:
    """Returns the matches of the `best` design's last checkpoints, a seed at a time.

    Each meets the `opponents` under the study's rules, then under each of the new `setups`, and
    then meets its own earlier checkpoints. No match has more than `games` games.
    """
    games, pairings = min(games, _MAX_LADDER_GAMES), list[Pairing]()
    for *earlier, last in best[:_MAX_BEST_DESIGN_SEEDS]:
        pairings += [Pairing(LADDER, last, name, games) for name in opponents]
        pairings += [Pairing(TRANSFER, last, name, games, s) for s in setups for name in opponents]
        pairings += [Pairing(LADDER, last, checkpoint, games) for checkpoint in earlier]
    return pairings


def league_round(
    designs: Sequence[Sequence[CheckpointId]],
    finalists: Sequence[int],
    opponents: Sequence[str],
    games: int,
) -> list[Pairing]:
    """Returns the matches of a league of all designs, in which each design's seeds take turns.

    `designs` are best first, each as its seeds' last checkpoints. Those whose ranks are in
    `finalists` all meet each other, and the fixed `opponents` too. A match has `games` games.
    """
    seeds = [itertools.cycle(checkpoints) for checkpoints in designs]
    pairs = league_pairs(len(designs), finalists)
    return [
        *(Pairing(LADDER, next(seeds[one]), next(seeds[other]), games) for one, other in pairs),
        *(Pairing(LADDER, next(seeds[i]), name, games) for name in opponents for i in finalists),
    ]


def unplayed(pairings: Iterable[Pairing], played: Mapping[MatchKey, int]) -> Iterator[Pairing]:
    """Yields the `pairings` that the games already `played` by each pair do not cover."""
    credit = dict(played)
    for pairing in pairings:
        if credit.get(pairing.key, 0) >= pairing.games:
            credit[pairing.key] -= pairing.games
        else:
            yield pairing


def _interleave(*rounds: Sequence[Pairing]) -> list[Pairing]:
    """Merges rounds so that each gets as many games as the others, for as long as it lasts."""
    turns = ([(n * each.games, each) for n, each in enumerate(pairings)] for pairings in rounds)
    return [pairing for _, pairing in heapq.merge(*turns, key=lambda turn: turn[0])]


@dataclass(frozen=True)
class RatingOptions:
    """Which rating matches to play."""

    leaders: int = DEFAULT_LEADERS  # designs
    opponents: Sequence[str] = ()  # fixed ones, beside the usual
    more_rounds: int = 0  # with none, only what is missing from the first round


@dataclass(eq=False)
class MatchSource(JobSource):
    """The jobs of a study's rating matches. There are none until `plan` is called."""

    store: MatchStore
    options: RatingOptions
    out: Path  # the folder in which the study's weights are looked for
    display: ProgressDisplay

    def __post_init__(self) -> None:
        self.games = Counter[str]()  # that this session has played, by purpose
        self.failures: list[str] = []  # the different reasons why matches could not be played
        self.running = 0  # matches
        self._study = study = self.store.study
        usual = *study.spec.default_opponents, *study.evaluation.opponents
        self._opponents = list(dict.fromkeys([RANDOM, *self.options.opponents, *usual]))
        self._queue: deque[Pairing] = deque()
        self._played = self.store.games_played()  # with those that are under way
        self._losses = Counter[MatchKey]()
        self._failed: set[Pairing] = set()
        self._notified_at = -math.inf

    @property
    def is_league(self) -> bool:
        return self._study.evaluation.league_games > 0

    @property
    def waiting(self) -> int:
        """The number of matches that have not been started."""
        return len(self._queue)

    def plan(self) -> None:
        """Fills the queue anew, for the designs that lead now or for a league of all."""
        pairings = self._league_round() if self.is_league else self._leaders_round()
        if rounds := self.options.more_rounds:  # the pairs that are behind go first
            endless = unplayed(itertools.cycle(pairings), self._played)
            self._queue = deque(itertools.islice(endless, rounds * len(pairings)))
        else:
            self._queue = deque(unplayed(pairings, self._played))

    def plan_playoff(self, players: Iterable[CheckpointId]) -> None:
        """Fills the queue with the matches that `players` lack in the study's play-off.

        A lone opponent gets an evaluation's games, and each of several gets a ladder's.
        """
        opponents, games = self.store.study.playoff, self._study.evaluation.games
        games = min(games, _MAX_LADDER_GAMES) if len(opponents) > 1 else games
        rivals = [*map(CheckpointId.or_baseline, opponents)]
        pairings = (
            Pairing(PLAYOFF, player, rival, games) for player in players for rival in rivals
        )
        self._queue = deque(
            p for p in pairings if not self._played[p.key] and p not in self._failed
        )

    def warm_up(self) -> list[MatchJob]:
        """Returns tiny matches that load the code of each opponent and of the first player."""
        is_ready = self.prepare(math.inf)  # which passes over players whose weights are gone
        player = self._agent(self._queue[0].player) if is_ready else self._opponents[0]
        game, evaluation = self._study.game, self._study.evaluation
        return [
            smoke_match_job(MatchJob(game, evaluation, player, opponent, 0, Phase.LADDER))
            for opponent in self._opponents
        ]

    def prepare(self, seconds_left: float) -> bool:
        while self._queue:
            try:
                self._prepared = self._job(self._queue[0])
                return True
            except InputError as error:  # weights may have been deleted to save room
                self.fail(self._queue.popleft(), str(error))
        return False

    def start(self, submit: Submit) -> JobHandle:
        submit(self._prepared)
        if time.monotonic() - self._notified_at >= _NOTIFY_SECONDS:
            what = "league" if self.is_league else "leaders on fresh games and the ladder"
            what = "play-off" if self._queue[0].purpose == PLAYOFF else what
            left = pluralize(self.waiting, "match", "matches")
            self.display.notify(f"Playing the {what}: up to {left} left.")
            self._notified_at = time.monotonic()
        pairing = self._queue.popleft()
        self._played[pairing.key] += pairing.games
        self.running += 1
        return _RunningMatch(self, pairing)

    def workers_wanted(self, limit: int) -> int:
        return min(limit, self.waiting)

    def save(self, pairing: Pairing, result: MatchResult) -> None:
        """Stores the `result` of `pairing`."""
        opponent, rules = str(pairing.opponent), self._rules(pairing)
        self.store.add(pairing.purpose, pairing.player, opponent, rules, result.results)
        self.games[pairing.purpose] += GameCounts.of(*result.results).games

    def put_back(self, pairing: Pairing, reason: str) -> None:
        """Queues a `pairing` again whose worker was lost, or fails it if that keeps happening."""
        self._losses[pairing.key] += 1
        if self._losses[pairing.key] < MAX_LOST_ATTEMPTS:
            self._played[pairing.key] -= pairing.games
            self._queue.appendleft(pairing)
        else:
            self.fail(pairing, reason)

    def fail(self, pairing: Pairing, failure: str) -> None:
        """Notes the `failure` of `pairing`, and shows it unless another match had the same."""
        self._failed.add(pairing)
        if failure not in self.failures:
            self.failures.append(failure)
            self.display.notify(f"{pairing.player} could not play {pairing.opponent}: {failure}")

    def _league_round(self) -> list[Pairing]:
        designs, finalists = self.store.league_designs()
        finals = [[CheckpointId(*final) for final in seeds] for seeds in designs]
        games = self._study.evaluation.league_games
        return league_round(finals, finalists, self.options.opponents, games)

    def _leaders_round(self) -> list[Pairing]:
        count, evaluation = self.options.leaders, self._study.evaluation
        leaders = [
            [[CheckpointId(trial, n) for n in numbers] for trial, numbers in seeds.items()]
            for seeds in self.store.leaders(count)
        ]
        if not leaders:
            return []
        games, opponent = evaluation.games, self._study.objective.opponent
        setups = self._unseen_setups(leaders[0][0][0])
        best = best_design_round(leaders[0], evaluation.opponents, setups, games)
        ladder = [p for p in ladder_round(leaders, self._opponents, games, count) if p not in best]
        return _interleave(confirmation_round(leaders, opponent, games), ladder, best)

    def _unseen_setups(self, checkpoint: CheckpointId) -> list[str]:
        """Returns the choices of the game's transfer setting that a trial was not trained on."""
        spec = self._study.spec
        if not (name := spec.transfer_setting):
            return []
        seen = {**self._study.evaluation.rules, **self.store.parameters(*checkpoint)}[name]
        choices = declared_settings(spec.rule_settings)[name].choices
        return [choice for choice in choices if choice != seen]

    def _job(self, pairing: Pairing) -> MatchJob:
        """Returns a pairing's job. Its seed depends on the pair's games so far, so it is fresh."""
        study, played = self._study, self._played[pairing.key]
        seed_text = f"{study.fingerprint['seed']} {tuple(pairing.key)} {played}"
        return MatchJob(
            game=study.game,
            evaluation=replace(study.evaluation, games=pairing.games, rules=self._rules(pairing)),
            player=self._agent(pairing.player),
            opponent=self._agent(pairing.opponent),
            seed=int.from_bytes(hashlib.sha256(seed_text.encode()).digest()[:6]),
            phase=Phase(pairing.purpose),
        )

    def _rules(self, pairing: Pairing) -> Values:
        rules, name = self._study.evaluation.rules, self._study.spec.transfer_setting
        return {**rules, name: pairing.setup} if name and pairing.setup else rules

    def _agent(self, player: CheckpointId | str) -> TrainedAgent | str:
        return player if isinstance(player, str) else self.store.load_agent(*player, self.out)


@dataclass
class _RunningMatch(JobHandle):
    source: MatchSource
    pairing: Pairing
    is_saved: bool = False

    def record(self, event: ResultEvent) -> None:
        if isinstance(event, MatchResult):
            self.source.save(self.pairing, event)
            self.is_saved = True

    def end(self, event: JobEnded) -> None:
        self.source.running -= 1
        if event.failure:
            self.source.fail(self.pairing, event.failure)

    def lose(self, reason: str) -> None:
        self.source.running -= 1
        if not self.is_saved:
            self.source.put_back(self.pairing, reason)
