"""One AlphaZero trial: a learner held to a budget, and tested at each checkpoint."""

import bisect
import contextlib
import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from engines.agent_spec import Loaded
from engines.arena import Examination
from engines.events import Checkpoint, Emit, LeaseOver, Phase, TrialJob
from engines.games import spec_of
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.nets.device import best_device, without_subnormals
from engines.nets.model import Model, untrained_model
from engines.nets.settings import NetworkSettings
from engines.players import Player, SearchPlayer
from engines.protocol import Evaluation
from engines.search.guided import guided_search
from engines.settings import Values, pick
from engines.stopwatch import Pulse, Stopwatch
from engines.training.learner import Learner
from engines.training.pipeline import Pipeline
from engines.training.settings import processes
from engines.training.snapshots import Snapshots
from engines.training.trainer import Trainer
from engines.training.watching import Watched

_SLOWEST = 1.5  # the next iteration, as a multiple of the last


@without_subnormals()
def run(job: TrialJob, stopwatch: Stopwatch, emit: Emit) -> None:
    trial = _Trial(job, stopwatch, emit)
    with contextlib.closing(trial.learner):
        trial.run()


def load(spec: GameSpec, parameters: Values, weights: bytes) -> Loaded:
    settings = pick(NetworkSettings, parameters)
    model = untrained_model(spec.encoding(parameters), settings, best_device(settings.device))
    model.load(weights)
    return _loaded(spec, parameters, model)


def _loaded(spec: GameSpec, parameters: Values, model: Model) -> Loaded:
    """It chooses among the moves that it was trained on, whatever its opponent's are."""
    trained_on = vars(pick(spec.rule_settings, parameters))

    def player(game: Game, test: Evaluation, rng: np.random.Generator, pulse: Pulse) -> Player:
        trees = model.device.games_at_once
        search = guided_search(game.seen_by(trained_on), test.search_settings(), trees=trees)
        return SearchPlayer(search, model.evaluator(pulse))

    return player


class _BudgetSpent(Exception):
    """Unwinds the learner from wherever it is."""


class _Trial:
    def __init__(self, job: TrialJob, stopwatch: Stopwatch, emit: Emit) -> None:
        self._job, self._stopwatch, self._emit = job, stopwatch, emit
        spec, evaluation = spec_of(job.game), job.evaluation
        stopwatch.checkpoint = job.snapshot.bookmark.checkpoint if job.snapshot else 0
        self._lease_ends = time.monotonic() + job.deadline_seconds
        terms: dict[str, Any] = {"seed": job.seed, "enter": stopwatch.enter, "pulse": self._pulse}
        self.learner: Trainer = (
            Pipeline(job.game, job.parameters, stopwatch, **terms)
            if processes(job.parameters) > 1
            else Learner(spec, job.parameters, **terms)
        )
        stopwatch.synchronise = self.learner.model.device.synchronise
        self._test = Examination(spec, evaluation, job.opening_seed, job.games)
        self._is_at_stop = False
        self._marks = evaluation.marks()
        self._snapshots = Snapshots(job, self.learner, stopwatch, emit, lambda: self._tested_steps)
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
                    raise LeaseOver
                self._snapshots.consider()
        self._checkpoint(len(self._marks))

    def _pulse(self, work: int) -> None:
        """Ends training or takes a checkpoint when one is due, in mid-iteration if need be."""
        stopwatch = self._stopwatch
        stopwatch.pulse(work)
        used = self._job.budget.share_used(stopwatch.train_seconds(), self.learner.iterations)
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
        spec, pulse = spec_of(job.game), stopwatch.pulse
        loaded = _loaded(spec, job.parameters, model)
        player = Watched(self._test.game, loaded(self._test.game, job.evaluation, rng, pulse))
        results, old_results = self._test.results(player, rng, pulse), {}
        if job.origin and number == 0:
            old = Examination(spec, replace(job.evaluation, rules=job.origin.rules), job.seed)
            # As it was: this trial's own network may have no place for all that it knew.
            loaded = load(spec, job.origin.parameters, job.origin.weights)
            rng = np.random.default_rng([job.seed, 2])
            old_results = old.results(loaded(old.game, job.evaluation, rng, pulse), rng, pulse)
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
