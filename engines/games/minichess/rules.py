"""The rules of minichess: the layout of a position and a move, move generation, and the kernels.

A bitboard is a set of squares:

    5   20 21 22 23 24
    4   15 16 17 18 19
    3   10 11 12 13 14
    2    5  6  7  8  9
    1    0  1  2  3  4
         a  b  c  d  e

A state has a bitboard for each side and for each kind of piece, two counters, and the quiet moves
since the last capture or pawn move. Taking those moves back finds repetitions exactly, with no
hashing.
"""

from collections.abc import Sequence

import numpy as np

from engines.arrays import Floats, Indices, Moves, Rules, State
from engines.games.display import Notation, NotationError
from engines.games.game import Game, Positions
from engines.games.kernels import UNFINISHED, link
from engines.games.minichess import LAYOUTS, SQUARES, WIDTH, MinichessRules
from engines.jit import count_bits, helper, kernel, lowest_bit, scratch
from engines.settings import Values, settings_from

# The slots of a state. The first eight are bitboards, and their numbers also name sides and kinds.
WHITE, BLACK, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING, PLY, QUIET_PLIES, HISTORY = range(11)
BOARDS = KING + 1
NO_PIECE = 0  # where a kind is meant
LETTER_KINDS = dict(zip("pnbrqk", range(PAWN, BOARDS), strict=True))
MAX_QUIET_PLIES = 100

_SQUARE_BITS = 5
_PATH_BITS, _PATHS_PER_SLOT = 2 * _SQUARE_BITS, 3
STATE_SIZE = HISTORY + MAX_QUIET_PLIES // _PATHS_PER_SLOT + 1
NO_MOVE = 0  # from a1 to a1


@helper
def pack(source: int, target: int, promotion: int) -> int:
    """Packs a move. `promotion` is a kind of piece, or NO_PIECE."""
    return source | target << _SQUARE_BITS | promotion << _PATH_BITS


@helper
def source_of(move: int) -> int:
    """Returns the square that a move starts from."""
    return move & (1 << _SQUARE_BITS) - 1


@helper
def target_of(move: int) -> int:
    """Returns the square that a move ends on."""
    return source_of(move >> _SQUARE_BITS)


@helper
def promotion_of(move: int) -> int:
    """Returns the kind of piece that a move promotes to, or NO_PIECE."""
    return move >> _PATH_BITS


@helper
def mover(state: State) -> int:
    """Returns the side to move."""
    side: int = state[PLY] & 1
    return side


@helper
def kind_at(state: State, square: int) -> int:
    """Returns the kind of piece on a square, or NO_PIECE."""
    for kind in range(PAWN, BOARDS):
        if state[kind] >> square & 1:
            return kind
    return NO_PIECE


@helper
def quiet_move(state: State, number: int) -> int:
    """Returns a quiet move from the history, or NO_MOVE if it came before the set-up position."""
    slot, place = divmod(number, _PATHS_PER_SLOT)
    move: int = state[HISTORY + slot] >> place * _PATH_BITS & (1 << _PATH_BITS) - 1
    return move


@helper
def set_quiet_move(state: State, number: int, move: int) -> None:
    """Stores a quiet move in the history."""
    slot, place = divmod(number, _PATHS_PER_SLOT)
    state[HISTORY + slot] ^= (quiet_move(state, number) ^ move) << place * _PATH_BITS


@helper
def mirrored(square: int) -> int:
    """Returns a square's mirror image, with the a-file and the e-file exchanged."""
    return square + WIDTH - 1 - 2 * (square % WIDTH)


@helper
def oriented(side: int, square: int) -> int:
    """Returns a square's number as `side` sees it, with its own first rank at the bottom."""
    return square + side * WIDTH * (WIDTH - 1 - 2 * (square // WIDTH))


# Move generation.

MAX_MOVES = 9 * 16 + 8  # nine queens and a king, each with its most
STRAIGHTS = ((0, 1), (1, 0), (0, -1), (-1, 0))  # files, ranks
DIAGONALS = ((1, 1), (1, -1), (-1, -1), (-1, 1))
LEAPS = ((1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2))
END_RANKS = 0b11111_00000_00000_00000_11111


def _reach(offsets: Sequence[tuple[int, int]]) -> Indices:
    """Returns [offsets, squares]: the bitboard of the square that each offset leads to, or 0."""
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
    """Fills `moves` until full, and returns the count. Without check, pawns only become queens."""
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
def king_attackers(state: State, side: int) -> int:
    """Returns the bitboard of the pieces that attack this side's king."""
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
    """Returns the squares along four directions, up to and including the first piece in each."""
    reach = 0
    for direction in range(first_direction, first_direction + 4):
        step = _STEPS[direction, square]
        while step & ~occupied:
            reach |= step
            step = _STEPS[direction, lowest_bit(step)]
        reach |= step
    return reach


# The kernels.

MAX_PLIES, HAS_DRAWS, HAS_CHECK, START = range(4)  # the slots of `rules`; START begins the boards
_PIECE_VALUES = np.array([0, 0, 1, 3, 3, 5, 9, 100])  # in pawns, by kind
_HEURISTIC_SCALE = 100  # more than any lead
_DARK_SQUARES = sum(1 << square for square in range(0, SQUARES, 2))


def build_game(values: Values, notation: Notation) -> Game:
    """Compiles minichess under the rule settings in `values`."""
    settings = settings_from(MinichessRules, values)
    has_check, start = settings.has_check, read_boards(LAYOUTS[settings.layout])
    rules = np.array([settings.max_plies, True, has_check, *start], float)
    return Game(
        link(rules, reset, legal_moves, play, side_to_move, outcome, heuristic, transform),
        endless_rules=np.array([np.inf, False, has_check, *start], float),
        notation=notation,
        state_size=STATE_SIZE,
        max_moves=MAX_MOVES,
        symmetries=2,
        capture_values=capture_values,
    )


def read_boards(text: str) -> list[int]:
    """Returns a state's bitboards, from the first field of a FEN."""
    ranks, boards = text.split("/"), [0] * BOARDS
    if len(ranks) != WIDTH:
        raise NotationError(
            f"a position has {WIDTH} ranks, as in {LAYOUTS['gardner']}, not {len(ranks)}"
        )
    for rank, written in zip(reversed(range(WIDTH)), ranks, strict=True):
        file = 0
        for letter in written:
            if letter in "123456789":
                file += int(letter)
            elif letter.isascii() and letter.lower() in LETTER_KINDS:
                for board in (BLACK if letter.islower() else WHITE, LETTER_KINDS[letter.lower()]):
                    boards[board] |= 1 << rank * WIDTH + min(file, WIDTH)
                file += 1
            else:
                raise NotationError(f"rank {rank + 1} has {letter!r}, which is no piece or gap")
        if file != WIDTH:
            raise NotationError(f"rank {rank + 1} has {file} squares, not {WIDTH}")
    return boards


@kernel
def reset(rules: Rules, state: State, seed: int) -> None:
    for slot in range(STATE_SIZE):
        state[slot] = rules[START + slot] if slot < BOARDS else 0


@kernel
def legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    return list_moves(state, moves, rules[HAS_CHECK] != 0)


@kernel
def play(rules: Rules, state: State, move: int) -> None:
    source, target = source_of(move), target_of(move)
    if (state[PAWN] >> source | state[1 - mover(state)] >> target) & 1:
        state[QUIET_PLIES] = 0
        for slot in range(HISTORY, STATE_SIZE):
            state[slot] = NO_MOVE
    elif state[QUIET_PLIES] < MAX_QUIET_PLIES:
        set_quiet_move(state, state[QUIET_PLIES], move)
        state[QUIET_PLIES] += 1
    _move_piece(state, source, target)
    if promotion_of(move):
        state[PAWN] ^= 1 << target
        state[promotion_of(move)] ^= 1 << target
    state[PLY] += 1


@helper
def _move_piece(boards: State, source: int, target: int) -> None:
    """Moves a piece to another square, in place of whatever is there."""
    for slot in range(BOARDS):
        arriving = (boards[slot] >> source & 1) << target
        boards[slot] = boards[slot] & ~(1 << source | 1 << target) | arriving


@kernel
def side_to_move(state: State) -> int:
    return mover(state)


@kernel
def outcome(rules: Rules, state: State) -> float:
    """Returns the result. A win stands even if its move also meets a draw rule."""
    side, has_check = mover(state), rules[HAS_CHECK] != 0
    defeat = 2.0 * side - 1
    if not state[KING] & state[side]:
        return defeat
    if not list_moves(state, scratch(1, np.int64), has_check):
        return defeat if has_check and king_attackers(state, side) else 0.0
    is_drawn = rules[HAS_DRAWS] != 0 and (
        state[PLY] >= rules[MAX_PLIES]
        or state[QUIET_PLIES] >= MAX_QUIET_PLIES
        or (has_check and _has_insufficient_material(state))
        or _is_threefold_repetition(state)
    )
    return 0.0 if is_drawn else UNFINISHED


@helper
def _has_insufficient_material(state: State) -> bool:
    """Returns whether, kings apart, there is just one knight, or only bishops on one colour."""
    others = np.int64((state[WHITE] | state[BLACK]) & ~state[KING])
    if others == state[BISHOP]:
        return not (others & _DARK_SQUARES and others & ~_DARK_SQUARES)
    return others == state[KNIGHT] and count_bits(others) == 1


@helper
def _is_threefold_repetition(state: State) -> bool:
    past, times = scratch(BOARDS, np.int32), 1
    for slot in range(BOARDS):
        past[slot] = state[slot]
    for back in range(1, state[QUIET_PLIES] + 1):
        move = quiet_move(state, state[QUIET_PLIES] - back)
        if move == NO_MOVE:
            break
        _move_piece(past, target_of(move), source_of(move))
        differences = back & 1  # the side to move
        for slot in range(BOARDS):
            differences |= past[slot] ^ state[slot]
        times += differences == 0
    return times >= 3


@kernel
def heuristic(rules: Rules, state: State) -> float:
    """Returns White's lead in material."""
    lead = 0
    for kind in range(PAWN, KING):
        pieces = np.int64(state[kind])
        surplus = count_bits(pieces & state[WHITE]) - count_bits(pieces & state[BLACK])
        lead += _PIECE_VALUES[kind] * surplus
    return lead / _HEURISTIC_SCALE


def capture_values(positions: Positions) -> Floats:
    """Returns [moves]: the value, in pawns, of the piece that each move captures."""
    values = np.empty(len(positions.moves), np.float32)
    _write_capture_values(positions, values)
    return values


@kernel
def _write_capture_values(positions: Positions, values: Floats) -> None:
    states, moves, offsets = positions
    for row in range(len(states)):
        for index in range(offsets[row], offsets[row + 1]):
            values[index] = _PIECE_VALUES[kind_at(states[row], target_of(moves[index]))]


@kernel
def transform(state: State, moves: Moves, symmetry: int) -> None:
    """Mirrors left and right for symmetry 1. With no castling, that changes no rule."""
    if not symmetry:
        return
    for slot in range(BOARDS):
        board = 0
        for square in range(SQUARES):
            board |= (state[slot] >> square & 1) << mirrored(square)
        state[slot] = board
    for number in range(state[QUIET_PLIES]):
        if quiet_move(state, number) != NO_MOVE:
            set_quiet_move(state, number, _mirrored_move(quiet_move(state, number)))
    for index in range(len(moves)):
        moves[index] = _mirrored_move(moves[index])


@helper
def _mirrored_move(move: int) -> int:
    return pack(mirrored(source_of(move)), mirrored(target_of(move)), promotion_of(move))


@kernel
def count_checks(state: State, side: int) -> int:
    """Returns how many pieces attack this side's king."""
    return count_bits(king_attackers(state, side))
