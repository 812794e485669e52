"""The parts that all compiled networks share: dense layers, the value head and the softmax."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from engines.arrays import LANES, Floats, aligned_zeros, padded
from engines.jit import helper, kernel
from engines.simd import at_least, broadcast, load, store, total

ROWS = 6  # that `dense` works on at once; their sums fill 12 of AVX2's 16 registers
RELU, LINEAR = 0.0, -np.inf  # the floors of `dense`
_LEAST_EXPONENT, _SQUARINGS = np.float32(-80), 6
_EXP_SERIES = tuple(np.float32(2.0 ** (-_SQUARINGS * n) / math.factorial(n)) for n in range(6))
_NEGLIGIBLE = 1e-12  # products of smaller weights may be subnormal, which slows some processors


def to_numpy(tensor: Tensor) -> Floats:
    """Returns a view of a weight."""
    return tensor.detach().numpy()


def dense_weights(weight: Floats, bias: Floats | float = 0) -> Floats:
    """Lays out `weight` [..., outputs, inputs] and `bias` [..., outputs] for `dense`.

    The result is [..., blocks, 1 + inputs, LANES]. A block is one vector of outputs, and its first
    row is their bias.
    """
    *leading, outputs, inputs = weight.shape
    blocks = aligned_zeros(*leading, padded(outputs) // LANES, 1 + inputs, LANES)
    biases = np.full(weight.shape[:-1], bias, np.float32)
    _lay_out(weight.ravel(), biases.reshape(-1, outputs), blocks.ravel())
    return blocks


@kernel
def _lay_out(weights: Floats, biases: Floats, blocks: Floats) -> None:
    """Does the work of `dense_weights`, on flat arrays. `biases` is [layers, outputs]."""
    layers, outputs = biases.shape
    inputs = len(weights) // biases.size
    for layer in range(layers):
        for row in range(outputs):
            to = layer * (len(blocks) // layers) + row // LANES * (1 + inputs) * LANES + row % LANES
            blocks[to] = biases[layer, row]
            for column in range(inputs):
                weight = weights[(layer * outputs + row) * inputs + column]
                blocks[to + (1 + column) * LANES] = weight * (abs(weight) >= _NEGLIGIBLE)


def linear_weights(layer: nn.Module, filters: int = 0) -> Floats:
    """Lays out a linear `layer` for `dense`. Its inputs may be in padded runs of `filters`."""
    assert isinstance(layer, nn.Linear)
    weight = pad_runs(to_numpy(layer.weight), filters) if filters else to_numpy(layer.weight)
    return dense_weights(weight, 0 if layer.bias is None else to_numpy(layer.bias))


def pad_runs(weight: Floats, filters: int) -> Floats:
    """Pads each run of `filters` in the rows of `weight` to whole vectors."""
    if filters % LANES == 0:
        return weight
    runs = weight.reshape(len(weight), -1, filters)
    return np.pad(runs, [(0, 0), (0, 0), (0, -filters % LANES)]).reshape(len(weight), -1)


def output_weights(weight: Floats, bias: Floats) -> Floats:
    """Lays out `weight` [outputs, inputs] and `bias` for `output`: each row ends with its bias."""
    outputs, inputs = weight.shape
    rows = aligned_zeros(outputs, padded(inputs) + LANES)
    rows[:, :inputs], rows[:, -LANES] = weight, bias
    return rows


def linear_outputs(layer: nn.Module) -> Floats:
    """Lays out a linear `layer` for `output`."""
    assert isinstance(layer, nn.Linear)
    return output_weights(to_numpy(layer.weight), to_numpy(layer.bias))


@kernel
def dense(
    inputs: Floats, step: int, rows: int, weights: Floats, outputs: Floats, pitch: int, floor: float
) -> None:
    """Applies a dense layer to `rows` rows, rounded up to a multiple of ROWS.

    `inputs` and `outputs` are flat, with a row every `step` and every `pitch` floats. No output is
    below `floor`.
    """
    blocks, length = weights.shape[0], weights.shape[1] - 1
    for block in range(blocks):
        bias = block * (1 + length) * LANES
        for row in range(0, rows, ROWS):
            a = b = c = d = e = f = load(weights, bias)
            for column in range(length):
                weight, at = load(weights, bias + (1 + column) * LANES), row * step + column
                a = a + broadcast(inputs, at) * weight
                b = b + broadcast(inputs, at + step) * weight
                c = c + broadcast(inputs, at + 2 * step) * weight
                d = d + broadcast(inputs, at + 3 * step) * weight
                e = e + broadcast(inputs, at + 4 * step) * weight
                f = f + broadcast(inputs, at + 5 * step) * weight
            to = row * pitch + block * LANES
            store(outputs, to, at_least(a, floor))
            store(outputs, to + pitch, at_least(b, floor))
            store(outputs, to + 2 * pitch, at_least(c, floor))
            store(outputs, to + 3 * pitch, at_least(d, floor))
            store(outputs, to + 4 * pitch, at_least(e, floor))
            store(outputs, to + 5 * pitch, at_least(f, floor))


@kernel
def add_outer_products(
    inputs: Floats, step: int, rows: int, gradients: Floats, pitch: int, sums: Floats
) -> None:
    """Adds the gradient of a dense layer's weights to `sums` [inputs, outputs], both padded.

    `inputs` and the outputs' `gradients` are flat, with a row every `step` and `pitch` floats.
    """
    length, outputs = sums.shape
    for lane in range(0, outputs, LANES):
        for column in range(0, length, 4):
            to = column * outputs + lane
            a, b = load(sums, to), load(sums, to + outputs)
            c, d = load(sums, to + 2 * outputs), load(sums, to + 3 * outputs)
            for row in range(rows):
                gradient, at = load(gradients, row * pitch + lane), row * step + column
                a = a + broadcast(inputs, at) * gradient
                b = b + broadcast(inputs, at + 1) * gradient
                c = c + broadcast(inputs, at + 2) * gradient
                d = d + broadcast(inputs, at + 3) * gradient
            store(sums, to, a)
            store(sums, to + outputs, b)
            store(sums, to + 2 * outputs, c)
            store(sums, to + 3 * outputs, d)


@helper
def output(inputs: Floats, start: int, weights: Floats, index: int) -> float:
    """Returns one output of a linear layer, whose inputs begin at the flat index `start`."""
    row, length = index * weights.shape[1], weights.shape[1] - LANES
    sums = load(weights, row + length)
    for lane in range(0, length, LANES):
        sums = sums + load(inputs, start + lane) * load(weights, row + lane)
    return total(sums)


class ValueHead(NamedTuple):
    """A hidden layer and the value's output, with flat working memory for a group of positions."""

    weights: Floats
    output: Floats
    inputs: Floats
    hidden: Floats


def value_head(hidden: nn.Module, last: nn.Module, filters: int, rows: int) -> ValueHead:
    """Returns the head for `rows` positions at once, whose inputs are in runs of `filters`."""
    weights, rows = linear_weights(hidden, filters), padded(rows, ROWS)
    memory = (aligned_zeros(rows * size) for size in (weights.shape[1] - 1, len(weights) * LANES))
    return ValueHead(weights, linear_outputs(last), *memory)


@helper
def write_values(head: ValueHead, values: Floats) -> None:
    """Writes the value of each row of the head's `inputs`."""
    step, pitch = head.weights.shape[1] - 1, len(head.weights) * LANES
    dense(head.inputs, step, len(values), head.weights, head.hidden, pitch, RELU)
    for row in range(len(values)):
        value = output(head.hidden, row * pitch, head.output, 0)
        if not abs(value) < np.inf:
            raise FloatingPointError("the network's output is NaN or infinite")
        values[row] = np.tanh(value)


@helper
def softmax(logits: Floats) -> None:
    """Replaces one position's `logits` with their softmax."""
    peak = logits[0]
    for move in range(len(logits)):
        peak = logits[move] if logits[move] > peak else peak
    for move in range(len(logits)):
        logits[move] = _exp(logits[move] - peak)
    weight = np.float32(0)
    for move in range(len(logits)):
        weight += logits[move]
    if not weight > 0:
        raise FloatingPointError("the network's output is NaN or infinite")
    for move in range(len(logits)):
        logits[move] /= weight


@helper
def _exp(x: np.float32) -> np.float32:
    """Returns e^x for x ≤ 0, to within 3e-6, as (e^(x/64))^64. Unlike `np.exp`, it vectorises."""
    x, (a, b, c, d, e, f) = _LEAST_EXPONENT if x < _LEAST_EXPONENT else x, _EXP_SERIES
    power = a + x * (b + x * (c + x * (d + x * (e + x * f))))
    for _ in range(_SQUARINGS):
        power *= power
    return power
