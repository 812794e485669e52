"""One AlphaZero trial: a trainer that is held to its budget, and evaluated at each checkpoint.

The trainer reports its progress after every layer in PyTorch, and every millisecond or batch in
compiled code. The trial takes a checkpoint or ends the training from inside that callback, so a
checkpoint may fall in the middle of an iteration.
"""

import bisect
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from engines.alphazero import process_count
from engines.alphazero.actors import Launcher
from engines.alphazero.children import ChildLauncher
from engines.alphazero.pipeline import PipelineTrainer
from engines.alphazero.remote import RemoteLauncher
from engines.alphazero.snapshots import Snapshotter, StateDict
from engines.alphazero.trainer import SequentialTrainer, Trainer, model_for
from engines.alphazero.workload import unit_prices
from engines.arena import EvaluationSuite
from engines.arrays import Moves, States
from engines.events import (
    Checkpoint,
    CheckpointReading,
    DeadlineReached,
    Emit,
    Phase,
    Receive,
    SideResult,
)
from engines.games import spec_of
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jobs import Evaluation, Origin, TrialJob
from engines.nets import BUILT_IN, NETWORK, NetworkSettings
from engines.nets.model import Model, playing_device, untrained_model, without_subnormals
from engines.player_specs import PlayerFactory
from engines.players import Player, SearchPlayer
from engines.search.guided import make_search
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn, Stopwatch

_ITERATION_MARGIN = 1.5  # the next iteration may take this multiple of the last one's time
_STATES_KEPT = 8  # from each batch of evaluation games, for the network's readings


@without_subnormals()
def run_trial(
    job: TrialJob, stopwatch: Stopwatch, emit: Emit, receive: Receive | None = None
) -> None:
    """Trains until the budget is spent or the job pauses, and passes its events to `emit`.

    With `receive`, which gives their replies, its actors are on other workers.
    """
    launcher: Launcher = ChildLauncher(job.game, job.parameters, stopwatch)
    if receive:
        launcher = RemoteLauncher(job, stopwatch, emit, receive)
    trial = _Trial(job, stopwatch, emit, launcher)
    with contextlib.closing(trial.trainer):
        trial.run()


class _BudgetSpent(Exception):
    """Unwinds the trainer from wherever it is."""


class _Trial:
    def __init__(self, job: TrialJob, stopwatch: Stopwatch, emit: Emit, launcher: Launcher) -> None:
        self._job, self._stopwatch, self._emit = job, stopwatch, emit
        self._spec = spec_of(job.game)
        stopwatch.checkpoint = job.snapshot.resume_point.checkpoint if job.snapshot else 0
        self._deadline = time.monotonic() + job.deadline_seconds
        make_trainer: Callable[..., Trainer] = partial(SequentialTrainer, self._spec)
        if process_count(job.parameters) > 1:
            make_trainer = partial(PipelineTrainer, self._spec, launcher=launcher)
        self.trainer = make_trainer(
            job.parameters, seed=job.seed, enter=stopwatch.enter, on_progress=self._on_progress
        )
        stopwatch.synchronise = self.trainer.model.device.synchronise
        self._description = self.trainer.model.description(job.game, self._spec, job.parameters)
        self._suite = EvaluationSuite(self._spec, job.evaluation, job.opening_seed, job.games)
        self._checkpoint_fractions = job.evaluation.checkpoint_fractions()
        self._snapshotter = Snapshotter(job, stopwatch, emit, self._state)
        self._evaluated_steps = 0  # the `train_steps` of the latest checkpoint
        self._should_pause = False
        self._prices = unit_prices(job) if job.budget.reference_seconds else {}

    def run(self) -> None:
        job, trainer, snapshotter = self._job, self.trainer, self._snapshotter
        if job.origin:
            trainer.start_from(job.origin.weights)
        if job.snapshot:
            snapshotter.restore(job.snapshot, self._restore)
        else:
            self._take_checkpoint(0)
            self._stopwatch.enter(Phase.SELF_PLAY)
            self._stopwatch.checkpoint = 1
        with contextlib.suppress(_BudgetSpent):
            while True:
                started = time.monotonic()
                self._emit(trainer.iterate())
                self._on_progress(0)
                if self._should_pause:
                    snapshotter.take(trainer.iterations)
                    return
                now = time.monotonic()
                if now + _ITERATION_MARGIN * (now - started) > self._deadline:
                    snapshotter.take(trainer.iterations)
                    raise DeadlineReached
                snapshotter.take_if_due(trainer.iterations)
        last = len(self._checkpoint_fractions)
        if job.keeps_last_state and (state := trainer.last_state()):
            self._stopwatch.enter(Phase.SNAPSHOT)
            self._stopwatch.checkpoint = last
            snapshotter.take_last(trainer.iterations, self._state(state))
        self._take_checkpoint(last)

    def _on_progress(self, work: int) -> None:
        """Ends the training if the budget is spent, and takes a checkpoint if one is due."""
        stopwatch, trainer = self._stopwatch, self.trainer
        stopwatch.on_progress(work)
        priced = sum(price * trainer.work[phase] for phase, price in self._prices.items())
        used = self._job.budget.fraction_used(stopwatch.train_seconds(), trainer.iterations, priced)
        if used >= 1:
            raise _BudgetSpent
        due = bisect.bisect_right(self._checkpoint_fractions, used)
        if due >= stopwatch.checkpoint:
            interrupted = stopwatch.phase
            if trainer.model.train_steps > self._evaluated_steps:  # else nothing is new
                self._take_checkpoint(due)
                self._should_pause = due >= (self._job.pause_at_checkpoint or math.inf)
            stopwatch.enter(interrupted)
            stopwatch.checkpoint = due + 1

    def _take_checkpoint(self, number: int) -> None:
        """Evaluates the current model, and emits it as checkpoint `number`."""
        job, stopwatch = self._job, self._stopwatch
        model, game = self.trainer.model, self._suite.game
        stopwatch.enter(Phase.EVALUATE)
        stopwatch.checkpoint, self._evaluated_steps = number, model.train_steps
        # Evaluation has its own random stream, so that it changes nothing that is learned.
        rng = np.random.default_rng([job.seed, 1, number])
        factory = _player_factory(self._spec, job.parameters, model)
        player = _ObservedPlayer(game, factory(game, job.evaluation, rng, stopwatch.on_progress))
        results = self._suite.results(player, rng, stopwatch.on_progress)
        origin_results = self._evaluate_origin(job.origin) if job.origin and number == 0 else {}
        progress = self.trainer.iterations, model.train_steps, stopwatch.train_seconds()
        weights, readings = model.weights(self._description), player.readings(model)
        self._emit(Checkpoint(number, *progress, results, weights, readings, origin_results))

    def _evaluate_origin(self, origin: Origin) -> dict[str, tuple[SideResult, SideResult]]:
        """Returns the origin's results under its own rules: the strength to be regained."""
        job, on_progress = self._job, self._stopwatch.on_progress
        suite = EvaluationSuite(self._spec, replace(job.evaluation, rules=origin.rules), job.seed)
        # It is loaded afresh, since this trial's network may have no place for all that it knew.
        network = {NETWORK: job.parameters.get(NETWORK, BUILT_IN)}  # the same, with its file's text
        factory = load_checkpoint(self._spec, {**origin.parameters, **network}, origin.weights)
        rng = np.random.default_rng([job.seed, 2])
        player = factory(suite.game, job.evaluation, rng, on_progress)
        return suite.results(player, rng, on_progress)

    def _state(self, learner: StateDict | None = None) -> StateDict:
        return {"learner": learner or self.trainer.state(), "tested_steps": self._evaluated_steps}

    def _restore(self, state: StateDict) -> None:
        trainer, snapshot = self.trainer, self._job.snapshot
        if snapshot and snapshot.weights_only:
            trainer.start_from(state["weights"])
            trainer.iterations = snapshot.resume_point.iterations
            self._evaluated_steps = trainer.model.train_steps = state["train_steps"]
            if self._prices:  # all its work so far counts as training, at the same total price
                trainer.work[Phase.TRAIN] = round(
                    state["reference_seconds"] / self._prices[Phase.TRAIN]
                )
        else:
            trainer.restore(state["learner"])
            self._evaluated_steps = state["tested_steps"]


def load_checkpoint(spec: GameSpec, parameters: Values, weights: bytes) -> PlayerFactory:
    """Loads a trial's `weights` for play. Raises ValueError if they do not fit its `parameters`."""
    return _player_factory(spec, parameters, load_model(spec, parameters, weights))


def load_model(spec: GameSpec, parameters: Values, weights: bytes) -> Model:
    """Returns the model of a trial with these `parameters` and `weights`. Raises ValueError."""
    settings = settings_from(NetworkSettings, parameters)
    model = untrained_model(spec.encoding(parameters), settings, playing_device(settings.device))
    model.load(weights)
    return model


def _player_factory(spec: GameSpec, parameters: Values, model: Model) -> PlayerFactory:
    """Returns a factory of players that choose among the moves that `model` was trained on."""
    training_rules = vars(settings_from(spec.rule_settings, parameters))

    def factory(
        game: Game, evaluation: Evaluation, rng: Generator, on_progress: ProgressFn
    ) -> Player:
        evaluate = model_for(game, model, spec, parameters).evaluator(on_progress)
        game, settings = game.for_player(training_rules), evaluation.search_settings()
        search = make_search(game, settings, batch_size=model.device.games_at_once)
        return SearchPlayer(search, evaluate)

    return factory


class _ObservedPlayer:
    """A Player that takes readings of another's moves, in a game that defines any."""

    def __init__(self, game: Game, player: Player) -> None:
        self._game, self._player = game, player
        self._sums: dict[tuple[str, str], tuple[float, int]] = {}  # by a reading's kind and name
        self._states: list[States] = []

    def __call__(self, states: States) -> Moves:
        moves = self._player(states)
        if self._game.habits:
            self._states.append(states[:_STATES_KEPT].copy())
            for kind, name, total, times in self._game.habits(states, moves):
                old_total, old_times = self._sums.get((kind, name), (0, 0))
                self._sums[kind, name] = old_total + total, old_times + times
        return moves

    def readings(self, model: Model) -> list[CheckpointReading]:
        """Returns the readings of its moves, and those of `model` on some of its positions."""
        if not self._states:
            return []
        of_moves = (CheckpointReading(*key, *sums) for key, sums in self._sums.items() if sums[1])
        return [*of_moves, *model.readings(self._game.positions(np.concatenate(self._states)))]
