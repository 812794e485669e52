"""The kernels of minichess."""

import numpy as np

from engines.arrays import Floats, Moves, Rules, State
from engines.games.game import Game, Positions
from engines.games.kernels import UNFINISHED, link
from engines.games.minichess import LAYOUTS, SQUARES, MinichessRules
from engines.games.minichess.notation import FenNotation, read_boards
from engines.games.minichess.state import (
    BISHOP,
    BLACK,
    BOARDS,
    HISTORY,
    KING,
    KNIGHT,
    MAX_MOVES,
    MAX_QUIET_PLIES,
    NO_MOVE,
    PAWN,
    PLY,
    QUIET_PLIES,
    STATE_SIZE,
    WHITE,
    kind_at,
    king_attackers,
    list_moves,
    mirrored,
    mover,
    pack,
    promotion_of,
    quiet_move,
    set_quiet_move,
    source_of,
    target_of,
)
from engines.jit import count_bits, helper, kernel, scratch
from engines.settings import Values, settings_from

MAX_PLIES, HAS_DRAWS, HAS_CHECK, START = range(4)  # the slots of `rules`; START begins the boards
_PIECE_VALUES = np.array([0, 0, 1, 3, 3, 5, 9, 100])  # in pawns, by kind
_HEURISTIC_SCALE = 100  # more than any lead
_DARK_SQUARES = sum(1 << square for square in range(0, SQUARES, 2))


def build_game(values: Values) -> Game:
    """Compiles minichess under the rule settings in `values`."""
    settings = settings_from(MinichessRules, values)
    has_check, start = settings.goal == "checkmate", read_boards(LAYOUTS[settings.layout])
    return Game(
        kernels=link(
            np.array([settings.max_plies, True, has_check, *start], float),
            reset=reset,
            legal_moves=legal_moves,
            play=play,
            side_to_move=side_to_move,
            outcome=outcome,
            heuristic=heuristic,
            transform=transform,
        ),
        endless_rules=np.array([np.inf, False, has_check, *start], float),
        notation=FenNotation(has_check),
        state_size=STATE_SIZE,
        max_moves=MAX_MOVES,
        symmetries=2,
        capture_values=capture_values,
    )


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
    """Returns whether the kings have only one knight, or only bishops on one colour, with them."""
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
