"""One trial of a rollout player. There is nothing to train, so it only plays its evaluation."""

import numpy as np

from engines.agents import Loaded
from engines.arena import Examination
from engines.arrays import Moves, States
from engines.events import Checkpoint, Emit, Job, Phase
from engines.games import GAMES
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.players import Player
from engines.protocol import Evaluation
from engines.rollouts.player import Simulator, compiled_simulator, rollout_player
from engines.rollouts.settings import BackendSettings, RolloutSettings
from engines.settings import Values, pick
from engines.stopwatch import Pulse, Stopwatch

_ONLY_CHECKPOINT = 1  # 0 would mean untrained


def run(job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
    spec, rng = GAMES[job.game], np.random.default_rng(job.seed)
    test = Examination(spec.game(job.evaluation.rules), job.evaluation, job.opening_seed)
    player = load(spec, job.parameters, b"")(test.game, job.evaluation, rng, stopwatch.pulse)

    def timed_player(states: States) -> Moves:
        stopwatch.enter(Phase.THINK)
        moves = player(states)
        stopwatch.enter(Phase.EVALUATE)
        stopwatch.pulse(len(moves))
        return moves

    stopwatch.checkpoint = _ONLY_CHECKPOINT
    stopwatch.enter(Phase.EVALUATE)
    results = test.results(timed_player, rng, stopwatch.pulse)
    emit(Checkpoint(_ONLY_CHECKPOINT, 0, 0, train_seconds=0, results=results, weights=b""))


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
    from engines.nets.device import find_device  # PyTorch is slow to import
    from engines.rollouts.tensor import TensorSimulator

    # A sweep has checked for its GPU, and what was played on one can be played without.
    place = find_device("cpu" if chosen.device == "cpu" else "auto").place
    return TensorSimulator(spec.tensor_game(game, place), place, batch_size, rng, pulse)
