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

from collections.abc import Sequence

import numpy as np

from engines.arrays import Indices, Moves, State
from engines.games.minichess import SQUARES, WIDTH
from engines.jit import helper, lowest_bit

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


# Which squares the pieces attack, and the legal moves that follow.

MAX_MOVES = 9 * 16 + 8  # nine queens and a king, each with its most
STRAIGHTS = ((0, 1), (1, 0), (0, -1), (-1, 0))  # files, ranks
DIAGONALS = ((1, 1), (1, -1), (-1, -1), (-1, 1))
LEAPS = ((1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2))
END_RANKS = 0b11111_00000_00000_00000_11111


def _reach(offsets: Sequence[tuple[int, int]]) -> Indices:
    """[offsets, squares]: the board of the one square that each leads to, or the empty board."""
    ranks, files = np.divmod(np.arange(SQUARES), WIDTH)
    files, ranks = np.array([files, ranks])[:, None] + np.array(offsets).T[..., None]
    is_inside = (files >= 0) & (files < WIDTH) & (ranks >= 0) & (ranks < WIDTH)
    boards: Indices = is_inside.astype(np.int64) << (ranks * WIDTH + files) * is_inside
    return boards


_STEPS = _reach(STRAIGHTS + DIAGONALS)
_STRAIGHT, _DIAGONAL = 0, len(STRAIGHTS)  # where their rows start
_KING_MOVES, _KNIGHT_MOVES = _STEPS.sum(0), _reach(LEAPS).sum(0)
_PAWN_PUSHES = _reach([(0, 1), (0, -1)])  # by side, like the next
_PAWN_CAPTURES = np.array([_reach([(-1, ahead), (1, ahead)]).sum(0) for ahead in (1, -1)])


@helper
def list_moves(state: State, moves: Moves, has_check: bool) -> int:
    """Fills `moves`, and stops when it is full. With no check rule, pawns become queens only."""
    side, count = mover(state), 0
    pieces = np.int64(state[side])
    while pieces:
        source = lowest_bit(pieces)
        pieces &= pieces - 1
        kind = kind_at(state, source)
        targets = _targets(state, kind, source)
        while targets:
            target = lowest_bit(targets)
            targets &= targets - 1
            if has_check and _exposes_king(state, kind, source, target):
                continue
            first = last = NO_PIECE
            if kind == PAWN and END_RANKS >> target & 1:
                first, last = KNIGHT if has_check else QUEEN, QUEEN
            for promotion in range(first, last + 1):
                moves[count] = pack(source, target, promotion)
                count += 1
                if count == len(moves):
                    return count
    return count


@helper
def checks_on(state: State, side: int) -> int:
    """The board of the pieces that attack that side's king."""
    king = lowest_bit(np.int64(state[KING] & state[side]))
    return _attackers(state, side, king, state[WHITE] | state[BLACK])


@helper
def _targets(state: State, kind: int, square: int) -> int:
    side, occupied = mover(state), state[WHITE] | state[BLACK]
    reach: int = 0
    if kind == PAWN:
        reach = _PAWN_PUSHES[side, square] & ~occupied | _PAWN_CAPTURES[side, square] & occupied
    elif kind == KNIGHT:
        reach = _KNIGHT_MOVES[square]
    elif kind == KING:
        reach = _KING_MOVES[square]
    else:
        if kind != BISHOP:
            reach |= _slides(_STRAIGHT, square, occupied)
        if kind != ROOK:
            reach |= _slides(_DIAGONAL, square, occupied)
    return int(reach & ~state[side])


@helper
def _exposes_king(state: State, kind: int, source: int, target: int) -> bool:
    side = mover(state)
    king = target if kind == KING else lowest_bit(np.int64(state[KING] & state[side]))
    occupied = (state[WHITE] | state[BLACK]) & ~(1 << source) | 1 << target
    return _attackers(state, side, king, occupied) & ~(1 << target) != 0


@helper
def _attackers(state: State, defender: int, square: int, occupied: int) -> int:
    found: int = (
        _PAWN_CAPTURES[defender, square] & state[PAWN]
        | _KNIGHT_MOVES[square] & state[KNIGHT]
        | _KING_MOVES[square] & state[KING]
        | _slides(_STRAIGHT, square, occupied) & (state[ROOK] | state[QUEEN])
        | _slides(_DIAGONAL, square, occupied) & (state[BISHOP] | state[QUEEN])
    ) & state[1 - defender]
    return found


@helper
def _slides(first_direction: int, square: int, occupied: int) -> int:
    """Along four directions, up to and including the first piece."""
    reach = 0
    for direction in range(first_direction, first_direction + 4):
        step = _STEPS[direction, square]
        while step & ~occupied:
            reach |= step
            step = _STEPS[direction, lowest_bit(step)]
        reach |= step
    return reach
