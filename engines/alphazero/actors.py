"""The actors that play a pipeline's games, and the interface through which a trainer calls them.

`children.py` runs them as the trainer's own processes, and `remote.py` on other workers.
"""

from typing import Any, Protocol

import numpy as np

from engines.alphazero import SelfPlaySettings
from engines.alphazero.self_play import Episodes, make_self_play
from engines.alphazero.snapshots import StateDict
from engines.alphazero.trainer import WorkCounter, gate_score, new_model
from engines.games import spec_of
from engines.nets.model import without_subnormals
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn

_MAX_REQUESTS = 4  # for games in one iteration, since each makes an actor load new weights


class Proxy(Protocol):
    """Stands for an Actor or a Gatekeeper that is elsewhere, and plays one request at a time."""

    def request(self, *arguments: Any) -> None:
        """Starts its `play`."""

    def response(self, on_progress: ProgressFn) -> Any:
        """Waits for that to end, and returns its result or raises its exception."""


class ActorProxy(Proxy, Protocol):
    """The Proxy of an Actor. These two methods are the Actor's, and are valid between requests."""

    def state(self) -> StateDict: ...

    def restore(self, state: StateDict) -> None: ...


class Launcher(Protocol):
    """Gives a trial its actors."""

    def start(self, seeds: list[int], *, has_gate: bool) -> tuple[list[ActorProxy], Proxy | None]:
        """Returns an Actor for each of `seeds`, and any Gatekeeper, all ready for a request."""

    def close(self) -> None:
        """Ends whatever it started."""


class Actor:
    """Plays self-play games for a trainer."""

    def __init__(self, game: str, parameters: Values, seed: int, on_progress: ProgressFn) -> None:
        spec, self._on_progress = spec_of(game), on_progress
        self._model, self._weights = new_model(spec, parameters), b""
        self._rng = np.random.default_rng(seed)
        self._self_play = make_self_play(
            spec, spec.game(parameters), parameters, self._rng, self._model.device.games_at_once
        )
        episodes = settings_from(SelfPlaySettings, parameters).episodes
        self._min_games = max(1, episodes // _MAX_REQUESTS)

    @without_subnormals()
    def play(self, weights: bytes) -> tuple[Episodes, int]:
        """Returns the next games with these `weights`, and the work that they took."""
        if weights != self._weights:
            self._model.load(weights)
        self._weights, counter = weights, WorkCounter(self._on_progress)
        return self._self_play.play(self._model.evaluator(counter), self._min_games), counter.work

    def state(self) -> StateDict:
        return {"self_play": self._self_play.state(), "rng": self._rng.bit_generator.state}

    def restore(self, state: StateDict) -> None:
        self._self_play.restore(state["self_play"])
        self._rng.bit_generator.state = state["rng"]


class Gatekeeper:
    """Plays the gate's matches for a trainer."""

    def __init__(self, game: str, parameters: Values, on_progress: ProgressFn) -> None:
        spec, self._parameters, self._on_progress = spec_of(game), parameters, on_progress
        self._game = spec.game(parameters)
        self._models = new_model(spec, parameters), new_model(spec, parameters)

    @without_subnormals()
    def play(self, candidate: bytes, incumbent: bytes, seed: int) -> tuple[float, int]:
        """Returns the score of the weights `candidate` against `incumbent`, and the work."""
        for model, weights in zip(self._models, (candidate, incumbent), strict=True):
            model.load(weights)
        rng, counter = np.random.default_rng(seed), WorkCounter(self._on_progress)
        return gate_score(*self._models, self._game, self._parameters, rng, counter), counter.work
