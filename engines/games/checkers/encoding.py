"""Turns checkers positions into planes and a piece list, and their hops into actions.

White sees the board turned round. The dark squares are packed into 8 rows of 4, and the planes are
the mover's men and kings, and then the opponent's.

                      a dense head's output                   a convolutional head's plane
    source_square     square × rows moved × columns moved     rows moved × columns moved
    piece_direction   piece × (step or jump) × direction      the same, read at the piece's square
"""

from engines.arrays import Floats, State
from engines.games.checkers import (
    COLUMNS,
    HOPS,
    OFFSETS,
    PIECE_FEATURES,
    PIECES_PER_SIDE,
    ROWS,
    SQUARES,
    CheckersEncodingSettings,
    shape,
)
from engines.games.checkers.rules import (
    BLACK,
    DIRECTIONS,
    KINGS,
    PIECE_NUMBERS,
    SIDE,
    WHITE,
    bitboard,
    oriented,
    source_of,
    target_of,
)
from engines.games.encoding import EncodedGrids, GridEncoding
from engines.games.game import Positions
from engines.jit import clear, helper, kernel, lowest_bit
from engines.settings import Values, settings_from


def build_encoding(values: Values) -> GridEncoding:
    """Returns the encoding that the settings in `values` choose."""
    action_encoding = settings_from(CheckersEncodingSettings, values).action_encoding
    return GridEncoding(shape(values), _encode, action_encoding == "source_square")


@kernel
def _encode(is_by_square: bool, positions: Positions, encoded: EncodedGrids) -> None:
    for row in range(len(positions.states)):
        state = positions.states[row]
        side = state[SIDE]
        _draw_pieces(state, encoded.planes[row], encoded.features[row])
        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            hop = positions.moves[index]
            source, target = oriented(side, source_of(hop)), oriented(side, target_of(hop))
            if is_by_square:
                down = target // COLUMNS - source // COLUMNS
                plane = 3 * (down + 2) + target % COLUMNS - source % COLUMNS + 1
                action = source * OFFSETS + plane
            else:
                # Turning the board round reverses the directions.
                hop_kind = hop // SQUARES ^ side * (DIRECTIONS - 1)
                action = plane = state[PIECE_NUMBERS + source_of(hop)] * HOPS + hop_kind
            encoded.rows[index] = row
            encoded.actions[index] = action
            encoded.cells[index] = source
            encoded.action_planes[index] = plane


@helper
def _draw_pieces(state: State, planes: Floats, features: Floats) -> None:
    """Fills the planes, and the piece list if there is one.

    The list has the mover's pieces first, and zeros for captured ones.
    """
    clear(planes)
    clear(features)
    pieces = bitboard(state, BLACK) | bitboard(state, WHITE)
    while pieces:
        square = lowest_bit(pieces)
        pieces &= pieces - 1
        is_theirs, is_king = state[1 - state[SIDE]] >> square & 1, state[KINGS] >> square & 1
        row, column = divmod(oriented(state[SIDE], square), COLUMNS)
        planes[row, column, 2 * is_theirs + is_king] = 1
        if len(features):
            at = (is_theirs * PIECES_PER_SIDE + state[PIECE_NUMBERS + square]) * PIECE_FEATURES
            features[at], features[at + 1] = 1, is_king
            features[at + 2], features[at + 3] = row / (ROWS - 1), column / (COLUMNS - 1)
