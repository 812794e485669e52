"""A job with nothing to train: a search player's trial, or more games of any checkpoint."""

import numpy as np

from engines.agents import AGENTS
from engines.arena import Examination
from engines.arrays import Moves, States
from engines.events import Checkpoint, Emit, EvaluationJob, Phase, TrialJob
from engines.games import spec_of
from engines.stopwatch import Stopwatch

_SEARCH_PLAYER_CHECKPOINT = 1  # 0 would mean untrained


def run(job: TrialJob | EvaluationJob, stopwatch: Stopwatch, emit: Emit) -> None:
    spec, agent = spec_of(job.game), AGENTS[job.agent]
    if isinstance(job, EvaluationJob):
        stopwatch.checkpoint, weights = job.checkpoint, job.weights
        rng = np.random.default_rng([job.seed, 3, job.checkpoint, job.games.start])
    else:
        stopwatch.checkpoint, weights = _SEARCH_PLAYER_CHECKPOINT, b""
        rng = np.random.default_rng([job.seed])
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
