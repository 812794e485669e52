"""Breakthrough: pawns step ahead or diagonally, capture diagonally, and race to the far row.

Every function that search calls has @njit, so a state is a flat int32 array: the squares row by
row, with 1 for White and -1 for Black, and then the side to move. White starts in the first rows.
A move is 3 × its square + 0, 1 or 2, for a step to the left, ahead or to the right.
"""

from typing import Literal

import numpy as np
from numba import njit

SIDES = ("White", "Black")


def set_rules(size: Literal[5, 6, 7] = 6) -> None:
    """Makes `size` a rule. Each value gets its own copy of this module."""
    global SIZE, SQUARES, ACTIONS, MAX_PLIES
    SIZE, SQUARES, ACTIONS, MAX_PLIES = size, size**2, 3 * size**2, 4 * size**2


def start() -> np.ndarray:
    state = np.zeros(SQUARES + 1, np.int32)
    state[: 2 * SIZE], state[SQUARES - 2 * SIZE : SQUARES] = 1, -1
    return state


@njit
def side_to_move(state: np.ndarray) -> int:
    return state[SQUARES]


@njit
def legal_moves(state: np.ndarray) -> np.ndarray:
    own, moves, count = 1 - 2 * state[SQUARES], np.empty(6 * SIZE, np.int64), 0
    for square in range(SQUARES):
        if state[square] == own:
            for step in (-1, 0, 1):
                if 0 <= square % SIZE + step < SIZE:
                    target = state[square + own * SIZE + step]
                    if target == 0 or (step and target != own):
                        moves[count] = 3 * square + step + 1
                        count += 1
    return moves[:count]


@njit
def play(state: np.ndarray, move: int) -> np.ndarray:
    after, square, own = state.copy(), move // 3, 1 - 2 * state[SQUARES]
    after[square], after[square + own * SIZE + move % 3 - 1] = 0, own
    after[SQUARES] = 1 - state[SQUARES]
    return after


@njit
def outcome(state: np.ndarray) -> int | None:
    """The side that has just moved wins on the far row, or if it has taken the last pawn."""
    last = 2 * state[SQUARES] - 1
    far_row = state[SQUARES - SIZE : SQUARES] if last == 1 else state[:SIZE]
    return last if last in far_row or -last not in state[:SQUARES] else None


@njit
def seen_row(state: np.ndarray, row: int) -> int:
    """Black sees the board upside down, so that both sides learn to move the same way."""
    return SIZE - 1 - row if state[SQUARES] else row


@njit
def planes(state: np.ndarray) -> np.ndarray:
    board, own = np.zeros((SIZE, SIZE, 2), np.float32), 1 - 2 * state[SQUARES]
    for square in range(SQUARES):
        if state[square]:
            board[seen_row(state, square // SIZE), square % SIZE, int(state[square] != own)] = 1
    return board


@njit
def signed(state: np.ndarray) -> np.ndarray:
    board = planes(state)
    return board[:, :, 0] - board[:, :, 1]


@njit
def by_source(state: np.ndarray, move: int) -> tuple[int, int, int]:
    return seen_row(state, move // 3 // SIZE), move // 3 % SIZE, move % 3


@njit
def by_target(state: np.ndarray, move: int) -> tuple[int, int, int]:
    row, column, step = by_source(state, move)
    return row + 1, column + step - 1, step


def mirror(state: np.ndarray) -> np.ndarray:
    return np.append(state[:SQUARES].reshape(SIZE, SIZE)[:, ::-1], state[SQUARES])


def mirror_move(move: int) -> int:
    row, column = divmod(move // 3, SIZE)
    return 3 * (row * SIZE + SIZE - 1 - column) + 2 - move % 3


BOARDS = {"planes": planes, "signed": signed}
ACTION_ENCODINGS = {"by_source": (by_source, 3), "by_target": (by_target, 3)}
SYMMETRIES = [(mirror, mirror_move)]
