"""The policy and value networks for a grid, and for a list of linked cells.

A network computes logits only for the legal moves, so search never sees an action space. For use
elsewhere, `all_outputs` takes the plain inputs of `tensors` to a logit for every action. The
names of the modules' attributes are the keys of stored weights, and must not change.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from engines.arrays import Indices
from engines.events import CheckpointReading
from engines.games.encoding import EncodedCells, EncodedGrids
from engines.games.spec import CellShape, GridShape, HandShape
from engines.nets import KERNEL_SIZE, NetworkSettings
from engines.stopwatch import ProgressFn, no_progress

# Takes encoded positions to logits [moves] and values [positions], for each side to move.
Forward: TypeAlias = Callable[[Any, ProgressFn], tuple[Tensor, Tensor]]
_Layer: TypeAlias = Callable[[Tensor], Tensor]

# The graph network has no batch norm. This keeps a sum over neighbours near the size of one term.
NEIGHBOUR_SCALE = 1 / 3


class Network(nn.Module, ABC):
    """A policy and value network. Calling it is a Forward."""

    @abstractmethod
    def all_outputs(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the inputs of `tensors` to a whole policy, and to values [positions]."""

    def for_play(self) -> Forward:
        """Returns the fastest Forward with no gradients. It is valid until the weights change."""
        return self.forward

    def overflows(self, encoded: Any) -> int:
        """Returns how many of the encoded moves share the overflow logit."""
        return 0

    def load_weights(self, tensors: dict[str, Tensor]) -> None:
        """Loads the weights of the same architecture, which may have played by other rules."""
        self.load_state_dict(tensors)

    def readings(self, encoded: Any) -> Iterable[CheckpointReading]:
        """Returns any statistics of the network's own workings on the encoded positions."""
        return ()


def to_device(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """Returns `array` as a tensor on `device`. On the CPU nothing is copied."""
    return torch.from_numpy(array).to(device)


def _report_layer(features: Tensor, on_progress: ProgressFn) -> None:
    """Reports the end of a layer, in the backward pass too: one large batch can take seconds."""
    on_progress(0)
    if features.requires_grad:
        features.register_hook(lambda gradient: on_progress(0))


class HiddenLayer(nn.Linear):
    """A dense layer with ReLU. Its dropout acts only in training, when gradients are recorded."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs)
        self.dropout = dropout

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = super().forward(inputs).relu_()
        if self.dropout and self.training and torch.is_grad_enabled():
            return torch.dropout(outputs, self.dropout, train=True)
        return outputs


def value_head(inputs: int, settings: NetworkSettings) -> nn.Sequential:
    """Returns the layers from [positions, inputs] pooled features to values before their tanh."""
    width = settings.head_width
    return nn.Sequential(HiddenLayer(inputs, width, settings.dropout), nn.Linear(width, 1))


class ConvolutionalNetwork(Network):
    """A trunk of 3 × 3 convolutions with batch norm and ReLU, under a subclass's heads.

    Its input has `planes`, and `features` that lie on no square. Those pass through one dense
    layer and are added to the first convolution's outputs. With `residual`, layers 1 and 2 are a
    residual block, as are 3 and 4 and so on. The last block may have only one layer.
    """

    def __init__(self, shape: GridShape | HandShape, settings: NetworkSettings) -> None:
        super().__init__()
        inputs = [shape.planes] + [settings.filters] * (settings.depth - 1)
        self.layers = [NormedConvolution(planes, settings.filters) for planes in inputs]
        self.filters, self.is_residual = settings.filters, settings.residual
        self.trunk = nn.ModuleList(self.layers)
        outputs = shape.height * shape.width * settings.filters
        self.features = nn.Linear(shape.features, outputs, bias=False) if shape.features else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @abstractmethod
    def apply_heads(self, features: Tensor, encoded: Any) -> tuple[Tensor, Tensor]:
        """Returns logits [moves], and values [positions, 1] before their tanh.

        `features` is the trunk's output, [positions, filters, height, width].
        """

    def forward(self, encoded: Any, on_progress: ProgressFn = no_progress) -> tuple[Tensor, Tensor]:
        return self.forward_through(self.layers, encoded, on_progress)

    def for_play(self) -> Forward:
        return partial(self.forward_through, self._folded_layers())

    def _folded_layers(self) -> list[_Layer]:
        return [layer.folded() for layer in self.layers]

    def forward_through(
        self, layers: Sequence[_Layer], encoded: Any, on_progress: ProgressFn
    ) -> tuple[Tensor, Tensor]:
        """Does the forward pass with `layers` in place of the trunk's own."""
        logits, values = self.apply_heads(self._apply_trunk(layers, encoded, on_progress), encoded)
        return logits.float(), values.float().squeeze(1).tanh()

    def _apply_trunk(
        self, layers: Sequence[_Layer], encoded: Any, on_progress: ProgressFn
    ) -> Tensor:
        device = self.layers[0].convolution.weight.device
        planes = to_device(encoded.planes, device).permute(0, 3, 1, 2)
        inputs = [planes, to_device(encoded.features, device)] if self.features else [planes]
        return self._trunk_features(layers, inputs, on_progress)

    def _trunk_features(
        self, layers: Sequence[_Layer], inputs: Sequence[Tensor], on_progress: ProgressFn
    ) -> Tensor:
        """Takes `inputs`, which start with the planes and any features, through `layers`."""
        skip = features = inputs[0]
        for number, layer in enumerate(layers):
            features = layer(features)
            if number == 0 and self.features:
                off_board = self.features(inputs[1]).unflatten(1, (*features.shape[2:], -1))
                features += off_board.permute(0, 3, 1, 2)
            if self.is_residual and (number % 2 == 0 or layer is layers[-1]):
                skip = features.add_(skip) if number else features
            _report_layer(features.relu_(), on_progress)
        return features


class NormedConvolution(nn.Module):
    """A 3 × 3 convolution with batch norm."""

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, filters, KERNEL_SIZE, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(filters)

    def forward(self, features: Tensor) -> Tensor:
        normed: Tensor = self.norm(self.convolution(features))
        return normed

    def folded(self) -> _Layer:
        """Returns one convolution with the `folded_weights`."""
        weight, bias = self.folded_weights()
        return partial(torch.conv2d, weight=weight, bias=bias, padding=1)

    @torch.no_grad()
    def folded_weights(self) -> tuple[Tensor, Tensor]:
        """Returns a weight and a bias with the batch norm's running statistics folded into them."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        statistics = norm.running_mean, norm.running_var, norm.eps
        weight, bias = fuse_conv_bn_weights(
            self.convolution.weight, None, *statistics, norm.weight, norm.bias
        )
        return weight.detach(), bias.detach()


def global_pool(features: Tensor) -> Tensor:
    """Returns [positions, 2 * filters]: each filter's mean and maximum over the board."""
    maxima = functional.max_pool2d(features, [*features.shape[2:]]).flatten(1)  # 8× as fast as amax
    # Taken over the channels-last view, the mean's gradient has the trunk's own memory layout.
    return torch.cat([features.permute(0, 2, 3, 1).mean((1, 2)), maxima], 1)


class GridNetwork(ConvolutionalNetwork):
    """The network for a grid, with dense or convolutional heads."""

    def __init__(self, shape: GridShape, settings: NetworkSettings) -> None:
        super().__init__(shape, settings)
        heads = DenseHeads if settings.heads == "dense" else ConvolutionalHeads
        self.heads: DenseHeads | ConvolutionalHeads = heads(shape, settings)

    def apply_heads(self, features: Tensor, encoded: EncodedGrids) -> tuple[Tensor, Tensor]:
        outputs: tuple[Tensor, Tensor] = self.heads(features, encoded)
        return outputs

    def all_outputs(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self._trunk_features(self.layers, inputs, no_progress)
        policy, values = self.heads.all_outputs(features)
        return policy, values.squeeze(1).tanh()

    def overflows(self, encoded: EncodedGrids) -> int:
        is_dense = isinstance(self.heads, DenseHeads)
        outputs = encoded.actions if is_dense else encoded.action_planes
        return int((outputs == self.heads.policy.out_features - 1).sum())


class _SparseLinear(nn.Linear):
    """A linear layer that computes only the outputs asked for: few actions are ever legal."""

    def entries(self, inputs: Tensor, rows: Indices, columns: Indices) -> Tensor:
        """Returns the same as `self(inputs)[rows, columns]`."""
        row, column = to_device(rows, inputs.device), to_device(columns, inputs.device)
        products = inputs.index_select(0, row) * self.weight.index_select(0, column)
        return products.sum(1) + self.bias.index_select(0, column)


class DenseHeads(nn.Module):
    """Two dense layers over the whole board, which the policy and the value share."""

    def __init__(self, shape: GridShape, settings: NetworkSettings) -> None:
        super().__init__()
        self.width = settings.head_width
        first, second = self.width, self.width // 2
        self.hidden = nn.Sequential(
            HiddenLayer(shape.height * shape.width * settings.filters, first, settings.dropout),
            HiddenLayer(first, second, settings.dropout),
        )
        self.policy = _SparseLinear(second, shape.actions)
        self.value = nn.Linear(second, 1)

    def forward(self, features: Tensor, encoded: EncodedGrids) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(features.permute(0, 2, 3, 1).flatten(1))
        return self.policy.entries(hidden, encoded.rows, encoded.actions), self.value(hidden)

    def all_outputs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of all actions, and the values before their tanh."""
        hidden = self.hidden(features.permute(0, 2, 3, 1).flatten(1))
        return self.policy(hidden), self.value(hidden)


class ConvolutionalHeads(nn.Module):
    """A 1 × 1 convolution for the policy, and each filter's mean and maximum for the value."""

    def __init__(self, shape: GridShape, settings: NetworkSettings) -> None:
        super().__init__()
        self._board_cells = shape.height * shape.width
        self.policy = _SparseLinear(settings.filters, shape.action_planes)
        self.value = value_head(2 * settings.filters, settings)

    def forward(self, features: Tensor, encoded: EncodedGrids) -> tuple[Tensor, Tensor]:
        by_cell = features.permute(0, 2, 3, 1).flatten(0, 2)  # [positions * cells, filters]
        cells = encoded.rows * self._board_cells + encoded.cells
        logits = self.policy.entries(by_cell, cells, encoded.action_planes)
        return logits, self.value(global_pool(features))

    def all_outputs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of every plane at every cell, and the values before their tanh."""
        policy = self.policy(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return policy, self.value(global_pool(features))


class GraphNetwork(Network):
    """The network for a list of cells. Each layer mixes a cell with the sum of its neighbours.

    A sum has no directions, so what is learned once holds in every rotation and reflection. A
    move's logit is an output at the cell that it leaves plus one at the cell that it reaches. The
    value comes from sums over a few pools of cells.
    """

    def __init__(self, shape: CellShape, settings: NetworkSettings) -> None:
        super().__init__()
        inputs = [shape.features] + [settings.filters] * (settings.depth - 1)
        self.is_residual = settings.residual
        self.layers = [GraphLayer(features, settings.filters) for features in inputs]
        self.trunk = nn.ModuleList(self.layers)
        self.policy = nn.Linear(settings.filters, shape.action_planes)
        self.pooled_features = shape.pools * settings.filters
        self.value = value_head(self.pooled_features, settings)

    def forward(
        self, encoded: EncodedCells, on_progress: ProgressFn = no_progress
    ) -> tuple[Tensor, Tensor]:
        device = self.policy.weight.device
        features, cell_pools, pool_offsets, neighbours, link_offsets, _, departures, arrivals = (
            to_device(array, device) for array in encoded
        )
        links = _Groups(neighbours, link_offsets)  # mutual, so it is its own transpose
        for number, layer in enumerate(self.trunk):
            mixed = layer(features, _group_sums(features, links, links))
            features = features + mixed if self.is_residual and number else mixed
            _report_layer(features, on_progress)
        outputs = self.policy(features).float().flatten()
        logits = outputs.index_select(0, departures) + outputs.index_select(0, arrivals)
        cells = torch.arange(len(features) + 1, device=device)
        pools = _group_sums(features, _Groups(cells[:-1], pool_offsets), _Groups(cell_pools, cells))
        pools = pools * pool_offsets.diff().clamp(min=1).rsqrt().unsqueeze(1)
        values = self.value(pools.view(-1, self.pooled_features))
        return logits, values.float().squeeze(1).tanh()

    def all_outputs(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        features, links, pools = inputs
        for number, layer in enumerate(self.layers):
            mixed = (layer.own(features) + NEIGHBOUR_SCALE * layer.around(links @ features)).relu()
            features = features + mixed if self.is_residual and number else mixed
        sums = pools.mT @ features * pools.sum(1).clamp(min=1).rsqrt().unsqueeze(2)
        return self.policy(features), self.value(sums.flatten(1)).squeeze(1).tanh()


class GraphLayer(nn.Module):
    """A dense layer over each cell and the sum of its neighbours, with ReLU."""

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, filters)
        self.around = nn.Linear(inputs, filters, bias=False)

    def forward(self, features: Tensor, neighbour_sums: Tensor) -> Tensor:
        """Takes two tensors of [cells, inputs] to one of [cells, filters]."""
        mixed: Tensor = self.own(features)
        weight = NEIGHBOUR_SCALE * self.around.weight.T  # as `alpha`, it would slow the gradient
        dtype = mixed.dtype  # autocast skips in-place operations
        return mixed.addmm_(neighbour_sums.to(dtype), weight.to(dtype)).relu_()


class _Groups(NamedTuple):
    """Groups of a table's rows. Group i is the rows `members[offsets[i]:offsets[i + 1]]`."""

    members: Tensor
    offsets: Tensor

    def sums(self, table: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.members, table.detach(), self.offsets, mode="sum", include_last_offset=True
        )


def _group_sums(table: Tensor, groups: _Groups, transpose: _Groups) -> Tensor:
    """Returns each group's sum of rows. `transpose` lists the groups that each row is in."""
    if not table.requires_grad:
        return groups.sums(table)
    sums: Tensor = _GroupSums.apply(table, groups, transpose)  # type: ignore[no-untyped-call]
    return sums


class _GroupSums(torch.autograd.Function):
    """Takes the gradient as a sum over the transpose. PyTorch's own would sort at every step."""

    @staticmethod
    def forward(context: Any, table: Tensor, groups: _Groups, transpose: _Groups) -> Tensor:
        context.transpose = transpose
        return groups.sums(table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose.sums(gradient.contiguous()), None, None
