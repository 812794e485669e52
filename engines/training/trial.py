"""One AlphaZero trial: a learner held to a budget, and tested at each checkpoint."""

import bisect
import contextlib

import numpy as np
import safetensors.torch

from engines.arena import openings, play_match
from engines.events import Checkpoint, Emit, Job, Phase
from engines.games import GAMES
from engines.games.encoding import Encoding
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.nets.evaluator import NetworkEvaluator
from engines.nets.network import Network
from engines.nets.settings import NetworkSettings
from engines.players import FIXED_PLAYERS, Player, search_player
from engines.protocol import Evaluation
from engines.search.puct import MAX_TREES, Puct
from engines.settings import Values, pick
from engines.stopwatch import Pulse, Stopwatch, no_pulse
from engines.training.learner import Learner


def run(job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
    _Trial(job, stopwatch, emit).run()


def load_player(
    spec: GameSpec, game: Game, parameters: Values, weights: bytes, evaluation: Evaluation
) -> Player:
    """A stored checkpoint, searching as it did in evaluation."""
    encoding = spec.encoding(parameters)
    network = Network(encoding.shape, pick(NetworkSettings, parameters))
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise ValueError(f"they are damaged, or another network's ({error})") from None
    return _player(game, network, encoding, evaluation, no_pulse)


def _player(
    game: Game, network: Network, encoding: Encoding, evaluation: Evaluation, pulse: Pulse
) -> Player:
    search = Puct(
        game, trees=MAX_TREES, simulations=evaluation.simulations, c_puct=evaluation.c_puct
    )
    return search_player(search, NetworkEvaluator(network, encoding, pulse))


class _BudgetSpent(Exception):
    """Unwinds the learner from wherever it is."""


class _Trial:
    def __init__(self, job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
        self._job, self._stopwatch, self._emit = job, stopwatch, emit
        spec, evaluation = GAMES[job.game], job.evaluation
        self._learner = Learner(
            spec, job.parameters, seed=job.seed, enter=stopwatch.enter, pulse=self._pulse
        )
        self._game = spec.game(evaluation.rules)
        rng = np.random.default_rng(job.opening_seed)
        self._starts = openings(self._game, evaluation.games, evaluation.opening_plies, rng)
        self._marks = evaluation.marks()
        self._tested_steps = 0

    def run(self) -> None:
        self._checkpoint(0)
        self._stopwatch.enter(Phase.SELF_PLAY)
        self._stopwatch.checkpoint = 1
        with contextlib.suppress(_BudgetSpent):
            while True:
                self._emit(self._learner.iterate())
                self._pulse(0)
        self._checkpoint(len(self._marks))

    def _pulse(self, work: int) -> None:
        """Ends training or takes a checkpoint when one is due, in mid-iteration if need be."""
        stopwatch = self._stopwatch
        stopwatch.pulse(work)
        used = self._job.budget.share_used(stopwatch.train_seconds(), self._learner.iterations)
        if used >= 1:
            raise _BudgetSpent
        due = bisect.bisect_right(self._marks, used)
        if due >= stopwatch.checkpoint:
            interrupted = stopwatch.phase
            if self._learner.model.train_steps > self._tested_steps:  # else there is nothing new
                self._checkpoint(due)
            stopwatch.enter(interrupted)
            stopwatch.checkpoint = due + 1

    def _checkpoint(self, number: int) -> None:
        job, stopwatch = self._job, self._stopwatch
        stopwatch.enter(Phase.EVALUATE)
        stopwatch.checkpoint = number
        network, self._tested_steps = self._learner.model
        player = _player(
            self._game, network, self._learner.encoding, job.evaluation, stopwatch.pulse
        )
        rng = np.random.default_rng([job.seed, 1, number])
        results = {
            name: play_match(self._game, self._starts, player, FIXED_PLAYERS[name](self._game, rng))
            for name in job.evaluation.opponents
        }
        tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
        self._emit(
            Checkpoint(
                checkpoint=number,
                iterations=self._learner.iterations,
                train_steps=self._tested_steps,
                train_seconds=stopwatch.train_seconds(),
                results=results,
                weights=safetensors.torch.save(tensors),
            )
        )
