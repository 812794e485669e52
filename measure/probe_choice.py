"""Which trials to probe, to learn the most about a total."""

import numpy as np

from measure.regression import Vector

_PROBE_NOISE = 0.1  # of a logarithm


def most_telling(seconds: Vector, weights: Vector, count: int) -> list[int]:
    """Rows of `seconds`, which is [trials, draws], for the total `weights @ seconds`.

    Each is the one that explains the most of the total's variance, given those before it. Trials
    that make up much of the bill come first, and then those that are unlike them.
    """
    logarithms = np.log(np.vstack([seconds, weights @ seconds]))
    logarithms -= logarithms.mean(1, keepdims=True)
    rng, chosen = np.random.default_rng(0), []
    for _ in range(count):
        trials, total = logarithms[:-1], logarithms[-1]
        gains = (trials @ total) ** 2 / (trials.var(1) + _PROBE_NOISE**2)
        chosen.append(int(gains.argmax()))
        seen = trials[chosen[-1]] + rng.normal(0, _PROBE_NOISE, len(total))
        logarithms -= np.outer(logarithms @ seen / (seen @ seen), seen)
    return chosen
