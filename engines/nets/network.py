"""The policy and value network: a stack of convolutions under dense or convolutional heads."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from engines.games.encoding import Encoded
from engines.games.shape import Shape
from engines.nets.settings import KERNEL_SIZE, NetworkSettings
from engines.stopwatch import Pulse, no_pulse


class Network(nn.Module):
    """Maps encoded positions to a logit for each legal move and a value for each position."""

    def __init__(self, shape: Shape, settings: NetworkSettings) -> None:
        super().__init__()
        inputs = [shape.planes] + [settings.filters] * (settings.depth - 1)
        self.trunk = nn.ModuleList(_Block(planes, settings.filters) for planes in inputs)
        heads = _DenseHeads if settings.heads == "dense" else _ConvolutionalHeads
        self.heads = heads(shape, settings)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, encoded: Encoded, pulse: Pulse = no_pulse) -> tuple[Tensor, Tensor]:
        """Pulses at each layer, in the backward pass too: a large network takes seconds a batch."""
        features = torch.from_numpy(encoded.planes).permute(0, 3, 1, 2)
        for block in self.trunk:
            features = block(features)
            pulse(0)
            if features.requires_grad:
                features.register_hook(lambda gradient: pulse(0))
        logits, values = self.heads(features, encoded)
        return logits, values.squeeze(1).tanh()

    def overflows(self, encoded: Encoded) -> int:
        """How many of these moves share the overflow logit."""
        return int((self.heads.columns(encoded) == self.heads.policy.out_features - 1).sum())

    def frozen(self) -> "Network":
        """A copy for play, with each batch norm folded into its convolution."""
        frozen = copy.deepcopy(self).eval().requires_grad_(False)
        for index, block in enumerate(frozen.trunk):
            assert isinstance(block, _Block)
            folded = fuse_conv_bn_eval(block.convolution, block.norm)
            frozen.trunk[index] = nn.Sequential(folded, nn.ReLU(inplace=True))
        return frozen


class _Block(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, filters, KERNEL_SIZE, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(filters)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu_(self.norm(self.convolution(features)))


class _SparseLinear(nn.Linear):
    """A linear layer that computes only the outputs asked for: few actions are ever legal."""

    def entries(self, inputs: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """The same as `self(inputs)[rows, columns]`."""
        products = inputs.index_select(0, rows) * self.weight.index_select(0, columns)
        return products.sum(1) + self.bias.index_select(0, columns)


def _hidden_layer(inputs: int, outputs: int, dropout: float) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]


class _DenseHeads(nn.Module):
    """Two dense layers over the whole board, which the policy and the value share."""

    def __init__(self, shape: Shape, settings: NetworkSettings) -> None:
        super().__init__()
        first, second = settings.head_width, settings.head_width // 2
        self.hidden = nn.Sequential(
            *_hidden_layer(shape.height * shape.width * settings.filters, first, settings.dropout),
            *_hidden_layer(first, second, settings.dropout),
        )
        self.policy = _SparseLinear(second, shape.actions)
        self.value = nn.Linear(second, 1)

    def columns(self, encoded: Encoded) -> Tensor:
        return torch.from_numpy(encoded.actions)

    def forward(self, features: Tensor, encoded: Encoded) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(features.permute(0, 2, 3, 1).flatten(1))
        logits = self.policy.entries(hidden, torch.from_numpy(encoded.rows), self.columns(encoded))
        return logits, self.value(hidden)


class _ConvolutionalHeads(nn.Module):
    """A 1 × 1 convolution for the policy, and each filter's mean and maximum for the value."""

    def __init__(self, shape: Shape, settings: NetworkSettings) -> None:
        super().__init__()
        self.size = shape.height, shape.width
        self.policy = _SparseLinear(settings.filters, shape.action_planes)
        self.value = nn.Sequential(
            *_hidden_layer(2 * settings.filters, settings.head_width, settings.dropout),
            nn.Linear(settings.head_width, 1),
        )

    def columns(self, encoded: Encoded) -> Tensor:
        return torch.from_numpy(encoded.action_planes)

    def forward(self, features: Tensor, encoded: Encoded) -> tuple[Tensor, Tensor]:
        by_cell = features.permute(0, 2, 3, 1).flatten(0, 2)
        cells = torch.from_numpy(encoded.rows * (self.size[0] * self.size[1]) + encoded.cells)
        logits = self.policy.entries(by_cell, cells, self.columns(encoded))
        peaks = functional.max_pool2d(features, self.size).flatten(1)  # 8× as fast as amax
        return logits, self.value(torch.cat([features.mean((2, 3)), peaks], 1))
