"""Describes a draft by its characters' features, so that any character can stand in it.

The two boards lie on top of each other, each with its front in column 0. The planes are

    for the mover, then the other side:   a unit's FEATURES and how early it acts; and for any cell,
                                          whether no unit is ahead, just one is, and none is behind
    shared:                               the column, the plies played, and whether Second moves

Off the board are the summed features of what is left of each deck. Health, attack and healing are
measured against the mean health of the decks, so a roster may use any scale.
"""

from dataclasses import dataclass

import numpy as np

from engines.arrays import Buffers, Floats, State
from engines.games.draft import FEATURES, LANE_LENGTH, LANES, PLIES, SIDE_PLANES, shape
from engines.games.draft.roster import CLASSES, DECK_SIZE, TARGETS
from engines.games.draft.state import (
    AREA,
    ATTACK,
    BOOST,
    CELLS,
    CLASS,
    COUNT,
    DEFENCE,
    GRADE,
    GUARD,
    HEAL,
    HEALTH,
    OCCUPIED,
    SUPPORTER,
    TARGET,
    TAUNT,
    USED,
    WHOLE,
    character,
    key,
    placed,
)
from engines.games.encoding import EncodedHands
from engines.games.game import Positions
from engines.games.spec import HandShape
from engines.jit import count_bits, helper, kernel, scratch
from engines.settings import Values

_WIDTH = len(FEATURES)
_TARGETS, _AREAS, _FIGURES = len(CLASSES), len(CLASSES) + len(TARGETS), FEATURES.index("grade")
_EARLINESS, _PLACE_IN_LANE, _SHARED = _WIDTH, _WIDTH + 1, 2 * SIDE_PLANES
_DECK_SCALE = 1 / 8


@dataclass(frozen=True)
class DraftEncoding:
    shape: HandShape

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedHands:
        count, shape = len(positions.states), self.shape
        pieces = DECK_SIZE * count - int((positions.states[:, COUNT] >> 1).sum())
        encoded = EncodedHands(
            buffers.take("planes", np.float32, count, shape.height, shape.width, shape.planes),
            buffers.take("features", np.float32, count, shape.features),
            buffers.take("pieces", np.float32, pieces, _WIDTH),
            *buffers.take("hands", np.int64, 2, pieces),
            *buffers.take("moves", np.int64, 3, len(positions.moves)),
        )
        for values in (encoded.planes, encoded.features, encoded.pieces):
            values.fill(0)
        _encode(positions, encoded)
        return encoded


def build_encoding(values: Values) -> DraftEncoding:
    return DraftEncoding(shape(values))


@kernel
def _encode(positions: Positions, encoded: EncodedHands) -> None:
    piece, pieces = 0, scratch(DECK_SIZE, np.int64)  # by slot
    for row in range(len(positions.states)):
        state = positions.states[row]
        mover, scale = state[COUNT] & 1, 1 / _mean_health(state)
        _draw_boards(state, scale, encoded.planes[row])
        for side in range(2):
            deck = encoded.features[row, (side ^ mover) * _WIDTH :]
            for slot in range(DECK_SIZE):
                if state[USED + side] >> slot & 1:
                    continue
                unit = character(side, slot)
                _describe(state, unit, scale, _DECK_SCALE, deck)
                if side == mover:
                    _describe(state, unit, scale, 1.0, encoded.pieces[piece])
                    encoded.piece_rows[piece], encoded.piece_keys[piece] = row, key(state, unit)
                    pieces[slot], piece = piece, piece + 1
        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            slot, encoded.cells[index] = divmod(positions.moves[index], CELLS)
            encoded.rows[index], encoded.move_pieces[index] = row, pieces[slot]


@helper
def _mean_health(state: State) -> float:
    total = 0
    for slot in range(DECK_SIZE):
        total += state[character(0, slot) + HEALTH] + state[character(1, slot) + HEALTH]
    return total / (2 * DECK_SIZE)


@helper
def _describe(state: State, unit: int, scale: float, weight: float, features: Floats) -> None:
    """Adds its features, each at about the size of 1."""
    features[state[unit + CLASS]] += weight
    features[_TARGETS + state[unit + TARGET]] += weight * (state[unit + CLASS] != SUPPORTER)
    features[_AREAS + state[unit + AREA]] += weight
    figures = (
        state[unit + GRADE] - 3.0,
        state[unit + HEALTH] * scale,
        state[unit + ATTACK] * scale * 3,
        state[unit + DEFENCE] * 3 / WHOLE,
        state[unit + TAUNT] * 1.0,
        state[unit + BOOST] * 2 / WHOLE,
        state[unit + GUARD] * 3 / WHOLE,
        state[unit + HEAL] * scale * 3,
    )
    for number, figure in enumerate(figures):
        features[_FIGURES + number] += weight * figure


@helper
def _draw_boards(state: State, scale: float, planes: Floats) -> None:
    mover = state[COUNT] & 1
    for ply in range(state[COUNT]):
        unit, cell = placed(state, ply)
        own = planes[cell // LANE_LENGTH, cell % LANE_LENGTH, (ply & 1 ^ mover) * SIDE_PLANES :]
        _describe(state, unit, scale, 1.0, own)
        own[_EARLINESS] = 1 - ply / PLIES
    for lane in range(LANES):
        for depth in range(LANE_LENGTH):
            here = planes[lane, depth]
            here[_SHARED], here[_SHARED + 1] = depth / LANE_LENGTH, state[COUNT] / PLIES
            here[_SHARED + 2] = mover
            for side in range(2):
                units = state[OCCUPIED + side] >> lane * LANE_LENGTH & (1 << LANE_LENGTH) - 1
                ahead = count_bits(units & (1 << depth) - 1)
                at = (side ^ mover) * SIDE_PLANES + _PLACE_IN_LANE
                here[at], here[at + 1] = ahead == 0, ahead == 1
                here[at + 2] = units >> depth + 1 == 0
