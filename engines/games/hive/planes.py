"""AZ-Hive's five board representations, seen from the side to move. See docs/hive.md."""

from engines.arrays import Floats, State
from engines.compiled import helper
from engines.games.hive.settings import BOARD_PLANES, PIECES
from engines.games.hive.state import IN_HAND, KIND, KINDS, QUEEN, cell_of, level_of, mover, owner
from engines.games.hive.window import OUTSIDE, Window, locate

BOARDS = tuple(BOARD_PLANES)
ORIGINAL, SYMMETRIC, SIMPLE, BINARY_PLANES, HYBRID = range(len(BOARDS))


@helper
def draw_pieces(state: State, window: Window, board: int, planes: Floats) -> None:
    """Fills `planes` [size, size, planes] from the ground up, so that upper pieces come last."""
    level = highest = 0
    while level <= highest:
        for piece in range(PIECES):
            if state[piece] == IN_HAND:
                continue
            highest = max(highest, level_of(state[piece]))
            index = locate(window, cell_of(state[piece]))
            if level_of(state[piece]) == level and index != OUTSIDE:
                features = planes[index // window.size, index % window.size]
                _draw(board, KIND[piece], owner(piece) ^ mover(state), features)
        level += 1


@helper
def _draw(board: int, kind: int, is_enemy: int, features: Floats) -> None:
    number, sign = kind + 1, 1 - 2 * is_enemy
    if board == ORIGINAL:
        features[0] = _joined(11 - number if is_enemy else number, features[0])
    elif board == SYMMETRIC:
        features[0] = sign * number
    elif board == SIMPLE:
        features[0] = sign * (10 if kind == QUEEN else 1)
    elif board == BINARY_PLANES:
        features[is_enemy * KINDS + kind] = 1
    elif kind == QUEEN:
        features[is_enemy] = 1
    else:
        features[2 + is_enemy] = number


@helper
def _joined(upper: int, lower: float) -> float:
    """Writes one number before another: a beetle (3) on a spider (4) is 34."""
    shift = 1
    while shift <= lower:
        shift *= 10
    return upper * shift + lower
