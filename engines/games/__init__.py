"""The registry of games. To add a game, add a package here and a line to `GAMES`.

A game's package has these modules:

    __init__   its settings and its GameSpec, which import neither PyTorch nor Numba
    rules      the layout of a state and a move, the compiled kernels, and `build_game`
    encoding   the network's inputs and outputs, and `build_encoding`
    layout     what those inputs and outputs mean, in words, for a network that is exported
    display    positions and moves as text and as SVG: `build_notation` and `build_renderer`
"""

from engines.games.checkers import CHECKERS
from engines.games.draft import DRAFT
from engines.games.external import external_spec
from engines.games.hive import HIVE
from engines.games.minichess import MINICHESS
from engines.games.spec import GameSpec
from engines.games.voronoi import VORONOI
from engines.tables import Manifest

GAMES: dict[str, GameSpec] = {
    "hive": HIVE,
    "minichess": MINICHESS,
    "checkers": CHECKERS,
    "voronoi": VORONOI,
    "draft": DRAFT,
}


def spec_of(game: str) -> GameSpec:
    """Returns the spec of `game`: a built-in game's name, or an external game's manifest."""
    return external_spec(game) if isinstance(game, Manifest) else GAMES[game]


def is_same_game(first: str, second: str) -> bool:
    """Returns whether two games have the same rules. One of them may be only a manifest's label."""
    return first == second or any(
        isinstance(game, Manifest) and spec_of(game).has_label(label)
        for game, label in [(first, second), (second, first)]
    )
