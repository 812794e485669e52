"""The stack of convolutions that the networks for grids have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from engines.games.shape import GridShape, HandShape
from engines.nets.device import beside
from engines.nets.network import Forward, Network, pulse_at
from engines.nets.settings import KERNEL_SIZE, NetworkSettings
from engines.stopwatch import Pulse, no_pulse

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

    def forward(self, encoded: Any, pulse: Pulse = no_pulse) -> tuple[Tensor, Tensor]:
        return self._outputs(partial(self._through, self._layers), encoded, pulse)

    def for_play(self) -> Forward:
        return partial(self._outputs, self.trunk_for_play())

    def trunk_for_play(self) -> Callable[[Any, Pulse], Tensor]:
        return partial(self._through, [layer.folded() for layer in self._layers])

    def _outputs(
        self, trunk: Callable[[Any, Pulse], Tensor], encoded: Any, pulse: Pulse
    ) -> tuple[Tensor, Tensor]:
        logits, values = self.read_out(trunk(encoded, pulse), encoded)
        return logits.float(), values.float().squeeze(1).tanh()

    def _through(self, layers: Sequence[_Layer], encoded: Any, pulse: Pulse) -> Tensor:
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
            pulse_at(features.relu_(), pulse)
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
