"""The network for a list of cells. Each layer mixes a cell with the sum of its neighbours.

A sum has no directions, so what is learned once holds in every rotation and reflection.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.games.encoding import EncodedCells
from engines.games.spec import CellShape
from engines.nets.network import Network, beside, pulse_at, value_head
from engines.nets.settings import NetworkSettings
from engines.stopwatch import ProgressFn, no_progress

# There is no batch norm. This keeps the sum of a cell's neighbours near the size of one.
_NEIGHBOUR_SCALE = 1 / 3


class _Groups(NamedTuple):
    """Group i is the rows `members[offsets[i]:offsets[i + 1]]` of some table."""

    members: Tensor
    offsets: Tensor

    def sums(self, table: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.members, table.detach(), self.offsets, mode="sum", include_last_offset=True
        )


class _GroupSums(torch.autograd.Function):
    """`groups.sums(table)`, given also the groups that each row is a member of.

    The gradient is then another such sum. PyTorch's own would sort the members at every step.
    """

    @staticmethod
    def forward(context: Any, table: Tensor, groups: _Groups, memberships: _Groups) -> Tensor:
        context.memberships = memberships
        return groups.sums(table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.memberships.sums(gradient.contiguous()), None, None


def _sums(table: Tensor, groups: _Groups, memberships: _Groups) -> Tensor:
    if not table.requires_grad:
        return groups.sums(table)
    sums: Tensor = _GroupSums.apply(table, groups, memberships)  # type: ignore[no-untyped-call]
    return sums


class GraphNetwork(Network):
    def __init__(self, shape: CellShape, settings: NetworkSettings) -> None:
        super().__init__()
        inputs = [shape.features] + [settings.filters] * (settings.depth - 1)
        self._is_residual = settings.residual
        self.trunk = nn.ModuleList(_Layer(features, settings.filters) for features in inputs)
        self.policy = nn.Linear(settings.filters, shape.action_planes)
        self._pooled_features = shape.pools * settings.filters
        self.value = value_head(self._pooled_features, settings)

    def forward(
        self, encoded: EncodedCells, on_progress: ProgressFn = no_progress
    ) -> tuple[Tensor, Tensor]:
        features, cell_pools, pool_offsets, neighbours, link_offsets, _, departures, arrivals = (
            beside(self.policy.weight, array) for array in encoded
        )
        around = _Groups(neighbours, link_offsets)
        for number, layer in enumerate(self.trunk):
            mixed = layer(features, _sums(features, around, around))
            features = features + mixed if self._is_residual and number else mixed
            pulse_at(features, on_progress)
        outputs = self.policy(features).float().flatten()
        logits = outputs.index_select(0, departures) + outputs.index_select(0, arrivals)
        each = torch.arange(len(features) + 1, device=features.device)
        pools = _sums(features, _Groups(each[:-1], pool_offsets), _Groups(cell_pools, each))
        pools = pools * pool_offsets.diff().clamp(min=1).rsqrt().unsqueeze(1)
        values = self.value(pools.view(-1, self._pooled_features))
        return logits, values.float().squeeze(1).tanh()

    def overflows(self, encoded: EncodedCells) -> int:
        return 0


class _Layer(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, filters)
        self.around = nn.Linear(inputs, filters, bias=False)

    def forward(self, features: Tensor, around: Tensor) -> Tensor:
        mixed: Tensor = self.own(features)
        weight = self.around.weight.T.to(mixed.dtype)  # mixed precision skips in-place operations
        return mixed.addmm_(around.to(mixed.dtype), weight, alpha=_NEIGHBOUR_SCALE).relu_()
