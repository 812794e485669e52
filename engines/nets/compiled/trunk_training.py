"""A trunk's convolutions as compiled code with gradients, for PyTorch to train with.

The gradient of a convolution's input is another convolution, with the weights transposed and
flipped. The norms and the heads stay in PyTorch.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engines.arrays import Floats, aligned_zeros, padded
from engines.jit import kernel
from engines.nets.compiled.layers import LINEAR, to_numpy
from engines.nets.compiled.winograd import (
    KERNEL_TRANSFORM,
    TERMS,
    Tiling,
    add_term_gradients,
    convolve,
    group_shape,
    new_tiling,
    term_weights,
)
from engines.nets.networks import ConvolutionalNetwork, Forward, NormedConvolution
from engines.simd import copy


def for_training(network: ConvolutionalNetwork) -> Forward:
    """Returns the Forward of a `network` whose filters are a multiple of LANES."""
    return partial(network.forward_through, [partial(_apply, layer) for layer in network.layers])


def _apply(layer: NormedConvolution, features: Tensor) -> Tensor:
    boards = features.permute(0, 2, 3, 1).contiguous()
    outputs = _Convolution.apply(boards, layer.convolution.weight)  # type: ignore[no-untyped-call]
    normed: Tensor = layer.norm(outputs.permute(0, 3, 1, 2))
    return normed


class _Convolution(torch.autograd.Function):
    """A 3 × 3 convolution of boards that are [positions, height, width, channels]."""

    @staticmethod
    def forward(context: Any, boards: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(boards, weight)
        return _convolved(to_numpy(boards), to_numpy(weight))

    @staticmethod
    @np.errstate(all="ignore")  # the next loss reports weights that have diverged
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        boards, weight = map(to_numpy, context.saved_tensors)
        gradients, (filters, planes) = to_numpy(gradient.contiguous()), weight.shape[:2]
        sums = aligned_zeros(TERMS, padded(planes), filters)
        _add_all_gradients(*_memory(*boards.shape[1:], filters), boards, gradients, sums)
        by_tap = KERNEL_TRANSFORM.T @ sums.reshape(TERMS, -1)
        grad_weight = by_tap.reshape(*weight.shape[2:], -1, filters)[:, :, :planes]
        grad_boards = None
        if context.needs_input_grad[0]:
            grad_boards = _convolved(gradients, weight.swapaxes(0, 1)[:, :, ::-1, ::-1])
        return grad_boards, torch.from_numpy(grad_weight.transpose(3, 2, 0, 1))


def _convolved(boards: Floats, weight: Floats) -> Tensor:
    outputs = torch.empty(*boards.shape[:3], len(weight))
    memory = _memory(*boards.shape[1:], len(weight))
    _convolve_all(*memory, boards, term_weights(weight), outputs.numpy())
    return outputs


@lru_cache(maxsize=4)
def _memory(height: int, width: int, planes: int, filters: int) -> tuple[Tiling, Floats, Floats]:
    """Returns a Tiling, and a group's padded boards for a layer's input and output.

    Threads may share them, since a kernel holds the GIL and keeps nothing in them between calls.
    """
    source, result = (
        aligned_zeros(*group_shape(height, width), padded(n)) for n in (planes, filters)
    )
    return new_tiling(height, width, padded(max(planes, filters))), source, result


@kernel
def _convolve_all(
    tiling: Tiling, source: Floats, result: Floats, boards: Floats, weights: Floats, outputs: Floats
) -> None:
    _, rows, columns, filters = result.shape
    line = tiling.width * filters
    for first in range(0, len(boards), len(source)):
        count = _pad(boards[first : first + len(source)], source)
        convolve(tiling, source[:count], weights, result, False, LINEAR)
        for position in range(count):
            for y in range(tiling.height):
                start = ((position * rows + y + 1) * columns + 1) * filters
                copy(result, start, outputs, ((first + position) * tiling.height + y) * line, line)


@kernel
def _add_all_gradients(
    tiling: Tiling, source: Floats, result: Floats, boards: Floats, gradients: Floats, sums: Floats
) -> None:
    for first in range(0, len(boards), len(source)):
        count = _pad(boards[first : first + len(source)], source)
        _pad(gradients[first : first + len(source)], result)
        add_term_gradients(tiling, source[:count], result, sums)


@kernel
def _pad(boards: Floats, target: Floats) -> int:
    """Copies `boards` into the padded boards of `target`, and returns their number."""
    count, height, width, planes = boards.shape
    _, rows, columns, channels = target.shape
    for position in range(count):
        for y in range(height):
            if planes == channels:
                start = (position * height + y) * width * planes
                to = ((position * rows + y + 1) * columns + 1) * channels
                copy(boards, start, target, to, width * planes)
                continue
            for x in range(width):
                for plane in range(planes):
                    target[position, y + 1, x + 1, plane] = boards[position, y, x, plane]
    return int(count)
