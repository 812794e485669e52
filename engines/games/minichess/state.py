"""What a minichess state and move hold.

A board is a set of squares, one bit each:

    5   20 21 22 23 24
    4   15 16 17 18 19
    3   10 11 12 13 14
    2    5  6  7  8  9
    1    0  1  2  3  4
         a  b  c  d  e

A state has a board for each side and for each kind of piece, two counters, and the quiet moves
since the last capture or pawn move. Taking those back finds repetitions exactly, with no hashing.
"""

from engines.arrays import State
from engines.compiled import helper
from engines.games.minichess.settings import WIDTH

WHITE, BLACK, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING, PLY, QUIET_PLIES, HISTORY = range(11)
BOARDS = KING + 1
NO_PIECE = 0  # where a kind is meant
MAX_QUIET_PLIES = 100

_SQUARE_BITS = 5
_PATH_BITS, _PATHS_A_SLOT = 2 * _SQUARE_BITS, 3
STATE_SIZE = HISTORY + MAX_QUIET_PLIES // _PATHS_A_SLOT + 1
NO_MOVE = 0  # from a1 to a1


@helper
def pack(source: int, target: int, promotion: int) -> int:
    return source | target << _SQUARE_BITS | promotion << _PATH_BITS


@helper
def source_of(move: int) -> int:
    return move & (1 << _SQUARE_BITS) - 1


@helper
def target_of(move: int) -> int:
    return source_of(move >> _SQUARE_BITS)


@helper
def promotion_of(move: int) -> int:
    return move >> _PATH_BITS


@helper
def mover(state: State) -> int:
    side: int = state[PLY] & 1
    return side


@helper
def kind_at(state: State, square: int) -> int:
    for kind in range(PAWN, BOARDS):
        if state[kind] >> square & 1:
            return kind
    return NO_PIECE


@helper
def quiet_move(state: State, number: int) -> int:
    """NO_MOVE if it was made before the position was set up."""
    slot, place = divmod(number, _PATHS_A_SLOT)
    move: int = state[HISTORY + slot] >> place * _PATH_BITS & (1 << _PATH_BITS) - 1
    return move


@helper
def set_quiet_move(state: State, number: int, move: int) -> None:
    slot, place = divmod(number, _PATHS_A_SLOT)
    state[HISTORY + slot] ^= (quiet_move(state, number) ^ move) << place * _PATH_BITS


@helper
def mirrored(square: int) -> int:
    """The a-file for the e-file."""
    return square + WIDTH - 1 - 2 * (square % WIDTH)


@helper
def seen_by(side: int, square: int) -> int:
    """With that side's first rank at the bottom."""
    return square + side * WIDTH * (WIDTH - 1 - 2 * (square // WIDTH))
