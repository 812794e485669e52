"""The time that a strategy takes to choose: beside a sweep's cost, and with a long history."""

import itertools
import math
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.comparison import Comparison
from benchmarks.recordings import SEEDS, core_seconds_per_node_hour, recording
from explore.space.space import Run
from explore.strategies import GRID, STRATEGIES, strategy_class
from explore.strategies.history import Step
from explore.strategies.replay import (
    RecordedCheckpoint,
    RecordedTrial,
    ReplaySimulator,
    TabularBenchmark,
)

_TRIALS, _CHOICES = 5000, 20


def compare() -> Iterator[Comparison]:
    """Yields each adaptive strategy's times."""
    hive, large = recording("hive", SEEDS), _large_study()
    for name in (name for name in STRATEGIES if name != GRID):
        simulator = ReplaySimulator(hive, strategy_class(name), 0, np.random.default_rng(0))
        started = time.perf_counter()
        spent = core_seconds_per_node_hour("hive") * simulator.run(0.1 * hive.cost)
        what = f"{name}: seconds for all choices in a tenth of the Hive study"
        yield Comparison(what, time.perf_counter() - started, "its trials", spent, max_ratio=0.02)
        first, *later = _choices_after_many(large, name)
        what = f"{name}: seconds for the slowest choice after {_TRIALS:,} trials"
        yield Comparison(what, max(later), "a second", 1, max_ratio=1)
        yield Comparison(
            f"{name}: seconds for the first on resuming", first, "a second", 1, max_ratio=1
        )


def _large_study() -> TabularBenchmark:
    rng = np.random.default_rng(0)

    def trial(rate: float) -> RecordedTrial:
        shares = enumerate([0, 0.25, 0.5, 1])
        checkpoints = {
            k: RecordedCheckpoint(rng.binomial(100, rate * s**0.3), 100, 0, 10 * s, 1)
            for k, s in shares
        }
        return RecordedTrial(checkpoints, 14, False, 0)

    levels = list(itertools.product(range(5), repeat=6))
    designs = [dict(zip("abcdef", each, strict=True)) for each in levels]
    return TabularBenchmark(designs, [[trial(0.3 + sum(each[:3]) / 24)] for each in levels])


def _choices_after_many(study: TabularBenchmark, name: str) -> Iterator[float]:
    """Yields the seconds of each choice, after many trials that are complete with all games."""
    simulator = ReplaySimulator(study, strategy_class(name), 0, rng := np.random.default_rng(0))
    for design in rng.permutation(len(study.designs))[:_TRIALS]:
        for eval_round in range(len(study.round_games)):
            simulator.take(Step(Run(study.designs[design], 0), study.last_stage, eval_round))
    strategy = strategy_class(name)(simulator.history, 0)
    for _ in range(_CHOICES):
        started = time.perf_counter()
        step = strategy.choose(math.inf)
        strategy.prune(workers=1)
        yield time.perf_counter() - started
        if step:
            simulator.take(step)
