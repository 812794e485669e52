"""A network with its encoding and device: what search asks and training changes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch

from engines import ragged
from engines.arrays import Buffers
from engines.events import CheckpointReading
from engines.games.encoding import Encoding
from engines.games.game import Positions
from engines.games.spec import CellShape, GridShape, HandShape
from engines.nets.conv import GridNetwork
from engines.nets.graph import GraphNetwork
from engines.nets.hands import HandNetwork
from engines.nets.network import Device, Network, without_subnormals
from engines.nets.settings import NetworkSettings
from engines.search.tree import Evaluator, NetworkOutput
from engines.stopwatch import ProgressFn

_NETWORKS: dict[type, Callable[[Any, NetworkSettings], Network]] = {
    GridShape: GridNetwork,
    CellShape: GraphNetwork,
    HandShape: HandNetwork,
}


@dataclass
class Model:
    network: Network
    encoding: Encoding
    device: Device
    train_steps: int = 0

    def evaluator(self, on_progress: ProgressFn) -> Evaluator:
        """Good until the weights next change."""
        forward, buffers = self.network.for_play(), Buffers()

        def evaluate(positions: Positions) -> NetworkOutput:
            with torch.inference_mode(), self.device.precision(), without_subnormals():
                outputs = forward(self.encoding.encode(positions, buffers), on_progress)
            logits, values = outputs[0].cpu().numpy(), outputs[1].cpu().numpy()
            if not math.isfinite(logits.sum() + values.sum()):
                raise FloatingPointError("the network's output is NaN or infinite")
            on_progress(len(values))
            return ragged.softmax(logits, positions.offsets), values

        return evaluate

    def readings(self, positions: Positions) -> list[CheckpointReading]:
        return list(self.network.readings(self.encoding.encode(positions, Buffers())))

    def weights(self) -> bytes:
        tensors = self.network.state_dict().items()
        return safetensors.torch.save({name: each.cpu().contiguous() for name, each in tensors})

    def load(self, weights: bytes) -> None:
        """Raises ValueError if the weights do not fit."""
        try:
            self.network.inherit(safetensors.torch.load(weights))
        except (safetensors.SafetensorError, RuntimeError, KeyError, IndexError) as error:
            raise ValueError(f"they are damaged, or another network's ({error})") from None


def untrained_model(encoding: Encoding, settings: NetworkSettings, device: Device) -> Model:
    network = _NETWORKS[type(encoding.shape)](encoding.shape, settings)
    return Model(network.to(device.place), encoding, device)
