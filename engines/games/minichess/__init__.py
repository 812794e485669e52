"""Minichess: chess on five files and five ranks."""

from engines.games.minichess.settings import (
    MinichessEncodingSettings,
    MinichessRules,
    ply_range,
    shape,
    typical_plies,
)
from engines.games.spec import GameSpec

MINICHESS = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("White", "Black"),
    rule_settings=MinichessRules,
    encoding_settings=MinichessEncodingSettings,
    shape=shape,
    typical_plies=typical_plies,
    ply_range=ply_range,
    typical_moves=10,
    step_seconds=0.3e-6,
    transfer_setting="layout",
)
