"""The draft's figures in docs/draft.md: its depth, and the flat head beside the relevance head.

`python -m benchmarks.heads [FOLDER]` prints their tables. The two studies that it trains are kept
in that folder, so a second call only plays their games again.
"""

import itertools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import explore
from benchmarks.comparison import SPACES, as_a_worker
from engines.events import GameCounts
from measure.elo import PairResult, fit_elo
from measure.intervals import Z, t_quantile, wilson_interval
from measure.node import this_node
from measure.ranking import mean_over_seeds

HEADS = ("relevance", "flat")
PRIOR_DRAWS = 2
_SPACE = SPACES / "draft-heads.yaml"
_STUDIES: dict[str, dict[str, object]] = {
    "equal-cost": {},
    "equal-games": {"budget": {"iterations": 100}},
}
_ANCHOR, _UCT = "greedy", "uct:simulations=1000"
_ELO_GAMES, _GAMES = 400, 1000


class Match(NamedTuple):
    player: str
    opponent: str
    games: int
    options: Mapping[str, Any] = {}


def play(match: Match, seed: int) -> tuple[GameCounts, GameCounts]:
    """The player's games as First, and as Second."""
    found = explore.match("draft", *match[:2], games=match.games, seed=seed, **match.options)
    first, second = found["by_side"]
    return GameCounts(**first), GameCounts(**second)


def totals(pool: Executor, matches: Sequence[Match]) -> list[GameCounts]:
    """Each match has its own decks."""
    played = pool.map(play, matches, itertools.count())
    return [GameCounts(*map(sum, zip(*sides, strict=True))) for sides in played]


def table(*rows: Sequence[str]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""])


def _rate(wins: int, games: int) -> str:
    low, high = wilson_interval(wins, games)
    return f"{wins / games:.1%} ({100 * low:.1f}–{100 * high:.1f})"


def depth(pool: Executor) -> str:
    pairs = [("random", "random", 40_000), (_ANCHOR, "random", 2000)]
    pairs += [(_UCT, "uct:simulations=100", 2000), (_UCT, _ANCHOR, 2000)]
    rows: list[Sequence[str]] = [("player", "opponent", "games", "wins", "as First", "as Second")]
    played = pool.map(play, [Match(*pair) for pair in pairs], itertools.count())
    for (player, opponent, games), (first, second) in zip(pairs, played, strict=True):
        both = _rate(first.wins + second.wins, games)
        sides = (_rate(side.wins, side.games) for side in (first, second))
        rows.append((f"`{player}`", f"`{opponent}`", f"{games:,}", both, *sides))
    return table(*rows)


class Study:
    """One of the two, run as far as it has not been."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, db = name, folder / "studies.db"
        self._where = {"db": db, "out": folder, "study": name}
        space = explore.load_space(_SPACE, {"name": name, **_STUDIES[name]})
        self._roster_size = space.evaluation.rules["roster_size"]
        if explore.run(space, db=db, out=folder, rating=0)["complete"] < space.runs:
            sys.exit(f"Study {name} is not complete, so its heads cannot be compared.")
        trials, iterations = (
            explore.export(t, db=db, study=name) for t in ("trials", "iterations")
        )
        trials["played"] = trials.trial.map(iterations.groupby("trial").games.sum())
        self._trials = {head: trials[trials["head"] == head] for head in HEADS}
        self._agents = {h: [f"trial:{n}" for n in own.trial] for h, own in self._trials.items()}

    def _options(self, **changes: int) -> dict[str, Any]:
        return self._where | {"rules": {"roster_size": self._roster_size, **changes}}

    def elo(self, pool: Executor) -> Iterator[tuple[str, ...]]:
        """An interval has Student's for the seeds, and the posterior's for the games."""
        trained = [agent for head in HEADS for agent in self._agents[head]]
        pairs = list(itertools.combinations([*trained, _ANCHOR, "random"], 2))
        matches = [Match(*pair, _ELO_GAMES, self._options()) for pair in pairs]
        pairings = (
            PairResult(*pair, *t) for pair, t in zip(pairs, totals(pool, matches), strict=True)
        )
        elos, covariance = fit_elo(pairings, _ANCHOR, prior_draws=PRIOR_DRAWS).above(
            _ANCHOR, trained
        )
        by_head = elos.reshape(len(HEADS), -1)
        seeds = by_head.shape[1]

        def rating(*signs: int) -> str:
            weights = np.repeat(signs, seeds) / seeds
            variances = np.square(signs) * by_head.var(1, ddof=1) / seeds
            freedom = (seeds - 1) * variances.sum() ** 2 / np.square(variances).sum()  # Welch's
            of_seeds = t_quantile(freedom) * math.sqrt(variances.sum())
            radius = math.hypot(of_seeds, Z * math.sqrt(weights @ covariance @ weights))
            return f"{weights @ elos:+.0f} ± {radius:.0f}".replace("-", "−")

        for head, signs, own in zip(HEADS, [(1, 0), (0, 1)], by_head, strict=True):
            cost = self._trials[head][["train_seconds", "played"]].astype(float).mean()
            each = ", ".join(f"{elo:+.0f}".replace("-", "−") for elo in sorted(own))
            yield self.name, head, *(f"{x:,.0f}" for x in cost), rating(*signs), each
        yield self.name, "the difference", "", "", rating(1, -1), ""

    def unseen(self, pool: Executor) -> str:
        columns = [("random", "@0", 0), *itertools.product(["random", _ANCHOR], [""], [0, 5, 15])]
        rows: list[Sequence[str]] = [("wins against", "unseen in a deck", *HEADS)]
        for opponent, checkpoint, newcomers in columns:
            options = self._options(newcomers=newcomers)
            cells = []
            for agents in self._agents.values():
                matches = [Match(agent + checkpoint, opponent, _GAMES, options) for agent in agents]
                rates = np.array([[tally.wins / _GAMES] for tally in totals(pool, matches)])
                (mean,), (radius,) = mean_over_seeds(rates, rates * (1 - rates) / _GAMES)
                cells.append(f"{mean:.1%} ± {100 * radius:.1f} (worst {rates.min():.1%})")
            rows.append((f"`{opponent}`{', untrained' * bool(checkpoint)}", str(newcomers), *cells))
        return table(*rows)


def tables(folder: Path) -> Iterator[str]:
    studies = [Study(name, folder) for name in _STUDIES]
    with ProcessPoolExecutor(this_node().default_workers, get_context("spawn")) as pool:
        yield depth(pool)
        heading = "study", "head", "training (s)", "self-play games", "Elo", "each seed"
        yield table(heading, *(row for study in studies for row in study.elo(pool)))
        yield studies[0].unseen(pool)


if __name__ == "__main__":
    as_a_worker()
    for text in tables(Path(sys.argv[1] if sys.argv[1:] else "out/heads")):
        print(text, flush=True)
