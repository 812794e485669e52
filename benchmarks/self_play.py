"""Self-play with games at every stage, beside the forward pass alone on its own batches."""

from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.comparison import SPACES, Comparison, measure_rates
from engines.alphazero import SelfPlaySettings
from engines.alphazero.self_play import SelfPlay
from engines.arrays import Buffers
from engines.games.game import Positions
from engines.games.hive import HIVE
from engines.nets import NetworkSettings
from engines.nets.model import CPU, untrained_model
from engines.search import SearchSettings
from engines.search.evaluators import NetworkOutput
from engines.settings import Values, settings_from
from engines.stopwatch import no_progress
from explore import load_space

_GRID: Values = {"depth": 4, "filters": 32, "episodes": 64, "max_plies": 29, "train_every": 2}
_ROUNDS = 201  # each is short, so that both sides meet the same noise


def compare() -> Iterator[Comparison]:
    """Yields self-play's speed beside the bare forward pass, for three designs."""
    for search in ("puct", "gumbel"):
        yield _compare(f"4 × 32 grid, {search}", {**_GRID, "search": search})._replace(
            min_ratio=0.85
        )
    yield _compare("hive-fast", load_space(SPACES / "hive-fast.yaml").grid.fixed)


def _compare(name: str, values: Values) -> Comparison:
    torch.manual_seed(0)
    settings = settings_from(SelfPlaySettings, values)
    search_settings = settings_from(SearchSettings, values)
    model = untrained_model(HIVE.encoding(values), settings_from(NetworkSettings, values), CPU)
    evaluate, forward = model.evaluator(no_progress), model.network.for_play()
    plies = HIVE.typical_plies(values)
    games = SelfPlay(
        HIVE.game(values),
        settings,
        search_settings,
        np.random.default_rng(0),
        games_at_once=CPU.games_at_once,
        typical_plies=plies,
    )
    batches = []

    def keeping_batches(positions: Positions) -> NetworkOutput:
        batches.append(model.encoding.encode(positions, Buffers()))
        return evaluate(positions)

    for _ in range(plies):  # the pool fills, and settles
        batches.clear()
        games.play(keeping_batches)
    full_batches = [batch for batch in batches if batch.rows[-1] > settings.episodes // 2]

    def self_play() -> int:
        games.play(evaluate)
        return settings.train_every * settings.episodes * search_settings.simulations

    @torch.inference_mode()
    def bare() -> int:
        return sum(len(forward(batch, no_progress)[1]) for batch in full_batches)

    ours, theirs = measure_rates(self_play, bare, rounds=_ROUNDS)
    return Comparison(f"Self-play simulations a CPU second, {name}", ours, "bare forward", theirs)
