"""What a guided search asks of a network, and the evaluator that it can call from compiled code."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from engines.arrays import Buffers, Floats
from engines.games.encoding import Encoded, Encoding
from engines.games.game import Positions
from engines.jit import address_for, call, helper
from engines.stopwatch import ProgressFn

# The priors [moves], which line up with Positions.moves, and the values [positions], which lie in
# [-1, 1] and are for each position's side to move.
NetworkOutput: TypeAlias = tuple[Floats, Floats]
Evaluator: TypeAlias = Callable[[Positions], NetworkOutput]


class LinkedNetwork(NamedTuple):
    """An encoding and a network as compiled code calls them, with room for one batch."""

    encode: int  # the address of the encoding's `fill`
    parameters: Any  # of that
    encoded: Encoded
    forward: int  # the address of the network's forward pass
    network: Any  # its weights and working memory
    priors: Floats
    values: Floats


@helper
def evaluate_linked(linked: LinkedNetwork, positions: Positions) -> NetworkOutput:
    """Returns the network's output for `positions`, which is valid until the next call."""
    encoded, values = linked.encoded, linked.values[: len(positions.states)]
    call(linked.encode, (linked.parameters, positions, encoded))
    call(linked.forward, (linked.network, positions.offsets, encoded, linked.priors, values))
    return linked.priors, values


class CompiledEvaluator:
    """An Evaluator whose forward pass is a kernel: see `engines.nets.compiled`.

    It calls `on_progress` with the number of positions evaluated. A search that calls it from
    compiled code does so itself, after about `positions_per_report` of them.
    """

    def __init__(
        self,
        encoding: Encoding,
        forward: Callable[..., None],
        network: Any,
        on_progress: ProgressFn,
        positions_per_report: int,
    ) -> None:
        self.on_progress, self.positions_per_report = on_progress, positions_per_report
        self._encoding, self._forward, self._network = encoding, forward, network
        self._buffers, self._links = Buffers(), dict[tuple[int, int], LinkedNetwork]()

    def __call__(self, positions: Positions) -> NetworkOutput:
        priors, values = _empty_output(positions)
        encoded = self._encoding.encode(positions, self._buffers)
        self._forward(self._network, positions.offsets, encoded, priors, values)
        self.on_progress(len(values))
        return priors, values

    def link(self, room: Positions) -> LinkedNetwork | None:
        """Returns what evaluates batches that fit in `room`, or None if the encoding is Python."""
        encoding, size = self._encoding, (len(room.states), len(room.moves))
        if encoding.is_compiled and size not in self._links:
            encoded, output = encoding.allocate(*size, self._buffers), _empty_output(room)
            self._links[size] = LinkedNetwork(
                address_for(encoding.fill, encoding.parameters, room, encoded),
                encoding.parameters,
                encoded,
                address_for(self._forward, self._network, room.offsets, encoded, *output),
                self._network,
                *output,
            )
        return self._links.get(size)


def _empty_output(positions: Positions) -> NetworkOutput:
    return np.empty(len(positions.moves), np.float32), np.empty(len(positions.states), np.float32)
