"""Which games would tell most about a study: confirmation, a ladder and a portrait, or a league."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from engines.games.spec import GameSpec
from engines.jobs import Evaluation
from engines.player_specs import RANDOM
from engines.settings import Value
from explore.store.matches import MatchKey
from measure.league import league_pairs
from measure.results import CONFIRMATION, LADDER, TRANSFER, player_name

DEFAULT_LEADERS = 5
_CONFIRMATIONS = 4  # of each design in a round, each as long as an evaluation
_MOST_SEEDS = 8  # of a design
_LADDER_GAMES = 40
_PORTRAIT_SEEDS = 3


class CheckpointId(NamedTuple):
    trial: int
    checkpoint: int

    def __str__(self) -> str:
        return player_name(*self)


class Pairing(NamedTuple):
    purpose: str
    player: CheckpointId
    opponent: CheckpointId | str
    games: int
    setup: Value | None = None  # as in its Meeting

    @property
    def key(self) -> MatchKey:
        return MatchKey(self.purpose, str(self.player), str(self.opponent), self.setup)


DesignCheckpoints = Sequence[
    Sequence[CheckpointId]
]  # for each of its seeds, the checkpoints in order


def ladder_opponents(game: GameSpec, evaluation: Evaluation, more: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([RANDOM, *more, *game.default_opponents, *evaluation.opponents]))


def confirmation_round(
    leaders: Sequence[DesignCheckpoints], opponent: str, games: int
) -> list[Pairing]:
    """A round. Each design's seeds take equal turns, and every design plays before any replays."""
    turns = []
    for rank, seeds in enumerate(leaders):
        finals = [checkpoints[-1] for checkpoints in seeds[:_MOST_SEEDS]]
        finals *= max(1, _CONFIRMATIONS // len(finals))
        turns += [(turn // len(seeds), rank, final) for turn, final in enumerate(finals)]
    return [Pairing(CONFIRMATION, final, opponent, games) for *_, final in sorted(turns)]


def ladder_round(
    leaders: Sequence[DesignCheckpoints], opponents: Sequence[str], games: int, most: int
) -> list[Pairing]:
    """A round, for so many trials: a seed of each design, then second seeds.

    Each checkpoint meets each fixed opponent and a checkpoint of the next trial. The better a
    trial, the sooner it meets them all, so a round that is cut short still makes a ladder.
    """
    trials = [*filter(None, itertools.chain(*itertools.zip_longest(*leaders)))][:most]
    turns = []
    for rank, checkpoints in enumerate(trials):
        # Last first. Each meets the one before it, so the chain runs through all strengths.
        peers = itertools.cycle([*reversed(trials[(rank + 1) % len(trials)])])
        next(peers)
        for player, peer in zip(reversed(checkpoints), peers, strict=False):
            rivals: list[CheckpointId | str] = [
                *opponents[:2],
                *[peer] * (peer != player),
                *opponents[2:],
            ]
            turns += [(rank + turn, player, rival) for turn, rival in enumerate(rivals)]
    turns.sort(key=lambda turn: turn[0])
    return [Pairing(LADDER, player, rival, min(games, _LADDER_GAMES)) for _, player, rival in turns]


def best_design_round(
    best: DesignCheckpoints, opponents: Sequence[str], setups: Sequence[Value], games: int
) -> list[Pairing]:
    """A round for the best design, a seed at a time.

    Its last checkpoint meets the study's opponents, on its own terms and then on each of these
    new ones, and then its earlier checkpoints.
    """
    games, fixtures = min(games, _LADDER_GAMES), list[Pairing]()
    for *earlier, last in best[:_PORTRAIT_SEEDS]:
        fixtures += [Pairing(LADDER, last, name, games) for name in opponents]
        fixtures += [Pairing(TRANSFER, last, name, games, s) for s in setups for name in opponents]
        fixtures += [Pairing(LADDER, last, place, games) for place in earlier]
    return fixtures


def league_round(
    designs: Sequence[Sequence[CheckpointId]],
    finalists: Sequence[int],
    guests: Sequence[str],
    games: int,
) -> list[Pairing]:
    """A round for all designs, given best first with each seed's last checkpoint.

    Seeds take turns. The finalists also meet the fixed opponents that are guests.
    """
    turns, pairs = (
        [itertools.cycle(seeds) for seeds in designs],
        league_pairs(len(designs), finalists),
    )
    return [
        *(Pairing(LADDER, next(turns[one]), next(turns[other]), games) for one, other in pairs),
        *(Pairing(LADDER, next(turns[rank]), name, games) for name in guests for rank in finalists),
    ]


def unplayed(fixtures: Iterable[Pairing], played: Mapping[MatchKey, int]) -> Iterator[Pairing]:
    """What is left of them, given the games that each pair has played."""
    credit = dict(played)
    for fixture in fixtures:
        if credit.get(fixture.key, 0) >= fixture.games:
            credit[fixture.key] -= fixture.games
        else:
            yield fixture


def interleaved(*queues: Sequence[Pairing]) -> list[Pairing]:
    """So that each gets as many games as the others, for as long as it lasts."""
    turns = ([(n * each.games, each) for n, each in enumerate(queue)] for queue in queues)
    return [fixture for _, fixture in heapq.merge(*turns, key=lambda turn: turn[0])]
