"""What every policy and value network has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from engines.events import Reading
from engines.nets.settings import NetworkSettings
from engines.stopwatch import Pulse

# From encoded positions to a logit for each legal move, and a value for each position.
Forward: TypeAlias = Callable[[Any, Pulse], tuple[Tensor, Tensor]]
Tensors: TypeAlias = dict[str, Tensor]


class Network(nn.Module, ABC):
    """Calling it is a Forward."""

    def for_play(self) -> Forward:
        """The fastest Forward with no gradients. It is good until the weights next change."""
        return self.forward

    @abstractmethod
    def overflows(self, encoded: Any) -> int:
        """How many of these moves share the overflow logit."""

    def inherit(self, tensors: Tensors) -> None:
        """Takes the weights of a network like it, which may have played by other rules."""
        self.load_state_dict(tensors)

    def readings(self, encoded: Any) -> Iterable[Reading]:
        """What it can tell of its own workings, on these positions."""
        return ()


def pulse_at(features: Tensor, pulse: Pulse) -> None:
    """Marks the end of a layer, in the backward pass too: a large network takes seconds a batch."""
    pulse(0)
    if features.requires_grad:
        features.register_hook(lambda gradient: pulse(0))


class Hidden(nn.Linear):
    """A dense layer with ReLU. Its dropout acts only in training, when gradients are recorded."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs)
        self.dropout = dropout

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = super().forward(inputs).relu_()
        if self.dropout and torch.is_grad_enabled():
            return torch.dropout(outputs, self.dropout, train=True)
        return outputs


def value_head(inputs: int, settings: NetworkSettings) -> nn.Module:
    """From features that are pooled over the board to a value, before its tanh."""
    width = settings.head_width
    return nn.Sequential(Hidden(inputs, width, settings.dropout), nn.Linear(width, 1))
