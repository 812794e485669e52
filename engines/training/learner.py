"""The AlphaZero loop: self-play, training, and an optional gate against the previous model."""

import copy
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch

from engines.arena import openings, play_match
from engines.arrays import Array
from engines.buffers import Buffers
from engines.events import Iteration, Phase, Tally
from engines.games.spec import GameSpec
from engines.nets.device import find_device
from engines.nets.model import Model, untrained_model
from engines.nets.settings import NetworkSettings
from engines.players import search_player
from engines.search.guided import guided_search
from engines.search.settings import SearchSettings
from engines.settings import Values, pick
from engines.stopwatch import Pulse
from engines.training.loss import loss
from engines.training.packing import State
from engines.training.replay import Batch, ReplayBuffer, Samples
from engines.training.self_play import SelfPlay
from engines.training.settings import GateSettings, LearningSettings, SelfPlaySettings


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
        playing, network = pick(SelfPlaySettings, parameters), pick(NetworkSettings, parameters)
        self._episodes = playing.episodes
        self._searching = pick(SearchSettings, parameters)
        self._learning = pick(LearningSettings, parameters)
        self._gate = pick(GateSettings, parameters)
        self._enter, self._pulse = enter, pulse
        self._rng = np.random.default_rng(seed)
        torch.manual_seed(seed)  # initial weights and dropout

        self._game, device = spec.game(parameters), find_device(network.device)
        self._model = untrained_model(spec.encoding(parameters), network, device)
        self._optimiser = torch.optim.Adam(
            self._model.network.parameters(),
            lr=self._learning.learning_rate,
            weight_decay=2 * self._learning.weight_decay,  # the gradient of c‖θ‖² is 2cθ
            fused=True,
        )
        self._replay = ReplayBuffer(
            self._game,
            games=self._learning.replay_history * playing.episodes,
            symmetry=self._learning.symmetry,
        )
        self._self_play = SelfPlay(
            self._game,
            playing,
            self._searching,
            self._rng,
            games_at_once=device.games_at_once,
            typical_plies=spec.typical_plies(parameters),
        )
        self._buffers = Buffers()
        self._incumbent: Model | None = None  # while a challenger trains or stands at the gate
        self.iterations = 0

    @property
    def model(self) -> Model:
        """What the learner would play with now. Behind a gate, that is the last to have passed."""
        return self._incumbent or self._model

    def iterate(self) -> Iteration:
        """Plays at least `episodes` games, and trains on them."""
        if not self._gate.gate_threshold:
            return self._report(self._improve(), None, None)
        self._enter(Phase.GATE)
        self._incumbent = incumbent = copy.deepcopy(self._model)
        optimiser_state = copy.deepcopy(self._optimiser.state_dict())
        totals = self._improve()
        self._enter(Phase.GATE)
        score = self._score_against(incumbent, totals)
        is_accepted = score >= self._gate.gate_threshold
        if not is_accepted:
            self._model.network.load_state_dict(incumbent.network.state_dict())
            self._optimiser.load_state_dict(optimiser_state)
            self._model.train_steps = incumbent.train_steps
        self._incumbent = None
        return self._report(totals, score, is_accepted)

    def practise(self, samples: Samples, passes: float) -> None:
        """Trains on samples from elsewhere."""
        self._replay.add(samples, self._episodes)
        self._train(passes, Counter())

    def state(self) -> State:
        """All that the next iteration depends on. It is good only between iterations."""
        model = self._model
        return {
            "iterations": self.iterations,
            "train_steps": model.train_steps,
            "weights": model.network.state_dict(),
            "optimiser": self._optimiser.state_dict()["state"],
            "replay": self._replay.state(),
            "self_play": self._self_play.state(),
            "rng": self._rng.bit_generator.state,
            "device": model.device.place.type,
            "device_rng": model.device.generator.get_state(),
        }

    def restore(self, state: State) -> None:
        model = self._model
        if state["device"] != model.device.place.type:
            raise ValueError(f"it was made for the device {state['device']}")
        self.iterations, model.train_steps = state["iterations"], state["train_steps"]
        model.network.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})
        parameters = list(model.network.parameters())
        moments = {
            int(number): {
                name: _laid_out(each, parameters[int(number)]) for name, each in own.items()
            }
            for number, own in state["optimiser"].items()
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self._replay.restore(state["replay"])
        self._self_play.restore(state["self_play"])
        self._rng.bit_generator.state = state["rng"]
        model.device.generator.set_state(torch.tensor(state["device_rng"]))

    def _improve(self) -> Counter[str]:
        """Returns the sums behind the diagnostics.

        Each game that ends earns its share of the epochs, and what is earned waits to fill a batch.
        """
        totals: Counter[str] = Counter()
        passes, pulse = 0.0, self._counting(totals, "searched")
        while totals["games"] < self._episodes or not totals["trained"]:
            self._enter(Phase.SELF_PLAY)
            samples, outcomes, plies = self._self_play.play(self.model.evaluator(pulse))
            self._replay.add(samples, len(outcomes))
            draws = int(np.sum(outcomes == 0))
            totals.update(games=len(outcomes), draws=draws, plies=plies, new=len(samples.values))
            passes += self._learning.epochs * len(outcomes) / self._episodes
            fills_a_batch = passes * len(self._replay) >= self._learning.batch_size
            if fills_a_batch or totals["games"] >= self._episodes:
                self._train(passes, totals)
                passes = 0.0
        return totals

    def _train(self, passes: float, totals: Counter[str]) -> None:
        self._enter(Phase.TRAIN)
        for batch in self._replay.batches(self._learning.batch_size, passes, self._rng):
            totals.update(self._step(batch))
            self._pulse(len(batch.values))

    def _step(self, batch: Batch) -> dict[str, float]:
        model = self._model
        encoded = model.encoding.encode(batch.positions, self._buffers)
        with model.device.precision():
            logits, values = model.network(encoded, self._pulse)
        terms = loss(logits, values, encoded, batch)
        total = terms.policy + self._learning.value_weight * terms.value
        if not total.isfinite():
            raise FloatingPointError(f"the loss is {total.item()}")
        total.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        model.train_steps += 1
        return {name: term.item() * len(values) for name, term in terms._asdict().items()} | {
            "trained": len(values),
            "moves": len(logits),
            "overflows": model.network.overflows(encoded),
        }

    def _score_against(self, incumbent: Model, totals: Counter[str]) -> float:
        games = self._gate.gate_games
        trees = min(games, incumbent.device.games_at_once)
        search = guided_search(self._game, self._searching, trees=trees)
        starts = openings(self._game, games, self._gate.opening_plies, self._rng)
        pulse = self._counting(totals, "gated")
        players = (search_player(search, m.evaluator(pulse)) for m in (self._model, incumbent))
        return Tally.of(*play_match(self._game, starts, *players)).score

    def _counting(self, totals: Counter[str], key: str) -> Pulse:
        def pulse(work: int) -> None:
            totals[key] += work
            self._pulse(work)

        return pulse

    def _report(self, totals: Counter[str], score: float | None, passed: bool | None) -> Iteration:
        self.iterations += 1
        return Iteration(
            iteration=self.iterations,
            games=totals["games"],
            samples=totals["new"],
            game_plies=totals["plies"] / totals["games"],
            draw_share=totals["draws"] / totals["games"],
            policy_loss=totals["policy"] / totals["trained"],
            value_loss=totals["value"] / totals["trained"],
            policy_entropy=totals["entropy"] / totals["trained"],
            overflow_share=totals["overflows"] / totals["moves"],
            gate_score=score,
            gate_accepted=passed,
            self_play_work=totals["searched"],
            train_work=totals["trained"],
            gate_work=totals["gated"],
        )


def _laid_out(moment: Array, parameter: torch.Tensor) -> torch.Tensor:
    """Fused Adam takes it on trust that a moment lies in memory as its parameter does."""
    tensor = torch.tensor(moment)
    return torch.empty_like(parameter).copy_(tensor) if moment.ndim else tensor
