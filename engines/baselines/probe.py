"""Times a moment of a search player's thinking, and of its opponents', at all stages of a game."""

import contextlib
import time
from collections.abc import Callable

import numpy as np

from engines.agents import AGENTS
from engines.arena import sample_positions
from engines.events import Emit, Phase, PhaseTiming
from engines.games import spec_of
from engines.jobs import ProbeJob
from engines.stopwatch import Stopwatch

_THINKING_SHARE = 0.8  # of the probe's time
_MOST_POSITIONS = 4096


class _LapOver(Exception):
    pass


def run(job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
    spec, test, rng = spec_of(job.game), job.evaluation, np.random.default_rng(job.seed)
    started, work, lap_ends = time.monotonic(), 0, 0.0

    def on_progress(amount: int) -> None:
        nonlocal work
        work += amount
        stopwatch.on_progress(0)
        if time.monotonic() >= lap_ends:
            raise _LapOver

    def lap(phase: Phase, ends: float, step: Callable[[], object]) -> None:
        nonlocal work, lap_ends
        begun, work, lap_ends = time.monotonic(), 0, ends
        with contextlib.suppress(_LapOver):
            while True:
                step()
                on_progress(0)
        if work:
            emit(PhaseTiming(phase, time.monotonic() - begun, work))

    game = spec.game(test.rules)
    player = AGENTS[job.agent].load(spec, job.parameters, b"")(game, test, rng, on_progress)
    opponents = [spec.baseline(name).player(game, rng, on_progress) for name in test.opponents]
    states = sample_positions(
        game, min(test.games, _MOST_POSITIONS), spec.typical_plies(test.rules), rng
    )
    rng.shuffle(states)  # the clock may stop before the last, and early ones take longest
    emit(PhaseTiming(Phase.SETUP, time.monotonic() - started, 1))
    seconds = job.seconds
    lap(Phase.THINK, started + _THINKING_SHARE * seconds, lambda: player(states))
    lap(
        Phase.EVALUATE,
        started + seconds,
        lambda: on_progress(sum(len(o(states)) for o in opponents)),
    )
