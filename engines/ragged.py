"""Row-wise arithmetic on flat arrays. Row i is `values[offsets[i]:offsets[i + 1]]`, never empty."""

import numpy as np

from engines.arrays import Array, Indices


def spread(per_row: Array, offsets: Indices) -> Array:
    """Repeats each row's number for every entry of that row."""
    return np.repeat(per_row, offsets[1:] - offsets[:-1])


def maxima(values: Array, offsets: Indices) -> Array:
    """For each entry, the maximum of its row."""
    return spread(np.maximum.reduceat(values, offsets[:-1]), offsets)


def sums(values: Array, offsets: Indices) -> Array:
    return np.add.reduceat(values, offsets[:-1])


def normalised(weights: Array, offsets: Indices) -> Array:
    shares: Array = weights / spread(sums(weights, offsets), offsets)
    return shares


def softmax(logits: Array, offsets: Indices) -> Array:
    return normalised(np.exp(logits - maxima(logits, offsets)), offsets)


def argmax(values: Array, offsets: Indices) -> Indices:
    """The flat index of each row's first maximum."""
    peaks = np.flatnonzero(values == maxima(values, offsets))
    return peaks[np.searchsorted(peaks, offsets[:-1])]


def sample(weights: Array, offsets: Indices, rng: np.random.Generator) -> Indices:
    """Draws a flat index from each row in proportion to its weight, by an exponential race."""
    return argmax(weights / rng.standard_exponential(len(weights)), offsets)


def gather(offsets: Indices, rows: Indices) -> Indices:
    """The flat indices of the entries of these rows, in order."""
    lengths = offsets[rows + 1] - offsets[rows]
    shifts = offsets[rows] - (np.cumsum(lengths) - lengths)
    indices: Indices = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
    return indices
