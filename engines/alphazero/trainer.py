"""The AlphaZero loop. An iteration is self-play, then training, then an optional gate.

Training runs Adam over the replay buffer, on the loss w(z − v)² − π·log p + c‖θ‖². At the gate a
new model plays the previous one, and must reach `gate_threshold` to replace it.

Trainer has the training, wherever the games come from. SequentialTrainer plays them itself, and
`pipeline.PipelineTrainer` has other processes play them.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from engines.alphazero import GateSettings, LearningSettings, SelfPlaySettings
from engines.alphazero.replay import ReplayBuffer, TrainingBatch, TrainingSamples
from engines.alphazero.self_play import Episodes, make_self_play
from engines.alphazero.snapshots import StateDict
from engines.arena import play_games, random_openings
from engines.arrays import Buffers, Floats
from engines.events import GameCounts, IterationStats, JobFailure, Phase
from engines.games.encoding import Encoded
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.nets import NetworkSettings
from engines.nets.model import Model, training_device, untrained_model
from engines.nets.networks import Network, to_device
from engines.players import SearchPlayer
from engines.search import SearchSettings
from engines.search.guided import make_search
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn

_AVERAGED_SHARE = 0.05  # of the steps so far; a longer average would lag behind early learning


@dataclass
class IterationTotals:
    """The sums that one iteration's IterationStats are made from."""

    games: int = 0
    draws: int = 0
    plies: int = 0
    new_samples: int = 0
    self_play_work: int = 0  # positions evaluated
    train_work: int = 0  # samples trained on, over which the next five are summed
    policy_loss: float = 0
    value_loss: float = 0
    entropy: float = 0
    moves: int = 0
    overflows: int = 0
    gate_work: int = 0  # positions evaluated


class Trainer(ABC):
    """Trains a model by iterations. It knows no budget, so a short run is a prefix of a long one.

    `seed` fixes all random choices, the initial weights included. The trainer calls `enter` at each
    change of phase, and after each small piece of work `on_progress`, which may raise to stop it.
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
        self._parameters, self._enter, self._on_progress = parameters, enter, on_progress
        self._episodes = settings_from(SelfPlaySettings, parameters).episodes
        self._learning = learning = settings_from(LearningSettings, parameters)
        self._gate_threshold = settings_from(GateSettings, parameters).gate_threshold
        self._rng = np.random.default_rng(seed)
        torch.manual_seed(seed)  # for the initial weights and dropout

        self._game, self._model = spec.game(parameters), new_model(spec, parameters)
        # The network that Adam changes. The model's own is that, or else its moving average.
        self._learner = self._model.network
        if learning.average_steps:
            self._learner = copy.deepcopy(self._learner)
        self._forward = self._model.for_training(self._learner)
        self._averaged = _float_tensors(self._model.network), _float_tensors(self._learner)
        self._optimiser = torch.optim.Adam(
            self._learner.parameters(),
            lr=learning.learning_rate,
            weight_decay=2 * learning.weight_decay,  # the gradient of c‖θ‖² is 2cθ
            fused=True,
        )
        self._replay = ReplayBuffer(
            self._game, games=learning.replay_history * self._episodes, symmetry=learning.symmetry
        )
        self._buffers = Buffers()
        self._incumbent: Model | None = None  # set while `_model` has yet to pass the gate
        self.iterations = 0  # completed
        self.work = Counter[str]()  # by phase, as PhaseSpan counts it

    @property
    def model(self) -> Model:
        """The model that would play now. With a gate, that is the last one to have passed."""
        return self._incumbent or self._model

    @abstractmethod
    def iterate(self) -> IterationStats:
        """Runs one iteration, which has at least `episodes` games."""

    @abstractmethod
    def _next_episodes(self, totals: IterationTotals) -> Episodes:
        """Returns the next self-play games, and adds their work to `totals`."""

    def close(self) -> None:  # noqa: B027
        """Ends any processes that the trainer started."""

    def start_from(self, weights: bytes) -> None:
        """Replaces the initial weights with those in a safetensors file."""
        self._model.load(weights)
        self._learner.load_state_dict(self._model.network.state_dict())

    def train_on(self, samples: TrainingSamples, epochs: float) -> None:
        """Adds `samples` to the replay buffer, and trains for `epochs`. It is for timing."""
        self._replay.add(samples, self._episodes)
        self._train(epochs, IterationTotals())

    def state(self) -> StateDict:
        """Returns all that the next iteration depends on. It is valid only between iterations."""
        model = self._model
        latest = {"latest": self._learner.state_dict()} if self._learning.average_steps else {}
        return latest | {
            "iterations": self.iterations,
            "work": self.work,
            "train_steps": model.train_steps,
            "weights": model.network.state_dict(),
            "optimiser": self._optimiser.state_dict()["state"],
            "replay": self._replay.state(),
            "rng": self._rng.bit_generator.state,
            "device": model.device.torch_device.type,
            "device_rng": model.device.generator.get_state(),
        }

    def last_state(self) -> StateDict | None:
        """Returns what a longer budget can go on from, wherever training was stopped.

        It lacks the games in progress. There is none while the model has yet to pass a gate.
        """
        return None if self._incumbent else Trainer.state(self)

    def restore(self, state: StateDict) -> None:
        """Resumes from a snapshot's `state`, which may have been stored by an older version."""
        model = self._model
        if state["device"] != model.device.torch_device.type:
            raise ValueError(f"it was made for the device {state['device']}")
        self.iterations, model.train_steps = state["iterations"], state["train_steps"]
        self.work = Counter(state.get("work"))
        for network, key in (model.network, "weights"), (self._learner, "latest"):
            if key in state:
                network.load_state_dict({k: torch.tensor(v) for k, v in state[key].items()})
        weights = list(self._learner.parameters())
        moments = {
            int(index): {name: _like(weights[int(index)], moment) for name, moment in saved.items()}
            for index, saved in state["optimiser"].items()
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self._replay.restore(state["replay"])
        self._rng.bit_generator.state = state["rng"]
        model.device.generator.set_state(torch.tensor(state["device_rng"]))

    def _play_and_train(self) -> IterationTotals:
        """Does an iteration's self-play and training, which `train_every` interleaves.

        Each game that ends adds its share of `epochs`, or of `replay_ratio`, to the training that
        is due, and that runs as soon as it fills a batch. So a game's work is the same either way.
        """
        totals, epochs_due, learning = IterationTotals(), 0.0, self._learning
        history = learning.replay_iterations(self.iterations + 1)
        self._replay.capacity = round(history * self._episodes)
        while totals.games < self._episodes or not totals.train_work:
            samples, outcomes, plies = self._next_episodes(totals)
            self._replay.add(samples, len(outcomes))
            totals.games += len(outcomes)
            totals.draws += int(np.sum(outcomes == 0))
            totals.plies += plies
            totals.new_samples += len(samples.values)
            if learning.replay_ratio:
                epochs_due += (
                    learning.replay_ratio * len(samples.values) / max(1, len(self._replay))
                )
            else:
                epochs_due += learning.epochs * len(outcomes) / self._episodes
            fills_a_batch = epochs_due * len(self._replay) >= learning.batch_size
            if fills_a_batch or totals.games >= self._episodes:
                self._train(epochs_due, totals)
                epochs_due = 0.0
        return totals

    def _train(self, epochs: float, totals: IterationTotals) -> None:
        self._enter(Phase.TRAIN)
        for batch in self._replay.batches(self._learning.batch_size, epochs, self._rng):
            self._step(batch, totals)
            self._count(Phase.TRAIN, len(batch.values))

    def _count(self, phase: Phase, work: int) -> None:
        """Adds this thread's `work` to the total of `phase`, and reports it."""
        self.work[phase] += work
        self._on_progress(work)

    def _step(self, batch: TrainingBatch, totals: IterationTotals) -> None:
        model = self._model
        encoded = model.encoding.encode(batch.positions, self._buffers)
        with model.device.autocast():
            logits, values = self._forward(encoded, self._on_progress)
        losses = compute_losses(logits, values, encoded, batch)
        loss = losses.policy + self._learning.value_weight * losses.value
        if not loss.isfinite():
            raise FloatingPointError(f"the loss is {loss.item()}")
        loss.backward()
        self._update_weights()
        totals.train_work += len(values)
        totals.policy_loss += losses.policy.item() * len(values)
        totals.value_loss += losses.value.item() * len(values)
        totals.entropy += losses.entropy.item() * len(values)
        totals.moves += len(logits)
        totals.overflows += model.network.overflows(encoded)

    def _update_weights(self) -> None:
        """Takes Adam's step, and moves the model's average towards its result."""
        learning, steps = self._learning, self._model.train_steps
        if learning.decay_steps:
            rate = learning.learning_rate / math.sqrt(1 + steps / learning.decay_steps)
            self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        if learning.average_steps:
            horizon = min(learning.average_steps, 1 + _AVERAGED_SHARE * steps)
            torch._foreach_lerp_(*self._averaged, 1 / horizon)
        self._model.train_steps += 1

    def _end_iteration(self, totals: IterationTotals, gate_score: float | None) -> IterationStats:
        self.iterations += 1
        return IterationStats(
            iteration=self.iterations,
            games=totals.games,
            samples=totals.new_samples,
            game_plies=totals.plies / totals.games,
            draw_share=totals.draws / totals.games,
            policy_loss=totals.policy_loss / totals.train_work,
            value_loss=totals.value_loss / totals.train_work,
            policy_entropy=totals.entropy / totals.train_work,
            overflow_share=totals.overflows / totals.moves,
            gate_score=gate_score,
            gate_accepted=None if gate_score is None else gate_score >= self._gate_threshold,
            self_play_work=totals.self_play_work,
            train_work=totals.train_work,
            gate_work=totals.gate_work,
        )


class SequentialTrainer(Trainer):
    """The whole loop in one thread. A model that fails the gate is rolled back, as is Adam."""

    def __init__(self, spec: GameSpec, parameters: Values, **arguments: Any) -> None:
        super().__init__(spec, parameters, **arguments)
        games_at_once = self._model.device.games_at_once
        self._self_play = make_self_play(spec, self._game, parameters, self._rng, games_at_once)

    def iterate(self) -> IterationStats:
        if not self._gate_threshold:
            return self._end_iteration(self._play_and_train(), None)
        self._enter(Phase.GATE)  # which pays for the copies
        self._incumbent = incumbent = copy.deepcopy(self._model)
        optimiser_state = copy.deepcopy(self._optimiser.state_dict())
        learner_state = copy.deepcopy(self._learner.state_dict())
        totals = self._play_and_train()
        self._enter(Phase.GATE)
        counter = WorkCounter(partial(self._count, Phase.GATE))
        score = gate_score(self._model, incumbent, self._game, self._parameters, self._rng, counter)
        totals.gate_work = counter.work
        if score < self._gate_threshold:
            self._model.network.load_state_dict(incumbent.network.state_dict())
            self._learner.load_state_dict(learner_state)
            self._optimiser.load_state_dict(optimiser_state)
            self._model.train_steps = incumbent.train_steps
        self._incumbent = None
        return self._end_iteration(totals, score)

    def state(self) -> StateDict:
        return {**super().state(), "self_play": self._self_play.state()}

    def restore(self, state: StateDict) -> None:
        super().restore(state)
        if "self_play" in state:  # `last_state` has none
            self._self_play.restore(state["self_play"])

    def _next_episodes(self, totals: IterationTotals) -> Episodes:
        self._enter(Phase.SELF_PLAY)
        counter = WorkCounter(partial(self._count, Phase.SELF_PLAY))
        episodes = self._self_play.play(self.model.evaluator(counter))
        totals.self_play_work += counter.work
        return episodes


@dataclass
class WorkCounter:
    """A ProgressFn that adds up the work that it passes on to another."""

    on_progress: ProgressFn
    work: int = 0

    def __call__(self, work: int) -> None:
        self.work += work
        self.on_progress(work)


def new_model(spec: GameSpec, parameters: Values) -> Model:
    """Returns an untrained model for a trial's `parameters`, on the device that they name."""
    settings = settings_from(NetworkSettings, parameters)
    return untrained_model(spec.encoding(parameters), settings, training_device(settings.device))


def model_for(game: Game, model: Model, spec: GameSpec, parameters: Values) -> Model:
    """Returns `model`, which was trained with `parameters`, as it plays `game`.

    A user's game has other code under each choice of its own rules, and so another encoding.
    """
    if game.own_rules.items() <= vars(settings_from(spec.rule_settings, parameters)).items():
        return model
    encoding = spec.encoding({**parameters, **game.own_rules})
    try:
        return model.with_encoding(encoding)
    except ValueError:
        rules = " ".join(f"{name}={value}".lower() for name, value in game.own_rules.items())
        raise JobFailure(f"the network does not fit the game with {rules}") from None


def gate_score(
    candidate: Model,
    incumbent: Model,
    game: Game,
    parameters: Values,
    rng: np.random.Generator,
    on_progress: ProgressFn,
) -> float:
    """Plays the gate's match, and returns the score of `candidate`, counting a draw as half."""
    gate = settings_from(GateSettings, parameters)
    batch_size = min(gate.gate_games, incumbent.device.games_at_once)
    search = make_search(game, settings_from(SearchSettings, parameters), batch_size=batch_size)
    starts = random_openings(game, gate.gate_games, gate.opening_plies, rng)
    players = (SearchPlayer(search, m.evaluator(on_progress)) for m in (candidate, incumbent))
    return GameCounts.of(*play_games(game, starts, *players)).score


class Losses(NamedTuple):
    """The terms of the loss, each a mean over a batch. The optimiser adds the weight decay."""

    policy: Tensor  # cross-entropy, over the legal moves only
    value: Tensor  # squared error
    entropy: Tensor  # of the network's policy; a diagnostic, and no part of the loss


def compute_losses(
    logits: Tensor, values: Tensor, encoded: Encoded, batch: TrainingBatch
) -> Losses:
    """Returns the losses of a network's `logits` [moves] and `values` [samples] on `batch`."""
    device = logits.device
    log_priors = _log_softmax(logits, to_device(encoded.rows, device), len(values))
    return Losses(
        policy=-to_device(batch.policies, device).dot(log_priors) / len(values),
        value=(to_device(batch.values, device) - values).square().mean(),
        entropy=-log_priors.detach().exp().dot(log_priors.detach()) / len(values),
    )


def _log_softmax(logits: Tensor, rows: Tensor, row_count: int) -> Tensor:
    """Returns the log-softmax among the entries of `logits` that have the same value in `rows`."""
    zeros = logits.new_zeros(row_count)
    maxima = zeros.scatter_reduce(0, rows, logits.detach(), "amax", include_self=False)
    shifted = logits - maxima.index_select(0, rows)
    return shifted - zeros.index_add(0, rows, shifted.exp()).log().index_select(0, rows)


def _float_tensors(network: Network) -> list[Tensor]:
    """Returns views of a network's weights and of its batch norms' statistics."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _like(parameter: Tensor, moment: Floats) -> Tensor:
    """Returns one of Adam's moments with its parameter's memory layout, as fused Adam assumes."""
    tensor = torch.tensor(moment)
    return torch.empty_like(parameter).copy_(tensor) if moment.ndim else tensor
