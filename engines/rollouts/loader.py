"""Makes a rollout player from its parameters."""

import numpy as np

from engines.agent_spec import Loaded
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.players import Player
from engines.protocol import Evaluation
from engines.rollouts.player import Simulator, compiled_simulator, rollout_player
from engines.rollouts.settings import BackendSettings, RolloutSettings
from engines.settings import Values, pick
from engines.stopwatch import Pulse


def load(spec: GameSpec, parameters: Values, weights: bytes) -> Loaded:
    """Its pulse counts simulated games."""
    games = pick(RolloutSettings, parameters).simulated_games

    def player(game: Game, test: Evaluation, rng: np.random.Generator, pulse: Pulse) -> Player:
        return rollout_player(game, simulator(spec, game, parameters, rng, pulse), games, rng)

    return player


def simulator(
    spec: GameSpec, game: Game, parameters: Values, rng: np.random.Generator, pulse: Pulse
) -> Simulator:
    batch_size, chosen = (
        pick(RolloutSettings, parameters).batch_size,
        pick(BackendSettings, parameters),
    )
    if chosen.backend == "compiled":
        return compiled_simulator(game, batch_size, rng, pulse)
    from engines.nets.device import best_device  # PyTorch is slow to import
    from engines.rollouts.tensor import TensorSimulator

    place = best_device(chosen.device).place
    return TensorSimulator(spec.tensor_game(game, place), place, batch_size, rng, pulse)
