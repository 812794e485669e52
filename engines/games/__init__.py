"""The registry of games. A new game is a folder here and a line below."""

from engines.games.checkers import CHECKERS
from engines.games.draft import DRAFT
from engines.games.hive import HIVE
from engines.games.minichess import MINICHESS
from engines.games.spec import GameSpec
from engines.games.voronoi import VORONOI

GAMES: dict[str, GameSpec] = {
    "hive": HIVE,
    "minichess": MINICHESS,
    "checkers": CHECKERS,
    "voronoi": VORONOI,
    "draft": DRAFT,
}
