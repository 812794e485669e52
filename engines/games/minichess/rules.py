"""Minichess's kernels, and the Game made of them."""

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
    checks_on,
    kind_at,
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
_WORTH = np.array([0, 0, 1, 3, 3, 5, 9, 100])  # in pawns, by kind
_MORE_THAN_ANY_LEAD = 100
_DARK_SQUARES = sum(1 << square for square in range(0, SQUARES, 2))


def build_game(values: Values) -> Game:
    chosen = settings_from(MinichessRules, values)
    has_check, start = chosen.goal == "checkmate", read_boards(LAYOUTS[chosen.layout])
    return Game(
        kernels=link(
            np.array([chosen.max_plies, True, has_check, *start], float),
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
    _carry(state, source, target)
    if promotion_of(move):
        state[PAWN] ^= 1 << target
        state[promotion_of(move)] ^= 1 << target
    state[PLY] += 1


@helper
def _carry(boards: State, source: int, target: int) -> None:
    """Takes a piece to another square, in place of whatever is there."""
    for slot in range(BOARDS):
        arriving = (boards[slot] >> source & 1) << target
        boards[slot] = boards[slot] & ~(1 << source | 1 << target) | arriving


@kernel
def side_to_move(state: State) -> int:
    return mover(state)


@kernel
def outcome(rules: Rules, state: State) -> float:
    """A win stands even if its move also meets a draw rule."""
    side, has_check = mover(state), rules[HAS_CHECK] != 0
    defeat = 2.0 * side - 1
    if not state[KING] & state[side]:
        return defeat
    if not list_moves(state, scratch(1, np.int64), has_check):
        return defeat if has_check and checks_on(state, side) else 0.0
    is_drawn = rules[HAS_DRAWS] != 0 and (
        state[PLY] >= rules[MAX_PLIES]
        or state[QUIET_PLIES] >= MAX_QUIET_PLIES
        or (has_check and _cannot_mate(state))
        or _is_third_time(state)
    )
    return 0.0 if is_drawn else UNFINISHED


@helper
def _cannot_mate(state: State) -> bool:
    """Beside the kings there is one knight, or nothing but bishops on squares of one colour."""
    others = np.int64((state[WHITE] | state[BLACK]) & ~state[KING])
    if others == state[BISHOP]:
        return not (others & _DARK_SQUARES and others & ~_DARK_SQUARES)
    return others == state[KNIGHT] and count_bits(others) == 1


@helper
def _is_third_time(state: State) -> bool:
    past, times = scratch(BOARDS, np.int32), 1
    for slot in range(BOARDS):
        past[slot] = state[slot]
    for back in range(1, state[QUIET_PLIES] + 1):
        move = quiet_move(state, state[QUIET_PLIES] - back)
        if move == NO_MOVE:
            break
        _carry(past, target_of(move), source_of(move))
        differences = back & 1  # the side to move
        for slot in range(BOARDS):
            differences |= past[slot] ^ state[slot]
        times += differences == 0
    return times >= 3


@kernel
def heuristic(rules: Rules, state: State) -> float:
    """White's lead in material."""
    lead = 0
    for kind in range(PAWN, KING):
        pieces = np.int64(state[kind])
        surplus = count_bits(pieces & state[WHITE]) - count_bits(pieces & state[BLACK])
        lead += _WORTH[kind] * surplus
    return lead / _MORE_THAN_ANY_LEAD


def capture_values(positions: Positions) -> Floats:
    """The worth of the piece that each move captures."""
    worths = np.empty(len(positions.moves), np.float32)
    _write_spoils(positions, worths)
    return worths


@kernel
def _write_spoils(positions: Positions, worths: Floats) -> None:
    states, moves, offsets = positions
    for row in range(len(states)):
        for index in range(offsets[row], offsets[row + 1]):
            worths[index] = _WORTH[kind_at(states[row], target_of(moves[index]))]


@kernel
def transform(state: State, moves: Moves, symmetry: int) -> None:
    """With no castling, the left-right mirror changes nothing in the rules."""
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
