"""The Voronoi game: its settings and its spec.

Each side places sites in a square, and owns the area that lies nearest to them.
"""

from dataclasses import dataclass

from engines.games.spec import GameSpec, GridShape
from engines.games.voronoi.baselines import MAX_DISCRETISATION, VORONOI_BASELINES, VORONOI_OPPONENTS
from engines.games.voronoi.layout import LAYOUTS
from engines.settings import Values, setting, settings_from

MAX_SITES = 60
SITE_PLANES, TERRITORY_PLANES = 4, 3


@dataclass(frozen=True)
class VoronoiRules:
    """The rule settings of the Voronoi game."""

    komi: float = setting(-0.08, "Red wins if its area less Blue's is above this.", low=-1, high=1)
    game_length: int = setting(10, "Sites of both sides together.", low=2, high=MAX_SITES)
    one_round: bool = setting(False, "Red places all its sites, and then Blue does.")
    discretisation: int = setting(
        20,
        "Points along a side of the grid that a player chooses from, unless it has its own.",
        low=2,
        high=MAX_DISCRETISATION,
    )


@dataclass(frozen=True)
class VoronoiEncodingSettings:
    """The choices of how a network sees the Voronoi game."""

    board: str = setting(
        "territory",
        "Each side's sites, the colour and the moves left; or those with each point's owner and "
        "its distances to the nearest sites.",
        choices=("sites", "territory"),
    )


def shape(values: Values) -> GridShape:
    """Returns the sizes of the encoding that `values` choose."""
    width = settings_from(VoronoiRules, values).discretisation
    has_territory = settings_from(VoronoiEncodingSettings, values).board == "territory"
    planes = SITE_PLANES + TERRITORY_PLANES if has_territory else SITE_PLANES
    return GridShape.without_overflow(width, width, planes, width**2, 1)


def typical_plies(values: Values) -> int:
    """Returns the length of every game under the rules in `values`."""
    return settings_from(VoronoiRules, values).game_length


VORONOI = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("Red", "Blue"),
    rule_settings=VoronoiRules,
    encoding_settings=VoronoiEncodingSettings,
    shape=shape,
    layouts=LAYOUTS,
    typical_plies=typical_plies,
    ply_range=lambda values: (typical_plies(values), typical_plies(values)),
    typical_moves=400,
    step_seconds=0.4e-6,
    baselines=VORONOI_BASELINES,
    default_opponents=VORONOI_OPPONENTS,
    opening_plies=0,
    komi_setting="komi",
)
