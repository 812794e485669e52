"""Describes a draft by its characters' features, so that any character can stand in it.

The two boards lie on top of each other, each with its front in column 0. The planes are

    for the mover, then the other side:   a unit's FEATURES and how early it acts; and for any cell,
                                          whether no unit is ahead, just one is, and none is behind
    shared:                               the column, the plies played, and whether Second moves
    with `battle`, after one now:         each side's shares of health left, and the mover's lead

Off the board are the summed features of what is left of each deck. Health, attack and healing are
measured against the mean health of the decks, so a roster may use any scale. No name reaches the
trunk. The policy heads also get each character in the mover's hand: a relevance head reads its
features, and a flat head its key.
"""

import numpy as np

from engines.arrays import Floats, State
from engines.games.draft import (
    CLASSES,
    DECK_SIZE,
    FEATURES,
    LANE_LENGTH,
    LANES,
    PLIES,
    SHARED_PLANES,
    SIDE_PLANES,
    TARGETS,
    DraftEncodingSettings,
    DraftRules,
    shape,
)
from engines.games.draft.rules import (
    AREA,
    ATTACK,
    BOOST,
    CELLS,
    CLASS,
    DEFENCE,
    GRADE,
    GUARD,
    HEAL,
    HEALTH,
    OCCUPIED,
    PER_MILLE,
    PLY,
    SQUARES,
    SUPPORTER,
    TARGET,
    TAUNT,
    USED,
    fight,
    placement,
    unit_key,
    unit_offset,
)
from engines.games.encoding import EncodedHands, HandEncoding
from engines.games.game import Positions
from engines.jit import clear, count_bits, helper, kernel, scratch
from engines.settings import Values, settings_from

_WIDTH = len(FEATURES)
_TARGETS, _AREAS, _STATS = len(CLASSES), len(CLASSES) + len(TARGETS), FEATURES.index("grade")
_EARLINESS, _PLACE_IN_LANE, _SHARED = _WIDTH, _WIDTH + 1, 2 * SIDE_PLANES
_BATTLE = _SHARED + SHARED_PLANES
_DECK_SCALE, _LEAD_SCALE = 1 / 8, 1 / 3


def build_encoding(values: Values) -> HandEncoding:
    """Returns the encoding that the settings in `values` choose."""
    has_battle = settings_from(DraftEncodingSettings, values).battle
    rounds = settings_from(DraftRules, values).rounds if has_battle else 0
    return HandEncoding(shape(values), _encode, rounds)


@kernel
def _encode(rounds: int, positions: Positions, encoded: EncodedHands) -> None:
    """Fills `encoded`, with the planes of a battle of so many `rounds` unless that is 0."""
    piece, pieces = 0, scratch(DECK_SIZE, np.int64)  # by slot
    for row in range(len(positions.states)):
        state = positions.states[row]
        mover, scale = state[PLY] & 1, 1 / _mean_health(state)
        clear(encoded.planes[row])
        clear(encoded.features[row])
        _draw_boards(state, scale, encoded.planes[row])
        if rounds:
            _draw_battle(state, rounds, encoded.planes[row])
        for side in range(2):
            deck = encoded.features[row, (side ^ mover) * _WIDTH :]
            for slot in range(DECK_SIZE):
                if state[USED + side] >> slot & 1:
                    continue
                unit = unit_offset(side, slot)
                _add_features(state, unit, scale, _DECK_SCALE, deck)
                if side == mover:
                    clear(encoded.pieces[piece])
                    _add_features(state, unit, scale, 1.0, encoded.pieces[piece])
                    encoded.piece_rows[piece] = row
                    encoded.piece_keys[piece] = unit_key(state, unit)
                    pieces[slot], piece = piece, piece + 1
        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            slot, encoded.cells[index] = divmod(positions.moves[index], CELLS)
            encoded.rows[index], encoded.move_pieces[index] = row, pieces[slot]


@helper
def _mean_health(state: State) -> float:
    total = 0
    for slot in range(DECK_SIZE):
        total += state[unit_offset(0, slot) + HEALTH] + state[unit_offset(1, slot) + HEALTH]
    return total / (2 * DECK_SIZE)


@helper
def _add_features(state: State, unit: int, scale: float, weight: float, features: Floats) -> None:
    """Adds `weight` times a unit's features, each scaled to about 1, to `features`."""
    features[state[unit + CLASS]] += weight
    features[_TARGETS + state[unit + TARGET]] += weight * (state[unit + CLASS] != SUPPORTER)
    features[_AREAS + state[unit + AREA]] += weight
    stats = (
        state[unit + GRADE] - 3.0,
        state[unit + HEALTH] * scale,
        state[unit + ATTACK] * scale * 3,
        state[unit + DEFENCE] * 3 / PER_MILLE,
        state[unit + TAUNT] * 1.0,
        state[unit + BOOST] * 2 / PER_MILLE,
        state[unit + GUARD] * 3 / PER_MILLE,
        state[unit + HEAL] * scale * 3,
    )
    for number, stat in enumerate(stats):
        features[_STATS + number] += weight * stat


@helper
def _draw_boards(state: State, scale: float, planes: Floats) -> None:
    mover = state[PLY] & 1
    for ply in range(state[PLY]):
        unit, cell = placement(state, ply)
        own = planes[cell // LANE_LENGTH, cell % LANE_LENGTH, (ply & 1 ^ mover) * SIDE_PLANES :]
        _add_features(state, unit, scale, 1.0, own)
        own[_EARLINESS] = 1 - ply / PLIES
    for lane in range(LANES):
        for depth in range(LANE_LENGTH):
            here = planes[lane, depth]
            here[_SHARED], here[_SHARED + 1] = depth / LANE_LENGTH, state[PLY] / PLIES
            here[_SHARED + 2] = mover
            for side in range(2):
                units = state[OCCUPIED + side] >> lane * LANE_LENGTH & (1 << LANE_LENGTH) - 1
                ahead = count_bits(units & (1 << depth) - 1)
                at = (side ^ mover) * SIDE_PLANES + _PLACE_IN_LANE
                here[at], here[at + 1] = ahead == 0, ahead == 1
                here[at + 2] = units >> depth + 1 == 0


@helper
def _draw_battle(state: State, rounds: int, planes: Floats) -> None:
    health, lead = scratch(SQUARES, np.int64), 0.0
    fight(state, rounds, health)
    for ply in range(state[PLY]):
        (unit, cell), is_enemy = placement(state, ply), (ply ^ state[PLY]) & 1
        share = health[(ply & 1) * CELLS + cell] / state[unit + HEALTH]
        planes[cell // LANE_LENGTH, cell % LANE_LENGTH, _BATTLE + is_enemy] = share
        lead += -share if is_enemy else share
    for cell in range(CELLS):
        planes[cell // LANE_LENGTH, cell % LANE_LENGTH, _BATTLE + 2] = _LEAD_SCALE * lead
