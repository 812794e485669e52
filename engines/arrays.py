"""The array types that the engines share, and reusable memory for batches."""

import math
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

State: TypeAlias = NDArray[np.int32]  # [state_size]: one position
States: TypeAlias = NDArray[np.int32]  # [games, state_size]
Moves: TypeAlias = NDArray[np.int64]  # [moves]
Rules: TypeAlias = NDArray[np.float64]  # flat: a game's rule settings and data

# These name only an element type, so each use states its shape.
Indices: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Bytes: TypeAlias = NDArray[np.uint8]
Records: TypeAlias = NDArray[np.void]  # has a structured dtype

Scalar = TypeVar("Scalar", bound=np.generic)

CACHE_LINE_BYTES = 64
LANES = 16  # the floats in one of `simd`'s vectors


def padded(size: int, multiple: int = LANES) -> int:
    """Returns `size` rounded up to a multiple."""
    return -(-size // multiple) * multiple


def aligned_zeros(*shape: int) -> Floats:
    """Returns zeros that start on a cache line, so that no vector of them straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE_BYTES, np.float32)
    start = -memory.ctypes.data % CACHE_LINE_BYTES // memory.itemsize
    return memory[start : start + size].reshape(shape)


class Buffers:
    """A pool of named arrays, so that each batch reuses the memory of the one before."""

    def __init__(self) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}

    def take(self, name: str, dtype: type[Scalar], *shape: int) -> NDArray[Scalar]:
        """Returns an uninitialised array of this `dtype` and `shape`.

        The array is valid until `name` is taken again. A name must always have the same `dtype`.
        """
        size = math.prod(shape)
        if name not in self._arrays or len(self._arrays[name]) < size:
            self._arrays[name] = np.empty(2 * size, dtype)  # unused pages cost nothing
        return self._arrays[name][:size].reshape(shape)
