"""Replays "MCTS Experiments on the Voronoi Game" (Bouzy, Métivier and Pellier, 2011).

`python -m benchmarks.slides [GAMES]` prints our results beside theirs, as docs/voronoi.md has
them. GAMES is for each cell of their table, and each of their other pairings gets twice as many.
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


class Claim(NamedTuple):
    label: str
    player: str
    opponent: str
    percent: int
    sigma: float  # in points, as they state it


class Match(NamedTuple):
    player: str
    opponent: str
    games: int
    komi: float


def _plain(kind: str, simulations: int = 4000) -> str:
    """With no knowledge, and so with no special last move."""
    return f"{kind}:simulations={simulations},last_move=false"


_KINDS = ("uct", "rave", "lgp", "rlgp")
_RED_WINS = ((39, 30, 43, 46), (51, 56, 53, 51), (63, 63, 78, 75), (55, 63, 77, 80))  # of 100
_B, _AB = "b_uct:simulations=4000", "attack_b_uct:simulations=500"
_AGGRESSIVE = "aggressive_b_uct:simulations=500"
CLAIMS = (
    Claim("BCA over depth one", "bca", "depth_one", 60, 5),
    Claim("the same, with no last-move search for BCA", "bca:last_move=false", "depth_one", 60, 5),
    Claim("DB over UCT(1000)", "db", _plain("uct", 1000), 95, 2),
    Claim("DB over UCT(4000)", "db", _plain("uct"), 70, 3),
    Claim("B-UCT(4000) over UCT(4000)", _B, _plain("uct"), 85, 3),
    Claim("B-UCT(4000) against DB", _B, "db", 25, 3),
    Claim("aB-UCT(500) against DB", _AB, "db", 55, 5),
    Claim("AB-UCT(500) over aB-UCT(500)", _AGGRESSIVE, _AB, 71, 3),
    Claim("AB-UCT(500) over DB", _AGGRESSIVE, "db", 77, 3),
    Claim("AB-UCT(500) over UCT(500)", _AGGRESSIVE, _plain("uct", 500), 93, 2),
)


def play(match: Match) -> tuple[GameCounts, GameCounts]:
    """The player's games as Red, and as Blue."""
    player, opponent, games, komi = match
    played = explore.match("voronoi", player, opponent, games=games, rules={"komi": komi})
    red, blue = played["by_side"]
    return GameCounts(**red), GameCounts(**blue)


def beside(wins: int, games: int, percent: float, sigma: float) -> str:
    """Ours with its 95% interval. It is bold if the gap is more than both our errors explain."""
    (low, high), rate = wilson_interval(wins, games), wins / games
    ours = (high - rate if percent / 100 > rate else rate - low) / Z
    differs = abs(rate - percent / 100) > Z * math.hypot(ours, sigma / 100)
    shown = f"**{rate:.0%}**" if differs else f"{rate:.0%}"
    return f"{shown} ({100 * low:.0f}–{100 * high:.0f})"


def _readings(claim: Claim) -> list[tuple[str, str]]:
    """The slides do not say which moves a B-UCT's tree tries, so both ways are played."""
    pair = claim.player, claim.opponent
    player, opponent = (name + ",plans_in_tree=false" * ("b_uct" in name) for name in pair)
    return list(dict.fromkeys([pair, (player, opponent)]))


def lines(games: int) -> Iterator[str]:
    pairs = list(itertools.combinations_with_replacement(_KINDS, 2))[::-1]  # the slowest first
    table = [Match(_plain(a), _plain(b), games * (1 + (a != b)), _TABLE_KOMI) for a, b in pairs]
    rest = {
        claim: [Match(*pair, 2 * games, komi) for pair in _readings(claim) for komi in _KOMIS]
        for claim in CLAIMS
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
            ours = [beside(each, 2 * games, percent, sigma) for each in wins]
            yield f"| {label} | {percent}% | {' | '.join(ours)} |" + " |" * (
                len(headings) - len(ours)
            )


def _table(red_wins: Counter[tuple[str, str]], games: int) -> Iterator[str]:
    yield f"| Red's wins | {' | '.join(f'Blue: {kind}' for kind in _KINDS)} |"
    yield "|---|" + "---|" * len(_KINDS)
    for red, row in zip(_KINDS, _RED_WINS, strict=True):
        cells = (
            f"{won}%; {beside(red_wins[red, blue], games, won, math.sqrt(won * (100 - won)) / 10)}"
            for blue, won in zip(_KINDS, row, strict=True)
        )
        yield f"| {red} | {' | '.join(cells)} |"
    yield "\n| both colours | theirs | ours |\n|---|---|---|"
    for kind in ("rave", "lgp"):
        wins = red_wins[kind, "uct"] + games - red_wins["uct", kind]
        yield f"| {kind.upper()} over UCT | 60% | {beside(wins, 2 * games, 60, 3)} |"


if __name__ == "__main__":
    for line in lines(int(sys.argv[1]) if sys.argv[1:] else GAMES):
        print(line, flush=True)
