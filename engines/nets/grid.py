"""The network for a grid: a stack of convolutions under dense or convolutional heads."""

from torch import Tensor, nn

from engines.arrays import Indices
from engines.games.encoding import EncodedGrids
from engines.games.shape import GridShape
from engines.nets.device import beside
from engines.nets.network import Hidden, value_head
from engines.nets.settings import NetworkSettings
from engines.nets.trunk import ConvolutionalNetwork, pooled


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
