"""Memory that one batch hands on to the next."""

import math
from typing import Any

import numpy as np

from engines.arrays import Array


class Buffers:
    """Arrays by name. Each holds stale values, and is good until its name is taken again."""

    def __init__(self) -> None:
        self._held: dict[str, Array] = {}

    def take(self, name: str, dtype: Any, *shape: int) -> Array:
        size = math.prod(shape)
        if name not in self._held or len(self._held[name]) < size:
            self._held[name] = np.empty(2 * size, dtype)  # room to grow; unused pages cost nothing
        return self._held[name][:size].reshape(shape)
