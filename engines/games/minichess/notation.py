"""Positions as FEN, and moves as UCI: `rnbqk/ppppp/5/PPPPP/RNBQK w - - 0 1 moves b1c3 d4c3`."""

from dataclasses import dataclass

import numpy as np

from engines.arrays import State
from engines.games.game import Game
from engines.games.minichess import LAYOUTS, SQUARES, WIDTH
from engines.games.minichess.state import (
    BLACK,
    BOARDS,
    END_RANKS,
    MAX_QUIET_PLIES,
    PAWN,
    PLY,
    QUIET_PLIES,
    STATE_SIZE,
    WHITE,
    checks_on,
    mover,
    promotion_of,
    source_of,
    target_of,
)
from engines.games.notation import (
    NotationError,
    at_move,
    fen_and_moves,
    not_legal,
    quoted,
    whole_number,
)
from engines.jit import count_bits, kernel

_KINDS = dict(zip("pnbrqk", range(PAWN, BOARDS), strict=True))
_LETTERS = {kind: letter for letter, kind in _KINDS.items()}
_SQUARE_NAMES = [f"{'abcde'[square % WIDTH]}{square // WIDTH + 1}" for square in range(SQUARES)]
_SIDES = ("White", "Black")
_FIELDS_LEFT_OUT = ["", "w", "-", "-", "0", "1"]


@dataclass(frozen=True)
class FenNotation:
    has_check: bool

    def parse_position(self, game: Game, text: str) -> State:
        fen, moves = fen_and_moves(text)
        state = _read_fen(fen)
        _check_armies(state, self.has_check)
        if self.has_check:
            _check_checks(state)
        for number, written in enumerate(moves, 1):
            with at_move(number):
                move = self.parse_move(game, state, written)
            state = game.play(state[None], np.array([move]))[0]
        return state

    def parse_move(self, game: Game, state: State, text: str) -> int:
        moves = game.positions(state[None]).moves.tolist()
        legal: dict[str, int] = {self.format_move(state, move): move for move in moves}
        if (move := legal.get(text.strip().lower())) is None:
            raise not_legal(text, legal)
        return move

    def format_move(self, state: State, move: int) -> str:
        path = _SQUARE_NAMES[source_of(move)] + _SQUARE_NAMES[target_of(move)]
        return path + _LETTERS.get(promotion_of(move), "")


def read_boards(text: str) -> list[int]:
    """A state's boards, from the first field of a FEN."""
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
            elif letter.isascii() and letter.lower() in _KINDS:
                for board in (BLACK if letter.islower() else WHITE, _KINDS[letter.lower()]):
                    boards[board] |= 1 << rank * WIDTH + min(file, WIDTH)
                file += 1
            else:
                raise NotationError(f"rank {rank + 1} has {letter!r}, which is no piece or gap")
        if file != WIDTH:
            raise NotationError(f"rank {rank + 1} has {file} squares, not {WIDTH}")
    return boards


def _read_fen(fen: str) -> State:
    fields = fen.split()
    if len(fields) > len(_FIELDS_LEFT_OUT):
        raise NotationError(f"a FEN has up to {len(_FIELDS_LEFT_OUT)} fields, not {len(fields)}")
    pieces, side, castling, en_passant, clock, turn = fields + _FIELDS_LEFT_OUT[len(fields) :]
    state = np.zeros(STATE_SIZE, np.int32)
    state[:BOARDS] = read_boards(pieces)
    if side.lower() not in ("w", "b"):
        raise NotationError(f"the side to move is {quoted(side)}, but must be w or b")
    for rule, field in (("castling", castling), ("en passant", en_passant)):
        if field != "-":
            raise NotationError(f"minichess has no {rule}; write - in place of {quoted(field)}")
    state[QUIET_PLIES] = min(whole_number(clock, "the halfmove clock"), MAX_QUIET_PLIES)
    state[PLY] = 2 * max(0, whole_number(turn, "the move number") - 1) + (side.lower() == "b")
    return state


def _army(boards: list[int], side: int) -> list[int]:
    """How many it has of each kind, from pawns to kings."""
    return [(boards[kind] & boards[side]).bit_count() for kind in _KINDS.values()]


def _check_armies(state: State, has_check: bool) -> None:
    boards = state[:BOARDS].tolist()
    if misplaced := boards[PAWN] & END_RANKS:
        square = _SQUARE_NAMES[misplaced.bit_length() - 1]
        raise NotationError(f"there is a pawn on {square}, but none can be on rank 1 or {WIDTH}")
    starts = [_army(read_boards(fen), side) for fen in LAYOUTS.values() for side in (WHITE, BLACK)]
    for side, name in enumerate(_SIDES):
        pawns, *officers, kings = _army(boards, side)
        has_just_lost_it = not has_check and side == mover(state) and not kings
        if kings != 1 and not has_just_lost_it:
            raise NotationError(f"{name} has {kings} kings, but must have one")
        if pawns > WIDTH:
            raise NotationError(f"{name} has {pawns} pawns, but starts with {WIDTH}")
        promoted = np.maximum(0, officers - np.array(starts)[:, 1:-1]).sum(1).min()
        if pawns + promoted > WIDTH:
            raise NotationError(f"{name} has more pieces than its missing pawns could have become")


def _check_checks(state: State) -> None:
    side = int(mover(state))
    if _count_checks(state, 1 - side):
        raise NotationError(f"{_SIDES[1 - side]} is in check, but it is {_SIDES[side]}'s move")
    if (checks := _count_checks(state, side)) > 2:
        raise NotationError(f"{_SIDES[side]} is in check from {checks} pieces; no move does that")


@kernel
def _count_checks(state: State, side: int) -> int:
    return count_bits(checks_on(state, side))
