"""AlphaZero's loss, (z − v)² − π·log p, over legal moves only. The optimiser adds c‖θ‖²."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from engines.alphazero.replay import Batch, ReplayBuffer, StateDict, TrainingSamples
from engines.alphazero.self_play import Episodes, self_play_for
from engines.alphazero.settings import GateSettings, LearningSettings, SelfPlaySettings
from engines.arena import play_games, random_openings
from engines.arrays import Array, Buffers
from engines.events import GameCounts, IterationStats, Phase
from engines.games.encoding import Encoded
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.nets.model import Model, untrained_model
from engines.nets.network import beside, find_device
from engines.nets.settings import NetworkSettings
from engines.players import SearchPlayer, make_search
from engines.search.settings import SearchSettings
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn


class Loss(NamedTuple):
    """Means over a batch."""

    policy: Tensor
    value: Tensor
    entropy: Tensor  # a diagnostic: no part of the loss


def loss(logits: Tensor, values: Tensor, encoded: Encoded, batch: Batch) -> Loss:
    log_priors = _log_softmax(logits, beside(logits, encoded.rows), len(values))
    return Loss(
        policy=-beside(logits, batch.policies).dot(log_priors) / len(values),
        value=(beside(values, batch.values) - values).square().mean(),
        entropy=-log_priors.detach().exp().dot(log_priors.detach()) / len(values),
    )


def _log_softmax(logits: Tensor, rows: Tensor, row_count: int) -> Tensor:
    """Among the entries of each row."""
    empty = logits.new_zeros(row_count)
    peaks = empty.scatter_reduce(0, rows, logits.detach(), "amax", include_self=False)
    shifted = logits - peaks.index_select(0, rows)
    return shifted - empty.index_add(0, rows, shifted.exp()).log().index_select(0, rows)


# The match that a new model must win to replace the old.


def score_against(
    challenger: Model,
    incumbent: Model,
    game: Game,
    parameters: Values,
    rng: np.random.Generator,
    on_progress: ProgressFn,
) -> float:
    gate = settings_from(GateSettings, parameters)
    trees = min(gate.gate_games, incumbent.device.games_at_once)
    search = make_search(game, settings_from(SearchSettings, parameters), trees=trees)
    starts = random_openings(game, gate.gate_games, gate.opening_plies, rng)
    players = (
        SearchPlayer(search, model.evaluator(on_progress)) for model in (challenger, incumbent)
    )
    return GameCounts.of(*play_games(game, starts, *players)).score


# The part of AlphaZero that trains a network on games, wherever they are played.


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
        on_progress: ProgressFn,
    ) -> None:
        playing, network = (
            settings_from(SelfPlaySettings, parameters),
            settings_from(NetworkSettings, parameters),
        )
        self._episodes = playing.episodes
        self._learning = settings_from(LearningSettings, parameters)
        self._gate = settings_from(GateSettings, parameters)
        self._enter, self._pulse = enter, on_progress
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
    def iterate(self) -> IterationStats:
        """Takes at least `episodes` games, and trains on them."""

    @abstractmethod
    def _play(self, totals: Counter[str]) -> Episodes:
        """The next games. It counts the positions that they took as `searched`."""

    def close(self) -> None:  # noqa: B027
        """Ends any processes of its own."""

    def train_on(self, samples: TrainingSamples, passes: float) -> None:
        """Trains on samples from elsewhere."""
        self._replay.add(samples, self._episodes)
        self._train(passes, Counter())

    def state(self) -> StateDict:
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

    def restore(self, state: StateDict) -> None:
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

    def _report(
        self, totals: Counter[str], score: float | None, passed: bool | None
    ) -> IterationStats:
        self.iterations += 1
        return IterationStats(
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


# The AlphaZero loop in one thread: self-play, training, and an optional gate.


class SequentialTrainer(Trainer):
    def __init__(self, spec: GameSpec, parameters: Values, **terms: Any) -> None:
        super().__init__(spec, parameters, **terms)
        self._parameters, at_once = parameters, self._model.device.games_at_once
        self._self_play = self_play_for(spec, self._game, parameters, self._rng, at_once)

    def iterate(self) -> IterationStats:
        """A model that fails at the gate is undone."""
        if not self._gate.gate_threshold:
            return self._report(self._improve(), None, None)
        self._enter(Phase.GATE)
        self._incumbent = incumbent = copy.deepcopy(self._model)
        optimiser_state = copy.deepcopy(self._optimiser.state_dict())
        totals = self._improve()
        self._enter(Phase.GATE)
        models, on_progress = (self._model, incumbent), self._counting(totals, "gated")
        score = score_against(*models, self._game, self._parameters, self._rng, on_progress)
        is_accepted = score >= self._gate.gate_threshold
        if not is_accepted:
            self._model.network.load_state_dict(incumbent.network.state_dict())
            self._optimiser.load_state_dict(optimiser_state)
            self._model.train_steps = incumbent.train_steps
        self._incumbent = None
        return self._report(totals, score, is_accepted)

    def state(self) -> StateDict:
        return {**super().state(), "self_play": self._self_play.state()}

    def restore(self, state: StateDict) -> None:
        super().restore(state)
        self._self_play.restore(state["self_play"])

    def _play(self, totals: Counter[str]) -> Episodes:
        self._enter(Phase.SELF_PLAY)
        return self._self_play.play(self.model.evaluator(self._counting(totals, "searched")))

    def _counting(self, totals: Counter[str], key: str) -> ProgressFn:
        def on_progress(work: int) -> None:
            totals[key] += work
            self._pulse(work)

        return on_progress
