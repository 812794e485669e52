"""A small transformer over the squares of any grid: `network: [grid, "transformer.py:build"]`."""

from typing import Any

import torch
from torch import Tensor, nn


class Transformer(nn.Module):
    """Each square is a token, whose output gives the logits of the moves that are read there."""

    def __init__(self, shape: Any, depth: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(shape.planes, width)
        self.squares = nn.Parameter(0.1 * torch.randn(shape.height * shape.width, width))
        self.off_board = nn.Linear(shape.features, width) if shape.features else None
        heads = 2 if width % 2 == 0 else 1
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0, batch_first=True)
                for _ in range(depth)
            )
        )
        self.policy, self.value = nn.Linear(width, shape.action_planes), nn.Linear(width, 1)

    def forward(self, planes: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Returns the policy [batch, action_planes, height, width], and the value [batch]."""
        tokens = self.embed(planes.flatten(2).mT) + self.squares
        if self.off_board:
            tokens = tokens + self.off_board(features).unsqueeze(1)
        tokens = self.layers(tokens)
        policy = self.policy(tokens).mT.unflatten(2, planes.shape[2:])
        return policy, self.value(tokens.mean(1)).squeeze(1).tanh()


def build(shape: Any, depth: int, filters: int) -> nn.Module:
    """Gets the encoding's shape, and the parameters that it names."""
    return Transformer(shape, depth, filters)
