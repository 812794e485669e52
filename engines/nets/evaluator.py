"""Scores positions for search with a network."""

import numpy as np
import torch

from engines import ragged
from engines.arrays import Floats
from engines.games.encoding import Encoding
from engines.games.game import Positions
from engines.nets.network import Network
from engines.stopwatch import Pulse


class NetworkEvaluator:
    """An Evaluator made from the network's weights as they are now."""

    def __init__(self, network: Network, encoding: Encoding, pulse: Pulse) -> None:
        self._network = network.frozen()
        self._encoding = encoding
        self._pulse = pulse

    def __call__(self, positions: Positions) -> tuple[Floats, Floats]:
        with torch.inference_mode():
            outputs = self._network(self._encoding.encode(positions), self._pulse)
        logits, values = (output.numpy() for output in outputs)
        if not (np.isfinite(logits).all() and np.isfinite(values).all()):
            raise FloatingPointError("the network's output is NaN or infinite")
        self._pulse(len(values))
        return ragged.softmax(logits, positions.offsets), values
