"""Minichess, which is chess on five files and five ranks: its settings and its spec."""

from dataclasses import dataclass

from engines.games.minichess.layout import LAYOUTS as NETWORK_LAYOUTS
from engines.games.spec import GameSpec, GridShape
from engines.settings import Values, setting, settings_from

WIDTH = 5
SQUARES = WIDTH * WIDTH
LAYOUTS = {
    "gardner": "rnbqk/ppppp/5/PPPPP/RNBQK",
    "baby": "kqbnr/ppppp/5/PPPPP/RNBQK",
    "mallett": "rbkqb/ppppp/5/PPPPP/RNKQN",
}
BOARD_PLANES = {"signed": 1, "piece_planes": 12}
MOVE_PLANES = {"from_to": SQUARES, "move_types": 8 * (WIDTH - 1) + 8}
UNDERPROMOTIONS = 3 * 3  # to a knight, bishop or rook, on one of three files
_TYPICAL_PLIES = {"checkmate": 50, "capture_king": 30}


@dataclass(frozen=True)
class MinichessRules:
    """The rule settings of minichess."""

    layout: str = setting("gardner", "Where the pieces start.", choices=tuple(LAYOUTS))
    goal: str = setting(
        "checkmate",
        "With capture_king there is no check, taking the king wins, and pawns become queens only.",
        choices=tuple(_TYPICAL_PLIES),
    )
    max_plies: int = setting(
        256, "The game is a draw after this many plies.", low=1, high=10_000, smoke_limit=30
    )

    @property
    def has_check(self) -> bool:
        return self.goal == "checkmate"


@dataclass(frozen=True)
class MinichessEncodingSettings:
    """The choices of how a network sees minichess."""

    action_encoding: str = setting(
        "move_types",
        "Names a piece's move by its destination, or by its direction and distance.",
        choices=tuple(MOVE_PLANES),
    )
    board: str = setting(
        "piece_planes",
        "One plane of signed piece numbers, or a plane for each side and kind.",
        choices=tuple(BOARD_PLANES),
    )


def shape(values: Values) -> GridShape:
    """Returns the sizes of the encoding that `values` choose."""
    settings = settings_from(MinichessEncodingSettings, values)
    per_square = MOVE_PLANES[settings.action_encoding] + UNDERPROMOTIONS
    planes = BOARD_PLANES[settings.board]
    return GridShape.without_overflow(WIDTH, WIDTH, planes, SQUARES, per_square)


def typical_plies(values: Values) -> int:
    """Returns the usual length of a game under the rules in `values`."""
    rules = settings_from(MinichessRules, values)
    return min(rules.max_plies, _TYPICAL_PLIES[rules.goal])


def ply_range(values: Values) -> tuple[int, int]:
    """Returns bounds on the mean length: from a rout, to two players that cannot mate."""
    limit = settings_from(MinichessRules, values).max_plies
    return min(limit, 10), min(limit, 130)


MINICHESS = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("White", "Black"),
    rule_settings=MinichessRules,
    encoding_settings=MinichessEncodingSettings,
    shape=shape,
    layouts=NETWORK_LAYOUTS,
    typical_plies=typical_plies,
    ply_range=ply_range,
    typical_moves=10,
    step_seconds=0.3e-6,
    transfer_setting="layout",
)
