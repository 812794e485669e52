"""Checkers: English draughts."""

from engines.games.checkers.settings import (
    CheckersEncodingSettings,
    CheckersRules,
    ply_range,
    shape,
    typical_plies,
)
from engines.games.spec import GameSpec

CHECKERS = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("Black", "White"),
    rule_settings=CheckersRules,
    encoding_settings=CheckersEncodingSettings,
    shape=shape,
    typical_plies=typical_plies,
    ply_range=ply_range,
    typical_moves=6,
    step_seconds=0.03e-6,
    has_tensor_rules=True,
)
