"""The Voronoi game: each side places sites in a square, and owns what lies nearest to them."""

from engines.games.spec import GameSpec
from engines.games.voronoi.contenders import CLASSICS, RUNGS
from engines.games.voronoi.settings import (
    VoronoiEncodingSettings,
    VoronoiRules,
    ply_range,
    shape,
    typical_plies,
)

VORONOI = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("Red", "Blue"),
    rule_settings=VoronoiRules,
    encoding_settings=VoronoiEncodingSettings,
    shape=shape,
    typical_plies=typical_plies,
    ply_range=ply_range,
    typical_moves=400,
    step_seconds=0.4e-6,
    classics=CLASSICS,
    rungs=RUNGS,
    opening_plies=0,
    komi_setting="komi",
)
