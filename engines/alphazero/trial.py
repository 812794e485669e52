"""Takes readings of a player while it is tested, in a game that has habits to look for."""

import bisect
import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from engines.alphazero.pipeline import PipelineTrainer
from engines.alphazero.settings import process_count
from engines.alphazero.snapshots import Snapshotter
from engines.alphazero.trainer import SequentialTrainer, Trainer
from engines.arena import EvaluationSuite
from engines.arrays import Moves, States
from engines.events import Checkpoint, CheckpointReading, DeadlineReached, Emit, Phase
from engines.games import spec_of
from engines.games.game import Game, Positions
from engines.games.spec import GameSpec
from engines.jobs import Evaluation, TrialJob
from engines.nets.model import Model, untrained_model
from engines.nets.network import best_device, without_subnormals
from engines.nets.settings import NetworkSettings
from engines.player_specs import PlayerFactory
from engines.players import Player, SearchPlayer, make_search
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn, Stopwatch

_STATES_KEPT = 8  # of each batch


class Watched:
    """A Player."""

    def __init__(self, game: Game, player: Player) -> None:
        self._game, self._player = game, player
        self._totals: dict[tuple[str, str], float] = {}
        self._times = Counter[tuple[str, str]]()
        self._seen: list[States] = []

    def __call__(self, states: States) -> Moves:
        moves = self._player(states)
        if self._game.habits:
            self._seen.append(states[:_STATES_KEPT].copy())
            for kind, name, total, times in self._game.habits(states, moves):
                self._totals[kind, name] = self._totals.get((kind, name), 0) + total
                self._times[kind, name] += times
        return moves

    def readings(
        self, of_network: Callable[[Positions], list[CheckpointReading]]
    ) -> list[CheckpointReading]:
        """Its habits, and what its network tells on some of the positions that it met."""
        if not self._seen:
            return []
        habits = (
            CheckpointReading(*key, total, self._times[key]) for key, total in self._totals.items()
        )
        sample = self._game.positions(np.concatenate(self._seen))
        return [*(habit for habit in habits if habit.times), *of_network(sample)]


# One AlphaZero trial: a learner held to a budget, and tested at each checkpoint.

_SLOWEST = 1.5  # the next iteration, as a multiple of the last


@without_subnormals()
def run(job: TrialJob, stopwatch: Stopwatch, emit: Emit) -> None:
    trial = _Trial(job, stopwatch, emit)
    with contextlib.closing(trial.learner):
        trial.run()


def load(spec: GameSpec, parameters: Values, weights: bytes) -> PlayerFactory:
    settings = settings_from(NetworkSettings, parameters)
    model = untrained_model(spec.encoding(parameters), settings, best_device(settings.device))
    model.load(weights)
    return _loaded(spec, parameters, model)


def _loaded(spec: GameSpec, parameters: Values, model: Model) -> PlayerFactory:
    """It chooses among the moves that it was trained on, whatever its opponent's are."""
    trained_on = vars(settings_from(spec.rule_settings, parameters))

    def player(
        game: Game, test: Evaluation, rng: np.random.Generator, on_progress: ProgressFn
    ) -> Player:
        trees = model.device.games_at_once
        search = make_search(game.for_player(trained_on), test.search_settings(), trees=trees)
        return SearchPlayer(search, model.evaluator(on_progress))

    return player


class _BudgetSpent(Exception):
    """Unwinds the learner from wherever it is."""


class _Trial:
    def __init__(self, job: TrialJob, stopwatch: Stopwatch, emit: Emit) -> None:
        self._job, self._stopwatch, self._emit = job, stopwatch, emit
        spec, evaluation = spec_of(job.game), job.evaluation
        stopwatch.checkpoint = job.snapshot.resume_point.checkpoint if job.snapshot else 0
        self._lease_ends = time.monotonic() + job.deadline_seconds
        terms: dict[str, Any] = {"seed": job.seed, "enter": stopwatch.enter, "on_progress": self._pulse}
        self.learner: Trainer = (
            PipelineTrainer(job.game, job.parameters, stopwatch, **terms)
            if process_count(job.parameters) > 1
            else SequentialTrainer(spec, job.parameters, **terms)
        )
        stopwatch.synchronise = self.learner.model.device.synchronise
        self._test = EvaluationSuite(spec, evaluation, job.opening_seed, job.games)
        self._is_at_stop = False
        self._marks = evaluation.marks()
        self._snapshots = Snapshotter(
            job, self.learner, stopwatch, emit, lambda: self._tested_steps
        )
        self._tested_steps = 0

    def run(self) -> None:
        job = self._job
        if job.origin:
            self.learner.model.load(job.origin.weights)
        if job.snapshot:
            self._tested_steps = self._snapshots.restore(job.snapshot)
        else:
            self._checkpoint(0)
            self._stopwatch.enter(Phase.SELF_PLAY)
            self._stopwatch.checkpoint = 1
        with contextlib.suppress(_BudgetSpent):
            while True:
                began = time.monotonic()
                self._emit(self.learner.iterate())
                self._pulse(0)
                if self._is_at_stop:
                    self._snapshots.take()
                    return
                if (now := time.monotonic()) + _SLOWEST * (now - began) > self._lease_ends:
                    self._snapshots.take()
                    raise DeadlineReached
                self._snapshots.consider()
        self._checkpoint(len(self._marks))

    def _pulse(self, work: int) -> None:
        """Ends training or takes a checkpoint when one is due, in mid-iteration if need be."""
        stopwatch = self._stopwatch
        stopwatch.on_progress(work)
        used = self._job.budget.fraction_used(stopwatch.train_seconds(), self.learner.iterations)
        if used >= 1:
            raise _BudgetSpent
        due = bisect.bisect_right(self._marks, used)
        if due >= stopwatch.checkpoint:
            interrupted = stopwatch.phase
            if self.learner.model.train_steps > self._tested_steps:  # else there is nothing new
                self._checkpoint(due)
                self._is_at_stop = due >= (self._job.pause_at_checkpoint or math.inf)
            stopwatch.enter(interrupted)
            stopwatch.checkpoint = due + 1

    def _checkpoint(self, number: int) -> None:
        job, stopwatch = self._job, self._stopwatch
        stopwatch.enter(Phase.EVALUATE)
        stopwatch.checkpoint = number
        model, rng = self.learner.model, np.random.default_rng([job.seed, 1, number])
        self._tested_steps = model.train_steps
        spec, on_progress = spec_of(job.game), stopwatch.on_progress
        loaded = _loaded(spec, job.parameters, model)
        player = Watched(self._test.game, loaded(self._test.game, job.evaluation, rng, on_progress))
        results, old_results = self._test.results(player, rng, on_progress), {}
        if job.origin and number == 0:
            old = EvaluationSuite(spec, replace(job.evaluation, rules=job.origin.rules), job.seed)
            # As it was: this trial's own network may have no place for all that it knew.
            loaded = load(spec, job.origin.parameters, job.origin.weights)
            rng = np.random.default_rng([job.seed, 2])
            old_results = old.results(
                loaded(old.game, job.evaluation, rng, on_progress), rng, on_progress
            )
        self._emit(
            Checkpoint(
                checkpoint=number,
                iterations=self.learner.iterations,
                train_steps=self._tested_steps,
                train_seconds=stopwatch.train_seconds(),
                results=results,
                weights=model.weights(),
                readings=player.readings(model.readings),
                old_results=old_results,
            )
        )
