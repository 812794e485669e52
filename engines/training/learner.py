"""The AlphaZero loop in one thread: self-play, training, and an optional gate."""

import copy
from collections import Counter
from typing import Any

from engines.events import Iteration, Phase
from engines.games.spec import GameSpec
from engines.settings import Values
from engines.stopwatch import Pulse
from engines.training.gate import score_against
from engines.training.packing import State
from engines.training.self_play import Episodes, self_play_for
from engines.training.trainer import Trainer


class Learner(Trainer):
    def __init__(self, spec: GameSpec, parameters: Values, **terms: Any) -> None:
        super().__init__(spec, parameters, **terms)
        self._parameters, at_once = parameters, self._model.device.games_at_once
        self._self_play = self_play_for(spec, self._game, parameters, self._rng, at_once)

    def iterate(self) -> Iteration:
        """A model that fails at the gate is undone."""
        if not self._gate.gate_threshold:
            return self._report(self._improve(), None, None)
        self._enter(Phase.GATE)
        self._incumbent = incumbent = copy.deepcopy(self._model)
        optimiser_state = copy.deepcopy(self._optimiser.state_dict())
        totals = self._improve()
        self._enter(Phase.GATE)
        models, pulse = (self._model, incumbent), self._counting(totals, "gated")
        score = score_against(*models, self._game, self._parameters, self._rng, pulse)
        is_accepted = score >= self._gate.gate_threshold
        if not is_accepted:
            self._model.network.load_state_dict(incumbent.network.state_dict())
            self._optimiser.load_state_dict(optimiser_state)
            self._model.train_steps = incumbent.train_steps
        self._incumbent = None
        return self._report(totals, score, is_accepted)

    def state(self) -> State:
        return {**super().state(), "self_play": self._self_play.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._self_play.restore(state["self_play"])

    def _play(self, totals: Counter[str]) -> Episodes:
        self._enter(Phase.SELF_PLAY)
        return self._self_play.play(self.model.evaluator(self._counting(totals, "searched")))

    def _counting(self, totals: Counter[str], key: str) -> Pulse:
        def pulse(work: int) -> None:
            totals[key] += work
            self._pulse(work)

        return pulse
