"""Hive, the base game."""

from engines.games.hive.settings import (
    HiveEncodingSettings,
    HiveRules,
    ply_range,
    shape,
    typical_plies,
)
from engines.games.spec import GameSpec

HIVE = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("White", "Black"),
    rule_settings=HiveRules,
    encoding_settings=HiveEncodingSettings,
    shape=shape,
    typical_plies=typical_plies,
    ply_range=ply_range,
    typical_moves=57,
    step_seconds=2e-6,
)
