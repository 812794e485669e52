"""Turns minichess positions into planes, and their moves into actions.

Black sees the board upside down, with the files as they are. A move is a plane at its source:

    from_to      its destination
    move_types   its direction and distance, or which of a knight's leaps it is, as in AlphaZero

Promotion to a queen is such a move too. The other promotions have nine planes after those.
"""

import numpy as np

from engines.arrays import Indices
from engines.games.encoding import EncodedGrids, GridEncoding
from engines.games.game import Positions
from engines.games.minichess import (
    SQUARES,
    UNDERPROMOTIONS,
    WIDTH,
    MinichessEncodingSettings,
    shape,
)
from engines.games.minichess.rules import (
    BOARDS,
    DIAGONALS,
    KNIGHT,
    LEAPS,
    PAWN,
    QUEEN,
    STRAIGHTS,
    mover,
    oriented,
    promotion_of,
    source_of,
    target_of,
)
from engines.jit import clear, helper, kernel, lowest_bit
from engines.settings import Values, settings_from

_KINDS = BOARDS - PAWN


def build_encoding(values: Values) -> GridEncoding:
    """Returns the encoding that the settings in `values` choose."""
    grid = shape(values)
    is_from_to = settings_from(MinichessEncodingSettings, values).action_encoding == "from_to"
    move_planes = np.tile(np.arange(SQUARES), (SQUARES, 1)) if is_from_to else _move_types()
    return GridEncoding(grid, _encode, (move_planes, grid.action_planes - 1))


def _move_types() -> Indices:
    """Returns [source, target]: the plane of each slide or leap, or -1 if there is no such move."""
    slides = [(x * n, y * n) for x, y in STRAIGHTS + DIAGONALS for n in range(1, WIDTH)]
    types = {offset: number for number, offset in enumerate([*slides, *LEAPS])}
    places = [(square % WIDTH, square // WIDTH) for square in range(SQUARES)]
    return np.array([[types.get((x - a, y - b), -1) for x, y in places] for a, b in places])


@kernel
def _encode(parameters: tuple[Indices, int], positions: Positions, encoded: EncodedGrids) -> None:
    _draw_pieces(positions, encoded)
    _write_actions(positions, parameters[0], parameters[1], encoded)


@helper
def _draw_pieces(positions: Positions, encoded: EncodedGrids) -> None:
    """Fills the planes.

    A lone plane has 1 to 6 for the mover's pawn to king, and -1 to -6 for the opponent's.
    """
    is_signed = encoded.planes.shape[3] == 1
    for row in range(len(positions.states)):
        state, planes = positions.states[row], encoded.planes[row]
        clear(planes)
        for kind in range(_KINDS):
            pieces = np.int64(state[PAWN + kind])
            while pieces:
                square = lowest_bit(pieces)
                pieces &= pieces - 1
                is_theirs = state[1 - mover(state)] >> square & 1
                rank, file = divmod(oriented(mover(state), square), WIDTH)
                if is_signed:
                    planes[rank, file, 0] = (1 - 2 * is_theirs) * (kind + 1)
                else:
                    planes[rank, file, is_theirs * _KINDS + kind] = 1


@helper
def _write_actions(
    positions: Positions, move_planes: Indices, per_square: int, encoded: EncodedGrids
) -> None:
    """Places each move's logit. `move_planes` [source, target] gives its action plane."""
    for row in range(len(positions.states)):
        side = mover(positions.states[row])
        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            move = positions.moves[index]
            source, target = oriented(side, source_of(move)), oriented(side, target_of(move))
            plane = move_planes[source, target]
            if KNIGHT <= promotion_of(move) < QUEEN:
                file = target - source - (WIDTH - 1)  # 0 to the left, 1 ahead, 2 to the right
                plane = per_square - UNDERPROMOTIONS + 3 * (promotion_of(move) - KNIGHT) + file
            encoded.rows[index] = row
            encoded.actions[index] = source * per_square + plane
            encoded.cells[index] = source
            encoded.action_planes[index] = plane
