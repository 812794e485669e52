"""The stack of convolutions that the networks for grids have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from engines.arrays import Indices
from engines.games.encoding import EncodedGrids
from engines.games.spec import GridShape, HandShape
from engines.nets.network import Forward, Hidden, Network, beside, pulse_at, value_head
from engines.nets.settings import KERNEL_SIZE, NetworkSettings
from engines.stopwatch import ProgressFn, no_progress

_Layer: TypeAlias = Callable[[Tensor], Tensor]


class ConvolutionalNetwork(Network):
    """What it is given has `planes` and `features`."""

    def __init__(self, shape: GridShape | HandShape, settings: NetworkSettings) -> None:
        super().__init__()
        inputs = [shape.planes] + [settings.filters] * (settings.depth - 1)
        self._layers = [_NormedConvolution(planes, settings.filters) for planes in inputs]
        self._is_residual = settings.residual
        self.trunk = nn.ModuleList(self._layers)
        # Features that are not on the board reach each of the first layer's outputs.
        outputs = shape.height * shape.width * settings.filters
        self.features = nn.Linear(shape.features, outputs, bias=False) if shape.features else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @abstractmethod
    def read_out(self, features: Tensor, encoded: Any) -> tuple[Tensor, Tensor]:
        """From the trunk's outputs to the logits, and the values before their tanh."""

    def forward(self, encoded: Any, on_progress: ProgressFn = no_progress) -> tuple[Tensor, Tensor]:
        return self._outputs(partial(self._through, self._layers), encoded, on_progress)

    def for_play(self) -> Forward:
        return partial(self._outputs, self.trunk_for_play())

    def trunk_for_play(self) -> Callable[[Any, ProgressFn], Tensor]:
        return partial(self._through, [layer.folded() for layer in self._layers])

    def _outputs(
        self, trunk: Callable[[Any, ProgressFn], Tensor], encoded: Any, on_progress: ProgressFn
    ) -> tuple[Tensor, Tensor]:
        logits, values = self.read_out(trunk(encoded, on_progress), encoded)
        return logits.float(), values.float().squeeze(1).tanh()

    def _through(self, layers: Sequence[_Layer], encoded: Any, on_progress: ProgressFn) -> Tensor:
        """A residual block is two layers: 1 and 2, 3 and 4, and so on. The last may be only one."""
        weight = self._layers[0].convolution.weight
        skipped = features = beside(weight, encoded.planes).permute(0, 3, 1, 2)
        for number, layer in enumerate(layers):
            features = layer(features)
            if number == 0 and self.features:
                listed = self.features(beside(features, encoded.features))
                features += listed.view(*encoded.planes.shape[:3], -1).permute(0, 3, 1, 2)
            if self._is_residual and (number % 2 == 0 or layer is layers[-1]):
                skipped = features.add_(skipped) if number else features
            pulse_at(features.relu_(), on_progress)
        return features


def pooled(features: Tensor) -> Tensor:
    """Each filter's mean and maximum over the board."""
    peaks = functional.max_pool2d(features, [*features.shape[2:]]).flatten(1)  # 8× as fast as amax
    return torch.cat([features.mean((2, 3)), peaks], 1)


class _NormedConvolution(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, filters, KERNEL_SIZE, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(filters)

    def forward(self, features: Tensor) -> Tensor:
        normed: Tensor = self.norm(self.convolution(features))
        return normed

    @torch.no_grad()
    def folded(self) -> _Layer:
        """One convolution that does the batch norm's work too, by its running statistics."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        weight, bias = fuse_conv_bn_weights(
            self.convolution.weight,
            None,
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.weight,
            norm.bias,
        )
        return partial(torch.conv2d, weight=weight.detach(), bias=bias.detach(), padding=1)


# The network for a grid: a stack of convolutions under dense or convolutional heads.


class GridNetwork(ConvolutionalNetwork):
    def __init__(self, shape: GridShape, settings: NetworkSettings) -> None:
        super().__init__(shape, settings)
        heads = _DenseHeads if settings.heads == "dense" else _ConvolutionalHeads
        self.heads = heads(shape, settings)

    def read_out(self, features: Tensor, encoded: EncodedGrids) -> tuple[Tensor, Tensor]:
        outputs: tuple[Tensor, Tensor] = self.heads(features, encoded)
        return outputs

    def overflows(self, encoded: EncodedGrids) -> int:
        return int((self.heads.columns(encoded) == self.heads.policy.out_features - 1).sum())


class _SparseLinear(nn.Linear):
    """A linear layer that computes only the outputs asked for: few actions are ever legal."""

    def entries(self, inputs: Tensor, rows: Indices, columns: Indices) -> Tensor:
        """The same as `self(inputs)[rows, columns]`."""
        row, column = beside(inputs, rows), beside(inputs, columns)
        products = inputs.index_select(0, row) * self.weight.index_select(0, column)
        return products.sum(1) + self.bias.index_select(0, column)


class _DenseHeads(nn.Module):
    """Two dense layers over the whole board, which the policy and the value share."""

    def __init__(self, shape: GridShape, settings: NetworkSettings) -> None:
        super().__init__()
        first, second = settings.head_width, settings.head_width // 2
        self.hidden = nn.Sequential(
            Hidden(shape.height * shape.width * settings.filters, first, settings.dropout),
            Hidden(first, second, settings.dropout),
        )
        self.policy = _SparseLinear(second, shape.actions)
        self.value = nn.Linear(second, 1)

    def columns(self, encoded: EncodedGrids) -> Indices:
        return encoded.actions

    def forward(self, features: Tensor, encoded: EncodedGrids) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(features.permute(0, 2, 3, 1).flatten(1))
        return self.policy.entries(hidden, encoded.rows, encoded.actions), self.value(hidden)


class _ConvolutionalHeads(nn.Module):
    """A 1 × 1 convolution for the policy, and each filter's mean and maximum for the value."""

    def __init__(self, shape: GridShape, settings: NetworkSettings) -> None:
        super().__init__()
        self.size = shape.height, shape.width
        self.policy = _SparseLinear(settings.filters, shape.action_planes)
        self.value = value_head(2 * settings.filters, settings)

    def columns(self, encoded: EncodedGrids) -> Indices:
        return encoded.action_planes

    def forward(self, features: Tensor, encoded: EncodedGrids) -> tuple[Tensor, Tensor]:
        by_cell = features.permute(0, 2, 3, 1).flatten(0, 2)
        cells = encoded.rows * (self.size[0] * self.size[1]) + encoded.cells
        logits = self.policy.entries(by_cell, cells, encoded.action_planes)
        return logits, self.value(pooled(features))
