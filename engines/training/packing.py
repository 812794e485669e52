"""Turns a state into bytes and back. It is data alone, so reading it can run no code.

A state is JSON with arrays among its values. The arrays become a safetensors file, and the JSON
becomes one more of them.
"""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from torch import Tensor

from engines.arrays import Array

State: TypeAlias = Mapping[str, Any]

_OUTLINE, _ARRAY = "outline", "$array"


class Parcel:
    """Its size is known before anything is copied."""

    def __init__(self, state: State) -> None:
        self._arrays: list[Array | Tensor] = []
        self._outline = json.dumps(state, default=self._set_aside).encode()
        self.size = len(self._outline) + sum(array.nbytes for array in self._arrays)

    def pack(self) -> bytes:
        arrays = {
            str(number): np.asarray(each.cpu() if isinstance(each, Tensor) else each, order="C")
            for number, each in enumerate(self._arrays)
        }
        return safetensors.numpy.save(arrays | {_OUTLINE: np.frombuffer(self._outline, np.uint8)})

    def _set_aside(self, array: Array | Tensor) -> dict[str, str]:
        self._arrays.append(array)
        return {_ARRAY: str(len(self._arrays) - 1)}


def unpack(data: bytes) -> State:
    """Tuples come back as lists, tensors as arrays, and keys as text."""
    arrays = safetensors.numpy.load(data)
    state: State = json.loads(
        arrays[_OUTLINE].tobytes(),
        object_hook=lambda found: arrays[found[_ARRAY]] if _ARRAY in found else found,
    )
    return state
