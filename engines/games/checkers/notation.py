"""Positions as PDN FEN, and moves by their squares: `B:W21,K22:B1-4 moves 1-5 22-17`.

`parse_move` and `format_move` deal in hops. `whole_moves` joins those into what people write.
"""

import re

import numpy as np

from engines.arrays import State
from engines.games.checkers import PIECES_PER_SIDE, SQUARES
from engines.games.checkers.state import (
    BLACK,
    CROWNING_ROWS,
    JUMP,
    PLY,
    QUIET_PLIES,
    SIDE,
    STATE_SIZE,
    WHITE,
    set_up,
    source_of,
    target_of,
)
from engines.games.game import Game
from engines.games.notation import (
    NotationError,
    at_move,
    fen_and_moves,
    not_legal,
    quoted,
    whole_number,
)
from engines.jit import kernel

_SIDES = {"B": BLACK, "W": WHITE}
_NAMES = ("Black", "White")
_EXAMPLE = "B:W21,K22:B1,2"
_PIECES = re.compile(r"(K?)([0-9]{1,6})(?:-([0-9]{1,6}))?")


class PdnNotation:
    def parse_position(self, game: Game, text: str) -> State:
        fen, moves = fen_and_moves(text)
        state = _read_fen(fen)
        for number, written in enumerate(moves, 1):
            legal = whole_moves(game, state)
            with at_move(number):
                state = legal[_meant(written, list(legal))]
        return state

    def parse_move(self, game: Game, state: State, text: str) -> int:
        hops = game.positions(state[None]).moves.tolist()
        legal: dict[str, int] = {_written(hop): hop for hop in hops}
        return legal[_meant(text, list(legal))]

    def format_move(self, state: State, move: int) -> str:
        return _written(move)


def whole_moves(game: Game, state: State) -> dict[str, State]:
    """Each, such as `14x21x30`, with the state that it leads to."""
    hops, found = game.positions(state[None]).moves, {}
    for hop, after in zip(hops, game.play(np.tile(state, (len(hops), 1)), hops), strict=True):
        if after[SIDE] != state[SIDE]:
            found[_written(hop)] = after
        else:
            rests = whole_moves(game, after).items()
            found |= {f"{source_of(hop) + 1}x{rest}": end for rest, end in rests}
    return found


def _written(hop: int) -> str:
    return f"{source_of(hop) + 1}{'x' if hop & JUMP else '-'}{target_of(hop) + 1}"


def _meant(text: str, legal: list[str]) -> str:
    """A multi-jump may be given by its ends alone, if no other has the same."""
    squares = re.split(r"[-x×]", text.strip().lower())
    paths = {move: re.split(r"[-x]", move) for move in legal}
    fitting = [move for move, path in paths.items() if path == squares] or [
        move for move, path in paths.items() if [path[0], path[-1]] == squares
    ]
    if len(fitting) > 1:
        raise NotationError(f"{quoted(text)} could be {' or '.join(fitting)}")
    if not fitting:
        raise not_legal(text, legal)
    return fitting[0]


def _read_fen(fen: str) -> State:
    """PDN's optional fields are H, the quiet plies, and F, the move's number."""
    turn, *rest = (field.strip() for field in fen.upper().rstrip(". ").split(":"))
    if turn not in _SIDES:
        raise NotationError(
            f"a position starts with the side to move, as in {_EXAMPLE}, not {quoted(turn)}"
        )
    fields: dict[str, str] = {}
    for field in filter(None, rest):
        if field[0] not in "BWHF":
            raise NotationError(f"{quoted(field)} must start with B or W, as in {_EXAMPLE}")
        if field[0] in fields:
            raise NotationError(f"two fields start with {field[0]}")
        fields[field[0]] = field[1:].strip()
    side, state = _SIDES[turn], np.empty(STATE_SIZE, np.int32)
    (black, black_kings), (white, white_kings) = (_read_army(fields, each) for each in _SIDES)
    if both := black & white:
        raise NotationError(f"both sides have a piece on square {both.bit_length()}")
    if not (white, black)[side]:
        raise NotationError(f"{_NAMES[1 - side]} has no pieces, so it cannot have just moved")
    _set_up(state, black, white, black_kings | white_kings, side)
    state[QUIET_PLIES] = whole_number(fields.get("H", "0"), "the H field")
    state[PLY] = 2 * max(0, whole_number(fields.get("F", "1"), "the F field") - 1) + side
    return state


def _read_army(fields: dict[str, str], letter: str) -> tuple[int, int]:
    """The boards of that side's pieces, and of its kings."""
    side, pieces, kings = _SIDES[letter], 0, 0
    name = _NAMES[side]
    if letter not in fields:
        raise NotationError(f"{name}'s pieces are missing; if it has none, write :{letter}")
    for item in filter(None, map(str.strip, fields[letter].split(","))):
        if not (match := _PIECES.fullmatch(item)):
            raise NotationError(f"{quoted(item)} is not a piece; write one like 21, K22 or 1-12")
        first, last = int(match[2]), int(match[3] or match[2])
        if not 1 <= first <= last <= SQUARES:
            raise NotationError(f"{quoted(item)} is not among the squares, which run 1-{SQUARES}")
        squares = (1 << last) - (1 << first - 1)
        if twice := pieces & squares:
            raise NotationError(f"{name} has two pieces on square {twice.bit_length()}")
        pieces, kings = pieces | squares, kings | squares * bool(match[1])
    if pieces.bit_count() > PIECES_PER_SIDE:
        raise NotationError(
            f"{name} has {pieces.bit_count()} pieces, but starts with {PIECES_PER_SIDE}"
        )
    if square := (pieces & ~kings & CROWNING_ROWS[side]).bit_length():
        raise NotationError(f"{name}'s man on {square} would have been crowned; write K{square}")
    return pieces, kings


@kernel
def _set_up(state: State, black: int, white: int, kings: int, side: int) -> None:
    set_up(state, black, white, kings, side)
