"""Processes that work for a trial, and whose time is counted as its own.

Each holds one object, and calls its methods on request. They are forked from a server that has
done the slow imports and has never touched a GPU, and they end when they find their pipe closed.
"""

import contextlib
import copy
import ctypes
import multiprocessing
import os
import signal
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from engines.alphazero.replay import StateDict, TrainingSamples
from engines.alphazero.self_play import Episodes, self_play_for
from engines.alphazero.settings import PipelineSettings, SelfPlaySettings
from engines.alphazero.trainer import Trainer, score_against
from engines.events import BUDGETED_PHASES, IterationStats, Phase, PhaseSpan
from engines.games import spec_of
from engines.nets.model import Model, untrained_model
from engines.nets.network import find_device, without_subnormals
from engines.nets.settings import NetworkSettings
from engines.settings import Values, settings_from
from engines.stopwatch import REPORT_SECONDS, ProgressFn, Stopwatch, no_progress

_GLANCE_SECONDS = 0.01
_QUIET_SECONDS = 5  # after which a helper may have hung


class _Slate(ctypes.Structure):
    """In memory that a helper shares with its trial."""

    _fields_ = (("cpu_seconds", ctypes.c_double), ("work", ctypes.c_int64), ("held", ctypes.c_bool))


class Helper:
    """It has one request at a time, and its first answer says that it is ready.

    `make` is given the pulse that its object must call.
    """

    def __init__(self, phase: Phase, make: Callable[[ProgressFn], Any], imports: list[str]) -> None:
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        context.set_forkserver_preload(imports)
        self.phase, self.slate = phase, context.RawValue(_Slate)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=[make, theirs, self.slate], daemon=True)
        self._process.start()
        theirs.close()
        self._counted = 0.0, 0

    def ask(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # its answer tells of that
            self._pipe.send((method, arguments))

    def answer(self, on_progress: ProgressFn) -> Any:
        """Pulses while it waits, unless the helper is stuck: the trial is then seen to hang."""
        heard, cpu_seconds = time.monotonic(), self.slate.cpu_seconds
        while not self._pipe.poll(_GLANCE_SECONDS):
            if cpu_seconds != self.slate.cpu_seconds:
                heard, cpu_seconds = time.monotonic(), self.slate.cpu_seconds
            if time.monotonic() - heard < _QUIET_SECONDS:
                on_progress(0)
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            cause = f"its process for {self.phase} died, perhaps for lack of memory"
            raise ChildProcessError(cause) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def used(self) -> tuple[float, int]:
        """Its CPU seconds and work since this was last asked."""
        before = self._counted
        self._counted = cpu_seconds, work = self.slate.cpu_seconds, self.slate.work
        return cpu_seconds - before[0], work - before[1]

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


class Helpers:
    """A Crew. They work only while the budget runs, and the trial holds their cores throughout."""

    def __init__(self, helpers: Sequence[Helper]) -> None:
        self._helpers = helpers

    def follow(self, phase: Phase) -> None:
        for helper in self._helpers:
            helper.slate.held = phase not in BUDGETED_PHASES

    def joined(self, span: PhaseSpan) -> PhaseSpan:
        """Within the budget each core is its process's phase's, whether that works or waits."""
        cores, is_budgeted = 1 + len(self._helpers), span.phase in BUDGETED_PHASES
        by_phase = defaultdict(list, {span.phase: [(span.cpu_seconds, span.work)]})
        for helper in self._helpers:
            cpu_seconds, work = helper.used()
            by_phase[helper.phase if is_budgeted else span.phase].append(
                (cpu_seconds, work * is_budgeted)
            )
        own, *others = (
            replace(
                span,
                phase=phase,
                cpu_seconds=sum(cpu_seconds for cpu_seconds, _ in used),
                work=sum(work for _, work in used),
                cores=cores,
                share=len(used) / cores,
            )
            for phase, used in by_phase.items()
        )
        return replace(own, others=tuple(others))


def _serve(make: Callable[[ProgressFn], Any], pipe: Connection, slate: _Slate) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # its death would fail a trial that only pauses
        signal.signal(number, signal.SIG_IGN)
    glanced = time.monotonic()

    def on_progress(work: int) -> None:
        nonlocal glanced
        slate.cpu_seconds, slate.work = time.process_time(), slate.work + work
        while slate.held or time.monotonic() - glanced > REPORT_SECONDS:
            glanced = time.monotonic()
            if pipe.poll(_GLANCE_SECONDS * slate.held):  # no request comes now, so it is closed
                os._exit(0)

    with contextlib.suppress(EOFError, OSError):
        try:
            server, answer = make(on_progress), None
            while True:
                slate.cpu_seconds = time.process_time()
                pipe.send(answer)
                method, arguments = pipe.recv()
                answer = getattr(server, method)(*arguments)
        except Exception as error:
            pipe.send(error)


# AlphaZero as a pipeline: actors play, the trainer learns, and a pitter publishes the winners.
#
# The trainer takes the actors' games in turn, and the pitter's verdict at the end of the next
# iteration. So nothing depends on which process is quicker, and a seed gives one result.

_DELIVERIES = 4  # in an iteration at most, since each brings back weights to be loaded


class _Challenge(NamedTuple):
    weights: bytes
    train_steps: int
    seed: int


class PipelineTrainer(Trainer):
    """The trainer goes on from its own weights, whatever the pitter makes of them."""

    def __init__(self, game: str, parameters: Values, stopwatch: Stopwatch, **terms: Any) -> None:
        super().__init__(spec_of(game), parameters, **terms)
        imports = [__name__, type(self._game).__module__]
        seeds = self._rng.integers(2**63, size=settings_from(PipelineSettings, parameters).actors)
        roles: list[tuple[Phase, Callable[[ProgressFn], object]]]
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
            helper.answer(stopwatch.on_progress)

    def iterate(self) -> IterationStats:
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

    def state(self) -> StateDict:
        """Waits for the games under way. The match under way would be played again."""
        for actor in self._actors:
            self._delivered[actor] = self._delivery(actor)
        actors = []
        for actor in self._actors:
            actor.ask("state")
            actors.append([self._delivered[actor], actor.answer(no_progress)])
        state = {**super().state(), "actors": actors}
        if self._incumbent and self._challenge:
            weights, *rest = self._challenge
            state["challenge"] = [np.frombuffer(weights, np.uint8), *rest]
            weights, steps = self._incumbent.weights(), self._incumbent.train_steps
            state["incumbent"] = [np.frombuffer(weights, np.uint8), steps]
        return state

    def restore(self, state: StateDict) -> None:
        super().restore(state)
        for actor, (delivery, own) in zip(self._actors, state["actors"], strict=True):
            (samples, *rest), work = delivery
            self._delivered[actor] = Episodes(TrainingSamples(*samples), *rest), work
            actor.ask("restore", own)
            actor.answer(no_progress)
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

    def __init__(self, game: str, parameters: Values, on_progress: ProgressFn) -> None:
        self._spec, self._parameters, self._report = spec_of(game), parameters, on_progress
        self._game, self._work = self._spec.game(parameters), 0

    def _new_model(self) -> Model:
        network = settings_from(NetworkSettings, self._parameters)
        encoding = self._spec.encoding(self._parameters)
        return untrained_model(encoding, network, find_device(network.device))

    def _pulse(self, work: int) -> None:
        self._work += work
        self._report(work)


class _Actor(_Role):
    def __init__(self, game: str, parameters: Values, seed: int, on_progress: ProgressFn) -> None:
        super().__init__(game, parameters, on_progress)
        self._model, self._rng, self._weights = self._new_model(), np.random.default_rng(seed), b""
        at_once = self._model.device.games_at_once
        self._self_play = self_play_for(self._spec, self._game, parameters, self._rng, at_once)
        self._fewest = max(1, settings_from(SelfPlaySettings, parameters).episodes // _DELIVERIES)

    @without_subnormals()
    def play(self, weights: bytes) -> tuple[Episodes, int]:
        if weights != self._weights:
            self._model.load(weights)
        self._weights, self._work = weights, 0
        return self._self_play.play(self._model.evaluator(self._pulse), self._fewest), self._work

    def state(self) -> StateDict:
        return {"self_play": self._self_play.state(), "rng": self._rng.bit_generator.state}

    def restore(self, state: StateDict) -> None:
        self._self_play.restore(state["self_play"])
        self._rng.bit_generator.state = state["rng"]


class _Pitter(_Role):
    def __init__(self, game: str, parameters: Values, on_progress: ProgressFn) -> None:
        super().__init__(game, parameters, on_progress)
        self._models = self._new_model(), self._new_model()

    @without_subnormals()
    def judge(self, challenger: bytes, incumbent: bytes, seed: int) -> tuple[float, int]:
        for model, weights in zip(self._models, (challenger, incumbent), strict=True):
            model.load(weights)
        rng, self._work = np.random.default_rng(seed), 0
        score = score_against(*self._models, self._game, self._parameters, rng, self._pulse)
        return score, self._work
