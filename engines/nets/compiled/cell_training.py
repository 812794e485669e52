"""A cell network as compiled code with gradients, for PyTorch to train with.

Links go both ways, so the gradient of a layer's input is the same layer with its weights
transposed. The value head's dense layers stay in PyTorch.

Arrays of cells are flat, with a row for each cell of the batch.
"""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engines.arrays import LANES, Floats, Indices, padded
from engines.games.encoding import EncodedCells
from engines.jit import helper, kernel
from engines.nets.compiled.layers import (
    LINEAR,
    RELU,
    ROWS,
    add_outer_products,
    dense,
    dense_weights,
    to_numpy,
)
from engines.nets.networks import NEIGHBOUR_SCALE, Forward, GraphNetwork
from engines.simd import load, repeat, store, total
from engines.stopwatch import ProgressFn

_GROUP = 16 * ROWS  # cells that a layer takes at once, so that they stay in the cache


def for_training(network: GraphNetwork) -> Forward:
    """Returns the Forward of a `network` whose filters are a multiple of LANES."""
    assert all(layer.own.in_features % LANES == 0 for layer in network.layers)
    layers = [(each.own.weight, each.around.weight, each.own.bias) for each in network.layers]
    return partial(_forward, network, [*chain(*layers), network.policy.weight, network.policy.bias])


def _forward(
    network: GraphNetwork, weights: list[Tensor], encoded: EncodedCells, on_progress: ProgressFn
) -> tuple[Tensor, Tensor]:
    arguments = encoded, network.is_residual, on_progress, *weights
    logits, pools = _Cells.apply(*arguments)  # type: ignore[no-untyped-call]
    values = network.value(pools.view(-1, network.pooled_features))
    return logits, values.squeeze(1).tanh()


class _Cells(torch.autograd.Function):
    """Takes encoded cells to logits [moves], and to the pools' scaled sums [pools, filters].

    The `weights` are each layer's `own`, `around` and bias, and then the policy's and its bias.
    """

    @staticmethod
    @np.errstate(all="ignore")  # the loss reports weights that have diverged
    def forward(
        context: Any,
        encoded: EncodedCells,
        is_residual: bool,
        on_progress: ProgressFn,
        *weights: Tensor,
    ) -> tuple[Tensor, Tensor]:
        *trunk, policy, biases = map(to_numpy, weights)
        cells, filters = encoded.features.ravel(), policy.shape[1]
        layers: list[tuple[Floats, ...]] = []  # what the backward pass needs of each
        for own, around, bias in zip(trunk[::3], trunk[1::3], trunk[2::3], strict=True):
            inputs, mixed = _rows(encoded, 2 * own.shape[1]), _rows(encoded, filters)
            laid_out = dense_weights(np.hstack([own, NEIGHBOUR_SCALE * around]), bias)
            _mix(cells, encoded.neighbours, encoded.link_offsets, inputs, laid_out, mixed, RELU)
            cells = cells + mixed if is_residual and layers else mixed
            layers.append((own, around, inputs, mixed))
            on_progress(0)
        logits = torch.empty(len(encoded.rows))
        pools = torch.empty(len(encoded.pool_offsets) - 1, filters)
        _apply_heads(encoded, cells, policy, biases, logits.numpy(), pools.numpy())
        context.saved = encoded, is_residual, on_progress, layers, cells, policy
        return logits, pools

    @staticmethod
    @np.errstate(all="ignore")
    def backward(
        context: Any, grad_logits: Tensor, grad_pools: Tensor
    ) -> tuple[Tensor | None, ...]:
        encoded, is_residual, on_progress, layers, cells, policy = context.saved
        del context.saved  # this pass overwrites it, so there can be no second one
        count, filters = len(encoded.features), policy.shape[1]
        grad_cells, grad_mixed, grad_inputs = (_rows(encoded, filters) for _ in range(3))
        grad_policy = np.zeros_like(policy), np.zeros(len(policy), np.float32)
        grad_outputs = to_numpy(grad_logits.contiguous()), to_numpy(grad_pools.contiguous())
        _add_head_gradients(encoded, cells, policy, *grad_outputs, grad_cells, *grad_policy)
        gradients = [*grad_policy]
        for number, (own, around, inputs, mixed) in reversed(list(enumerate(layers))):
            width = own.shape[1]
            sums, grad_bias = (
                np.zeros((2 * width, filters), np.float32),
                np.zeros(filters, np.float32),
            )
            _add_layer_gradients(count, inputs, mixed, grad_cells, grad_mixed, sums, grad_bias)
            gradients[:0] = sums[:width].T, NEIGHBOUR_SCALE * sums[width:].T, grad_bias
            if number:  # `inputs` is no longer needed, and is reused as working memory
                laid_out = dense_weights(np.hstack([own.T, NEIGHBOUR_SCALE * around.T]))
                links = encoded.neighbours, encoded.link_offsets
                _mix(grad_mixed, *links, inputs, laid_out, grad_inputs, LINEAR)
                np.add(grad_inputs, grad_cells if is_residual else 0, out=grad_cells)
            on_progress(0)
        return None, None, None, *map(torch.from_numpy, gradients)


def _rows(encoded: EncodedCells, width: int) -> Floats:
    """Returns memory for a row of each cell, and for the further rows that `dense` works on."""
    return torch.empty(padded(len(encoded.features), ROWS) * width).numpy()


@kernel
def _mix(
    cells: Floats,
    neighbours: Indices,
    offsets: Indices,
    inputs: Floats,
    weights: Floats,
    outputs: Floats,
    floor: float,
) -> None:
    """Writes each cell and its neighbours' sum to `inputs`, and their dense layer to `outputs`."""
    count, width, filters = len(offsets) - 1, (weights.shape[1] - 1) // 2, len(weights) * LANES
    for first in range(0, count, _GROUP):
        end = min(first + _GROUP, count)
        for cell in range(first, end):
            for lane in range(0, width, LANES):
                sums = repeat(0)
                for link in range(offsets[cell], offsets[cell + 1]):
                    sums = sums + load(cells, neighbours[link] * width + lane)
                store(inputs, 2 * cell * width + lane, load(cells, cell * width + lane))
                store(inputs, (2 * cell + 1) * width + lane, sums)
        group, target = inputs[first * 2 * width :], outputs[first * filters :]
        dense(group, 2 * width, end - first, weights, target, filters, floor)


@kernel
def _add_layer_gradients(
    count: int,
    inputs: Floats,
    mixed: Floats,
    grad_cells: Floats,
    grad_mixed: Floats,
    grad_weights: Floats,
    grad_bias: Floats,
) -> None:
    """Takes `grad_cells` back through ReLU to `grad_mixed`, and on to the weights."""
    step, filters = grad_weights.shape
    for first in range(0, count, _GROUP):
        rows, start = min(_GROUP, count - first), first * filters
        outputs, upstream, masked = mixed[start:], grad_cells[start:], grad_mixed[start:]
        for index in range(rows * filters):
            masked[index] = upstream[index] * np.float32(outputs[index] > 0)
        for lane in range(0, filters, LANES):
            sums = load(grad_bias, lane)
            for row in range(rows):
                sums = sums + load(masked, row * filters + lane)
            store(grad_bias, lane, sums)
        add_outer_products(inputs[first * step :], step, rows, masked, filters, grad_weights)


@kernel
def _apply_heads(
    encoded: EncodedCells,
    cells: Floats,
    policy: Floats,
    bias: Floats,
    logits: Floats,
    pools: Floats,
) -> None:
    planes, filters = policy.shape
    for move in range(len(logits)):
        sums, logits[move] = repeat(0), 0
        for output in (encoded.departures[move], encoded.arrivals[move]):
            cell, plane = output // planes * filters, output % planes
            logits[move] += bias[plane]
            for lane in range(0, filters, LANES):
                sums = sums + load(cells, cell + lane) * load(policy, plane * filters + lane)
        logits[move] += total(sums)
    for pool in range(len(pools)):
        start, end, scale = _pool(encoded, pool)
        for lane in range(0, filters, LANES):
            sums = repeat(0)
            for cell in range(start, end):
                sums = sums + load(cells, cell * filters + lane)
            store(pools, pool * filters + lane, scale * sums)


@kernel
def _add_head_gradients(
    encoded: EncodedCells,
    cells: Floats,
    policy: Floats,
    grad_logits: Floats,
    grad_pools: Floats,
    grad_cells: Floats,
    grad_policy: Floats,
    grad_bias: Floats,
) -> None:
    """Writes `grad_cells`, and adds to `grad_policy` and `grad_bias`."""
    planes, filters = policy.shape
    for pool in range(len(grad_pools)):  # every cell is in one
        start, end, scale = _pool(encoded, pool)
        for lane in range(0, filters, LANES):
            for cell in range(start, end):
                store(
                    grad_cells,
                    cell * filters + lane,
                    scale * load(grad_pools, pool * filters + lane),
                )
    for move, gradient in enumerate(grad_logits):
        for output in (encoded.departures[move], encoded.arrivals[move]):
            grad_bias[output % planes] += gradient
            for lane in range(0, filters, LANES):
                cell, plane = output // planes * filters + lane, output % planes * filters + lane
                store(grad_cells, cell, load(grad_cells, cell) + gradient * load(policy, plane))
                store(grad_policy, plane, load(grad_policy, plane) + gradient * load(cells, cell))


@helper
def _pool(encoded: EncodedCells, pool: int) -> tuple[int, int, float]:
    """Returns where a pool's cells start and end, and the factor of their sum."""
    start, end = encoded.pool_offsets[pool], encoded.pool_offsets[pool + 1]
    return start, end, 1 / np.sqrt(max(1, end - start))
