"""The players of the agents that learn nothing, and the probe that times them."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from engines import ragged
from engines.arena import sample_games
from engines.arrays import Doubles, Indices, Moves, States
from engines.baselines import BackendSettings, RolloutSettings, chosen_baseline
from engines.events import Emit, Phase, PhaseTiming
from engines.games import spec_of
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jobs import Evaluation, ProbeJob
from engines.player_specs import PlayerFactory
from engines.players import Player
from engines.search.uct import play_out
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn, Stopwatch

# Takes states and a count [states], plays that many random games from each state, and returns
# [states]: the sums of their outcomes for side 0.
Simulator: TypeAlias = Callable[[States, Indices], NDArray[np.floating]]

_STEPS_PER_REPORT = 50_000  # of a baseline's work, in random moves
_THINK_SHARE = 0.8  # of a probe's time; the opponents get the rest
_MAX_PROBE_POSITIONS = 4096


def load_baseline_player(spec: GameSpec, parameters: Values) -> PlayerFactory:
    """Returns the factory for an `agent: players` design. The work that it reports is moves."""
    baseline = chosen_baseline(spec, parameters)

    def factory(
        game: Game, evaluation: Evaluation, rng: Generator, on_progress: ProgressFn
    ) -> Player:
        player = baseline.player(game, rng, on_progress)
        assert callable(player)
        plies_left = spec.typical_plies(evaluation.rules) / 2
        steps = baseline.steps_per_move(spec.typical_moves, plies_left)
        batch_size = max(1, int(_STEPS_PER_REPORT / steps))

        def choose(states: States) -> Moves:
            moves = []
            for first in range(0, len(states), batch_size):
                moves.append(player(states[first : first + batch_size]))
                on_progress(len(moves[-1]))
            return np.concatenate(moves)

        return choose

    return factory


def load_rollout_player(spec: GameSpec, parameters: Values) -> PlayerFactory:
    """Returns the factory for an `agent: rollouts` design. The work that it reports is rollouts."""
    rollouts = settings_from(RolloutSettings, parameters).simulated_games

    def factory(
        game: Game, evaluation: Evaluation, rng: Generator, on_progress: ProgressFn
    ) -> Player:
        simulate = make_simulator(spec, game, parameters, rng, on_progress)
        return rollout_player(game, simulate, rollouts, rng)

    return factory


def rollout_player(game: Game, simulate: Simulator, rollouts: int, rng: Generator) -> Player:
    """Returns a flat Monte Carlo player, which picks the move whose random games went best.

    Each decision has `rollouts` games. A forced move needs none. With fewer games than moves,
    some moves go untried.
    """

    def choose(states: States) -> Moves:
        _, moves, offsets = game.positions(states)
        counts = _allocate_rollouts(rollouts, offsets, rng)
        totals = simulate(game.play(states.repeat(np.diff(offsets), 0), moves), counts)
        signs = ragged.repeat_rows(1 - 2 * game.status(states)[0], offsets)
        means = np.where(counts > 0, signs * totals / np.maximum(counts, 1), -np.inf)
        return moves[ragged.random_argmax(means, offsets, rng)]

    return choose


def _allocate_rollouts(rollouts: int, offsets: Indices, rng: Generator) -> Indices:
    """Returns [moves]: each move's even share of `rollouts`. The remainder goes at random."""
    choices = ragged.repeat_rows(np.diff(offsets), offsets)
    starts = ragged.repeat_rows(offsets[:-1], offsets)
    ranks = np.lexsort([rng.random(len(choices)), starts]) - starts
    return np.where(choices > 1, rollouts // choices + (ranks < rollouts % choices), 0)


def make_simulator(
    spec: GameSpec, game: Game, parameters: Values, rng: Generator, on_progress: ProgressFn
) -> Simulator:
    """Returns the Simulator for the backend, device and batch size in `parameters`."""
    batch_size = settings_from(RolloutSettings, parameters).batch_size
    engine = settings_from(BackendSettings, parameters)
    if engine.backend == "compiled":
        return compiled_simulator(game, batch_size, rng, on_progress)
    from engines.baselines.tensor import tensor_simulator  # PyTorch is slow to import
    from engines.nets.model import playing_device

    device = playing_device(engine.device).torch_device
    return tensor_simulator(spec.tensor_game(game, device), device, batch_size, rng, on_progress)


def compiled_simulator(
    game: Game, batch_size: int, rng: Generator, on_progress: ProgressFn
) -> Simulator:
    """Returns a Simulator on the game's compiled rules, which plays `batch_size` games a call."""

    def simulate(states: States, counts: Indices) -> Doubles:
        ends, totals = np.cumsum(counts), np.zeros(len(states))
        for first in range(0, ends[-1], batch_size):
            rows = ends.searchsorted(np.arange(first, min(ends[-1], first + batch_size)), "right")
            np.add.at(totals, rows, play_out(game, states[rows], rng)[0].astype(float))
            on_progress(len(rows))
        return totals * (1 - 2 * game.status(states)[0])

    return simulate


class _PhaseTimed(Exception):
    """Interrupts a phase's endless work."""


def run_probe(job: ProbeJob, factory: PlayerFactory, stopwatch: Stopwatch, emit: Emit) -> None:
    """Times the moves of the player from `factory`, and of its opponents, at all stages of a game.

    It emits a PhaseTiming for the setup, and for each phase in which some work was finished.
    """
    spec, evaluation, rng = spec_of(job.game), job.evaluation, np.random.default_rng(job.seed)
    started, phase_work, phase_end = time.monotonic(), 0, 0.0

    def on_progress(work: int) -> None:
        nonlocal phase_work
        phase_work += work
        stopwatch.on_progress(0)
        if time.monotonic() >= phase_end:
            raise _PhaseTimed

    def time_phase(phase: Phase, end: float, step: Callable[[], object]) -> None:
        nonlocal phase_work, phase_end
        phase_start, phase_work, phase_end = time.monotonic(), 0, end
        with contextlib.suppress(_PhaseTimed):
            while True:
                step()
                on_progress(0)
        if phase_work:
            emit(PhaseTiming(phase, time.monotonic() - phase_start, phase_work))

    def reply() -> None:
        on_progress(sum(len(games.ask(opponent, rows)) for opponent in opponents))

    game = spec.game(evaluation.rules)
    player = factory(game, evaluation, rng, on_progress)
    opponents = [
        spec.baseline(name).player(game, rng, on_progress) for name in evaluation.opponents
    ]
    count = min(evaluation.games, _MAX_PROBE_POSITIONS)
    games = sample_games(game, count, spec.typical_plies(evaluation.rules), rng)
    rows = rng.permutation(count)  # the clock may stop before the last, and early ones take longest
    emit(PhaseTiming(Phase.SETUP, time.monotonic() - started, 1))
    time_phase(Phase.THINK, started + _THINK_SHARE * job.seconds, lambda: games.ask(player, rows))
    time_phase(Phase.EVALUATE, started + job.seconds, reply)
