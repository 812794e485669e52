"""Times random checkers games on the tensor engine, at batch 5,000 and at batch 1."""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.comparison import Comparison, measure_rates
from engines.baselines.players import make_simulator
from engines.games.checkers import CHECKERS
from engines.settings import Values
from engines.stopwatch import no_progress


def compare() -> Iterator[Comparison]:
    """Yields the batched rate beside the unbatched one, and beside the compiled engine's."""
    batched, alone, compiled = measure_rates(
        _games("tensor", batch_size=5000, games=25_000),
        _games("tensor", batch_size=1, games=25),
        _games("compiled", batch_size=5000, games=100_000),
    )
    what = "Checkers games a CPU second on the tensor engine, at batch 5,000"
    yield Comparison(what, batched, "batch 1", alone, min_ratio=100)
    yield Comparison(what, batched, "the compiled engine", compiled)


def _games(backend: str, batch_size: int, games: int) -> Callable[[], int]:
    game, rng = CHECKERS.game({}), np.random.default_rng(0)
    values: Values = {"backend": backend, "batch_size": batch_size}
    simulate = make_simulator(CHECKERS, game, values, rng, no_progress)

    def play() -> int:
        simulate(game.start(1, rng), np.array([games]))
        return games

    return play
