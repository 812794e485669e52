"""The forward pass of a trunk of 3 × 3 convolutions, with its batch norms folded in."""

from typing import NamedTuple

import numpy as np

from engines.arrays import LANES, Floats, Indices, aligned_zeros, padded
from engines.games.spec import GridShape, HandShape
from engines.jit import helper
from engines.nets.compiled.layers import LINEAR, RELU, dense, dense_weights, pad_runs, to_numpy
from engines.nets.compiled.winograd import Tiling, convolve, group_shape, new_tiling, term_weights
from engines.nets.networks import ConvolutionalNetwork
from engines.simd import at_least, copy, load, repeat, store


class Trunk(NamedTuple):
    """A ConvolutionalNetwork's trunk, with `winograd`'s padded boards for a group of positions."""

    tiling: Tiling
    is_residual: bool
    first: Floats  # [TERMS, ...]
    others: Floats  # [depth - 1, TERMS, ...]
    off_board: Floats  # from the features to every cell's channels; empty if there are none
    places: Indices  # [height * width]: each cell's number on a padded board
    planes: Floats  # [group, rows, columns, channels]
    boards: Floats  # [2, group, rows, columns, channels]: the output, and a residual block's middle


def prepare_trunk(network: ConvolutionalNetwork, shape: GridShape | HandShape) -> Trunk:
    """Returns the trunk of `network` as `apply_trunk` takes it."""
    layers = (term_weights(*map(to_numpy, layer.folded_weights())) for layer in network.layers)
    filters, (first, *others) = network.filters, layers
    stacked = aligned_zeros(len(others), *first.shape[:2], 1 + filters, LANES)
    for target, weights in zip(stacked, others, strict=True):
        target[:] = weights
    off_board = aligned_zeros(0, 1, LANES)
    if network.features:
        off_board = dense_weights(pad_runs(to_numpy(network.features.weight).T, filters).T)
    group, rows, columns = group_shape(shape.height, shape.width)
    places = np.arange(rows * columns).reshape(rows, -1)[1:, 1:][: shape.height, : shape.width]
    planes, channels = padded(shape.planes), padded(filters)
    return Trunk(
        new_tiling(shape.height, shape.width, max(planes, channels), shape.features),
        network.is_residual,
        first,
        stacked,
        off_board,
        places.flatten(),
        aligned_zeros(group, rows, columns, planes),
        aligned_zeros(2, group, rows, columns, channels),
    )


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
    tiling = trunk.tiling
    terms, products = tiling.terms, tiling.products
    for position in range(count):
        for y in range(tiling.height):
            for x in range(tiling.width):
                for plane in range(planes.shape[3]):
                    trunk.planes[position, y + 1, x + 1, plane] = planes[position, y, x, plane]
        for feature in range(features.shape[1]):
            terms[position * features.shape[1] + feature] = features[position, feature]
    pitch = len(trunk.off_board) * LANES
    if pitch:
        dense(terms, features.shape[1], count, trunk.off_board, products, pitch, LINEAR)
        for position in range(count):
            for cell in range(len(trunk.places)):
                start, to = position * pitch + cell * channels, cell_start(trunk, position, cell)
                copy(products, start, main, to, channels)

    source, weights, adds = trunk.planes, trunk.first, pitch > 0
    for layer in range(1 + len(trunk.others)):
        target = main
        if layer:
            weights, adds = trunk.others[layer - 1], trunk.is_residual
            if trunk.is_residual and layer % 2 and layer < len(trunk.others):
                target, adds = trunk.boards[1], False
        convolve(tiling, source[:count], weights, target, adds, RELU)
        source = target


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
