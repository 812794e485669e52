"""Checkers (English draughts): its settings and its spec."""

from dataclasses import dataclass

from engines.games.checkers.layout import LAYOUTS
from engines.games.spec import GameSpec, GridShape
from engines.settings import Values, setting, settings_from

ROWS, COLUMNS = 8, 4  # of dark squares
SQUARES = ROWS * COLUMNS
PIECES_PER_SIDE = 12
BOARD_PLANES = 4
PIECE_FEATURES = 4  # in play, crowned, row, column
OFFSETS = 5 * 3  # rows from -2 to 2, by columns from -1 to 1
HOPS = 8  # a step or a jump, in four directions


@dataclass(frozen=True)
class CheckersRules:
    """The rule settings of checkers."""

    quiet_plies: int = setting(
        80,
        "The game is a draw after this many plies in which only kings moved, and took nothing.",
        low=1,
        high=10_000,
    )
    max_plies: int = setting(
        400,
        "The game is a draw after this many plies. A multi-jump is one.",
        low=1,
        high=10_000,
        smoke_limit=30,
    )


@dataclass(frozen=True)
class CheckersEncodingSettings:
    """The choices of how a network sees checkers."""

    action_encoding: str = setting(
        "source_square",
        "Names a hop by its square and offset, (8, 4, 5, 3), or by its piece and one of 8 ways.",
        choices=("source_square", "piece_direction"),
    )
    board: str = setting(
        "squares",
        "The (4, 8, 4) board alone, or with a list of each piece's state and place.",
        choices=("squares", "squares_and_pieces"),
    )


def shape(values: Values) -> GridShape:
    """Returns the sizes of the encoding that `values` choose."""
    settings = settings_from(CheckersEncodingSettings, values)
    is_by_square = settings.action_encoding == "source_square"
    anchors, per_cell = (SQUARES, OFFSETS) if is_by_square else (1, PIECES_PER_SIDE * HOPS)
    features = 2 * PIECES_PER_SIDE * PIECE_FEATURES if settings.board == "squares_and_pieces" else 0
    grid = GridShape.without_overflow(ROWS, COLUMNS, BOARD_PLANES, anchors, per_cell)
    return grid._replace(features=features)


def typical_plies(values: Values) -> int:
    """Returns the usual length of a game under the rules in `values`."""
    return min(settings_from(CheckersRules, values).max_plies, 80)


def ply_range(values: Values) -> tuple[int, int]:
    """Returns bounds on the mean length: from a rout, to kings that wander until a draw."""
    rules = settings_from(CheckersRules, values)
    return min(rules.max_plies, 40), min(rules.max_plies, 100 + rules.quiet_plies)


CHECKERS = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("Black", "White"),
    rule_settings=CheckersRules,
    unread=("symmetry",),
    encoding_settings=CheckersEncodingSettings,
    shape=shape,
    layouts=LAYOUTS,
    typical_plies=typical_plies,
    ply_range=ply_range,
    typical_moves=6,
    step_seconds=0.03e-6,
    has_tensor_rules=True,
)
