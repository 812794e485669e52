"""Self-play of a user's compiled game, beside that of a built-in game of like size.

Breakthrough and minichess both have 5 × 5 squares and about ten legal moves. Each plays 256 games
at once, with 16 simulations a move, on a grid network of 4 × 16 and of 4 × 64.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from benchmarks.comparison import SPACES, Comparison, measure_rates
from engines.alphazero import SelfPlaySettings
from engines.alphazero.self_play import SelfPlay
from engines.alphazero.trainer import WorkCounter, new_model
from engines.games import spec_of
from engines.search import SearchSettings
from engines.settings import Values
from engines.stopwatch import no_progress
from explore.space.games import parse_game

_GAMES, _SIMULATIONS, _PLIES = 256, 16, 8


def compare() -> Iterator[Comparison]:
    """Yields the positions that each game searches in a CPU second."""
    breakthrough = parse_game(SPACES.parent / "examples" / "breakthrough" / "game.py")
    for filters in (16, 64):
        values = {"size": 5, "depth": 4, "filters": filters}
        own, built_in = measure_rates(*(_self_play(g, values) for g in (breakthrough, "minichess")))
        what = f"Breakthrough's positions a CPU second, on 4 × {filters}"
        yield Comparison(what, own, "minichess", built_in, min_ratio=0.8)


def _self_play(game: str, values: Values) -> Callable[[], int]:
    torch.manual_seed(0)
    spec, counter = spec_of(game), WorkCounter(no_progress)
    evaluate = new_model(spec, values).evaluator(counter)
    games = SelfPlay(
        spec.game(values),
        SelfPlaySettings(episodes=_GAMES, train_every=_PLIES),
        SearchSettings("gumbel", _SIMULATIONS),
        np.random.default_rng(0),
        games_at_once=_GAMES,
        typical_plies=1,  # so that all begin at once
    )

    def play() -> int:
        before = counter.work
        games.play(evaluate)
        return counter.work - before

    return play
