"""The registry of games. A new game is a folder here and a line below."""

from engines.games.checkers import CHECKERS
from engines.games.draft import DRAFT
from engines.games.external.manifest import external_spec
from engines.games.hive import HIVE
from engines.games.minichess import MINICHESS
from engines.games.spec import GameSpec
from engines.games.voronoi import VORONOI
from engines.tables import RecordTable

GAMES: dict[str, GameSpec] = {
    "hive": HIVE,
    "minichess": MINICHESS,
    "checkers": CHECKERS,
    "voronoi": VORONOI,
    "draft": DRAFT,
}


def spec_of(game: str) -> GameSpec:
    """Of one of ours by its name, or of a foreign one by its passport."""
    return external_spec(game) if isinstance(game, RecordTable) else GAMES[game]
