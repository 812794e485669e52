"""AlphaZero as a pipeline: actors play, the trainer learns, and a pitter publishes the winners.

The trainer takes the actors' games in turn, and the pitter's verdict at the end of the next
iteration. So nothing depends on which process is quicker, and a seed gives one result.
"""

import copy
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from engines.events import Iteration, Phase
from engines.games import spec_of
from engines.nets.device import find_device, without_subnormals
from engines.nets.model import Model, untrained_model
from engines.nets.settings import NetworkSettings
from engines.settings import Values, pick
from engines.stopwatch import Pulse, Stopwatch, no_pulse
from engines.training.gate import score_against
from engines.training.helpers import Helper, Helpers
from engines.training.packing import State
from engines.training.replay import Samples
from engines.training.self_play import Episodes, self_play_for
from engines.training.settings import PipelineSettings, SelfPlaySettings
from engines.training.trainer import Trainer

_DELIVERIES = 4  # in an iteration at most, since each brings back weights to be loaded


class _Challenge(NamedTuple):
    weights: bytes
    train_steps: int
    seed: int


class Pipeline(Trainer):
    """The trainer goes on from its own weights, whatever the pitter makes of them."""

    def __init__(self, game: str, parameters: Values, stopwatch: Stopwatch, **terms: Any) -> None:
        super().__init__(spec_of(game), parameters, **terms)
        imports = [__name__, type(self._game).__module__]
        seeds = self._rng.integers(2**63, size=pick(PipelineSettings, parameters).actors)
        roles: list[tuple[Phase, Callable[[Pulse], object]]]
        roles = [(Phase.SELF_PLAY, partial(_Actor, game, parameters, int(seed))) for seed in seeds]
        if self._gate.gate_threshold:
            roles.append((Phase.GATE, partial(_Pitter, game, parameters)))
        self._helpers = [Helper(phase, make, imports) for phase, make in roles]
        self._actors = deque(self._helpers[: len(seeds)])  # the next to deliver is first
        self._delivered: dict[Helper, tuple[Episodes, int]] = {}  # before their turn
        self._challenge: _Challenge | None = None
        self._is_under_way, self._published = False, (-1, b"")
        stopwatch.crew = Helpers(self._helpers)
        for helper in self._helpers:
            helper.answer(stopwatch.pulse)

    def iterate(self) -> Iteration:
        """The gate's score is that of the model which the iteration before made."""
        self._enter(Phase.TRAIN)
        if not self._is_under_way:
            self._set_going()
        totals = self._improve()
        if not self._incumbent:
            return self._report(totals, None, None)
        score = is_accepted = None
        if self._challenge:
            score, totals["gated"] = self._helpers[-1].answer(self._pulse)
            if is_accepted := score >= self._gate.gate_threshold:
                self._incumbent.load(self._challenge.weights)
                self._incumbent.train_steps = self._challenge.train_steps
        model = self._model
        self._pit(_Challenge(model.weights(), model.train_steps, int(self._rng.integers(2**63))))
        return self._report(totals, score, is_accepted)

    def state(self) -> State:
        """Waits for the games under way. The match under way would be played again."""
        for actor in self._actors:
            self._delivered[actor] = self._delivery(actor)
        actors = []
        for actor in self._actors:
            actor.ask("state")
            actors.append([self._delivered[actor], actor.answer(no_pulse)])
        state = {**super().state(), "actors": actors}
        if self._incumbent and self._challenge:
            weights, *rest = self._challenge
            state["challenge"] = [np.frombuffer(weights, np.uint8), *rest]
            weights, steps = self._incumbent.weights(), self._incumbent.train_steps
            state["incumbent"] = [np.frombuffer(weights, np.uint8), steps]
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        for actor, (delivery, own) in zip(self._actors, state["actors"], strict=True):
            (samples, *rest), work = delivery
            self._delivered[actor] = Episodes(Samples(*samples), *rest), work
            actor.ask("restore", own)
            actor.answer(no_pulse)
        if "challenge" in state:
            self._incumbent = copy.deepcopy(self._model)
            weights, self._incumbent.train_steps = state["incumbent"]
            self._incumbent.load(weights.tobytes())
            weights, *rest = state["challenge"]
            self._challenge = _Challenge(weights.tobytes(), *rest)

    def close(self) -> None:
        for helper in self._helpers:
            helper.close()

    def _set_going(self) -> None:
        """Not before the budget runs."""
        self._is_under_way = True
        if self._gate.gate_threshold and not self._incumbent:
            self._incumbent = copy.deepcopy(self._model)
        if self._challenge:
            self._pit(self._challenge)
        for actor in self._actors:
            if actor not in self._delivered:
                actor.ask("play", self._weights())

    def _play(self, totals: Counter[str]) -> Episodes:
        actor = self._actors[0]
        episodes, work = self._delivery(actor)
        self._delivered.pop(actor, None)
        totals["searched"] += work
        actor.ask("play", self._weights())
        self._actors.rotate(-1)
        return episodes

    def _delivery(self, actor: Helper) -> tuple[Episodes, int]:
        return self._delivered.get(actor) or actor.answer(self._pulse)

    def _pit(self, challenge: _Challenge) -> None:
        self._challenge = challenge
        self._helpers[-1].ask("judge", challenge.weights, self._weights(), challenge.seed)

    def _weights(self) -> bytes:
        """The published ones."""
        if self._published[0] != self.model.train_steps:
            self._published = self.model.train_steps, self.model.weights()
        return self._published[1]


class _Role:
    """What a helper holds."""

    def __init__(self, game: str, parameters: Values, pulse: Pulse) -> None:
        self._spec, self._parameters, self._report = spec_of(game), parameters, pulse
        self._game, self._work = self._spec.game(parameters), 0

    def _new_model(self) -> Model:
        network = pick(NetworkSettings, self._parameters)
        encoding = self._spec.encoding(self._parameters)
        return untrained_model(encoding, network, find_device(network.device))

    def _pulse(self, work: int) -> None:
        self._work += work
        self._report(work)


class _Actor(_Role):
    def __init__(self, game: str, parameters: Values, seed: int, pulse: Pulse) -> None:
        super().__init__(game, parameters, pulse)
        self._model, self._rng, self._weights = self._new_model(), np.random.default_rng(seed), b""
        at_once = self._model.device.games_at_once
        self._self_play = self_play_for(self._spec, self._game, parameters, self._rng, at_once)
        self._fewest = max(1, pick(SelfPlaySettings, parameters).episodes // _DELIVERIES)

    @without_subnormals()
    def play(self, weights: bytes) -> tuple[Episodes, int]:
        if weights != self._weights:
            self._model.load(weights)
        self._weights, self._work = weights, 0
        return self._self_play.play(self._model.evaluator(self._pulse), self._fewest), self._work

    def state(self) -> State:
        return {"self_play": self._self_play.state(), "rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._self_play.restore(state["self_play"])
        self._rng.bit_generator.state = state["rng"]


class _Pitter(_Role):
    def __init__(self, game: str, parameters: Values, pulse: Pulse) -> None:
        super().__init__(game, parameters, pulse)
        self._models = self._new_model(), self._new_model()

    @without_subnormals()
    def judge(self, challenger: bytes, incumbent: bytes, seed: int) -> tuple[float, int]:
        for model, weights in zip(self._models, (challenger, incumbent), strict=True):
            model.load(weights)
        rng, self._work = np.random.default_rng(seed), 0
        score = score_against(*self._models, self._game, self._parameters, rng, self._pulse)
        return score, self._work
