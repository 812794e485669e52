"""AlphaZero as a pipeline of processes: actors play, the trainer learns, and a gatekeeper gates.

The actors play with the last published weights, while the trainer learns from earlier games. With
a gate, the gatekeeper meanwhile plays each iteration's model against the published one, and a model
that passes is published. The trainer goes on from its own weights either way.

The trainer takes the actors' games in a fixed order, and the gatekeeper's score at the end of the
next iteration. So nothing depends on which process is quicker, and a seed gives one result. That
result differs from the sequential trainer's, because the games come from slightly older weights.
"""

import contextlib
import copy
import ctypes
import multiprocessing
import os
import signal
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from engines.alphazero import PipelineSettings, SelfPlaySettings
from engines.alphazero.replay import TrainingSamples
from engines.alphazero.self_play import Episodes, make_self_play
from engines.alphazero.snapshots import StateDict
from engines.alphazero.trainer import IterationTotals, Trainer, WorkCounter, gate_score, new_model
from engines.events import BUDGETED_PHASES, IterationStats, Phase, PhaseSpan
from engines.games import spec_of
from engines.nets.model import without_subnormals
from engines.settings import Values, settings_from
from engines.stopwatch import REPORT_SECONDS, ProgressFn, Stopwatch, no_progress

_MAX_REQUESTS = 4  # for games in one iteration, since each makes an actor load new weights
_POLL_SECONDS = 0.01
_HANG_SECONDS = 5  # a child that uses no CPU time for this long may have hung


class _Candidate(NamedTuple):
    """A model that the gatekeeper is testing."""

    weights: bytes
    train_steps: int
    seed: int  # of its match


class PipelineTrainer(Trainer):
    """A Trainer whose games, and gate, are played by child processes.

    It takes the game by name, for the children, and the trial's `stopwatch`, to charge their time.
    """

    def __init__(
        self, game: str, parameters: Values, stopwatch: Stopwatch, **arguments: Any
    ) -> None:
        super().__init__(spec_of(game), parameters, **arguments)
        seeds = self._rng.integers(2**63, size=settings_from(PipelineSettings, parameters).actors)
        start = partial(_Child, preload=[__name__, type(self._game).__module__])
        self._children = [
            start(Phase.SELF_PLAY, partial(_Actor, game, parameters, int(seed))) for seed in seeds
        ]
        self._actors = deque(self._children)  # the one whose games come next is first
        if self._gate_threshold:
            self._gatekeeper = start(Phase.GATE, partial(_Gatekeeper, game, parameters))
            self._children.append(self._gatekeeper)
        # The games, and their work, that a snapshot collected before their actor's turn.
        self._collected: dict[_Child, tuple[Episodes, int]] = {}
        self._candidate: _Candidate | None = None
        self._has_started = False
        self._cached_weights = -1, b""  # the published model's, by its `train_steps`
        stopwatch.children = _ChildGroup(self._children)
        for child in self._children:
            child.response(stopwatch.on_progress)

    def iterate(self) -> IterationStats:
        """Runs one iteration. Its gate score is that of the previous iteration's model."""
        self._enter(Phase.TRAIN)
        if not self._has_started:
            self._start_children()
        totals, score = self._play_and_train(), None
        if self._incumbent:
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
        actors = []
        for actor in self._actors:
            actor.request("state")
            actors.append([self._collected[actor], actor.response(no_progress)])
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
            actor.request("restore", actor_state)
            actor.response(no_progress)
        if "challenge" in state:
            self._incumbent = copy.deepcopy(self._model)
            weights, self._incumbent.train_steps = state["incumbent"]
            self._incumbent.load(weights.tobytes())
            weights, steps, seed = state["challenge"]
            self._candidate = _Candidate(weights.tobytes(), steps, seed)

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _start_children(self) -> None:
        """Gives the children their first work, which must wait until the budget's clock runs."""
        self._has_started = True
        if self._gate_threshold and not self._incumbent:
            self._incumbent = copy.deepcopy(self._model)
        if self._candidate:
            self._start_gate(self._candidate)
        for actor in self._actors:
            if actor not in self._collected:
                actor.request("play", self._published_weights())

    def _next_episodes(self, totals: IterationTotals) -> Episodes:
        actor = self._actors[0]
        episodes, work = self._games_of(actor)
        totals.self_play_work += work
        actor.request("play", self._published_weights())
        self._actors.rotate(-1)
        self.work[Phase.SELF_PLAY] += work
        self._on_progress(0)  # at once, so that a budget of work ends at the same point every time
        return episodes

    def _games_of(self, actor: "_Child") -> tuple[Episodes, int]:
        """Takes the actor's latest games and their work, and waits for them if need be."""
        return self._collected.pop(actor, None) or actor.response(self._on_progress)

    def _start_gate(self, candidate: _Candidate) -> None:
        self._candidate = candidate
        incumbent = self._published_weights()
        self._gatekeeper.request("play", candidate.weights, incumbent, candidate.seed)

    def _published_weights(self) -> bytes:
        if self._cached_weights[0] != self.model.train_steps:
            self._cached_weights = self.model.train_steps, self.model.weights()
        return self._cached_weights[1]


class _Actor:
    """Plays self-play games in a child process."""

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


class _Gatekeeper:
    """Plays the gate's matches in a child process."""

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


class _SharedCounters(ctypes.Structure):
    """A child's totals so far, and the flag that pauses it, in memory shared with the trainer."""

    _fields_ = (
        ("cpu_seconds", ctypes.c_double),
        ("work", ctypes.c_int64),
        ("is_paused", ctypes.c_bool),
    )


class _Child:
    """A process that holds one object, and calls its methods on request, one at a time.

    The child calls `build` with the ProgressFn that the object must call, and its first response
    says that it is ready. Its work is charged to `phase`. It is forked from a server that has
    imported the slow modules in `preload` and has never touched a GPU. It ends when it finds its
    pipe closed.
    """

    def __init__(
        self, phase: Phase, build: Callable[[ProgressFn], object], preload: list[str]
    ) -> None:
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        context.set_forkserver_preload(preload)
        self.phase, self.counters = phase, context.RawValue(_SharedCounters)
        self._pipe, child_pipe = context.Pipe()
        arguments = [build, child_pipe, self.counters]
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        child_pipe.close()
        self._counted = 0.0, 0

    def request(self, method: str, *arguments: Any) -> None:
        """Starts a call of the object's `method`."""
        with contextlib.suppress(OSError):  # `response` reports a dead child
            self._pipe.send((method, arguments))

    def response(self, on_progress: ProgressFn) -> Any:
        """Waits for the call to end, and returns its result or raises its exception.

        It reports progress only while the child uses CPU time, so a hung child hangs the trial.
        """
        last_active, cpu_seconds = time.monotonic(), self.counters.cpu_seconds
        while not self._pipe.poll(_POLL_SECONDS):
            if cpu_seconds != self.counters.cpu_seconds:
                last_active, cpu_seconds = time.monotonic(), self.counters.cpu_seconds
            if time.monotonic() - last_active < _HANG_SECONDS:
                on_progress(0)
        try:
            result = self._pipe.recv()
        except (EOFError, OSError):
            cause = f"its process for {self.phase} died, perhaps for lack of memory"
            raise ChildProcessError(cause) from None
        if isinstance(result, Exception):
            raise result
        return result

    def take_usage(self) -> tuple[float, int]:
        """Returns the child's CPU seconds and work since the last call."""
        before = self._counted
        self._counted = cpu_seconds, work = self.counters.cpu_seconds, self.counters.work
        return cpu_seconds - before[0], work - before[1]

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(
    build: Callable[[ProgressFn], object], pipe: Connection, counters: _SharedCounters
) -> None:
    """The main function of a _Child."""
    for number in (signal.SIGINT, signal.SIGTERM):  # its death would fail a trial that only pauses
        signal.signal(number, signal.SIG_IGN)
    last_poll = time.monotonic()

    def on_progress(work: int) -> None:
        nonlocal last_poll
        counters.cpu_seconds, counters.work = time.process_time(), counters.work + work
        while counters.is_paused or time.monotonic() - last_poll > REPORT_SECONDS:
            last_poll = time.monotonic()
            # No request comes during another, so a readable pipe is a closed one.
            if pipe.poll(_POLL_SECONDS if counters.is_paused else 0):
                os._exit(0)

    with contextlib.suppress(EOFError, OSError):
        try:
            target, result = build(on_progress), None
            while True:
                counters.cpu_seconds = time.process_time()
                pipe.send(result)
                method, arguments = pipe.recv()
                result = getattr(target, method)(*arguments)
        except Exception as error:
            pipe.send(error)


@dataclass
class _ChildGroup:
    """A pipeline's ChildProcesses. They work only while the budget's clock runs.

    The trial is charged a core for each process throughout, whether that works or waits.
    """

    children: Sequence[_Child]

    def on_phase(self, phase: Phase) -> None:
        for child in self.children:
            child.counters.is_paused = phase not in BUDGETED_PHASES

    def add_usage(self, span: PhaseSpan) -> PhaseSpan:
        """Charges each child to its own phase, or outside the budget to the trainer's phase."""
        usage = defaultdict(list, {span.phase: [(span.cpu_seconds, span.work)]})
        for child in self.children:
            cpu_seconds, work = child.take_usage()
            if span.phase in BUDGETED_PHASES:
                usage[child.phase].append((cpu_seconds, work))
            else:
                usage[span.phase].append((cpu_seconds, 0))
        cores = 1 + len(self.children)
        first, *others = (
            replace(
                span,
                phase=phase,
                cpu_seconds=sum(cpu_seconds for cpu_seconds, _ in processes),
                work=sum(work for _, work in processes),
                cores=cores,
                share=len(processes) / cores,
            )
            for phase, processes in usage.items()
        )
        return replace(first, others=tuple(others))
