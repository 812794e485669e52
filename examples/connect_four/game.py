"""Connect Four: drop discs into a standing grid, and be the first with four in a line.

A state may be any object. This one is two sets of squares, each a number with a bit for a square:

    5 12 19 26 33 40 47      The unused bit above each column keeps a line from wrapping round.
    ...                      A step up adds 1, and a step to the right adds 7.
    0  7 14 21 28 35 42
"""

import numpy as np

ROWS, COLUMNS = 6, 7
BITS = np.array([[7 * column + row for column in range(COLUMNS)] for row in reversed(range(ROWS))])

ACTIONS = COLUMNS  # moves are numbered from 0
MAX_PLIES = ROWS * COLUMNS  # a game that gets this far is a draw
SIDES = ("Red", "Yellow")

State = tuple[int, int]  # Red's discs and Yellow's


def start() -> State:
    return 0, 0


def side_to_move(state: State) -> int:
    return (state[0] | state[1]).bit_count() % 2


def legal_moves(state: State) -> list[int]:
    taken = state[0] | state[1]
    return [column for column in range(COLUMNS) if not taken >> 7 * column + ROWS - 1 & 1]


def play(state: State, move: int) -> State:
    """Returns a new state, and leaves the old one as it was."""
    red, yellow = state
    height = ((red | yellow) >> 7 * move & 63).bit_count()
    disc = 1 << 7 * move + height
    return (red, yellow | disc) if side_to_move(state) else (red | disc, yellow)


def outcome(state: State) -> float | None:
    """1 if the first side has won, -1 if the second has, 0 for a draw, and None until then."""
    for discs, result in zip(state, (1, -1), strict=True):
        for step in (1, 6, 7, 8):
            pairs = discs & discs >> step
            if pairs & pairs >> 2 * step:
                return result
    return 0 if (state[0] | state[1]).bit_count() == MAX_PLIES else None


def planes(state: State) -> np.ndarray:
    """A board for the network, as [rows, columns, planes]: the mover's discs, then the other's."""
    mover = side_to_move(state)
    return np.array([state[mover], state[1 - mover]]) >> BITS[:, :, None] & 1


def signed(state: State) -> np.ndarray:
    """Another board: one plane, with 1 for the mover's discs and -1 for the other's."""
    return planes(state) @ (1, -1)


def by_column(state: State, move: int) -> tuple[int, int, int]:
    """An action encoding: the row, column and plane where the policy has a move's logit."""
    return ROWS // 2, move, 0


def by_landing(state: State, move: int) -> tuple[int, int, int]:
    """Another one: the square on which the disc will land."""
    return ROWS - 1 - ((state[0] | state[1]) >> 7 * move & 63).bit_count(), move, 0


def mirror(state: State) -> State:
    red, yellow = (
        sum((discs >> 7 * column & 63) << 7 * mirror_move(column) for column in range(COLUMNS))
        for discs in state
    )
    return red, yellow


def mirror_move(move: int) -> int:
    return COLUMNS - 1 - move


# These become the values of `board` and `action_encoding`, and what `symmetry: true` trains on.
BOARDS = {"planes": planes, "signed": signed}
ACTION_ENCODINGS = {"column": (by_column, 1), "landing": (by_landing, 1)}  # each has one plane
SYMMETRIES = [(mirror, mirror_move)]


def show(state: State) -> str:
    """Optional: the board, for `explore play`."""
    marks = (state[0] >> BITS & 1) + 2 * (state[1] >> BITS & 1)
    lines = [" ".join(".RY"[mark] for mark in row) for row in marks]
    return "\n".join([*lines, " ".join(map(str, range(COLUMNS)))])
