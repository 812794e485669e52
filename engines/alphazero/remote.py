"""Runs a pipeline's actors as jobs of their own, on any workers of a cluster.

    trainer ── ActorRequest ──▶ driver ──▶ any idle ActorJob of the trial
            ◀── ActorReply ────        ◀──

An actor's unfinished games and random stream go out with each request, and come back with its
reply. So a worker keeps nothing that matters, and the trial's result is the same whichever workers
join or die, and the same as with child processes. With no worker left, the trainer plays too.
"""

import pickle
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from engines.alphazero.actors import Actor, ActorProxy, Gatekeeper, Proxy
from engines.alphazero.snapshots import StateDict
from engines.events import ActorReply, ActorRequest, Dismissal, Emit, Phase, Receive
from engines.jobs import ActorJob, TrialSpec
from engines.stopwatch import ProgressFn, Stopwatch

_POLL_SECONDS = 0.05


def run_actor(job: ActorJob, stopwatch: Stopwatch, emit: Emit, receive: Receive) -> None:
    """Answers requests until it is dismissed. A wait is charged to the last request's phase."""
    player = RequestPlayer(job, stopwatch.on_progress)
    stopwatch.enter(Phase.SELF_PLAY)
    while not isinstance(request := receive(_POLL_SECONDS), Dismissal):
        if isinstance(request, ActorRequest):
            stopwatch.enter(request.phase)
            stopwatch.checkpoint = request.checkpoint
            try:
                payload = player.play(request)
            except FloatingPointError as error:  # the trial has diverged, and this worker is sound
                payload = pickle.dumps(error)
            emit(ActorReply(request.key, payload))
        stopwatch.on_progress(0)


@dataclass
class RequestPlayer:
    """Plays any request of one trial."""

    trial: TrialSpec
    on_progress: ProgressFn
    _actor: Actor | None = None

    def play(self, request: ActorRequest) -> bytes:
        """Returns the pickled result of `request`, and for self-play the actor's next state."""
        arguments = pickle.loads(request.payload)
        if request.phase == Phase.GATE:
            return pickle.dumps(self._gatekeeper.play(*arguments))
        seed, state, weights = arguments
        if state is None or self._actor is None:
            with torch.random.fork_rng([]):  # a new network must not change a trainer's dropout
                self._actor = Actor(self.trial.game, self.trial.parameters, seed, self.on_progress)
        if state is not None:
            self._actor.restore(pickle.loads(state))
        return pickle.dumps((self._actor.play(weights), pickle.dumps(self._actor.state())))

    @cached_property
    def _gatekeeper(self) -> Gatekeeper:
        with torch.random.fork_rng([]):
            return Gatekeeper(self.trial.game, self.trial.parameters, self.on_progress)


class RemoteLauncher:
    """A Launcher whose actors are requests, which it sends by `emit` for the `trial`."""

    def __init__(
        self, trial: TrialSpec, stopwatch: Stopwatch, emit: Emit, receive: Receive
    ) -> None:
        self._stopwatch, self._emit, self._receive = stopwatch, emit, receive
        self._player = RequestPlayer(trial, self._on_own_progress)
        self._on_progress: ProgressFn = stopwatch.on_progress  # that of the latest `wait`
        # Those that have come ahead of their turn. None is for a request that no actor can take.
        self._replies: dict[str, bytes | None] = {}

    def start(self, seeds: list[int], *, has_gate: bool) -> tuple[list[ActorProxy], Proxy | None]:
        gatekeeper = _RemoteGatekeeper(self) if has_gate else None
        return [_RemoteActor(self, seed) for seed in seeds], gatekeeper

    def close(self) -> None:
        pass

    def send(self, phase: Phase, *arguments: Any) -> ActorRequest:
        """Asks for work in this `phase`, and returns the request."""
        checkpoint = self._stopwatch.checkpoint
        request = ActorRequest(uuid.uuid4().hex, phase, checkpoint, pickle.dumps(arguments))
        self._emit(request)
        return request

    def wait(self, request: ActorRequest, on_progress: ProgressFn) -> Any:
        """Returns the result of `request`, which is played here if no actor can take it."""
        while request.key not in self._replies:
            if isinstance(reply := self._receive(_POLL_SECONDS), ActorReply):
                self._replies[reply.key] = reply.payload
            else:
                on_progress(0)
        if (payload := self._replies.pop(request.key)) is None:
            self._on_progress, interrupted = on_progress, self._stopwatch.phase
            self._stopwatch.enter(request.phase)
            payload = self._player.play(request)
            self._stopwatch.enter(interrupted)
        if isinstance(result := pickle.loads(payload), Exception):
            raise result
        return result

    def _on_own_progress(self, work: int) -> None:
        self._on_progress(work)


class _RemoteActor:
    """The Proxy of an Actor. It holds that actor's state between requests."""

    def __init__(self, launcher: RemoteLauncher, seed: int) -> None:
        self._launcher, self._seed = launcher, seed
        self._state: bytes | None = None  # pickled; None until its first games

    def request(self, *arguments: Any) -> None:
        self._request = self._launcher.send(Phase.SELF_PLAY, self._seed, self._state, *arguments)

    def response(self, on_progress: ProgressFn) -> Any:
        result, self._state = self._launcher.wait(self._request, on_progress)
        return result

    def state(self) -> StateDict:
        assert self._state
        state: StateDict = pickle.loads(self._state)
        return state

    def restore(self, state: StateDict) -> None:
        self._state = pickle.dumps(state)


class _RemoteGatekeeper:
    """The Proxy of a Gatekeeper, which has no state."""

    def __init__(self, launcher: RemoteLauncher) -> None:
        self._launcher = launcher

    def request(self, *arguments: Any) -> None:
        self._request = self._launcher.send(Phase.GATE, *arguments)

    def response(self, on_progress: ProgressFn) -> Any:
        return self._launcher.wait(self._request, on_progress)
