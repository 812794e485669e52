"""One trial of a search player. There is nothing to train, so it only plays its evaluation."""

import numpy as np

from engines.agents import AGENTS
from engines.arena import Examination
from engines.arrays import Moves, States
from engines.events import Checkpoint, Emit, Job, Phase
from engines.games import GAMES
from engines.stopwatch import Stopwatch

_ONLY_CHECKPOINT = 1  # 0 would mean untrained


def run(job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
    spec, rng = GAMES[job.game], np.random.default_rng(job.seed)
    test = Examination(spec, job.evaluation, job.opening_seed)
    loaded = AGENTS[job.agent].load(spec, job.parameters, b"")
    player = loaded(test.game, job.evaluation, rng, stopwatch.pulse)

    def timed_player(states: States) -> Moves:
        stopwatch.enter(Phase.THINK)
        moves = player(states)
        stopwatch.enter(Phase.EVALUATE)
        stopwatch.pulse(len(moves))
        return moves

    stopwatch.checkpoint = _ONLY_CHECKPOINT
    stopwatch.enter(Phase.EVALUATE)
    results = test.results(timed_player, rng, stopwatch.pulse)
    emit(Checkpoint(_ONLY_CHECKPOINT, 0, 0, train_seconds=0, results=results, weights=b""))
