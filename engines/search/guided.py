"""The searches that a network can guide, by the names in their settings."""

from engines.games.game import Game
from engines.search.gumbel import Gumbel
from engines.search.puct import Puct
from engines.search.search import Search
from engines.search.settings import SearchSettings

_SEARCHES: dict[str, type[Puct | Gumbel]] = {"puct": Puct, "gumbel": Gumbel}


def guided_search(game: Game, settings: SearchSettings, *, trees: int) -> Search:
    return _SEARCHES[settings.search](game, settings, trees=trees)
