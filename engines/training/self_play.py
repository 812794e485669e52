"""Plays training games, and turns each move into a sample."""

from typing import NamedTuple

import numpy as np

from engines import ragged
from engines.arrays import Array, Floats, Indices
from engines.search.puct import Evaluator, Puct, RootNoise
from engines.training.replay import Samples, joined
from engines.training.settings import SelfPlaySettings


class Episodes(NamedTuple):
    samples: Samples
    outcomes: Array  # [games], for side 0


def self_play(
    search: Puct, evaluate: Evaluator, settings: SelfPlaySettings, rng: np.random.Generator
) -> Episodes:
    game = search.game
    noise = RootNoise(settings.noise_fraction, settings.noise_alpha, rng)
    states = game.start(settings.episodes, rng)
    plies, episodes = [], []
    while True:
        sides, outcomes = game.status(states)
        live = np.flatnonzero(np.isnan(outcomes))[: search.trees]
        if len(live) == 0:
            break
        roots, visits, _ = search.search(states[live], evaluate, noise)
        policies = _policies(visits, roots.offsets, settings.temperature)
        moves = roots.moves[ragged.sample(policies, roots.offsets, rng)]
        states[live] = game.play(roots.states, moves)
        signs = (1 - 2 * sides[live]).astype(np.float32)
        plies.append(Samples(roots.states, np.diff(roots.offsets), policies, signs))
        episodes.append(live)
    samples = joined(plies)
    samples.values[:] *= outcomes[np.concatenate(episodes)]
    return Episodes(samples, outcomes)


def _policies(visits: Floats, offsets: Indices, temperature: float) -> Floats:
    """π ∝ N^(1/τ). Dividing by the largest count first keeps the power finite."""
    exponent = 1 / temperature if temperature else np.inf
    weights = (visits / ragged.maxima(visits, offsets)).astype(float) ** exponent
    return ragged.normalised(weights, offsets).astype(np.float32)
