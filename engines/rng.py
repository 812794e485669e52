"""Random numbers for compiled code, by Knuth's 64-bit linear congruential generator."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from engines.jit import helper

RngState: TypeAlias = NDArray[np.uint64]  # [1]: the generator's state

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_HALF = np.uint64(32)
_FACES = 2**31


def new_rng_state(rng: np.random.Generator) -> RngState:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@helper
def random_below(rng_state: RngState, count: int) -> int:
    """Uses only the state's high bits, which are the good ones."""
    rng_state[0] = rng_state[0] * _MULTIPLIER + _INCREMENT
    return int(np.int64((rng_state[0] >> _HALF) * np.uint64(count) >> _HALF))


@helper
def random_uniform(rng_state: RngState) -> float:
    """From 0 to 1."""
    return random_below(rng_state, _FACES) / _FACES
