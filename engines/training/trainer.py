"""The part of AlphaZero that trains a network on games, wherever they are played."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch

from engines.arrays import Array
from engines.buffers import Buffers
from engines.events import Iteration, Phase
from engines.games.spec import GameSpec
from engines.nets.device import find_device
from engines.nets.model import Model, untrained_model
from engines.nets.settings import NetworkSettings
from engines.settings import Values, pick
from engines.stopwatch import Pulse
from engines.training.loss import loss
from engines.training.packing import State
from engines.training.replay import Batch, ReplayBuffer, Samples
from engines.training.self_play import Episodes
from engines.training.settings import GateSettings, LearningSettings, SelfPlaySettings


class Trainer(ABC):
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
        self._buffers = Buffers()
        self._incumbent: Model | None = None  # while a challenger has yet to pass the gate
        self.iterations = 0

    @property
    def model(self) -> Model:
        """What it would play with now. Behind a gate, that is the last to have passed."""
        return self._incumbent or self._model

    @abstractmethod
    def iterate(self) -> Iteration:
        """Takes at least `episodes` games, and trains on them."""

    @abstractmethod
    def _play(self, totals: Counter[str]) -> Episodes:
        """The next games. It counts the positions that they took as `searched`."""

    def close(self) -> None:  # noqa: B027
        """Ends any processes of its own."""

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
        self._rng.bit_generator.state = state["rng"]
        model.device.generator.set_state(torch.tensor(state["device_rng"]))

    def _improve(self) -> Counter[str]:
        """Returns the sums behind the diagnostics.

        Each game that ends earns its share of the epochs, and what is earned waits to fill a batch.
        """
        totals: Counter[str] = Counter()
        passes = 0.0
        while totals["games"] < self._episodes or not totals["trained"]:
            samples, outcomes, plies = self._play(totals)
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
