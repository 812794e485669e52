"""The grid network's forward pass, with either kind of heads."""

from typing import NamedTuple

from engines.arrays import LANES, Floats, Indices, aligned_zeros
from engines.games.encoding import EncodedGrids
from engines.games.spec import GridShape
from engines.jit import kernel
from engines.nets.compiled.layers import (
    RELU,
    ValueHead,
    dense,
    linear_outputs,
    linear_weights,
    output,
    softmax,
    value_head,
    write_values,
)
from engines.nets.compiled.trunk import Trunk, apply_trunk, cell_start, gather, pool, prepare_trunk
from engines.nets.networks import DenseHeads, GridNetwork


class CompiledGrid(NamedTuple):
    """A GridNetwork's weights and working memory."""

    trunk: Trunk
    shared: Floats  # the first layer of dense heads; empty for convolutional ones
    value: ValueHead  # its hidden layer is the second layer of dense heads
    policy: Floats


def prepare(network: GridNetwork, shape: GridShape) -> CompiledGrid:
    """Returns `network` as `forward` takes it."""
    trunk, heads = prepare_trunk(network, shape), network.heads
    if isinstance(heads, DenseHeads):
        shared = linear_weights(heads.hidden[0], network.filters)
        value = value_head(heads.hidden[1], heads.value, heads.width, len(trunk.planes))
    else:
        shared = aligned_zeros(0, 1, LANES)
        value = value_head(heads.value[0], heads.value[1], network.filters, len(trunk.planes))
    return CompiledGrid(trunk, shared, value, linear_outputs(heads.policy))


@kernel
def forward(
    network: CompiledGrid, offsets: Indices, encoded: EncodedGrids, priors: Floats, values: Floats
) -> None:
    """Writes the `priors` and `values` of the encoded positions."""
    trunk, shared, value, policy = network
    pitch = len(shared) * LANES
    for first in range(0, len(values), len(trunk.planes)):
        end = min(first + len(trunk.planes), len(values))
        apply_trunk(trunk, encoded.planes[first:end], encoded.features[first:end])
        if len(shared):
            cells = trunk.tiling.terms
            gather(trunk, end - first, cells)
            dense(cells, shared.shape[1] - 1, end - first, shared, value.inputs, pitch, RELU)
        else:
            pool(trunk, end - first, value.inputs)
        write_values(value, values[first:end])
        for position in range(first, end):
            for move in range(offsets[position], offsets[position + 1]):
                if len(shared):
                    start = (position - first) * len(value.weights) * LANES
                    priors[move] = output(value.hidden, start, policy, encoded.actions[move])
                else:
                    start = cell_start(trunk, position - first, encoded.cells[move])
                    priors[move] = output(trunk.boards, start, policy, encoded.action_planes[move])
            softmax(priors[offsets[position] : offsets[position + 1]])
