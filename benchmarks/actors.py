"""What it costs a trainer to take in the games of many remote actors, which are stand-ins here.

The stand-ins answer at once, each with one real actor's reply. So all the time that the trainer
spends outside its training steps goes on sending requests and taking replies in.
"""

import pickle
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing

import explore
from benchmarks.comparison import SPACES, Comparison
from engines.alphazero.pipeline import PipelineTrainer
from engines.alphazero.remote import RemoteLauncher, RequestPlayer
from engines.events import ActorReply, ActorRequest, Event, Message, Phase
from engines.games import spec_of
from engines.stopwatch import Stopwatch, no_progress

_ACTORS, _WARM_UP_REQUESTS, _SECONDS = 64, 20, 10


def compare() -> Iterator[Comparison]:
    """Yields the seconds of intake against all of the trainer's, and the actors that fill it."""
    for name in ("hive-fast", "minichess-fast"):
        intake, whole, per_request, actor_seconds = _measure(name)
        what = f"{name}: seconds to take in the games of {_ACTORS} actors"
        yield Comparison(what, intake, "the trainer's", whole, max_ratio=0.1)
        what = f"{name}: ms that an actor takes over a request"
        peer = "the trainer's over its games (the ratio is the actors that keep it busy)"
        yield Comparison(what, 1000 * actor_seconds, peer, 1000 * per_request)


def _measure(name: str) -> tuple[float, float, float, float]:
    """Returns the trainer's seconds of intake, in all and for a request, and an actor's for one."""
    space = explore.load_space(SPACES / f"{name}.yaml", {"actors": _ACTORS})
    job = space.job(next(iter(space)))
    player, inbox = RequestPlayer(job, no_progress), deque[bytes]()
    payload, actor_seconds, requests, training = b"", 0.0, 0, 0.0

    def emit(event: Event) -> None:  # both ways, messages are pickled as for a worker's pipes
        nonlocal payload, actor_seconds, requests
        request = pickle.loads(pickle.dumps(event))
        if not payload:  # a real actor plays until its games end at their usual pace
            seed, state, weights = pickle.loads(request.payload)
            for _ in range(_WARM_UP_REQUESTS):
                started, arguments = time.process_time(), pickle.dumps((seed, state, weights))
                payload = player.play(ActorRequest("", Phase.SELF_PLAY, 1, arguments))
                state, actor_seconds = pickle.loads(payload)[1], time.process_time() - started
        requests += 1
        inbox.append(pickle.dumps(ActorReply(request.key, payload)))

    def receive(timeout: float) -> Message:
        reply: Message = pickle.loads(inbox.popleft())
        return reply

    class TimedTrainer(PipelineTrainer):
        def _train(self, *arguments: object) -> None:
            nonlocal training
            started = time.process_time()
            super()._train(*arguments)  # type: ignore[arg-type]
            training += time.process_time() - started

    stopwatch = Stopwatch(lambda span: None, Phase.TRAIN)
    launcher = RemoteLauncher(job, stopwatch, emit, receive)
    options = {"seed": 0, "enter": stopwatch.enter, "on_progress": no_progress}
    with closing(TimedTrainer(spec_of(job.game), job.parameters, launcher, **options)) as trainer:
        trainer.iterate()
        started, requests, training = time.process_time(), 0, 0.0
        while (whole := time.process_time() - started) < _SECONDS:
            trainer.iterate()
    return whole - training, whole, whole / requests, actor_seconds
