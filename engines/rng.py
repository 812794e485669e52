"""Random numbers for compiled code, by Knuth's 64-bit linear congruential generator."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from engines.jit import helper

RngState: TypeAlias = NDArray[np.uint64]  # [1]: the generator's state

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_HALF_BITS = np.uint64(32)
_UNIFORM_STEPS = 2**31


def new_rng_state(rng: np.random.Generator) -> RngState:
    """Returns a generator state that is seeded by one draw from `rng`."""
    return rng.integers(2**64, size=1, dtype=np.uint64)


@helper
def random_below(rng_state: RngState, count: int) -> int:
    """Draws an integer in [0, count) from the state's high bits: low bits have short periods."""
    rng_state[0] = rng_state[0] * _MULTIPLIER + _INCREMENT
    return int(np.int64((rng_state[0] >> _HALF_BITS) * np.uint64(count) >> _HALF_BITS))


@helper
def random_uniform(rng_state: RngState) -> float:
    """Returns a random float in [0, 1), and advances `rng_state`."""
    return random_below(rng_state, _UNIFORM_STEPS) / _UNIFORM_STEPS
