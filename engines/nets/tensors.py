"""A batch of positions as plain tensors of fixed sizes: what a user's network and ONNX take.

Our own networks read an encoding's lists, and score only the legal moves. These inputs are padded
instead, and a policy has a logit for every action. A hand is the draft's pieces in reserve:

              inputs, after the batch's dimension                    policy
    grid      planes [planes, height, width], features [features]    [action_planes, height, width],
                                                                     or [actions]
    cells     cells [max_cells, features], links [max_cells,         [max_cells, action_planes]
              max_cells], pools [max_cells, pools]
    hand      planes, features, pieces [max_pieces, piece features], [max_pieces, height, width]
              and for a flat head piece_numbers [max_pieces]
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Indices
from engines.games.encoding import Encoded, EncodedCells, EncodedGrids, EncodedHands
from engines.games.spec import CellShape, EncodingShape, GridShape, HandShape

Sizes: TypeAlias = tuple[int, ...]  # of one position's part of a tensor
Inputs: TypeAlias = dict[str, NDArray[Any]]  # in the order in which a network takes them
_PIECE_NUMBERS = "piece_numbers"  # the one input of int64; the others are float32


def input_sizes(shape: EncodingShape) -> dict[str, Sizes]:
    """Returns the sizes of a network's inputs, by name."""
    if isinstance(shape, CellShape):
        widths = {"cells": shape.features, "links": shape.max_cells, "pools": shape.pools}
        return {name: (shape.max_cells, width) for name, width in widths.items()}
    sizes: dict[str, Sizes] = {"planes": (shape.planes, shape.height, shape.width)}
    if shape.features:
        sizes["features"] = (shape.features,)
    if isinstance(shape, HandShape):
        sizes["pieces"] = shape.max_pieces, len(shape.piece_features)
        if shape.known_pieces is not None:
            sizes[_PIECE_NUMBERS] = (shape.max_pieces,)
    return sizes


def policy_sizes(shape: EncodingShape) -> list[Sizes]:
    """Returns the sizes that a policy may have."""
    if isinstance(shape, GridShape):
        return [(shape.action_planes, shape.height, shape.width), (shape.actions,)]
    if isinstance(shape, CellShape):
        return [(shape.max_cells, shape.action_planes)]
    return [(shape.max_pieces, shape.height, shape.width)]


def describe_outputs(shape: EncodingShape, policy: Sizes) -> str:
    """Returns what the outputs mean, in words, if the `policy` has these sizes."""
    axes = "[cell, plane]" if isinstance(shape, CellShape) else "[piece, row, column]"
    if isinstance(shape, GridShape):
        axes, last = ("[plane, row, column]", "plane") if policy[1:] else ("a dense vector", "one")
        axes += f", where the last {last} is for any moves that have no place"
    return (
        f"`policy` holds logits, as {axes}. Take their softmax over the legal moves alone. "
        "`value` is from −1 to 1, for the side to move."
    )


def example_inputs(shape: EncodingShape, count: int) -> Inputs:
    """Returns inputs of random bits for `count` positions, to try or to trace a network with."""
    rng, inputs = np.random.default_rng(0), _empty_inputs(shape, count)
    for array in inputs.values():
        array[:] = rng.random(array.shape) < 0.25
    return inputs


def inputs_of(encoded: Encoded, shape: EncodingShape) -> Inputs:
    """Returns the inputs for the `encoded` positions, in new arrays."""
    if isinstance(encoded, EncodedCells):
        assert isinstance(shape, CellShape)
        starts = encoded.pool_offsets[:: shape.pools]
        inputs = _empty_inputs(shape, len(starts) - 1)
        rows, pools = np.divmod(encoded.cell_pools, shape.pools)
        places = np.arange(len(rows)) - starts[rows]
        linked = np.repeat(np.arange(len(rows)), np.diff(encoded.link_offsets))
        inputs["cells"][rows, places] = encoded.features
        inputs["links"][rows[linked], places[linked], places[encoded.neighbours]] = 1
        inputs["pools"][rows, places, pools] = 1
        return inputs
    inputs = _empty_inputs(shape, len(encoded.planes))
    inputs["planes"][:] = encoded.planes.transpose(0, 3, 1, 2)
    if "features" in inputs:
        inputs["features"][:] = encoded.features
    if isinstance(encoded, EncodedHands):
        assert isinstance(shape, HandShape)
        held = encoded.piece_rows, _places_in_hand(encoded)
        inputs["pieces"][held] = encoded.pieces
        if (known := shape.known_pieces) is not None:
            numbers = np.searchsorted(known, keys := encoded.piece_keys)
            inputs[_PIECE_NUMBERS][held] = np.where(np.isin(keys, known), numbers, len(known))
    return inputs


def policy_indices(encoded: Encoded, shape: EncodingShape, sizes: Sizes) -> Indices:
    """Returns [moves, terms]: the outputs whose sum is each legal move's logit.

    They index its own position's policy, which has these `sizes`, once that is flattened.
    """
    if isinstance(encoded, EncodedCells):
        assert isinstance(shape, CellShape)
        starts = shape.action_planes * encoded.pool_offsets[shape.pools * encoded.rows]
        return np.stack([encoded.departures - starts, encoded.arrivals - starts], 1)
    if isinstance(encoded, EncodedGrids) and len(sizes) == 1:
        return encoded.actions[:, None].copy()
    if isinstance(encoded, EncodedGrids):
        planes = encoded.action_planes
    else:
        planes = _places_in_hand(encoded)[encoded.move_pieces]
    return (planes * sizes[1] * sizes[2] + encoded.cells)[:, None]


def _empty_inputs(shape: EncodingShape, count: int) -> Inputs:
    return {
        name: np.zeros((count, *sizes), np.int64 if name == _PIECE_NUMBERS else np.float32)
        for name, sizes in input_sizes(shape).items()
    }


def _places_in_hand(encoded: EncodedHands) -> Indices:
    """Returns [pieces]: how many pieces of the same position come before each."""
    rows = encoded.piece_rows
    return np.arange(len(rows)) - np.searchsorted(rows, rows)
