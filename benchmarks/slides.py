"""Replays "MCTS Experiments on the Voronoi Game" (Bouzy, Métivier and Pellier, 2011).

`python -m benchmarks.slides [GAMES]` prints our results beside theirs. GAMES is for each cell of
their table, and each of their other pairings gets twice as many.

No one setting matches all their results, and no default is set to match one. The gaps have these
known causes:

- RAVE is level with UCT at equal exploration. It gains as much as theirs if only RAVE has
  `exploration=0.25`.
- Most of BCA's extra lead over depth one is our search of the last move.
- DB's lead over UCT(4000) depends on UCT's settings, and falls to their 70% with a 15 × 15 grid and
  `exploration=0.25`.
- At komi −0.08 DB hardly ever loses as Red, so results against it agree at only one end of their
  range of komi. Red's advantage also pulls AB-UCT against aB-UCT towards 50%.
- B-UCT's 25% against DB matches only `plans_in_tree=false`, which then misses their 85% over UCT.
"""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import explore
from engines.events import GameCounts
from measure.intervals import Z, wilson_interval
from measure.node import this_node

GAMES = 200
_TABLE_KOMI, _KOMIS = -0.08, (-0.08, -0.04)  # for the rest they give only this range


class PublishedResult(NamedTuple):
    """A win rate that the slides give for `player` against `opponent`."""

    label: str
    player: str
    opponent: str
    percent: int
    sigma: float  # in points, as they state it


class VoronoiMatch(NamedTuple):
    """A match to play, with alternating colours."""

    player: str
    opponent: str
    games: int
    komi: float


def _plain(kind: str, simulations: int = 4000) -> str:
    """Names a search player with no knowledge, and so with no search of the last move."""
    return f"{kind}:simulations={simulations},last_move=false"


_KINDS = ("uct", "rave", "lgp", "rlgp")
_RED_WINS = ((39, 30, 43, 46), (51, 56, 53, 51), (63, 63, 78, 75), (55, 63, 77, 80))  # of 100
_B, _AB = "b_uct:simulations=4000", "attack_b_uct:simulations=500"
_AGGRESSIVE = "aggressive_b_uct:simulations=500"
PUBLISHED = (
    PublishedResult("BCA over depth one", "bca", "depth_one", 60, 5),
    PublishedResult(
        "the same, with no last-move search for BCA", "bca:last_move=false", "depth_one", 60, 5
    ),
    PublishedResult("DB over UCT(1000)", "db", _plain("uct", 1000), 95, 2),
    PublishedResult("DB over UCT(4000)", "db", _plain("uct"), 70, 3),
    PublishedResult("B-UCT(4000) over UCT(4000)", _B, _plain("uct"), 85, 3),
    PublishedResult("B-UCT(4000) against DB", _B, "db", 25, 3),
    PublishedResult("aB-UCT(500) against DB", _AB, "db", 55, 5),
    PublishedResult("AB-UCT(500) over aB-UCT(500)", _AGGRESSIVE, _AB, 71, 3),
    PublishedResult("AB-UCT(500) over DB", _AGGRESSIVE, "db", 77, 3),
    PublishedResult("AB-UCT(500) over UCT(500)", _AGGRESSIVE, _plain("uct", 500), 93, 2),
)


def play(match: VoronoiMatch) -> tuple[GameCounts, GameCounts]:
    """Plays `match`, and returns the player's results as Red and as Blue."""
    player, opponent, games, komi = match
    played = explore.match("voronoi", player, opponent, games=games, rules={"komi": komi})
    red, blue = played["by_side"]
    return GameCounts(**red), GameCounts(**blue)


def format_rate(wins: int, games: int, percent: float, sigma: float) -> str:
    """Formats our win rate with its 95% interval.

    It is bold if it differs from their `percent` by more than our error and their `sigma` explain.
    """
    (low, high), rate = wilson_interval(wins, games), wins / games
    ours = (high - rate if percent / 100 > rate else rate - low) / Z
    differs = abs(rate - percent / 100) > Z * math.hypot(ours, sigma / 100)
    shown = f"**{rate:.0%}**" if differs else f"{rate:.0%}"
    return f"{shown} ({100 * low:.0f}–{100 * high:.0f})"


def _variants(result: PublishedResult) -> list[tuple[str, str]]:
    """Returns the pairs to play: both readings of B-UCT's tree, which the slides leave open."""
    pair = result.player, result.opponent
    player, opponent = (f"{n},plans_in_tree=false" if "b_uct" in n else n for n in pair)
    return list(dict.fromkeys([pair, (player, opponent)]))


def table_lines(games: int) -> Iterator[str]:
    """Plays all the matches, and yields the lines of Markdown tables."""
    pairs = list(itertools.combinations_with_replacement(_KINDS, 2))[::-1]  # the slowest first
    table = [
        VoronoiMatch(_plain(a), _plain(b), games * (1 + (a != b)), _TABLE_KOMI) for a, b in pairs
    ]
    rest = {
        result: [
            VoronoiMatch(*pair, 2 * games, komi) for pair in _variants(result) for komi in _KOMIS
        ]
        for result in PUBLISHED
    }
    with ProcessPoolExecutor(this_node().default_workers) as pool:
        results = pool.map(play, itertools.chain(table, *rest.values()))
        red_wins = Counter[tuple[str, str]]()
        for first, second in pairs:
            as_red, as_blue = next(results)
            red_wins[first, second] += as_red.wins
            red_wins[second, first] += as_blue.losses
        yield from _table(red_wins, games)
        headings = [f"{way}komi {komi}" for way in ("", "every point, ") for komi in _KOMIS]
        yield f"\n| | theirs | {' | '.join(headings)} |\n|---|---|{'---|' * len(headings)}"
        for (label, _, _, percent, sigma), matches in rest.items():
            wins = [sum(side.wins for side in next(results)) for _ in matches]
            ours = [format_rate(each, 2 * games, percent, sigma) for each in wins]
            yield f"| {label} | {percent}% | {' | '.join(ours)} |" + " |" * (
                len(headings) - len(ours)
            )


def _table(red_wins: Counter[tuple[str, str]], games: int) -> Iterator[str]:
    yield f"| Red's wins | {' | '.join(f'Blue: {kind}' for kind in _KINDS)} |"
    yield "|---|" + "---|" * len(_KINDS)
    for red, row in zip(_KINDS, _RED_WINS, strict=True):
        cells = []
        for blue, won in zip(_KINDS, row, strict=True):
            sigma = math.sqrt(won * (100 - won)) / 10
            cells.append(f"{won}%; {format_rate(red_wins[red, blue], games, won, sigma)}")
        yield f"| {red} | {' | '.join(cells)} |"
    yield "\n| both colours | theirs | ours |\n|---|---|---|"
    for kind in ("rave", "lgp"):
        wins = red_wins[kind, "uct"] + games - red_wins["uct", kind]
        yield f"| {kind.upper()} over UCT | 60% | {format_rate(wins, 2 * games, 60, 3)} |"


if __name__ == "__main__":
    for line in table_lines(int(sys.argv[1]) if sys.argv[1:] else GAMES):
        print(line, flush=True)
