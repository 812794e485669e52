"""A 3 × 3 convolution by Winograd's minimal filtering F(3 × 3, 3 × 3).

The board is cut into tiles of 3 × 3 outputs. The 5 × 5 inputs of a tile are transformed, each of
the 25 terms goes through a dense layer of its own, and the results are transformed back (Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks", 2016). A tile thus takes 25 products for
each pair of channels, and not 81. The transforms are those for the points 0, 1, −1, 2 and ∞.

Boards are [positions, rows, columns, channels]. They are padded to whole tiles, and then by one
cell on every side. The padding stays zero.
"""

import math
from typing import NamedTuple

import numpy as np

from engines.arrays import LANES, Floats, aligned_zeros, padded
from engines.jit import helper, kernel, scratch
from engines.nets import TILE
from engines.nets.compiled.layers import LINEAR, ROWS, add_outer_products, dense, dense_weights
from engines.simd import at_least, load, store

_SPAN = TILE + 2  # the side of a tile's inputs
TERMS = _SPAN * _SPAN
_TILE_FLOATS = TERMS * LANES
_FILTER_TRANSFORM = np.array([[3, 0, 0], [-3, -3, -3], [-1, 1, -1], [1, 2, 4], [0, 0, 6]]) / 6
KERNEL_TRANSFORM = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).astype(np.float32)  # [25, 9]
_BIAS_TERM = _SPAN + 1  # the one that is added unchanged to every output of its tile
_GROUP_TILES = 36  # enough to pay for reading a layer's weights, and few enough for the cache


class Tiling(NamedTuple):
    """The size of a board without its padding, and working memory for a group of positions."""

    height: int
    width: int
    terms: Floats  # flat [tiles, TERMS, channels]: a layer's transformed inputs
    products: Floats  # the same, after its dense layers


def group_shape(height: int, width: int) -> tuple[int, int, int]:
    """Returns the positions that are convolved together, and the rows and columns of each."""
    rows, columns = padded(height, TILE) + 2, padded(width, TILE) + 2
    return math.ceil(_GROUP_TILES / (rows // TILE * (columns // TILE))), rows, columns


def new_tiling(height: int, width: int, channels: int, min_floats: int = 0) -> Tiling:
    """Returns a Tiling for up to so many `channels`, with at least `min_floats` for a position."""
    group, rows, columns = group_shape(height, width)
    tiles = rows // TILE * (columns // TILE)
    floats = padded(group, ROWS) * max(tiles * TERMS * channels, min_floats)
    return Tiling(height, width, aligned_zeros(floats), aligned_zeros(floats))


@np.errstate(all="ignore")  # the forward pass reports weights that have diverged
def term_weights(weight: Floats, bias: Floats | float = 0) -> Floats:
    """Lays out `weight` [outputs, inputs, 3, 3] and `bias` for `convolve`."""
    terms = KERNEL_TRANSFORM @ weight.reshape(-1, KERNEL_TRANSFORM.shape[1]).T
    biases = np.zeros((TERMS, len(weight)), np.float32)
    biases[_BIAS_TERM] = bias
    return dense_weights(terms.reshape(TERMS, *weight.shape[:2]), biases)


@kernel
def convolve(
    tiling: Tiling, source: Floats, weights: Floats, target: Floats, adds: bool, floor: float
) -> None:
    """Convolves the boards of `source` into those of `target`, adding what is there if `adds`.

    No output is below `floor`.
    """
    tiles, width, channels = _transform_inputs(tiling, source), source.shape[3], target.shape[3]
    for term in range(TERMS):
        inputs, outputs = tiling.terms[term * width :], tiling.products[term * channels :]
        dense(inputs, TERMS * width, tiles, weights[term], outputs, TERMS * channels, LINEAR)
    _transform_outputs(tiling, target, len(source), adds, floor)


@helper
def add_term_gradients(tiling: Tiling, source: Floats, gradients: Floats, sums: Floats) -> None:
    """Adds to `sums` [TERMS, inputs, outputs] the gradient of each term's weights.

    `gradients` are those of the boards that `source` was convolved into.
    """
    tiles, width, channels = _transform_inputs(tiling, source), source.shape[3], gradients.shape[3]
    _transform_gradients(tiling, gradients, len(source))
    for term in range(TERMS):
        inputs, outputs = tiling.terms[term * width :], tiling.products[term * channels :]
        add_outer_products(inputs, TERMS * width, tiles, outputs, TERMS * channels, sums[term])


@kernel
def _transform_inputs(tiling: Tiling, source: Floats) -> int:
    """Fills `tiling.terms` from the boards of `source`, and returns the number of tiles."""
    count, rows, columns, channels = source.shape
    tile, tiles = scratch(_TILE_FLOATS, np.float32), 0
    for position in range(count):
        for top in range(0, tiling.height, TILE):
            for left in range(0, tiling.width, TILE):
                corner = ((position * rows + top) * columns + left) * channels
                for lane in range(0, channels, LANES):
                    for x in range(_SPAN):
                        start = corner + x * channels + lane
                        _to_terms(source, start, columns * channels, tile, x * LANES, _SPAN * LANES)
                    for y in range(_SPAN):
                        to = (tiles * TERMS + y * _SPAN) * channels + lane
                        _to_terms(tile, y * _SPAN * LANES, LANES, tiling.terms, to, channels)
                tiles += 1
    return tiles


@helper
def _to_terms(source: Floats, start: int, step: int, target: Floats, to: int, pitch: int) -> None:
    """Transforms five vectors in a line, `step` apart, into five terms, `pitch` apart."""
    a, b, c = load(source, start), load(source, start + step), load(source, start + 2 * step)
    d, e = load(source, start + 3 * step), load(source, start + 4 * step)
    slope = d - b
    store(target, to, 2 * (a - c) + slope)
    store(target, to + pitch, slope - b - c)
    store(target, to + 2 * pitch, 2 * b + d - 3 * c)
    store(target, to + 3 * pitch, slope)
    store(target, to + 4 * pitch, e - c - 2 * slope)


@helper
def _transform_outputs(
    tiling: Tiling, target: Floats, count: int, adds: bool, floor: float
) -> None:
    """Turns `tiling.products` into `count` boards of `target`."""
    _, rows, columns, channels = target.shape
    tile, line, first = scratch(_TILE_FLOATS, np.float32), _SPAN * LANES, 0
    for position in range(count):
        for top in range(0, tiling.height, TILE):
            for left in range(0, tiling.width, TILE):
                corner = ((position * rows + top + 1) * columns + left + 1) * channels
                for lane in range(0, channels, LANES):
                    for x in range(_SPAN):
                        start = first + x * channels + lane
                        _to_outputs(tiling.products, start, _SPAN * channels, tile, x * LANES, line)
                    for y in range(min(TILE, tiling.height - top)):
                        _to_outputs(tile, y * line, LANES, tile, y * line, LANES)
                        for x in range(min(TILE, tiling.width - left)):
                            to = corner + (y * columns + x) * channels + lane
                            sums = load(tile, y * line + x * LANES)
                            if adds:
                                sums = sums + load(target, to)
                            store(target, to, at_least(sums, floor))
                first += TERMS * channels


@helper
def _to_outputs(source: Floats, start: int, step: int, target: Floats, to: int, pitch: int) -> None:
    """Transforms five terms in a line, `step` apart, into three outputs, `pitch` apart."""
    a, b, c = load(source, start), load(source, start + step), load(source, start + 2 * step)
    d, e = load(source, start + 3 * step), load(source, start + 4 * step)
    store(target, to, a + (b + c) + d)
    store(target, to + pitch, b - c + 2 * d)
    store(target, to + 2 * pitch, b + c + 4 * d + e)


@helper
def _transform_gradients(tiling: Tiling, source: Floats, count: int) -> None:
    """Fills `tiling.products` from `count` boards, by the transpose of `_transform_outputs`."""
    _, rows, columns, channels = source.shape
    tile, line, first = scratch(_TILE_FLOATS, np.float32), _SPAN * LANES, 0
    for position in range(count):
        for top in range(0, tiling.height, TILE):
            for left in range(0, tiling.width, TILE):
                corner = ((position * rows + top + 1) * columns + left + 1) * channels
                for lane in range(0, channels, LANES):
                    for x in range(TILE):
                        start = corner + x * channels + lane
                        _from_outputs(source, start, columns * channels, tile, x * LANES, line)
                    for y in range(_SPAN):
                        to = first + y * _SPAN * channels + lane
                        _from_outputs(tile, y * line, LANES, tiling.products, to, channels)
                first += TERMS * channels


@helper
def _from_outputs(
    source: Floats, start: int, step: int, target: Floats, to: int, pitch: int
) -> None:
    """Applies the transpose of `_to_outputs`, which takes three vectors to five."""
    a, b, c = load(source, start), load(source, start + step), load(source, start + 2 * step)
    store(target, to, a)
    store(target, to + pitch, a + c + b)
    store(target, to + 2 * pitch, a + c - b)
    store(target, to + 3 * pitch, a + 2 * b + 4 * c)
    store(target, to + 4 * pitch, c)
