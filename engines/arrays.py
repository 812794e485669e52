"""Names for the array types that cross module boundaries."""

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
