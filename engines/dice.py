"""Random numbers for compiled code, by Knuth's 64-bit linear congruential generator."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from engines.compiled import helper

Dice: TypeAlias = NDArray[np.uint64]  # [1]: the generator's state

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_HALF = np.uint64(32)
_FACES = 2**31


def seeded(rng: np.random.Generator) -> Dice:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@helper
def below(dice: Dice, count: int) -> int:
    """Uses only the state's high bits, which are the good ones."""
    dice[0] = dice[0] * _MULTIPLIER + _INCREMENT
    return int(np.int64((dice[0] >> _HALF) * np.uint64(count) >> _HALF))


@helper
def uniform(dice: Dice) -> float:
    """From 0 to 1."""
    return below(dice, _FACES) / _FACES
