"""The hand network's forward pass, with either policy head."""

from typing import NamedTuple

import numpy as np

from engines.arrays import LANES, Floats, Indices, aligned_zeros, padded
from engines.games.encoding import EncodedHands
from engines.games.spec import HandShape
from engines.jit import helper, kernel
from engines.nets.compiled.layers import (
    LINEAR,
    RELU,
    ROWS,
    ValueHead,
    dense,
    dense_weights,
    linear_weights,
    output,
    output_weights,
    pad_runs,
    softmax,
    to_numpy,
    value_head,
    write_values,
)
from engines.nets.compiled.trunk import Trunk, apply_trunk, gather, pool, prepare_trunk
from engines.nets.hands import FlatHead, HandNetwork, RelevanceHead
from engines.simd import at_least, load, repeat, store, total


class _Relevance(NamedTuple):
    """A RelevanceHead's weights, and flat working memory with a row for each piece of a hand."""

    hidden_weights: Floats
    film_weights: Floats
    logit_weights: Floats
    pieces: Floats
    hidden: Floats
    films: Floats  # γ and then β


class CompiledHands(NamedTuple):
    """A HandNetwork's weights and working memory. The head that it lacks is empty."""

    trunk: Trunk
    value: ValueHead
    local: Floats
    overall: Floats
    relevance: _Relevance
    keys: Indices  # of a flat head's known pieces
    placements: Floats  # a flat head's, with an output for each piece on each cell
    cells: Floats  # flat [group, cells, channels]: the input of either head
    shifts: Floats  # flat [group, channels]: what the whole board adds to each cell


def prepare(network: HandNetwork, shape: HandShape) -> CompiledHands:
    """Returns `network` as `forward` takes it."""
    trunk, head, filters = prepare_trunk(network, shape), network.policy, network.filters
    layer, row = aligned_zeros(0, 1, LANES), aligned_zeros(0)
    relevance = _Relevance(layer, layer, row, row, row, row)
    keys, placements = np.zeros(0, np.int64), aligned_zeros(0, LANES)
    if isinstance(head, FlatHead):
        table = to_numpy(head.placements).reshape(-1, filters + 1)
        keys, placements = head.keys.numpy(), output_weights(table[:, :-1], table[:, -1])
    else:
        relevance = _prepare_relevance(head, filters, padded(shape.max_pieces, ROWS))
    floats = padded(len(trunk.planes), ROWS) * padded(filters)
    return CompiledHands(
        trunk,
        value_head(network.value[0], network.value[1], filters, len(trunk.planes)),
        linear_weights(network.local),
        linear_weights(network.overall, filters),
        relevance,
        keys,
        placements,
        aligned_zeros(floats * len(trunk.places)),
        aligned_zeros(floats),
    )


def _prepare_relevance(head: RelevanceHead, filters: int, rows: int) -> _Relevance:
    weight, bias = to_numpy(head.film.weight).T, to_numpy(head.film.bias)[None]
    widths = head.hidden.in_features, padded(head.hidden.out_features), 2 * padded(filters)
    return _Relevance(
        linear_weights(head.hidden),
        dense_weights(pad_runs(weight, filters).T, pad_runs(bias, filters)[0]),
        pad_runs(to_numpy(head.logit.weight), filters)[0].copy(),
        *(aligned_zeros(rows * width) for width in widths),
    )


@kernel
def forward(
    network: CompiledHands, offsets: Indices, encoded: EncodedHands, priors: Floats, values: Floats
) -> None:
    """Writes the `priors` and `values` of the encoded positions."""
    trunk, value, cells, shifts = network.trunk, network.value, network.cells, network.shifts
    board, channels = len(trunk.places), len(network.local) * LANES
    floor = RELU if len(network.placements) else LINEAR
    for first in range(0, len(values), len(trunk.planes)):
        end = min(first + len(trunk.planes), len(values))
        apply_trunk(trunk, encoded.planes[first:end], encoded.features[first:end])
        pool(trunk, end - first, value.inputs)
        write_values(value, values[first:end])
        outputs = trunk.tiling.terms
        gather(trunk, end - first, outputs)
        dense(outputs, channels, (end - first) * board, network.local, cells, channels, LINEAR)
        dense(value.inputs, 2 * channels, end - first, network.overall, shifts, channels, LINEAR)
        for row in range(end - first):
            own = cells[row * board * channels :]
            for cell in range(board):
                for lane in range(0, channels, LANES):
                    sums = load(own, cell * channels + lane) + load(shifts, row * channels + lane)
                    store(own, cell * channels + lane, at_least(sums, floor))
            start, stop = offsets[first + row], offsets[first + row + 1]
            if len(network.placements):
                _flat_logits(network, own, encoded, start, stop, priors)
            else:
                _relevance_logits(network.relevance, own, encoded, start, stop, priors)
            softmax(priors[start:stop])


@helper
def _flat_logits(
    network: CompiledHands,
    cells: Floats,
    encoded: EncodedHands,
    start: int,
    stop: int,
    logits: Floats,
) -> None:
    piece = known = -1
    for move in range(start, stop):
        if piece != encoded.move_pieces[move]:
            piece = encoded.move_pieces[move]
            known = _find_key(network.keys, encoded.piece_keys[piece])
        cell, channels = encoded.cells[move], len(network.local) * LANES
        placement = known * len(network.trunk.places) + cell
        logits[move] = output(cells, cell * channels, network.placements, placement)


@helper
def _find_key(keys: Indices, key: int) -> int:
    """Returns the index of `key` in the sorted `keys`, or their number if it is not there."""
    index = int(np.searchsorted(keys, key))
    return index if index < len(keys) and keys[index] == key else len(keys)


@helper
def _relevance_logits(
    head: _Relevance, cells: Floats, encoded: EncodedHands, start: int, stop: int, logits: Floats
) -> None:
    first = last = encoded.move_pieces[start]
    for move in range(start, stop):
        first, last = min(first, encoded.move_pieces[move]), max(last, encoded.move_pieces[move])
    count, features, channels = last + 1 - first, encoded.pieces.shape[1], len(head.logit_weights)
    for piece in range(count):
        for feature in range(features):
            head.pieces[piece * features + feature] = encoded.pieces[first + piece, feature]
    width = len(head.hidden_weights) * LANES
    dense(head.pieces, features, count, head.hidden_weights, head.hidden, width, RELU)
    dense(head.hidden, width, count, head.film_weights, head.films, 2 * channels, LINEAR)
    for move in range(start, stop):
        film, sums = (encoded.move_pieces[move] - first) * 2 * channels, repeat(0)
        for lane in range(0, channels, LANES):
            gamma, beta = load(head.films, film + lane), load(head.films, film + channels + lane)
            scaled = gamma * load(cells, encoded.cells[move] * channels + lane) + beta
            sums = sums + load(head.logit_weights, lane) * at_least(scaled, 0)
        logits[move] = total(sums)
