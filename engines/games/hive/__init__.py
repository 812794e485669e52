"""Hive, the base game: its settings and its spec."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from engines.games.hive.layout import LAYOUTS
from engines.games.spec import CellShape, EncodingShape, GameSpec, GridShape
from engines.player_specs import Baseline, by_kind
from engines.settings import Values, setting, settings_from
from engines.stopwatch import ProgressFn

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import HistoryPlayer

PIECES_PER_SIDE = 11
PIECES = 2 * PIECES_PER_SIDE
RELATIVE_POSITIONS = 7  # beside a piece's six sides, and on top of it
SPECIAL_ACTIONS = 2  # the pass, then the overflow
BOARD_PLANES = {"original": 1, "symmetric": 1, "simple": 1, "binary_planes": 10, "hybrid": 4}
MAX_BORDER = 2 * PIECES + 4  # the empty cells around a hive that is one straight line
CELL_SHAPES = {
    board: CellShape(
        features, action_planes=16, pools=3, typical_cells=36, max_cells=PIECES + MAX_BORDER
    )
    for board, features in [("cells", 16), ("mobility", 32)]
}


@dataclass(frozen=True)
class HiveRules:
    """Hive's rule settings."""

    max_plies: int = setting(
        200,
        "The game ends after this many plies (AZ-Hive: 29).",
        low=1,
        high=10_000,
        smoke_limit=30,
    )
    at_limit: str = setting(
        "draw",
        "The result at the ply limit. With queen_pressure, the queen with fewer neighbours wins. "
        "With graded, its win is worth `grade` for each neighbour fewer.",
        choices=("draw", "queen_pressure", "graded"),
    )
    grade: float = setting(
        0.2,
        "What one neighbour is worth in a graded result. A surround is 1.",
        low=0.001,
        high=1,
        unread_if={"at_limit": ("draw", "queen_pressure")},
    )
    surround: int = setting(6, "A queen with this many neighbours is surrounded.", low=2, high=6)
    threefold_repetition: bool = setting(
        False, "A position that comes up for the third time in 64 plies is a draw."
    )


@dataclass(frozen=True)
class HiveEncodingSettings:
    """The choices of how a network sees Hive."""

    action_encoding: str = setting(
        "absolute",
        "Names a move by its destination cell, or by a piece beside that cell.",
        choices=("absolute", "tile_relative"),
        unread_if={"board": tuple(CELL_SHAPES)},
    )
    board: str = setting(
        "binary_planes",
        "How the pieces become input planes. `cells` is no grid, but only the occupied and "
        "adjacent hexagons, and `mobility` adds each side's legal moves and hand to those. They "
        "have no use for `action_encoding`, `window` or `heads`.",
        choices=(*BOARD_PLANES, *CELL_SHAPES),
    )
    window: int = setting(
        10,
        "The side of the square of cells that the network sees (AZ-Hive: 14).",
        low=3,
        high=26,
        unread_if={"board": tuple(CELL_SHAPES)},
    )


# Priors for the cost model, in random moves: nokamute's at depth 1, and a second's worth.
_FIRST_PLY_STEPS, _STEPS_PER_SECOND = 100, 500_000


@dataclass(frozen=True)
class UhpProgram(Baseline):
    """Any program that speaks the Universal Hive Protocol. It has a `depth` or a `time`."""

    kind = "uhp"
    depth: int = setting(0, "Plies that it looks ahead.", low=1, high=100, smoke_limit=1)
    time: int = setting(0, "Whole seconds a move.", low=1, high=86_399, smoke_limit=0)
    timeout: int = setting(
        60, "Seconds beyond its `time` after which it counts as hung.", low=1, high=1_000_000
    )
    command: str = setting("", "The program and its arguments. It is the rest of the text.")

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "HistoryPlayer":
        from engines.games.hive.uhp_client import UhpPlayer

        return UhpPlayer(self, game, on_progress)

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        return self.time * _STEPS_PER_SECOND or _FIRST_PLY_STEPS * moves ** ((self.depth - 1) / 3)


def shape(values: Values) -> EncodingShape:
    """Returns the sizes of the encoding that `values` choose."""
    settings = settings_from(HiveEncodingSettings, values)
    return CELL_SHAPES.get(settings.board) or grid_shape(settings)


def grid_shape(settings: HiveEncodingSettings) -> GridShape:
    """Returns the sizes of a grid encoding with these `settings`."""
    if settings.action_encoding == "absolute":
        per_cell, anchors = PIECES_PER_SIDE, settings.window**2
    else:
        per_cell, anchors = PIECES_PER_SIDE * RELATIVE_POSITIONS, PIECES
    return GridShape(
        height=settings.window,
        width=settings.window,
        planes=BOARD_PLANES[settings.board],
        actions=per_cell * anchors + SPECIAL_ACTIONS,
        action_planes=per_cell + SPECIAL_ACTIONS,
    )


def typical_plies(values: Values) -> int:
    """Returns the ply limit, since weak players seldom surround a queen."""
    return settings_from(HiveRules, values).max_plies


def ply_range(values: Values) -> tuple[int, int]:
    """Returns bounds on the mean length of a game.

    A strong player takes about two turns to bring each piece to a weak player's queen.
    """
    rules = settings_from(HiveRules, values)
    return min(rules.max_plies, 4 * rules.surround), rules.max_plies


HIVE = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("White", "Black"),
    rule_settings=HiveRules,
    encoding_settings=HiveEncodingSettings,
    shape=shape,
    layouts=LAYOUTS,
    typical_plies=typical_plies,
    ply_range=ply_range,
    typical_moves=57,
    step_seconds=2e-6,
    programs=by_kind(UhpProgram),
)
