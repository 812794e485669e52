"""AlphaZero as a pipeline of processes: actors play, the trainer learns, and a gatekeeper gates.

The actors play with the last published weights, while the trainer learns from earlier games. With
a gate, the gatekeeper meanwhile plays each iteration's model against the published one, and a model
that passes is published. The trainer goes on from its own weights either way.

The trainer takes the actors' games in a fixed order, and the gatekeeper's score at the end of the
next iteration. So nothing depends on which process is quicker, and a seed gives one result. That
result differs from the sequential trainer's, because the games come from slightly older weights.
"""

import copy
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from engines.alphazero import PipelineSettings
from engines.alphazero.actors import ActorProxy, Launcher
from engines.alphazero.replay import TrainingSamples
from engines.alphazero.self_play import Episodes
from engines.alphazero.snapshots import StateDict
from engines.alphazero.trainer import IterationTotals, Trainer
from engines.events import IterationStats, Phase
from engines.games.spec import GameSpec
from engines.settings import Values, settings_from


class _Candidate(NamedTuple):
    """A model that the gatekeeper is testing."""

    weights: bytes
    train_steps: int
    seed: int  # of its match


class PipelineTrainer(Trainer):
    """A Trainer whose games, and gate, are played by the actors of a `launcher`."""

    def __init__(
        self, spec: GameSpec, parameters: Values, launcher: Launcher, **arguments: Any
    ) -> None:
        super().__init__(spec, parameters, **arguments)
        seeds = self._rng.integers(2**63, size=settings_from(PipelineSettings, parameters).actors)
        self._launcher = launcher
        actors, self._gatekeeper = launcher.start(seeds.tolist(), has_gate=self._gate_threshold > 0)
        self._actors = deque(actors)  # the one whose games come next is first
        # The games, and their work, that a snapshot collected before their actor's turn.
        self._collected: dict[ActorProxy, tuple[Episodes, int]] = {}
        self._candidate: _Candidate | None = None
        self._has_started = False
        self._cached_weights = -1, b""  # the published model's, by its `train_steps`

    def iterate(self) -> IterationStats:
        """Runs one iteration. Its gate score is that of the previous iteration's model."""
        self._enter(Phase.TRAIN)
        if not self._has_started:
            self._start_actors()
        totals, score = self._play_and_train(), None
        if self._gatekeeper and self._incumbent:
            if self._candidate:
                score, totals.gate_work = self._gatekeeper.response(self._on_progress)
                self.work[Phase.GATE] += totals.gate_work
                if score >= self._gate_threshold:
                    self._incumbent.load(self._candidate.weights)
                    self._incumbent.train_steps = self._candidate.train_steps
            seed = int(self._rng.integers(2**63))
            self._start_gate(_Candidate(self._model.weights(), self._model.train_steps, seed))
        return self._end_iteration(totals, score)

    def state(self) -> StateDict:
        """Waits for the actors' current games. The current gate match is replayed on resuming."""
        for actor in self._actors:
            self._collected[actor] = self._games_of(actor)
        actors = [[self._collected[actor], actor.state()] for actor in self._actors]
        state = {**super().state(), "actors": actors}
        if self._incumbent and self._candidate:
            weights, steps, seed = self._candidate
            state["challenge"] = [np.frombuffer(weights, np.uint8), steps, seed]
            weights, steps = self._incumbent.weights(), self._incumbent.train_steps
            state["incumbent"] = [np.frombuffer(weights, np.uint8), steps]
        return state

    def restore(self, state: StateDict) -> None:
        super().restore(state)
        if "actors" not in state:  # as from `last_state`
            return
        for actor, (collected, actor_state) in zip(self._actors, state["actors"], strict=True):
            (samples, outcomes, plies), work = collected
            self._collected[actor] = Episodes(TrainingSamples(*samples), outcomes, plies), work
            actor.restore(actor_state)
        if "challenge" in state:
            self._incumbent = copy.deepcopy(self._model)
            weights, self._incumbent.train_steps = state["incumbent"]
            self._incumbent.load(weights.tobytes())
            weights, steps, seed = state["challenge"]
            self._candidate = _Candidate(weights.tobytes(), steps, seed)

    def close(self) -> None:
        self._launcher.close()

    def _start_actors(self) -> None:
        """Gives the actors their first work, which must wait until the budget's clock runs."""
        self._has_started = True
        if self._gate_threshold and not self._incumbent:
            self._incumbent = copy.deepcopy(self._model)
        if self._candidate:
            self._start_gate(self._candidate)
        for actor in self._actors:
            if actor not in self._collected:
                actor.request(self._published_weights())

    def _next_episodes(self, totals: IterationTotals) -> Episodes:
        actor = self._actors[0]
        episodes, work = self._games_of(actor)
        totals.self_play_work += work
        actor.request(self._published_weights())
        self._actors.rotate(-1)
        self.work[Phase.SELF_PLAY] += work
        self._on_progress(0)  # at once, so that a budget of work ends at the same point every time
        return episodes

    def _games_of(self, actor: ActorProxy) -> tuple[Episodes, int]:
        """Takes the actor's latest games and their work, and waits for them if need be."""
        return self._collected.pop(actor, None) or actor.response(self._on_progress)

    def _start_gate(self, candidate: _Candidate) -> None:
        assert self._gatekeeper
        self._candidate = candidate
        self._gatekeeper.request(candidate.weights, self._published_weights(), candidate.seed)

    def _published_weights(self) -> bytes:
        if self._cached_weights[0] != self.model.train_steps:
            self._cached_weights = self.model.train_steps, self.model.weights()
        return self._cached_weights[1]
