"""Measures the draft's depth, and its flat head beside its relevance head.

`python -m benchmarks.heads [FOLDER]` prints the tables. The study that it trains is kept in that
folder, so a second call only plays its games again.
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
from benchmarks.comparison import SPACES, restart_as_worker
from engines.events import GameCounts
from measure.elo import PairResult, fit_elo
from measure.intervals import Z, mean_over_seeds, t_quantile, wilson_interval
from measure.node import this_node

HEADS = ("relevance", "flat")
PRIOR_DRAWS = 2
_SPACE = SPACES / "draft-strong.yaml"
_ANCHOR, _UCT = "greedy", "uct:simulations=1000"
_ELO_GAMES, _GAMES = 400, 1000


class DraftMatch(NamedTuple):
    """A match to play. `options` are further arguments of `explore.match`."""

    player: str
    opponent: str
    games: int
    options: Mapping[str, Any] = {}


def play(match: DraftMatch, seed: int) -> tuple[GameCounts, GameCounts]:
    """Plays `match`, and returns the player's results as First and as Second."""
    found = explore.match("draft", *match[:2], games=match.games, seed=seed, **match.options)
    first, second = found["by_side"]
    return GameCounts(**first), GameCounts(**second)


def totals(pool: Executor, matches: Sequence[DraftMatch]) -> list[GameCounts]:
    """Plays `matches`, each with its own decks, and returns each one's counts over both sides."""
    played = pool.map(play, matches, itertools.count())
    return [GameCounts(*map(sum, zip(*sides, strict=True))) for sides in played]


def markdown_table(*rows: Sequence[str]) -> str:
    """Formats `rows` as a table whose heading is the first row."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""])


def _rate(wins: int, games: int) -> str:
    low, high = wilson_interval(wins, games)
    return f"{wins / games:.1%} ({100 * low:.1f}–{100 * high:.1f})"


def depth_table(pool: Executor) -> str:
    """Returns a table of how baselines of rising strength fare against each other."""
    pairs = [("random", "random", 40_000), (_ANCHOR, "random", 2000)]
    pairs += [(_UCT, "uct:simulations=100", 2000), (_UCT, _ANCHOR, 2000)]
    rows: list[Sequence[str]] = [("player", "opponent", "games", "wins", "as First", "as Second")]
    played = pool.map(play, [DraftMatch(*pair) for pair in pairs], itertools.count())
    for (player, opponent, games), (first, second) in zip(pairs, played, strict=True):
        both = _rate(first.wins + second.wins, games)
        sides = (_rate(side.wins, side.games) for side in (first, second))
        rows.append((f"`{player}`", f"`{opponent}`", f"{games:,}", both, *sides))
    return markdown_table(*rows)


class HeadStudy:
    """A study that trains both heads. Creating it runs whatever trials are still missing."""

    def __init__(self, folder: Path) -> None:
        db, space = folder / "studies.db", explore.load_space(_SPACE)
        self._where = {"db": db, "out": folder, "study": (name := space.name)}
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
        """Yields a table row with each head's Elo, and one with their difference.

        An interval combines Student's interval for the seeds with the posterior's for the games.
        """
        trained = [agent for head in HEADS for agent in self._agents[head]]
        pairs = list(itertools.combinations([*trained, _ANCHOR, "random"], 2))
        matches = [DraftMatch(*pair, _ELO_GAMES, self._options()) for pair in pairs]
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
            dof = (seeds - 1) * variances.sum() ** 2 / np.square(variances).sum()  # Welch's
            of_seeds = t_quantile(dof) * math.sqrt(variances.sum())
            half_width = math.hypot(of_seeds, Z * math.sqrt(weights @ covariance @ weights))
            return f"{weights @ elos:+.0f} ± {half_width:.0f}".replace("-", "−")

        for head, signs, own in zip(HEADS, [(1, 0), (0, 1)], by_head, strict=True):
            cost = self._trials[head][["train_seconds", "played"]].astype(float).mean()
            each = ", ".join(f"{elo:+.0f}".replace("-", "−") for elo in sorted(own))
            yield head, *(f"{x:,.0f}" for x in cost), rating(*signs), each
        yield "the difference", "", "", rating(1, -1), ""

    def unseen(self, pool: Executor) -> str:
        """Returns a table of each head's win rates as unseen characters enter the decks."""
        columns = [("random", "@0", 0), *itertools.product(["random", _ANCHOR], [""], [0, 5, 15])]
        rows: list[Sequence[str]] = [("wins against", "unseen in a deck", *HEADS)]
        for opponent, checkpoint, newcomers in columns:
            options = self._options(newcomers=newcomers)
            cells = []
            for agents in self._agents.values():
                matches = [
                    DraftMatch(agent + checkpoint, opponent, _GAMES, options) for agent in agents
                ]
                rates = np.array([[counts.wins / _GAMES] for counts in totals(pool, matches)])
                (mean,), (half_width,) = mean_over_seeds(rates, rates * (1 - rates) / _GAMES)
                cells.append(f"{mean:.1%} ± {100 * half_width:.1f} (worst {rates.min():.1%})")
            label = f"`{opponent}`, untrained" if checkpoint else f"`{opponent}`"
            rows.append((label, str(newcomers), *cells))
        return markdown_table(*rows)


def tables(folder: Path) -> Iterator[str]:
    """Trains the study in `folder`, plays all the matches, and yields the tables."""
    study = HeadStudy(folder)
    with ProcessPoolExecutor(this_node().default_workers, get_context("spawn")) as pool:
        yield depth_table(pool)
        heading = "head", "training (s)", "self-play games", "Elo", "each seed"
        yield markdown_table(heading, *study.elo(pool))
        yield study.unseen(pool)


if __name__ == "__main__":
    restart_as_worker()
    for text in tables(Path(sys.argv[1] if sys.argv[1:] else "out/heads")):
        print(text, flush=True)
