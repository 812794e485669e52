"""Row-wise arithmetic on flat arrays. Row i is `values[offsets[i]:offsets[i + 1]]`, never empty."""

import numpy as np

from engines.arrays import Array, Indices
from engines.jit import kernel


def repeat_rows(per_row: Array, offsets: Indices) -> Array:
    """Repeats each row's number for every entry of that row."""
    return np.repeat(per_row, offsets[1:] - offsets[:-1])


def row_maxima(values: Array, offsets: Indices) -> Array:
    """For each entry, the maximum of its row."""
    return repeat_rows(np.maximum.reduceat(values, offsets[:-1]), offsets)


def row_sums(values: Array, offsets: Indices) -> Array:
    return np.add.reduceat(values, offsets[:-1])


def normalised(weights: Array, offsets: Indices) -> Array:
    shares: Array = weights / repeat_rows(row_sums(weights, offsets), offsets)
    return shares


def softmax(logits: Array, offsets: Indices) -> Array:
    """Runs after every forward pass, so only the exponential is left to NumPy, which is faster."""
    weights = logits.copy()
    _lower_to_zero(weights, offsets)
    _normalise(np.exp(weights, out=weights), offsets)
    return weights


@kernel
def _lower_to_zero(values: Array, offsets: Indices) -> None:
    for row in range(len(offsets) - 1):
        entries = values[offsets[row] : offsets[row + 1]]
        peak = entries[0]
        for value in entries:
            peak = max(peak, value)
        for index in range(len(entries)):
            entries[index] -= peak


@kernel
def _normalise(weights: Array, offsets: Indices) -> None:
    for row in range(len(offsets) - 1):
        entries = weights[offsets[row] : offsets[row + 1]]
        total = 0.0
        for weight in entries:
            total += weight
        for index in range(len(entries)):
            entries[index] *= 1 / total


def argmax(values: Array, offsets: Indices) -> Indices:
    """The flat index of each row's first maximum."""
    peaks = np.flatnonzero(values == row_maxima(values, offsets))
    return peaks[np.searchsorted(peaks, offsets[:-1])]


def random_argmax(values: Array, offsets: Indices, rng: np.random.Generator) -> Indices:
    """The flat index of each row's maximum. Equal ones are equally likely."""
    return sample(values == row_maxima(values, offsets), offsets, rng)


def sample(weights: Array, offsets: Indices, rng: np.random.Generator) -> Indices:
    """Draws a flat index from each row in proportion to its weight, by an exponential race."""
    return argmax(weights / rng.standard_exponential(len(weights)), offsets)


def entry_indices(offsets: Indices, rows: Indices) -> Indices:
    """The flat indices of the entries of these rows, in order."""
    lengths = offsets[rows + 1] - offsets[rows]
    shifts = offsets[rows] - (np.cumsum(lengths) - lengths)
    indices: Indices = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
    return indices
