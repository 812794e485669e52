"""The trunk of 3 × 3 convolutions, by Winograd's minimal filtering F(3 × 3, 3 × 3).

The board is cut into tiles of 3 × 3 outputs. The 5 × 5 inputs of a tile are transformed, each of
the 25 terms goes through a dense layer of its own, and the results are transformed back (Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks", 2016). A tile thus takes 25 products for
each pair of channels, and not 81. The transforms are those for the points 0, 1, −1, 2 and ∞.
"""

import math
from typing import NamedTuple

import numpy as np

from engines.arrays import LANES, Floats, Indices, aligned_zeros, padded
from engines.games.spec import GridShape, HandShape
from engines.jit import helper, scratch
from engines.nets import TILE
from engines.nets.compiled.layers import (
    LINEAR,
    ROWS,
    dense,
    dense_weights,
    pad_runs,
    to_numpy,
)
from engines.nets.networks import ConvolutionalNetwork, NormedConvolution
from engines.simd import at_least, copy, load, repeat, store

_SPAN = TILE + 2  # the side of a tile's inputs
_TERMS = _SPAN * _SPAN
_TILE_FLOATS = _TERMS * LANES
_FILTER_TRANSFORM = np.array([[3, 0, 0], [-3, -3, -3], [-1, 1, -1], [1, 2, 4], [0, 0, 6]]) / 6
_KERNEL_TRANSFORM = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).astype(np.float32)  # [25, 9]
_BIAS_TERM = _SPAN + 1  # the one that is added unchanged to every output of its tile
_GROUP_TILES = 36  # enough to pay for reading a layer's weights, and few enough for the cache


class Trunk(NamedTuple):
    """A ConvolutionalNetwork's trunk, with working memory for a group of positions.

    Boards are padded to whole tiles, and then by one cell on every side. The padding stays zero.
    """

    height: int
    width: int
    is_residual: bool
    first: Floats  # [_TERMS, ...]
    others: Floats  # [depth - 1, _TERMS, ...]
    off_board: Floats  # from the features to every cell's channels; empty if there are none
    places: Indices  # [height * width]: each cell's number on a padded board
    planes: Floats  # [group, rows, columns, channels]
    boards: Floats  # [2, group, rows, columns, channels]: the output, and a residual block's middle
    terms: Floats  # flat [tiles, _TERMS, channels]: a layer's transformed inputs
    products: Floats  # the same, after its dense layers


def prepare_trunk(network: ConvolutionalNetwork, shape: GridShape | HandShape) -> Trunk:
    """Returns the trunk of `network` as `apply_trunk` takes it."""
    filters, (first, *others) = network.filters, map(_layer_weights, network.layers)
    stacked = aligned_zeros(len(others), *first.shape[:2], 1 + filters, LANES)
    for target, weights in zip(stacked, others, strict=True):
        target[:] = weights
    off_board = aligned_zeros(0, 1, LANES)
    if network.features:
        off_board = dense_weights(pad_runs(to_numpy(network.features.weight).T, filters).T)
    rows, columns = (padded(side, TILE) + 2 for side in (shape.height, shape.width))
    places = np.arange(rows * columns).reshape(rows, -1)[1:, 1:][: shape.height, : shape.width]
    tiles = rows // TILE * (columns // TILE)
    group, planes, channels = math.ceil(_GROUP_TILES / tiles), padded(shape.planes), padded(filters)
    floats = padded(group, ROWS) * max(tiles * _TERMS * max(planes, channels), shape.features)
    return Trunk(
        shape.height,
        shape.width,
        network.is_residual,
        first,
        stacked,
        off_board,
        places.flatten(),
        aligned_zeros(group, rows, columns, planes),
        aligned_zeros(2, group, rows, columns, channels),
        aligned_zeros(floats),
        aligned_zeros(floats),
    )


@np.errstate(all="ignore")  # the forward pass reports weights that have diverged
def _layer_weights(layer: NormedConvolution) -> Floats:
    weight, bias = map(to_numpy, layer.folded_weights())
    terms = _KERNEL_TRANSFORM @ weight.reshape(-1, _KERNEL_TRANSFORM.shape[1]).T
    biases = np.zeros((_TERMS, len(bias)), np.float32)
    biases[_BIAS_TERM] = bias
    return dense_weights(terms.reshape(_TERMS, *weight.shape[:2]), biases)


@helper
def cell_start(trunk: Trunk, position: int, cell: int) -> int:
    """Returns the flat index in `trunk.boards` of the output for one cell of a position."""
    _, _, rows, columns, channels = trunk.boards.shape
    start: int = (position * rows * columns + trunk.places[cell]) * channels
    return start


@helper
def apply_trunk(trunk: Trunk, planes: Floats, features: Floats) -> None:
    """Applies the trunk to a group's `planes` and `features`. `cell_start` finds its output."""
    count, main, channels = len(planes), trunk.boards[0], trunk.boards.shape[4]
    for position in range(count):
        for y in range(trunk.height):
            for x in range(trunk.width):
                for plane in range(planes.shape[3]):
                    trunk.planes[position, y + 1, x + 1, plane] = planes[position, y, x, plane]
        for feature in range(features.shape[1]):
            trunk.terms[position * features.shape[1] + feature] = features[position, feature]
    pitch = len(trunk.off_board) * LANES
    if pitch:
        dense(trunk.terms, features.shape[1], count, trunk.off_board, trunk.products, pitch, LINEAR)
        for position in range(count):
            for cell in range(len(trunk.places)):
                start, to = position * pitch + cell * channels, cell_start(trunk, position, cell)
                copy(trunk.products, start, main, to, channels)

    source, weights, adds = trunk.planes, trunk.first, pitch > 0
    for layer in range(1 + len(trunk.others)):
        target = main
        if layer:
            weights, adds = trunk.others[layer - 1], trunk.is_residual
            if trunk.is_residual and layer % 2 and layer < len(trunk.others):
                target, adds = trunk.boards[1], False
        tiles, width = _transform_inputs(trunk, source, count), source.shape[3]
        for term in range(_TERMS):
            inputs, outputs = trunk.terms[term * width :], trunk.products[term * channels :]
            dense(inputs, _TERMS * width, tiles, weights[term], outputs, _TERMS * channels, LINEAR)
        _transform_outputs(trunk, target, count, adds)
        source = target


@helper
def _transform_inputs(trunk: Trunk, source: Floats, count: int) -> int:
    """Fills `trunk.terms` from the first `count` boards of `source`, and returns the tiles."""
    _, rows, columns, channels = source.shape
    tile, tiles = scratch(_TILE_FLOATS, np.float32), 0
    for position in range(count):
        for top in range(0, trunk.height, TILE):
            for left in range(0, trunk.width, TILE):
                corner = ((position * rows + top) * columns + left) * channels
                for lane in range(0, channels, LANES):
                    for x in range(_SPAN):
                        start = corner + x * channels + lane
                        _to_terms(source, start, columns * channels, tile, x * LANES, _SPAN * LANES)
                    for y in range(_SPAN):
                        to = (tiles * _TERMS + y * _SPAN) * channels + lane
                        _to_terms(tile, y * _SPAN * LANES, LANES, trunk.terms, to, channels)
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
def _transform_outputs(trunk: Trunk, target: Floats, count: int, adds: bool) -> None:
    """Turns `trunk.products` into `count` boards of `target`, adding what is there if `adds`."""
    _, rows, columns, channels = target.shape
    tile, line, first = scratch(_TILE_FLOATS, np.float32), _SPAN * LANES, 0
    for position in range(count):
        for top in range(0, trunk.height, TILE):
            for left in range(0, trunk.width, TILE):
                corner = ((position * rows + top + 1) * columns + left + 1) * channels
                for lane in range(0, channels, LANES):
                    for x in range(_SPAN):
                        start = first + x * channels + lane
                        _to_outputs(trunk.products, start, _SPAN * channels, tile, x * LANES, line)
                    for y in range(min(TILE, trunk.height - top)):
                        _to_outputs(tile, y * line, LANES, tile, y * line, LANES)
                        for x in range(min(TILE, trunk.width - left)):
                            to = corner + (y * columns + x) * channels + lane
                            sums = load(tile, y * line + x * LANES)
                            if adds:
                                sums = sums + load(target, to)
                            store(target, to, at_least(sums, 0))
                first += _TERMS * channels


@helper
def _to_outputs(source: Floats, start: int, step: int, target: Floats, to: int, pitch: int) -> None:
    """Transforms five terms in a line, `step` apart, into three outputs, `pitch` apart."""
    a, b, c = load(source, start), load(source, start + step), load(source, start + 2 * step)
    d, e = load(source, start + 3 * step), load(source, start + 4 * step)
    store(target, to, a + (b + c) + d)
    store(target, to + pitch, b - c + 2 * d)
    store(target, to + 2 * pitch, b + c + 4 * d + e)


@helper
def pool(trunk: Trunk, count: int, pooled: Floats) -> None:
    """Writes flat [count, 2, channels]: each channel's mean and maximum over the board."""
    cells, channels = len(trunk.places), trunk.boards.shape[4]
    for position in range(count):
        for lane in range(0, channels, LANES):
            sums = peaks = repeat(0)
            for cell in range(cells):
                outputs = load(trunk.boards, cell_start(trunk, position, cell) + lane)
                sums, peaks = sums + outputs, at_least(peaks, outputs)
            store(pooled, 2 * position * channels + lane, 1 / cells * sums)
            store(pooled, (2 * position + 1) * channels + lane, peaks)


@helper
def gather(trunk: Trunk, count: int, cells: Floats) -> None:
    """Writes flat [count, cells, channels]: the output without its padding."""
    channels, to = trunk.boards.shape[4], 0
    for position in range(count):
        for cell in range(len(trunk.places)):
            copy(trunk.boards, cell_start(trunk, position, cell), cells, to, channels)
            to += channels
