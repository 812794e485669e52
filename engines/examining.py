"""A job with nothing to train: a search player's trial, or more games of any checkpoint."""

import numpy as np

from engines.agents import AGENTS
from engines.arena import Examination
from engines.arrays import Moves, States
from engines.events import Checkpoint, Emit, Job, Phase, Retest
from engines.games import spec_of
from engines.stopwatch import Stopwatch

_A_SEARCH_PLAYERS = Retest(checkpoint=1, weights=b"")  # 0 would mean untrained


def run(job: Job, stopwatch: Stopwatch, emit: Emit) -> None:
    spec, agent = spec_of(job.game), AGENTS[job.agent]
    stopwatch.checkpoint, weights = job.retest or _A_SEARCH_PLAYERS
    later = [3, stopwatch.checkpoint, job.games.start] if job.retest and job.games else []
    rng = np.random.default_rng([job.seed, *later])
    test = Examination(spec, job.evaluation, job.opening_seed, job.games)
    player = agent.load(spec, job.parameters, weights)(
        test.game, job.evaluation, rng, stopwatch.pulse
    )

    def timed_player(states: States) -> Moves:
        stopwatch.enter(Phase.THINK)
        moves = player(states)
        stopwatch.enter(Phase.EVALUATE)
        stopwatch.pulse(len(moves))
        return moves

    stopwatch.enter(Phase.EVALUATE)
    results = test.results(player if agent.learns else timed_player, rng, stopwatch.pulse)
    emit(Checkpoint(stopwatch.checkpoint, 0, 0, train_seconds=0, results=results, weights=b""))
