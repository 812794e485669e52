"""Whole self-play games, beside the network's forward pass alone on batches of the same size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from benchmarks.comparison import SPACES, Comparison, rates
from engines.buffers import Buffers
from engines.games.hive import HIVE
from engines.nets.device import CPU
from engines.nets.model import untrained_model
from engines.nets.settings import NetworkSettings
from engines.players import random_player
from engines.search.settings import SearchSettings
from engines.settings import Values, pick
from engines.stopwatch import no_pulse
from engines.training.self_play import SelfPlay
from engines.training.settings import SelfPlaySettings
from explore import load_space

_GRID: Values = {"depth": 4, "filters": 32, "episodes": 64, "max_plies": 29}


def compare() -> Iterator[Comparison]:
    for search in ("puct", "gumbel"):
        yield _compare(f"4 × 32 grid, {search}", {**_GRID, "search": search})._replace(least=0.85)
    yield _compare("hive-fast", load_space(SPACES / "hive-fast.yaml").grid.fixed)


def _compare(name: str, values: Values) -> Comparison:
    torch.manual_seed(0)
    game, rng, playing = HIVE.game(values), np.random.default_rng(0), pick(SelfPlaySettings, values)
    model = untrained_model(HIVE.encoding(values), pick(NetworkSettings, values), CPU)
    searching = pick(SearchSettings, values)
    games = SelfPlay(
        game,
        replace(playing, train_every=0),
        searching,
        rng,
        games_at_once=CPU.games_at_once,
        typical_plies=HIVE.typical_plies(values),
    )

    def self_play() -> int:
        return games.play(model.evaluator(no_pulse)).plies * searching.simulations

    states, choose = game.start(playing.episodes, rng), random_player(game, rng)
    batches = []
    while len(states := states[np.isnan(game.status(states)[1])]):
        batches.append(model.encoding.encode(game.positions(states), Buffers()))
        states = game.play(states, choose(states))
    forward = model.network.for_play()

    @torch.inference_mode()
    def bare() -> int:
        return sum(len(forward(batch, no_pulse)[1]) for batch in batches for _ in range(10))

    ours, theirs = rates(self_play, bare)
    return Comparison(f"Self-play simulations a CPU second, {name}", ours, "bare forward", theirs)
