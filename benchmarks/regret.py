"""How near the best each tuner comes on the recorded Hive study, judged by seeds that it never saw.

Each replay deals every design's six seeds anew: three for the tuner, and three that judge. Three
seeds are noisy, so the highest of 60 such means is mostly lucky. The regret that counts therefore
goes by the model of strength, fitted to the judging seeds alone. Their plain means are given too,
since `thrifty` steers by that model. A replay with no pick counts as picking the worst design.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.comparison import Comparison
from benchmarks.recordings import recording
from benchmarks.tuners import AshaCqr, TpeHyperband
from explore.strategies import GRID, STRATEGIES, strategy_class
from explore.strategies.base import GridSearch, Strategy
from explore.strategies.replay import (
    ReplaySimulator,
    TabularBenchmark,
    mean_final_rate,
    replay_strategy,
)
from explore.strategies.surrogate import SurrogateFitter
from measure.intervals import FloatArray, Z

_SPEND, _NEAR = 0.1, 0.03
_REPLAYS, _CQR_REPLAYS = 100, 24  # each of the latter takes half a minute


class _Split(NamedTuple):
    """The seeds that a tuner may run, and each design's rate [designs] by the others."""

    visible: TabularBenchmark
    modelled: FloatArray
    observed: FloatArray


def compare() -> Iterator[Comparison]:
    """Prints each tuner's regret, and yields how often it is near the best."""
    tuners = {name: strategy_class(name) for name in STRATEGIES}
    tuners |= {"Optuna's TPE with Hyperband": TpeHyperband, "Syne Tune's ASHA-CQR": AshaCqr}
    rows = [(name, 1 if name == GRID else _SPEND) for name in tuners]
    for name, spend in [*rows, ("thrifty", 2 * _SPEND)]:
        tuner = tuners[name]
        replays = _CQR_REPLAYS if tuner is AshaCqr else _REPLAYS
        modelled, observed, rates = np.transpose([judge(tuner, spend, n) for n in range(replays)])
        print(
            f"{name}: regret {_mean_points(modelled)}. By plain means its pick has "
            f"{_mean_points(rates)}%, and is near the highest in {(observed <= _NEAR).mean():.0%}."
        )
        what = f"{name}: picks within 3 points for {spend:.0%} of the cost"
        target = 0.8 if (name, spend) == ("thrifty", _SPEND) else 0
        yield Comparison(what, (modelled <= _NEAR).sum(), "all", replays, min_ratio=target)


def judge(tuner: type[Strategy], spend: float, seed: int) -> tuple[float, float, float]:
    """Returns one replay's regret by the model and by plain means, and its pick's plain mean."""
    visible, modelled, observed = _split(seed)
    pick = replay_strategy(visible, tuner, spend, seed).pick
    design = modelled.argmin() if pick is None else visible.index_of(pick)
    return modelled.max() - modelled[design], observed.max() - observed[design], observed[design]


@cache
def _split(seed: int) -> _Split:
    study, rng = recording("hive"), np.random.default_rng([seed, 3])
    trials = study.shuffled_trials(rng)
    visible, hidden = (
        TabularBenchmark(study.designs, [own[half::2] for own in trials]) for half in (0, 1)
    )
    simulator = ReplaySimulator(hidden, GridSearch, seed, rng)
    simulator.run(math.inf)
    logits = SurrogateFitter(simulator.history).fit().final_logits
    modelled = expit(logits[[*map(simulator.history.index_of, study.designs)]])
    return _Split(visible, modelled, np.array([*map(mean_final_rate, hidden.trials_by_design)]))


def _mean_points(values: FloatArray) -> str:
    return f"{100 * values.mean():.1f} ± {100 * Z * values.std(ddof=1) / len(values) ** 0.5:.1f}"
