"""Row-wise arithmetic on ragged arrays, such as a value for each legal move of each position.

Every function takes a flat array [entries] and `offsets` [rows + 1]. Row i is
`values[offsets[i]:offsets[i + 1]]`, and is never empty.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Indices, Scalar
from engines.jit import kernel

Float = TypeVar("Float", np.float32, np.float64)


def repeat_rows(per_row: NDArray[Scalar], offsets: Indices) -> NDArray[Scalar]:
    """Repeats each value of `per_row` [rows] for every entry of its row, giving [entries]."""
    return np.repeat(per_row, offsets[1:] - offsets[:-1])


def row_maxima(values: NDArray[Scalar], offsets: Indices) -> NDArray[Scalar]:
    """Returns [entries]: for each entry of `values`, the maximum of its row."""
    return repeat_rows(np.maximum.reduceat(values, offsets[:-1]), offsets)


def row_sums(values: NDArray[Scalar], offsets: Indices) -> NDArray[Scalar]:
    """Returns [rows]: the sum of each row of `values`."""
    return np.add.reduceat(values, offsets[:-1])


def normalised(weights: NDArray[Float], offsets: Indices) -> NDArray[Float]:
    """Returns `weights` scaled so that each row sums to 1."""
    shares: NDArray[Float] = weights / repeat_rows(row_sums(weights, offsets), offsets)
    return shares


def softmax(logits: NDArray[Float], offsets: Indices) -> NDArray[Float]:
    """Returns the softmax of each row of `logits`.

    This runs after every forward pass, so it is compiled, except for the exponential, at which
    NumPy is faster.
    """
    weights = logits.copy()
    _subtract_maxima(weights, offsets)
    _normalise(np.exp(weights, out=weights), offsets)
    return weights


@kernel
def _subtract_maxima(values: NDArray[Float], offsets: Indices) -> None:
    for row in range(len(offsets) - 1):
        entries = values[offsets[row] : offsets[row + 1]]
        peak = entries[0]
        for value in entries:
            peak = max(peak, value)
        for index in range(len(entries)):
            entries[index] -= peak


@kernel
def _normalise(weights: NDArray[Float], offsets: Indices) -> None:
    for row in range(len(offsets) - 1):
        entries = weights[offsets[row] : offsets[row + 1]]
        total = 0.0
        for weight in entries:
            total += weight
        for index in range(len(entries)):
            entries[index] *= 1 / total


def argmax(values: NDArray[np.generic], offsets: Indices) -> Indices:
    """Returns [rows]: the flat index of each row's first maximum."""
    peaks = np.flatnonzero(values == row_maxima(values, offsets))
    return peaks[np.searchsorted(peaks, offsets[:-1])]


def random_argmax(
    values: NDArray[np.generic], offsets: Indices, rng: np.random.Generator
) -> Indices:
    """Returns [rows]: the flat index of each row's maximum, with ties broken at random."""
    return sample(values == row_maxima(values, offsets), offsets, rng)


def sample(
    weights: NDArray[np.floating] | NDArray[np.bool], offsets: Indices, rng: np.random.Generator
) -> Indices:
    """Draws a flat index from each row in proportion to `weights`, by an exponential race."""
    return argmax(weights / rng.standard_exponential(len(weights)), offsets)


def entry_indices(offsets: Indices, rows: Indices) -> Indices:
    """Returns the flat indices of all entries of these `rows`, in order."""
    lengths = offsets[rows + 1] - offsets[rows]
    shifts = offsets[rows] - (np.cumsum(lengths) - lengths)
    indices: Indices = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
    return indices
