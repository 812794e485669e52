"""Flat Monte Carlo: the move whose random games went best."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from engines import ragged
from engines.arrays import Array, Indices, Moves, States
from engines.baselines.workload import BackendSettings, RolloutSettings
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jobs import Evaluation
from engines.player_specs import PlayerFactory
from engines.players import Player
from engines.search.uct import play_out
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn

# Plays so many random games from each state, and gives the sum of their outcomes for side 0.
Simulator: TypeAlias = Callable[[States, Indices], Array]


def rollout_player(game: Game, simulate: Simulator, games: int, rng: np.random.Generator) -> Player:
    """A forced move is played at once. With fewer games than moves, some moves go untried."""

    def choose(states: States) -> Moves:
        _, moves, offsets = game.positions(states)
        shares = _shares(games, offsets, rng)
        totals = simulate(game.play(states.repeat(np.diff(offsets), 0), moves), shares)
        signs = ragged.repeat_rows(1 - 2 * game.status(states)[0], offsets)
        means = np.where(shares > 0, signs * totals / np.maximum(shares, 1), -np.inf)
        return moves[ragged.random_argmax(means, offsets, rng)]

    return choose


def _shares(games: int, offsets: Indices, rng: np.random.Generator) -> Indices:
    """Each move's games. Lots are drawn for those that do not divide evenly."""
    counts, starts = (
        ragged.repeat_rows(np.diff(offsets), offsets),
        ragged.repeat_rows(offsets[:-1], offsets),
    )
    ranks = np.lexsort([rng.random(len(counts)), starts]) - starts
    shares: Indices = (games // counts + (ranks < games % counts)) * (counts > 1)
    return shares


def compiled_simulator(
    game: Game, batch_size: int, rng: np.random.Generator, on_progress: ProgressFn
) -> Simulator:
    def simulate(states: States, counts: Indices) -> Array:
        ends, totals = np.cumsum(counts), np.zeros(len(states))
        for first in range(0, ends[-1], batch_size):
            owners = ends.searchsorted(np.arange(first, min(ends[-1], first + batch_size)), "right")
            np.add.at(totals, owners, play_out(game, states[owners], rng)[0].astype(float))
            on_progress(len(owners))
        return totals * (1 - 2 * game.status(states)[0])

    return simulate


# Makes a rollout player from its parameters.


def load(spec: GameSpec, parameters: Values, weights: bytes) -> PlayerFactory:
    """Its pulse counts simulated games."""
    games = settings_from(RolloutSettings, parameters).simulated_games

    def player(
        game: Game, test: Evaluation, rng: np.random.Generator, on_progress: ProgressFn
    ) -> Player:
        return rollout_player(
            game, make_simulator(spec, game, parameters, rng, on_progress), games, rng
        )

    return player


def make_simulator(
    spec: GameSpec,
    game: Game,
    parameters: Values,
    rng: np.random.Generator,
    on_progress: ProgressFn,
) -> Simulator:
    batch_size, chosen = (
        settings_from(RolloutSettings, parameters).batch_size,
        settings_from(BackendSettings, parameters),
    )
    if chosen.backend == "compiled":
        return compiled_simulator(game, batch_size, rng, on_progress)
    from engines.baselines.tensor import TensorSimulator
    from engines.nets.network import best_device  # PyTorch is slow to import

    place = best_device(chosen.device).place
    return TensorSimulator(spec.tensor_game(game, place), place, batch_size, rng, on_progress)
