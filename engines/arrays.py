"""Names for the array types that cross module boundaries."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

State: TypeAlias = NDArray[np.int32]  # [state_size]
States: TypeAlias = NDArray[np.int32]  # [games, state_size]
Moves: TypeAlias = NDArray[np.int64]
Rules: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float32]
Array: TypeAlias = NDArray[Any]


# Memory that one batch hands on to the next.


class Buffers:
    """Arrays by name. Each holds stale values, and is good until its name is taken again."""

    def __init__(self) -> None:
        self._held: dict[str, Array] = {}

    def take(self, name: str, dtype: Any, *shape: int) -> Array:
        size = math.prod(shape)
        if name not in self._held or len(self._held[name]) < size:
            self._held[name] = np.empty(2 * size, dtype)  # room to grow; unused pages cost nothing
        return self._held[name][:size].reshape(shape)
