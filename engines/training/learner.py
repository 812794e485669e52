"""The AlphaZero loop: self-play, training, and an optional gate against the previous model."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from engines.arena import openings, play_match
from engines.events import Iteration, Phase
from engines.games.spec import GameSpec
from engines.nets.evaluator import NetworkEvaluator
from engines.nets.network import Network
from engines.nets.settings import NetworkSettings
from engines.players import search_player
from engines.search.puct import Puct
from engines.settings import Values, pick
from engines.stopwatch import Pulse
from engines.training.loss import loss
from engines.training.replay import ReplayBuffer
from engines.training.self_play import self_play
from engines.training.settings import GateSettings, LearningSettings, SelfPlaySettings

_GATE_OPENING_PLIES = 2


class Model(NamedTuple):
    network: Network
    train_steps: int


class Learner:
    """Learns an iteration at a time. It knows no budget, so a short run is a prefix of a long one.

    It calls `enter` at each change of phase, and `pulse` after each small piece of work.
    """

    def __init__(
        self,
        spec: GameSpec,
        parameters: Values,
        *,
        seed: int,
        enter: Callable[[Phase], None],
        pulse: Pulse,
    ) -> None:
        self._playing = pick(SelfPlaySettings, parameters)
        self._learning = pick(LearningSettings, parameters)
        self._gate = pick(GateSettings, parameters)
        self._enter, self._pulse = enter, pulse
        self._rng = np.random.default_rng(seed)
        torch.manual_seed(seed)  # initial weights and dropout

        self._game = spec.game(parameters)
        self.encoding = spec.encoding(parameters)
        self._network = Network(self.encoding.shape, pick(NetworkSettings, parameters))
        self._optimiser = torch.optim.Adam(
            self._network.parameters(),
            lr=self._learning.learning_rate,
            weight_decay=2 * self._learning.weight_decay,  # the gradient of c‖θ‖² is 2cθ
            fused=True,
        )
        self._replay = ReplayBuffer(
            self._game, history=self._learning.replay_history, symmetry=self._learning.symmetry
        )
        self._search = Puct(
            self._game,
            trees=max(self._playing.episodes, self._gate.gate_games),
            simulations=self._playing.simulations,
            c_puct=self._playing.c_puct,
        )
        self._train_steps = 0
        self._incumbent: Model | None = None  # while a challenger trains or stands at the gate
        self.iterations = 0

    @property
    def model(self) -> Model:
        """What the learner would play with now. Behind a gate, that is the last to have passed."""
        return self._incumbent or Model(self._network, self._train_steps)

    def iterate(self) -> Iteration:
        self._enter(Phase.SELF_PLAY)
        previous = NetworkEvaluator(self._network, self.encoding, self._pulse)
        samples, outcomes = self_play(self._search, previous, self._playing, self._rng)
        self._replay.add(samples)

        self._enter(Phase.TRAIN)
        gate_score, gate_accepted = None, None
        if self._gate.gate_threshold:
            self._incumbent = incumbent = copy.deepcopy(self.model)
            optimiser_state = copy.deepcopy(self._optimiser.state_dict())
            diagnostics = self._train()
            self._enter(Phase.GATE)
            gate_score = self._score_against(previous)
            gate_accepted = gate_score >= self._gate.gate_threshold
            if not gate_accepted:
                self._network.load_state_dict(incumbent.network.state_dict())
                self._optimiser.load_state_dict(optimiser_state)
                self._train_steps = incumbent.train_steps
            self._incumbent = None
        else:
            diagnostics = self._train()

        self.iterations += 1
        return Iteration(
            iteration=self.iterations,
            games=len(outcomes),
            samples=len(samples.values),
            game_plies=len(samples.values) / len(outcomes),
            draw_share=float(np.mean(outcomes == 0)),
            gate_score=gate_score,
            gate_accepted=gate_accepted,
            **diagnostics,
        )

    def _train(self) -> dict[str, float]:
        """Trains on the replay buffer, and returns the means of the diagnostics."""
        learning = self._learning
        sums = np.zeros(3)
        samples = moves = overflows = 0
        for batch in self._replay.batches(learning.batch_size, learning.epochs, self._rng):
            encoded = self.encoding.encode(batch.positions)
            logits, values = self._network(encoded, self._pulse)
            terms = loss(logits, values, encoded, batch)
            total = terms.policy + terms.value
            if not total.isfinite():
                raise FloatingPointError(f"the loss is {total.item()}")
            total.backward()
            self._optimiser.step()
            self._optimiser.zero_grad()
            self._train_steps += 1
            sums += [term.item() * len(batch.values) for term in terms]
            samples += len(batch.values)
            moves += len(encoded.rows)
            overflows += self._network.overflows(encoded)
            self._pulse(len(batch.values))
        policy_loss, value_loss, policy_entropy = (sums / samples).tolist()
        return {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "policy_entropy": policy_entropy,
            "overflow_share": overflows / moves,
        }

    def _score_against(self, previous: NetworkEvaluator) -> float:
        challenger = NetworkEvaluator(self._network, self.encoding, self._pulse)
        starts = openings(self._game, self._gate.gate_games, _GATE_OPENING_PLIES, self._rng)
        players = (search_player(self._search, model) for model in (challenger, previous))
        results = play_match(self._game, starts, *players)
        return sum(result.wins + result.draws / 2 for result in results) / len(starts)
