"""The cell network's forward pass. It takes one position at a time, which stays in the cache."""

from typing import NamedTuple

import numpy as np

from engines.arrays import LANES, Floats, Indices, aligned_zeros, padded
from engines.games.encoding import MAX_LINKS, EncodedCells
from engines.games.spec import CellShape
from engines.jit import helper, kernel
from engines.nets.compiled.layers import (
    LINEAR,
    RELU,
    ROWS,
    ValueHead,
    dense,
    dense_weights,
    linear_weights,
    pad_runs,
    softmax,
    to_numpy,
    value_head,
    write_values,
)
from engines.nets.networks import NEIGHBOUR_SCALE, GraphLayer, GraphNetwork
from engines.simd import copy, load, repeat, store


class CompiledCells(NamedTuple):
    """A GraphNetwork's weights, and flat working memory with a row for each cell of a position.

    A layer's input has two halves: the cell's own channels, and their sums over its neighbours.
    The last row is all zeros, and stands for a missing neighbour.
    """

    first: Floats
    others: Floats  # [depth - 1, ...]
    is_residual: bool
    policy: Floats
    value: ValueHead
    pools: int
    inputs: Floats  # of the first layer
    cells: Floats  # the inputs of every other
    outputs: Floats  # of a layer, or of the policy
    neighbours: Indices  # [rows, MAX_LINKS]


def prepare(network: GraphNetwork, shape: CellShape) -> CompiledCells:
    """Returns `network` as `forward` takes it."""
    assert shape.features % LANES == shape.action_planes % LANES == 0
    filters, (first, *others) = network.policy.in_features, map(_layer_weights, network.layers)
    rows, channels = padded(shape.max_cells, ROWS) + 1, padded(filters)
    stacked = aligned_zeros(len(others), len(first), 1 + 2 * channels, LANES)
    for target, weights in zip(stacked, others, strict=True):
        target[:] = weights
    widths = 2 * shape.features, 2 * channels, max(channels, shape.action_planes)
    inputs, cells, outputs = (aligned_zeros(rows * width) for width in widths)
    return CompiledCells(
        first,
        stacked,
        network.is_residual,
        linear_weights(network.policy),
        value_head(network.value[0], network.value[1], filters, ROWS),
        shape.pools,
        inputs,
        cells,
        outputs,
        np.empty((rows, MAX_LINKS), np.int64),
    )


def _layer_weights(layer: GraphLayer) -> Floats:
    halves = to_numpy(layer.own.weight), NEIGHBOUR_SCALE * to_numpy(layer.around.weight)
    return dense_weights(
        pad_runs(np.hstack(halves), layer.own.in_features), to_numpy(layer.own.bias)
    )


@kernel
def forward(
    network: CompiledCells, offsets: Indices, encoded: EncodedCells, priors: Floats, values: Floats
) -> None:
    """Writes the `priors` and `values` of the encoded positions."""
    channels, planes = len(network.first) * LANES, len(network.policy) * LANES
    for position in range(len(values)):
        bounds = encoded.pool_offsets[position * network.pools :]
        first, count = bounds[0], bounds[network.pools] - bounds[0]
        _apply_trunk(network, encoded, first, count)

        dense(network.cells, 2 * channels, count, network.policy, network.outputs, planes, LINEAR)
        for move in range(offsets[position], offsets[position + 1]):
            departure = network.outputs[encoded.departures[move] - first * planes]
            priors[move] = departure + network.outputs[encoded.arrivals[move] - first * planes]
        softmax(priors[offsets[position] : offsets[position + 1]])

        row = position % ROWS
        for pool in range(network.pools):
            start, end = bounds[pool] - first, bounds[pool + 1] - first
            scale, to = 1 / np.sqrt(max(1, end - start)), (row * network.pools + pool) * channels
            for lane in range(0, channels, LANES):
                sums = repeat(0)
                for cell in range(start, end):
                    sums = sums + load(network.cells, cell * 2 * channels + lane)
                store(network.value.inputs, to + lane, scale * sums)
        if row == ROWS - 1 or position == len(values) - 1:
            write_values(network.value, values[position - row : position + 1])


@helper
def _apply_trunk(network: CompiledCells, encoded: EncodedCells, first: int, count: int) -> None:
    """Leaves the trunk's output for `count` cells, from the `first` on, in `network.cells`."""
    neighbours, features = network.neighbours, encoded.features.shape[1]
    for cell in range(count):
        copy(
            encoded.features,
            (first + cell) * features,
            network.inputs,
            cell * 2 * features,
            features,
        )
        start, end = encoded.link_offsets[first + cell], encoded.link_offsets[first + cell + 1]
        for link in range(MAX_LINKS):  # a fixed number, so that the sums need no branch
            is_linked = start + link < end
            neighbour = encoded.neighbours[(start + link) * is_linked] - first
            neighbours[cell, link] = neighbour if is_linked else len(neighbours) - 1

    inputs, width, weights = network.inputs, features, network.first
    channels = len(weights) * LANES
    for layer in range(1 + len(network.others)):
        if layer:
            inputs, width, weights = network.cells, channels, network.others[layer - 1]
        for cell in range(count):
            for lane in range(0, width, LANES):
                sums = load(inputs, neighbours[cell, 0] * 2 * width + lane)
                for link in range(1, MAX_LINKS):
                    sums = sums + load(inputs, neighbours[cell, link] * 2 * width + lane)
                store(inputs, (2 * cell + 1) * width + lane, sums)
        dense(inputs, 2 * width, count, weights, network.outputs, channels, RELU)
        for cell in range(count):
            for lane in range(0, channels, LANES):
                mixed, to = (
                    load(network.outputs, cell * channels + lane),
                    cell * 2 * channels + lane,
                )
                if layer and network.is_residual:
                    mixed = mixed + load(network.cells, to)
                store(network.cells, to, mixed)
