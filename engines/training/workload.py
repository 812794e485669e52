"""A rough price for a trial before anything has run: the work in it, at one core's speed."""

from typing import NamedTuple

from engines.contenders import named
from engines.events import Job
from engines.games import GAMES
from engines.nets.settings import NetworkSettings
from engines.search.settings import SearchSettings
from engines.settings import pick
from engines.training.settings import GateSettings, LearningSettings, SelfPlaySettings

# Round figures for the reference core. docs/performance.md sets their estimate beside a real sweep.
_FLOPS_PER_SECOND = 65e9
_SECONDS_PER_POSITION = 10e-6  # search and encoding
_SECONDS_PER_BATCH = 300e-6  # Python and PyTorch's dispatch
_SECONDS_PER_STEP = 2e-6  # a classic opponent lists the moves and makes one
_PASSES_PER_SAMPLE = 5  # a training sample, in forward passes


class Seconds(NamedTuple):
    training: float
    evaluation: float


def estimate_seconds(job: Job) -> Seconds:
    spec, test = GAMES[job.game], job.evaluation
    flops = pick(NetworkSettings, job.parameters).flops(spec.shape(job.parameters))

    def batch_seconds(size: float) -> float:
        return _SECONDS_PER_BATCH + size * (_SECONDS_PER_POSITION + flops / _FLOPS_PER_SECOND)

    training = job.budget.seconds or float("inf")
    if job.budget.iterations:
        playing = pick(SelfPlaySettings, job.parameters)
        learning = pick(LearningSettings, job.parameters)
        gate = pick(GateSettings, job.parameters)
        rounds, plies = job.budget.iterations, spec.typical_plies(job.parameters)
        simulations = pick(SearchSettings, job.parameters).simulations
        share = playing.full_search_share
        each_ply = simulations * batch_seconds(share * playing.episodes)
        if share < 1:
            each_ply += playing.fast_simulations * batch_seconds((1 - share) * playing.episodes)
        if gate.gate_threshold:
            each_ply += (simulations + 1) * batch_seconds(gate.gate_games)
        history = min(rounds, learning.replay_history)
        replays = rounds * history - history * (history - 1) / 2  # the buffer starts empty
        steps = replays * learning.epochs * share * playing.episodes * plies / learning.batch_size
        fitting = steps * _PASSES_PER_SAMPLE * batch_seconds(learning.batch_size)
        training = min(training, rounds * plies * each_ply + fitting)

    own_moves = max(0, spec.typical_plies(test.rules) - test.opening_plies) / 2
    steps = sum(named(name).steps_a_move(spec.typical_moves, own_moves) for name in test.opponents)
    each_move = len(test.opponents) * (test.simulations + 1) * batch_seconds(test.games)
    each_move += steps * test.games * _SECONDS_PER_STEP
    return Seconds(training, (test.checkpoints + 1) * own_moves * each_move)
